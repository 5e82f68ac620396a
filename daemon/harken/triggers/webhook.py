"""Wakes by name, from `harken wake NAME` or over HTTP."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from harken.common.errors import HarkenError, describe_error
from harken.common.schedule import format_timestamp
from harken.common.text import format_count, sanitize_text, truncate_line
from harken.rpc import wake_spool
from harken.rpc.wake_spool import SpooledCall
from harken.security.taint import Taint
from harken.store import Sql, deliveries, heartbeats, jobs, notices
from harken.store.wake_types import WebhookPayload
from harken.store.wakes import Wake
from harken.triggers.intake import Intake
from harken.triggers.timer import LATE_THRESHOLD_SECONDS
from harken.triggers.watch import Watch

KEY_NAMESPACE = "harken wake"  # The keys of delivered calls are stored under this name, like those of a surface.
MAX_REPORTED_LINES = 20


def _find_watches(intake: Intake, name: str) -> list[Watch]:
    return [watch for watch in intake.watches if (watch.event_filter.webhook or "").casefold() == name.casefold()]


def _require_watches(intake: Intake, name: str) -> list[Watch]:
    if watches := _find_watches(intake, name):
        return watches
    raise HarkenError(f"Nothing listens for the webhook {name!r:.100}.", "A skill does so with `webhook: NAME`.")


def _build_wake(name: str, text: str, key: str) -> Wake:
    summary = f"The webhook {name} was called."
    # The calling script may forward text from any source.
    payload = WebhookPayload(name=name, text=text, taint=Taint(f"the webhook {name}"))
    return Wake(
        "webhook",
        summary,
        f"{summary}\n\n{text}".strip(),
        payload,
        bool(text),
        f"webhook:{name.casefold()}:{key}" if key else None,
    )


async def receive(intake: Intake, name: str, text: str, key: str = "") -> int:
    """Submit a call with `text` to every watch of the webhook `name`, and return their count.

    Calls with the same non-empty `key` wake a routine once. Raise HarkenError if nothing listens for `name`.
    """
    watches = _require_watches(intake, name)
    wake = _build_wake(name, text, key)
    await intake.commit_wakes([(watch, wake) for watch in watches])
    return len(watches)


async def receive_once(intake: Intake, name: str, text: str, key: str) -> int:
    """Like `receive`, and also store `key`, so that a spooled copy of the call meets no expectation again."""
    watches = _require_watches(intake, name)
    async with intake.write_transaction() as tx:
        if await _claim_key(tx, key):
            for watch in watches:
                await intake.submit_wake(tx, watch, _build_wake(name, text, key))
    return len(watches)


async def _claim_key(tx: Sql, key: str) -> bool:
    """Store `key`, and return whether it is new."""
    if await deliveries.has_inbound_message(tx, KEY_NAMESPACE, key):
        return False
    await deliveries.record_inbound_message(tx, KEY_NAMESPACE, key, "")
    return True


async def deliver_spooled_calls(intake: Intake) -> None:
    """Deliver the spooled calls in order, in one transaction, and then delete their files."""
    paths = wake_spool.list_call_files(intake.home)
    if not paths:
        return
    report_lines: list[str] = []
    unmatched_counts = Counter[str]()
    async with intake.write_transaction() as tx:
        for path in paths:
            try:
                call = wake_spool.read_call(path)
            except FileNotFoundError:  # A concurrent request has delivered it.
                continue
            except (OSError, ValueError) as error:
                if await _claim_key(tx, path.name):
                    reason = describe_error(error)
                    report_lines.append(f"The call in {path.name} is unreadable, and was discarded: {reason}")
                continue
            if not await _claim_key(tx, call.key):
                continue
            call = replace(call, name=sanitize_text(call.name))
            if not _find_watches(intake, call.name):
                unmatched_counts[call.name] += 1
            report_lines += await _deliver_call(tx, intake, call)
        for name, call_count in unmatched_counts.items():
            count_text = format_count(call_count, "call")
            report_lines.append(
                f"Nothing listens for the webhook {truncate_line(name, 100)!r}: {count_text} discarded."
            )
        await _report_errors(tx, report_lines)
    for path in paths:
        with suppress(OSError):  # Its stored key keeps a file that remains from being delivered again.
            path.unlink()


async def _deliver_call(tx: Sql, intake: Intake, call: SpooledCall) -> list[str]:
    """Submit `call` to its watches. Return a line for each deadline that had passed before it was made."""
    zone = intake.config.timezone
    called_at = format_timestamp(call.called_at, zone)
    wake = _build_wake(call.name, call.text, call.key)
    if time.time() - call.called_at > LATE_THRESHOLD_SECONDS:
        remark = f"Late: it was called {called_at}, while Harken was not running."
        wake = replace(wake, text=f"{remark} {wake.text}", payload=replace(wake.payload, remark=remark))
    report_lines = []
    for watch in _find_watches(intake, call.name):
        if watch.job_id is None:
            await intake.submit_wake(tx, watch, wake)
        elif missed_deadline := await _meet_expectation(tx, watch.job_id, call.called_at):
            deadline = format_timestamp(missed_deadline, zone)
            report_lines.append(f"The webhook {call.name} was expected by {deadline}, and was called {called_at}.")
    return report_lines


async def _meet_expectation(tx: Sql, job_id: int, called_at: float) -> float | None:
    """Meet the period of job `job_id` that contains `called_at`. Return an earlier deadline that was missed.

    A repeating job is left due at its first unmet deadline, so the timer still reports the periods after the call.
    """
    job = next((job for job in await jobs.list_expectations(tx) if job.id == job_id), None)
    if job is None or job.due_at is None:
        return None
    schedule = job.schedule
    first_unmet_deadline = schedule.find_next_due(job.due_at) if job.is_met else job.due_at
    is_late = first_unmet_deadline is not None and first_unmet_deadline < called_at
    period_end = schedule.find_next_due(called_at) if schedule.is_recurring else None
    if period_end is None:
        await jobs.mark_expectation_met(tx, job.id)
    elif period_end > time.time():
        await jobs.advance_job(tx, job, max(period_end, job.due_at))
        await jobs.mark_expectation_met(tx, job.id)
    elif period_end >= job.due_at:
        await jobs.advance_job(tx, job, schedule.find_next_due(period_end))
    if job.routine:
        await heartbeats.sync_routine_due_time(tx, job.routine)
    return first_unmet_deadline if is_late else None


async def _report_errors(tx: Sql, lines: list[str]) -> None:
    if not lines:
        return
    omitted_count = len(lines) - MAX_REPORTED_LINES
    if omitted_count > 0:
        lines = [*lines[:MAX_REPORTED_LINES], f"And {omitted_count:,} more."]
    await notices.add_notice(tx, "message", "Calls of `harken wake` while Harken was not running", "\n".join(lines))
