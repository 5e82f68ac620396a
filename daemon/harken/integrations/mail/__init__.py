"""Mail as a capability: connections to an account, and the messages in it."""
