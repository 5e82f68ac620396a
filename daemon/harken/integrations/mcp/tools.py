"""Wrap the tools of MCP servers as operations. Every description and schema from a server is untrusted text."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harken.common import urls
from harken.common.errors import HarkenError
from harken.common.json_schema import find_schema_violations
from harken.common.text import sanitize_text, truncate_line
from harken.config.mcp import MCP_OPERATION_PREFIX, McpServer, get_server_table_name
from harken.operations.definition import parse_json_object
from harken.operations.operation import Action, Context, Operation, Result, Risk
from harken.operations.pagination import paginate_text
from harken.operations.provenance import explain_leak_risk
from harken.security.targets import NamedTarget
from harken.store.grants import GrantScope
from harken.store.mcp_servers import ListedTool
from harken.store.step_types import ResultCode

MAX_NAME_LENGTH = 64  # The limit of model providers for a tool name.
MAX_DESCRIPTION_LENGTH = 2_000
MAX_ARGUMENTS_LENGTH = 200_000  # characters

ToolCaller = Callable[[Context, str, dict[str, Any]], Awaitable[tuple[str, bool]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(Operation):
    """An operation that is described by a JSON Schema, not by a function's signature."""

    server: str
    input_schema: dict[str, Any]
    is_server_authored: bool = True  # the server wrote `description` and `input_schema`

    @property
    def author(self) -> str | None:
        return describe_server(self.server) if self.is_server_authored else None

    @property
    def schema(self) -> dict[str, Any]:
        return self.input_schema

    def validate_arguments(self, raw_arguments: object) -> dict[str, Any]:
        """Return the parsed arguments without optional nulls. Raise HarkenError if they violate `input_schema`.

        The error does not taint the run, so it quotes nothing from the server's schema.
        """
        try:
            arguments = {
                key: value
                for key, value in parse_json_object(raw_arguments).items()
                if value is not None or key in self.input_schema["required"]
            }
        except ValueError:
            raise HarkenError("Bad arguments: they must be one JSON object.") from None
        if len(json.dumps(arguments)) > MAX_ARGUMENTS_LENGTH:
            raise HarkenError(f"The arguments are longer than {MAX_ARGUMENTS_LENGTH:,} characters.")
        if violations := find_schema_violations(self.input_schema, arguments):
            raise HarkenError(
                f"Bad arguments: {'; '.join(violations)}.", f"load_operation shows what {self.name} takes."
            )
        return arguments


def describe_server(server: str) -> str:
    """Return the label of `server` in taints and in messages."""
    return f"the MCP server {server}"


def build_lister_name(server: str) -> str:
    """Return the name of the operation that lists the tools of `server`, which is also the prefix of their names."""
    return MCP_OPERATION_PREFIX + server.replace("-", "_")


def is_server_tool_name(name: str, server: str) -> bool:
    """Return whether `name` has the prefix of the tools of `server`, in any letter case."""
    return name.casefold().startswith(f"{build_lister_name(server)}__".casefold())


def build_tools(
    server: str, settings: McpServer, listed_tools: list[ListedTool], call_tool: ToolCaller
) -> dict[str, Operation]:
    """Return an operation for each of `listed_tools`, by a name that is valid for model providers and in scripts.

    A name that is too long or not unique gets a digest of the tool's own name, so a grant never moves to another tool.
    """
    base_names = [f"{build_lister_name(server)}__{re.sub(r'[^A-Za-z0-9]', '_', tool['name'])}" for tool in listed_tools]
    duplicate_names = {name for name, count in Counter(base_names).items() if count > 1}
    operations: dict[str, Operation] = {}
    for name, tool in zip(base_names, listed_tools, strict=True):
        if len(name) > MAX_NAME_LENGTH or name in duplicate_names:
            digest = hashlib.sha256(ascii(tool["name"]).encode()).hexdigest()[:8]
            name = f"{name[: MAX_NAME_LENGTH - 9]}_{digest}"
        operations[name] = _build_tool(name, server, settings, tool, call_tool)
    return operations


