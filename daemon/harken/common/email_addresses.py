"""Parse email addresses, and match them against patterns."""

from dataclasses import dataclass

from harken.common.text import contains_pattern, matches_wildcard


@dataclass(frozen=True)
class Address:
    """An email address and its display name. Either may be empty."""

    name: str
    address: str

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name and self.address else self.address or self.name


def matches_address_pattern(pattern: str, address: Address) -> bool:
    """Return whether `address` matches the wildcard `pattern`, ignoring case.

    A pattern with `@` and no `<` must match the whole email address, and `@example.org` matches that domain. Any other
    pattern is searched for in the email address, the display name and `Name <address>`.
    """
    if "@" in pattern and "<" not in pattern:
        return matches_wildcard(f"*{pattern}" if pattern.startswith("@") else pattern, address.address)
    return any(contains_pattern(pattern, text) for text in (address.address, address.name, str(address)))
