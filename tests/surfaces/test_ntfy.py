import logging
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import loader
from harken.config.loader import ConfigError
from harken.registry.surfaces import create_surfaces
from harken.resident import delivery
from harken.security import secrets
from harken.surfaces import Message
from harken.surfaces.surface import RateLimitError
from tests.support.model import call
from tests.support.notices import assert_reported_once, wait_for_recovery
from tests.support.ntfy import TOKEN, TOPIC

HELLO = Message("one", "Hello", "there")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home for in-process calls, isolated from the keyring and the secrets of the user who runs the tests."""
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.delenv("HARKEN_SECRET_NTFY", raising=False)
    return Home(tmp_path / "home").create()


def build_config(table):
    return loader.parse_config(f"[desktop]\nenabled = false\n{table}")


def build_surface(home, server):
    (surface,) = create_surfaces(home, build_config(server.table))
    return surface


def wait_for_empty_outbox(harken):
    newest_notice_sql = "(SELECT max(id) FROM notices)"
    pending_sql = (
        f"SELECT 1 FROM outbox WHERE state != 'sent' UNION SELECT 1 FROM surfaces WHERE seen < {newest_notice_sql}"
    )
    harken.wait_until(lambda: not harken.execute_sql(pending_sql))


def test_notice_and_approval_are_published_with_answer_hints(harken, model, ntfy):
    harken.configure(ntfy.start().table)
    model.queue_responses(
        call("notify", title="Grüße, 你好 🎉", body="Zwei\nZeilen"), call("read_file", path="~/diary.txt")
    )
    (harken.user_directory / "diary.txt").write_text("x")
    approval = harken.start().ask("hi")["notice"]["id"]
    wait_for_empty_outbox(harken)
    notification, approval_message = ntfy.list_messages()
    assert (notification["title"], notification["message"]) == (
        "Grüße, 你好 🎉",
        "Zwei\nZeilen\nAnswer with `harken reply 1 TEXT`.",
    )
    assert f"`harken approve {approval}`" in approval_message["message"] and approval_message["priority"] == 4
    assert notification["sequence_id"] != approval_message["sequence_id"]


def test_server_outage_is_reported_once_and_loses_nothing_across_a_restart(harken, ntfy):
    harken.write_skill("files", wake={"files": "~/Documents/*"}, say="New: {name}")
    harken.configure(ntfy.table)
    harken.start().wait_for_heartbeat("ntfy", "failed")
    (harken.documents / "a.txt").write_text("x")
    harken.wait_for_notice("New: a.txt")
    harken.kill()
    ntfy.start()
    wait_for_recovery(harken.start(), "ntfy")
    wait_for_empty_outbox(harken)
    (message,) = ntfy.list_messages()
    assert message["title"] == "New: a.txt" and message["message"].startswith("Source: ")
    assert_reported_once(harken, "ntfy")
    assert TOPIC not in f"{harken.log}{harken.list_notices()}{harken.call('status')}"


def test_re_added_surface_does_not_replay_old_notices(harken, ntfy):
    def add_reminder_and_wait(text):
        harken.run_cli("remind", "in 1 second", text)
        harken.wait_for_notice(text)

    harken.configure(ntfy.start().table)
    harken.start().wait_for_heartbeat("ntfy")
    harken.configure()
    harken.wait_until(lambda: not harken.find_heartbeat("ntfy"))
    add_reminder_and_wait("meanwhile")
    harken.configure(ntfy.table)
    harken.wait_for_heartbeat("ntfy")
    add_reminder_and_wait("afterwards")
    wait_for_empty_outbox(harken)
    assert ntfy.list_titles() == ["afterwards"]


def test_5000_file_notices_are_summarized_in_few_messages(harken, ntfy):
    burst = harken.directory / "burst"
    burst.mkdir()
    harken.write_skill("files", wake={"files": "~/Documents/**/*"}, say="New: {name}")
    harken.configure(f'{ntfy.start().table}[notices]\nquiet = "none"\nallowance = 5000')
    harken.start().wait_for_heartbeat("files")
    for number in range(5000):
        (burst / str(number)).write_text("x")
    burst.rename(harken.documents / "burst")
    harken.wait_until(lambda: harken.execute_sql("SELECT count(*) FROM notices") == [(5000,)], 120)
    wait_for_empty_outbox(harken)
    counts = [
        1 if title.startswith("New: ") else int(title.split()[0].replace(",", "")) for title in ntfy.list_titles()
    ]
    assert sum(counts) == 5000 and len(counts) < 20


def test_two_failed_sends_repeat_no_work_and_deliver_once(harken, model, scripted_ntfy):
    scripted_ntfy.queue_responses(500, 502)
    harken.configure(scripted_ntfy.table)
    harken.write_skill("files", wake={"files": "~/Documents/*"})
    model.queue_responses(call("notify", title="Paid", body="All of it."))
    harken.start().wait_for_heartbeat("files")
    (harken.documents / "bill").write_text("x")
    harken.wait_until(lambda: scripted_ntfy.accepted)
    wait_for_empty_outbox(harken)
    assert [run["state"] for run in harken.wait_for_runs()] == ["done"]
    assert [request.step for request in model.requests] == [0, 1]
    assert scripted_ntfy.list_titles() == ["Paid"] and len(scripted_ntfy.attempts) == 3
    assert not harken.list_notices("health")


def test_kill_before_send_is_recorded_resends_with_the_same_id(harken, scripted_ntfy):
    killed = threading.Event()

    def kill_once(push):
        if not killed.is_set():
            harken.kill()
            killed.set()

    scripted_ntfy.script = kill_once
    harken.configure(scripted_ntfy.table)
    harken.start().run_cli("remind", "in 1 second", "pills")
    assert killed.wait(30)
    harken.start()
    wait_for_empty_outbox(harken)
    first, second = scripted_ntfy.accepted
    assert (first.id, first.title, first.body) == (second.id, "pills", second.body)
    assert second.title == "Possible duplicate: pills"


def test_resend_is_skipped_if_server_has_the_message(harken, ntfy):
    harken.configure(ntfy.start().table)
    harken.start().run_cli("remind", "in 1 second", "Tabletten für 你")
    notice_id = harken.wait_for_notice("Tabletten")["id"]
    wait_for_empty_outbox(harken)
    (delivered_id,) = [message["sequence_id"] for message in ntfy.list_messages()]
    for message, expected_ids in [(delivered_id, [delivered_id]), ("lost", [delivered_id, "lost"])]:
        harken.kill()
        # The row that a kill during a send leaves.
        harken.execute_sql("INSERT INTO outbox VALUES ('ntfy', ?, 'sending', ?, 0)", notice_id, message)
        wait_for_empty_outbox(harken.start())
        assert [message["sequence_id"] for message in ntfy.list_messages()] == expected_ids


async def test_long_text_is_split_at_character_boundaries_and_keeps_source_and_hint(home, ntfy):
    await build_surface(home, ntfy.start()).send(Message("one", "题" * 500, '字"' * 9000, "a mail", "harken reply 7"))
    parts = ntfy.list_messages()
    assert "".join(part["message"] for part in parts).split() == [
        "Source:",
        "a",
        "mail",
        '字"' * 9000,
        "harken",
        "reply",
        "7",
    ]
    assert not any("attachment" in part for part in parts)
    assert (parts[0]["title"], parts[0]["sequence_id"]) == ("题" * 199 + "…", "one")


async def test_protected_topic_requires_token_and_check_publishes_nothing(home, ntfy):
    surface = build_surface(home, ntfy.start_with_authentication())
    with pytest.raises(HarkenError, match=r"HTTP 403.*harken secret set ntfy"):
        await surface.check()
    secrets.store_secret(home, "ntfy", TOKEN.replace("b", "c"), in_file=True)
    with pytest.raises(HarkenError, match=r"HTTP 401.*harken secret set ntfy"):
        await surface.send(HELLO)
    secrets.store_secret(home, "ntfy", TOKEN, in_file=True)
    assert "127.0.0.1" in await surface.check()
    await surface.send(HELLO)
    assert ntfy.list_titles() == ["Hello"]


async def test_server_rate_limit_raises_rate_limit_error(home, ntfy):
    surface = build_surface(home, ntfy.start("--visitor-request-limit-burst=1", "--visitor-request-limit-replenish=1h"))
    await surface.send(HELLO)
    with pytest.raises(RateLimitError) as raised:
        await surface.send(HELLO)
    assert raised.value.retry_after >= 5


async def test_retry_after_is_read_as_seconds_or_a_date(home, scripted_ntfy):
    secrets.store_secret(home, "ntfy", TOKEN, in_file=True)
    for status, header in [(429, "600"), (503, formatdate(time.time() + 600, usegmt=True))]:
        scripted_ntfy.queue_responses((status, {"Retry-After": header}))
        with pytest.raises(RateLimitError) as raised:
            await build_surface(home, scripted_ntfy).send(HELLO)
        assert 500 < raised.value.retry_after <= 600


@pytest.mark.parametrize("reply", [200, (301, {"Location": "/elsewhere"}), 404])
async def test_non_ntfy_response_fails_without_revealing_the_topic(home, scripted_ntfy, reply):
    secrets.store_secret(home, "ntfy", TOKEN, in_file=True)
    scripted_ntfy.queue_responses(reply)
    status = reply if isinstance(reply, int) else reply[0]
    with pytest.raises(HarkenError, match=f"HTTP {status}") as raised:
        await build_surface(home, scripted_ntfy).send(HELLO)
    assert type(raised.value) is HarkenError  # Neither a rejection of this message nor a rate limit.
    assert raised.value.is_transient == (status == 200)
    assert "`url`" in raised.value.remediation
    assert TOPIC not in str(raised.value)


@pytest.mark.parametrize(
    "url", ['"{0}"', '"https://ntfy.example"', '"https://ntfy.example/{0}!"', '"http://h:port/{0}"', '["{0}"]']
)
def test_invalid_url_is_rejected_without_revealing_the_topic(url):
    with pytest.raises(ConfigError, match=r"ntfy\.url") as raised:
        build_config(f"[ntfy]\nurl = {url.format(TOPIC)}")
    assert raised.value.invalid_keys == {("ntfy", "url")}
    assert TOPIC not in str(raised.value)


async def test_alarm_needs_no_store_and_never_raises(home, ntfy, monkeypatch, caplog):
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={home.root}/no-bus")
    config = loader.parse_config(f"[desktop]\nenabled = true\n{ntfy.start().table}")
    await delivery.broadcast_alarm(SimpleNamespace(home=home, config=config), "The disk is full", "Free some space.")
    assert ntfy.list_titles() == ["The disk is full"]
    ntfy.stop()
    with caplog.at_level(logging.WARNING):
        await delivery.broadcast_alarm(
            SimpleNamespace(home=home, config=build_config(ntfy.table)), "The disk is full", ""
        )
    warnings = [record for record in caplog.records if record.name == delivery.log.name]
    assert {record.args[0] for record in warnings} == {"desktop", "ntfy"}
    assert TOPIC not in caplog.text
