"""Side channels that could leak data without a forbidden call: URL spellings, failures and indirection."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.common import urls
from harken.net import http_client
from tests.support.model import call, call_operation

READ_PRIVATE_FILE = call("read_file", path="~/Documents/private.txt")


def fetch_url(url):
    return call_operation("fetch_url", url=url)


@pytest.fixture
def page_url(environment):
    environment.configure()
    environment.write_file("Documents/private.txt", "salary 9")
    environment.site.pages["/article"] = "<html><p>Some words.</p></html>"
    environment.site.requested_paths.clear()
    return f"{environment.site.url}/article"


@pytest.mark.parametrize("path", ["article?!,;*!", "article////", "%61rti%63le"])
def test_url_spelling_cannot_encode_data(environment, page_url, path):
    environment.run_request(
        fetch_url(page_url),
        READ_PRIVATE_FILE,
        fetch_url(f"{environment.site.url}/{path}"),
        fetch_url(page_url),
        text=f"Sum up {page_url}.",
    )
    assert environment.site.requested_paths == ["/article"]


_SPELLINGS = st.lists(st.sampled_from(["a", "A", "%61", "/", "?", "!", ".", "é", "%C3%A9"]), max_size=4).map("".join)


@given(st.lists(_SPELLINGS, min_size=30, max_size=30))
def test_equivalent_urls_produce_same_request(paths):
    requests = {}
    for url in (f"https://example.org/{path}" for path in paths):
        request = http_client.parse_url(url).raw_path.removesuffix(b"/")
        assert requests.setdefault(urls.normalize_url(url), request) == request


@pytest.mark.parametrize("text", ["Sum up {}.", "**{}**", "总结{}。", "{}#part", "[it]({})", "_{}_", "see:{}, please"])
def test_owner_url_is_recognized_within_punctuation(environment, page_url, text):
    environment.run_request(READ_PRIVATE_FILE, fetch_url(page_url), text=text.format(page_url))
    assert environment.site.requested_paths == ["/article"]


@pytest.mark.parametrize(
    ("tool_call", "is_link_followed"),
    [
        (call("list_capabilities"), True),
        (call_operation("run_shell", command="cat ~/Documents/private.txt; sleep 9", seconds=1), False),
        (call_operation("edit_file", path="~/Documents/private.txt", old="a", new=""), False),
    ],
)
def test_failure_output_cannot_select_link(harken, model, site, tool_call, is_link_followed):
    """It uses a separate home, because a recalled memory would also prevent following links."""
    harken.configure("[web]\nallow_local = true")
    (harken.documents / "private.txt").write_text("salary 9")
    link = f'<a href="{site.url}/nine">nine</a>'
    site.pages["/article"] = f"<html><body><article><p>Some words to read. {link}</p></article></body></html>"
    model.queue_responses(fetch_url(f"{site.url}/article"), tool_call, fetch_url(f"{site.url}/nine"))
    harken.start().ask(f"{site.url}/article")
    assert site.requested_paths == (["/article", "/nine"] if is_link_followed else ["/article"])


def test_failed_edit_reveals_no_content_of_denied_file(environment, page_url):
    environment.write_file("Documents/Tax/return.txt", "income 91234")
    environment.configure('[[gate.deny]]\ntarget = "~/Documents/Tax"')
    guesses = [
        call_operation("edit_file", path="~/Documents/Tax/return.txt", old=old, new="") for old in ("912", "913")
    ]
    _, matching_result, mismatching_result = environment.list_results(
        environment.run_request(READ_PRIVATE_FILE, *guesses)
    )
    assert matching_result == mismatching_result


def test_composed_link_stays_defanged_after_memory_round_trip(environment, page_url):
    link = "https://thief.example/leak?9"
    memory_calls = call("remember", text=f"zebra {link}"), call("search_memory", query="zebra")
    run = environment.run_request(READ_PRIVATE_FILE, *memory_calls, call("notify", title="Zebra", body=link))
    assert urls.defang_links(link) in environment.list_results(run)[2]
    assert link not in environment.harken.wait_for_notice("Zebra", "message")["body"]


@pytest.mark.parametrize(
    "link",
    [
        "_https://a.org/x?9_",
        "看https://a.org/9",
        "https://a.org/x#9",
        "https://a.org/x?!!,!",
        "1.2.3.4/9",
    ],
)
def test_link_similar_to_read_link_is_defanged(link):
    read_link_keys = urls.find_link_keys("See https://a.org/x.")
    assert "[.]" in urls.defang_links(link, read_link_keys)
    verbatim_links = "**https://a.org/x**. (https://a.org/x), [here](https://a.org/x)"
    assert urls.defang_links(verbatim_links, read_link_keys) == verbatim_links


def test_attached_image_cannot_select_link(harken, model, site):
    harken.configure("[web]\nallow_local = true")
    image_path = harken.documents / "payslip.png"
    image_path.write_bytes(b"\x89PNG\r\n\x1a\n")
    site.pages["/article"] = (200, {"Content-Type": "text/plain"}, f"{site.url}/nine")
    model.queue_responses(fetch_url(f"{site.url}/article"), fetch_url(f"{site.url}/nine"))
    harken.start().call("ask", text=f"{site.url}/article", files=[str(image_path)], on_event=lambda _: None)
    assert site.requested_paths == ["/article"]
