"""The Slack app surface."""
