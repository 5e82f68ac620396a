"""The check of an MCP server."""

from harken.common.home import Home
from harken.common.text import format_count
from harken.config.mcp import McpServer
from harken.doctor.check_result import CheckWarning


async def check_mcp_server(home: Home, name: str, settings: McpServer) -> str:
    """Connect to the MCP server `name`, and return a description. Raise CheckWarning if it has no tools."""
    from harken.integrations.mcp.connection import Connection

    connection = Connection(home, name, settings)
    try:
        tools = await connection.list_tools()
    finally:
        await connection.aclose()
    if not tools:
        raise CheckWarning(
            "It answers, but has no tools.", "Harken uses neither the resources nor the prompts of a server."
        )
    return f"It answers, with {format_count(len(tools), 'tool')}. It is {'' if settings.trusted else 'not '}trusted."
