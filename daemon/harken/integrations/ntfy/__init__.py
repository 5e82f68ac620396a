"""Push notifications through an ntfy server."""
