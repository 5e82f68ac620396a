"""One-way delivery through Apprise."""
