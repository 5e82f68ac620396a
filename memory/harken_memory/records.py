"""The `Memory` record, its validation, and the writes that keep its indexes consistent."""

import hashlib
import json
import re
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from sqlite3 import Row
from typing import Literal

from harken_memory.database import Sql
from harken_memory.query import split_speaker_name
from harken_memory.stemming import detect_traits, extract_terms, hash_stem

MAX_FACT_CHARACTERS = 2000
MAX_TURN_CHARACTERS = 100_000
MAX_PINNED_CHARACTERS = 4000  # Per scope. Pinned facts go into every prompt.
MAX_CONSOLIDATION_ATTEMPTS = 3  # Per memory.
POSITIONS_PER_THREAD = 1 << 28  # A turn's `place` column is its thread id times this, plus its index.

Kind = Literal["fact", "turn"]

IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"
_SCOPE = re.compile(r"user|(workspace|project|skill):[^\s\0]([^\n\r\0]{0,200}[^\s\0])?")


class Refused(ValueError):
    """A request is invalid or exceeds a limit. The message gives the reason."""


@dataclass(frozen=True)
class Memory:
    """A fact, or a verbatim turn of a conversation. Times are Unix seconds."""

    text: str
    scope: str
    source: str
    kind: Kind = "fact"
    thread: str | None = None
    speaker: str | None = None
    time: float = field(default_factory=time.time)
    until: float | None = None  # When it expires, or expired.
    successor: int | None = None  # The id of the current fact that superseded it.
    outside: bool = False  # It came from untrusted text, and the owner has not confirmed it.
    pinned: bool = False
    confidence: float = 1.0
    id: int = 0
    score: float = 0.0

    @property
    def is_expired(self) -> bool:
        """Whether `until` has passed."""
        return self.until is not None and self.until <= time.time()


COLUMNS = "text, scope, source, kind, thread, speaker, time, until, successor, outside, pinned, confidence, id"


def parse_row(row: Row) -> Memory:
    """Return the memory in `row`, which has COLUMNS."""
    return Memory(
        text=row["text"],
        scope=row["scope"],
        source=row["source"],
        kind=row["kind"],
        thread=row["thread"],
        speaker=row["speaker"],
        time=row["time"],
        until=row["until"],
        successor=row["successor"],
        outside=bool(row["outside"]),
        pinned=bool(row["pinned"]),
        confidence=row["confidence"],
        id=row["id"],
    )


def check_scope(scope: str) -> str:
    """Return `scope` unchanged. Raise Refused if it is not a valid scope name."""
    if not _SCOPE.fullmatch(scope) or scope != _sanitize_text(scope):
        raise Refused(f"{scope!r:.80} is not a scope. Use user, workspace:NAME, project:NAME or skill:NAME.")
    return scope


def encode_scopes(scopes: Sequence[str]) -> str:
    """Return `scopes` as the JSON parameter of `scope {IN_JSON_ARRAY}`. Raise Refused if one is invalid."""
    return json.dumps([check_scope(scope) for scope in dict.fromkeys(scopes)])


def check_text(text: str, kind: Kind) -> str:
    """Return `text` sanitized and stripped. Raise Refused if it is empty or too long for `kind`."""
    text = _sanitize_text(text).strip()
    max_length = MAX_FACT_CHARACTERS if kind == "fact" else MAX_TURN_CHARACTERS
    if not text:
        raise Refused("There is nothing to remember in an empty text.")
    if len(text) > max_length:
        raise Refused(f"A {kind} holds up to {max_length:,} characters, not {len(text):,}.")
    return text


