import sqlite3

import pytest

from harken.security.taint import Taint
from harken.store import flags, model_outage, notices, precheck_queue, run_lifecycle, runs, steps, threads, wakes
from harken.store.step_types import IntentStep, RetryStep
from harken.store.wake_types import FilePayload
from harken.store.wakes import Wake


async def queue_routine_run(tx, routine, trigger="files"):
    return await runs.enqueue_run(tx, await threads.create_thread(tx, routine, routine), trigger, routine)


async def claim_all(tx, *, background=True):
    """Claim runs until none is left, and return their ids."""
    run_ids = []
    while run := await runs.claim_next_run(tx, include_background=background):
        run_ids.append(run.id)
    return run_ids


async def test_claim_order_is_owner_then_triage_then_one_run_for_each_routine(tx):
    first_run = await queue_routine_run(tx, "a")
    await queue_routine_run(tx, "a")
    triage_run = await queue_routine_run(tx, "b", runs.TRIAGE_TRIGGER)
    owner_run = await wakes.enqueue_owner_message(tx, "hello")
    assert await claim_all(tx) == [owner_run.id, triage_run.id, first_run.id]


async def test_foreground_claim_skips_background_runs(tx):
    await queue_routine_run(tx, "a")
    owner_run = await wakes.enqueue_owner_message(tx, "hello")
    assert await claim_all(tx, background=False) == [owner_run.id]


async def test_nothing_is_claimed_while_paused_or_during_an_outage(tx):
    run = await wakes.enqueue_owner_message(tx, "hello")
    await flags.PAUSED.put(tx, True)
    assert await claim_all(tx) == []
    await flags.PAUSED.clear(tx)
    await model_outage.record_failure(tx, "rate limit", "", is_transient=True, retry_after=600)
    await model_outage.clear_backoff(tx)
    assert await claim_all(tx) == []
    await model_outage.clear_backoff(tx, ignore_retry_after=True)
    assert await claim_all(tx) == [run.id]


async def test_run_fails_after_the_maximum_number_of_crashes(tx):
    await wakes.enqueue_owner_message(tx, "hello")
    states = []
    for _ in range(run_lifecycle.MAX_CRASHES):
        run = await runs.claim_next_run(tx, include_background=True)
        await run_lifecycle.recover_runs(tx, has_crashed=True)
        assert not await runs.is_current_claim(tx, run)
        states.append((await runs.get_run(tx, run.id)).state)
    assert states == ["queued"] * (run_lifecycle.MAX_CRASHES - 1) + ["failed"]


async def test_failed_run_asks_once_about_an_unfinished_effect_and_can_be_retried(tx):
    await wakes.enqueue_owner_message(tx, "hello")
    run = await runs.claim_next_run(tx, include_background=True)
    await steps.append_step(
        tx, run.id, IntentStep(call_key="1.0", operation="send_mail", summary="s", is_repeatable=False)
    )
    await run_lifecycle.end_run(tx, run, "failed", "failed", "")
    await run_lifecycle.retry_run(tx, await runs.get_run(tx, run.id))
    assert isinstance((await steps.list_run_steps(tx, run.id))[-1], RetryStep)
    await run_lifecycle.end_run(tx, await runs.claim_next_run(tx, include_background=True), "failed", "failed", "")
    assert [(notice.key, notice.is_open) for notice in await notices.list_recent_notices(tx, 10)] == [
        ("unknown:1.0", True)
    ]


async def test_run_does_not_wait_for_a_closed_notice(tx):
    run = await wakes.enqueue_owner_message(tx, "hello")
    notice = await notices.add_notice(tx, "question", "title", "body")
    await notices.close_notice(tx, notice.id, "answer")
    await runs.suspend_run(tx, run.id, notice.id)
    assert (await runs.get_run(tx, run.id)).state == "queued"


async def test_wake_key_is_stored_once(tx):
    thread_id = await threads.create_thread(tx, "title")
    wake = Wake("files", "a.txt", "", FilePayload(path="/a.txt"), key="file:1")
    assert not await wakes.has_wake(tx, wake.key)
    await wakes.add_wake(tx, wake, thread_id)
    assert await wakes.has_wake(tx, wake.key)
    with pytest.raises(sqlite3.IntegrityError):
        await wakes.add_wake(tx, wake, thread_id)


async def test_wakes_without_a_key_are_never_duplicates(tx):
    run = await wakes.enqueue_owner_message(tx, "again")
    await wakes.enqueue_owner_message(tx, "again", run.thread_id)
    assert not await wakes.has_wake(tx, None)
    assert len(await wakes.list_thread_wakes(tx, run.thread_id)) == 2


async def test_untrusted_wake_taints_its_thread(tx):
    thread_id = await threads.create_thread(tx, "title")
    taint = Taint("/a.txt", local_only=True)
    await wakes.add_wake(
        tx, Wake("files", "a.txt", "", FilePayload(path="/a.txt", taint=taint), is_untrusted=True), thread_id
    )
    assert (await threads.get_thread(tx, thread_id)).taint == taint


async def test_precheck_queue_drops_duplicate_keys_and_collapses_timers(tx):
    file_wake = Wake("files", "a.txt", "", FilePayload(path="/a.txt"), key="file:1")
    for wake in (file_wake, file_wake, Wake("timer", "08:00", key="timer:1"), Wake("timer", "09:00", key="timer:2")):
        await precheck_queue.enqueue_wake(tx, "routine", wake)
    queued_wakes = list((await precheck_queue.get_oldest_wakes(tx, "routine")).values())
    assert [wake.key for wake in queued_wakes] == ["file:1", "timer:2"]
    assert queued_wakes[0] == file_wake


async def test_wakes_are_batched_once_enough_runs_are_queued(tx):
    await queue_routine_run(tx, "a")
    assert await runs.find_joinable_run(tx, "a", "files", 2, 1) is None
    run = await queue_routine_run(tx, "a")
    assert await runs.find_joinable_run(tx, "a", "files", 2, 1) == run
    await wakes.add_wake(tx, Wake("files", "a.txt"), run.thread_id, run.id)
    assert await runs.find_joinable_run(tx, "a", "files", 2, 1) is None
