"""Serve the control socket, and drain it before a restart."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from harken import __version__
from harken.resident.run_subscribers import RunSubscribers
from harken.resident.upgrade import UpgradeMonitor
from harken.rpc.peer import Method, Peer
from harken.rpc.protocol import MAX_REQUEST_BYTES
from harken.rpc.schemas.status import CodeIdentity
from harken.service import installed_code
from harken.store import DatabaseUnavailableError

POLL_SECONDS = 0.05


class ControlServer:
    """Accept connections on a duplicate of `listener`, which stays open for the next resident."""

    def __init__(
        self,
        listener: socket.socket,
        bind_methods: Callable[[Peer], dict[str, Method]],
        upgrade: UpgradeMonitor,
        subscribers: RunSubscribers,
    ) -> None:
        """`bind_methods` returns the RPC methods of one connection, by name."""
        self._bind_methods = bind_methods
        self._upgrade = upgrade
        self._subscribers = subscribers
        self._socket = listener.dup()
        self._peers: set[Peer] = set()

    @asynccontextmanager
    async def accept_connections(self) -> AsyncIterator[None]:
        """Accept and serve connections for the duration of the context."""
        server = await asyncio.start_unix_server(
            self._serve_connection, sock=self._socket, limit=MAX_REQUEST_BYTES, cleanup_socket=False
        )
        try:
            yield
        finally:
            server.close()

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(reader, writer, self._describe_code, expected_errors=(DatabaseUnavailableError,))
        self._peers.add(peer)
        try:
            await peer.serve(self._bind_methods(peer))
        finally:
            self._peers.discard(peer)

    def _describe_code(self) -> CodeIdentity:
        return {
            "version": __version__,
            "directories": installed_code.get_package_directories(),
            "is_outdated": self._upgrade.detect_change(),
        }

    def stop_accepting(self) -> None:
        """Leave new connections in the kernel's backlog. Closing the server would drop those being accepted."""
        asyncio.get_running_loop().remove_reader(self._socket)

    async def drain_connections(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the clients to finish, except those that only watch. Then close all."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await asyncio.sleep(POLL_SECONDS)  # A connection that was just accepted has no Peer yet.
                while not all(map(self._subscribers.is_watcher, self._peers)):
                    await asyncio.sleep(POLL_SECONDS)
        for peer in self._peers:
            peer.close()
