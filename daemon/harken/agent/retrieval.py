"""Recall the memories that go into a run's initial prompt."""

from harken.common.text import format_count
from harken.operations import memory_scopes
from harken.operations.builtin.memory import describe_memory, record_memory_use
from harken.operations.operation import Context
from harken_memory import Memory
from harken_memory.relevance_filter import estimate_tokens

MAX_ROUTINE_NOTES = 20  # Only this many of a routine's newest notes are considered.


async def recall_memories(context: Context, query: str) -> tuple[list[str], list[int]]:
    """Return the prompt entries and the ids of the memories that are relevant to `query`, and record their use.

    A routine also gets its newest trusted notes, and an entry that counts its untrusted ones.
    """
    if "recall" in context.config.worker.without:
        return [], []
    run = context.journal.run
    max_tokens = context.config.memory.tokens
    scopes = memory_scopes.list_readable_scopes(context)
    memories = await context.services.memories.recall(query, scopes, thread=str(run.thread_id), max_tokens=max_tokens)
    untrusted_count = 0
    if run.is_background and run.routine:
        routine_scope = memory_scopes.get_writable_scope(context)
        notes = await context.services.memories.list_newest([routine_scope], limit=MAX_ROUTINE_NOTES)
        recalled_ids = {memory.id for memory in memories}
        trusted_notes = [note for note in notes if not note.outside and note.id not in recalled_ids]
        memories += _select_newest_notes(trusted_notes, max_tokens)
        untrusted_count = sum(note.outside for note in notes)
    record_memory_use(context, memories)
    entries = [describe_memory(memory, context.config.timezone) for memory in memories]
    if untrusted_count:
        hint = f"At least {format_count(untrusted_count, 'note')} of this routine came from outside text"
        entries.append(f"{hint}. search_memory finds what it noted or reported before.")
    return entries, [memory.id for memory in memories]


def _select_newest_notes(notes: list[Memory], max_tokens: int) -> list[Memory]:
    """Return the longest suffix of `notes` that fits in `max_tokens`."""
    selected_notes: list[Memory] = []
    remaining_tokens = max_tokens
    for note in reversed(notes):
        remaining_tokens -= estimate_tokens(note.text)
        if remaining_tokens >= 0:
            selected_notes.insert(0, note)
    return selected_notes
