"""Warn the owner about gate rules that name an operation which does not exist."""

import difflib
from collections.abc import Callable

from harken.gate import rules
from harken.operations.operation import Context
from harken.store import notices


async def report_unknown_operations(context: Context, may_be_mcp_tool: Callable[[str], bool]) -> None:
    """Add one notice for each name under [gate] that is not in `context.operations`.

    Skip the names for which `may_be_mcp_tool` is true, because their server has not listed its tools yet.
    """
    for name in rules.find_unknown_operations(context.config.gate, context.operations):
        if may_be_mcp_tool(name):
            continue
        body = f"A rule under [gate] in config.toml names {name!r}, so it has no effect."
        if similar_names := difflib.get_close_matches(name, context.operations, 1):
            body += f" Did you mean {similar_names[0]}?"
        async with context.journal.write() as tx:
            await notices.add_notice(tx, "message", f"No operation is named {name}", body, key=f"rule:{name}")
