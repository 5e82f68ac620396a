"""Store the outcome of an attempt at a run."""

import asyncio
import logging

from harken.agent.limits import BudgetExceededError
from harken.common.backoff import compute_backoff
from harken.common.errors import HarkenError, describe_error
from harken.config import MAIN_MODEL_TABLE
from harken.models.model import InvalidReplyError, ModelUnavailableError
from harken.operations.operation import Context
from harken.store import model_outage, notices, run_lifecycle, runs
from harken.store.journal import Journal
from harken.store.step_types import RunFailureStep
from harken.triggers.triage_rules import report_blocked_alerts
from harken.worker.completion import find_unresolved_call
from harken.worker.turn_recording import record_turns

log = logging.getLogger(__name__)

MAX_INVALID_REPLIES = 3
MAX_ISOLATED_FAILURES = 5  # Failed attempts of one run, while the model requests of other runs succeed.


async def end_run(
    journal: Journal, state: runs.RunState, outcome: str, answer: str, unreported_failure: str = ""
) -> None:
    """Store the run's elapsed time, and end it with `state`, `outcome` and `answer`, in one transaction.

    `unreported_failure` describes a failed call of which the owner has not been notified.
    """
    async with journal.write() as tx:
        await runs.record_progress(tx, journal.run.id, journal.elapsed_seconds)
        await run_lifecycle.end_run(tx, journal.run, state, outcome, answer, unreported_failure)


async def suspend_run(journal: Journal, notice_id: int) -> None:
    """Store that the run waits for the owner's answer to the notice `notice_id`."""
    async with journal.write() as tx:
        await runs.record_progress(tx, journal.run.id, journal.elapsed_seconds)
        await runs.suspend_run(tx, journal.run.id, notice_id)
        await report_blocked_alerts(tx, journal.run.id)


async def record_success(context: Context, answer: str) -> None:
    """End the run as done with `answer`. Its outcome is incomplete if a call is unresolved.

    The turns of an owner's request are stored in memory, unless the run is local-only.
    """
    journal = context.journal
    unresolved_call = find_unresolved_call(context)
    if not journal.run.is_background:
        if context.wakes[-1].trigger == runs.OWNER_TRIGGER and not context.is_local_only:
            await record_turns(context, answer)
        await end_run(journal, "done", runs.INCOMPLETE_OUTCOME if unresolved_call else "answered", answer)
        return
    has_notified = bool(await notices.count_run_messages(journal.db, journal.run.id))
    if unresolved_call is None:
        await end_run(journal, "done", "notified" if has_notified else "quiet", answer)
        return
    unreported_failure = str(unresolved_call) if unresolved_call.is_error and not has_notified else ""
    await end_run(journal, "done", runs.INCOMPLETE_OUTCOME, answer, unreported_failure)


async def record_failure(journal: Journal, error: Exception) -> None:
    """End the run as failed with `error`. A transient InvalidReplyError requeues it while attempts remain."""
    if isinstance(error, InvalidReplyError) and error.is_transient and journal.attempt_count + 1 < MAX_INVALID_REPLIES:
        async with journal.write() as tx:
            await runs.requeue_run(tx, journal.run.id, added_attempts=1)
        return
    if not isinstance(error, HarkenError):
        log.error("Run %s failed", journal.run.id, exc_info=error)
    error_code = error.code if isinstance(error, HarkenError) else type(error).__name__
    journal.defer_step(RunFailureStep(error_code=error_code))
    outcome = "over budget" if isinstance(error, BudgetExceededError) else "failed"
    await end_run(journal, "failed", outcome, describe_error(error))


async def handle_model_outage(journal: Journal, error: ModelUnavailableError, tables: list[str]) -> None:
    """Requeue or fail a run after all models in `tables` were unavailable, the last one with `error`.

    If they include the main model, record an outage, which defers all runs. Otherwise only this run backs off, or fails
    if `error` is permanent. It also fails after MAX_ISOLATED_FAILURES transient failures of its own.
    """
    is_last_attempt = journal.attempt_count + 1 >= MAX_ISOLATED_FAILURES
    if MAIN_MODEL_TABLE not in tables:
        if not error.is_transient or is_last_attempt:
            await record_failure(journal, InvalidReplyError(f"[{tables[0]}]: {error.cause}"))
            return
        backoff_seconds = compute_backoff(journal.attempt_count + 1, 1, 2, model_outage.MAX_TRANSIENT_BACKOFF_SECONDS)
        await asyncio.sleep(min(error.retry_after or backoff_seconds, model_outage.MAX_TRANSIENT_BACKOFF_SECONDS))
    elif is_last_attempt and error.is_transient and await model_outage.get_outage(journal.db) is None:
        await record_failure(journal, InvalidReplyError(error.cause))
        return
    async with journal.write() as tx:
        if MAIN_MODEL_TABLE in tables:
            log.warning("Run %s is deferred until the model is available: %s", journal.run.id, error.cause)
            await model_outage.record_failure(
                tx, error.cause, error.remediation, is_transient=error.is_transient, retry_after=error.retry_after
            )
        await runs.requeue_run(tx, journal.run.id, added_attempts=1)
