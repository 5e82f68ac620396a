"""Keeping requests for a model on this machine away from the owner's proxy, which could read them."""

from urllib.parse import urlsplit

import httpx2

from harken.common.loopback import is_loopback


def create_direct_transport(url: str) -> httpx2.AsyncHTTPTransport | None:
    """Return a transport that ignores the proxy variables if `url` is on loopback, and otherwise None."""
    return httpx2.AsyncHTTPTransport() if is_loopback(urlsplit(url).hostname or "") else None
