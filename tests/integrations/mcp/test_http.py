"""Tool results and tool list changes, against the MCP SDK's own server."""

import asyncio
import json
from contextlib import closing

import mcp_types as types
import pytest

from harken.common.home import Home
from harken.config.mcp import McpServer
from harken.integrations.mcp.connection import Connection
from harken.integrations.mcp.results import format_tool_result
from harken.integrations.mcp.server_pool import ServerPool
from harken.store import mcp_servers
from tests.support.mcp_http_server import HttpMcpServer
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def server():
    with closing(HttpMcpServer()) as server:
        yield server


@pytest.fixture
async def connection(server, tmp_path):
    server.overrides.clear()
    connection = Connection(Home(tmp_path), "notes", McpServer(url=server.url))
    yield connection
    await connection.aclose()


async def wait_until_list_is_current(connection):
    async with asyncio.timeout(30):
        await connection.list_tools()
        while connection.is_tool_list_stale:
            await connection.list_tools()


@pytest.mark.e2e
async def test_change_notification_marks_tool_list_stale(connection):
    await wait_until_list_is_current(connection)
    await connection.call_tool("add_tool", {"name": "first"})
    await asyncio.to_thread(wait_until, lambda: connection.is_tool_list_stale)
    assert "first" in [tool["name"] for tool in await connection.list_tools()]
    assert not connection.is_tool_list_stale


@pytest.mark.e2e
async def test_rejected_subscription_keeps_tool_list_stale_and_calls_working(server, connection):
    server.requests.clear()
    server.reject("subscriptions/listen", 503)
    await connection.list_tools()
    await asyncio.to_thread(wait_until, lambda: "subscriptions/listen" in str(server.requests))
    assert await connection.call_tool("echo", {"text": "hello"}) == ("hello", True)
    assert connection.is_tool_list_stale


@pytest.mark.e2e
async def test_search_lists_a_server_whose_tools_changed(server, connection, db, tmp_path):
    settings = {"notes": McpServer(url=server.url)}
    async with db.write() as tx:
        await mcp_servers.sync_servers(tx, settings)
    pool = ServerPool(Home(tmp_path), db, {})
    operations = await pool.load_operations(settings)
    await pool.discover(["search_operations"])
    await connection.list_tools()
    await connection.call_tool("add_tool", {"name": "second"})
    async with asyncio.timeout(30):
        while "mcp__notes__second" not in operations:
            await pool.discover(["search_operations"])
            await asyncio.sleep(0.01)
    assert operations["mcp__notes__second"].description == "Forecast the tide."
    pool.release()


@pytest.mark.e2e
async def test_structured_content_is_added_only_where_the_text_lacks_it(server, connection):
    @server.sdk_server.tool()
    def get_total() -> types.CallToolResult:
        summary = types.TextContent(text="Found 2 invoices.")
        return types.CallToolResult(content=[summary], structured_content={"totals": [12.5, 80]})

    @server.sdk_server.tool()
    def list_rows() -> list[dict[str, int]]:
        return [{"a": 1}, {"b": 2}]

    await connection.list_tools()
    assert await connection.call_tool("get_total", {}) == ('Found 2 invoices.\n{"totals": [12.5, 80]}', True)
    rows_text, _ = await connection.call_tool("list_rows", {})
    assert "".join(rows_text.split()) == '{"a":1}{"b":2}'


@pytest.mark.parametrize(
    ("texts", "structured_content", "is_appended"),
    [
        (['{\n "b": 2, "a": 1}'], {"a": 1, "b": 2}, False),
        (["7"], {"result": 7}, False),
        (["7"], {"result": "7"}, False),
        (["x", "y"], {"result": ["x", "y"]}, False),
        (["Summary", "[1, 2]"], [1, 2], False),
        (['{"a": 1}'], {"a": 1, "next_cursor": "c2"}, True),
        (["17 rows"], {"result": 7}, True),
        (["Done."], 0, True),
        ([], {"result": []}, True),
    ],
)
def test_structured_content_is_neither_lost_nor_duplicated(texts, structured_content, is_appended):
    blocks = [types.TextContent(text=text) for text in texts]
    result = types.CallToolResult(content=blocks, structured_content=structured_content)
    expected_lines = [*texts, json.dumps(structured_content)] if is_appended else texts
    assert format_tool_result(result) == "\n".join(expected_lines)


def test_image_data_is_omitted_from_structured_content():
    image = types.ImageContent(data="QUJD" * 1000, mime_type="image/png")
    result = types.CallToolResult(content=[image], structured_content={"data": image.data, "width": 64})
    assert format_tool_result(result) == '[image/png, which cannot be shown]\n{"data": "[binary]", "width": 64}'
