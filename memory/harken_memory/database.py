"""An async wrapper for one SQLite file that is shared by many tasks and several processes."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import aiosqlite

BUSY_TIMEOUT_SECONDS = 60

# Entered around pending migrations, after their files have been read. It raises to prevent them.
MigrationGuard = Callable[[], AbstractContextManager[object]]

_CORRUPTION_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_UNWRITABLE_CODES = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_BUSY,
}


class NewerFormatError(Exception):
    """The file has the schema of a later version, whose data this version could corrupt."""


class DatabaseUnavailableError(sqlite3.Error):
    """The database file failed, as opposed to a statement: it is corrupt, locked, closed or cannot be written."""

    def __init__(self, path: str, reason: str, is_corrupt: bool) -> None:
        super().__init__(f"{path} cannot be used: {reason}")
        self.path = path
        self.reason = reason
        self.is_corrupt = is_corrupt


@contextmanager
def _translate_file_errors(path: Path) -> Iterator[None]:
    """Re-raise the SQLite errors that concern the file at `path` as DatabaseUnavailableError."""
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _CORRUPTION_CODES or code in _UNWRITABLE_CODES:
            raise DatabaseUnavailableError(str(path), str(error), code in _CORRUPTION_CODES) from error
        raise


class Sql:
    """Executes statements on one connection. Each method raises DatabaseUnavailableError if the file fails."""

    def __init__(self, path: Path, connection: aiosqlite.Connection) -> None:
        self.path = path
        self.connection = connection

    async def fetch_all(self, sql: str, *args: object) -> list[sqlite3.Row]:
        """Execute `sql` with the parameters `args`, and return all rows."""
        with _translate_file_errors(self.path):
            return list(await self.connection.execute_fetchall(sql, args))

    async def fetch_one(self, sql: str, *args: object) -> sqlite3.Row | None:
        """Execute `sql` with the parameters `args`, and return the first row, or None if there is none."""
        return next(iter(await self.fetch_all(sql, *args)), None)

    async def fetch_value(self, sql: str, *args: object) -> Any:
        """Execute `sql` with the parameters `args`, and return the first value of the first row, or None."""
        row = await self.fetch_one(sql, *args)
        return None if row is None else row[0]

    async def fetch_column(self, sql: str, *args: object) -> list[Any]:
        """Execute `sql` with the parameters `args`, and return the first column of every row."""
        return [row[0] for row in await self.fetch_all(sql, *args)]

    async def execute(self, sql: str, *args: object) -> None:
        """Execute `sql` with the parameters `args`, and discard any rows."""
        await self.fetch_all(sql, *args)

    async def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Execute `sql` once for each parameter sequence in `rows`."""
        if batch := list(rows):
            with _translate_file_errors(self.path):
                await self.connection.executemany(sql, batch)


class Database(Sql):
    """A reader and a writer connection. Reads see only committed data, and `write` serializes transactions."""

    def __init__(self, path: Path, reader: aiosqlite.Connection, writer: aiosqlite.Connection) -> None:
        super().__init__(path, reader)
        self._writer = Sql(path, writer)
        self._write_lock = asyncio.Lock()
        self._corruption_error: DatabaseUnavailableError | None = None
        self._is_closed = False

    async def fetch_all(self, sql: str, *args: object) -> list[sqlite3.Row]:
        self._check_open()
        return await super().fetch_all(sql, *args)

    async def aclose(self) -> None:
        """Wait for pending transactions, including cancelled ones. Later calls raise DatabaseUnavailableError."""
        async with self._write_lock:
            self._is_closed = True

    def _check_open(self) -> None:
        if self._is_closed:
            raise DatabaseUnavailableError(str(self.path), "it has been closed", False)

    def disable_writes(self, corruption_error: DatabaseUnavailableError) -> None:
        """Make every later `write` raise a copy of `corruption_error`, since writing can spread the corruption."""
        self._corruption_error = corruption_error

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Sql]:
        """Open a write transaction, which commits on exit and rolls back on any exception, including cancellation."""
        async with self._write_lock:
            self._check_open()
            if self._corruption_error:
                raise DatabaseUnavailableError(self._corruption_error.path, self._corruption_error.reason, True)
            try:
                await self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
                await self._writer.execute("COMMIT")
            except BaseException:
                # A cancelled statement still runs, so this is needed even when BEGIN was the one cancelled.
                await self._writer.connection.rollback()
                raise

    async def purge(self) -> None:
        """Rewrite the file and truncate its WAL, so that no deleted data remains.

        Raise TimeoutError if another reader blocks the truncation.
        """
        async with self._write_lock:
            self._check_open()
            await self._writer.execute("VACUUM")
            if await self._writer.fetch_value("PRAGMA wal_checkpoint(TRUNCATE)"):
                raise TimeoutError(
                    f"The WAL of {self.path} cannot be truncated, because another process is reading it."
                )


