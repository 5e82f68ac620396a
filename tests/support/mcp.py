"""Configure MCP servers for tests: the official reference servers, and the misbehaving one in mcp_server.py."""

import json
import shutil
import sys
from pathlib import Path

import psutil

from tests.support.waiting import require_dependency

_INSTALL_DIRECTORY = Path(__file__).parents[2] / ".venv/mcp/node_modules/.bin"  # .ci/run installs the servers here.


def find_reference_server(name):
    """Return the command of the reference server `name`. Skip the test, or fail in CI, if it is missing."""
    command = _INSTALL_DIRECTORY / f"mcp-server-{name}"
    require_dependency(command.exists() and shutil.which("node"), f"Node.js and {command}, which .ci/run installs")
    return str(command)


def build_server_table(name, command, *args, extra=""):
    """Return the TOML table `[mcp.name]` that runs `command` with `args`, followed by `extra`."""
    return f"[mcp.{name}]\ncommand = {json.dumps(command)}\nargs = {json.dumps([*map(str, args)])}\n{extra}\n"


def build_misbehaving_server_table(directory, extra=""):
    """Return the TOML table `[mcp.odd]` that runs mcp_server.py with its files in `directory`."""
    return build_server_table("odd", sys.executable, Path(__file__).with_name("mcp_server.py"), directory, extra=extra)


def list_processes(harken, substring):
    """Return the processes whose HOME is the user directory of `harken` and whose command line has `substring`."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if substring in " ".join(process.info["cmdline"] or [])
        and (process.info["environ"] or {}).get("HOME") == str(harken.user_directory)
    ]
