"""The links between memories and runs: the run that created a memory, and the runs that were shown it."""

import json
import re
from collections.abc import Iterable
from typing import cast

from harken.rpc.schemas.memory import MemoryRunRow
from harken.security.taint import Taint
from harken.store import Sql

_IN_JSON_ARRAY_SQL = "IN (SELECT value FROM json_each(?))"


def format_memory_source(run_id: int, taint: Taint | None = None) -> str:
    """Return the `source` of a memory that the run created, which names the origin of `taint` if there is one."""
    return f"run {run_id}, from {taint}" if taint else f"run {run_id}"


def parse_source_run_id(source: str) -> int | None:
    """Return the run id in a `source` from `format_memory_source`, or None for any other text."""
    match = re.match(r"run (\d{1,18})(?:,|$)", source)
    return int(match[1]) if match else None


async def record_uses(tx: Sql, run_id: int, memory_ids: Iterable[int]) -> None:
    """Record that the run was shown the memories `memory_ids`."""
    await tx.execute_many(
        "INSERT OR IGNORE INTO memory_uses VALUES (?, ?)", ((memory_id, run_id) for memory_id in memory_ids)
    )


async def list_used_memory_ids(db: Sql, run_id: int) -> list[int]:
    """Return the ids of the memories that the run was shown."""
    return await db.fetch_column("SELECT memory FROM memory_uses WHERE run = ?", run_id)


async def list_affected_runs(db: Sql, memory_ids: list[int], sources: Iterable[str] = ()) -> list[MemoryRunRow]:
    """Return the runs that were shown one of `memory_ids` or that `sources` name, and later runs of their threads.

    The `role` of a row is "used", "source" or "later", respectively.
    """
    rows = await db.fetch_all(
        f"""WITH touched AS (
                SELECT id, thread, id IN (SELECT run FROM memory_uses WHERE memory {_IN_JSON_ARRAY_SQL}) AS used
                FROM runs
                WHERE id IN (SELECT run FROM memory_uses WHERE memory IN (SELECT value FROM json_each(?1))
                             UNION SELECT value FROM json_each(?2)))
            SELECT r.id, r.thread, r.state, r.created, t.title,
                   coalesce((SELECT iif(used, 'used', 'source') FROM touched WHERE id = r.id), 'later') AS role
            FROM (SELECT thread, min(id) AS first FROM touched GROUP BY thread) f
            JOIN runs r ON r.thread = f.thread AND r.id >= f.first JOIN threads t ON t.id = r.thread ORDER BY r.id""",
        json.dumps(memory_ids),
        json.dumps([parse_source_run_id(source) for source in sources]),
    )
    return [cast("MemoryRunRow", dict(row)) for row in rows]


async def delete_uses(tx: Sql, memory_ids: list[int]) -> None:
    """Delete every recorded use of the memories `memory_ids`."""
    await tx.execute(f"DELETE FROM memory_uses WHERE memory {_IN_JSON_ARRAY_SQL}", json.dumps(memory_ids))


async def set_thread_scope(tx: Sql, thread_id: int, scope: str) -> None:
    """Set the memory scope that the thread's runs write to, and read in addition to `user`."""
    await tx.execute("UPDATE threads SET scope = ? WHERE id = ?", scope, thread_id)
