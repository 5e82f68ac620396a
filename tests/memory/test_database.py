import asyncio
import sqlite3
from contextlib import closing

import pytest

from harken_memory.database import DatabaseUnavailableError, NewerFormatError, apply_migrations, open_database


@pytest.fixture
def migrations(tmp_path):
    directory = tmp_path / "migrations"
    directory.mkdir()
    (directory / "001_first.sql").write_text("CREATE TABLE t (n);")
    return directory


def execute_sql(path, sql):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql).fetchall()


async def test_cancelled_transaction_is_not_committed_by_the_next(tmp_path, migrations):
    async with open_database(tmp_path / "a.db", migrations) as db:
        inserted = asyncio.Event()

        async def insert_and_block():
            async with db.write() as tx:
                await tx.execute("INSERT INTO t VALUES (1)")
                inserted.set()
                await asyncio.Event().wait()

        task = asyncio.create_task(insert_and_block())
        await inserted.wait()
        assert await db.fetch_column("SELECT n FROM t") == []
        task.cancel()
        async with db.write() as tx:
            await tx.execute("INSERT INTO t VALUES (2)")
        assert await db.fetch_column("SELECT n FROM t") == [2]
        assert await db.fetch_value("PRAGMA journal_mode") == "wal"


@pytest.mark.parametrize("is_cancelled", [True, False])
async def test_closing_waits_for_a_transaction_and_refuses_later_ones(tmp_path, migrations, is_cancelled):
    async def insert_row():
        async with db.write() as tx:
            await tx.execute("INSERT INTO t VALUES (1)")

    async with open_database(tmp_path / "a.db", migrations) as db:
        task = asyncio.create_task(insert_row())
        await asyncio.sleep(0)
        if is_cancelled:
            task.cancel()
    assert task.cancelled() if is_cancelled else task.exception() is None
    assert execute_sql(tmp_path / "a.db", "SELECT n FROM t") == ([] if is_cancelled else [(1,)])
    for late_call in (insert_row(), db.fetch_all("SELECT n FROM t"), db.purge()):
        with pytest.raises(DatabaseUnavailableError):
            await late_call


def test_migration_preserves_data_and_saves_a_copy(tmp_path, migrations):
    path = tmp_path / "a.db"
    apply_migrations(path, migrations)
    execute_sql(path, "INSERT INTO t VALUES (1)")
    (migrations / "002_second.sql").write_text("ALTER TABLE t ADD m DEFAULT 2;")
    apply_migrations(path, migrations)
    assert execute_sql(path, "SELECT * FROM t") == [(1, 2)]
    assert execute_sql(tmp_path / "a.db.format-1", "SELECT * FROM t") == [(1,)]


def test_failed_migration_is_rolled_back(tmp_path, migrations):
    path = tmp_path / "a.db"
    apply_migrations(path, migrations)
    (migrations / "002_second.sql").write_text("DROP TABLE t; NONSENSE;")
    with pytest.raises(sqlite3.OperationalError):
        apply_migrations(path, migrations)
    assert execute_sql(path, "SELECT * FROM t") == []
    assert execute_sql(path, "PRAGMA user_version") == [(1,)]


def test_newer_format_is_rejected(tmp_path, migrations):
    execute_sql(tmp_path / "a.db", "PRAGMA user_version = 9")
    with pytest.raises(NewerFormatError, match=r"a\.db .*\b9\b"):
        apply_migrations(tmp_path / "a.db", migrations)
