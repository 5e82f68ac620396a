"""Load the password or OAuth access token of an IMAP, SMTP or CalDAV account."""

import asyncio
import fcntl
import logging
import time
from dataclasses import dataclass, field
from typing import cast

from harken.common import redaction
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config.calendar import CalendarSettings
from harken.config.mail import MailAccount, OAuth
from harken.net.oauth_tokens import RefreshedTokens
from harken.processes.environment import get_environment_without_secrets
from harken.processes.isolated_call import ChildError, ProcessOptions, call_blocking
from harken.security import secrets

log = logging.getLogger(__name__)

REFRESH_TIMEOUT_SECONDS = 40
EXPIRY_MARGIN_SECONDS = 300  # A token that expires sooner is refreshed before connecting.


@dataclass(frozen=True)
class Credential:
    """The secret that an account authenticates with."""

    secret: str = field(repr=False)
    is_oauth: bool = False  # `secret` is an access token, and not a password
    is_cached: bool = False  # A cached token that is rejected may only need a refresh.


@dataclass(frozen=True)
class _Tokens:
    settings: OAuth
    refresh_token: str = field(repr=False)
    access_token: str = field(repr=False)
    expires_at: float


# Providers throttle a client that requests a token for every attempt to reach a server that is down.
_token_cache: dict[str, _Tokens] = {}


async def load_credential(home: Home, name: str, account: MailAccount | CalendarSettings) -> Credential:
    """Return the password or a valid access token of `account`. Raise HarkenError if neither is available.

    `name` is the account's table, such as `mail.personal`. Call this for each connection, because tokens expire.
    """
    if account.oauth:
        return await asyncio.to_thread(_load_access_token, home, name, account.oauth)
    return Credential(await asyncio.to_thread(secrets.require_secret, home, name))


def invalidate_token(name: str) -> None:
    """Discard the cached access token of the account `name`, so that the next `load_credential` refreshes it."""
    _token_cache.pop(name, None)


def _load_access_token(home: Home, name: str, settings: OAuth) -> Credential:
    """Return the cached access token, or refresh it and store any rotated refresh token. This blocks."""
    # Both processes may refresh, and each must start from the token that the other stored.
    with (home.create().data / "oauth.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        refresh_token = secrets.require_secret(home, name, f"Sign in with `harken secret login {name}`.")
        cached_tokens = _token_cache.get(name)
        if (
            cached_tokens
            and (cached_tokens.settings, cached_tokens.refresh_token) == (settings, refresh_token)
            and time.time() < cached_tokens.expires_at - EXPIRY_MARGIN_SECONDS
        ):
            return Credential(cached_tokens.access_token, is_oauth=True, is_cached=True)
        new_tokens = _refresh_tokens(name, settings, refresh_token)
        if new_tokens.refresh_token != refresh_token and not secrets.rotate_secret(
            home, name, refresh_token, new_tokens.refresh_token
        ):
            log.warning("%s: its new refresh token cannot be stored, so the old one stays until it expires.", name)
            new_tokens = _Tokens(settings, refresh_token, new_tokens.access_token, new_tokens.expires_at)
        _token_cache[name] = new_tokens
        return Credential(new_tokens.access_token, is_oauth=True)


def _refresh_tokens(name: str, settings: OAuth, refresh_token: str) -> _Tokens:
    """Refresh the tokens in a child process, so that this process never imports authlib."""
    options = ProcessOptions(REFRESH_TIMEOUT_SECONDS, get_environment_without_secrets())
    try:
        tokens = cast(
            RefreshedTokens, call_blocking(options, "harken.net.oauth:refresh_tokens", name, settings, refresh_token)
        )
    except ChildError:
        raise HarkenError(
            "The token refresh process returned no result.", "Harken keeps trying.", is_transient=True
        ) from None
    redaction.register_secrets(tokens.refresh_token, tokens.access_token)
    return _Tokens(settings, tokens.refresh_token, tokens.access_token, time.time() + tokens.lifetime_seconds)
