"""A job that fired because the wall clock was ahead still fires at its real time."""

import pytest

from harken.common.home import Home
from harken.common.schedule import SECONDS_PER_DAY, Schedule
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.resident.observed_time import ObservedTime
from harken.skills.wake_rules import EventFilter
from harken.store import jobs, retention
from harken.triggers.intake import Intake
from harken.triggers.timer import Timer
from tests.support.clock import FakeClock

HOUR = 3600


class Simulation:
    def __init__(self, db, home, clock):
        self.db = db
        self.clock = clock
        self.start = clock.wall
        self.timer = Timer(
            Intake(home, db, HealthMonitor(db, lambda: None), lambda: None, Config(timezone="UTC")), list
        )

    async def add_job(self, schedule, **options):
        self.observed_time = await ObservedTime.start(self.db)
        async with self.db.write() as tx:
            return await jobs.add_job(tx, "job", schedule, "dentist", **options)

    async def shift_clock(self, seconds):
        await self.observed_time.update()
        self.clock.wall += seconds
        await self.observed_time.update()
        await self.timer.rewind(self.clock.wall)
        await self.timer.fire_due_jobs(self.clock.wall)

    async def run_for(self, seconds):
        end = self.clock.wall + seconds
        while (due := await jobs.get_next_due_time(self.db)) and due <= end:
            self.clock.advance(due - self.clock.wall)
            await self.timer.fire_due_jobs(due)
        self.clock.advance(end - self.clock.wall)

    async def list_notice_hours(self):
        return [(created - self.start) / HOUR for created in await self.db.fetch_column("SELECT created FROM notices")]


@pytest.fixture
def simulation(db, tmp_path, monkeypatch):
    return Simulation(db, Home(tmp_path), FakeClock(monkeypatch))


@pytest.mark.parametrize("awaits", [None, EventFilter(webhook="lab")])
async def test_one_time_job_fires_again_at_its_real_time(simulation, awaits):
    await simulation.add_job(Schedule("UTC", simulation.start + 5 * HOUR), event_filter=awaits)
    await simulation.shift_clock(200 * SECONDS_PER_DAY)
    await retention.prune_store(simulation.db, await simulation.observed_time.get_cutoff(SECONDS_PER_DAY))
    await simulation.shift_clock(-200 * SECONDS_PER_DAY)
    await simulation.shift_clock(0)
    await simulation.run_for(300 * SECONDS_PER_DAY)
    assert await simulation.list_notice_hours() == [4800, 5]


async def test_reminder_that_was_punctual_on_the_wrong_clock_fires_again(simulation):
    await simulation.add_job(Schedule("UTC", simulation.start + 5 * HOUR))
    await simulation.shift_clock(3 * HOUR)
    await simulation.run_for(2.5 * HOUR)
    await simulation.shift_clock(-3 * HOUR)
    await simulation.run_for(SECONDS_PER_DAY)
    assert await simulation.list_notice_hours() == [5, 5]


@pytest.mark.parametrize("schedule", [{"cron": "0 17 * * *"}, {"every": SECONDS_PER_DAY}])
@pytest.mark.parametrize("lead_days", [1, 3])
async def test_repeating_job_loses_no_occurrence(simulation, schedule, lead_days):
    await simulation.add_job(Schedule("UTC", simulation.start + 5 * HOUR, **schedule))
    await simulation.shift_clock(lead_days * SECONDS_PER_DAY)
    await simulation.shift_clock(-lead_days * SECONDS_PER_DAY)
    await simulation.run_for(4 * SECONDS_PER_DAY)
    assert await simulation.list_notice_hours() == [lead_days * 24, 5, 29, 53, 77]


@pytest.mark.parametrize("lag", [2 * HOUR, 9000 * SECONDS_PER_DAY])
async def test_clock_that_falls_behind_repeats_no_reminder(simulation, lag):
    await simulation.add_job(Schedule("UTC", simulation.start + 5 * HOUR))
    await simulation.run_for(6 * HOUR)
    await simulation.shift_clock(-lag)
    await simulation.shift_clock(lag)
    await simulation.run_for(SECONDS_PER_DAY)
    assert await simulation.list_notice_hours() == [5]


async def test_cancelled_reminder_is_not_rearmed(simulation):
    job = await simulation.add_job(Schedule("UTC", simulation.start + 5 * HOUR))
    await simulation.shift_clock(SECONDS_PER_DAY)
    async with simulation.db.write() as tx:
        await jobs.cancel_reminder(tx, job.id)
    await simulation.shift_clock(-SECONDS_PER_DAY)
    assert await jobs.get_next_due_time(simulation.db) is None