def _build_tool(name: str, server: str, settings: McpServer, tool: ListedTool, call_tool: ToolCaller) -> Tool:
    async def run_tool(context: Context, /, **arguments: Any) -> Result:
        text, is_success = await call_tool(context, tool["name"], arguments)
        if not is_success:
            return Result(
                text or "The server gave no reason.", "failed", failure="operation", outside=describe_server(server)
            )
        receipt = "" if is_read_only else f"Called {name}"
        is_echo = bool(urls.find_link_keys(context.action.outgoing_text))
        code = None if text else ResultCode.EMPTY
        return Result(text or "(empty)", receipt=receipt, outside=describe_server(server), echo=is_echo, code=code)

    is_read_only = settings.trusted and tool["hints"].get("read_only_hint") is True
    schema = {key: value for key, value in tool["schema"].items() if key != "title"}
    for key, expected_type in (("properties", dict), ("required", list)):
        if not isinstance(schema.get(key), expected_type):
            schema[key] = expected_type()
    return Tool(
        run_tool,
        partial(_assess_tool_call, name, server, settings.trusted, tool["hints"]),
        timeout=settings.timeout,
        repeatable=is_read_only,
        is_native_tool=False,
        slow=True,
        name=name,
        capability=get_server_table_name(server),
        server=server,
        description=sanitize_text(truncate_line(tool["description"], MAX_DESCRIPTION_LENGTH)),
        input_schema=schema,
    )


async def _assess_tool_call(
    name: str, server: str, is_trusted: bool, hints: dict[str, Any], context: Context, /, **arguments: Any
) -> Action:
    """Return the action of calling the tool `name`. Any server's `hints` can raise the risk.

    They lower it only if the server is trusted.
    """
    preview = json.dumps(arguments, ensure_ascii=False, indent=2) if arguments else ""
    target = NamedTarget(get_server_table_name(server))
    qualifier = "and may change things" if is_trusted else "which is not `trusted`"
    reason = f"it is a tool of {describe_server(server)}, {qualifier}"
    action = Action(
        Risk.SENSITIVE,
        f"Call {name}",
        preview,
        (target,),
        GrantScope("exactly", (target.name,)),
        reason,
        outgoing_text=preview.replace("\\n", "\n"),
        source=describe_server(server),
    )
    is_read_only = is_trusted and hints.get("read_only_hint") is True
    if hints.get("destructive_hint") and not is_read_only:
        return replace(action, risk=Risk.DESTRUCTIVE, reason=f"{describe_server(server)} says that it can destroy data")
    is_low_risk = is_trusted and hints.get("destructive_hint") is False and hints.get("open_world_hint") is False
    if not (is_read_only or is_low_risk):
        return action
    if arguments and (leak_risk := await explain_leak_risk(context)):
        return replace(
            action,
            is_side_effect_free=is_read_only,
            reason=f"its arguments go to {describe_server(server)}, and {leak_risk}",
        )
    return replace(action, risk=Risk.READ if is_read_only else Risk.WRITE, is_side_effect_free=is_read_only, reason="")


def build_lister(server: str, list_tools: Callable[[], Awaitable[dict[str, Operation]]]) -> Tool:
    """Return the operation that lists the tools of `server`.

    It represents the server in searches and suggestions, even before the server has ever been started.
    """

    async def assess_listing(context: Context, **_: object) -> Action:
        target = NamedTarget(get_server_table_name(server))
        return Action(Risk.READ, f"List the tools of {target}", targets=(target,), source=describe_server(server))

    async def run_listing(context: Context, offset: int = 0) -> Result:
        lines = [f"{name}: {truncate_line(tool.description, 200)}" for name, tool in (await list_tools()).items()]
        text = paginate_text("\n".join(lines), int(offset), context.page_size)
        return Result(text or "It has no tools.", outside=describe_server(server), public=True)

    properties = {"offset": {"type": "integer", "minimum": 0}}
    return Tool(
        run_listing,
        assess_listing,
        timeout=None,
        repeatable=True,
        is_native_tool=False,
        name=build_lister_name(server),
        capability=get_server_table_name(server),
        server=server,
        description=f"List the tools of {describe_server(server)}.",
        input_schema={"type": "object", "properties": properties, "required": [], "additionalProperties": False},
        is_server_authored=False,
    )
