"""A year of timers on a scripted clock, compared with due times that are computed independently from the calendar."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from harken.common.home import Home
from harken.common.schedule import SECONDS_PER_DAY, Schedule
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.skills.parser import parse_skill
from harken.store import jobs, retention
from harken.triggers import timer
from harken.triggers.intake import Intake

START = datetime(2027, 1, 1, 0, 0, 30, tzinfo=UTC).timestamp()
END = START + 365 * SECONDS_PER_DAY


class Clock:
    def __init__(self, monkeypatch):
        self.now = START
        monkeypatch.setattr(time, "time", lambda: self.now)


def generate_due_times(zone, hour, minute, weekdays=range(7)):
    """Yield one timestamp a day. An ambiguous time uses its first occurrence, and a skipped one the end of the gap."""
    for day in range(-1, 368):
        local_time = datetime(2027, 1, 1, hour, minute) + timedelta(days=day)  # noqa: DTZ001
        while (
            datetime.fromtimestamp(local_time.replace(tzinfo=zone).timestamp(), zone).replace(tzinfo=None) != local_time
        ):
            local_time += timedelta(minutes=1)
        timestamp = local_time.replace(tzinfo=zone).timestamp()
        if local_time.weekday() in weekdays and timestamp > START:
            yield timestamp


def compute_expected_firings(due_times, suspensions, allowed_delay):
    """Return the firing time and the due time of each expected firing."""
    due_by_firing_time = {}
    for due in (due for due in due_times if due <= END):
        due_by_firing_time[next((end for begin, end in suspensions if begin < due <= end), due)] = due
    return [
        (fired_at, due)
        for fired_at, due in due_by_firing_time.items()
        if fired_at - due <= allowed_delay and fired_at <= END
    ]


async def create_timer(db, tmp_path, zone, rules):
    routines = {
        name: parse_skill(
            f"---\nmetadata: {json.dumps({'harken': {'wake': [rule], 'say': name}})}\n---", Path(f"/{name}.md")
        )
        for name, rule in rules.items()
    }
    intake = Intake(Home(tmp_path), db, HealthMonitor(db, lambda: None), lambda: None, Config(timezone=zone), routines)
    async with db.write() as tx:
        await timer.reconcile_jobs(tx, routines, zone)
    return timer.Timer(intake, list)


async def list_firings(db, name):
    rows = await db.fetch_all(
        """SELECT w.created, json_extract(w.facts, '$.due'), n.body FROM notices n JOIN wakes w USING (thread)
           WHERE n.title = ? ORDER BY n.id""",
        name,
    )
    assert all(fired_at - due <= 60 or "Late" in body for fired_at, due, body in rows)
    return [(fired_at, due) for fired_at, due, _ in rows]


@pytest.mark.e2e
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"])
async def test_each_job_fires_on_schedule_for_a_year(db, tmp_path, monkeypatch, zone):
    clock = Clock(monkeypatch)
    local_zone = ZoneInfo(zone)
    generator = random.Random(zone)
    suspensions = []
    timestamp = START
    while timestamp < END - 20 * SECONDS_PER_DAY:
        begin = timestamp + generator.randrange(SECONDS_PER_DAY, 12 * SECONDS_PER_DAY)
        timestamp = begin + generator.choice([40, 1800, 3 * 3600, 9 * 3600, 3 * SECONDS_PER_DAY])
        suspensions.append((begin, timestamp))
    first_daily_time = datetime.fromtimestamp(START + SECONDS_PER_DAY, local_zone)
    cases = {
        "brief": ({"cron": "0 7 * * *"}, generate_due_times(local_zone, 7, 0), END),
        "gap": ({"cron": "15 2 * * *"}, generate_due_times(local_zone, 2, 15), END),
        "twice": ({"cron": "45 1 * * *"}, generate_due_times(local_zone, 1, 45), END),
        "strict": ({"cron": "0 9 * * 1-5", "late": "skip"}, generate_due_times(local_zone, 9, 0, range(5)), 60),
        "lenient": ({"cron": "0 12 * * *", "late": "2h"}, generate_due_times(local_zone, 12, 0), 7200),
        "hours": ({"every": "7h"}, (START + n * 7 * 3600 for n in range(1, 1300)), END),
        "days": ({"every": "1d"}, ((first_daily_time + timedelta(days=n)).timestamp() for n in range(366)), END),
    }
    timer_component = await create_timer(db, tmp_path, zone, {name: case[0] for name, case in cases.items()})
    reminders = [begin + 20 for begin, _ in suspensions]
    async with db.write() as tx:
        for due in reminders:
            await jobs.add_job(tx, str(due), Schedule(zone, due), "reminder")

    while (due := await jobs.get_next_due_time(db)) <= END:
        clock.now = next((end for begin, end in suspensions if begin < due <= end), due)
        await timer_component.fire_due_jobs(clock.now)

    for name, (_, due_times, allowed_delay) in cases.items():
        assert await list_firings(db, name) == compute_expected_firings(due_times, suspensions, allowed_delay), name
    assert await list_firings(db, "reminder") == compute_expected_firings(reminders, suspensions, END)
    assert await db.fetch_value("SELECT count(*) FROM wakes WHERE json_extract(facts, '$.skipped')") > 0

    notice_count = await db.fetch_value("SELECT count(*) FROM notices")
    await retention.prune_store(db, END - 90 * SECONDS_PER_DAY)
    assert (
        END - 90 * SECONDS_PER_DAY
        <= await db.fetch_value("SELECT min(created) FROM wakes")
        < END - 85 * SECONDS_PER_DAY
    )
    assert await db.fetch_value("SELECT count(*) FROM notices") == notice_count


async def test_clock_correction_neither_drops_nor_repeats_firings(db, tmp_path, monkeypatch):
    clock = Clock(monkeypatch)
    timer_component = await create_timer(
        db, tmp_path, "UTC", {"daily": {"cron": "0 7 * * *"}, "hourly": {"every": "1h"}}
    )

    async def run_until(end):
        while (due := await jobs.get_next_due_time(db)) <= end:
            clock.now = max(clock.now, due)
            await timer_component.fire_due_jobs(clock.now)

    await run_until(START + 8 * 3600)
    clock.now = START + 300 * SECONDS_PER_DAY
    await timer_component.fire_due_jobs(clock.now)
    clock.now = START + 6 * 3600
    await timer_component.rewind(clock.now)
    await run_until(START + 2 * SECONDS_PER_DAY)
    days = [int((fired_at - START) // SECONDS_PER_DAY) for fired_at, _ in await list_firings(db, "daily")]
    assert days == [0, 300, 1]
    # Once for each hour of the two days, and once while the clock was ahead.
    assert len(await list_firings(db, "hourly")) == 48 + 1
