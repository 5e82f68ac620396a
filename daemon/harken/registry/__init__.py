"""Load the entry modules of integrations, and plugins, by name."""
