"""Resolve `{secret}` and `{secret.KEY}` in the settings of an MCP server."""

from harken.common.home import Home
from harken.config.mcp import SECRET_REFERENCE
from harken.security import secrets


def resolve_references(home: Home, table_name: str, text: str) -> str:
    """Return `text` with its references replaced. They can name only the secrets of `table_name`. This blocks."""
    return SECRET_REFERENCE.sub(lambda match: secrets.require_secret(home, table_name + (match[1] or "")), text)
