"""Ending a run, and resuming one after a crash or a failure."""

import time

from harken.common import urls
from harken.common.errors import HarkenError
from harken.common.text import sanitize_text
from harken.security.taint import is_local_only
from harken.store import Sql, heartbeats, notices, runs, source_links, steps, threads, web_requests
from harken.store.runs import IS_OPEN_SQL, OWNER_TRIGGER, SLOW_CALL_TRIGGER, Run, RunState
from harken.store.step_types import RetryStep

MAX_CRASHES = 5


async def end_run(tx: Sql, run: Run, state: RunState, outcome: str, answer: str, unreported_failure: str = "") -> None:
    """Give `run` its final `state`, `outcome` and `answer`, and end its open children, questions and approvals.

    Unless `state` is "done", ask the owner about each effect whose outcome is unknown. A background run also updates
    its routine's heartbeat. `unreported_failure` describes a failed call that the run did not report to the owner, and
    fails that heartbeat.
    """
    answer = await source_links.defang_composed_links(tx, run.thread_id, answer)
    await tx.execute(
        """UPDATE runs SET state = ?, outcome = ?, answer = ?, generation = generation + 1, waits_for = NULL,
           changed = ? WHERE id = ?""",
        state,
        outcome,
        sanitize_text(answer),
        time.time(),
        run.id,
    )
    await web_requests.delete_requests(tx, run.id)
    for child in await runs.list_child_runs(tx, run.id):
        if child.is_open and child.trigger == OWNER_TRIGGER:
            await end_run(tx, child, state, outcome, answer)
        elif child.is_open:
            await end_run(tx, child, "cancelled", "cancelled", "The run that it was delegated by has ended.")
    if run.parent_id and run.state == "waiting":
        parent = await runs.get_run(tx, run.parent_id)
        if parent.state == "waiting":
            await runs.requeue_run(tx, parent.id)
    if state != "done":
        for intent in await steps.list_unfinished_intents(tx, run.id):
            await report_unknown_effect(tx, run, intent.call_key or "", intent.summary)
    await tx.execute(
        f"""UPDATE notices SET open = 0 WHERE (run = ? OR id = ?) AND kind IN ('question', 'approval')
            AND coalesce(key, '') NOT LIKE 'unknown:%'
            AND id NOT IN (SELECT waits_for FROM runs WHERE {IS_OPEN_SQL} AND waits_for IS NOT NULL)""",
        run.id,
        run.awaited_notice_id,
    )
    if run.is_background and run.routine and not run.parent_id and state != "cancelled":
        thread = await threads.get_thread(tx, run.thread_id)
        cause = await source_links.defang_composed_links(tx, run.thread_id, unreported_failure) or answer
        if is_local_only(thread.taint):  # Omit the cause, because a reply to the failure notice could reach any model.
            reason = f"it failed, and `harken why {run.id}` says how"
        else:
            reason = urls.shorten_line(cause, 400)
        is_healthy = state == "done" and not unreported_failure
        await _record_routine_heartbeat(tx, run, run.routine, is_healthy, outcome if is_healthy else reason)


async def _record_routine_heartbeat(tx: Sql, run: Run, routine: str, is_healthy: bool, description: str) -> None:
    """Record the result of `run` in the heartbeat of `routine`.

    A failure is reported once, so its notice and that of the recovery list every run that failed during it.
    """
    name = heartbeats.format_routine_name(routine)
    previous_heartbeat = await heartbeats.find_heartbeat(tx, name)
    stored_run = await runs.get_run(tx, run.id)
    failed_ids = [run.id] if stored_run.state == "failed" else []
    if previous_heartbeat and previous_heartbeat.state == "failed":
        failed_ids = await tx.fetch_column(
            "SELECT id FROM runs WHERE routine = ? AND state = 'failed' AND changed >= ? - 1 ORDER BY id",
            routine,
            previous_heartbeat.since,
        )
    remediation = ""
    if failed_ids:
        id_list = ", ".join(map(str, failed_ids[:20]))
        if len(failed_ids) > 20:
            id_list += f" and {len(failed_ids) - 20} more"
        remediation = f"Failed runs: {id_list}. `harken retry {failed_ids[0]}` lets one go on from its last step."
    detail = f"Run {run.id}: {description.rstrip('.')}."
    if is_healthy:
        await heartbeats.record_heartbeat(tx, name, "ok", f"{detail} {remediation}".strip())
    else:
        await heartbeats.record_heartbeat(tx, name, "failed", detail, remediation)
    await heartbeats.report_health_changes(tx)


async def report_unknown_effect(tx: Sql, run: Run, call_key: str, summary: str) -> None:
    """Ask the owner, once for each `call_key`, whether the interrupted call in `summary` took effect."""
    await notices.add_notice(
        tx,
        "question",
        f"Did this happen? {summary}",
        f"Run {run.id} was interrupted during this step, so I cannot tell whether it took effect:\n{summary}\n"
        "I will not repeat it unasked. Please check, and reply if you want me to try again.",
        key=f"unknown:{call_key}",
        thread_id=run.thread_id,
        run_id=run.id,
    )


async def recover_runs(tx: Sql, *, has_crashed: bool) -> None:
    """Requeue the running runs after the worker has exited.

    With `has_crashed`, count a crash against each top-level run, and fail one that reaches MAX_CRASHES in a row.
    """
    for run in await runs.list_runs_in_state(tx, "running"):
        if not await runs.is_current_claim(tx, run):  # This loop has just ended it together with its parent.
            continue
        counts_as_crash = has_crashed and not run.parent_id
        if counts_as_crash and run.crash_count + 1 >= MAX_CRASHES:
            reason = f"The worker died {MAX_CRASHES} times in a row on this run, so it was set aside."
            await end_run(tx, run, "failed", "failed", reason)
        else:
            await runs.requeue_run(tx, run.id, added_crashes=int(counts_as_crash))


async def has_crashed_run(db: Sql) -> bool:
    """Return whether an open run has seen a worker crash since its last progress."""
    return bool(await db.fetch_value(f"SELECT 1 FROM runs WHERE {IS_OPEN_SQL} AND crashes > 0"))


async def retry_run(tx: Sql, run: Run) -> None:
    """Requeue a failed or cancelled `run`, so that it continues from its last step with its counters reset.

    Raise HarkenError if it is in another state, is a child or a slow call, or has been pruned.
    """
    if run.parent_id:
        raise HarkenError(f"Run {run.id} is part of run {run.parent_id}.", f"Run `harken retry {run.parent_id}`.")
    if run.trigger == SLOW_CALL_TRIGGER:
        raise HarkenError(
            f"Run {run.id} is a background call of another run, so it cannot be retried.",
            f"Repeat the request in thread {run.thread_id}.",
        )
    if run.state not in ("failed", "cancelled"):
        raise HarkenError(f"Run {run.id} is {run.state}.", "Only a failed or cancelled run can be tried again.")
    if not await tx.fetch_value("SELECT 1 FROM wakes WHERE run = ?", run.id):
        raise HarkenError(f"Run {run.id} is past its retention period, so its steps have been deleted.")
    await tx.execute(
        """UPDATE runs SET crashes = 0, attempts = 0, worked = 0, outcome = NULL, answer = NULL, told = ?
           WHERE id = ?""",
        run.is_background,
        run.id,
    )
    if await tx.fetch_value("SELECT 1 FROM steps WHERE run = ?", run.id):
        await steps.append_step(tx, run.id, RetryStep())
    await runs.requeue_run(tx, run.id)
