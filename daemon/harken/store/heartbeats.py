"""The last status of every component and routine, with one notice for each failure and each recovery."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from sqlite3 import Row
from typing import Literal

from harken.common.errors import NO_MODEL_MESSAGE
from harken.common.schedule import format_duration
from harken.common.text import sanitize_text
from harken.rpc.schemas.status import HeartbeatJson
from harken.security.taint import Taint
from harken.store import Sql, notices
from harken.store.notice_details import NoticeDetails

MIN_GROUP_SIZE = 5  # This many simultaneous changes share one notice.

HeartbeatState = Literal["ok", "late", "failed", "stuck"]
_WAIT_DESCRIPTIONS = {
    "approval": "your approval",
    "question": "your answer",
    "health": "the daily budget",
    "message": "you",
}
STATE_DESCRIPTIONS = {"late": "is late", "failed": "is failing", "stuck": "is stuck"}


@dataclass(frozen=True)
class Heartbeat:
    """The status of one component or routine.

    `due_at` is the deadline of the next heartbeat, `since` is when the state last changed to or from "ok", and
    `notice_id` is the notice that reported the current failure.
    """

    name: str
    state: HeartbeatState
    detail: str
    remediation: str
    is_network_failure: bool
    recorded_at: float
    due_at: float | None
    since: float
    notice_id: int | None


def serialize_heartbeat(heartbeat: Heartbeat) -> HeartbeatJson:
    """Return the JSON form of `heartbeat` for RPC results."""
    return {
        "name": heartbeat.name,
        "state": heartbeat.state,
        "detail": heartbeat.detail,
        "fix": heartbeat.remediation,
        "network": heartbeat.is_network_failure,
        "beat": heartbeat.recorded_at,
        "due": heartbeat.due_at,
        "since": heartbeat.since,
        "notice": heartbeat.notice_id,
    }


def _map_row(row: Row) -> Heartbeat:
    return Heartbeat(
        name=row["name"],
        state=row["state"],
        detail=row["detail"],
        remediation=row["fix"],
        is_network_failure=row["network"],
        recorded_at=row["beat"],
        due_at=row["due"],
        since=row["since"],
        notice_id=row["notice"],
    )


def format_routine_name(routine: str) -> str:
    """Return the heartbeat name of `routine`."""
    return f"routine:{routine}"


def format_fallback_name(table: str) -> str:
    """Return the name of the heartbeat that reports a fallback from the model of the config table `table`."""
    return f"fallback:{table}"


async def list_heartbeats(db: Sql) -> list[Heartbeat]:
    """Return all stored heartbeats, ordered by name."""
    return await _add_waiting_runs(db, await db.fetch_all("SELECT * FROM heartbeats ORDER BY name"))


async def find_heartbeat(db: Sql, name: str) -> Heartbeat | None:
    """Return the heartbeat `name`, or None."""
    row = await db.fetch_one("SELECT * FROM heartbeats WHERE name = ?", name)
    if row is None:
        return None
    (heartbeat,) = await _add_waiting_runs(db, [row])
    return heartbeat


async def _add_waiting_runs(db: Sql, rows: list[Row]) -> list[Heartbeat]:
    """Return `rows` as heartbeats. The detail of a routine's heartbeat says what its waiting runs wait for."""
    heartbeats = [_map_row(row) for row in rows]
    if not any(heartbeat.name.startswith(format_routine_name("")) for heartbeat in heartbeats):
        return heartbeats
    waiting_rows = await db.fetch_all(
        """SELECT routine, min(runs.id) AS run, count(*) AS run_count, notices.id AS notice, kind
           FROM runs JOIN notices ON notices.id = waits_for
           WHERE state IN ('queued', 'running', 'waiting') AND state = 'waiting' AND routine IS NOT NULL
           AND trigger != 'owner' AND parent IS NULL GROUP BY routine"""
    )
    descriptions = {format_routine_name(row["routine"]): _describe_wait(row) for row in waiting_rows}
    for index, heartbeat in enumerate(heartbeats):
        if description := descriptions.get(heartbeat.name):
            detail = description if heartbeat.state == "ok" else f"{description} {heartbeat.detail}"
            heartbeats[index] = replace(heartbeat, detail=detail)
    return heartbeats


