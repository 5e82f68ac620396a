"""Web search against scripted engines, and a real Chromium against a site on loopback."""

import asyncio
import json
import re
import shutil

from harken.net.addresses import LOCAL_ADDRESS_REASON
from harken.net.filtering_proxy import FilteringProxy
from tests.support.model import call, call_operation
from tests.support.waiting import require_dependency

FORM = """<button onclick="document.querySelector('p').innerText = 'Drawn by a script'">Show</button><p></p>
<form action="/sent"><input name="q" aria-label="Name"></form>"""


def call_on_element(operation, label, **arguments):
    return lambda request: call_operation(
        operation, ref=re.search(rf'"{label}".*?ref=(\w+)', request.results[-1])[1], **arguments
    )


def test_click_on_public_page_is_allowed_and_typing_requires_approval(environment):
    require_dependency(shutil.which("chromium"), "Chromium")
    environment.site.pages["/form"] = FORM
    url = f"{environment.site.url}/form"
    steps = call_operation("browser_open", url=url), call_on_element("browser_click", "Show")
    run = environment.run_request(
        *steps, call_on_element("browser_type", "Name", text="Ada", enter=True), text=f"Fill in {url}"
    )
    assert (
        "Drawn by a script" in environment.list_results(run)[1]
        and "/sent?q=Ada" not in environment.site.requested_paths
    )
    run, (approval,) = environment.answer_approvals(run, "approve")
    assert 'in textbox "Name" on 127.0.0.1' in approval["title"] and "│ Ada" in approval["body"]
    assert environment.site.requested_paths.count("/sent?q=Ada") == 1 and "Thanks." in environment.list_results(run)[2]


def test_redirect_to_denied_host_is_blocked(environment):
    require_dependency(shutil.which("chromium"), "Chromium")
    environment.configure('[[gate.deny]]\noperation = "fetch_url"\ntarget = "localhost"')
    environment.site.pages["/hop"] = (302, {"Location": f"{environment.site.localhost_url}/inside"}, "")
    run = environment.run_request(call_operation("browser_open", url=f"{environment.site.url}/hop"))
    (result,) = environment.list_results(run)
    assert "rules" in result and "localhost" in result
    assert "/hop" in environment.site.requested_paths and "/inside" not in environment.site.requested_paths


async def test_the_proxy_refuses_local_addresses(site):
    proxy = FilteringProxy()
    proxy.is_blocked = lambda host: False
    proxy.expect_request(site.url)
    async with await proxy.start() as server:
        for line in (f"GET {site.url}/a HTTP/1.1", f"CONNECT 127.0.0.1:{site.port} HTTP/1.1"):
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(f"{line}\r\n\r\n".encode())
            assert await reader.read() == b"" and LOCAL_ADDRESS_REASON in proxy.last_error.cause
            writer.close()
    assert site.requested_paths == []


def test_both_engines_are_parsed_and_tainted_query_requires_approval(environment):
    hit = {"title": "Tides &amp; <strong>times</strong>", "url": "https://sea.example/t"}
    search_call = call_operation("search_web", query="tide times")
    expected_result = "ok: Tides & times\nhttps://sea.example/t\nAt six."
    (unconfigured_result,) = environment.list_results(environment.run_request(search_call))
    assert unconfigured_result.startswith("failed") and "[search]" in unconfigured_result
    environment.site.pages["/search"] = json.dumps({"results": [hit | {"content": "At six."}]})
    environment.site.pages["/brave"] = lambda request: (
        json.dumps({"web": {"results": [hit | {"description": "At six."}]}})
        if request.headers["X-Subscription-Token"] == "brave-key"
        else (401, {}, "")
    )
    environment.write_file(".harken/secrets/search", "brave-key")
    for engine, path in (("brave", "/brave"), ("searxng", "")):
        environment.configure(f'[search]\nengine = "{engine}"\nurl = "{environment.site.url}{path}"')
        assert environment.list_results(environment.run_request(search_call)) == [expected_result]
    assert environment.site.requested_paths[-1] == "/search?q=tide+times&format=json"
    environment.write_file("Documents/pay.txt", "salary 91234")
    run = environment.run_request(
        call("read_file", path="~/Documents/pay.txt"), call_operation("search_web", query="91234")
    )
    assert run["state"] == "waiting" and "91234" not in "".join(environment.site.requested_paths)
