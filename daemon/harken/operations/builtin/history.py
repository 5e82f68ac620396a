"""Retrieval of the steps that compaction has removed from the prompt."""

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.pagination import paginate_text
from harken.store import steps
from harken.store.step_types import PromptStep, ResultCode, ResultStep

MAX_MATCHING_STEPS = 20


async def _assess_read_history(context: Context, **_: object) -> Action:
    return Action(Risk.READ, "Read this conversation's history", is_intrinsic=True)


@operation(_assess_read_history, name="read_history", capability="history", scope="local", is_auxiliary=True)
async def read_history(context: Context, step: int = 0, containing: str = "", offset: int = 0) -> Result:
    """Get an earlier part of this conversation that was left out: one `step`, or the steps `containing` a text."""
    journal = context.journal
    thread_id = context.journal.run.thread_id
    if step:
        stored_step = await steps.find_thread_step(journal.db, thread_id, step)
        if not isinstance(stored_step, PromptStep | ResultStep):
            raise HarkenError(f"This conversation has no message or result {step}.")
        text = f"Step {step}:\n{paginate_text(stored_step.text, max(offset, 0), context.page_size)}"
    else:
        lines = []
        for stored_step in await steps.search_steps(journal.db, thread_id, containing, MAX_MATCHING_STEPS):
            receipt = stored_step.receipt if isinstance(stored_step, ResultStep) else ""
            full_text = f"{stored_step.text} {receipt}"
            excerpt_start = max(0, full_text.lower().find(containing.lower()) - 80)
            lines.append(f"Step {stored_step.id}: {truncate_line(full_text[excerpt_start:], 240)}")
        if not lines:
            return Result("Nothing in this conversation holds that.", outside=journal.taint, echo=True)
        text = "\n".join(lines)
    return Result(text, outside=journal.taint, echo=True, code=ResultCode.HISTORY)
