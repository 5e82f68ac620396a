"""Feeds, pages, webhooks over HTTP and pre-checks. None of them calls a model unless something has changed."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harken.integrations.web.change_detection import poll_url
from harken.integrations.web.feeds import MAX_DEPTH
from tests.support.waiting import find_free_port


def build_feed(*titles):
    items = "".join(f"<item><title>{title}</title><link>https://news.example/{title}</link></item>" for title in titles)
    return 200, {"Content-Type": "application/rss+xml"}, f'<rss version="2.0"><channel>{items}</channel></rss>'


def wait_for_poll(harken, site):
    request_count = len(site.requested_paths)
    harken.wait_until(lambda: len(site.requested_paths) >= request_count + 2)


def test_feed_ignores_existing_entries_and_wakes_once_per_entry_across_restart(harken, model, site):
    harken.configure("[web]\nallow_local = true")
    site.pages["/rss"] = build_feed("old")
    harken.write_skill("news", wake={"feed": f"{site.url}/rss", "poll": "1s"}, say="New: {title} {link}")
    wait_for_poll(harken.start(), site)
    harken.stop()
    site.pages["/rss"] = build_feed("second", "first", "old")
    wait_for_poll(harken.start(), site)
    assert [notice["title"] for notice in harken.list_notices(containing="New:")] == [
        "New: first https://news.example/first",
        "New: second https://news.example/second",
    ]
    site.pages["/rss"] = (404, {}, "")
    assert "404 Not Found" in harken.wait_for_notice(kind="health")["body"] and not model.requests


def test_state_of_another_version_is_rebuilt_from_a_full_response(site):
    def serve_page(request):
        is_cached = request.headers.get("If-None-Match") == "v1"
        return (304, {}, "") if is_cached else (200, {"Content-Type": "text/html", "ETag": "v1"}, "<p>Open</p>")

    site.pages["/hours"] = serve_page
    url = f"{site.url}/hours"
    result = poll_url("page", url, {"lines": ["Open"], "unless": {"If-None-Match": "v1"}}, (), True)
    assert "outline" in result.state and not result.new_items
    assert poll_url("page", url, result.state, (), True).state is result.state


def test_a_page_wakes_on_its_text_and_not_on_its_markup(harken, model, site):
    harken.configure("[web]\nallow_local = true")
    site.pages["/shop"] = "<p>Sold out</p><p>Updated 10:00</p>"
    harken.write_skill("shop", wake={"page": f"{site.url}/shop", "poll": "1s", "ignore": "Updated*"})
    wait_for_poll(harken.start(), site)
    site.pages["/shop"] = "<p class=new>Sold  out</p><script>x()</script><p>Updated 10:01</p>"
    wait_for_poll(harken, site)
    assert not harken.list_runs()
    site.pages["/shop"] = "<p>In stock</p>"
    harken.wait_for_runs()
    (request,) = model.requests
    assert "+ In stock\n- Sold out" in request.prompt


@pytest.mark.parametrize(("feed_body", "cause"), [("<a>" * 10**6, f" {MAX_DEPTH} "), ("<title>Ne", "XML")], ids=len)
def test_unparsable_feed_is_reported_and_not_treated_as_empty(harken, site, feed_body, cause):
    harken.configure("[web]\nallow_local = true")
    site.pages["/rss"] = 200, {"Content-Type": "application/rss+xml"}, f'<rss version="2.0"><channel>{feed_body}'
    harken.write_skill("news", wake={"feed": f"{site.url}/rss", "poll": "1s"}, say="New: {title}")
    assert harken.start().wait_for_notice(cause)["kind"] == "health"


def test_a_webhook_over_http_needs_its_token_and_honours_an_idempotency_key(harken):
    port = find_free_port()
    token = "a-token-of-enough-length"
    harken.env["HARKEN_SECRET_WEBHOOK"] = token
    harken.configure(f"[webhook]\nport = {port}")
    harken.write_skill("door", wake={"webhook": "door"}, say="Door: {text}")
    harken.start().wait_for_heartbeat("webhook")
    harken.wait_until(lambda: f":{port}" in harken.find_heartbeat("webhook")["detail"])

    def post_webhook(name="door", body="open", bearer_token=token):
        headers = {"Authorization": f"Bearer {bearer_token}", "Idempotency-Key": "1"}
        return httpx.post(f"http://127.0.0.1:{port}/{name}", content=body, headers=headers, trust_env=False).status_code

    assert [
        post_webhook(bearer_token="wrong"),
        post_webhook("gate"),
        post_webhook(body="x" * 2**21),
        post_webhook(),
        post_webhook(),
    ] == [401, 404, 413, 202, 202]
    assert [notice["title"] for notice in harken.list_notices()] == ["Door: open"]


def test_concurrent_wakes_are_each_stored_once_before_response(harken):
    harken.write_skill("door", wake={"webhook": "door"}, say="Door {text}")
    harken.start()

    def wake_and_count_notices(number):
        harken.call("wake", name="door", text=str(number))
        return harken.execute_sql("SELECT count(*) FROM notices WHERE title = ?", f"Door {number}")[0][0]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(wake_and_count_notices, range(200))) == [1] * 200
    assert harken.execute_sql("SELECT count(*) FROM wakes")[0][0] == 200


def test_pre_check_requires_one_approval_and_calls_no_model(harken, model):
    settings = {"wake": {"webhook": "disk"}, "check": "check.sh", "say": "Low: {output}"}
    path = harken.write_skill("disk")
    path.with_name("check.sh").write_text("grep -q nearly && echo 3% left")
    path.write_text(f"---\ndescription: Disk.\nmetadata: {json.dumps({'harken': settings})}\n---\n")
    harken.start()
    for text in ("fine", "nearly full", "fine"):
        harken.run_cli("wake", "disk", text)
    harken.call("approve", id=harken.wait_for_notice("grep -q nearly", "approval")["id"])
    harken.wait_until(lambda: not harken.execute_sql("SELECT * FROM unchecked"))
    assert [notice["title"] for notice in harken.list_notices("message")] == ["Low: 3% left"]
    assert len(harken.list_notices("approval")) == 1 and not model.requests
