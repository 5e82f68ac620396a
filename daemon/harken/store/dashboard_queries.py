"""Status queries for the dashboard. The size of each result is bounded, whatever the size of the store."""

from typing import cast

from harken.rpc.schemas.dashboard import ActivityCounts, ActivityRow, HourlyRunCounts, PendingNoticeRow, UpcomingJobRow
from harken.store import Sql
from harken.store.notice_policy import SNOOZE_REASON
from harken.store.runs import DISPLAY_STATE_SQL, INCOMPLETE_OUTCOME, TITLE_SQL

SECONDS_PER_HOUR = 3600
MAX_ROWS = 50

_IS_PENDING_SQL = f"""open AND kind IN ('approval', 'question', 'health') AND NOT EXISTS (
    SELECT 1 FROM holds WHERE notice = notices.id AND reason = '{SNOOZE_REASON}' AND until > strftime('%s') + 0)"""


async def get_data_version(db: Sql) -> int:
    """Return a number that changes after each commit by either process."""
    return int(await db.fetch_value("PRAGMA data_version"))


async def count_activity(db: Sql) -> ActivityCounts:
    """Count the notices that need the owner, the open notices (up to 100), and the queued or running runs."""
    (row,) = await db.fetch_all(
        f"""SELECT (SELECT count(*) FROM notices WHERE {_IS_PENDING_SQL}) AS needs,
                   (SELECT count(*) FROM (SELECT 1 FROM notices WHERE open LIMIT 100)) AS open,
                   (SELECT count(*) FROM runs WHERE state IN ('queued', 'running', 'waiting')
                    AND state != 'waiting') AS working"""
    )
    return cast("ActivityCounts", dict(row))


async def list_pending_notices(db: Sql) -> list[PendingNoticeRow]:
    """Return up to MAX_ROWS open, unsnoozed notices that need the owner: approvals, questions, then failures."""
    rows = await db.fetch_all(
        f"""SELECT id, thread, kind, title, created, (SELECT routine FROM threads WHERE id = thread) AS routine
            FROM notices WHERE {_IS_PENDING_SQL}
            ORDER BY instr('approval question health', kind), id DESC LIMIT {MAX_ROWS}"""
    )
    return [cast("PendingNoticeRow", dict(row)) for row in rows]


async def list_upcoming_jobs(db: Sql) -> list[UpcomingJobRow]:
    """Return up to MAX_ROWS pending jobs, ordered by due time."""
    rows = await db.fetch_all(
        f"""SELECT id, due, routine, substr(text, 1, 200) AS text, awaits IS NOT NULL AS awaits FROM jobs
            WHERE due IS NOT NULL ORDER BY due LIMIT {MAX_ROWS}"""
    )
    return [cast("UpcomingJobRow", dict(row)) for row in rows]


async def list_recent_activity(db: Sql) -> list[ActivityRow]:
    """Return up to MAX_ROWS recent messages and notable runs, newest first.

    A run is notable if it is running, failed, answered, is incomplete, or had an effect without sending a message.
    """
    rows = await db.fetch_all(
        f"""SELECT * FROM (
                SELECT 'notice ' || n.id AS id, n.thread, NULL AS run, n.title, t.routine, n.created AS time,
                       iif(open, 'unread', 'message') AS state
                FROM notices n JOIN threads t ON t.id = n.thread
                WHERE kind = 'message' AND json_extract(data, '$.answer') IS NULL ORDER BY n.id DESC LIMIT {MAX_ROWS})
            UNION ALL SELECT * FROM (
                SELECT 'run ' || r.id, r.thread, r.id, {TITLE_SQL}, r.routine, r.changed, {DISPLAY_STATE_SQL}
                FROM runs r JOIN threads t ON t.id = r.thread
                WHERE r.id > (SELECT max(id) - 5000 FROM runs) AND parent IS NULL
                AND (state IN ('failed', 'running') OR outcome IN ('answered', '{INCOMPLETE_OUTCOME}')
                    OR outcome = 'quiet' AND EXISTS (SELECT 1 FROM effects WHERE run = r.id))
                ORDER BY r.id DESC LIMIT {MAX_ROWS})
            ORDER BY time DESC LIMIT {MAX_ROWS}"""
    )
    return [cast("ActivityRow", dict(row)) for row in rows]


async def count_runs_by_hour(db: Sql, since: float) -> list[HourlyRunCounts]:
    """Return the counts of all, failed and quiet runs for each hour after `since` in which a run was created."""
    rows = await db.fetch_all(
        f"""SELECT CAST((created - ?1) / {SECONDS_PER_HOUR} AS INTEGER) AS hour, count(*) AS runs,
                   sum(state = 'failed') AS failed, sum(outcome IS 'quiet') AS quiet
            FROM runs WHERE created >= ?1 GROUP BY hour""",
        since,
    )
    return [cast("HourlyRunCounts", dict(row)) for row in rows]


async def mark_messages_read(tx: Sql, thread_id: int | None) -> int:
    """Close the open messages of `thread_id`, or of all threads if it is None, and return their count."""
    sql = "UPDATE notices SET open = 0 WHERE open AND kind = 'message'"
    if thread_id is None:
        await tx.execute(sql)
    else:
        await tx.execute(f"{sql} AND thread = ?", thread_id)
    return int(await tx.fetch_value("SELECT changes()"))
