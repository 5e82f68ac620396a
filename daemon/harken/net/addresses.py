"""Classify IP addresses as public or local, and resolve host names to public addresses only."""

import asyncio
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from harken.common.errors import HarkenError, describe_error

LOCAL_ADDRESS_REASON = "it is a local or private address, and `allow_local` under [web] is off"

Address = IPv4Address | IPv6Address

_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".localdomain")
_NAT64 = ip_network("64:ff9b::/96")
_UNICAST = ip_network("2000::/3")
# Older Python versions classify the first two as global. The last is one cloud's instance configuration service.
_RESERVED_NETWORKS = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")]


def is_public(address: Address) -> bool:
    """Return whether `address` is a global unicast address. An embedded IPv4 address is checked in its place."""
    if isinstance(address, IPv4Address):
        return (
            address.is_global
            and not address.is_multicast
            and not any(address in network for network in _RESERVED_NETWORKS)
        )
    if embedded_address := address.ipv4_mapped or address.sixtofour:
        return is_public(embedded_address)
    if address in _NAT64:
        return is_public(IPv4Address(int(address) & 0xFFFFFFFF))
    return address in _UNICAST and address.is_global and not address.teredo


def parse_ip_literal(host: str) -> Address | None:
    """Return the IP address that `host` denotes, also in forms such as `0x7f.1`, or None for a host name."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))
    return None


def is_local_host(host: str) -> bool:
    """Return whether `host` is a local name or a non-public IP literal.

    No DNS lookup is made, since a lookup alone would leak the name.
    """
    host = host.lower().rstrip(".")
    if address := parse_ip_literal(host):
        return not is_public(address)
    return "." not in host or host.endswith(_LOCAL_SUFFIXES)


class HostNotFoundError(HarkenError):
    """The DNS lookup of a host name failed."""


def reject_local_host(host: str) -> None:
    """Raise HarkenError if `host` is a local name or a non-public IP literal."""
    if is_local_host(host):
        raise HarkenError(f"{host} is not fetched: {LOCAL_ADDRESS_REASON}.")


async def resolve_host(host: str, allow_local: bool) -> list[str]:
    """Return the IP addresses of `host`.

    Raise HostNotFoundError if the lookup fails. Unless `allow_local`, raise HarkenError if any address is not public.
    """
    if not allow_local:
        reject_local_host(host)
    try:
        entries = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        cause = f"{host} cannot be found: {describe_error(error)}"
        raise HostNotFoundError(cause, "Check the address.", is_transient=True) from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in entries))
    if not allow_local and not all(is_public(ip_address(address)) for address in addresses):
        raise HarkenError(f"{host} is not fetched: {LOCAL_ADDRESS_REASON}.")
    return addresses
