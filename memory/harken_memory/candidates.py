"""Candidate retrieval: the top keyword, vector and date matches, with their neighboring turns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Row

import numpy as np
from numpy.typing import NDArray

from harken_memory.database import Sql
from harken_memory.query import ROLES, ParsedQuery
from harken_memory.records import IN_JSON_ARRAY, POSITIONS_PER_THREAD, Kind, format_token
from harken_memory.vector_index import FloatArray, IntArray, decode_codes, normalize_codes

SEEDS_PER_CHANNEL = 50  # A channel is one retrieval method: keywords, vectors or dates.
NEIGHBOR_RADIUS = 2  # Turns included on each side of a seed.
MAX_POSTINGS = 12_000  # Bounds the postings that a query reads, however large the scopes are.

BoolArray = NDArray[np.bool_]


@dataclass(frozen=True)
class CandidatePool:
    """The candidates of one query as parallel arrays, sorted by thread and position."""

    ids: IntArray
    positions: IntArray  # A memory outside any thread gets a thread of its own.
    is_fact: BoolArray
    speakers: NDArray[np.object_]
    times: NDArray[np.float64]
    end_times: NDArray[np.float64]
    successor_ids: IntArray
    is_untrusted: BoolArray
    traits: IntArray
    term_lengths: IntArray
    terms: NDArray[np.uint32]  # The terms of all candidates, concatenated. `term_lengths` delimits them.
    vectors: FloatArray | None
    is_embedded: BoolArray
    sentence_codes: Sequence[bytes | None]  # The concatenated codes of the sentences of each candidate.
    corpus_size: int  # The number of memories in the searched partitions.
    document_frequencies: IntArray  # For each query term, the number of memories that contain it.

    @property
    def idf(self) -> FloatArray:
        """The inverse document frequency of each query term."""
        return _compute_idf(self.document_frequencies, self.corpus_size)


def _compute_idf(document_frequencies: IntArray, corpus_size: int) -> FloatArray:
    return np.log1p((corpus_size - document_frequencies + 0.5) / (document_frequencies + 0.5)).astype(np.float32)


@dataclass(frozen=True)
class Partitions:
    """The partitions that a search may read. A partition, a row of `shelves`, holds one kind of one scope."""

    scopes_json: str  # As returned by `encode_scopes`.
    ids_by_kind: dict[str, list[int]]
    memory_count: int

    @property
    def ids(self) -> list[int]:
        """The partition ids of all kinds."""
        return [partition_id for partition_ids in self.ids_by_kind.values() for partition_id in partition_ids]


async def find_partitions(db: Sql, scopes_json: str, kind: Kind | None) -> Partitions:
    """Return the non-empty partitions of `scopes_json` that hold `kind`, or either kind if it is None."""
    rows = await db.fetch_all(
        f"SELECT id, kind, size FROM shelves WHERE scope {IN_JSON_ARRAY} AND size AND kind = coalesce(?, kind)",
        scopes_json,
        kind,
    )
    ids_by_kind: dict[str, list[int]] = {}
    for row in rows:
        ids_by_kind.setdefault(row["kind"], []).append(row["id"])
    return Partitions(scopes_json, ids_by_kind, sum(row["size"] for row in rows))


async def gather_candidates(
    db: Sql, query: ParsedQuery, partitions: Partitions, nearest_ids: Sequence[int] | None, seed_count: int
) -> CandidatePool | None:
    """Return the seeds for `query` with their successors, predecessors and neighboring turns, or None if none exist.

    The seeds are `nearest_ids`, the memories in the date ranges of `query`, and the top `seed_count` keyword matches of
    each kind (twice as many without `nearest_ids`). If `nearest_ids` is None, the pool has no vectors.
    """
    term_rows = await db.fetch_all(
        f"SELECT shelf, term, memories FROM terms WHERE shelf {IN_JSON_ARRAY} AND term {IN_JSON_ARRAY}",
        json.dumps(partitions.ids),
        json.dumps(query.terms),
    )
    seed_ids = list(nearest_ids or [])
    scopes_json = partitions.scopes_json
    corpus_size = partitions.memory_count
    frequencies = np.zeros(len(query.terms), np.int64)
    for partition_ids in partitions.ids_by_kind.values():
        tokens: list[list[str]] = [[] for _ in query.terms]
        kind_frequencies = np.zeros_like(frequencies)
        for partition_id, term, memory_count in term_rows:
            if partition_id in partition_ids:
                tokens[query.terms.index(term)].append(format_token(partition_id, term))
                kind_frequencies[query.terms.index(term)] += memory_count
        seed_ids += await _search_keywords(
            db, tokens, kind_frequencies, corpus_size, seed_count * (1 if nearest_ids else 2)
        )
        frequencies += kind_frequencies
    for start, end in query.date_ranges:
        seed_ids += await db.fetch_column(
            f"SELECT id FROM memories WHERE scope {IN_JSON_ARRAY} AND time >= ? AND time < ? LIMIT {SEEDS_PER_CHANNEL}",
            scopes_json,
            start,
            end,
        )
    vector_columns = "NULL, NULL" if nearest_ids is None else "v.code, v.sentences"
    candidate_rows = await db.fetch_all(
        f"""WITH seeds AS MATERIALIZED (SELECT id, place, successor FROM memories WHERE id {IN_JSON_ARRAY})
            SELECT m.id, coalesce(m.place, -m.id * {POSITIONS_PER_THREAD}), m.kind = 'fact',
                   coalesce(m.speaker, ''), m.time, coalesce(m.until, 1e18), coalesce(m.successor, 0), m.outside,
                   m.traits, m.terms, {vector_columns}
            FROM memories m LEFT JOIN vectors v USING (id)
            WHERE +m.scope {IN_JSON_ARRAY} AND m.kind {IN_JSON_ARRAY} AND m.id IN (
                SELECT id FROM seeds UNION ALL SELECT successor FROM seeds
                UNION ALL SELECT o.id FROM seeds s CROSS JOIN memories o ON o.successor = s.id
                UNION ALL SELECT o.id FROM seeds s CROSS JOIN memories o
                          ON o.place BETWEEN s.place - {NEIGHBOR_RADIUS} AND s.place + {NEIGHBOR_RADIUS})""",
        json.dumps(seed_ids),
        scopes_json,
        json.dumps([*partitions.ids_by_kind]),
    )
    if not candidate_rows:
        return None
    return _build_pool(sorted(candidate_rows, key=lambda row: row[1]), corpus_size, frequencies)


async def _search_keywords(
    db: Sql, tokens: list[list[str]], frequencies: IntArray, corpus_size: int, limit: int
) -> list[int]:
    """Return the ids of up to `limit` memories, by descending sum of the IDF of their matching terms.

    `tokens` and `frequencies` have one entry for each query term. The postings of rare terms are read in full. A common
    term counts only for memories that also contain a rare one.
    """
    order = [index for index in np.argsort(frequencies, kind="stable") if frequencies[index]]
    if not order:
        return []
    rare_count = max(int(np.searchsorted(frequencies[order].cumsum(), MAX_POSTINGS)), 1)
    order = order[: rare_count + 4]
    expressions = [" OR ".join(tokens[index]) for index in order]
    expressions[rare_count:] = [
        f"({expression}) AND ({' OR '.join(expressions[: min(rare_count, 3)])})"
        for expression in expressions[rare_count:]
    ]
    posting_texts = await db.fetch_column(
        f"""SELECT (SELECT coalesce(group_concat(rowid), '') FROM (
                        SELECT rowid FROM postings WHERE postings MATCH value ORDER BY rowid DESC LIMIT {MAX_POSTINGS}))
            FROM json_each(?)""",
        json.dumps(expressions),
    )
    postings = [np.fromstring(text, np.int64, sep=",") for text in posting_texts]
    ids, id_indexes = np.unique(np.concatenate(postings), return_inverse=True)
    scores = np.bincount(
        id_indexes,
        np.repeat(_compute_idf(frequencies[order], corpus_size), [len(posting_ids) for posting_ids in postings]),
    )
    return list(ids[np.argsort(scores, kind="stable")[::-1][:limit]].tolist())


def _build_pool(rows: list[Row], corpus_size: int, frequencies: IntArray) -> CandidatePool:
    *columns, codes, sentences = zip(*rows, strict=True)
    ids, positions, fact_flags, speakers, times, end_times, successor_ids, untrusted_flags, traits, term_blobs = columns
    zero_code = bytes(len(next(filter(None, codes), b"")))
    roles = {speaker: ROLES.get(speaker.casefold(), speaker) for speaker in set(speakers)}
    return CandidatePool(
        np.array(ids),
        np.array(positions),
        np.array(fact_flags, bool),
        np.array([roles[speaker] for speaker in speakers], object),
        np.array(times),
        np.array(end_times),
        np.array(successor_ids),
        np.array(untrusted_flags, bool),
        np.array(traits),
        np.array([len(blob) // 4 for blob in term_blobs]),
        np.frombuffer(b"".join(term_blobs), np.uint32),
        normalize_codes(decode_codes([code or zero_code for code in codes])) if zero_code else None,
        np.array([code is not None for code in codes]),
        sentences,
        corpus_size,
        frequencies,
    )