def _describe_wait(row: Row) -> str:
    other_runs = f" {row['run_count']} runs are waiting in all." if row["run_count"] > 1 else ""
    return f"Run {row['run']} is waiting for {_WAIT_DESCRIPTIONS[row['kind']]} (notice {row['notice']}).{other_runs}"


async def record_heartbeat(
    tx: Sql, name: str, state: HeartbeatState, detail: str, remediation: str = "", *, is_network_failure: bool = False
) -> None:
    """Insert or update the heartbeat `name`, and update the body of its failure notice if it has its own.

    Call `report_health_changes` afterwards, in the same transaction.
    """
    await tx.execute(
        """INSERT INTO heartbeats (name, state, detail, fix, beat, since, network)
           VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)
           ON CONFLICT DO UPDATE SET state = ?2, detail = ?3, fix = ?4, beat = ?5, network = ?6,
               since = iif((state = 'ok') = (?2 = 'ok'), since, ?5)""",
        sanitize_text(name),
        state,
        sanitize_text(detail),
        sanitize_text(remediation),
        time.time(),
        is_network_failure,
    )
    if state != "ok":  # A failure is reported once, so its notice is updated with the latest cause.
        await tx.execute(
            """UPDATE notices SET body = ? WHERE id = (SELECT notice FROM heartbeats WHERE name = ?)
               AND (SELECT count(*) FROM heartbeats WHERE notice = notices.id) = 1""",
            sanitize_text(f"{detail} {remediation}".strip()),
            sanitize_text(name),
        )


async def initialize_heartbeats(tx: Sql, names: Iterable[str], detail: str) -> None:
    """Insert an "ok" heartbeat with `detail` for each of `names` that has none."""
    await tx.execute_many(
        """INSERT OR IGNORE INTO heartbeats (name, state, detail, fix, beat, since)
           VALUES (?1, 'ok', ?2, '', ?3, ?3)""",
        [(sanitize_text(name), detail, time.time()) for name in names],
    )


async def renew_heartbeats(tx: Sql, times_by_name: Mapping[str, tuple[float, float | None]]) -> None:
    """Update the times of existing heartbeats. Each value is the time of the last one and the next due time."""
    rows = [(recorded_at, due_at, sanitize_text(name)) for name, (recorded_at, due_at) in times_by_name.items()]
    await tx.execute_many("UPDATE heartbeats SET beat = ?, due = ? WHERE name = ?", rows)


async def sync_routine_due_time(tx: Sql, routine: str) -> None:
    """Set the due time of the heartbeat of `routine` to that of its next job."""
    await tx.execute(
        "UPDATE heartbeats SET due = (SELECT min(due) FROM jobs WHERE routine = ?) WHERE name = ?",
        routine,
        format_routine_name(routine),
    )


async def update_detail(tx: Sql, name: str, detail: str) -> None:
    """Set the detail of the heartbeat `name` if its state is "ok". A failure keeps its detail."""
    await tx.execute("UPDATE heartbeats SET detail = ? WHERE name = ? AND state = 'ok'", detail, name)


async def clear_late_state(tx: Sql, name: str) -> None:
    """Set the heartbeat `name` to "ok" if it is late, then report all pending health changes."""
    await tx.execute(
        "UPDATE heartbeats SET state = 'ok', detail = 'Woken.', fix = '' WHERE name = ? AND state = 'late'",
        name,
    )
    await report_health_changes(tx)


async def list_overdue_heartbeats(db: Sql, cutoff: float) -> list[Heartbeat]:
    """Return the heartbeats that were due before `cutoff`."""
    return [_map_row(row) for row in await db.fetch_all("SELECT * FROM heartbeats WHERE due < ?", cutoff)]


async def get_last_activity_time(db: Sql) -> float | None:
    """Return the time of the latest heartbeat or wake, or None if there is no heartbeat."""
    timestamp: float | None = await db.fetch_value(
        """SELECT max((SELECT max(beat) FROM heartbeats), coalesce((SELECT created FROM wakes ORDER BY id DESC), 0))"""
    )
    return timestamp


async def list_heartbeat_names(db: Sql, prefix: str) -> list[str]:
    """Return the names of the heartbeats that start with `prefix`."""
    return await db.fetch_column("SELECT name FROM heartbeats WHERE substr(name, 1, ?) = ?", len(prefix), prefix)


