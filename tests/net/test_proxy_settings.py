"""The owner's proxy. No name is really looked up, and the mock proxy connects only to the test's own site."""

import os
import re
import shutil
import socket
from contextlib import closing

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.net import http_client
from harken.net.addresses import LOCAL_ADDRESS_REASON, HostNotFoundError
from harken.service import proxy_settings
from tests.support.model import call_operation
from tests.support.proxy import ForwardProxy
from tests.support.waiting import require_dependency

pytestmark = pytest.mark.e2e

PUBLIC_ADDRESS = "93.184.216.34"


@pytest.fixture
def proxy(site, monkeypatch):
    addresses = {"news.example": PUBLIC_ADDRESS, "intranet.example": "10.0.0.5", "127.0.0.1": "127.0.0.1"}

    def get_address_info(host, port, *_, **__):
        name = host.decode() if isinstance(host, bytes) else host
        if name not in addresses:
            raise socket.gaierror("Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (addresses[name], port or 0))]

    monkeypatch.setattr(socket, "getaddrinfo", get_address_info)
    monkeypatch.setattr(
        os, "environ", {name: value for name, value in os.environ.items() if name not in proxy_settings.VARIABLES}
    )
    with closing(ForwardProxy(site.port)) as server:
        yield server


async def fetch_url(url, allow_local=False):
    return await http_client.fetch_page(http_client.parse_url(url), allow_local=allow_local)


@pytest.mark.parametrize(
    ("variable", "scheme", "expected_request"),
    [("http_proxy", "http://", "CONNECT"), ("ALL_PROXY", "", "CONNECT"), ("all_proxy", "socks5://", "SOCKS")],
)
async def test_plain_http_is_tunnelled_to_the_checked_address(proxy, site, variable, scheme, expected_request):
    os.environ[variable] = scheme + proxy.address
    site.pages["/page"] = lambda request: request.headers["Host"]
    assert (await fetch_url("http://news.example/page")).content == b"news.example"
    assert proxy.requests == [f"{expected_request} {PUBLIC_ADDRESS}:80"]


@pytest.mark.parametrize("host", ["news.example", "known-only-to-the-proxy.example"])
async def test_https_goes_by_name_with_the_credentials(proxy, host):
    os.environ["HTTPS_PROXY"] = f"http://jo:p%40ss@{proxy.address}"
    with pytest.raises(HarkenError, match=host) as raised:  # The site does not speak TLS.
        await fetch_url(f"https://{host}/")
    assert raised.value.is_transient
    assert set(proxy.requests) == {f"CONNECT {host}:443"}
    assert "Proxy-Authorization: Basic am86cEBzcw==" in proxy.headers


@pytest.mark.parametrize(
    ("url", "is_local"),
    [
        ("http://intranet.example/", True),
        ("https://intranet.example/", True),
        ("https://127.0.0.1/", True),
        ("http://known-only-to-the-proxy.example/", False),
    ],
)
async def test_address_checks_precede_the_proxy(proxy, url, is_local):
    os.environ["ALL_PROXY"] = f"http://{proxy.address}"
    with pytest.raises(HarkenError if is_local else HostNotFoundError) as raised:
        await fetch_url(url)
    assert (LOCAL_ADDRESS_REASON in raised.value.cause) == is_local
    assert proxy.requests == []


async def test_redirect_through_the_proxy_is_checked(proxy, site):
    os.environ["ALL_PROXY"] = f"http://{proxy.address}"
    site.pages["/hop"] = (302, {"Location": "http://intranet.example/admin"}, "")
    with pytest.raises(HarkenError, match=re.escape(LOCAL_ADDRESS_REASON)):
        await fetch_url("http://news.example/hop")
    assert site.requested_paths == ["/hop"]


async def test_configured_service_on_loopback_is_not_proxied(proxy, site):
    os.environ["ALL_PROXY"] = f"http://{proxy.address}"
    await http_client.fetch_from_service(http_client.parse_url(f"{site.url}/search"))
    assert site.requested_paths == ["/search"]
    assert proxy.requests == []


async def test_no_proxy_exempts_a_host(proxy, site):
    os.environ |= {"HTTP_PROXY": f"http://{proxy.address}", "NO_PROXY": "example.org,127.0.0.1"}
    await fetch_url(f"{site.url}/direct", allow_local=True)
    await fetch_url("http://intranet.example/proxied", allow_local=True)
    assert proxy.requests == ["GET http://intranet.example/proxied"]


@pytest.mark.parametrize(("setting", "is_transient"), [("ftp://jo:hunter22@x", False), (None, True)])
async def test_unusable_proxy_is_an_error_and_is_not_bypassed(proxy, site, setting, is_transient):
    proxy.close()
    os.environ["HTTP_PROXY"] = setting or f"http://jo:hunter22@{proxy.address}"
    with pytest.raises(HarkenError, match="HTTP_PROXY") as raised:
        await fetch_url(site.url, allow_local=True)
    assert raised.value.is_transient == is_transient
    assert "hunter22" not in str(raised.value)
    assert site.requested_paths == []


def test_browser_uses_the_proxy_and_a_model_on_loopback_does_not(harken, model, site):
    require_dependency(shutil.which("chromium"), "Chromium")
    with closing(ForwardProxy(site.port)) as proxy:
        harken.env |= {"HTTP_PROXY": f"http://{proxy.address}"}
        harken.configure("[web]\nallow_local = true")
        model.queue_responses(
            call_operation("browser_open", url=f"{site.localhost_url}/page"), lambda request: request.results[0]
        )
        assert "Thanks." in harken.start().ask(f"Open {site.localhost_url}/page")["answer"]
    assert f"GET {site.localhost_url}/page" in proxy.requests
    assert not [request for request in proxy.requests if str(model.port) in request]


def test_service_gets_the_proxy_variables_of_the_installing_shell(tmp_path, monkeypatch):
    home = Home(tmp_path).create()
    monkeypatch.setattr(os, "environ", {"https_proxy": "http://jo:pw@gateway:3128", "no_proxy": "a", "OTHER": "x"})
    assert proxy_settings.save_variables(home) == ["https_proxy", "no_proxy"]
    assert proxy_settings.get_path(home).stat().st_mode & 0o077 == 0
    monkeypatch.setattr(os, "environ", {"NO_PROXY": "set in a drop-in"})
    proxy_settings.load_variables(home)
    assert os.environ == {"NO_PROXY": "set in a drop-in", "https_proxy": "http://jo:pw@gateway:3128"}
