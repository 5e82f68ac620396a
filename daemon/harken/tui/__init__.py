"""The terminal dashboard, a Textual application that is a client of the daemon."""
