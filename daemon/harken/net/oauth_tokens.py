"""The result of a token refresh, in a module that can be imported without authlib."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class RefreshedTokens:
    """`refresh_token` is the previous one if the provider did not rotate it."""

    access_token: str = field(repr=False)
    refresh_token: str = field(repr=False)
    lifetime_seconds: float
