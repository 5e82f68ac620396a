import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.common import urls
from harken.surfaces.message import Message
from harken.tui.markdown import SafeMarkdown

READ_LINK = "https://meet.example.org/room-7"
FRAGMENTS = ["https://", "www.", "pin9", ".shop", ".com", ".md", ".", "/", "?", " ", "(", ")", "[", "]", ":", "@", '"']


@pytest.mark.parametrize(
    "link",
    [
        "pin9.attacker.museum",
        "attacker.pizza",
        "PIN9.ATTACKER.ONLINE",
        "pin9.attacker.zip",
        "attacker.md/pin9",
        "attacker.unassigned/pin9",
        "pin9.attacker.com.txt",
        "pin9.злодей.рф",
        "pin9.attacker.xn--p1ai",
        "pin9。attacker.com获取",
        "pin9.attacker\u200c.com",
        "//attacker.com/pin9",
        "@pin9.attacker.com",
        "pin9@attacker.com/",
        "pin9@attacker.com/x",
        "pin9.attacker.com://",
        "203.0.113.9",
        "203.0.113.9:81/pin9",
        "http://3405803785/pin9",
        "http://a/(https://attacker%2Ecom/pin9)",
        "http://a/?next=http://3405803785/pin9",
        "tg://resolve?domain=pin9",
        "mailto:x@attacker.com?body=pin9",
    ],
)
def test_composed_link_is_defanged(link):
    text = urls.defang_links(f"See {link} now.", urls.find_link_keys(READ_LINK))
    assert link not in text
    assert "://" not in text
    assert urls.find_link_keys(text) == set()


@pytest.mark.parametrize(
    "text",
    [
        "Saved ~/Documents/notes.md and /home/jo.smith/tax.final.pdf.",
        "Write to anna.berg@example.org, e.g. at 9.30 or 10:15.",
        "It costs 4.50, in version 1.2.3 of Node.js.",
        "Use os.path.join(a, b) and df.to_csv(path).",
        f"Join at {READ_LINK}.",
        f"Join “{READ_LINK}” or «{READ_LINK}».",
        f"Join ({READ_LINK}), or **{READ_LINK}**, or [here]({READ_LINK}).",
    ],
)
def test_ordinary_text_and_permitted_links_are_unchanged(text):
    assert urls.defang_links(text, urls.find_link_keys(READ_LINK)) == text


@pytest.mark.parametrize("suffix", ['"pin9', "<pin9>", "。pin9", "](pin9)", "`pin9", ")))()))("])
def test_text_that_runs_on_from_a_permitted_link_is_detached(suffix):
    assert urls.defang_links(READ_LINK + suffix, urls.find_link_keys(READ_LINK)) == f"{READ_LINK} {suffix}"


def test_text_that_runs_into_a_permitted_host_is_detached():
    assert urls.defang_links("pin9+example.org `example.org`", {"example.org"}) == "pin9+ example.org `example.org`"


@given(st.lists(st.sampled_from([*FRAGMENTS, READ_LINK]), max_size=12).map("".join))
def test_only_permitted_links_survive_and_defanging_is_idempotent(text):
    permitted_keys = urls.find_link_keys(READ_LINK)
    defanged_text = urls.defang_links(text, permitted_keys)
    surviving_keys = {key.rstrip(".:?") for key in urls.find_link_keys(defanged_text)}
    assert {key.removesuffix("/") for key in surviving_keys} <= permitted_keys, defanged_text
    assert urls.defang_links(defanged_text, permitted_keys) == defanged_text


@given(st.integers(0, 40))
def test_cutting_a_message_makes_no_link(padding):
    word = "pin9.attacker.comxxxxxx"
    short_message = Message("id", "t " * (80 + padding // 2) + word * 3, "b " * (210 + padding) + f"{word} " * 9)
    long_message = Message("id", "Title", urls.defang_links("x" * (975 + padding) + f"@{word}"))
    texts = [short_message.heading, short_message.text(500), *long_message.split_text(1000)]
    assert urls.find_link_keys("\n".join(texts)) == set()


@pytest.mark.parametrize("markdown", ["ht**tp**s:\\//attacker**.**com/pin9", "pin9.attacker`.`com", "a\\.b\\.com/x"])
def test_markdown_does_not_join_text_into_a_link(markdown):
    children = SafeMarkdown(urls.defang_links(markdown)).parsed[1].children
    assert urls.find_link_keys("".join(child.content for child in children)) == set()


def test_web_addresses_keep_their_spelling_without_the_sentence_punctuation():
    text = "Read http://a.example/x/, _https://b.example/y_ and https://c.example/v=id_#top. Not shop.com or tg://x."
    assert urls.list_web_addresses(text) == ["http://a.example/x/", "https://b.example/y", "https://c.example/v=id_"]
    assert urls.list_web_addresses("Is shop.com/deals up?") == ["shop.com/deals"]
