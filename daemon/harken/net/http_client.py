"""HTTP GET with address checks. Each request connects to the IP address that was checked, against DNS rebinding."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import httpx

from harken import __version__
from harken.common.backoff import compute_backoff
from harken.common.errors import HarkenError, describe_error
from harken.common.loopback import is_loopback
from harken.common.text import truncate_line
from harken.net.addresses import HostNotFoundError, resolve_host
from harken.net.filtering_proxy import FilteringProxy
from harken.net.tls import get_tls_context
from harken.net.upstream_proxy import DEFAULT_PORTS, find_proxy

MAX_BYTES = 20 << 20
MAX_URL_LENGTH = 4000
MAX_REDIRECTS = 10
TIMEOUT_SECONDS = 20
MAX_ATTEMPTS = 3
FIRST_RETRY_SECONDS = 0.3
MAX_RETRY_SECONDS = 1


@dataclass(frozen=True)
class Page:
    """A complete HTTP response. `url` is the final URL after redirects."""

    url: httpx.URL
    status: int
    headers: httpx.Headers
    content: bytes


class RedirectError(HarkenError):
    """The caller's `can_follow` rejected the target of a redirect."""


class HttpStatusError(HarkenError):
    """The server answered with a `status` of 400 or above. `is_throttled` means that it asked for a delay."""

    def __init__(self, host: str, response: httpx.Response) -> None:
        self.status = response.status_code
        self.is_throttled = self.status == 429 or "retry-after" in response.headers
        cause = f"{host} answered {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip() + "."
        super().__init__(cause, is_transient=self.status in (408, 429) or self.status >= 500)


def parse_url(text: str) -> httpx.URL:
    """Return `text` as an http or https URL without a fragment, https by default.

    Raise HarkenError if it is invalid.
    """
    text = text.strip()
    try:
        url = httpx.URL(text if re.match(r"(?i)[a-z][a-z0-9+-]*:(?!\d)", text) else f"https://{text}")
        if url.scheme in ("http", "https") and url.host and len(text) <= MAX_URL_LENGTH and (url.port or 0) < 65536:
            return url.copy_with(fragment=None)
    except httpx.InvalidURL, ValueError:
        pass
    raise HarkenError(
        f"{text!r:.80} is not a web address.", f"Give an http or https URL of up to {MAX_URL_LENGTH} characters."
    )


def get_host(url: httpx.URL) -> str:
    """Return the host of `url` in lowercase ASCII, so that a homograph cannot be mistaken for another host."""
    return url.raw_host.decode().lower().rstrip(".")


async def fetch_page(
    url: httpx.URL,
    *,
    allow_local: bool,
    headers: Mapping[str, str] | None = None,
    can_follow: Callable[[httpx.URL], bool] = lambda _: True,
    direct_host: str = "",
) -> Page:
    """GET `url`, follow the redirects that `can_follow` accepts, and retry transient failures.

    `headers` are sent only to the origin of `url`. Requests to `direct_host` bypass the owner's proxy. Raise
    HarkenError on failure, which includes a status of 400 or above and, unless `allow_local`, a non-public host.
    """
    original_url = url
    for _ in range(MAX_REDIRECTS):
        is_same_origin = (url.scheme, url.netloc) == (original_url.scheme, original_url.netloc)
        page = await _fetch_with_retries(url, allow_local, headers if is_same_origin and headers else {}, direct_host)
        if page.status not in (301, 302, 303, 307, 308) or "location" not in page.headers:
            return page
        try:
            url = parse_url(str(url.join(page.headers["location"])))
        except httpx.InvalidURL:
            raise HarkenError(f"{get_host(url)} redirects to something that is not a web address.") from None
        if not can_follow(url):
            raise RedirectError(f"It redirects to {url}", "Fetch that, if it is what you want.")
    raise HarkenError(f"{get_host(original_url)} redirects more than {MAX_REDIRECTS} times.")


async def fetch_from_service(
    url: httpx.URL,
    *,
    headers: Mapping[str, str] | None = None,
    can_follow: Callable[[httpx.URL], bool] = lambda _: True,
) -> Page:
    """Like `fetch_page`, for a `url` from config.toml. It may be local, and on loopback it bypasses the proxy."""
    direct_host = get_host(url) if is_loopback(url.host) else ""
    return await fetch_page(url, allow_local=True, headers=headers, can_follow=can_follow, direct_host=direct_host)