async def delete_heartbeats(tx: Sql, names: Iterable[str]) -> None:
    """Delete the heartbeats `names`, and close the failure notices that no other heartbeat refers to."""
    for name in names:
        notice_id = await tx.fetch_value("DELETE FROM heartbeats WHERE name = ? RETURNING notice", sanitize_text(name))
        await _close_unreferenced_notice(tx, notice_id)


async def _close_unreferenced_notice(tx: Sql, notice_id: int | None) -> None:
    if notice_id and not await tx.fetch_value("SELECT 1 FROM heartbeats WHERE notice = ?", notice_id):
        await notices.close_notice(tx, notice_id)


async def report_health_changes(tx: Sql, created_at: float | None = None) -> None:
    """Add a notice for each unreported failure and recovery, and close the notices of the recovered failures.

    MIN_GROUP_SIZE or more changes of one kind share a notice. `created_at` overrides the time of failure notices.
    """
    rows = await tx.fetch_all("SELECT * FROM heartbeats WHERE (state = 'ok') = (notice IS NOT NULL) ORDER BY name")
    changed_heartbeats = [_map_row(row) for row in rows]
    for group in _group_heartbeats([heartbeat for heartbeat in changed_heartbeats if heartbeat.state != "ok"]):
        await _report_failures(tx, group, created_at)
    for group in _group_heartbeats([heartbeat for heartbeat in changed_heartbeats if heartbeat.state == "ok"]):
        await _report_recoveries(tx, group)


async def _report_failures(tx: Sql, group: list[Heartbeat], created_at: float | None) -> None:
    """Add one notice for the failing heartbeats in `group`, and link each of them to it."""
    title = _format_title(group[0]) if len(group) == 1 else f"{len(group)} things are failing"
    body = _format_body(group, [f"{heartbeat.detail} {heartbeat.remediation}".strip() for heartbeat in group])
    details = NoticeDetails(is_network_failure=all(heartbeat.is_network_failure for heartbeat in group))
    taint = Taint("an error message")  # A cause can quote a server or a model.
    notice = await notices.add_notice(tx, "health", title, body, taint=taint, details=details, created_at=created_at)
    rows = [(notice.id, heartbeat.name) for heartbeat in group]
    await tx.execute_many("UPDATE heartbeats SET notice = ? WHERE name = ?", rows)


async def _report_recoveries(tx: Sql, group: list[Heartbeat]) -> None:
    """Add one closed notice for the recovered heartbeats in `group`, and close their failure notices."""
    notice_ids = {heartbeat.notice_id or 0 for heartbeat in group}
    failures = {notice_id: await notices.get_notice(tx, notice_id) for notice_id in notice_ids}
    durations = {
        notice_id: format_duration(max(0, time.time() - failure.created_at)) for notice_id, failure in failures.items()
    }
    title = f"{group[0].name} has recovered" if len(group) == 1 else f"{len(group)} things have recovered"
    texts = [f"It works again, after {durations[heartbeat.notice_id or 0]}. {heartbeat.detail}" for heartbeat in group]
    body = _format_body(group, texts)
    thread_id = failures[group[0].notice_id or 0].thread_id
    details = NoticeDetails(recovered_notice_ids=tuple(sorted(failures)))
    recovery = await notices.add_notice(tx, "health", title, body, thread_id=thread_id, details=details)
    await notices.close_notice(tx, recovery.id)
    rows = [(heartbeat.name,) for heartbeat in group]
    await tx.execute_many("UPDATE heartbeats SET notice = NULL WHERE name = ?", rows)
    for notice_id in failures:
        await _close_unreferenced_notice(tx, notice_id)


def _format_title(heartbeat: Heartbeat) -> str:
    if heartbeat.detail == NO_MODEL_MESSAGE:
        return "Harken needs a model"
    return f"{heartbeat.name} {STATE_DESCRIPTIONS[heartbeat.state]}"


def _group_heartbeats(heartbeats: list[Heartbeat]) -> list[list[Heartbeat]]:
    return [heartbeats] if len(heartbeats) >= MIN_GROUP_SIZE else [[heartbeat] for heartbeat in heartbeats]


def _format_body(group: list[Heartbeat], texts: list[str]) -> str:
    if len(group) == 1:
        return texts[0]
    lines = [f"{heartbeat.name}: {text}" for heartbeat, text in zip(group[:20], texts, strict=False)]
    return "\n".join([*lines, "`harken status` shows them all."])
