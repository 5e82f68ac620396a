"""The HTTP listener for webhooks."""
