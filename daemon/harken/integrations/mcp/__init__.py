"""The client for MCP servers, whose tools become operations."""
