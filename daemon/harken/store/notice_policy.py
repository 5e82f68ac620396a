"""The policy for whether and when a notice interrupts. Every notice is in the inbox at once, regardless."""

import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from datetime import time as TimeOfDay
from typing import TypedDict, cast
from zoneinfo import ZoneInfo

from harken.common import urls
from harken.common.text import format_count, truncate_line
from harken.config import Config
from harken.rpc.schemas.notices import HeldNoticeRow
from harken.security.taint import Taint, is_local_only
from harken.store import Sql, flags, notices, preferences, repeats, threads
from harken.store.notice_details import NoticeDetails
from harken.store.notices import Notice

CONVERSATION_WINDOW_SECONDS = 1800  # A thread is a conversation for this long after the owner's message.
MAX_DIGEST_LINES = 30
SNOOZE_REASON = "you snoozed it"

# The reason, the disposition ("later", "digest" or "never"), and the time at which the deferral ends.
Deferral = tuple[str, str, float | None]


class _ScreeningState(TypedDict):
    last: int  # The id of the last notice that was screened.
    day: str
    used: int  # The number of interruptions on `day`.


_SCREENING_STATE = flags.Flag[_ScreeningState]("screened")


def _get_next_occurrence(times_of_day: Iterable[TimeOfDay], now: datetime) -> float:
    """Return the first timestamp after `now` that falls on one of `times_of_day`."""
    timestamps = (
        datetime.combine(now.date() + timedelta(days), time_of_day, now.tzinfo).timestamp()
        for time_of_day in times_of_day
        for days in (0, 1)
    )
    return min(timestamp for timestamp in timestamps if timestamp > now.timestamp())


def compute_quiet_end(config: Config, now: datetime) -> float | None:
    """Return the timestamp at which the quiet hours that contain `now` end, or None outside quiet hours."""
    if not config.notices.quiet:
        return None
    next_start, next_end = (_get_next_occurrence([time_of_day], now) for time_of_day in config.notices.quiet)
    return next_end if next_end < next_start else None


def get_quiet_end(config: Config) -> float | None:
    """Return when the current quiet hours end, or None outside quiet hours."""
    return compute_quiet_end(config, datetime.now(ZoneInfo(config.timezone)))


def is_quiet_time(config: Config) -> bool:
    """Return whether the current time is within the configured quiet hours."""
    return get_quiet_end(config) is not None


async def screen_notices(tx: Sql, config: Config) -> float | None:
    """Release the deferred notices that are due, and decide for each new notice whether to defer it.

    Return the time at which the next deferral ends, or None if none is pending.
    """
    now = datetime.now(ZoneInfo(config.timezone))
    today = f"{now:%F}"
    state = await _SCREENING_STATE.get(tx) or _ScreeningState(last=0, day="", used=0)
    last_seen_id = await tx.fetch_value("SELECT coalesce(min(seen), 0) FROM surfaces")
    interruption_count = state["used"] if state["day"] == today else 0
    last_screened_id = max(state["last"], last_seen_id)
    await _release_due_notices(tx, config, now)
    new_ids = await tx.fetch_column("SELECT id FROM notices WHERE id > ? ORDER BY id", last_screened_id)
    for notice_id in new_ids:
        notice = await notices.get_notice(tx, notice_id)
        if not notice.is_open or notice.urgency == "urgent" or await _is_in_conversation(tx, notice):
            continue
        if deferral := await _decide_deferral(tx, config, notice, now, interruption_count):
            await tx.execute("INSERT OR IGNORE INTO holds VALUES (?, ?, ?, ?)", notice_id, *deferral)
        elif notice.kind == "message":
            interruption_count += 1
    if new_ids:
        await _SCREENING_STATE.put(tx, {"last": new_ids[-1], "day": today, "used": interruption_count})
    next_due: float | None = await tx.fetch_value("SELECT min(until) FROM holds WHERE until IS NOT NULL")
    return next_due


async def _is_in_conversation(db: Sql, notice: Notice) -> bool:
    sql = "SELECT 1 FROM wakes WHERE thread = ? AND trigger = 'owner' AND created > ?"
    return bool(await db.fetch_value(sql, notice.thread_id, notice.created_at - CONVERSATION_WINDOW_SECONDS))


