"""The side effects of runs, with the data that is needed to undo them."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from sqlite3 import Row
from typing import Any, Protocol, Self, runtime_checkable

from harken.common.text import sanitize_text
from harken.store import Sql
from harken.store.runs import RUN_TREE_SQL


@runtime_checkable
class UndoRecord(Protocol):
    """What an operation needs to reverse its effect. Each operation defines its own type, with fixed JSON keys."""

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record for `data`, which this or an earlier version stored."""


@dataclass(frozen=True)
class Effect:
    """The side effect of one call. `undone_at` is None until it has been undone."""

    id: int
    run_id: int
    call_key: str
    operation: str
    summary: str
    data: Mapping[str, Any]  # The JSON of the undo record. Built-in operations read it through `load_record`.
    undone_at: float | None
    created_at: float

    def load_record[RecordT: UndoRecord](self, record_type: type[RecordT]) -> RecordT:
        """Return the undo record as a `record_type`, which must be the type that `operation` stores."""
        return record_type.deserialize(self.data)


def _map_row(row: Row) -> Effect:
    return Effect(
        id=row["id"],
        run_id=row["run"],
        call_key=row["call"],
        operation=row["operation"],
        summary=row["summary"],
        data=json.loads(row["data"]),
        undone_at=row["undone"],
        created_at=row["created"],
    )


async def record_effect(
    tx: Sql, run_id: int, call_key: str, operation: str, summary: str, record: UndoRecord | Mapping[str, object]
) -> Effect:
    """Store and return an effect before it happens. A repeat for `call_key` replaces only the undo record.

    `record` is a mapping only for a plugin's operation, or an empty one for an effect that cannot be reversed.
    """
    data = dict(record.serialize() if isinstance(record, UndoRecord) else record)
    (row,) = await tx.fetch_all(
        """INSERT INTO effects (run, call, operation, summary, data, created) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET data = excluded.data RETURNING *""",
        run_id,
        call_key,
        operation,
        sanitize_text(summary),
        json.dumps(data),
        time.time(),
    )
    return _map_row(row)


async def delete_effect(tx: Sql, call_key: str) -> None:
    """Delete the record of the call `call_key`, which turned out to have no effect."""
    await tx.execute("DELETE FROM effects WHERE call = ?", call_key)


async def find_effect(db: Sql, call_key: str) -> Effect | None:
    """Return the effect of the call `call_key`, or None."""
    row = await db.fetch_one("SELECT * FROM effects WHERE call = ?", call_key)
    return _map_row(row) if row else None


async def list_run_effects(db: Sql, run_id: int) -> list[Effect]:
    """Return the effects of the run and of its descendant runs, oldest first."""
    rows = await db.fetch_all(f"{RUN_TREE_SQL} SELECT * FROM effects WHERE run IN family ORDER BY id", run_id)
    return [_map_row(row) for row in rows]


async def count_recent_effects(
    db: Sql, operations: list[str], window_seconds: float, thread_id: int
) -> tuple[int, int]:
    """Return the number of effects of `operations` in the last `window_seconds`: in total, and in `thread_id`."""
    (row,) = await db.fetch_all(
        """SELECT count(*), count(*) FILTER (WHERE r.thread = ?) FROM effects e JOIN runs r ON r.id = e.run
           WHERE e.created > ? AND operation IN (SELECT value FROM json_each(?))""",
        thread_id,
        time.time() - window_seconds,
        json.dumps(operations),
    )
    return row[0], row[1]


async def mark_undone(tx: Sql, effect_id: int) -> None:
    """Record that the effect `effect_id` has been undone."""
    await tx.execute("UPDATE effects SET undone = ? WHERE id = ?", time.time(), effect_id)


async def prune_effects(tx: Sql, cutoff: float) -> list[int]:
    """Delete the effects created before `cutoff`, and return the ids of the runs that still have effects."""
    await tx.execute("DELETE FROM effects WHERE created < ?", cutoff)
    return await tx.fetch_column("SELECT DISTINCT run FROM effects")
