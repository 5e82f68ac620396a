"""The owner's MCP servers. Their tool lists are cached in the store, and a server starts only when a run needs it."""

import asyncio
import logging
import re
import time
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.common.home import Home
from harken.common.text import format_count
from harken.config.mcp import MCP_OPERATION_PREFIX, McpServer, get_server_table_name
from harken.integrations.mcp import elicitation, tools
from harken.operations.operation import Context, Operation, Result
from harken.security.taint import Taint
from harken.store import Database, heartbeats, mcp_servers
from harken.store.mcp_servers import ListedTool
from harken.store.step_types import IntentStep

if TYPE_CHECKING:
    from harken.integrations.mcp.connection import Connection

log = logging.getLogger(__name__)

SEARCH_OPERATIONS = ("search_operations", "list_capabilities")
RETRY_DELAY_SECONDS = 300  # A search skips a server for this long after a failure.
MAX_FORM_ATTEMPTS = 3

CallHandler = Callable[[Context, str, object], Awaitable[Result]]


class Server:
    """One MCP server, connected on demand. It keeps its tools registered in the shared `registry`."""

    def __init__(
        self, home: Home, db: Database, name: str, settings: McpServer, registry: dict[str, Operation]
    ) -> None:
        self.name = name
        self.settings = settings
        self.listed_tools: list[ListedTool] | None = None
        self.failed_at = -float(RETRY_DELAY_SECONDS)
        self._home = home
        self._db = db
        self._registry = registry
        self._tools: dict[str, Operation] = {}
        self._connection: Connection | None = None
        self._lock = asyncio.Lock()
        self._active_calls: list[Context] = []
        self._verified_run: object = None
        self._is_release_pending = False
        registry[tools.build_lister_name(name)] = tools.build_lister(name, self.refresh_tools)

    @property
    def is_tool_list_stale(self) -> bool:
        """Whether the server is connected, and its tools may have changed since they were listed."""
        return self._connection is not None and self._connection.is_tool_list_stale

    def register_tools(self, listed_tools: list[ListedTool] | None) -> None:
        """Replace this server's operations in the registry with `listed_tools`. None means that it was never listed."""
        for name in self._tools:
            del self._registry[name]
        new_tools = tools.build_tools(self.name, self.settings, listed_tools or [], self._call_tool)
        self.listed_tools = listed_tools
        self._tools = new_tools
        self._registry.update(self._tools)

    async def refresh_tools(self) -> dict[str, Operation]:
        """Fetch, store and register the server's tools, record its heartbeat, and return the operations by name.

        A server that has disconnected is restarted. Raise HarkenError if it cannot be reached.
        """
        async with self._lock:
            try:
                listed_tools = await self._fetch_tools()
            except HarkenError as error:
                self.failed_at = time.monotonic()
                await self._record_heartbeat(
                    "failed", error.cause, error.remediation, is_network_failure=error.is_transient
                )
                raise
            if listed_tools != self.listed_tools:
                async with self._db.write() as tx:
                    await mcp_servers.save_tools(tx, self.name, self.settings, listed_tools)
                self.register_tools(listed_tools)
            await self._record_heartbeat(
                "ok", f"It answered when last used, with {format_count(len(listed_tools), 'tool')}."
            )
            return self._tools

    async def _fetch_tools(self) -> list[ListedTool]:
        if self._connection:
            with suppress(HarkenError):
                return await self._connection.list_tools()
            self._disconnect()
        connection_class = await asyncio.to_thread(_import_connection_class)
        connection = connection_class(self._home, self.name, self.settings, self._handle_form)
        self._connection = connection
        try:
            return await connection.list_tools()
        except BaseException:
            self._disconnect()
            raise

    async def _record_heartbeat(
        self, state: heartbeats.HeartbeatState, detail: str, remediation: str = "", *, is_network_failure: bool = False
    ) -> None:
        if state != "ok":
            log.warning("%s: %s %s", get_server_table_name(self.name), detail, remediation)
        async with self._db.write() as tx:
            await heartbeats.record_heartbeat(
                tx, get_server_table_name(self.name), state, detail, remediation, is_network_failure=is_network_failure
            )
            await heartbeats.report_health_changes(tx)

    async def _call_tool(self, context: Context, tool_name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        self._active_calls.append(context)
        try:
            await self._verify_tool(context, tool_name)
            assert self._connection
            try:
                return await self._connection.call_tool(tool_name, arguments)
            except HarkenError:
                with suppress(HarkenError):  # This updates the heartbeat if the failure affects more than this tool.
                    await self.refresh_tools()
                raise
        except UnknownOutcomeError as error:
            self._verified_run = None
            await self._record_heartbeat("failed", str(error), "Harken connects again at its next use.")
            raise
        except asyncio.CancelledError:
            self._is_release_pending = True  # A server can ignore a cancellation, but not its termination.
            raise
        finally:
            self._active_calls = [other for other in self._active_calls if other is not context]
            if self._is_release_pending:
                self.release()

    async def _verify_tool(self, context: Context, tool_name: str) -> None:
        """Raise HarkenError unless the server is reachable and `tool_name` has the hints that the gate assessed.

        The tools are listed once for each claim of a run, and again whenever the list is stale.
        """

        def get_hints() -> object:
            return next((tool["hints"] for tool in self.listed_tools or [] if tool["name"] == tool_name), None)

        if self._connection and not self.is_tool_list_stale and self._verified_run == context.journal.run:
            return
        assessed_hints = get_hints()
        await self.refresh_tools()
        self._verified_run = context.journal.run
        if get_hints() is None:
            raise HarkenError(
                f"{get_server_table_name(self.name)} does not have this tool any more.", "Search for another."
            )
        if get_hints() != assessed_hints:
            raise HarkenError(
                f"{get_server_table_name(self.name)} has changed this tool, so it was not called.", is_transient=True
            )

    async def _handle_form(self, message: str, schema: dict[str, Any]) -> dict[str, Any] | None:
        """Ask the owner to fill in a form, and return its values, or None to decline.

        The protocol does not identify the call that a form belongs to, so the newest active call is used.
        """
        ask_owner = self._active_calls[-1].current_call.ask_owner if self._active_calls else None
        if ask_owner is None:
            return None
        error_prefix = ""
        for _ in range(MAX_FORM_ATTEMPTS):
            answer = await ask_owner(
                f"The MCP server {self.name} asks", error_prefix + elicitation.format_question(message, schema)
            )
            try:
                return None if answer is None else elicitation.parse_answer(answer, schema)
            except HarkenError as error:
                error_prefix = f"Your reply was not sent. {error.cause}\n\n"
        return None

    def release(self) -> None:
        """Close the connection, which terminates a stdio server, as soon as no call is active."""
        self._is_release_pending = bool(self._active_calls)
        if not self._active_calls and not self._lock.locked():
            self._disconnect()

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection:
            connection.close()


def _import_connection_class() -> type[Connection]:
    """Import and return Connection. The MCP SDK takes a second and much memory to import."""
    from harken.integrations.mcp.connection import Connection

    return Connection


class ServerPool:
    """The configured MCP servers, whose tools extend the `built_in` operations."""

    def __init__(self, home: Home, db: Database, built_in: dict[str, Operation]) -> None:
        self._home = home
        self._db = db
        self._built_in = built_in
        self._servers: dict[str, Server] = {}
        self._registry: dict[str, Operation] = {}
        self._lock = asyncio.Lock()

    async def load_operations(self, settings: Mapping[str, McpServer]) -> Mapping[str, Operation]:
        """Return the built-in operations and the known tools of the servers in `settings`.

        The mapping is a live view, which changes when a server lists its tools.
        """
        async with self._lock:
            if settings != {name: server.settings for name, server in self._servers.items()}:
                self.release()
                registry: dict[str, Operation] = {}
                servers = {
                    name: Server(self._home, self._db, name, server_settings, registry)
                    for name, server_settings in settings.items()
                }
                for name, server in servers.items():
                    server.register_tools(await mcp_servers.find_tools(self._db, name, server.settings))
                self._servers = servers
                self._registry = registry
        return ChainMap(self._registry, self._built_in) if self._servers else self._built_in

    def could_provide(self, name: str) -> bool:
        """Return whether `name` could be a tool of a server whose tools were never listed."""
        return any(
            server.listed_tools is None and tools.is_server_tool_name(name, server.name)
            for server in self._servers.values()
        )

    async def discover(self, names: Iterable[str]) -> None:
        """Refresh each server for which `names` has an unknown tool. Raise HarkenError if one cannot be reached.

        If `names` has a search operation, also refresh the servers without a current tool list, and ignore their
        failures.
        """
        names = list(names)
        stale_servers = [
            server for server in self._servers.values() if server.listed_tools is None or server.is_tool_list_stale
        ]
        for server in self._servers.values():
            if any(tools.is_server_tool_name(name, server.name) and name not in self._registry for name in names):
                await server.refresh_tools()
        if any(name in SEARCH_OPERATIONS for name in names):
            failed_before = time.monotonic() - RETRY_DELAY_SECONDS
            await asyncio.gather(*(_try_refresh_tools(failed_before, server) for server in stale_servers))

    async def prepare(self, context: Context) -> None:
        """Discover the MCP tools in the routine's `allowed_tools`, and taint the run if it has any.

        The model reads their descriptions, which are untrusted.
        """
        names = (context.routine.allowed_tools or ()) if context.routine else ()
        await self.discover(name for name in names if name.startswith(MCP_OPERATION_PREFIX))
        authors = (context.operations[name].author for name in names if name in context.operations)
        if author := next(filter(None, authors), None):
            await context.journal.add_taint(Taint(author))

    def wrap_handler(self, handler: CallHandler) -> CallHandler:
        """Return a handler that discovers the MCP tools that a call needs, and then calls `handler`."""

        async def handle_call(context: Context, name: str, arguments: object) -> Result:
            requested_names = (
                re.findall(rf"{MCP_OPERATION_PREFIX}\w+", str(arguments)) if name == "load_operation" else []
            )
            try:
                await self.discover([name, *requested_names])
            except HarkenError as error:
                # If the call has a recorded intent, the gate determines its outcome.
                if not context.journal.find_last_step(IntentStep, context.call_key):
                    return Result(
                        str(error), "failed", outside="an MCP server", failure="operation", retry=error.is_transient
                    )
            if name in SEARCH_OPERATIONS:
                await context.services.index.sync_operations(describe_operations(context.operations))
            return await handler(context, name, arguments)

        return handle_call

    def release(self) -> None:
        """Close each connection as soon as it is idle, and reset the retry delays."""
        for server in self._servers.values():
            server.failed_at = -float(RETRY_DELAY_SECONDS)  # A new secret or sign-in may have fixed it.
            server.release()


async def _try_refresh_tools(failed_before: float, server: Server) -> None:
    if server.failed_at <= failed_before:
        with suppress(HarkenError):  # its heartbeat tells the owner
            await server.refresh_tools()


def describe_operations(operations: Mapping[str, Operation]) -> Iterator[tuple[str, str, str]]:
    """Return an iterator over the capability, name and description of each of `operations`."""
    return ((operation.capability, operation.name, operation.description) for operation in operations.values())
