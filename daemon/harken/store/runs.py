"""The run queue. A run is claimed by a conditional update, and each claim increments its generation."""

import time
from dataclasses import dataclass
from sqlite3 import Row
from typing import Literal, cast

from harken.common.errors import HarkenError
from harken.rpc.schemas.runs import RunRow
from harken.store import Sql, notices

OWNER_TRIGGER = "owner"  # A run that the owner's message started.
DELEGATED_TRIGGER = "delegated"  # A child of such a run.
SUBTASK_TRIGGER = "subtask"  # A child of a background run.
TRIAGE_TRIGGER = "triage"  # A run that classifies wakes. It precedes other background runs, as a wake can be urgent.
TIMER_TRIGGER = "timer"
SLOW_CALL_TRIGGER = "slow"  # A run that represents one call in the background, and the wake that has its result.
MAX_UNBATCHED_RUNS = 3  # The number of unstarted runs of one routine from which its wakes are batched.
INCOMPLETE_OUTCOME = "incomplete"  # The run ended with a denied or failed call that it did not recover from.

RunState = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]

IS_OPEN_SQL = "state IN ('queued', 'running', 'waiting')"
# The title of the run `r` in the thread `t`: the owner's message if there is one, else the thread's title.
TITLE_SQL = f"coalesce((SELECT summary FROM wakes WHERE run = r.id AND trigger = '{OWNER_TRIGGER}'), t.title) AS title"
# The displayed state of the run `r`. The model's answer is no evidence of success, so "done" needs a recorded effect.
DISPLAY_STATE_SQL = f"""CASE WHEN r.state != 'done' THEN r.state
    WHEN r.outcome = '{INCOMPLETE_OUTCOME}' THEN '{INCOMPLETE_OUTCOME}'
    WHEN EXISTS (SELECT 1 FROM effects WHERE effects.run = r.id) THEN 'done' ELSE 'ended' END"""
# Defines `family`: the ids of the run ?1 and of all its descendants.
RUN_TREE_SQL = (
    "WITH RECURSIVE family(id) AS (SELECT ?1 UNION SELECT r.id FROM runs r JOIN family ON r.parent = family.id)"
)


@dataclass(frozen=True)
class Run:
    """A snapshot of a run's row. A claim is current while `generation` equals the stored value."""

    id: int
    thread_id: int
    trigger: str
    routine: str | None
    state: RunState
    generation: int
    crash_count: int
    attempt_count: int
    awaited_notice_id: int | None
    elapsed_seconds: float
    outcome: str | None
    answer: str | None
    is_delivered: bool
    created_at: float
    changed_at: float
    parent_id: int | None = None
    call_key: str | None = None

    @property
    def is_background(self) -> bool:
        """Whether the run was started by neither the owner's message nor a task delegated from one."""
        return self.trigger not in (OWNER_TRIGGER, DELEGATED_TRIGGER)

    @property
    def is_open(self) -> bool:
        """Whether the run is queued, running or waiting."""
        return self.state in ("queued", "running", "waiting")


def _map_row(row: Row) -> Run:
    return Run(
        id=row["id"],
        thread_id=row["thread"],
        trigger=row["trigger"],
        routine=row["routine"],
        state=row["state"],
        generation=row["generation"],
        crash_count=row["crashes"],
        attempt_count=row["attempts"],
        awaited_notice_id=row["waits_for"],
        elapsed_seconds=row["worked"],
        outcome=row["outcome"],
        answer=row["answer"],
        is_delivered=bool(row["told"]),
        created_at=row["created"],
        changed_at=row["changed"],
        parent_id=row["parent"],
        call_key=row["call"],
    )


async def get_run(db: Sql, run_id: int) -> Run:
    """Return the run `run_id`. Raise HarkenError if it does not exist."""
    row = await db.fetch_one("SELECT * FROM runs WHERE id = ?", run_id)
    if row is None:
        raise HarkenError(f"There is no run {run_id}.", "See `harken runs`.")
    return _map_row(row)


async def list_recent_runs(db: Sql, limit: int) -> list[RunRow]:
    """Return the last `limit` runs as RPC rows, oldest first."""
    rows = await db.fetch_all(
        f"""SELECT r.id, r.state, r.trigger, r.routine, r.thread, {TITLE_SQL}, r.outcome, r.answer, r.waits_for,
               r.created, r.parent
           FROM runs r JOIN threads t ON t.id = r.thread ORDER BY r.id DESC LIMIT ?""",
        limit,
    )
    return [cast("RunRow", dict(row)) for row in reversed(rows)]


async def list_runs_in_state(db: Sql, state: RunState) -> list[Run]:
    """Return the runs in `state`, which must be "queued", "running" or "waiting" to match any."""
    return [_map_row(row) for row in await db.fetch_all(f"SELECT * FROM runs WHERE {IS_OPEN_SQL} AND state = ?", state)]


