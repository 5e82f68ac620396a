"""One index over built-in operations, MCP tools and skills, searched by keywords and by embedding similarity."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from harken.store import Database, search_index
from harken.store.search_index import EntryDefinition, SearchEntry
from harken_memory import Memories
from harken_memory.embedding import Embedder
from harken_memory.fts_tokenizer import extract_keywords
from harken_memory.vector_index import FloatArray, VectorIndex, decode_codes, normalize_codes, quantize_vectors

CANDIDATE_COUNT = 40  # From each of keyword search and vector search.
EMBEDDING_BATCH_SIZE = 25
MAX_KEYWORD_BONUS = 0.18  # The most that matching keywords add to the similarity.
HALF_BONUS_BM25_SCORE = 8  # The BM25 score that earns half of MAX_KEYWORD_BONUS.
DEFAULT_SIMILARITY = 0.25  # For an entry that matches keywords and has no vector.


@dataclass(frozen=True)
class SearchHit:
    """An operation or a skill that matches a query. A higher `score` is more relevant."""

    capability: str
    name: str
    description: str
    score: float


class OperationIndex:
    """Hybrid search over the stored entries.

    It keeps their vectors in memory, and embeds new ones in the background.
    """

    def __init__(self, db: Database, memories: Memories) -> None:
        self._db = db
        self._memories = memories
        self._operations: list[EntryDefinition] = []
        self._model_name: str | None = None
        self._vectors: dict[str, VectorIndex] = defaultdict(VectorIndex)  # By capability. The key "" has all vectors.
        self._update_lock = asyncio.Lock()
        self._embedding_task: asyncio.Task[None] | None = None
        self._has_pending_entries = True

    async def sync_operations(self, operations: Iterable[EntryDefinition]) -> None:
        """Make the stored operation entries equal to `operations`, unless those are unchanged since the last call."""
        definitions = list(operations)
        if definitions != self._operations:
            async with self._update_lock, self._db.write() as tx:
                self._invalidate_entries(await search_index.sync_operations(tx, definitions))
            self._operations = definitions

    async def search(self, query: str, limit: int, capability: str = "", *, wait: bool = False) -> list[SearchHit]:
        """Return up to `limit` hits for `query`, within `capability` if given: an exact name first, then by score.

        Entries that are not yet embedded match by keywords only. With `wait`, wait until all are embedded.
        """
        if not extract_keywords(query):
            return []
        embedder = self._memories.embedder
        candidate_count = max(CANDIDATE_COUNT, limit)
        has_vectors = await self._refresh_vectors(embedder, wait)
        keyword_search = search_index.search_keywords(self._db, query, candidate_count, capability)
        nearest_ids = set[int]()
        query_vectors = None
        if not (has_vectors and embedder.can_embed(query)):
            bm25_scores = await keyword_search
        else:
            bm25_scores, query_vectors = await asyncio.gather(keyword_search, embedder.embed_query_tokens(query))
            vector_index = self._vectors.get(capability, VectorIndex())
            nearest_ids = {entry_id for entry_id, _ in vector_index.find_nearest(query_vectors[0], candidate_count)}
        entries = await search_index.get_entries(self._db, nearest_ids | bm25_scores.keys())
        similarities = {}
        if query_vectors is not None:
            embedded_entries = [entry for entry in entries if entry.model == self._model_name]
            similarities = _compute_similarities(query_vectors, embedded_entries, embedder)
        hits = []
        for entry in entries:
            similarity = similarities.get(entry.id, DEFAULT_SIMILARITY)
            score = similarity + _compute_keyword_bonus(bm25_scores.get(entry.id, 0))
            hits.append(SearchHit(entry.capability, entry.name, entry.description, score))
        exact_name = query.strip().casefold()
        return sorted(hits, key=lambda hit: (hit.name.casefold() != exact_name, -hit.score, hit.name))[:limit]

    def _invalidate_entries(self, removed_ids: list[int]) -> None:
        self._has_pending_entries = True
        for index in self._vectors.values():
            index.remove(removed_ids)

    async def _refresh_vectors(self, embedder: Embedder, wait: bool) -> bool:
        """Sync the skill entries, start embedding the pending ones, and return whether the embedder is loaded."""
        if not await search_index.is_skill_index_current(self._db):
            async with self._update_lock, self._db.write() as tx:
                self._invalidate_entries(await search_index.sync_skills(tx))
        if not await embedder.load(wait_for_download=wait):
            return False
        async with self._update_lock:
            if self._model_name != embedder.name:
                self._vectors.clear()
                self._add_vectors(await search_index.list_vectors(self._db, embedder.name or ""))
                self._model_name = embedder.name
                self._has_pending_entries = True
        if self._has_pending_entries and (self._embedding_task is None or self._embedding_task.done()):
            self._embedding_task = asyncio.create_task(self._embed_pending_entries(embedder))
        if wait and self._embedding_task:
            await asyncio.shield(self._embedding_task)
        return True

    def _add_vectors(self, rows: list[tuple[int, str, bytes]]) -> None:
        """Add `rows` of (entry id, capability, vector) to the index of their capability and to the combined index."""
        for capability in {"", *(row[1] for row in rows)}:
            matching_rows = [row for row in rows if capability in ("", row[1])]
            self._vectors[capability].add(
                [row[0] for row in matching_rows], decode_codes([row[2] for row in matching_rows])
            )

    async def _embed_pending_entries(self, embedder: Embedder) -> None:
        model_name = embedder.name or ""
        while self._has_pending_entries and self._model_name == model_name:
            self._has_pending_entries = False
            while self._model_name == model_name and (
                batch := await search_index.list_unembedded_entries(self._db, model_name, EMBEDDING_BATCH_SIZE)
            ):
                vectors = await embedder.embed_passages([text for entry in batch for text in _build_passages(entry)])
                codes = [code.tobytes() for code in quantize_vectors(vectors[::2] + vectors[1::2])]
                async with self._update_lock, self._db.write() as tx:
                    await search_index.save_vectors(
                        tx, model_name, zip((entry.id for entry in batch), codes, strict=True)
                    )
                    if self._model_name == model_name:
                        saved_entries = await search_index.get_entries(tx, (entry.id for entry in batch))
                        self._add_vectors(
                            [(entry.id, entry.capability, entry.vector or b"") for entry in saved_entries]
                        )


def _build_passages(entry: SearchEntry) -> tuple[str, str]:
    """Return `entry` phrased as a listing and as a request, because the queries that it must match are requests."""
    text = entry.description[:500]
    return f"{re.sub(r'[_.-]+', ' ', entry.name)}: {text}", f"Can you help me with this? {text}"


def _compute_similarities(
    query_vectors: FloatArray, entries: list[SearchEntry], embedder: Embedder
) -> dict[int, float]:
    """Return by entry id the mean of its similarity to the whole query and to its closest token. 0 means unrelated.

    The closest token counts because a long request often depends on one word.
    """
    if not entries:
        return {}
    similarities = query_vectors @ normalize_codes(decode_codes([entry.vector or b"" for entry in entries])).T
    mean_similarities = (similarities[0] + np.max(similarities, axis=0)) / 2
    scaled_similarities = (mean_similarities - embedder.baseline_similarity) / (1 - embedder.baseline_similarity)
    return dict(zip((entry.id for entry in entries), scaled_similarities.tolist(), strict=True))


def _compute_keyword_bonus(bm25_score: float) -> float:
    return MAX_KEYWORD_BONUS * bm25_score / (bm25_score + HALF_BONUS_BM25_SCORE)
