"""Child processes: isolated calls, the sandbox and resource limits."""