async def list_open_runs(db: Sql) -> list[Run]:
    """Return the runs that are queued, running or waiting."""
    return [_map_row(row) for row in await db.fetch_all(f"SELECT * FROM runs WHERE {IS_OPEN_SQL}")]


async def list_runs_ended_after(db: Sql, timestamp: float) -> list[Run]:
    """Return the first 50 runs that ended after `timestamp`, from among the 5,000 newest runs."""
    rows = await db.fetch_all(
        f"""SELECT * FROM runs WHERE id > (SELECT max(id) - 5000 FROM runs) AND changed > ? AND NOT {IS_OPEN_SQL}
            ORDER BY changed LIMIT 50""",
        timestamp,
    )
    return [_map_row(row) for row in rows]


async def find_previous_run(db: Sql, run: Run) -> Run | None:
    """Return the newest other ended top-level run of `run.routine` that the owner did not start, or None."""
    row = await db.fetch_one(
        f"""SELECT * FROM runs WHERE routine = ? AND id != ? AND trigger != '{OWNER_TRIGGER}' AND NOT {IS_OPEN_SQL}
            AND parent IS NULL
            ORDER BY id DESC LIMIT 1""",
        run.routine,
        run.id,
    )
    return _map_row(row) if row else None


async def enqueue_run(tx: Sql, thread_id: int, trigger: str, routine: str | None) -> Run:
    """Insert and return a queued run in the thread `thread_id`."""
    (row,) = await tx.fetch_all(
        """INSERT INTO runs (thread, trigger, routine, told, created, changed)
           VALUES (?1, ?2, ?3, ?4, ?5, ?5) RETURNING *""",
        thread_id,
        trigger,
        routine,
        trigger != OWNER_TRIGGER,
        time.time(),
    )
    return _map_row(row)


async def start_slow_call_run(tx: Sql, thread_id: int) -> Run:
    """Insert and return a running run for a call that is already in flight. It blocks no run of its thread."""
    run = await enqueue_run(tx, thread_id, SLOW_CALL_TRIGGER, None)
    await tx.execute("UPDATE runs SET state = 'running' WHERE id = ?", run.id)
    return await get_run(tx, run.id)


async def is_run_open(db: Sql, run_id: int) -> bool:
    """Return whether the run exists and is queued, running or waiting."""
    return bool(await db.fetch_value(f"SELECT 1 FROM runs WHERE id = ? AND {IS_OPEN_SQL}", run_id))


async def find_joinable_run(
    db: Sql, routine: str, trigger: str, min_run_count: int, max_wakes: int | None
) -> Run | None:
    """Return the newest unstarted run of `routine` and `trigger`, which a new wake can join.

    Return None if there are fewer than `min_run_count` such runs, or if the newest already has `max_wakes` wakes. A
    timer run that waits for the daily budget takes precedence.
    """
    if trigger == TIMER_TRIGGER and (waiting_run := await _find_timer_run_over_budget(db, routine)):
        return waiting_run
    rows = await db.fetch_all(
        f"""SELECT * FROM runs r WHERE {IS_OPEN_SQL} AND state != 'running' AND routine = ? AND trigger = ?
            AND NOT EXISTS (SELECT 1 FROM steps WHERE run = r.id) ORDER BY id DESC LIMIT ?""",
        routine,
        trigger,
        min_run_count,
    )
    if len(rows) < min_run_count:
        return None
    if max_wakes and await db.fetch_value("SELECT count(*) FROM wakes WHERE run = ?", rows[0]["id"]) >= max_wakes:
        return None
    return _map_row(rows[0])


async def _find_timer_run_over_budget(db: Sql, routine: str) -> Run | None:
    """Return the timer run of `routine` that waits for the daily budget, which later due times collapse into."""
    row = await db.fetch_one(
        f"""SELECT runs.* FROM runs JOIN notices ON notices.id = waits_for WHERE {IS_OPEN_SQL} AND state = 'waiting'
            AND routine = ? AND trigger = '{TIMER_TRIGGER}' AND kind = 'health' ORDER BY runs.id LIMIT 1""",
        routine,
    )
    return _map_row(row) if row else None


async def _merge_into_waiting_run(tx: Sql, run: Run) -> bool:
    """Move the wakes of an unstarted timer `run` to one that waits for the budget. Return whether it did so."""
    if run.trigger != TIMER_TRIGGER or not run.routine:
        return False
    if await tx.fetch_value("SELECT 1 FROM steps WHERE run = ?", run.id):
        return False
    waiting_run = await _find_timer_run_over_budget(tx, run.routine)
    if waiting_run is None:
        return False
    await tx.execute(
        "UPDATE wakes SET run = ?, thread = ? WHERE run = ?", waiting_run.id, waiting_run.thread_id, run.id
    )
    await tx.execute(
        """UPDATE runs SET state = 'cancelled', outcome = 'skipped', answer = ?, generation = generation + 1,
           changed = ? WHERE id = ?""",
        f"It was merged into run {waiting_run.id}, which waits for the daily budget.",
        time.time(),
        run.id,
    )
    return True


