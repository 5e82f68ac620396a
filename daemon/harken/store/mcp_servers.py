"""The MCP servers of config.toml, and their tool lists."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict

from harken.common.redaction import redact_json
from harken.config.mcp import McpServer, get_server_table_name
from harken.store import Sql, heartbeats


class ListedTool(TypedDict):
    """A tool in the stored list of a server. `schema` and `hints` are the server's own JSON."""

    name: str
    description: str
    schema: dict[str, Any]
    hints: dict[str, Any]


async def sync_servers(tx: Sql, servers: Mapping[str, McpServer]) -> None:
    """Make the stored servers match `servers`. A new or changed server gets no tool list and a new heartbeat."""
    stored_digests = {row["name"]: row["digest"] for row in await tx.fetch_all("SELECT name, digest FROM mcp_servers")}
    stale_names = [
        name for name, digest in stored_digests.items() if name not in servers or servers[name].digest != digest
    ]
    await tx.execute_many("DELETE FROM mcp_servers WHERE name = ?", [(name,) for name in stale_names])
    await heartbeats.delete_heartbeats(tx, map(get_server_table_name, stale_names))
    rows = [(name, server.digest) for name, server in servers.items()]
    await tx.execute_many("INSERT OR IGNORE INTO mcp_servers (name, digest) VALUES (?, ?)", rows)
    await heartbeats.initialize_heartbeats(tx, map(get_server_table_name, servers), "It has not been used yet.")


async def find_tools(db: Sql, name: str, server: McpServer) -> list[ListedTool] | None:
    """Return the stored tool list of the server `name`, or None if there is none for the settings `server`."""
    tools_json = await db.fetch_value(
        "SELECT tools FROM mcp_servers WHERE name = ? AND digest = ?", name, server.digest
    )
    return None if tools_json is None else list(json.loads(tools_json))


async def save_tools(tx: Sql, name: str, server: McpServer, tools: list[ListedTool]) -> None:
    """Store `tools`, with secrets redacted, as the tool list of the server `name` under the settings `server`."""
    await tx.execute("REPLACE INTO mcp_servers VALUES (?, ?, ?)", name, server.digest, json.dumps(redact_json(tools)))
