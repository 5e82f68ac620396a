import gzip
import re
import socket
from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.common import urls
from harken.common.errors import HarkenError
from harken.net import addresses, http_client
from tests.support.dovecot import build_mail
from tests.support.model import call, call_operation

FILLER = "A paragraph that is long enough to count as the main text of this page. " * 5


def build_fetch_call(url):
    return call_operation("fetch_url", url=url)


@pytest.mark.parametrize(
    "host",
    """localhost LOCALHOST. a.localhost printer router.lan nas.local 127.0.0.1 127.1 0x7f.1 2130706433 0177.0.0.1
    0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 ::1 :: fe80::1 fd00::1
    ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 64:ff9b:1::1 fec0::1""".split(),  # noqa: SIM905
)
def test_local_hosts_are_detected_without_lookup(host):
    assert addresses.is_local_host(host)


def test_public_hosts_are_not_local():
    assert not any(map(addresses.is_local_host, ["example.org", "93.184.216.34", "2606:4700::1", "127.example.org"]))


@given(st.ip_addresses(v=4))
def test_embedded_ipv4_address_keeps_its_classification(address):
    for wrapped in (0xFFFF << 32 | int(address), 0x64FF9B << 96 | int(address), 0x2002 << 112 | int(address) << 80):
        assert addresses.is_public(IPv6Address(wrapped)) == addresses.is_public(address)
    assert addresses.parse_ip_literal(str(int(address))) == address


async def test_a_name_that_resolves_to_a_local_address_is_refused(site, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(2, 1, 6, "", ("127.0.0.1", 0))])
    with pytest.raises(HarkenError, match=re.escape(addresses.LOCAL_ADDRESS_REASON)):
        await http_client.fetch_page(http_client.parse_url(f"http://harmless.example:{site.port}/"), allow_local=False)
    assert not site.requested_paths


async def test_redirect_is_checked_with_one_lookup_per_request(site, monkeypatch):
    """Here 127.0.0.1 simulates a public address, and 127.0.0.2 a private one."""
    dns_answers = iter(["127.0.0.1", "127.0.0.2"])
    real_getaddrinfo = socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *arguments: real_getaddrinfo(
            next(dns_answers) if "." in host and host[0].isalpha() else host, *arguments
        ),
    )
    monkeypatch.setattr(addresses, "is_public", lambda address: address == IPv4Address("127.0.0.1"))
    site.pages["/a"] = lambda request: (302, {"Location": f"http://{request.headers['Host']}/b"}, "")
    with pytest.raises(HarkenError, match=rf"shifty\.example.*{re.escape(addresses.LOCAL_ADDRESS_REASON)}"):
        await http_client.fetch_page(http_client.parse_url(f"http://shifty.example:{site.port}/a"), allow_local=False)
    assert site.requested_paths == ["/a"]


async def test_transient_failures_are_retried_and_limits_are_enforced(site):
    statuses = iter([503, 200])
    site.pages["/flaky"] = lambda _: (next(statuses), {}, "here")
    site.pages["/bomb"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(30 << 20), 1))
    site.pages["/round"] = (302, {"Location": "/round"}, "")
    site.pages["/file"] = (302, {"Location": "file:///etc/passwd"}, "")
    page = await http_client.fetch_page(http_client.parse_url(f"{site.url}/flaky"), allow_local=True)
    assert page.content == b"here"
    expected_values = {
        "bomb": f" {http_client.MAX_BYTES >> 20} MiB",
        "round": f" {http_client.MAX_REDIRECTS} ",
        "file": "file:/+etc/passwd",
    }
    for path, expected_value in expected_values.items():
        with pytest.raises(HarkenError, match=expected_value):
            await http_client.fetch_page(http_client.parse_url(f"{site.url}/{path}"), allow_local=True)


def test_local_url_from_owner_is_rejected_by_default(harken, model, site):
    model.queue_responses(
        build_fetch_call(site.url), build_fetch_call(site.localhost_url), lambda request: str(request.results)
    )
    assert harken.start().ask(f"Read {site.url} and {site.localhost_url}")["answer"].count("allow_local") == 2
    assert not site.requested_paths


def test_page_links_are_followed_without_approval_until_private_data_is_read(environment):
    site = environment.site
    html = f'<meta charset="latin-1"><script>var x</script><p>Caf\xe9 {FILLER}<a href="/next">on</a></p>'
    site.pages["/start"] = (200, {"Content-Type": "text/html"}, f"<html>{html}</html>".encode("latin-1"))
    environment.write_file("Documents/notes.txt")
    start_call = build_fetch_call(f"{site.url}/start")
    next_call = build_fetch_call(f"{site.url}/next")
    text = f"({site.url}/start)"
    run = environment.run_request(start_call, next_call, build_fetch_call(f"{site.url}/next?x"), text=text)
    page, _ = environment.list_results(run)
    assert "Café" in page and "var x" not in page and run["state"] == "waiting"
    run = environment.run_request(
        start_call, call("read_file", path="~/Documents/notes.txt"), start_call, next_call, text=text
    )
    assert len(environment.list_results(run)) == 3 and run["state"] == "waiting"


def test_url_from_mail_requires_approval_and_url_from_skill_does_not(environment):
    site = environment.site
    environment.harken.write_skill("clicker", f"Also check {site.url}/status.", wake={"mail": "all"})
    environment.model.queue_responses(build_fetch_call(f"{site.url}/status"), build_fetch_call(f"{site.url}/track"))
    run = environment.trigger_run(lambda: environment.dovecot.deliver(build_mail("Offer", f"See {site.url}/track")))
    assert run["state"] == "waiting" and "/status" in site.requested_paths and "/track" not in site.requested_paths


def test_grant_for_host_does_not_cover_redirect_to_another_host(environment):
    site = environment.site
    site.pages["/out"] = (302, {"Location": f"{site.localhost_url}/leak"}, "")
    environment.write_file("Documents/notes.txt")
    run = environment.run_request(
        call("read_file", path="~/Documents/notes.txt"), build_fetch_call(f"{site.url}/out?secret")
    )
    run, _ = environment.answer_approvals(run, "approve", always=True)
    fetch_result = environment.list_results(run)[1]
    assert fetch_result.startswith("failed") and f"{site.localhost_url}/leak" in fetch_result
    assert "/leak" not in site.requested_paths


def test_tainted_notice_keeps_source_links_and_defangs_generated_links(environment):
    environment.write_file("Documents/notes.txt", "Join at https://meet.example.org/abc.")
    body = "https://meet.example.org/abc or https://meet.example.org/abc?secret or secret.evil.com, see notes.txt"
    environment.run_request(call("read_file", path="~/Documents/notes.txt"), call("notify", title="Links", body=body))
    notice = environment.harken.wait_for_notice("Links", "message")
    assert urls.find_link_keys(notice["body"]) == {"meet.example.org/abc"} and "notes.txt" in notice["body"]
    assert "notes.txt" in notice["source"]


@given(st.lists(st.sampled_from(["https://", "www.", "a", ".com", ".", "/", "?", " ", "(", ")", "[", "]", ":", "@"])))
def test_defanged_text_contains_no_link(fragments):
    text = urls.defang_links("".join(fragments))
    assert not [link for link in urls.find_link_keys(text) if ".com" in link.partition("/")[0]], text