async def get_next_claim_time(db: Sql) -> float | None:
    """Return the timestamp from which a queued run may be claimed, which is 0 unless the model has an outage.

    Return None if no top-level run is queued or Harken is paused.
    """
    timestamp: float | None = await db.fetch_value(
        f"""SELECT coalesce((SELECT json_extract(value, '$.until') FROM flags WHERE name = 'model'), 0)
            FROM runs WHERE {IS_OPEN_SQL} AND state = 'queued' AND parent IS NULL
            AND NOT EXISTS (SELECT 1 FROM flags WHERE name = 'paused') LIMIT 1"""
    )
    return timestamp


async def claim_next_run(tx: Sql, *, include_background: bool) -> Run | None:
    """Mark the next eligible queued run as running and return it, or return None if there is none.

    The owner's runs come first, and are the only candidates unless `include_background` is true. Two runs of one
    thread, or two background runs of one routine, never run together. A run with more than one worker crash runs alone,
    so that the next crash can be attributed to it.
    """
    claim_time = await get_next_claim_time(tx)
    if claim_time is None or claim_time > time.time():
        return None
    row = await tx.fetch_one(
        f"""UPDATE runs SET state = 'running', generation = generation + 1, changed = ? WHERE id = (
                SELECT id FROM runs q WHERE {IS_OPEN_SQL} AND state = 'queued' AND parent IS NULL
                AND (? OR trigger = '{OWNER_TRIGGER}')
                AND NOT EXISTS (
                    SELECT 1 FROM runs r WHERE r.{IS_OPEN_SQL} AND r.state = 'running' AND r.parent IS NULL
                    AND r.trigger != '{SLOW_CALL_TRIGGER}' AND (
                        r.thread = q.thread OR r.crashes > 1 OR q.crashes > 1
                        OR (r.routine = q.routine AND '{OWNER_TRIGGER}' NOT IN (r.trigger, q.trigger))))
                AND NOT EXISTS (
                    SELECT 1 FROM runs e WHERE e.thread = q.thread AND e.id < q.id AND e.state = 'queued'
                    AND e.parent IS NULL)
                ORDER BY trigger != '{OWNER_TRIGGER}', attempts, trigger != '{TRIAGE_TRIGGER}', id LIMIT 1
            ) RETURNING *""",
        time.time(),
        include_background,
    )
    return _map_row(row) if row else None


async def list_steering_run_ids(db: Sql, run: Run) -> list[int]:
    """Return the ids of the queued runs for messages that the owner sent to the thread since `run` was claimed.

    A local-only message is excluded, because it needs a run of its own.
    """
    return await db.fetch_column(
        f"""SELECT id FROM runs WHERE {IS_OPEN_SQL} AND state = 'queued' AND thread = ? AND id > ?
            AND trigger = '{OWNER_TRIGGER}' AND parent IS NULL AND created >= ? AND generation = 0
            AND NOT EXISTS (SELECT 1 FROM wakes WHERE run = runs.id AND json_extract(facts, '$.local')) ORDER BY id""",
        run.thread_id,
        run.id,
        run.changed_at,
    )


async def attach_steering_run(tx: Sql, run_id: int, parent: Run) -> None:
    """Make the run of an owner's message a child of `parent`, which handles that message.

    The answer of a background `parent` is not delivered, so in that case the child delivers it.
    """
    await tx.execute("UPDATE runs SET parent = ?, told = ? WHERE id = ?", parent.id, not parent.is_background, run_id)


async def list_child_runs(db: Sql, run_id: int) -> list[Run]:
    """Return the direct children of the run, oldest first."""
    return [_map_row(row) for row in await db.fetch_all("SELECT * FROM runs WHERE parent = ? ORDER BY id", run_id)]


async def create_child_run(tx: Sql, parent: Run, call_key: str, thread_id: int) -> Run:
    """Insert and return a queued child of `parent` in `thread_id`, for the task that `call_key` delegates."""
    trigger = SUBTASK_TRIGGER if parent.is_background else DELEGATED_TRIGGER
    child = await enqueue_run(tx, thread_id, trigger, parent.routine)
    await tx.execute("UPDATE runs SET parent = ?, call = ? WHERE id = ?", parent.id, call_key, child.id)
    return await get_run(tx, child.id)


