"""The stored part of the search index over skills and operations: their keywords and embedding vectors."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Row

from harken.store import Sql, flags
from harken_memory.fts_tokenizer import build_index_text, build_match_expression, extract_keywords

SKILLS_CAPABILITY = "skills"
MAX_DESCRIPTION_LENGTH = 1024  # In characters.
_SKILLS_INDEXED = flags.Flag[bool]("skills indexed")

EntryDefinition = tuple[str, str, str]  # The capability, the name and the description.


@dataclass(frozen=True)
class SearchEntry:
    """An indexed skill or operation. `model` is the embedding model that produced `vector`, if there is one."""

    id: int
    capability: str
    name: str
    description: str
    model: str | None
    vector: bytes | None


def _map_row(row: Row) -> SearchEntry:
    return SearchEntry(
        id=row["id"],
        capability=row["capability"],
        name=row["name"],
        description=row["description"],
        model=row["model"],
        vector=row["vector"],
    )


async def is_skill_index_current(db: Sql) -> bool:
    """Return whether the skills table is unchanged since the last `sync_skills`."""
    return bool(await _SKILLS_INDEXED.get(db))


async def sync_skills(tx: Sql) -> list[int]:
    """Make the index's skill entries match the usable skills, and return the ids of the deleted entries."""
    rows = await tx.fetch_all("SELECT name, json_extract(skill, '$.description') FROM live_skills")
    await _SKILLS_INDEXED.put(tx, True)
    return await _sync_entries(tx, "=", [(SKILLS_CAPABILITY, name, description) for name, description in rows])


async def sync_operations(tx: Sql, operations: Iterable[EntryDefinition]) -> list[int]:
    """Make the index's operation entries match `operations`, and return the ids of the deleted entries."""
    return await _sync_entries(tx, "!=", operations)


async def _sync_entries(tx: Sql, comparison: str, definitions: Iterable[EntryDefinition]) -> list[int]:
    """Make the entries match `definitions`, and return the ids of the deleted ones.

    `comparison` is "=" to select the entries of skills, or "!=" to select those of operations.
    """
    rows = await tx.fetch_all(
        f"SELECT capability, name, description, id FROM findable WHERE capability {comparison} ?", SKILLS_CAPABILITY
    )
    existing_ids = {(capability, name, description): entry_id for capability, name, description, entry_id in rows}
    expected = {(capability, name, text[:MAX_DESCRIPTION_LENGTH]) for capability, name, text in definitions}
    stale_ids = [existing_ids[definition] for definition in existing_ids.keys() - expected]
    stale_rows = [(entry_id,) for entry_id in stale_ids]
    await tx.execute_many("DELETE FROM findable WHERE id = ?", stale_rows)
    await tx.execute_many("DELETE FROM findable_words WHERE rowid = ?", stale_rows)
    last_id = await tx.fetch_value("SELECT coalesce(max(id), 0) FROM findable")
    missing = sorted(expected - existing_ids.keys())
    await tx.execute_many("INSERT INTO findable (capability, name, description) VALUES (?, ?, ?)", missing)
    new_rows = await tx.fetch_all("SELECT id, name, description FROM findable WHERE id > ?", last_id)
    keyword_rows = [(entry_id, build_index_text(f"{name} {name} {text}")) for entry_id, name, text in new_rows]
    await tx.execute_many("INSERT INTO findable_words (rowid, words) VALUES (?, ?)", keyword_rows)
    return stale_ids


async def search_keywords(db: Sql, query: str, limit: int, capability: str) -> dict[int, float]:
    """Return the BM25 scores, by entry id, of the best `limit` matches for the keywords of `query`.

    A non-empty `capability` restricts the search to its entries.
    """
    rows = await db.fetch_all(
        """SELECT rowid, -rank FROM findable_words WHERE findable_words MATCH ?1
           AND (?2 = '' OR ?2 = (SELECT capability FROM findable WHERE id = findable_words.rowid))
           ORDER BY rank LIMIT ?3""",
        build_match_expression(extract_keywords(query)),
        capability,
        limit,
    )
    return {row[0]: row[1] for row in rows}


async def get_entries(db: Sql, entry_ids: Iterable[int]) -> list[SearchEntry]:
    """Return the existing entries among `entry_ids`, in no particular order."""
    rows = await db.fetch_all(
        "SELECT * FROM findable WHERE id IN (SELECT value FROM json_each(?))", json.dumps([*entry_ids])
    )
    return [_map_row(row) for row in rows]


async def list_vectors(db: Sql, model: str) -> list[tuple[int, str, bytes]]:
    """Return the id, capability and vector of each entry that `model` has embedded."""
    rows = await db.fetch_all("SELECT id, capability, vector FROM findable WHERE model = ?", model)
    return [(row[0], row[1], row[2]) for row in rows]


async def list_unembedded_entries(db: Sql, model: str, limit: int) -> list[SearchEntry]:
    """Return up to `limit` entries that have no vector from `model`."""
    sql = "SELECT * FROM findable WHERE model IS NULL OR model < ?1 OR model > ?1 LIMIT ?2"
    return [_map_row(row) for row in await db.fetch_all(sql, model, limit)]


async def save_vectors(tx: Sql, model: str, vectors: Iterable[tuple[int, bytes]]) -> None:
    """Store `vectors`, which are pairs of an entry id and a vector that `model` produced."""
    await tx.execute_many(
        "UPDATE findable SET model = ?, vector = ? WHERE id = ?",
        [(model, vector, entry_id) for entry_id, vector in vectors],
    )
