"""Which notices with a repeated text are suppressed."""

import time

import pytest

from harken.config import Config
from harken.store import notice_policy, notices, runs, threads, wakes
from harken.store.wake_types import deserialize_payload
from harken.store.wakes import Wake
from tests.support.model import call
from tests.surfaces.test_ntfy import wait_for_empty_outbox

CONFIG = Config(timezone="UTC", notices={"quiet": "none"})


async def simulate_run(db, text, trigger="timer", routine="pump", payload=None, is_delegated=False):
    """Store a finished run that notifies `text`, or nothing if it is None. Return whether the notice is pushed."""
    async with db.write() as tx:
        thread_id = await threads.create_thread(tx, routine, routine)
        run = await runs.enqueue_run(tx, thread_id, trigger, routine)
        wake_payload = deserialize_payload(trigger, {"job": 1} if payload is None else payload)
        await wakes.add_wake(tx, Wake(trigger, "Event", payload=wake_payload), thread_id, run.id)
        await tx.execute("UPDATE runs SET state = 'done'")
        if text is None:
            return None
        if is_delegated:
            run = await runs.create_child_run(tx, run, f"call-{run.id}", thread_id)
        notice = await notices.add_notice(tx, "message", text, text, thread_id=thread_id, run_id=run.id)
        await notice_policy.screen_notices(tx, CONFIG)
        return not await tx.fetch_value("SELECT 1 FROM holds WHERE notice = ?", notice.id)


@pytest.mark.parametrize("is_delegated", [False, True])
async def test_timer_routine_is_held_only_while_its_report_is_unchanged(db, is_delegated):
    reports = ["dry", "dry", "dry", "wet", "dry", "dry", None, "dry"]
    pushes = [await simulate_run(db, text, is_delegated=is_delegated) for text in reports]
    assert pushes == [True, False, False, True, True, False, None, True]


@pytest.mark.parametrize("trigger", ["files", "mail", "webhook", "feed", "page", "missing"])
async def test_model_notice_about_new_event_is_pushed(db, trigger):
    assert [await simulate_run(db, "Arrived", trigger) for _ in range(2)] == [True, True]


async def test_other_routine_and_manual_run_are_pushed(db):
    assert await simulate_run(db, "dry")
    assert await simulate_run(db, "dry", routine="well")
    assert not await simulate_run(db, "dry")
    assert await simulate_run(db, "dry", payload={})


def test_say_and_workflow_repeat_but_model_does_not(harken, model, scripted_ntfy):
    harken.configure(scripted_ntfy.table)
    harken.write_skill("gate", wake={"webhook": "gate"}, say="Gate: {text}")
    harken.write_skill("pump", wake={"every": "1h"})
    workflow = harken.write_skill("stretch", wake={"every": "1h"})
    steps = '"steps": [{"id": "tell", "call": {"notify": {"title": "Stretch", "body": "Now"}}}], "wake"'
    workflow.write_text(workflow.read_text().replace('"wake"', steps))
    model.queue_responses(call("notify", title="Pump is dry", body="Still."))
    harken.start()
    for round_number in (1, 2):
        harken.call("wake", name="gate", text="open")
        wait_for_empty_outbox(harken)
        harken.stop()
        harken.execute_sql(
            "UPDATE jobs SET due = ?1, schedule = json_set(schedule, '$.start', ?1)", int(time.time()) - 1
        )
        harken.start().wait_for_runs(2 * round_number)
    wait_for_empty_outbox(harken)
    assert sorted(scripted_ntfy.list_titles()) == ["Gate: open", "Gate: open", "Pump is dry", "Stretch", "Stretch"]