async def claim_child_run(tx: Sql, child_id: int) -> Run:
    """Mark the child run as running on behalf of its parent, and return it with its new generation."""
    (row,) = await tx.fetch_all(
        """UPDATE runs SET state = 'running', generation = generation + 1, waits_for = NULL, changed = ?
           WHERE id = ? RETURNING *""",
        time.time(),
        child_id,
    )
    return _map_row(row)


async def count_delegated_work(db: Sql, run_id: int) -> tuple[int, int]:
    """Return the number of delegated tasks in the run's tree, and of model responses in its descendants."""
    (row,) = await db.fetch_all(
        f"""{RUN_TREE_SQL} SELECT (SELECT count(*) FROM runs WHERE id IN family AND call IS NOT NULL),
            (SELECT count(*) FROM steps WHERE run IN family AND run != ?1 AND kind = 'response')""",
        run_id,
    )
    return row[0], row[1]


async def is_current_claim(tx: Sql, run: Run) -> bool:
    """Return whether the stored generation of `run` still equals `run.generation`."""
    return bool(await tx.fetch_value("SELECT 1 FROM runs WHERE id = ? AND generation = ?", run.id, run.generation))


async def record_progress(tx: Sql, run_id: int, elapsed_seconds: float) -> None:
    """Store the run's `elapsed_seconds`, and reset its crash and attempt counts."""
    await tx.execute("UPDATE runs SET crashes = 0, attempts = 0, worked = ? WHERE id = ?", elapsed_seconds, run_id)


async def requeue_run(tx: Sql, run_id: int, *, added_crashes: int = 0, added_attempts: int = 0) -> None:
    """Put the run back in the queue, which invalidates its claim, and add to its crash and attempt counts."""
    await tx.execute(
        """UPDATE runs SET state = 'queued', generation = generation + 1, waits_for = NULL, changed = ?,
           crashes = crashes + ?, attempts = attempts + ? WHERE id = ?""",
        time.time(),
        added_crashes,
        added_attempts,
        run_id,
    )


async def suspend_run(tx: Sql, run_id: int, notice_id: int) -> None:
    """Make the run wait for the notice `notice_id`, or requeue it if that notice is already closed.

    An unstarted timer run is instead merged into a run of its routine that waits for the budget, if there is one.
    """
    if await _merge_into_waiting_run(tx, await get_run(tx, run_id)):
        return
    notice = await notices.get_notice(tx, notice_id)
    if notice.is_open:
        await tx.execute(
            f"""UPDATE runs SET state = 'waiting', waits_for = ?1, changed = ?2
                WHERE id = ?3 OR (parent = ?3 AND trigger = '{OWNER_TRIGGER}' AND {IS_OPEN_SQL})""",
            notice_id,
            time.time(),
            run_id,
        )
    else:
        await requeue_run(tx, run_id)


async def resume_waiting_runs(tx: Sql, notice_id: int) -> list[int]:
    """Requeue the runs that wait for `notice_id`, and their waiting ancestors. Return the ids of the former."""
    run_ids = await tx.fetch_column(f"SELECT id FROM runs WHERE {IS_OPEN_SQL} AND waits_for = ? ORDER BY id", notice_id)
    for run_id in run_ids:
        await requeue_run(tx, run_id)
        await _requeue_waiting_ancestors(tx, run_id)
    return run_ids


async def _requeue_waiting_ancestors(tx: Sql, run_id: int) -> None:
    """Requeue the run's ancestors, up to the first that is not waiting. One may be waiting for another child."""
    run = await get_run(tx, run_id)
    while run.parent_id:
        run = await get_run(tx, run.parent_id)
        if run.state != "waiting":
            break
        await requeue_run(tx, run.id)


async def supersede_waiting_runs(tx: Sql, notice_id: int, successor_id: int) -> None:
    """Cancel the runs that wait for `notice_id`, and assign that notice to the run `successor_id`."""
    await tx.execute(
        f"""UPDATE runs SET state = 'cancelled', outcome = 'skipped', answer = ?, generation = generation + 1,
            waits_for = NULL, changed = ? WHERE {IS_OPEN_SQL} AND waits_for = ?""",
        f"Run {successor_id} asks the same, and took its place.",
        time.time(),
        notice_id,
    )
    await tx.execute("UPDATE notices SET run = ? WHERE id = ?", successor_id, notice_id)


async def list_undelivered_runs(db: Sql) -> list[Run]:
    """Return the done or failed runs whose answer has yet to be delivered to the owner."""
    rows = await db.fetch_all("SELECT * FROM runs WHERE NOT told AND state IN ('done', 'failed')")
    return [_map_row(row) for row in rows]


async def mark_delivered(tx: Sql, run_id: int) -> None:
    """Record that the run's answer has been delivered to the owner."""
    await tx.execute("UPDATE runs SET told = 1 WHERE id = ?", run_id)
