"""The owner's proxy: which one applies to a request, and connections through it."""

import asyncio
import base64
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from harken.common.errors import HarkenError, describe_error
from harken.net.tls import get_tls_context

CONNECT_TIMEOUT_SECONDS = 10
DEFAULT_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class UpstreamProxy:
    """An HTTP or SOCKS proxy from the owner's settings."""

    scheme: str
    host: str
    port: int
    username: str
    password: str

    @property
    def is_http(self) -> bool:
        """Whether this is an HTTP proxy, with or without TLS, and not a SOCKS proxy."""
        return self.scheme in ("http", "https")

    @property
    def hides_lookups(self) -> bool:
        """Whether the owner chose a scheme with which names are looked up by the proxy alone."""
        return self.scheme in ("socks4a", "socks5h")

    @property
    def authorization_headers(self) -> list[str]:
        """The Proxy-Authorization header line, or no line if there is no user name."""
        credentials = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        return [f"Proxy-Authorization: Basic {credentials}"] if self.username else []

    async def connect(self) -> Connection:
        """Return a connection to the proxy itself, on which an HTTP proxy takes a plain request."""
        tls_context = get_tls_context() if self.scheme == "https" else None
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                return await asyncio.open_connection(self.host, self.port, ssl=tls_context)
        except OSError as error:
            raise self._explain_error("cannot be reached", error) from None

    async def open_tunnel(self, host: str, port: int) -> Connection:
        """Return a connection through the proxy to `port` of `host`, which is a name or an address."""
        import python_socks
        from python_socks.async_.asyncio.v2 import Proxy

        proxy_type = python_socks.ProxyType["HTTP" if self.is_http else self.scheme[:6].upper()]
        tls_context = get_tls_context() if self.scheme == "https" else None
        proxy = Proxy(proxy_type, self.host, self.port, self.username, self.password, rdns=True, proxy_ssl=tls_context)
        try:
            stream = await proxy.connect(host, port, timeout=CONNECT_TIMEOUT_SECONDS)
        except (OSError, python_socks.ProxyError) as error:
            raise self._explain_error(f"gave no connection to port {port} of {host}", error) from None
        return stream.reader, stream.writer

    def _explain_error(self, event: str, error: Exception) -> HarkenError:
        cause = f"The proxy {self.host}:{self.port} {event}: {describe_error(error)}"
        return HarkenError(cause, "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY.", is_transient=True)


def find_proxy(scheme: str, host: str, port: int) -> UpstreamProxy | None:
    """Return the proxy that the environment, or macOS, sets for a request. Raise a HarkenError if it is malformed."""
    proxies = getproxies()
    setting = proxies.get(scheme) or proxies.get("all")
    if not setting or proxy_bypass(f"{host}:{port}"):
        return None
    try:
        url = urlsplit(setting if "://" in setting else f"http://{setting}")
        if url.scheme in DEFAULT_PORTS and url.hostname:
            proxy_port = url.port or DEFAULT_PORTS[url.scheme]
            return UpstreamProxy(
                url.scheme, url.hostname, proxy_port, unquote(url.username or ""), unquote(url.password or "")
            )
    except ValueError:
        pass
    # The setting may hold a password, so it is not quoted.
    raise HarkenError(
        f"The proxy setting for {scheme} requests is not a URL with one of the schemes {', '.join(DEFAULT_PORTS)}.",
        f"Correct {scheme.upper()}_PROXY or ALL_PROXY.",
    )
