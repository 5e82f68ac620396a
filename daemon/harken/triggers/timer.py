"""Timed wakes: reminders, routine schedules, and the deadlines of expectations.

Due times are in the store. APScheduler holds a single alarm, for the earliest of them.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from harken.common.schedule import MAX_OCCURRENCE_COUNT, SECONDS_PER_DAY, Schedule, format_duration, format_timestamp
from harken.common.text import format_count
from harken.parts.part import Part
from harken.skills.skill import Skill
from harken.skills.wake_rules import WakeRule
from harken.store import Sql, clock, heartbeats, jobs
from harken.store.jobs import Job
from harken.store.wake_types import TimerPayload
from harken.store.wakes import Wake
from harken.triggers import display_names, routing
from harken.triggers.intake import Intake
from harken.triggers.source import EventSource

LATE_THRESHOLD_SECONDS = 60  # A job that fires within this delay is not reported as late.
SOURCE_TIMEOUT_SECONDS = 300  # How long a deadline waits for a mailbox or directory that cannot be polled.


def build_manual_wake(zone: str) -> Wake:
    """Return the wake of a routine that the owner starts now. `zone` is the time zone of its text."""
    return Wake("timer", "Started by hand", f"The owner started it by hand: {format_timestamp(time.time(), zone)}.")


def build_job_key(routine: Skill, rule: WakeRule, zone: str) -> str:
    """Return the key of the job for `rule`. The job survives any edit of the skill that leaves this key unchanged."""
    times = rule.rrule or rule.model_dump_json(include={"cron", "every", "at", "missing"})
    return f"{routine.name}:{rule.timezone or zone}:{times}"


async def reconcile_jobs(tx: Sql, routines: dict[str, Skill], zone: str) -> None:
    """Add and delete jobs to match the timed and `missing` rules of `routines`. `zone` is the default time zone."""
    rules = {
        build_job_key(routine, rule, zone): (routine, rule)
        for routine in routines.values()
        for rule in routine.wakes
        if rule.is_timed or rule.missing
    }
    stored_jobs = {job.key: job for job in await jobs.list_routine_jobs(tx)}
    for key in stored_jobs.keys() - rules.keys():
        await jobs.delete_job(tx, stored_jobs[key].id)
        await heartbeats.sync_routine_due_time(tx, stored_jobs[key].routine or "")
    for key in rules.keys() - stored_jobs.keys():
        routine, rule = rules[key]
        cron = rule.missing.by if rule.missing else rule.cron
        schedule = Schedule(rule.timezone or zone, time.time() + (rule.every or 0), rule.every, cron, rule.rrule)
        if rule.rrule and schedule.find_next_due(time.time()) is None:  # Its last time has passed.
            continue
        if rule.at:
            due_at = rule.at.replace(tzinfo=rule.at.tzinfo or ZoneInfo(schedule.zone)).timestamp()
            # A past `at` wake may have fired already, and had its job pruned.
            if due_at < max(routine.saved - LATE_THRESHOLD_SECONDS, time.time() - SECONDS_PER_DAY):
                continue
            schedule = replace(schedule, start=due_at)
        event_filter = rule.missing.to_event_filter() if rule.missing else None
        await jobs.add_job(tx, key, schedule, routine=routine.name, event_filter=event_filter)
        await heartbeats.sync_routine_due_time(tx, routine.name)


class Timer(Part):
    """The component that fires due jobs. `list_sources` returns the sources that a deadline may have to wait for."""

    def __init__(self, intake: Intake, list_sources: Callable[[], list[EventSource]]) -> None:
        super().__init__("timer")
        self._intake = intake
        self._list_sources = list_sources
        self._scheduler: Any = None
        # Maps the id of a job that waits for lagging sources to the monotonic time at which it began to.
        self._waiting_since: dict[int, float] = {}

    async def run(self) -> None:
        try:
            await self._rewind_jobs(time.time())
            while True:
                now = time.time()
                due_at = await jobs.get_next_due_time(self._intake.db)
                if due_at is not None and due_at <= now:
                    await self.fire_due_jobs(now)
                    due_at = await jobs.get_next_due_time(self._intake.db, now)
                else:
                    self._waiting_since.clear()
                # Resetting the alarm on every tick also corrects it after a suspend.
                self._set_alarm(due_at)
                await self._intake.health.beat(self.name, "Keeping time.")
                await self.signal.wait(0.5 if self._waiting_since else None)
        finally:
            if self._scheduler:
                self._scheduler.shutdown(wait=False)
            self._scheduler = None

    def _set_alarm(self, due_at: float | None) -> None:
        async def set_signal() -> None:
            self.signal.set()

        if self._scheduler:
            self._scheduler.remove_all_jobs()
        if due_at is None:
            return
        if not self._scheduler:
            # Deferred, because this import takes a tenth of the startup time.
            from apscheduler.schedulers.asyncio import AsyncIOScheduler

            self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
            self._scheduler.start()
        self._scheduler.add_job(set_signal, "date", run_date=datetime.fromtimestamp(due_at + 0.001, UTC))

    async def rewind(self, now: float) -> None:
        """Reschedule the jobs after the wall clock was set back to `now`."""
        await self._rewind_jobs(now)
        self._intake.request_replan()  # An `at` wake that looked past has no job yet.

    async def _rearm_early_firings(self, now: float) -> None:
        """Rearm each job that fired for a time after `now` because the clock was ahead.

        A job that fired on an undisturbed clock, or was created after `now`, indicates that the clock is behind now.
        It does not fire again.
        """
        db = self._intake.db
        early_firings = []
        late_job_ids = set()
        for firing in await jobs.list_firings_after(db, now):
            job = firing.job
            if now < job.created_at - LATE_THRESHOLD_SECONDS:
                continue
            if firing.is_late:
                late_job_ids.add(job.id)
            if job.id in late_job_ids or firing.due_at - now <= await clock.get_max_lead(db, job.created_at):
                early_firings.append(firing)
        if early_firings:
            async with self._intake.write_transaction() as tx:
                for firing in early_firings:
                    await jobs.rearm_job(tx, firing, now)
                    await heartbeats.sync_routine_due_time(tx, firing.job.routine or "")

    async def _rewind_jobs(self, now: float) -> None:
        """Rearm early firings, and reschedule repeating jobs that a clock ahead of `now` left far in the future."""
        await self._rearm_early_firings(now)
        for job in await jobs.list_repeating_jobs(self._intake.db):
            schedule = job.schedule
            due_at = job.due_at or 0
            if schedule.every and due_at > now + schedule.every + (
                3600 if schedule.every % SECONDS_PER_DAY == 0 else 1
            ):
                schedule = replace(schedule, start=now + schedule.every)
            elif (
                schedule.every
                or due_at - now < SECONDS_PER_DAY
                or due_at <= (schedule.find_next_due(schedule.find_next_due(now) or now) or due_at)
            ):
                continue
            async with self._intake.db.write() as tx:
                await jobs.reschedule_job(tx, job.id, schedule, schedule.find_next_due(now))
                await heartbeats.sync_routine_due_time(tx, job.routine or "")

    async def fire_due_jobs(self, now: float) -> None:
        """Fire the jobs that are due at `now` in one transaction, except deadlines that wait for a lagging source."""
        due_jobs = await jobs.list_due_jobs(self._intake.db, now)
        self._waiting_since = {job.id: self._waiting_since[job.id] for job in due_jobs if job.id in self._waiting_since}
        ready_jobs = [job for job in due_jobs if not self._defer_for_sources(job)]
        if ready_jobs:
            async with self._intake.write_transaction() as tx:
                for job in ready_jobs:
                    await self._fire_job(tx, job, now)

    def _list_lagging_sources(self, job: Job) -> list[EventSource]:
        """Return the sources for the unmet expectation `job` that have not polled since its deadline."""
        if job.event_filter is None or job.is_met:
            return []
        return [
            source
            for source in self._list_sources()
            if source.can_serve(job.event_filter) and source.last_polled_at < (job.due_at or 0)
        ]

    def _defer_for_sources(self, job: Job) -> bool:
        """Return whether `job` must wait for lagging sources, for at most SOURCE_TIMEOUT_SECONDS. Ask them to poll."""
        lagging_sources = self._list_lagging_sources(job)
        if lagging_sources and job.id not in self._waiting_since:
            self._waiting_since[job.id] = time.monotonic()
            for source in lagging_sources:
                source.request_poll()
        if lagging_sources and time.monotonic() - self._waiting_since[job.id] < SOURCE_TIMEOUT_SECONDS:
            return True
        self._waiting_since.pop(job.id, None)
        return False

    async def _fire_job(self, tx: Sql, job: Job, now: float) -> None:
        due_at, due_count = job.schedule.find_elapsed_occurrences(job.due_at or now, now)
        was_met = await jobs.advance_job(tx, job, job.schedule.find_next_due(now))
        if was_met is None:
            return
        routine = self._intake.routines.get(job.routine or "")
        if routine:
            await heartbeats.sync_routine_due_time(tx, routine.name)
            await heartbeats.clear_late_state(tx, heartbeats.format_routine_name(routine.name))
        if was_met:
            return
        max_delay = self._get_max_delay(routine, job) if routine else None
        is_skipped = max_delay is not None and now - due_at > max_delay
        expires_at = None if max_delay is None else due_at + max_delay
        wake = self._build_wake(job, due_at, due_count, now, is_skipped=is_skipped, expires_at=expires_at)
        wake = await display_names.annotate_wake(tx, job, wake)
        if job.routine is None:
            await routing.notify_owner(tx, wake, job.text)
        elif routine and is_skipped:
            await routing.record_skipped_wake(tx, routine, wake)
            due_text = format_timestamp(due_at, job.schedule.zone)
            detail = f"Skipped {format_count(due_count, 'time')}, the last due {due_text}: too late."
            await heartbeats.update_detail(tx, heartbeats.format_routine_name(routine.name), detail)
        elif routine:
            await routing.route_wake(tx, self._intake.config, routine, wake)

    def _get_max_delay(self, routine: Skill, job: Job) -> float | None:
        """Return the delay in seconds after which the `late` policy skips `job`, or None if it never does."""
        zone = self._intake.config.timezone
        policy = next((rule.late for rule in routine.wakes if build_job_key(routine, rule, zone) == job.key), "once")
        if policy == "once":
            return None
        if policy == "skip":
            return LATE_THRESHOLD_SECONDS
        return max(float(policy), 1)

    def _build_wake(
        self, job: Job, due_at: float, due_count: int, now: float, *, is_skipped: bool, expires_at: float | None
    ) -> Wake:
        due_text = format_timestamp(due_at, job.schedule.zone)
        remarks = []
        if job.event_filter:
            trigger = "missing"
            summary = f"No {job.event_filter} came by {due_text}."
            remarks.append(summary)
            if lagging_sources := self._list_lagging_sources(job):
                remarks.append(f"I could not check {lagging_sources[0].name} since then, so it may have come unseen.")
        elif job.routine:
            trigger = "timer"
            summary = f"Its time has come: {due_text}."
        else:
            trigger = "timer"
            summary = f"Reminder for {due_text}: {job.text}"
        is_late = now - due_at > LATE_THRESHOLD_SECONDS or due_count > 1
        if is_late:
            remarks.append(f"Late: this was due {due_text}, {format_duration(now - due_at)} ago.")
        if due_count > 1:
            prefix = "At least " if due_count == MAX_OCCURRENCE_COUNT else ""
            remarks.append(f"{prefix}{format_count(due_count - 1, 'earlier time')} went by too.")
        payload = TimerPayload(
            job_id=job.id,
            due_at=due_at,
            first_due_at=job.due_at,
            is_late=is_late,
            missed_count=due_count - 1,
            is_skipped=is_skipped,
            expires_at=expires_at,
            taint=job.taint,
            remark=" ".join(remarks),
            reminder_text="" if job.event_filter or job.routine else job.text,
        )
        text = " ".join(dict.fromkeys([summary, *remarks]))
        return Wake(
            trigger,
            summary,
            text,
            payload,
            job.taint is not None,
            f"job:{job.id}:{due_at}",
        )
