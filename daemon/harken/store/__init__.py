"""The daemon's persistent state: every table, and all SQL.

A function takes `db` if it only reads, and `tx` if it must run inside `Database.write`.
"""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken_memory.database import (
    Database,
    DatabaseUnavailableError,
    MigrationGuard,
    NewerFormatError,
    Sql,
    apply_migrations,
    check_integrity,
    connect_existing,
    copy_database,
    open_database,
    read_format_version,
)

__all__ = [
    "MIGRATIONS_DIRECTORY",
    "Database",
    "DatabaseUnavailableError",
    "NewerFormatError",
    "Sql",
    "apply_migrations",
    "check_integrity",
    "connect_existing",
    "copy_database",
    "open_database",
    "open_store",
    "read_format_version",
]

MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")
CACHE_SIZE_KIB = 400  # A small page cache keeps the resident small. The OS caches the file as well.


def open_store(home: Home, guard: MigrationGuard | None = None) -> AbstractAsyncContextManager[Database]:
    """Return a context manager that migrates and opens the store of `home`.

    A migration runs inside `guard`. The default guard takes the home's lock, so none runs under a live resident.
    """
    return open_database(home.store, MIGRATIONS_DIRECTORY, CACHE_SIZE_KIB, guard or partial(_lock_for_migration, home))


@contextmanager
def _lock_for_migration(home: Home) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(home.acquire_lock())
        except HarkenError:
            raise HarkenError(
                f"This version of Harken must migrate {home.store}, which a daemon of another version is using.",
                "Run `harken service restart`, and try again.",
            ) from None
        yield
