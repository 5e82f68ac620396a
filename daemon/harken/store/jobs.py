"""Scheduled jobs: reminders, the timers of routines, and the deadlines of expectations."""

import time
from dataclasses import dataclass
from sqlite3 import Row

from harken.common.errors import HarkenError
from harken.common.schedule import Schedule
from harken.common.text import sanitize_text
from harken.security.taint import Taint, deserialize_taint, serialize_taint
from harken.skills.wake_rules import EventFilter
from harken.store import Sql, heartbeats

_IS_REPEATING_SQL = "coalesce(schedule ->> 'cron', schedule ->> 'every', schedule ->> 'rrule') IS NOT NULL"
# A void firing cannot rearm its job: it has done so already, or the job was cancelled.
_IS_FIRING_SQL = "trigger IN ('timer', 'missing') AND json_extract(facts, '$.void') IS NULL"
_SET_VOID_SQL = "facts = json_set(facts, '$.void', json('true'))"


@dataclass(frozen=True)
class Job:
    """A scheduled job. `due_at` is None once it has ended.

    An expectation has an `event_filter`. `routine` is None for a reminder or a single expectation, and `run_id` is the
    run that created it.
    """

    id: int
    key: str
    routine: str | None
    text: str
    schedule: Schedule
    due_at: float | None
    event_filter: EventFilter | None
    is_met: bool
    run_id: int | None
    taint: Taint | None
    created_at: float

    @property
    def receipt(self) -> str:
        """The sentence that confirms this reminder or expectation to the owner."""
        if self.event_filter:
            deadline = self.schedule.describe_deadline()
            return f"Expectation {self.id} set: if no {self.event_filter} comes by {deadline}, I say: {self.text}"
        separator = "," if self.schedule.is_recurring else " for"
        return f"Reminder {self.id} set{separator} {self.schedule}: {self.text}"


@dataclass(frozen=True)
class Firing:
    """One due time of `job`, for which the wake `wake_id` was stored."""

    wake_id: int
    job: Job
    due_at: float
    is_late: bool


def _map_row(row: Row) -> Job:
    return Job(
        id=row["id"],
        key=row["key"],
        routine=row["routine"],
        text=row["text"],
        schedule=Schedule.load(row["schedule"]),
        due_at=row["due"],
        event_filter=EventFilter.model_validate_json(row["awaits"]) if row["awaits"] else None,
        is_met=bool(row["met"]),
        run_id=row["run"],
        taint=deserialize_taint(row["mark"]),
        created_at=row["created"],
    )


async def add_job(
    tx: Sql,
    key: str,
    schedule: Schedule,
    text: str = "",
    *,
    routine: str | None = None,
    event_filter: EventFilter | None = None,
    run_id: int | None = None,
    taint: Taint | None = None,
) -> Job:
    """Store and return a new job, or return the existing job that has `key`."""
    now = time.time()
    (row,) = await tx.fetch_all(
        """INSERT INTO jobs (key, routine, text, schedule, due, awaits, run, mark, created)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET key = key RETURNING *""",
        key,
        routine,
        sanitize_text(text),
        schedule.dump(),
        schedule.find_next_due(now) or schedule.start,
        event_filter.model_dump_json() if event_filter else None,
        run_id,
        serialize_taint(taint),
        now,
    )
    return _map_row(row)


async def _select_jobs(db: Sql, condition: str, *parameters: object) -> list[Job]:
    return [_map_row(row) for row in await db.fetch_all(f"SELECT * FROM jobs WHERE {condition}", *parameters)]


async def get_reminder(db: Sql, job_id: int) -> Job:
    """Return the reminder or single expectation `job_id`. Raise HarkenError if there is none."""
    reminders = await _select_jobs(db, "id = ? AND routine IS NULL", job_id)
    if not reminders:
        raise HarkenError(f"There is no reminder {job_id}.", "See `harken reminders`.")
    return reminders[0]


async def find_job(db: Sql, key: str) -> Job | None:
    """Return the job that has `key`, or None."""
    return next(iter(await _select_jobs(db, "key = ?", key)), None)


async def list_due_jobs(db: Sql, timestamp: float) -> list[Job]:
    """Return the jobs that are due at or before `timestamp`, ordered by due time."""
    return await _select_jobs(db, "due <= ? ORDER BY due, id", timestamp)


async def get_next_due_time(db: Sql, after: float = 0) -> float | None:
    """Return the earliest due time later than the timestamp `after`, or None."""
    due_at: float | None = await db.fetch_value("SELECT min(due) FROM jobs WHERE due > ?", after)
    return due_at


async def get_next_model_due_time(db: Sql) -> float | None:
    """Return the earliest due time of a routine's timer that will need the model.

    Return None if there is no such timer, Harken is paused, or the model has an outage.
    """
    due_at: float | None = await db.fetch_value(
        """SELECT due FROM jobs WHERE due IS NOT NULL AND awaits IS NULL AND EXISTS (
               SELECT 1 FROM live_skills WHERE name = jobs.routine AND json_extract(skill, '$.say') IS NULL
               AND json_extract(skill, '$.triage') IS NULL AND json_extract(skill, '$.check') IS NULL)
           AND NOT EXISTS (SELECT 1 FROM flags WHERE name IN ('paused', 'model')) ORDER BY due LIMIT 1"""
    )
    return due_at


