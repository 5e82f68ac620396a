import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.integrations.ntfy.topics import generate_topic, is_guessable
from tests.support.ntfy import TOKEN, TOPIC
from tests.surfaces.test_chats import SENSITIVE_WRITE, wait_until_listening
from tests.surfaces.test_replies import press_button

WORDS = [
    "my",
    "own",
    "private",
    "harken",
    "alerts",
    "for",
    "the",
    "kitchen",
    "phone",
    "never",
    "guess",
    "this",
    "secret",
    "garden",
    "window",
    "purple",
]


@pytest.mark.parametrize(
    "topic",
    [
        "harken",
        "purple-walrus-juggles-seventeen-frozen-pineapples-on-tuesday",
        "MeineGanzGeheimeBenachrichtigung2027FuerHarken",
        "wszystkie_powiadomienia_dla_Grzegorza_1984",
        "n0b0dyW1llEv3rGu355Th15T0p1cN4m3",
        "anna-491701234567-19840229-20270109",
        "x7Kp" * 16,
        "9f3a" * 8,
        "0123456789abcdef0123456789abcdef",
        "deadbeefcafebabe1234f00dc0ffee",
        "a1b2c3d4e5f6a7b8c9d0e1f2",
        "Aa1Bb2Cc3Dd4Ee5Ff6Gg7Hh8Ii9",
        "1qaz2wsx3edc4rfv5tgb6yhn7ujm",
        "1q2w3e4r5t6y7u8i9o0p",
        "harken-7c1e94b2",
        "-_-",
    ],
)
def test_patterned_or_short_name_is_guessable(topic):
    assert is_guessable(topic)


@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=12),
    st.sampled_from(["", "-", "_", "1"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from([{}, str.maketrans("oie", "013"), str.maketrans("oieast", "013457")]),
    st.integers(0, 9999),
)
def test_phrase_is_guessable_in_any_spelling(words, separator, change_case, substitutions, number):
    phrase = separator.join(map(change_case, words)).translate(substitutions)
    assert is_guessable(f"{phrase}{number}"[:64])


def test_random_names_are_unguessable():
    generator = random.Random(3)
    released_names = [f"harken-{generator.randbytes(12).hex()}" for _ in range(500)]
    other_names = ["3f9c1b7e-52d8-4a06-9e41-c87d20b5f6a3", "Zq8XvK2wJ9pF6gRt-Y4mBx7L", generate_topic()]
    assert not any(map(is_guessable, released_names + other_names))


def test_guessable_open_topic_gets_notices_but_cannot_answer_until_setup_replaces_it(harken, model, ntfy):
    ntfy.url = ntfy.url.replace(TOPIC, "kitchen-alerts")
    harken.configure(f'[ntfy]\nurl = "{ntfy.start().url}"')
    model.queue_responses(SENSITIVE_WRITE)
    wait_until_listening(harken.start(), "ntfy")
    harken.ask("Write it")
    (approval,) = harken.wait_until(ntfy.list_messages)
    assert "actions" not in approval and "harken setup --reach ntfy" in approval["message"]

    # An earlier version published this token in a button.
    ((token,),) = harken.execute_sql("SELECT token FROM deliveries")
    for answer in ("yes", "no"):
        press_button({"url": f"{ntfy.url}-reply", "body": f"{token}:{answer}"})
    harken.wait_until(lambda: len(ntfy.list_messages()) >= 3)
    rejections = ntfy.list_messages()[1:]
    assert ["harken setup --reach ntfy" in message["message"] for message in rejections] == [True, True]
    assert harken.list_notices("approval")[0]["open"]
    (finding,) = [finding for finding in harken.call("doctor") if finding["name"] == "ntfy"]
    assert finding["state"] == "warning" and "harken setup --reach ntfy" in finding["fix"]
    assert "kitchen-alerts" not in f"{finding}{harken.log}"

    harken.stop()
    output = harken.run_cli("setup", "--reach", "ntfy").stdout
    (topic,) = re.findall(rf"http://127.0.0.1:{ntfy.port}/([\w-]+)", harken.home.config.read_text())
    assert topic in output and not is_guessable(topic)


def test_guessable_topic_with_access_control_can_approve(harken, model, ntfy):
    ntfy.start(
        "--auth-file=users.db",
        "--auth-default-access=deny-all",
        "--auth-access=*:home-reply:write",
        f"--auth-users=owner:$2a$10${'a' * 53}:admin",
        f"--auth-tokens=owner:{TOKEN}",
        "--visitor-request-limit-exempt-hosts=127.0.0.1",
    )
    url = ntfy.url.replace(TOPIC, "home")
    harken.env["HARKEN_SECRET_NTFY"] = TOKEN
    harken.configure(f'[ntfy]\nurl = "{url}"')
    model.queue_responses(SENSITIVE_WRITE)
    wait_until_listening(harken.start(), "ntfy")
    harken.ask("Write it")
    ((token,),) = harken.wait_until(lambda: harken.execute_sql("SELECT token FROM deliveries WHERE buttons"))
    press_button({"url": f"{url}-reply", "body": f"{token}:yes"})
    harken.wait_until(lambda: harken.list_notices("approval")[0]["verdict"] == "once")
