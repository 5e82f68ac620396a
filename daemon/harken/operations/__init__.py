"""The operation API, the helpers that operations share, and the built-in operations in `builtin/`."""