async def list_expectations(db: Sql) -> list[Job]:
    """Return the pending jobs that wait for an event."""
    return await _select_jobs(db, "due IS NOT NULL AND awaits IS NOT NULL")


async def list_repeating_jobs(db: Sql) -> list[Job]:
    """Return the pending jobs whose schedule repeats."""
    return await _select_jobs(db, f"due IS NOT NULL AND {_IS_REPEATING_SQL}")


async def reschedule_job(tx: Sql, job_id: int, schedule: Schedule, due_at: float | None) -> None:
    """Replace the schedule and the due time of a job, unless it has ended."""
    await tx.execute(
        "UPDATE jobs SET schedule = ?, due = ? WHERE id = ? AND due IS NOT NULL", schedule.dump(), due_at, job_id
    )


async def list_routine_jobs(db: Sql) -> list[Job]:
    """Return the pending jobs that belong to routines, ordered by due time."""
    return await _select_jobs(db, "due IS NOT NULL AND routine IS NOT NULL ORDER BY due")


async def get_routine_due_times(db: Sql) -> dict[str, float]:
    """Return the next due time of each routine that has a pending job, by routine name."""
    sql = "SELECT routine, min(due) FROM jobs WHERE due IS NOT NULL AND routine IS NOT NULL GROUP BY routine"
    return dict(map(tuple, await db.fetch_all(sql)))


async def list_reminders(db: Sql, limit: int) -> list[Job]:
    """Return up to `limit` pending reminders and single expectations, ordered by due time."""
    return await _select_jobs(db, "due IS NOT NULL AND routine IS NULL ORDER BY due LIMIT ?", limit)


async def list_run_jobs(db: Sql, run_id: int) -> list[Job]:
    """Return the jobs that the run `run_id` created."""
    return await _select_jobs(db, "run = ?", run_id)


async def advance_job(tx: Sql, job: Job, due_at: float | None) -> bool | None:
    """Set the due time of `job` to `due_at`, reset its `is_met` flag, and return the flag's previous value.

    Return None, and change nothing, if the stored due time no longer equals `job.due_at`.
    """
    was_met = await tx.fetch_value("SELECT met FROM jobs WHERE id = ? AND due = ?", job.id, job.due_at)
    if was_met is None:
        return None
    await tx.execute("UPDATE jobs SET due = ?, met = 0 WHERE id = ?", due_at, job.id)
    return bool(was_met)


async def mark_expectation_met(tx: Sql, job_id: int) -> None:
    """Record that the expected event has occurred. An expectation that does not repeat ends."""
    routine = await tx.fetch_value("SELECT routine FROM jobs WHERE id = ?", job_id)
    await heartbeats.update_detail(tx, heartbeats.format_routine_name(routine or ""), "What it waits for has come.")
    await tx.execute(f"UPDATE jobs SET met = 1, due = iif({_IS_REPEATING_SQL}, due, NULL) WHERE id = ?", job_id)


async def list_firings_after(db: Sql, timestamp: float) -> list[Firing]:
    """Return the firings, oldest first, of existing jobs whose due time is still later than `timestamp`."""
    rows = await db.fetch_all(
        f"""SELECT id, json_extract(facts, '$.job') AS job, json_extract(facts, '$.due') AS due,
                json_extract(facts, '$.late') AS late
            FROM wakes INDEXED BY wakes_by_due
            WHERE {_IS_FIRING_SQL} AND json_extract(facts, '$.due') > ? ORDER BY id""",
        timestamp,
    )
    return [
        Firing(row["id"], job, row["due"], bool(row["late"]))
        for row in rows
        for job in await _select_jobs(db, "id = ?", row["job"])
    ]


async def rearm_job(tx: Sql, firing: Firing, now: float) -> None:
    """Make the job due at its first time after `now`, and clear the key of its wake so that it can fire again."""
    await tx.execute(f"UPDATE wakes SET key = NULL, {_SET_VOID_SQL} WHERE id = ?", firing.wake_id)
    await tx.execute(
        f"UPDATE jobs SET due = ? WHERE id = ? AND (due IS NOT NULL OR NOT {_IS_REPEATING_SQL})",
        firing.job.schedule.find_next_due(now),
        firing.job.id,
    )


async def cancel_reminder(tx: Sql, job_id: int) -> Job:
    """End a reminder or single expectation, and return it as it was. Raise HarkenError if there is none."""
    reminder = await get_reminder(tx, job_id)
    await tx.execute(
        f"UPDATE wakes SET {_SET_VOID_SQL} WHERE {_IS_FIRING_SQL} AND json_extract(facts, '$.job') = ?", job_id
    )
    await tx.execute("UPDATE jobs SET due = NULL WHERE id = ?", job_id)
    return reminder


async def delete_job(tx: Sql, job_id: int) -> None:
    """Delete the job `job_id`."""
    await tx.execute("DELETE FROM jobs WHERE id = ?", job_id)


async def restore_job(tx: Sql, job_id: int, due_at: float) -> None:
    """Make the job due at `due_at` if it has ended. A pending job is unchanged."""
    await tx.execute("UPDATE jobs SET due = ? WHERE id = ? AND due IS NULL", due_at, job_id)


async def count_pending_reminders(db: Sql, routine: str) -> int:
    """Return the number of pending jobs that the runs of `routine` created."""
    sql = "SELECT count(*) FROM jobs j JOIN runs r ON r.id = j.run WHERE due IS NOT NULL AND r.routine = ?"
    return int(await db.fetch_value(sql, routine))
