"""Erase from a backup's databases what the owner has had forgotten since it was made."""

from collections.abc import Sequence

from harken.store import Database, memory_uses, restore
from harken.store.erasure import erase_texts
from harken.store.revocations import Erasure
from harken.store.text_locations import read_texts
from harken.worker.memory_erasure import MIN_GLOBAL_ERASURE_CHARACTERS, build_traces
from harken_memory import Memories, Memory, forgetting, records


async def replay_erasures(db: Database, memories: Memories, erasures: Sequence[Erasure]) -> int:
    """Apply `erasures` in order, leaving no byte of their text in either file. Return the count of memories erased."""
    erased_memories: dict[int, Memory] = {}
    for erasure in erasures:
        await _erase_from_store(db, memories, erasure, erased_memories)
    if erasures:
        await forgetting.erase_memories(memories, list(erased_memories.values()))
        await db.purge()
    return len(erased_memories)


async def _erase_from_store(
    db: Database, memories: Memories, erasure: Erasure, erased_memories: dict[int, Memory]
) -> None:
    """Erase the text of `erasure` from `db`, and add its memories to `erased_memories`."""
    all_scopes = await memories.list_scopes()
    candidates = await records.fetch_memories(
        memories.db, [row_id for row_id, _ in erasure.memories], records.encode_scopes(all_scopes)
    )
    identities = set(erasure.memories)
    matches = [memory for memory in candidates if (memory.id, memory.time) in identities]
    subjects = await read_texts(db, memories.db, erasure.subjects)
    scopes = [memory.scope for memory in matches] if erasure.is_scoped else all_scopes
    for subject in subjects:  # Also finds a copy that was merged or undone between the backup and the erasure.
        matches += await forgetting.find_containing(memories, subject, scopes)
    erased_memories |= {memory.id: memory for memory in matches}

    fact_texts = [memory.text for memory in matches if memory.kind == "fact"]
    memory_texts = [memory.text for memory in matches]
    long_texts = [text for text in memory_texts if len(text) >= MIN_GLOBAL_ERASURE_CHARACTERS]
    related_texts = await read_texts(db, memories.db, erasure.related_texts)
    global_texts = [*subjects, *fact_texts, *long_texts, *related_texts]
    # A fact that was learnt after the backup is absent from it, so its words are taken from its turns.
    word_sources = subjects or fact_texts or [*memory_texts, *related_texts]
    unique_words = await forgetting.find_unique_words(memories, word_sources, list(erased_memories.values()))
    thread_traces = build_traces([*global_texts, *memory_texts, *unique_words])

    memory_ids = [memory.id for memory in matches]
    runs = await memory_uses.list_affected_runs(db, memory_ids, [memory.source for memory in matches])
    thread_ids = [*(run["thread"] for run in runs), *await restore.list_run_threads(db, erasure.runs)]
    async with db.write() as tx:
        await erase_texts(tx, build_traces(global_texts), thread_ids, thread_traces)
        await memory_uses.delete_uses(tx, memory_ids)