async def _decide_deferral(
    db: Sql, config: Config, notice: Notice, now: datetime, interruption_count: int
) -> Deferral | None:
    """Return the deferral for `notice`, or None if it interrupts now. `interruption_count` is today's count."""
    settings = config.notices
    quiet_end = compute_quiet_end(config, now)
    quiet_deferral: Deferral | None = ("quiet hours", "later", quiet_end) if quiet_end else None
    if notice.kind != "message" or notice.details.is_answer:  # These are never merged into a digest.
        return quiet_deferral
    if notice.details.bounce_status:  # A bounce is a failure, which no preference about its routine may suppress.
        return quiet_deferral
    thread = await threads.get_thread(db, notice.thread_id)
    digest_time = _get_next_occurrence(settings.digest, now)
    if thread.routine:
        preference = await preferences.find_preference(db, thread.routine)
    else:
        preference = await preferences.find_preference(db, "", "", notice.thread_id)
    if preference and preference.kind == "more":
        return quiet_deferral
    if preference:
        reason = f"your preference {preference.id}"
        return (reason, "never", None) if preference.kind == "mute" else (reason, "digest", digest_time)
    if notice.details.is_digest:
        return quiet_deferral
    if repeated_id := await repeats.find_repeated_notice(db, notice):
        return f"it repeats notice {repeated_id}", "never", None
    if notice.urgency == "low":
        return "it is not urgent", "digest", digest_time
    if quiet_end:
        return "quiet hours", "digest", quiet_end
    if interruption_count >= settings.allowance:
        return f"the day's {settings.allowance} interruptions are used up", "digest", digest_time
    return None


async def _release_due_notices(tx: Sql, config: Config, now: datetime) -> None:
    """Queue the notices whose deferral has ended, singly or as one digest.

    During quiet hours, only snoozed notices are released, and the other deferrals are extended.
    """
    timestamp = now.timestamp()
    due_rows = await tx.fetch_all("SELECT notice, fate, reason FROM holds WHERE until <= ? ORDER BY notice", timestamp)
    if not due_rows:
        return
    quiet_end = compute_quiet_end(config, now)
    await tx.execute(
        "UPDATE holds SET until = iif(reason = ?, NULL, ?) WHERE until <= ?", SNOOZE_REASON, quiet_end, timestamp
    )
    released_rows = [row for row in due_rows if not quiet_end or row["reason"] == SNOOZE_REASON]
    candidates = [await notices.get_notice(tx, row["notice"]) for row in released_rows if row["fate"] == "digest"]
    digest_notices = [notice for notice in candidates if notice.is_open]
    single_ids = [row["notice"] for row in released_rows if row["fate"] == "later"]
    if len(digest_notices) == 1:
        single_ids.append(digest_notices[0].id)
    id_rows = [(notice_id,) for notice_id in single_ids]
    await tx.execute_many("DELETE FROM deliveries WHERE notice = ? AND NOT buttons", id_rows)
    await tx.execute_many("UPDATE deliveries SET sent = NULL WHERE notice = ?", id_rows)
    await tx.execute_many(
        "INSERT OR IGNORE INTO outbox (surface, notice, state) SELECT name, ?, 'new' FROM surfaces", id_rows
    )
    if len(digest_notices) > 1:
        await _add_digest(tx, digest_notices)


async def _add_digest(tx: Sql, digest_notices: list[Notice]) -> None:
    """Add one notice that lists `digest_notices`, with those of low urgency last."""
    ordered_notices = sorted(digest_notices, key=lambda notice: notice.urgency == "low")
    lines = [
        f"{notice.id}: {urls.defang_links(truncate_line(notice.title, 100))}"
        for notice in ordered_notices[:MAX_DIGEST_LINES]
    ]
    if len(ordered_notices) > MAX_DIGEST_LINES:
        lines.append(f"and {len(ordered_notices) - MAX_DIGEST_LINES:,} more")
    taints = [notice.taint for notice in ordered_notices if notice.taint]
    taint = Taint("the notices that it lists", local_only=any(map(is_local_only, taints))) if taints else None
    title = f"{format_count(len(ordered_notices), 'notice')} were held back"
    await notices.add_notice(tx, "message", title, "\n".join(lines), taint=taint, details=NoticeDetails(is_digest=True))


async def snooze_notice(tx: Sql, notice: Notice, until: float) -> None:
    """Defer `notice` to the timestamp `until`, cancel its pending pushes, and reopen it if it is a message."""
    await tx.execute("REPLACE INTO holds VALUES (?, ?, 'later', ?)", notice.id, SNOOZE_REASON, until)
    await tx.execute("DELETE FROM outbox WHERE notice = ? AND state NOT IN ('sending', 'sent')", notice.id)
    await tx.execute("DELETE FROM unconfirmed_pushes WHERE notice = ?", notice.id)
    await tx.execute("UPDATE deliveries SET reminder_due = NULL, reminded = NULL WHERE notice = ?", notice.id)
    await tx.execute("UPDATE notices SET open = 1 WHERE id = ? AND kind = 'message'", notice.id)


async def list_deferred_notices(db: Sql, limit: int) -> list[HeldNoticeRow]:
    """Return the last `limit` notices that were deferred or suppressed, oldest first, each with its reason."""
    rows = await db.fetch_all(
        """SELECT n.id, n.title, n.created, reason, fate, iif(until > ?, until, NULL) AS until
           FROM holds JOIN notices n ON n.id = notice ORDER BY notice DESC LIMIT ?""",
        time.time(),
        limit,
    )
    return [cast("HeldNoticeRow", dict(row)) for row in reversed(rows)]
