"""Deletion of expired rows, and a check for free disk space."""

import json

from harken.store import Database, Sql

BATCH_SIZE = 200  # Bounds the threads pruned in one transaction, so that no wake waits long for the write lock.
PROBE_SIZE_BYTES = 1 << 20

_IN_JSON_ARRAY_SQL = "IN (SELECT value FROM json_each(?1))"
_IS_ACTIVE_SQL = "(state IN ('queued', 'running', 'waiting') OR changed >= ?1)"


async def prune_store(db: Database, cutoff: float) -> None:
    """Delete the steps and wakes of threads inactive since `cutoff`, and expired jobs, cursors and records.

    Notices are retained. A thread is pruned completely or not at all, and one without notices is deleted with its runs.
    """
    last_wake_id = 0
    while rows := await db.fetch_all(
        f"""SELECT w.id, w.thread, w.created < ?1 AND NOT EXISTS (
                SELECT 1 FROM runs WHERE thread = w.thread AND {_IS_ACTIVE_SQL}) AS old, w.created
            FROM wakes w WHERE w.id > ?2 ORDER BY w.id LIMIT {BATCH_SIZE}""",
        cutoff,
        last_wake_id,
    ):
        expired_thread_ids = {row["thread"] for row in rows if row["old"]}
        if expired_thread_ids:
            async with db.write() as tx:
                await _prune_threads(tx, expired_thread_ids, cutoff)
        last_wake_id = rows[-1]["id"]
        if rows[0]["created"] >= cutoff:
            break
    async with db.write() as tx:
        # A job that fired early, under a wrong clock, is retained until its real due time.
        await tx.execute(
            "DELETE FROM jobs WHERE due IS NULL AND max(created, json_extract(schedule, '$.start')) < ?", cutoff
        )
        await tx.execute(
            """DELETE FROM poll_cursors WHERE looked < ? AND key NOT IN (SELECT name FROM heartbeats)""", cutoff
        )
        for table in ("own_work", "grant_uses", "heard"):
            await tx.execute(f"DELETE FROM {table} WHERE created < ?", cutoff)


async def _prune_threads(tx: Sql, thread_ids: set[int], cutoff: float) -> None:
    """Prune those of `thread_ids` that are still inactive, which is checked again inside the transaction."""
    inactive_ids = await tx.fetch_column(
        f"""SELECT value FROM json_each(?2)
            WHERE NOT EXISTS (SELECT 1 FROM runs WHERE thread = value AND {_IS_ACTIVE_SQL})""",
        cutoff,
        json.dumps([*thread_ids]),
    )
    ids_json = json.dumps(inactive_ids)
    await tx.execute(
        f"DELETE FROM steps WHERE run IN (SELECT id FROM runs WHERE thread {_IN_JSON_ARRAY_SQL})", ids_json
    )
    await tx.execute(f"DELETE FROM wakes WHERE thread {_IN_JSON_ARRAY_SQL}", ids_json)
    for table, column in (("runs", "thread"), ("threads", "id")):
        await tx.execute(
            f"""DELETE FROM {table} WHERE {column} {_IN_JSON_ARRAY_SQL}
                AND NOT EXISTS (SELECT 1 FROM notices WHERE notices.thread = {table}.{column})""",
            ids_json,
        )


async def list_active_thread_ids(db: Sql, since: float) -> list[int]:
    """Return the ids of the threads with a run that is open, or that changed at or after `since`."""
    return await db.fetch_column(f"SELECT DISTINCT thread FROM runs WHERE {_IS_ACTIVE_SQL}", since)


async def verify_free_space(db: Database) -> None:
    """Write and delete PROBE_SIZE_BYTES, so that a disk with space for only a few rows raises a write error."""
    async with db.write() as tx:
        await tx.execute("REPLACE INTO flags VALUES ('room', zeroblob(?))", PROBE_SIZE_BYTES)
    async with db.write() as tx:
        await tx.execute("DELETE FROM flags WHERE name = 'room'")
