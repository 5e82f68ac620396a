"""A loopback HTTP proxy that checks the address of every connection, and then uses the owner's proxy if one is set.

It is the browser's only route to the network, whatever a page requests.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from harken.common.errors import HarkenError
from harken.net.addresses import HostNotFoundError, reject_local_host, resolve_host
from harken.net.upstream_proxy import CONNECT_TIMEOUT_SECONDS, UpstreamProxy, find_proxy

HTTPS_PORT = 443

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


class FilteringProxy:
    """Relays requests to the hosts that were passed to `expect_request` and that `is_blocked` does not reject.

    Unless `allow_local`, the host must also be public. The latest rejection is stored in `last_error`.
    """

    def __init__(self, *, allow_local: bool = False, is_blocked: Callable[[str], bool] = lambda _: True) -> None:
        self.allow_local = allow_local
        self.is_blocked = is_blocked
        self.url = ""  # set by `start`
        self.last_error: HarkenError | None = None
        self._expected_hosts: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def expect_request(self, url: str) -> None:
        """Allow connections to the host of `url`. The browser's telemetry is never registered, so it is dropped."""
        self._expected_hosts[(urlsplit(url).hostname or "").rstrip(".")].set()

    async def start(self) -> asyncio.Server:
        """Listen on a free loopback port, set `url`, and return the server, which the caller must close."""
        server = await asyncio.start_server(self._handle_connection, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return server

    async def _handle_connection(self, reader: Reader, writer: Writer) -> None:
        try:
            with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
                await self._relay_request(reader, writer)
        except HarkenError as error:
            self.last_error = error
        finally:
            writer.close()

    async def _relay_request(self, reader: Reader, writer: Writer) -> None:
        header_block = await reader.readuntil(b"\r\n\r\n")
        request_line, *headers = header_block.decode("latin-1").strip().split("\r\n")
        method, target, version = request_line.split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host = (url.hostname or "").rstrip(".")
        await asyncio.wait_for(self._expected_hosts[host].wait(), 3)
        if self.is_blocked(host):
            raise HarkenError(f"The owner's rules keep the browser from {host}.")
        port = url.port or 80
        is_tunnel = method == "CONNECT"
        upstream = find_proxy("https" if is_tunnel else "http", host, port)
        forwarded_target = url._replace(scheme="", netloc="").geturl() or "/"
        forwarded_headers = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
        if upstream is None:
            remote_reader, remote_writer = await _connect_directly(await resolve_host(host, self.allow_local), port)
        else:
            destination = await self._choose_destination(upstream, host, is_https=is_tunnel and port == HTTPS_PORT)
            if upstream.is_http and not is_tunnel and destination == host:  # Many proxies tunnel only to port 443.
                remote_reader, remote_writer = await upstream.connect()
                forwarded_target = target
                forwarded_headers += upstream.authorization_headers
            else:
                remote_reader, remote_writer = await upstream.open_tunnel(destination, port)
        try:
            if is_tunnel:
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:  # closed after one request, since the browser's next may be for another host
                lines = [f"{method} {forwarded_target} {version}", *forwarded_headers, "Connection: close\r\n\r\n"]
                remote_writer.write("\r\n".join(lines).encode("latin-1"))
            upload_task = asyncio.create_task(_copy_stream(reader, remote_writer))
            await _copy_stream(remote_reader, writer)
            upload_task.cancel()
        finally:
            remote_writer.close()

    async def _choose_destination(self, upstream: UpstreamProxy, host: str, *, is_https: bool) -> str:
        """Return the host name or checked IP address to request from `upstream`. Raise HarkenError if it is not public.

        The proxy resolves a name again, and may get a local address. For HTTPS that is safe, since a local server has
        no certificate for the name. So only HTTPS is requested by name, which also works where only the proxy can
        resolve names.
        """
        if self.allow_local:
            return host
        if not is_https:
            return (await resolve_host(host, allow_local=False))[0]
        reject_local_host(host)
        if not upstream.hides_lookups:
            with suppress(HostNotFoundError):
                await resolve_host(host, allow_local=False)
        return host


async def _connect_directly(addresses: list[str], port: int) -> tuple[Reader, Writer]:
    """Connect to the first reachable one of the first three `addresses`."""
    *other_addresses, last_address = addresses[:3]
    for address in other_addresses:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_TIMEOUT_SECONDS)
    return await asyncio.wait_for(asyncio.open_connection(last_address, port), CONNECT_TIMEOUT_SECONDS)


async def _copy_stream(reader: Reader, writer: Writer) -> None:
    with suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
    writer.close()