async def _fetch_with_retries(url: httpx.URL, allow_local: bool, headers: Mapping[str, str], direct_host: str) -> Page:
    for failure_count in range(1, MAX_ATTEMPTS):
        try:
            return await _send_request(url, allow_local, headers, direct_host)
        except HarkenError as error:
            is_throttled = isinstance(error, HttpStatusError) and error.is_throttled
            is_timeout_or_dns_error = isinstance(error, _RequestTimeoutError | HostNotFoundError)
            if is_throttled or not error.is_transient or is_timeout_or_dns_error:
                raise
        await asyncio.sleep(compute_backoff(failure_count, FIRST_RETRY_SECONDS, 3, MAX_RETRY_SECONDS))
    return await _send_request(url, allow_local, headers, direct_host)


class _RequestTimeoutError(HarkenError):
    """A request timed out. The failure is transient, but is not retried immediately."""


async def _send_request(url: httpx.URL, allow_local: bool, headers: Mapping[str, str], direct_host: str) -> Page:
    host = get_host(url)
    request_headers = {
        "Host": url.netloc.decode(),
        "User-Agent": f"Harken/{__version__}",
        "Accept-Encoding": "gzip",
        **headers,
    }
    if host != direct_host and find_proxy(url.scheme, host, url.port or DEFAULT_PORTS[url.scheme]):
        return await _send_through_proxy(url, allow_local, request_headers)
    addresses = await resolve_host(host, allow_local)
    # A shared connection pool would treat two host names with the same IP address as one origin.
    timeout = httpx.Timeout(TIMEOUT_SECONDS, connect=5)
    candidate_addresses = list(dict.fromkeys([*addresses[:2], addresses[-1]]))
    async with httpx.AsyncClient(verify=get_tls_context(), trust_env=False, timeout=timeout) as client:
        for address in candidate_addresses:
            try:
                pinned_url = url.copy_with(host=address)
                async with client.stream(
                    "GET", pinned_url, headers=request_headers, extensions={"sni_hostname": host}
                ) as response:
                    return await _read_response(url, response)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                if address == candidate_addresses[-1] or not isinstance(
                    error, httpx.ConnectError | httpx.ConnectTimeout
                ):
                    raise _explain_error(host, error) from None
    raise AssertionError("the last address returns or raises")


async def _send_through_proxy(url: httpx.URL, allow_local: bool, headers: Mapping[str, str]) -> Page:
    """Send the request through a new FilteringProxy, which applies the address checks before the owner's proxy."""
    relay = FilteringProxy(allow_local=allow_local, is_blocked=lambda _: False)
    relay.expect_request(str(url))
    server = await relay.start()
    try:
        async with (
            httpx.AsyncClient(
                verify=get_tls_context(), trust_env=False, timeout=TIMEOUT_SECONDS, proxy=relay.url
            ) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            return await _read_response(url, response)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise relay.last_error or _explain_error(get_host(url), error) from None
    finally:
        server.close()


def _explain_error(host: str, error: Exception) -> HarkenError:
    error_class = _RequestTimeoutError if isinstance(error, httpx.TimeoutException) else HarkenError
    return error_class(f"{host} cannot be reached: {truncate_line(describe_error(error), 200)}", is_transient=True)


async def _read_response(url: httpx.URL, response: httpx.Response) -> Page:
    status = response.status_code
    host = get_host(url)
    if status >= 400:
        raise HttpStatusError(host, response)
    if response.headers.get("content-encoding", "").lower() not in ("", "identity", "gzip", "deflate"):
        # Stacked encodings could decompress without bound.
        raise HarkenError(f"{host} used a Content-Encoding that was not requested.")
    content = bytearray()
    async for chunk in response.aiter_bytes():
        if len(content) + len(chunk) > MAX_BYTES:
            raise HarkenError(f"The answer of {host} is larger than {MAX_BYTES >> 20} MiB.")
        content += chunk
    return Page(url, status, response.headers, bytes(content))
