"""Report how long Harken was down, and which events it missed or handled late."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from harken.common.home import Home
from harken.common.schedule import format_duration, format_timestamp
from harken.registry.triggers import load_trigger_types
from harken.store import Database, flags, heartbeats, jobs, notices, runs, wakes
from harken.store.notice_details import NoticeDetails
from harken.triggers.source import EventSource

log = logging.getLogger(__name__)

MIN_REPORTED_DOWNTIME_SECONDS = 45  # A shorter downtime that missed no due time gets no notice.
CATCH_UP_TIMEOUT_SECONDS = 20  # How long the report waits for the triggers to catch up.

REASON_TEXTS = {
    "stopped": "It was stopped",
    "died": "It ended without being stopped (a crash, a kill or a power cut)",
    "asleep": "The machine slept, or its clock was set forward",
}


class DowntimeReporter:
    """Record downtimes and report them, calling `on_stored` after each report.

    A downtime is stored as soon as it ends, so that it is reported even if the resident crashes again first.
    """

    def __init__(self, home: Home, db: Database, on_stored: Callable[[], None]) -> None:
        self._liveness_path = home.data / "alive"
        self._db = db
        self._on_stored = on_stored
        self._deadline: float | None = None

    @property
    def is_report_pending(self) -> bool:
        """Whether this process has recorded a downtime that is not reported yet."""
        return self._deadline is not None

    async def record_start(self) -> None:
        """Record the downtime since the previous resident's stop or last activity. A first start records none."""
        last_activity_at = await heartbeats.get_last_activity_time(self._db)
        stopped_at = await flags.STOPPED_AT.get(self._db)
        if last_activity_at is not None:
            with suppress(OSError, ValueError):
                last_activity_at = max(last_activity_at, float(self._liveness_path.read_bytes()))
            await self._record_downtime(stopped_at or last_activity_at, "stopped" if stopped_at else "died")

    def record_liveness(self) -> None:
        """Write the current time to a file, which costs far less than a commit.

        A lost write only lengthens a downtime.
        """
        with suppress(OSError), open(os.open(self._liveness_path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"%012d" % time.time())

    async def record_sleep(self, duration: float) -> None:
        """Record a system sleep of `duration` seconds that has just ended."""
        await self._record_downtime(time.time() - duration, "asleep")

    async def record_stop(self) -> None:
        """Store the time of an orderly stop, so that the next start does not report a crash."""
        async with self._db.write() as tx:
            await flags.STOPPED_AT.put(tx, time.time())

    async def _record_downtime(self, started_at: float, reason: Literal["stopped", "died", "asleep"]) -> None:
        async with self._db.write() as tx:
            downtime = await flags.DOWNTIME.get(tx)  # An unreported downtime is extended.
            if downtime is None:
                interrupted_count = 0 if reason == "asleep" else len(await runs.list_runs_in_state(tx, "running"))
                last_wake_id = await wakes.get_last_wake_id(tx, started_at)
                downtime = flags.Downtime(
                    since=started_at, why=reason, after=last_wake_id, runs=interrupted_count, until=0
                )
            if reason == "died":
                downtime["why"] = reason
            downtime["until"] = time.time()
            await flags.DOWNTIME.put(tx, downtime)
            await flags.STOPPED_AT.clear(tx)
        self._deadline = time.monotonic() + CATCH_UP_TIMEOUT_SECONDS

    async def report_if_caught_up(self, sources: list[EventSource], timezone: str) -> None:
        """Report the pending downtime once all `sources` have polled and the due jobs have fired.

        After CATCH_UP_TIMEOUT_SECONDS, report it regardless. Times are formatted in `timezone`. A downtime that missed
        no due time is only logged if it was short, or was a sleep with nothing to catch up.
        """
        if self._deadline is None:
            return
        downtime = await flags.DOWNTIME.get(self._db)
        assert downtime is not None
        lagging_names = [source.name for source in sources if source.last_polled_at < downtime["until"]]
        if (
            lagging_names or await jobs.list_due_jobs(self._db, downtime["until"])
        ) and time.monotonic() < self._deadline:
            return
        counts = await wakes.count_wakes(self._db, downtime["after"], downtime["until"])
        counts_by_label = {
            trigger_type.downtime_label: counts.by_trigger.get(trigger_type.name, 0)
            for trigger_type in load_trigger_types()
            if trigger_type.downtime_label
        }
        reported_counts = {
            **counts_by_label,
            "Reminders and timers that fired late": counts.late_timer_count,
            "Due times that got no run": counts.missed_count,
            "Runs that went on from their last step": downtime["runs"],
        }
        count_lines = [f"{label}: {count:,}." for label, count in reported_counts.items() if count]
        duration = downtime["until"] - downtime["since"]
        title = f"Harken was away for {format_duration(max(0, duration))}"
        start_text = format_timestamp(downtime["since"], timezone)
        end_text = format_timestamp(downtime["until"], timezone)
        period = f"{REASON_TEXTS[downtime['why']]}: away from {start_text} to {end_text}."
        detail_lines = list(count_lines)
        if lagging_names:
            detail_lines.append(f"Not checked yet: {', '.join(lagging_names)}.")
        body = "\n".join([period, *(detail_lines or ["Nothing was missed."])])
        log.info("%s. %s", title, " ".join(body.splitlines()))
        has_missed_due_times = bool(counts.late_timer_count or counts.missed_count)
        async with self._db.write() as tx:
            if has_missed_due_times or (
                duration > MIN_REPORTED_DOWNTIME_SECONDS and (count_lines or downtime["why"] != "asleep")
            ):
                notice = await notices.add_notice(
                    tx, "health", title, body, details=NoticeDetails(downtime_seconds=duration)
                )
                if not (counts.missed_count or downtime["why"] == "died"):  # Recorded without interrupting the owner.
                    await notices.close_notice(tx, notice.id)
            await flags.DOWNTIME.clear(tx)
        self._deadline = None
        self._on_stored()
