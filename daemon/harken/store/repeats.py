"""Detection of notices in which a model repeats an unchanged report. Any other notice reports a new event."""

from harken.common.schedule import SECONDS_PER_DAY
from harken.skills.hooks import ANSWER_PLACEHOLDER
from harken.skills.skill import Skill
from harken.store import Sql, runs, skills, wakes
from harken.store.notices import Notice
from harken.store.runs import Run
from harken.store.wake_types import DelegationPayload, TimerPayload

WINDOW_SECONDS = SECONDS_PER_DAY / 2
MAX_COMPARED_NOTICES = 500


async def find_repeated_notice(db: Sql, notice: Notice) -> int | None:
    """Return the id of the previous notice that `notice` repeats, or None if it is not a repeat.

    It is a repeat only if a model wrote it in a scheduled run, and the routine's previous report had the same text.
    """
    if notice.run_id is None:
        return None
    previous_notices = await db.fetch_all(
        """SELECT id, run FROM notices WHERE id BETWEEN ? AND ? AND title = ? AND body = ? AND urgency = ?
           AND created > ? AND run IS NOT NULL ORDER BY id DESC""",
        notice.id - MAX_COMPARED_NOTICES,
        notice.id - 1,
        notice.title,
        notice.body,
        notice.urgency,
        notice.created_at - WINDOW_SECONDS,
    )
    if not previous_notices:
        return None
    root_run = await _get_root_run(db, notice.run_id)
    if not await _is_scheduled(db, root_run) or await _is_declared_by_skill(db, notice.run_id):
        return None
    for row in previous_notices:
        previous_run = await _get_root_run(db, row["run"])
        if previous_run.routine == root_run.routine:
            return None if await _has_report_between(db, previous_run, root_run) else int(row["id"])
    return None


async def _get_root_run(db: Sql, run_id: int) -> Run:
    run = await runs.get_run(db, run_id)
    while run.parent_id is not None:
        run = await runs.get_run(db, run.parent_id)
    return run


async def _is_scheduled(db: Sql, run: Run) -> bool:
    """Return whether a job started `run`. A run that the owner starts manually also has the trigger "timer"."""
    if run.trigger != "timer":
        return False
    payloads = [wake.payload for wake in await wakes.list_run_wakes(db, run.id)]
    return all(isinstance(payload, TimerPayload) for payload in payloads)


async def _is_declared_by_skill(db: Sql, run_id: int) -> bool:
    """Return whether the run's notices come from a workflow's steps or a fixed call, and not from a model."""
    run = await runs.get_run(db, run_id)
    if run.parent_id is not None:
        payloads = [wake.payload for wake in await wakes.list_run_wakes(db, run.id)]
        return any(isinstance(payload, DelegationPayload) and payload.workflow_name for payload in payloads)
    routine = await skills.find_skill(db, run.routine or "")
    return routine is not None and (bool(routine.steps) or _has_fixed_notice(routine))


def _has_fixed_notice(routine: Skill) -> bool:
    calls = (*routine.before, *routine.after)
    return any(call.operation == "notify" and ANSWER_PLACEHOLDER not in call.placeholders for call in calls)


async def _has_report_between(db: Sql, first_run: Run, last_run: Run) -> bool:
    """Return whether a run between the two sent a notice, or was a timer run that found nothing to report."""
    return bool(
        await db.fetch_value(
            """SELECT 1 FROM runs r WHERE routine = ? AND id > ? AND id < ? AND (
                   (trigger = 'timer' AND state = 'done')
                   OR (parent IS NULL AND EXISTS (SELECT 1 FROM notices WHERE run = r.id AND kind = 'message')))""",
            last_run.routine,
            first_run.id,
            last_run.id,
        )
    )
