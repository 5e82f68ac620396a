"""Newline-delimited JSON-RPC 2.0, used on the control socket and between the resident and the worker."""
