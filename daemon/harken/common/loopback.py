"""Recognize loopback hosts, which must bypass the owner's proxy."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost`, or a loopback or unspecified IP address. No name is resolved."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
