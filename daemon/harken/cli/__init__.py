"""The `harken` command: one module for each group of commands."""
