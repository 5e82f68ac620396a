"""Propose lessons for a skill after a run that failed or was corrected. The owner has to confirm each one."""

import re
from contextlib import suppress

from harken.agent.review import UnfinishedWorkError
from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.operations import provenance
from harken.operations.operation import Context
from harken.operations.provenance import sanitize_links
from harken.store import memory_uses, notices, runs
from harken.store.result_details import LoadedSkill
from harken.store.step_types import GateDecisionStep, LessonStep
from harken_memory import Refused

_CORRECTION = re.compile(
    r"(?i)\s*(no[,.!]|wrong\b|that['’]?s (not|wrong)|don['’]?t\b|do not\b|never\b(?! mind)|next time\b|from now on\b)"
)


async def _list_corrections(context: Context) -> list[str]:
    journal = context.journal
    corrections = []
    for decision in journal.list_steps(GateDecisionStep):
        if decision.notice_id is None:
            continue
        approval = await notices.get_notice(journal.db, decision.notice_id)
        if approval.verdict == "denied" and approval.answer:
            corrections.append(f"The owner refused a call of {decision.operation}, and said: {approval.answer}")
    wake = context.wakes[-1]
    is_reply = bool(journal.previous_steps) or wake.notice_id is not None
    if wake.trigger == runs.OWNER_TRIGGER and is_reply and _CORRECTION.match(wake.text):
        corrections.append(f"The owner corrected its work: {wake.text}")
    return corrections


def _find_skill_name(context: Context) -> str | None:
    """Return the name of the run's own skill, or else of the skill that its thread loaded last."""
    if context.skill:
        return context.skill.name
    all_details = (result.details for result in reversed(provenance.list_successful_results(context)) if result.skill)
    return next((details.name for details in all_details if isinstance(details, LoadedSkill)), None)


def _describe_failure(failure: HarkenError) -> str:
    violations = failure.violations if isinstance(failure, UnfinishedWorkError) else ()
    return f"A run failed. {' '.join(violations) or failure.cause}"


async def propose_lessons(context: Context, failure: HarkenError | None = None) -> None:
    """Store `failure`, or else each correction by the owner, as an unconfirmed memory in the scope of the run's skill.

    Only a correction gets a notice, because a failure has its own. Child runs and local-only runs propose nothing.
    """
    journal = context.journal
    skill_name = _find_skill_name(context)
    if skill_name is None or context.is_local_only or context.parent:
        return
    lessons = [_describe_failure(failure)] if failure else await _list_corrections(context)
    for lesson in lessons:
        with suppress(Refused):
            source = memory_uses.format_memory_source(journal.run.id, journal.taint)
            memory = await context.services.memories.remember(
                await sanitize_links(context, truncate_line(lesson, 500)),
                scope=f"skill:{skill_name}",
                source=source,
                outside=True,
            )
            instruction = f"`harken memory confirm {memory.id}` has {skill_name} keep it in mind."
            journal.defer_step(LessonStep(reason=f"{instruction} {memory.text}"))
            if memory.outside and not failure:
                async with journal.write() as tx:
                    title = f"A lesson for {skill_name}?"
                    body = f"{memory.text}\n{instruction}"
                    await notices.add_notice(tx, "message", title, body, key=f"lesson:{memory.id}", urgency="low")
