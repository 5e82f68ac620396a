"""The skill format, and the discovery, installation and editing of skill files."""
