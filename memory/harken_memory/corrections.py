"""The owner's operations on a memory: inspect, edit, pin, confirm and move."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harken_memory import records
from harken_memory.database import Sql
from harken_memory.memory import Memories
from harken_memory.records import (
    IN_JSON_ARRAY,
    MAX_CONSOLIDATION_ATTEMPTS,
    Memory,
    Refused,
    check_scope,
    check_text,
    encode_scopes,
)


@dataclass(frozen=True)
class History:
    """The memories that are linked to one memory."""

    origin_turns: list[Memory]  # The turns that it was extracted from.
    derived_facts: list[Memory]  # The facts that were extracted from it.
    versions: list[Memory]  # The facts that superseded one another, oldest first. Empty if there is only one.


async def get_history(memories: Memories, memory_id: int, scopes: Sequence[str]) -> History:
    """Return the memories in `scopes` that are linked to `memory_id`. Raise Refused if it is not in `scopes`."""
    memory = await memories.get(memory_id, scopes)

    async def fetch_related(sql: str, subject_id: int) -> list[Memory]:
        related_ids = await memories.db.fetch_column(sql, subject_id)
        return await records.fetch_memories(memories.db, related_ids, encode_scopes(scopes))

    versions = await fetch_related(
        """SELECT id FROM memories WHERE (id = ?1 OR successor = ?1) AND kind = 'fact' ORDER BY id = ?1, time, id""",
        memory.successor or memory_id,
    )
    return History(
        await fetch_related("SELECT turn FROM origins WHERE fact = ? ORDER BY turn", memory_id),
        await fetch_related("SELECT fact FROM origins WHERE turn = ? ORDER BY fact", memory_id),
        versions if len(versions) > 1 else [],
    )


async def get_origin_ids(memories: Memories, facts: Sequence[Memory]) -> dict[int, list[int]]:
    """Map the id of each of `facts` to the ids of the turns it was extracted from. Omit facts that have none."""
    rows = await memories.db.fetch_all(
        f"SELECT fact, json_group_array(turn) FROM origins WHERE fact {IN_JSON_ARRAY} GROUP BY fact",
        json.dumps([fact.id for fact in facts]),
    )
    return {fact_id: json.loads(turn_ids_json) for fact_id, turn_ids_json in rows}


async def restore_links(
    memories: Memories, successor_pairs: Sequence[tuple[int, int]], origin_pairs: Sequence[tuple[int, int]]
) -> None:
    """Store the links of imported memories: (old id, successor id) and (fact id, turn id). Skip invalid pairs."""
    async with memories.db.write() as tx:
        await tx.execute_many(
            """UPDATE memories SET successor = (SELECT id FROM memories WHERE id = ?2 AND kind = 'fact')
               WHERE id = ?1 AND ?1 != ?2 AND until IS NOT NULL""",
            successor_pairs,
        )
        await tx.execute_many(
            """INSERT OR IGNORE INTO origins SELECT f.id, t.id FROM memories f, memories t
               WHERE f.id = ? AND t.id = ? AND f.kind = 'fact' AND t.kind = 'turn'""",
            origin_pairs,
        )


async def edit_fact(memories: Memories, fact_id: int, scopes: Sequence[str], text: str, source: str) -> Memory:
    """Supersede fact `fact_id` with a trusted fact that has `text`, and return that fact.

    A change of only case, spacing or final punctuation is made in place. Raise Refused if `fact_id` is not a current
    fact in `scopes`, or a size limit is exceeded.
    """
    async with memories.db.write() as tx:
        old_fact = await _get_current_fact(tx, fact_id, scopes)
        new_fact = Memory(check_text(text, "fact"), old_fact.scope, source, until=old_fact.until)
        ((stored_id, _),) = await records.insert_memories(tx, old_fact.scope, [new_fact])
        if stored_id == fact_id:  # Both texts have the same key.
            await records.rewrite_memory(tx, old_fact, new_fact)
        else:
            await records.supersede_fact(tx, old_fact, replace(new_fact, id=stored_id))
        await tx.execute("UPDATE memories SET outside = 0, confidence = 1 WHERE id = ?", stored_id)
        await records.check_pinned_size(tx, old_fact.scope)
    memories.indexer.request_indexing()
    return await memories.get(stored_id, scopes)


async def set_pinned(memories: Memories, fact_id: int, scopes: Sequence[str], *, pinned: bool) -> Memory:
    """Pin or unpin fact `fact_id`, and return it.

    Raise Refused if it is not a current fact in `scopes`, or on pinning if it is unconfirmed or its scope would exceed
    MAX_PINNED_CHARACTERS.
    """
    async with memories.db.write() as tx:
        fact = await _get_current_fact(tx, fact_id, scopes)
        if fact.outside and pinned:
            raise Refused(f"Memory {fact_id} came from outside text. Confirm it first.")
        await tx.execute("UPDATE memories SET pinned = ? WHERE id = ?", pinned, fact_id)
        if pinned:
            await records.check_pinned_size(tx, fact.scope)
    return await memories.get(fact_id, scopes)


async def confirm_memory(memories: Memories, memory_id: int, scopes: Sequence[str]) -> Memory:
    """Mark memory `memory_id` as trusted, and return it. Raise Refused if it is not in `scopes`.

    It can then be recalled, and a previously untrusted fact is queued for consolidation.
    """
    await memories.get(memory_id, scopes)
    async with memories.db.write() as tx:
        await tx.execute(
            f"""UPDATE memories SET unread = iif(outside AND kind = 'fact', {MAX_CONSOLIDATION_ATTEMPTS}, unread),
                outside = 0, confidence = 1 WHERE id = ?""",
            memory_id,
        )
    return await memories.get(memory_id, scopes)


async def move_fact(memories: Memories, fact_id: int, scopes: Sequence[str], target_scope: str) -> Memory:
    """Move fact `fact_id` and its earlier versions to `target_scope`, and return the moved fact.

    A fact that leaves `user` also takes its origin turns. Raise Refused if it is not a current fact in `scopes`.
    """
    async with memories.db.write() as tx:
        fact = await _get_current_fact(tx, fact_id, scopes)
        moved_ids = [
            fact_id,
            *await tx.fetch_column("SELECT id FROM memories WHERE successor = ? AND kind = 'fact'", fact_id),
        ]
        if fact.scope == "user":
            moved_ids += await tx.fetch_column(
                f"SELECT DISTINCT turn FROM origins WHERE fact {IN_JSON_ARRAY}", json.dumps(moved_ids)
            )
        to_move = await records.fetch_memories(tx, moved_ids, encode_scopes([fact.scope]))
        resulting_ids = await _move_memories(tx, to_move, check_scope(target_scope))
    memories.indexer.remove_vectors(moved_ids if target_scope != fact.scope else [])
    memories.indexer.request_indexing()
    return await memories.get(resulting_ids[0], [target_scope])


async def move_thread(memories: Memories, thread: str, source_scope: str, target_scope: str) -> int:
    """Move the turns and facts of `thread` from `source_scope` to `target_scope`, and return their count."""
    async with memories.db.write() as tx:
        moved_ids = await tx.fetch_column(
            "SELECT id FROM memories WHERE scope = ? AND thread = ? ORDER BY id", source_scope, thread
        )
        to_move = await records.fetch_memories(tx, moved_ids, encode_scopes([source_scope]))
        await _move_memories(tx, to_move, check_scope(target_scope))
    memories.indexer.remove_vectors(moved_ids if target_scope != source_scope else [])
    memories.indexer.request_indexing()
    return len(moved_ids)


async def _move_memories(tx: Sql, to_move: list[Memory], target_scope: str) -> list[int]:
    """Move `to_move` and return their resulting ids. A memory with a duplicate in `target_scope` is merged into it."""
    resulting_ids = []
    for memory in to_move:
        duplicate = await tx.fetch_one(
            "SELECT id, until FROM memories WHERE scope = ? AND key = ? AND id != ?",
            target_scope,
            records.compute_key(memory),
            memory.id,
        )
        if duplicate and duplicate["until"] == memory.until:
            await tx.execute("UPDATE OR IGNORE origins SET fact = ? WHERE fact = ?", duplicate["id"], memory.id)
            await tx.execute("UPDATE memories SET successor = ? WHERE successor = ?", duplicate["id"], memory.id)
            await tx.execute(
                "UPDATE memories SET pinned = pinned OR ?, outside = outside AND ? WHERE id = ?",
                memory.pinned,
                memory.outside,
                duplicate["id"],
            )
            await records.delete_memory(tx, memory.id)
            resulting_ids.append(duplicate["id"])
            continue
        if duplicate:
            await tx.execute("UPDATE memories SET key = NULL WHERE id = ?", duplicate["id"])
        if memory.scope != target_scope:
            await records.rewrite_memory(tx, memory, replace(memory, scope=target_scope))
        resulting_ids.append(memory.id)
    if any(memory.pinned for memory in to_move):
        await records.check_pinned_size(tx, target_scope)
    return resulting_ids


async def _get_current_fact(db: Sql, fact_id: int, scopes: Sequence[str]) -> Memory:
    memory = await records.get_memory(db, fact_id, scopes)
    if memory.kind != "fact":
        raise Refused(f"Memory {fact_id} is a turn, which is kept word for word. It can only be forgotten.")
    if memory.successor:
        raise Refused(f"Memory {fact_id} was replaced by memory {memory.successor}.")
    return memory
