"""The append-only steps of each run."""

import json
import time
from sqlite3 import Row
from typing import cast

from harken.common.redaction import redact_json
from harken.store import Sql
from harken.store.step_json import StepHeader, deserialize_step, serialize_step
from harken.store.step_types import IntentStep, PromptStep, ResultCode, ResultStep, Step, filter_steps

MAX_PREVIOUS_RUNS = 100  # A run gets the steps of this many previous runs of its thread.


def _map_row(row: Row) -> Step:
    header = StepHeader(id=row["id"], run_id=row["run"], call_key=row["call"], created_at=row["created"])
    return deserialize_step(row["kind"], json.loads(row["data"]), header)


async def append_step[StepT: Step](tx: Sql, run_id: int, step: StepT) -> StepT:
    """Append `step` to a run. Return it as stored: with its id, run and time, and with known secrets redacted."""
    created_at = time.time()
    data = redact_json(serialize_step(step))
    step_id = await tx.fetch_value(
        "INSERT INTO steps (run, kind, call, data, created) VALUES (?, ?, ?, ?, ?) RETURNING id",
        run_id,
        step.kind,
        step.call_key,
        json.dumps(data),
        created_at,
    )
    header = StepHeader(id=step_id, run_id=run_id, call_key=step.call_key, created_at=created_at)
    return cast("StepT", deserialize_step(step.kind, data, header))


async def list_run_steps(db: Sql, run_id: int) -> list[Step]:
    """Return the steps of the run, oldest first."""
    return [_map_row(row) for row in await db.fetch_all("SELECT * FROM steps WHERE run = ? ORDER BY id", run_id)]


async def list_previous_steps(db: Sql, thread_id: int, run_id: int, max_runs: int = MAX_PREVIOUS_RUNS) -> list[Step]:
    """Return the steps of the thread's last `max_runs` runs before `run_id`, ordered by run and then by step."""
    rows = await db.fetch_all(
        """SELECT * FROM steps WHERE run IN (
               SELECT id FROM runs WHERE thread = ? AND id < ? ORDER BY id DESC LIMIT ?) ORDER BY run, id""",
        thread_id,
        run_id,
        max_runs,
    )
    return [_map_row(row) for row in rows]


async def list_unfinished_intents(db: Sql, run_id: int) -> list[IntentStep]:
    """Return the run's intents that have no result and are not safe to repeat."""
    rows = await db.fetch_all(
        """SELECT * FROM steps WHERE run = ?1 AND kind = 'intent' AND NOT json_extract(data, '$.repeatable')
           AND call NOT IN (SELECT call FROM steps WHERE run = ?1 AND kind = 'result')""",
        run_id,
    )
    return filter_steps(map(_map_row, rows), IntentStep)


async def list_receipts(db: Sql, run_id: int) -> list[str]:
    """Return the non-empty receipts of the run's results, oldest first."""
    return await db.fetch_column(
        """SELECT json_extract(data, '$.receipt') AS receipt FROM steps
           WHERE run = ? AND kind = 'result' AND receipt != '' ORDER BY id""",
        run_id,
    )


async def find_thread_step(db: Sql, thread_id: int, step_id: int) -> Step | None:
    """Return the step `step_id` if it belongs to a run of the thread, or None."""
    row = await db.fetch_one(
        "SELECT s.* FROM steps s JOIN runs r ON r.id = s.run WHERE s.id = ? AND r.thread = ?", step_id, thread_id
    )
    return _map_row(row) if row else None


async def search_steps(db: Sql, thread_id: int, text: str, limit: int) -> list[PromptStep | ResultStep]:
    """Return the thread's newest `limit` prompts and results that contain `text`, ignoring ASCII case.

    Results that quote earlier steps are excluded. A row without a `code` is recognized as such a result by its prefix,
    as in `recorded_results`.
    """
    rows = await db.fetch_all(
        """SELECT s.* FROM steps s JOIN runs r ON r.id = s.run WHERE r.thread = ? AND s.kind IN ('prompt', 'result')
           AND NOT iif(json_type(data, '$.code') IS NULL,
                       json_extract(data, '$.text') LIKE 'Step %', json_extract(data, '$.code') IS ?)
           AND instr(lower(json_extract(data, '$.text') || coalesce(json_extract(data, '$.receipt'), '')), lower(?))
           ORDER BY s.id DESC LIMIT ?""",
        thread_id,
        ResultCode.HISTORY,
        text,
        limit,
    )
    return [step for step in map(_map_row, rows) if isinstance(step, PromptStep | ResultStep)]
