"""Usage accounting for a process other than the daemon, such as `harken eval`."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.run_events import TokenUsage
from harken.config import Config, ModelSettings
from harken.store import MIGRATIONS_DIRECTORY, Database, read_format_version, usage
from harken_memory.database import apply_migrations, open_database


class StoreLedger:
    """Records model calls in the home's `usage` table under `label`, and enforces the daily budget on them."""

    def __init__(self, db: Database, config: Config, label: str) -> None:
        self._db = db
        self._config = config
        self._label = label
        self._budget_error: HarkenError | None = None

    async def check_budget(self, settings: ModelSettings) -> None:
        """Raise HarkenError if the model of `settings` is not embedded and the overall daily budget is used up."""
        cap = None if settings.is_embedded else await usage.find_reached_cap(self._db, self._config, None)
        if cap:
            self._budget_error = HarkenError(
                f"Harken has reached its budget of {cap.limit_text} a day, so {settings.name} was not called.",
                "Raise `tokens` or `dollars` under [budget] in config.toml, or wait until midnight.",
            )
            raise self._budget_error

    def raise_budget_error(self) -> None:
        """Raise the error of `check_budget` again, if there was one, since a run handles it as its own failure."""
        if self._budget_error:
            raise self._budget_error

    async def record_usage(self, token_usage: TokenUsage, /) -> None:
        """Add `token_usage` to today's usage, in a transaction of its own."""
        async with self._db.write() as tx:
            await usage.record_usage(tx, self._config, self._label, token_usage)


@asynccontextmanager
async def open_shared_store(home: Home) -> AsyncIterator[Database]:
    """Open the store of `home`, which a daemon may be using. Migrate it only while holding the home's lock."""
    try:
        await asyncio.to_thread(_migrate_if_unlocked, home.create())
        async with open_database(home.store, MIGRATIONS_DIRECTORY) as db:
            yield db
    except sqlite3.Error as error:
        raise HarkenError(f"The store {home.store} cannot be used: {error}", "Run `harken doctor`.") from None


def _migrate_if_unlocked(home: Home) -> None:
    stored_format = read_format_version(home.store)
    current_format = _get_current_format()
    if stored_format == current_format:
        return
    cause = f"{home.store} has format {stored_format}, and this version of Harken uses format {current_format}."
    if stored_format > current_format:
        raise HarkenError(cause, "Upgrade Harken.")
    try:
        with home.acquire_lock():
            apply_migrations(home.store, MIGRATIONS_DIRECTORY)
    except HarkenError:
        raise HarkenError(cause, "A daemon of another version is running. Restart it, and try again.") from None


def has_current_format(home: Home) -> bool:
    """Return whether `home` has a readable store that needs no migration."""
    try:
        return read_format_version(home.store) == _get_current_format()
    except sqlite3.Error:
        return False


def _get_current_format() -> int:
    return len(list(MIGRATIONS_DIRECTORY.glob("*.sql")))
