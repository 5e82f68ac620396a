"""Plain reminders: a fixed text at a time. No model runs when one fires."""

import time

from harken.common.errors import HarkenError
from harken.common.schedule import DEFAULT_HOUR, Schedule
from harken.operations.access_rules import LOCAL_ONLY_MESSAGE
from harken.operations.operation import Action, Context, Result, Risk, UndoContext, operation
from harken.operations.provenance import sanitize_links
from harken.operations.time_arguments import parse_period_argument
from harken.operations.undo_records import CancelledJobRecord, JobRecord
from harken.security.targets import NamedTarget
from harken.skills.wake_rules import EventFilter
from harken.store import jobs
from harken.store.grants import GrantScope
from harken.store.result_details import ChangeType, ListedItem, ReminderListing, build_changes

MAX_UNATTENDED_REMINDERS = 5
MAX_PENDING_PER_ROUTINE = 100


def parse_schedule_argument(context: Context, when: str, default_hour: int) -> Schedule:
    """Parse `when` relative to the current time, with `default_hour` for a date without a time."""
    from harken.common.time_parser.parser import parse_schedule  # Compiling the grammar would slow every worker start.

    return parse_schedule(when, context.config.timezone, time.time(), default_hour)


async def assess_new_job(context: Context, summary: str, when: str, text: str, default_hour: int) -> Action:
    """Return the action for creating a reminder or an expectation with `text` at `when`.

    It is safe unattended unless it recurs, or MAX_UNATTENDED_REMINDERS or MAX_PENDING_PER_ROUTINE is reached.
    """
    key = context.effects.build_idempotency_key(when, text)
    routine_name = context.journal.run.routine
    created_jobs = await jobs.list_run_jobs(context.journal.db, context.root_run.id)
    stored_schedule = next((job.schedule for job in created_jobs if job.key == key), None)
    schedule = stored_schedule or parse_schedule_argument(context, when, default_hour)
    is_recurring = schedule.is_recurring
    reason = "it repeats" if is_recurring else ""
    if sum(job.key != key for job in created_jobs) >= MAX_UNATTENDED_REMINDERS:
        reason = f"it has set {MAX_UNATTENDED_REMINDERS} reminders already"
    elif (
        routine_name and await jobs.count_pending_reminders(context.journal.db, routine_name) >= MAX_PENDING_PER_ROUTINE
    ):
        reason = f"{MAX_PENDING_PER_ROUTINE} of its reminders are pending already"
    return Action(
        Risk.WRITE,
        summary,
        text,
        targets=(NamedTarget("reminders"),),
        grant_scope=None if is_recurring else GrantScope("exactly", ("reminders",)),
        reason=reason,
        is_safe_unattended=not reason,
    )


async def add_job(
    context: Context, when: str, text: str, default_hour: int, event_filter: EventFilter | None = None
) -> Result:
    """Store a reminder or, with `event_filter`, an expectation, and return its receipt.

    A second call in the run with the same `when` and `text` returns the existing job.
    """
    if not text.strip():
        raise HarkenError("There is no text to say.")
    journal = context.journal
    key = context.effects.build_idempotency_key(when, text)
    job = await jobs.find_job(journal.db, key)
    if job is None:
        schedule = parse_schedule_argument(context, when, default_hour)
        text = await sanitize_links(context, text)
        async with journal.write() as tx:
            job = await jobs.add_job(
                tx, key, schedule, text, event_filter=event_filter, run_id=context.root_run.id, taint=journal.taint
            )
            await context.effects.record(tx, JobRecord(job.id))
    change_type = ChangeType.EXPECTATION if job.event_filter else ChangeType.REMINDER
    return Result(job.receipt, receipt=job.receipt, details=build_changes(change_type))


async def undo_add_job(undo_context: UndoContext) -> None:
    """Cancel the job that `add_job` stored. Raise HarkenError if it has already fired or been cancelled."""
    async with undo_context.db.write() as tx:
        record = undo_context.effect.load_record(JobRecord)
        job = await jobs.cancel_reminder(tx, record.job_id)
        if job.due_at is None:
            raise HarkenError("It has fired, or was cancelled, already.")


async def _assess_schedule_reminder(context: Context, when: str, text: str) -> Action:
    return await assess_new_job(context, f"Set a reminder, {when}", when, text, DEFAULT_HOUR)


@operation(
    _assess_schedule_reminder,
    name="schedule",
    capability="reminders",
    scope="local",
    is_native_tool=True,
    undo=undo_add_job,
    is_verified_by_receipt=True,
)
async def schedule_reminder(context: Context, when: str, text: str) -> Result:
    """Set a reminder. `when` is the time in the owner's words, such as "in 20 minutes", "friday at noon" or
    "every monday at 9am", or an ISO 8601 time or an RRULE. `text` is what to remind of."""
    return await add_job(context, when, text, DEFAULT_HOUR)


@operation(name="list_reminders", capability="reminders", scope="local")
async def list_reminders(context: Context, when: str = "") -> Result:
    """List the reminders and expectations that are pending. `when` narrows that to a day or a period, in
    English or ISO 8601."""
    pending_jobs = [job for job in await jobs.list_reminders(context.journal.db, 1000) if context.can_read(job.taint)]
    if when.strip():
        start, end = (boundary.timestamp() - 1 for boundary in parse_period_argument(context, when))
        pending_jobs = [
            job for job in pending_jobs if start < (job.schedule.find_next_due(start) or job.due_at or 0) <= end
        ]
    lines = [job.receipt for job in pending_jobs]
    taint = next((job.taint for job in pending_jobs if job.taint), None)
    details = ReminderListing(tuple(ListedItem(job.id, job.receipt) for job in pending_jobs))
    return Result("\n".join(lines) or "None is pending.", outside=taint, echo=taint is not None, details=details)


async def _assess_cancel_reminder(context: Context, id: int) -> Action:
    job = await jobs.get_reminder(context.journal.db, id)
    if not context.can_read(job.taint):
        raise HarkenError(LOCAL_ONLY_MESSAGE)
    return Action(Risk.WRITE, f"Cancel reminder {id}", f"{job.schedule}: {job.text}")


async def _undo_cancel_reminder(undo_context: UndoContext) -> None:
    record = undo_context.effect.load_record(CancelledJobRecord)
    async with undo_context.db.write() as tx:
        await jobs.restore_job(tx, record.job_id, record.due_at)


@operation(
    _assess_cancel_reminder,
    name="cancel_reminder",
    capability="reminders",
    scope="local",
    undo=_undo_cancel_reminder,
    is_verified_by_receipt=True,
)
async def cancel_reminder(context: Context, id: int) -> Result:
    """Cancel a pending reminder or expectation, by the number that list_reminders shows."""
    async with context.journal.write() as tx:
        job = await jobs.cancel_reminder(tx, id)
        if job.due_at:
            await context.effects.record(tx, CancelledJobRecord(id, job.due_at))
    return Result(
        f"Reminder {id} is cancelled.",
        receipt=f"Reminder {id} cancelled: {job.text}",
        details=build_changes(ChangeType.REMINDER),
    )
