"""Shell commands in a sandbox."""