@asynccontextmanager
async def open_database(
    path: Path, migrations_directory: Path, cache_kib: int = 2000, guard: MigrationGuard = nullcontext
) -> AsyncIterator[Database]:
    """Apply the pending migrations as `apply_migrations` does, and yield the database at `path`.

    Each of its two connections caches up to `cache_kib` KiB of pages.
    """
    with _translate_file_errors(path):
        await asyncio.to_thread(apply_migrations, path, migrations_directory, guard)
    async with _connect(path, cache_kib) as reader, _connect(path, cache_kib) as writer:
        await reader.execute_fetchall("PRAGMA query_only = ON")
        async with aclosing(Database(path, reader, writer)) as db:
            yield db


@asynccontextmanager
async def _connect(path: Path, cache_kib: int) -> AsyncIterator[aiosqlite.Connection]:
    async with aiosqlite.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None) as connection:
        connection.row_factory = sqlite3.Row
        await connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
            f"PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -{cache_kib};"
        )
        yield connection


def apply_migrations(path: Path, migrations_directory: Path, guard: MigrationGuard = nullcontext) -> None:
    """Apply the pending numbered `.sql` files of `migrations_directory` to `path`, inside `guard`.

    Each migration is one transaction. An existing database is first copied to `NAME.format-VERSION`. Raise
    NewerFormatError if its version exceeds the number of migrations.
    """
    scripts = sorted(migrations_directory.glob("*.sql"))
    connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
    try:
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(scripts):
            raise NewerFormatError(f"{path} has format {version}, and this version reads up to {len(scripts)}.")
        connection.execute("PRAGMA journal_mode = WAL")
        pending_scripts = [script.read_text("utf-8") for script in scripts[version:]]
        if not pending_scripts:
            return
        with guard():
            if version:
                copy_database(path, path.with_name(f"{path.name}.format-{version}"))
            for number, sql in enumerate(pending_scripts, version + 1):
                connection.executescript(f"BEGIN IMMEDIATE; {sql}\nPRAGMA user_version = {number}; COMMIT;")
    finally:
        connection.close()


def connect_existing(path: Path, mode: Literal["ro", "rw"] = "ro") -> closing[sqlite3.Connection]:
    """Return a synchronous connection to the file at `path`, without migrating it.

    Raise sqlite3.OperationalError if the file does not exist, instead of creating it.
    """
    uri = f"file://{quote(bytes(path.absolute()))}?mode={mode}"  # Path.as_uri would import urllib.request.
    return closing(sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_SECONDS))


def read_format_version(path: Path) -> int:
    """Return the number of migrations that have been applied to the database at `path`, or 0 if it does not exist."""
    if not path.exists():
        return 0
    with connect_existing(path, "rw") as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])


def check_integrity(path: Path) -> None:
    """Run `PRAGMA quick_check` on the file at `path`, and raise DatabaseUnavailableError if it is corrupt."""
    with _translate_file_errors(path), closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
        (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise DatabaseUnavailableError(str(path), result.splitlines()[-1], True)


def copy_database(source: Path, target: Path) -> None:
    """Copy the database `source`, which may be in use, to `target` atomically."""
    partial_path = target.with_name(f"{target.name}.part")
    partial_path.unlink(missing_ok=True)
    source_connection = sqlite3.connect(source, timeout=BUSY_TIMEOUT_SECONDS)
    target_connection = sqlite3.connect(partial_path)
    try:
        source_connection.backup(target_connection)
    finally:
        source_connection.close()
        target_connection.close()
    os.replace(partial_path, target)
