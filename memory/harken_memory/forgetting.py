"""Find every memory that contains a text, and erase it from the database file."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from harken_memory import records
from harken_memory.fts_tokenizer import STOP_WORDS, split_words
from harken_memory.memory import Memories
from harken_memory.records import IN_JSON_ARRAY, Memory, encode_scopes
from harken_memory.stemming import extract_terms, hash_stem


def build_phrase_pattern(text: str) -> str | None:
    """Return a regex for `text` as whole words with any spacing, to be used with re.IGNORECASE.

    Return None if `text` is too common to trace: only stop words, or under 3 bytes.
    """
    phrase_words = text.strip().rstrip(".!?。！？").split()
    if all(word in STOP_WORDS for word in split_words(text)) or len("".join(phrase_words).encode()) < 3:
        return None
    return r"(?<![^\W_\u3040-\uffff])" + r"\s+".join(map(re.escape, phrase_words)) + r"(?![^\W_\u3040-\uffff])"


async def find_containing(memories: Memories, text: str, scopes: Sequence[str]) -> list[Memory]:
    """Return the memories in `scopes` that contain the phrase `text`, ignoring case and spacing."""
    pattern = build_phrase_pattern(text)
    partition_ids = await memories.db.fetch_column(
        f"SELECT id FROM shelves WHERE scope {IN_JSON_ARRAY}", encode_scopes(scopes)
    )
    if not (pattern and partition_ids):
        return []
    terms = list(dict.fromkeys(extract_terms(text)))[:12]
    expression = " OR ".join(
        f"({' AND '.join(records.format_token(partition_id, term) for term in terms)})"
        for partition_id in partition_ids
    )
    ids = await memories.db.fetch_column("SELECT rowid FROM postings WHERE postings MATCH ?", expression)
    candidates = await records.fetch_memories(memories.db, ids, encode_scopes(scopes))
    return [memory for memory in candidates if re.search(pattern, memory.text, re.I)]


async def find_related(
    memories: Memories, selected: Sequence[Memory], scopes: Sequence[str]
) -> tuple[list[Memory], list[Memory]]:
    """Return the memories to delete in order to forget `selected`, and the copies that remain outside `scopes`.

    The first list has `selected`, the facts extracted from them, the memories in `scopes` that contain the text of
    either, and the origin turns of all these.
    """
    db = memories.db
    ids = [memory.id for memory in selected]
    all_scopes = await memories.list_scopes()
    ids += await db.fetch_column(f"SELECT fact FROM origins WHERE turn {IN_JSON_ARRAY}", json.dumps(ids))
    copies = {
        copy.id: copy
        for memory in await records.fetch_memories(db, ids, encode_scopes(all_scopes))
        for copy in await find_containing(memories, memory.text, all_scopes)
    }
    ids += [copy.id for copy in copies.values() if copy.scope in scopes]
    ids += await db.fetch_column(f"SELECT turn FROM origins WHERE fact {IN_JSON_ARRAY}", json.dumps(ids))
    to_delete = await records.fetch_memories(db, list(dict.fromkeys(ids)), encode_scopes(all_scopes))
    return to_delete, [copy for copy in copies.values() if copy.id not in ids]


async def find_by_sources(memories: Memories, sources: Sequence[str], speaker: str) -> list[Memory]:
    """Return the memories of `speaker`, in any scope, whose source is one of `sources`."""
    memory_ids = await memories.db.fetch_column(
        f"SELECT id FROM memories WHERE speaker = ? AND source {IN_JSON_ARRAY}", speaker, json.dumps(sources)
    )
    return await records.fetch_memories(memories.db, memory_ids, encode_scopes(await memories.list_scopes()))


async def find_unique_words(memories: Memories, texts: Sequence[str], to_delete: Sequence[Memory]) -> set[str]:
    """Return the words of `texts` whose stem occurs in no memory outside `to_delete`.

    These are the words that a paraphrase would leak. Stop words, single characters and "owner" are excluded.
    """
    words = {word for text in texts for word in split_words(text) if word not in STOP_WORDS and len(word) > 1}
    count_rows = await memories.db.fetch_all(
        f"""SELECT term, sum(memories) FROM terms WHERE shelf IN (SELECT id FROM shelves) AND term {IN_JSON_ARRAY}
            GROUP BY term""",
        json.dumps([hash_stem(word) for word in words]),
    )
    deleted_counts = Counter(term for memory in to_delete for term in set(extract_terms(memory.text)))
    remaining_counts = Counter(dict(map(tuple, count_rows))) - deleted_counts
    return {word for word in words if not remaining_counts[hash_stem(word)] and word != "owner"}


async def erase_memories(memories: Memories, to_delete: Sequence[Memory]) -> None:
    """Delete `to_delete`, then rebuild the full-text index and the file so that none of their bytes remain."""
    async with memories.db.write() as tx:
        memory_ids = [memory.id for memory in to_delete]
        scopes_json = encode_scopes([memory.scope for memory in to_delete])
        for memory in await records.fetch_memories(tx, memory_ids, scopes_json):
            await records.delete_memory(tx, memory.id)
        await tx.execute("INSERT INTO postings (postings) VALUES ('optimize')")
        await tx.execute(
            f"""DELETE FROM speakers WHERE name {IN_JSON_ARRAY}
                AND NOT EXISTS (SELECT 1 FROM memories m WHERE m.scope = speakers.scope AND speaker = name)""",
            json.dumps([memory.speaker for memory in to_delete]),
        )
    memories.indexer.remove_vectors(memory_ids)
    await memories.db.purge()
