"""The MCP SDK's OAuth store, on top of `harken.security.secrets`."""

import asyncio
import fcntl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from mcp.client.oauth import InMemoryOAuthStore, StoredTokens, StoreKey
from pydantic import ValidationError

from harken.common import redaction
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config.mcp import TOKEN_SECRET_SUFFIX, get_server_table_name
from harken.security import secrets


class TokenStore:
    """Keeps the tokens of one server in one secret. The worker, the doctor and the CLI can use it concurrently.

    A revision file is the lock between those processes. It changes with each write, and is empty or missing if no
    tokens are stored. So the keyring, which costs a process for each access, is read only after a change, and never
    for a server that needs no sign-in.
    """

    def __init__(self, home: Home, server_name: str, *, in_file: bool = False) -> None:
        """With `in_file`, tokens go into a private file. They also do if that file exists already."""
        self.secret_name = get_server_table_name(server_name) + TOKEN_SECRET_SUFFIX
        self._home = home
        self._server_name = server_name
        self._secret_path = home.secrets / self.secret_name
        self.in_file = in_file or self._secret_path.is_file()
        self._revision_path = home.root / "oauth" / f"{server_name}.revision"
        self._cached_revision = ""
        self._cached_value: str | None = None
        self._sign_in_state = InMemoryOAuthStore()  # Pending authorizations and registrations end with the command.

    def read_record(self) -> StoredTokens | None:
        """Return the stored record, whichever URL it is for. Raises HarkenError if the keyring fails. This blocks."""
        return _parse_record(self._read_value())

    async def get(self, key: StoreKey) -> str | None:
        """Return the value of `key`, or None. Tokens that were stored for another server URL are not returned."""
        if key.kind != "tokens":
            return await self._sign_in_state.get(key)
        return _filter_by_context(await asyncio.to_thread(self._read_value), key)

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        """Store `value`, or delete it if None, provided that `key` has the value `expected`. Return whether it had."""
        if key.kind != "tokens":
            return await self._sign_in_state.compare_and_set(key, expected, value, ttl)
        return await asyncio.to_thread(self._replace_value, key, expected, value)

    @contextmanager
    def _lock_revision_file(self) -> Iterator[IO[str]]:
        self._revision_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._revision_path.open("a+", encoding="ascii") as revision_file:
            fcntl.flock(revision_file, fcntl.LOCK_EX)
            yield revision_file

    def _read_value(self) -> str | None:
        if not self._revision_path.exists():
            return None
        with self._lock_revision_file() as revision_file:
            return self._refresh_cache(revision_file)

    def _refresh_cache(self, revision_file: IO[str]) -> str | None:
        revision_file.seek(0)
        revision = revision_file.read()
        if revision != self._cached_revision:
            self._update_cache(revision, self._find_secret() if revision else None)
        return self._cached_value

    def _find_secret(self) -> str | None:
        if self.in_file and not self._secret_path.is_file():
            return None
        try:
            return secrets.find_secret(self._home, self.secret_name)
        except secrets.KeyringUnavailableError as error:
            cause = f"The sign-in to {get_server_table_name(self._server_name)} cannot be read. {error.cause}"
            raise HarkenError(
                cause, f"Unlock the keyring, or run `harken mcp login {self._server_name} --file`."
            ) from None

    def _update_cache(self, revision: str, value: str | None) -> None:
        record = _parse_record(value)
        if tokens := record and record.tokens:
            client_secret = tokens.client.client_secret if tokens.client else None
            credentials = (tokens.access_token, tokens.refresh_token, client_secret, tokens.extra.get("id_token"))
            redaction.register_secrets(*(credential for credential in credentials if isinstance(credential, str)))
        self._cached_revision = revision
        self._cached_value = value

    def _replace_value(self, key: StoreKey, expected: str | None, value: str | None) -> bool:
        with self._lock_revision_file() as revision_file:
            if _filter_by_context(self._refresh_cache(revision_file), key) != expected:
                return False
            # The revision changes first and in place, so that a kill leaves neither a stale cache nor an empty file.
            revision = uuid.uuid4().hex
            self._write_revision(revision)
            if value is None:
                secrets.remove_secret(self._home, self.secret_name)
                revision_file.truncate(0)
                self._update_cache("", None)
            else:
                secrets.store_secret(self._home, self.secret_name, value, in_file=self.in_file)
                self._update_cache(revision, value)
            return True

    def _write_revision(self, revision: str) -> None:
        with self._revision_path.open("r+", encoding="ascii") as revision_file:
            revision_file.write(revision)


def _parse_record(value: str | None) -> StoredTokens | None:
    try:
        return StoredTokens.model_validate_json(value) if value else None
    except ValidationError:  # A damaged secret counts as no sign-in, and the next one replaces it.
        return None


def _filter_by_context(value: str | None, key: StoreKey) -> str | None:
    """Return `value` only if it was stored for the URL of `key`. The owner may have changed `url` since."""
    record = _parse_record(value)
    return value if record and record.context == key.context else None
