"""The resident's long-running components: their base class, their supervisor and their heartbeats."""
