"""Repeated pushes of open approvals and questions, after a gap in which a surface may have discarded the answer."""

import time

from harken.store import Sql

REPLAY_DELAY_SECONDS = 5  # Lets the answers that the surface retained close their notices first.
MIN_INTERVAL_SECONDS = 4 * 3600  # The minimum time between two reminders of one notice.

_AWAITING_ANSWER_SQL = """surface = ?1 AND sent IS NOT NULL
    AND notice IN (SELECT id FROM notices WHERE open AND kind IN ('approval', 'question'))"""


async def has_open_requests(db: Sql, surface: str) -> bool:
    """Return whether `surface` has delivered an approval or a question that is still open."""
    return bool(await db.fetch_value(f"SELECT 1 FROM deliveries WHERE {_AWAITING_ANSWER_SQL}", surface))


async def record_listening(tx: Sql, surface: str, timestamp: float) -> None:
    """Record that the listener of `surface` was connected at `timestamp`."""
    await tx.execute("UPDATE surfaces SET listened_until = ? WHERE name = ?", timestamp, surface)


async def schedule_reminders(tx: Sql, surface: str, retention_seconds: float) -> None:
    """Schedule a reminder for each open request on `surface` whose answer may have been discarded.

    Call this when the listener connects. `retention_seconds` is how long `surface` keeps an uncollected answer.
    """
    now = time.time()
    await tx.execute(
        f"""UPDATE deliveries SET reminder_due = max(?2, coalesce(reminded + ?3, 0))
            WHERE {_AWAITING_ANSWER_SQL} AND reminder_due IS NULL
            AND max(sent, (SELECT listened_until FROM surfaces WHERE name = ?1)) <= ?4
            AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.notice = deliveries.notice AND until IS NOT NULL)""",
        surface,
        now + REPLAY_DELAY_SECONDS,
        MIN_INTERVAL_SECONDS,
        now - retention_seconds,
    )
    await record_listening(tx, surface, now)


async def queue_due_reminders(tx: Sql, surface: str, quiet_until: float | None) -> float | None:
    """Put the due reminders of `surface` in the outbox, or postpone them to `quiet_until` if that is given.

    Return the time at which the next reminder is due, or None if none is scheduled.
    """
    now = time.time()
    next_due = await _get_next_due_time(tx, surface)
    if next_due is None or next_due > now:
        return next_due
    is_due_sql = "surface = ?1 AND reminder_due <= ?2"
    if quiet_until:
        await tx.execute(f"UPDATE deliveries SET reminder_due = ?3 WHERE {is_due_sql}", surface, now, quiet_until)
    else:
        await tx.execute(
            f"""INSERT OR IGNORE INTO outbox (surface, notice, state)
                SELECT surface, notice, 'queued' FROM deliveries WHERE {is_due_sql}""",
            surface,
            now,
        )
        await tx.execute(f"UPDATE deliveries SET reminder_due = NULL, reminded = ?2 WHERE {is_due_sql}", surface, now)
    return await _get_next_due_time(tx, surface)


async def _get_next_due_time(db: Sql, surface: str) -> float | None:
    sql = "SELECT min(reminder_due) FROM deliveries WHERE surface = ? AND reminder_due IS NOT NULL"
    next_due: float | None = await db.fetch_value(sql, surface)
    return next_due


async def is_reminder(db: Sql, surface: str, notice_id: int) -> bool:
    """Return whether a reminder of the notice `notice_id` has been queued on `surface`."""
    sql = "SELECT 1 FROM deliveries WHERE notice = ? AND surface = ? AND reminded IS NOT NULL"
    return bool(await db.fetch_value(sql, notice_id, surface))
