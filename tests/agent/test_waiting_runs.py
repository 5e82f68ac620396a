"""Status reports, wake batching and triage rules while runs wait for the budget or an approval."""

import pytest

from harken.store import notices, runs, threads, wakes
from tests.support.dovecot import build_mail
from tests.support.model import ErrorResponse, call, call_operation
from tests.support.notices import list_notices_by_key


def test_exhausted_budget_fails_status_until_it_is_raised(harken, model):
    harken.configure("[budget]\ntokens = 100")
    assert harken.start().ask("Hello")["state"] == "done"
    heartbeat = harken.find_heartbeat("budget")
    assert heartbeat["state"] == "failed"
    assert "100 tokens" in heartbeat["detail"]
    assert heartbeat["detail"] in " ".join(harken.run_cli("status", exit_code=1).stdout.split())
    assert harken.call("overview")["unwell"] == 1
    harken.configure("[budget]\ntokens = 1000")
    harken.wait_until(lambda: harken.call("status")["state"] == "ok")


def test_started_timer_run_over_budget_absorbs_later_due_times(harken, model):
    harken.configure('[budget.routines."pulse"]\ntokens = 1')
    model.queue_responses(call_operation("list_reminders"))
    harken.start().write_skill("pulse", wake={"every": "1s"})
    harken.wait_until(lambda: harken.list_runs() and harken.list_runs()[0]["state"] == "waiting")
    wake_count_query = "SELECT count(*) FROM wakes WHERE run = 1"
    initial_count = harken.execute_sql(wake_count_query)[0][0]
    harken.wait_until(lambda: harken.execute_sql(wake_count_query)[0][0] >= initial_count + 2)
    assert [run["id"] for run in harken.list_runs() if run["state"] == "waiting"] == [1]
    assert harken.find_heartbeat("budget:pulse")["state"] == "failed"
    (notice,) = list_notices_by_key(harken, "budget:")
    detail = harken.find_heartbeat("routine:pulse")["detail"]
    assert f"notice {notice['id']}" in detail
    assert "budget" in detail


async def test_timer_run_queued_before_the_wait_is_merged(db):
    async with db.write() as tx:
        notice = await notices.add_notice(tx, "health", "Budget", "It is used up.")
        for _ in range(2):
            run = await runs.enqueue_run(tx, await threads.create_thread(tx, "pulse"), runs.TIMER_TRIGGER, "pulse")
            await wakes.add_wake(tx, wakes.Wake(runs.TIMER_TRIGGER, "It is time."), run.thread_id, run.id)
        await runs.suspend_run(tx, 1, notice.id)
        await runs.suspend_run(tx, 2, notice.id)
    assert [run.id for run in await runs.list_open_runs(db)] == [1]
    assert len(await wakes.list_run_wakes(db, 1)) == 2


def test_routine_heartbeat_names_the_pending_approval(harken, model):
    model.queue_responses(call("write_file", path="~/elsewhere.txt", content="x"))
    harken.start().write_skill("writer", wake={"webhook": "write"})
    harken.call("wake", name="write")
    (run,) = harken.wait_for_runs()
    notice_reference = f"notice {run['waits_for']}"
    detail = harken.find_heartbeat("routine:writer")["detail"]
    assert notice_reference in detail
    assert "approval" in detail
    assert notice_reference in str(harken.run_cli_json("routines"))
    harken.run_cli("stop", 1)
    assert notice_reference not in harken.find_heartbeat("routine:writer")["detail"]


@pytest.mark.parametrize("cause", ["budget", "model down"])
def test_triage_rules_report_urgent_mail_without_the_model(harken, model, dovecot, cause):
    harken.configure(f"{dovecot.table()}\n[budget]\ntokens = {100 if cause == 'budget' else 100_000}")
    harken.start().ask("Hello")
    harken.run_cli("skills", "add", "inbox-triage", "--enable", "--yes")
    harken.wait_for_heartbeat("mail")
    harken.wait_for_heartbeat("routine:inbox-triage")
    if cause == "model down":
        model.script = lambda request: ErrorResponse(401)
    dovecot.deliver(build_mail("Suspicious payment on your card", "Was it you?"))
    harken.wait_for_notice("Suspicious payment", "message")
    dovecot.deliver(build_mail("Holiday pictures", "They are lovely."))
    dovecot.deliver(build_mail("Keys", "Can you bring them tonight?"))
    harken.wait_for_notice("Keys", "message")
    assert [notice["urgency"] for notice in list_notices_by_key(harken, "triage:")] == ["urgent"] * 2

    model.script = lambda request: '{"reason": "It cannot wait.", "category": "urgent"}'
    harken.configure(dovecot.table())
    harken.run_cli("resume")
    harken.wait_until(lambda: all(row["category"] for row in harken.run_cli_json("triage")))
    for subject in ("Suspicious payment", "Holiday pictures", "Keys"):
        assert len(harken.list_notices("message", subject)) == 1, subject
