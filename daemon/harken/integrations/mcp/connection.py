"""A connection to one MCP server, through the official client."""

import asyncio
import json
import logging
import os
import socket
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.oauth import OAuthError
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from harken import __version__
from harken.common.errors import HarkenError, UnknownOutcomeError, describe_error
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.config.mcp import McpServer, get_server_table_name
from harken.integrations.mcp import oauth
from harken.integrations.mcp.references import resolve_references
from harken.integrations.mcp.results import format_tool_result
from harken.store.mcp_servers import ListedTool

log = logging.getLogger(__name__)
logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs a traceback for each stray line that a server prints

START_TIMEOUT_SECONDS = 120  # To start and list the tools. `npx` may have to download the server first.
MAX_TOOL_COUNT = 5_000
MAX_TOOL_LIST_LENGTH = 20 << 20  # characters

FormHandler = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any] | None]]  # None declines


async def _decline_form(message: str, schema: dict[str, Any]) -> None:
    return None


class Connection:
    """Connects to the server `name` in a background task, since the client must be entered and exited in one task.

    `form_handler` answers the server's elicitation requests.
    """

    def __init__(self, home: Home, name: str, settings: McpServer, form_handler: FormHandler = _decline_form) -> None:
        self.settings = settings
        self._has_change_notification = False  # Since the tools were last listed.
        self._is_subscription_missing = False
        self._home = home
        self._server_name = name
        self._table_name = get_server_table_name(name)
        self._form_handler = form_handler
        self._client: Client | None = None
        self._ready = asyncio.Event()
        self._closing = asyncio.Event()
        self._error: BaseException | None = None
        self._http_status = 0  # of the last HTTP response to a POST
        self._stderr_lines: deque[str] = deque(maxlen=12)
        self._stderr_writer: asyncio.StreamWriter | None = None
        self._task = asyncio.create_task(self._run_client())

    @property
    def is_tool_list_stale(self) -> bool:
        """Whether the server has reported a change since `list_tools` was called, or cannot report one now."""
        return self._has_change_notification or self._is_subscription_missing

    async def list_tools(self) -> list[ListedTool]:
        """Wait for the connection, and return all of the server's tools.

        Raise HarkenError if that fails or times out.
        """
        try:
            async with asyncio.timeout(START_TIMEOUT_SECONDS):
                await self._ready.wait()
                if self._client is None:
                    raise self._error or ConnectionError("The connection is closed.")
                self._has_change_notification = False
                return await _list_all_tools(self._client)
        except HarkenError:
            raise
        except Exception as error:
            raise self._build_connection_error(error) from None

    async def call_tool(self, tool_name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """Call `tool_name`, and return the result's text and whether the server reports success.

        Raise HarkenError if the call was not executed, and UnknownOutcomeError if it may have been.
        """
        if self._client is None:
            raise self._build_connection_error(ConnectionError("The connection is closed."))
        try:
            result = await self._client.call_tool(tool_name, arguments)
        except ConnectionClosedError:
            raise UnknownOutcomeError(
                f"The connection to {self._table_name} ended during the call.{self._stderr_summary}"
            ) from None
        except OAuthError as error:
            raise oauth.explain_oauth_error(self._server_name, error) from None
        except MCPError as error:
            if self._http_status == 401:
                raise oauth.explain_rejection(self._server_name, self.settings, self._http_status) from None
            if self._http_status >= 500:  # perhaps from a proxy, which knows nothing of what the server did
                raise UnknownOutcomeError(
                    f"{self._table_name} answered with HTTP status {self._http_status}."
                ) from None
            return error.message, False
        except Exception as error:
            raise UnknownOutcomeError(
                f"The answer of {self._table_name} is unusable: {truncate_line(describe_error(error), 300)}"
            ) from None
        return format_tool_result(result), not result.is_error

    def close(self) -> None:
        """Start closing the connection, which also terminates a stdio server. This does not wait."""
        self._client = None
        self._closing.set()
        if self._stderr_writer:
            self._stderr_writer.close()
        if not self._ready.is_set():
            self._task.cancel()
            self._ready.set()

    async def aclose(self) -> None:
        """Close the connection, and wait until its task has ended."""
        self.close()
        await asyncio.wait([self._task])

    async def _run_client(self) -> None:
        """Connect, and keep the client open until `close`. Store any failure in `_error`."""
        try:
            async with AsyncExitStack() as stack:
                if self.settings.url:
                    transport = await self._create_http_transport(stack)
                else:
                    transport = await self._create_stdio_transport(stack)
                client = Client(
                    transport,
                    client_info=types.Implementation(name="harken", version=__version__),
                    elicitation_callback=self._handle_elicitation,
                    elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
                    message_handler=self._handle_message,
                    validate_tool_results=False,  # by then the effect has happened, and the result is only text
                    cache=None,
                )
                self._client = await stack.enter_async_context(client)
                tool_capabilities = client.server_capabilities.tools
                needs_subscription = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                if needs_subscription and tool_capabilities and tool_capabilities.list_changed:
                    self._is_subscription_missing = True
                    stack.callback(asyncio.create_task(self._subscribe_to_tool_changes(client)).cancel)
                self._ready.set()
                await self._closing.wait()
        except Exception as error:
            self._error = error
        finally:
            self._client = None
            self._ready.set()

    async def _subscribe_to_tool_changes(self, client: Client) -> None:
        """Track changes of the tool list. Since protocol 2026-07-28, only subscribers are notified of them.

        Without a subscription the list counts as stale, so each call lists the tools first.
        """
        try:
            async with client.listen(tools_list_changed=True) as subscription:
                self._has_change_notification = True  # A change before the acknowledgment is not replayed.
                self._is_subscription_missing = not subscription.honored.tools_list_changed
                async for _ in subscription:
                    self._has_change_notification = True
        except Exception as error:
            log.info("%s: the subscription to tool changes ended with %s.", self._table_name, type(error).__name__)
        finally:
            self._is_subscription_missing = True

    async def _create_stdio_transport(self, stack: AsyncExitStack) -> Any:
        """Return a transport that runs the server's command under `process_reaper`.

        The client adds only HOME, LOGNAME, PATH, SHELL, TERM and USER to the configured `env`.
        """
        env = await asyncio.to_thread(self._resolve_secrets, self.settings.env)
        parent_socket, child_socket = socket.socketpair()
        stderr_file = stack.enter_context(open(child_socket.detach(), "w"))  # noqa: SIM115 - the stack closes it
        reader, self._stderr_writer = await asyncio.open_unix_connection(sock=parent_socket)
        stack.callback(self._stderr_writer.close)
        stack.callback(asyncio.create_task(self._read_stderr(reader)).cancel)
        command_line = [os.path.expanduser(argument) for argument in (self.settings.command or "", *self.settings.args)]
        reaper_arguments = ["-I", "-S", str(Path(__file__).with_name("process_reaper.py"))]
        cwd = self.settings.cwd or Path.home()
        if not cwd.is_dir():
            raise HarkenError(f"The directory {cwd} does not exist.", f"Check `cwd` under [{self._table_name}].")
        return stdio_client(
            StdioServerParameters(command=sys.executable, args=reaper_arguments + command_line, env=env, cwd=cwd),
            stderr_file,
        )

    async def _create_http_transport(self, stack: AsyncExitStack) -> Any:
        async def record_status(response: httpx2.Response) -> None:
            is_subscription = response.request.headers.get("Mcp-Method") == "subscriptions/listen"
            if response.request.method == "POST" and not is_subscription:
                self._http_status = response.status_code

        headers = await asyncio.to_thread(self._resolve_secrets, self.settings.headers)
        auth = await asyncio.to_thread(oauth.load_auth, self._home, self._server_name, self.settings)
        http_client = httpx2.AsyncClient(
            headers=headers, auth=auth, timeout=httpx2.Timeout(30, read=None), event_hooks={"response": [record_status]}
        )
        await stack.enter_async_context(http_client)
        return streamable_http_client(self.settings.url or "", http_client=http_client, keep_open_on_network_error=True)

    def _resolve_secrets(self, values: Mapping[str, str]) -> dict[str, str]:
        return {key: resolve_references(self._home, self._table_name, value) for key, value in values.items()}

    async def _read_stderr(self, reader: asyncio.StreamReader) -> None:
        while not reader.at_eof():
            with suppress(ValueError):  # an overlong line is dropped
                if line := truncate_line((await reader.readline()).decode(errors="replace"), 300):
                    self._stderr_lines.append(line)
                    log.info("%s: %s", self._table_name, line)

    async def _handle_message(self, message: object) -> None:
        self._has_change_notification |= isinstance(message, types.ToolListChangedNotification)

    async def _handle_elicitation(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        assert isinstance(params, types.ElicitRequestFormParams)  # the client refuses a mode that was not declared
        content = await self._form_handler(params.message, params.requested_schema)
        return types.ElicitResult(action="decline" if content is None else "accept", content=content)

    @property
    def _stderr_summary(self) -> str:
        """A sentence with the last lines of stderr, or "". Lines with "error" are preferred to stack frames."""
        if not self._stderr_lines:
            return ""
        error_lines = [line for line in self._stderr_lines if "error" in line.lower() and not line.startswith("at ")]
        lines = error_lines or list(self._stderr_lines)
        return f" It printed: {' '.join(lines[-3:]).rstrip('.')}."

    def _build_connection_error(self, error: BaseException) -> HarkenError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, HarkenError):
            return error
        if isinstance(error, OAuthError):
            return oauth.explain_oauth_error(self._server_name, error)
        remediation = f"Check [{self._table_name}] in config.toml."
        if isinstance(error, TimeoutError):
            return HarkenError(
                f"{self._table_name} did not answer in {START_TIMEOUT_SECONDS} s.{self._stderr_summary}",
                remediation,
                is_transient=True,
            )
        if self._http_status in (401, 403):
            return oauth.explain_rejection(self._server_name, self.settings, self._http_status)
        if self._http_status >= 400:
            return HarkenError(
                f"{self._table_name} answered with HTTP status {self._http_status}.",
                remediation,
                is_transient=self._http_status >= 500,
            )
        if isinstance(error, ConnectionClosedError) and self.settings.command:
            return HarkenError(f"{self._table_name} exited before it responded.{self._stderr_summary}", remediation)
        cause = truncate_line(describe_error(error.__cause__ or error), 300)
        return HarkenError(
            f"{self._table_name} cannot be reached: {cause}", remediation, is_transient=bool(self.settings.url)
        )


async def _list_all_tools(client: Client) -> list[ListedTool]:
    """Return the tools of all pages. Raise ValueError if they exceed a limit, or if a page cursor repeats."""
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, ListedTool] = {}
    seen_cursors: set[str] = set()
    cursor = None
    total_length = 0
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            hints = tool.annotations.model_dump(exclude_none=True) if tool.annotations else {}
            description = tool.description or tool.title or ""
            tools[tool.name] = {
                "name": tool.name,
                "description": description,
                "schema": tool.input_schema,
                "hints": hints,
            }
            total_length += len(json.dumps(tools[tool.name]))
        if len(tools) > MAX_TOOL_COUNT or total_length > MAX_TOOL_LIST_LENGTH:
            raise ValueError(f"it lists more than {MAX_TOOL_COUNT:,} tools or {MAX_TOOL_LIST_LENGTH >> 20} MiB of them")
        cursor = page.next_cursor
        if not cursor:
            return list(tools.values())
        if cursor in seen_cursors:
            raise ValueError("its tools/list responses repeat a page cursor")
        seen_cursors.add(cursor)