def _sanitize_text(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", " ")


def compute_key(memory: Memory) -> bytes:
    """Return the deduplication key of `memory`.

    That of a fact covers its normalized text and, once expired, its expiry time. That of a turn covers its source,
    thread, speaker and exact text.
    """
    identity: list[object]
    if memory.kind == "fact":
        normalized_text = " ".join(memory.text.casefold().rstrip(".!。").split())
        expired_at = round(memory.until or 0) if memory.is_expired else False
        identity = [normalized_text, expired_at]
    else:
        identity = [memory.source, memory.thread, memory.speaker, memory.text]
    return hashlib.sha256(json.dumps(identity).encode()).digest()[:16]


async def fetch_memories(db: Sql, memory_ids: Sequence[int], scopes_json: str) -> list[Memory]:
    """Return the memories `memory_ids` in that order, omitting those that are not in `scopes_json`."""
    rows = await db.fetch_all(
        f"SELECT {COLUMNS} FROM memories WHERE id {IN_JSON_ARRAY} AND +scope {IN_JSON_ARRAY}",
        json.dumps(memory_ids),
        scopes_json,
    )
    memories_by_id = {row["id"]: parse_row(row) for row in rows}
    return [memories_by_id[memory_id] for memory_id in memory_ids if memory_id in memories_by_id]


async def get_memory(db: Sql, memory_id: int, scopes: Sequence[str]) -> Memory:
    """Return memory `memory_id`. Raise Refused if it is not in `scopes`."""
    for memory in await fetch_memories(db, [memory_id], encode_scopes(scopes)):
        return memory
    raise Refused(f"There is no memory {memory_id}" + (f" in {scopes[0]}." if len(scopes) == 1 else "."))


async def insert_memories(
    tx: Sql, scope: str, memories: Sequence[Memory], *, is_unread: bool = False
) -> list[tuple[int, bool]]:
    """Insert and index the validated `memories` in `scope`. Return the id of each, and whether it is new.

    A duplicate gets the id of the existing memory. `is_unread` queues the new ones for consolidation.
    """
    now = time.time()
    keys = [compute_key(memory) for memory in memories]
    rows = await tx.fetch_all(
        f"SELECT key, id, until FROM memories WHERE scope = ? AND key IN ({','.join('?' * len(keys))})", scope, *keys
    )
    ids_by_key = {row["key"]: row["id"] for row in rows}
    current_fact_keys = {
        key for key, memory in zip(keys, memories, strict=True) if memory.kind == "fact" and not memory.is_expired
    }
    for row in rows:
        # An expired fact that is stated again gets a new row.
        if row["key"] in current_fact_keys and row["until"] is not None and row["until"] <= now:
            await tx.execute("UPDATE memories SET key = NULL WHERE id = ?", ids_by_key.pop(row["key"]))
    last_id = await tx.fetch_value("SELECT seq FROM sqlite_sequence WHERE name = 'memories'") or 0
    results = []
    new_entries = []
    for key, memory in zip(keys, memories, strict=True):
        is_new = key not in ids_by_key
        if is_new:
            last_id += 1
            ids_by_key[key] = last_id
            new_entries.append((last_id, key, memory, array("I", extract_terms(memory.text))))
        results.append((ids_by_key[key], is_new))
    new_memories = [memory for _, _, memory, _ in new_entries]
    positions = await _allocate_positions(tx, scope, new_memories)
    remaining_attempts = MAX_CONSOLIDATION_ATTEMPTS if is_unread else 0
    await tx.execute_many(
        """INSERT INTO memories (id, key, scope, place, terms, traits, unread, kind, text, source, thread, speaker,
                                 time, until, successor, outside, pinned, confidence)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (
            (
                memory_id,
                key,
                scope,
                position,
                terms.tobytes(),
                detect_traits(memory.text),
                remaining_attempts,
                memory.kind,
                memory.text,
                memory.source,
                memory.thread,
                memory.speaker,
                memory.time,
                memory.until,
                memory.successor,
                memory.outside,
                memory.pinned,
                memory.confidence,
            )
            for (memory_id, key, memory, terms), position in zip(new_entries, positions, strict=True)
        ),
    )
    for kind in {memory.kind for memory in new_memories}:
        terms_by_id = {
            memory_id: _add_speaker_terms(terms, memory.speaker)
            for memory_id, _, memory, terms in new_entries
            if memory.kind == kind
        }
        await _add_to_index(tx, scope, kind, terms_by_id)
    speakers = {memory.speaker for memory in new_memories if memory.speaker}
    await tx.execute_many(
        "INSERT OR IGNORE INTO speakers VALUES (?, ?, ?)",
        ((scope, word, speaker) for speaker in speakers for word in split_speaker_name(speaker)),
    )
    return results


async def _allocate_positions(tx: Sql, scope: str, memories: Sequence[Memory]) -> list[int | None]:
    """Reserve the next position in its thread for each turn. Facts and turns without a thread get None."""
    threads = [memory.thread if memory.kind == "turn" else None for memory in memories]
    next_positions = {}
    for thread, count in Counter(filter(None, threads)).items():
        next_positions[thread] = await tx.fetch_value(
            f"""INSERT INTO threads (scope, name, length) VALUES (?1, ?2, ?3)
                ON CONFLICT DO UPDATE SET length = length + ?3 RETURNING id * {POSITIONS_PER_THREAD} + length - ?3""",
            scope,
            thread,
            count,
        )
    positions: list[int | None] = []
    for name in threads:
        positions.append(next_positions[name] if name else None)
        if name:
            next_positions[name] += 1
    return positions


async def rewrite_memory(tx: Sql, old: Memory, new: Memory) -> None:
    """Give the stored memory `old` the text and scope of `new`, and reindex it. Its id stays the same."""
    await _remove_from_index(tx, old.id)
    terms = array("I", extract_terms(new.text))
    await tx.execute(
        "UPDATE memories SET scope = ?, key = ?, text = ?, terms = ?, traits = ? WHERE id = ?",
        new.scope,
        compute_key(new),
        new.text,
        terms.tobytes(),
        detect_traits(new.text),
        old.id,
    )
    if new.scope != old.scope:
        (position,) = await _allocate_positions(tx, new.scope, [new])
        await tx.execute("UPDATE memories SET place = ? WHERE id = ?", position, old.id)
    await _add_to_index(tx, new.scope, new.kind, {old.id: _add_speaker_terms(terms, new.speaker)})


async def check_pinned_size(db: Sql, scope: str) -> None:
    """Raise Refused if the pinned facts of `scope` exceed MAX_PINNED_CHARACTERS."""
    size = await db.fetch_value(
        "SELECT total(length(text)) FROM memories INDEXED BY memories_pinned WHERE pinned AND scope = ?", scope
    )
    if size > MAX_PINNED_CHARACTERS:
        raise Refused(f"The pinned facts of {scope} may hold {MAX_PINNED_CHARACTERS:,} characters. Unpin one first.")


async def supersede_fact(tx: Sql, old: Memory, new: Memory, *, is_still_true: bool = False) -> None:
    """Expire `old` at the time of `new`, which becomes its successor and inherits its pin.

    With `is_still_true`, `new` also inherits the origin turns of `old`. Otherwise those that it does not share expire.
    """
    if is_still_true:
        await tx.execute("INSERT OR IGNORE INTO origins SELECT ?, turn FROM origins WHERE fact = ?", new.id, old.id)
    await tx.execute("UPDATE memories SET successor = ? WHERE successor = ?", new.id, old.id)
    await tx.execute(
        """UPDATE memories SET until = ?1, successor = ?2, pinned = 0, unread = 0 WHERE id IN (
               SELECT turn FROM origins WHERE fact = ?3 EXCEPT SELECT turn FROM origins WHERE fact = ?2
               UNION SELECT ?3)""",
        new.time,
        new.id,
        old.id,
    )
    await tx.execute("UPDATE memories SET pinned = pinned OR ? WHERE id = ?", old.pinned, new.id)


async def delete_memory(tx: Sql, memory_id: int) -> None:
    """Delete the existing memory `memory_id` with its postings and its stored vector."""
    await _remove_from_index(tx, memory_id)
    await tx.execute("DELETE FROM memories WHERE id = ?", memory_id)


def format_token(partition_id: int, term: int) -> str:
    """Return the FTS5 token of `term` in partition `partition_id`."""
    return f"{partition_id}x{term:x}"


def _add_speaker_terms(text_terms: Iterable[int], speaker: str | None) -> list[int]:
    """Return `text_terms` and the terms of the name `speaker`, by which a turn can also be found."""
    return [*text_terms, *map(hash_stem, split_speaker_name(speaker or ""))]


async def _add_to_index(tx: Sql, scope: str, kind: Kind, terms_by_id: dict[int, list[int]]) -> None:
    partition_id = await _update_statistics(tx, scope, kind, list(terms_by_id.values()), 1)
    await tx.execute_many(
        "INSERT INTO postings (rowid, tokens) VALUES (?, ?)",
        ((memory_id, _format_tokens(partition_id, terms)) for memory_id, terms in terms_by_id.items()),
    )
    await tx.execute_many("INSERT OR IGNORE INTO unembedded VALUES (?)", ((memory_id,) for memory_id in terms_by_id))


async def _remove_from_index(tx: Sql, memory_id: int) -> None:
    ((scope, kind, term_blob, speaker),) = await tx.fetch_all(
        "SELECT scope, kind, terms, speaker FROM memories WHERE id = ?", memory_id
    )
    terms = _add_speaker_terms(array("I", term_blob), speaker)
    partition_id = await _update_statistics(tx, scope, kind, [terms], -1)
    await tx.execute(
        "INSERT INTO postings (postings, rowid, tokens) VALUES ('delete', ?, ?)",
        memory_id,
        _format_tokens(partition_id, terms),
    )
    await tx.execute(
        f"DELETE FROM terms WHERE shelf = ? AND term {IN_JSON_ARRAY} AND NOT memories", partition_id, json.dumps(terms)
    )
    await tx.execute("DELETE FROM vectors WHERE id = ?", memory_id)


def _format_tokens(partition_id: int, memory_terms: Iterable[int]) -> str:
    return " ".join(format_token(partition_id, term) for term in dict.fromkeys(memory_terms))


async def _update_statistics(tx: Sql, scope: str, kind: Kind, term_lists: Sequence[Iterable[int]], sign: int) -> int:
    """Add (`sign` 1) or subtract (-1) `term_lists` in a partition's size and term counts, and return its id."""
    partition_id: int = await tx.fetch_value(
        """INSERT INTO shelves (scope, kind, size) VALUES (?1, ?2, ?3)
           ON CONFLICT DO UPDATE SET size = size + ?3 RETURNING id""",
        scope,
        kind,
        sign * len(term_lists),
    )
    counts = Counter(term for terms in term_lists for term in set(terms))
    await tx.execute_many(
        "INSERT INTO terms VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET memories = memories + excluded.memories",
        ((partition_id, term, sign * count) for term, count in sorted(counts.items())),
    )
    return partition_id
