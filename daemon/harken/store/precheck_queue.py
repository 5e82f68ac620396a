"""Wakes that wait for their routine's pre-check."""

import json

from harken.common.redaction import redact_json
from harken.store import Sql
from harken.store.wakes import Wake, deserialize_wake, serialize_wake

BATCH_SIZE = 50


async def enqueue_wake(tx: Sql, routine: str, wake: Wake) -> None:
    """Queue `wake` for the pre-check of `routine`, unless a wake with its key is already queued.

    A timer wake replaces the queued timer wakes of `routine`.
    """
    if wake.trigger == "timer":  # Due times that pass during a pre-check coalesce into the latest.
        await tx.execute("DELETE FROM unchecked WHERE routine = ? AND trigger = 'timer'", routine)
    await tx.execute(
        "INSERT OR IGNORE INTO unchecked (routine, trigger, key, wake) VALUES (?, ?, ?, ?)",
        routine,
        wake.trigger,
        wake.key,
        json.dumps(redact_json(serialize_wake(wake))),
    )


async def get_oldest_wakes(db: Sql, routine: str) -> dict[int, Wake]:
    """Return the oldest BATCH_SIZE queued wakes of `routine`, by queue entry id."""
    rows = await db.fetch_all(
        "SELECT id, wake FROM unchecked WHERE routine = ? ORDER BY id LIMIT ?", routine, BATCH_SIZE
    )
    return {entry_id: deserialize_wake(json.loads(wake_json)) for entry_id, wake_json in rows}


async def remove_entry(tx: Sql, entry_id: int) -> None:
    """Delete the queue entry `entry_id`."""
    await tx.execute("DELETE FROM unchecked WHERE id = ?", entry_id)


async def list_routine_names(db: Sql) -> list[str]:
    """Return the names of the routines that have queued wakes."""
    return await db.fetch_column("SELECT DISTINCT routine FROM unchecked")


async def drop_orphans(tx: Sql) -> None:
    """Delete the queued wakes of routines that no longer exist."""
    await tx.execute("DELETE FROM unchecked WHERE routine NOT IN (SELECT name FROM skills)")
