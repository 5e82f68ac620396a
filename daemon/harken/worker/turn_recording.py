"""Store the turns of a run that has answered the owner in memory."""

from harken.operations.memory_scopes import get_writable_scope, list_readable_scopes
from harken.operations.operation import Context
from harken.operations.undo_records import MemoryRecord
from harken.store import consolidation_schedule, effects, memory_uses, wakes
from harken.store.step_types import IntentStep, PromptStep
from harken_memory import Memory
from harken_memory.query import ASSISTANT, OWNER


async def record_turns(context: Context, answer: str) -> None:
    """Store the owner's messages of this run as turns, and schedule consolidation if it is needed.

    `answer` is stored too, unless the run is tainted, started an effect or used a memory that is not pinned.
    """
    journal = context.journal
    run = journal.run
    was_acted_on = bool(journal.list_steps(IntentStep))
    messages = [(OWNER, context.wakes[-1].text)]
    for step in journal.list_steps(PromptStep):
        if step.steering_run_id is not None:
            steering_wakes = await wakes.list_run_wakes(journal.db, step.steering_run_id)
            messages.append((OWNER, steering_wakes[-1].text))
    # An answer that is based on memory or on untrusted text would store that text again as new information.
    if not (journal.taint or was_acted_on or await _has_used_memories(context)):
        messages.append((ASSISTANT, answer))
    source = memory_uses.format_memory_source(run.id)
    turns = [
        Memory(text, get_writable_scope(context), source, "turn", str(run.thread_id), speaker)
        for speaker, text in messages
        if text.replace("\0", "").strip()
    ]
    run_effects = await effects.list_run_effects(journal.db, run.id) if was_acted_on else []
    remember_effects = [effect for effect in run_effects if effect.operation == "remember" and not journal.taint]
    fact_ids = [effect.load_record(MemoryRecord).memory_id for effect in remember_effects]
    if await context.services.memories.store_turns(turns, was_acted_on=was_acted_on, fact_ids=fact_ids):
        journal.defer_write(consolidation_schedule.schedule_consolidation)


async def _has_used_memories(context: Context) -> bool:
    """Return whether the run used a memory other than the pinned facts, which every run gets."""
    used_ids = set(await memory_uses.list_used_memory_ids(context.journal.db, context.journal.run.id))
    if not used_ids:
        return False
    pinned_facts = await context.services.memories.list_pinned(list_readable_scopes(context))
    return bool(used_ids - {fact.id for fact in pinned_facts})
