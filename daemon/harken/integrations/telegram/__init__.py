"""The Telegram bot surface."""
