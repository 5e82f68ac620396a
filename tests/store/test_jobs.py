import time

from harken.common.schedule import Schedule
from harken.security.taint import Taint
from harken.skills.wake_rules import EventFilter
from harken.store import jobs, threads, wakes
from harken.store.wake_types import TimerPayload
from harken.store.wakes import Wake


def build_schedule(delay=3600, every=None):
    return Schedule("UTC", start=int(time.time()) + delay, every=every)


async def fire_job(tx, job):
    """Store the wake of a one-time `job`, as the timer does."""
    await jobs.advance_job(tx, job, None)
    wake = Wake("timer", "summary", "", TimerPayload(job_id=job.id, due_at=job.due_at), key=f"job:{job.id}")
    await wakes.add_wake(tx, wake, await threads.create_thread(tx, "title"))


async def test_job_is_added_once_for_a_key(tx):
    schedule = build_schedule()
    taint = Taint("a mail", local_only=True)
    job = await jobs.add_job(tx, "key", schedule, "first", event_filter=EventFilter(webhook="hook"), taint=taint)
    assert (job.schedule, job.due_at, job.event_filter, job.taint) == (
        schedule,
        schedule.start,
        EventFilter(webhook="hook"),
        taint,
    )
    assert await jobs.add_job(tx, "key", build_schedule(60), "second") == job


async def test_due_jobs_are_listed_by_due_time(tx):
    last_job = await jobs.add_job(tx, "last", build_schedule(300))
    middle_job = await jobs.add_job(tx, "middle", build_schedule(200))
    first_job = await jobs.add_job(tx, "first", build_schedule(100))
    assert await jobs.list_due_jobs(tx, middle_job.due_at) == [first_job, middle_job]
    assert await jobs.get_next_due_time(tx, middle_job.due_at) == last_job.due_at


async def test_job_that_changed_since_it_was_read_is_not_advanced(tx):
    job = await jobs.add_job(tx, "key", build_schedule(every=60))
    assert await jobs.advance_job(tx, job, job.due_at + 60) is False
    assert await jobs.advance_job(tx, job, job.due_at + 120) is None
    assert (await jobs.get_reminder(tx, job.id)).due_at == job.due_at + 60


async def test_met_expectation_ends_unless_it_repeats(tx):
    single_job = await jobs.add_job(tx, "single", build_schedule(), event_filter=EventFilter(webhook="hook"))
    repeating_job = await jobs.add_job(
        tx, "repeating", build_schedule(every=60), event_filter=EventFilter(webhook="hook")
    )
    await jobs.mark_expectation_met(tx, single_job.id)
    await jobs.mark_expectation_met(tx, repeating_job.id)
    assert [job.id for job in await jobs.list_expectations(tx)] == [repeating_job.id]
    assert await jobs.advance_job(tx, repeating_job, repeating_job.due_at + 60) is True
    assert not (await jobs.get_reminder(tx, repeating_job.id)).is_met


async def test_cancelled_job_can_be_restored(tx):
    job = await jobs.add_job(tx, "key", build_schedule())
    await jobs.cancel_reminder(tx, job.id)
    assert await jobs.list_reminders(tx, 10) == []
    await jobs.restore_job(tx, job.id, job.due_at)
    assert await jobs.list_reminders(tx, 10) == [job]


async def test_early_firing_rearms_its_job_once_unless_it_was_cancelled(tx):
    job = await jobs.add_job(tx, "key", build_schedule())
    cancelled_job = await jobs.add_job(tx, "cancelled", build_schedule())
    await fire_job(tx, job)
    await fire_job(tx, cancelled_job)
    await jobs.cancel_reminder(tx, cancelled_job.id)

    (firing,) = await jobs.list_firings_after(tx, time.time())
    await jobs.rearm_job(tx, firing, time.time())

    assert await jobs.list_reminders(tx, 10) == [job]
    assert not await wakes.has_wake(tx, f"job:{job.id}")
    assert await jobs.list_firings_after(tx, time.time()) == []
