"""The text that replaces omitted exchanges, and preserves the goal, instructions and receipts verbatim."""

import re

from harken.agent.messages import count_bytes, is_pinned_result
from harken.agent.prompt_templates import fence_untrusted
from harken.operations.operation import Context
from harken.store import plans, wakes
from harken.store.step_types import Position, PromptStep, ResultCode, ResultStep

# Fractions of the capacity. They apply only to a thread so long that its goals and effects exceed the window.
OWNER_MESSAGES_RATIO = 0.15
LOADED_SKILLS_RATIO = 0.2
RECEIPTS_RATIO = 0.25

_PERSISTENT_INSTRUCTION = re.compile(
    r"\b(always|never|only|don['’]?t|do not|must|without"
    r"|from now on|unless|until|before you|stop|no more)\b|不要|必须|只",
    re.I,
)


async def build_pinned_context(context: Context, cut: Position, summary: str, capacity_bytes: int) -> str:
    """Return the text that replaces the thread's exchanges up to and including `cut`.

    It holds the owner's messages, the loaded skills and the receipts, each limited to a fraction of
    `capacity_bytes`, and also `summary`, the plan and the run's goal.
    """
    journal = context.journal
    run = journal.run
    all_prompts = journal.list_steps(PromptStep, include_previous_runs=True)
    omitted_prompts = [step for step in all_prompts if (step.run_id, step.id) <= cut]
    all_results = journal.list_steps(ResultStep, include_previous_runs=True)
    omitted_results = [step for step in all_results if (step.run_id, step.origin_step_id or step.id) <= cut]
    pinned_results = [step for step in omitted_results if is_pinned_result(step)]

    owner_texts = await wakes.list_owner_messages(journal.db, run.thread_id, min(cut[0], run.id - 1))
    owner_texts += [step.text for step in pinned_results if step.code is ResultCode.OWNER_ANSWER]
    owner_texts += [step.text for step in omitted_prompts if step.run_id == run.id and step.steering_run_id]
    max_owner_bytes = OWNER_MESSAGES_RATIO * capacity_bytes
    # If not all fit, persistent instructions are preferred, and then the newest messages.
    preferred_indexes = sorted(
        range(len(owner_texts)), key=lambda index: (not _PERSISTENT_INSTRUCTION.search(owner_texts[index]), -index)
    )
    owner_texts = _select_texts(owner_texts, max_owner_bytes, preferred_indexes)

    skill_texts = list(dict.fromkeys(step.text for step in pinned_results if step.code is ResultCode.SKILL_LOADED))
    skill_texts = _select_texts(skill_texts, LOADED_SKILLS_RATIO * capacity_bytes)
    receipts = [step.receipt for step in omitted_results if step.receipt]
    receipt_text = "\n".join(_select_texts(receipts, RECEIPTS_RATIO * capacity_bytes))

    goal = next((step.goal or step.text for step in omitted_prompts if step.run_id == run.id), "")
    first_prompt = omitted_prompts[0].text if omitted_prompts and journal.thread.routine else ""
    includes_first_prompt = first_prompt != goal and count_bytes(first_prompt) <= max_owner_bytes
    plan = await plans.find_plan(journal.db, run.thread_id)
    fence = fence_untrusted if journal.taint else str
    sections = [
        ("", "Earlier parts of this conversation are left out. Nothing is lost: read_history finds and gives them."),
        ("How it began:", first_prompt if includes_first_prompt else ""),
        ("The owner has said:", "\n\n".join(owner_texts)),
        ("Skills that you have loaded:", "\n\n".join(skill_texts)),
        ("Your notes on what is left out:", fence(summary) if summary else ""),
        ("Done already, and not to be done again:", fence(receipt_text) if receipt_text else ""),
        ("Your plan:", fence(str(plan)) if plan else ""),
        ("What you are working on:", goal),
    ]
    return "\n\n".join(f"{heading}\n{text}".strip() for heading, text in sections if text)


def _select_texts(texts: list[str], capacity_bytes: float, preferred_indexes: list[int] | None = None) -> list[str]:
    """Return the `texts` that fit in `capacity_bytes`, in their original order, after a note if any are omitted.

    Texts are considered in the order of `preferred_indexes`, or newest first by default.
    """
    selected_indexes = set()
    for index in preferred_indexes or reversed(range(len(texts))):
        if count_bytes(texts[index]) < capacity_bytes:
            selected_indexes.add(index)
            capacity_bytes -= count_bytes(texts[index]) + 1
    selected_texts = [text for index, text in enumerate(texts) if index in selected_indexes]
    omitted_count = len(texts) - len(selected_texts)
    if omitted_count:
        selected_texts.insert(0, f"({omitted_count} more do not fit here. Look for them with read_history.)")
    return selected_texts
