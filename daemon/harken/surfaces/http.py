"""HTTP requests to a surface's server. Errors never include the URL, which may contain a token or a topic."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from harken.common.errors import HarkenError
from harken.surfaces.surface import UnconfirmedError

if TYPE_CHECKING:
    import ssl

    import httpx

TIMEOUT_SECONDS = 10
MAX_FILE_BYTES = 20 << 20
GATEWAY_TIMEOUT_STATUSES = (504, 524)  # A proxy forwarded the request and got no response.
DOWNLOAD_FAILED_TEXT = "(A file that I sent with this could not be fetched, or is over 20 MiB. Tell me so.)"


@cache
def _get_ssl_context() -> ssl.SSLContext:
    import httpx  # Imported lazily, since a resident without an HTTP surface does not need it.

    return httpx.create_ssl_context()


def is_response_lost(error: BaseException) -> bool:
    """Return whether `error` is a timeout or a lost connection that can occur after the server has the request."""
    import httpx

    socket_errors = (TimeoutError, ConnectionResetError, ConnectionAbortedError, BrokenPipeError)
    read_errors = (httpx.ReadTimeout, httpx.ReadError, httpx.RemoteProtocolError, httpx.DecodingError)
    write_errors = (httpx.WriteTimeout, httpx.WriteError, httpx.CloseError)
    return isinstance(error, socket_errors + read_errors + write_errors)


@contextmanager
def _map_http_errors(table_name: str, url: str) -> Iterator[None]:
    """Convert network errors to UnconfirmedError if the request may have arrived, else to a transient HarkenError."""
    import httpx

    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        reason = "its certificate is not trusted" if "CERTIFICATE" in str(error) else type(error).__name__
        remediation = f"Check the network, and [{table_name}]. Harken keeps trying."
        cause = f"{urlsplit(url).hostname} cannot be reached: {reason}."
        if is_response_lost(error):
            raise UnconfirmedError(cause, remediation) from None
        raise HarkenError(cause, remediation, is_transient=True) from None


@asynccontextmanager
async def stream_response(
    table_name: str, method: str, url: str, read_timeout: float = TIMEOUT_SECONDS, **options: Any
) -> AsyncIterator[httpx.Response]:
    """Send a request and yield its response, whatever the status, with the body unread.

    `table_name` is the config table that errors refer to, `read_timeout` is in seconds, and `options` go to httpx.
    After a network failure, raise UnconfirmedError if the server may have the request, and otherwise a transient
    HarkenError. Redirects are not followed: they turn a POST into a GET that succeeds and sends nothing.
    """
    import httpx

    with _map_http_errors(table_name, url):
        async with (
            httpx.AsyncClient(
                verify=_get_ssl_context(), timeout=httpx.Timeout(TIMEOUT_SECONDS, read=read_timeout)
            ) as client,
            client.stream(method, url, **options) as response,
        ):
            yield response


async def send_request(
    table_name: str, method: str, url: str, read_timeout: float = TIMEOUT_SECONDS, **options: Any
) -> httpx.Response:
    """Send a request as `stream_response` does, and return its response with the body read.

    The whole body must arrive within `read_timeout` plus TIMEOUT_SECONDS.
    """
    async with (
        stream_response(table_name, method, url, read_timeout, **options) as response,
        asyncio.timeout(read_timeout + TIMEOUT_SECONDS),
    ):
        await response.aread()
    return response


async def download_file(table_name: str, url: str, directory: Path, filename: str, **options: Any) -> Path | None:
    """Save the body of `url` with `save_file`, and return its path.

    Return None if the status is not 200, or if the body exceeds MAX_FILE_BYTES.
    """
    content = bytearray()
    async with stream_response(table_name, "GET", url, **options) as response:
        if response.status_code != 200:
            return None
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_FILE_BYTES:
                return None
    return save_file(directory, filename, bytes(content))


def save_file(directory: Path, filename: str, content: bytes) -> Path:
    """Write `content` to a new numbered subdirectory of `directory`, under a sanitized `filename`. Return the path."""
    entry_count = len(list(directory.iterdir()))
    subdirectory = directory / str(entry_count)
    subdirectory.mkdir()
    safe_name = Path(filename.replace("\0", "")).name.strip(".")[-60:]
    path = subdirectory / (safe_name or "file")
    path.write_bytes(content)
    return path


def is_outcome_unknown(response: httpx.Response) -> bool:
    """Return whether `response` is a gateway timeout, or a success whose JSON body is truncated."""
    return response.status_code in GATEWAY_TIMEOUT_STATUSES or (
        response.status_code == 200 and not parse_json_object(response)
    )


def parse_json_object(response: httpx.Response) -> dict[str, Any]:
    """Return the JSON object in the body of `response`, or an empty dict if the body is not one."""
    try:
        return dict(response.json())
    except ValueError, TypeError:
        return {}


def parse_retry_after(response: httpx.Response) -> float | None:
    """Return the delay in seconds from the Retry-After header, a number or a date, or None if it is invalid."""
    header = response.headers.get("Retry-After", "")
    try:
        if header.isdecimal():
            return float(header)
        return max(1, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError, OverflowError:
        return None
