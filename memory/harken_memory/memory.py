"""Facts and verbatim turns, each in one scope. Every read names its scopes, and the SQL enforces them."""

import itertools
import json
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Self

import numpy as np

from harken_memory import records, relevance_filter
from harken_memory.candidates import SEEDS_PER_CHANNEL, find_partitions, gather_candidates
from harken_memory.database import Database, MigrationGuard, open_database
from harken_memory.embedding import DEFAULT_MODEL, Embedder, select_model
from harken_memory.indexing import Indexer
from harken_memory.query import OWNER, parse_query
from harken_memory.ranking import Candidates, score_candidates
from harken_memory.records import (
    COLUMNS,
    IN_JSON_ARRAY,
    Kind,
    Memory,
    check_scope,
    check_text,
    encode_scopes,
    parse_row,
)
from harken_memory.stemming import Trait, can_contain_fact
from harken_memory.vector_index import FloatArray

MIGRATIONS = Path(__file__).with_name("migrations")
EMBEDDER_TIMEOUT_SECONDS = 1.5  # After this wait for the embedder, a search uses keywords only.
INSERT_BATCH_SIZE = 500  # Memories per transaction.
MAX_RECALLED = 6
MAX_SEARCH_RESULTS = 1000


class Memories:
    """A store of facts and turns with keyword and vector search. Create it with `Memories.open`."""

    def __init__(self, db: Database, model: str | None) -> None:
        self.db = db
        self.zone: tzinfo | None = None  # The time zone of dates in queries. None is the system zone.
        self.indexer = Indexer(db, Embedder(model))

    @classmethod
    @asynccontextmanager
    async def open(
        cls, path: Path, model: str | None = DEFAULT_MODEL, *, guard: MigrationGuard = nullcontext
    ) -> AsyncIterator[Self]:
        """Open the database at `path`, creating it or migrating it inside `guard`, and yield its store.

        `model` names the embedding model, which is downloaded on first use. With None, search uses keywords only.
        """
        async with open_database(path, MIGRATIONS, guard=guard) as db:
            memories = cls(db, model)
            try:
                yield memories
            finally:
                await memories.indexer.close()

    @property
    def embedder(self) -> Embedder:
        """The embedder of the current model."""
        return self.indexer.embedder

    async def set_model(self, model: str | None) -> None:
        """Switch to the embedding `model`. If it differs, memories are embedded again in the background."""
        if select_model(model) != self.embedder.name:
            previous_indexer = self.indexer
            self.indexer = Indexer(self.db, Embedder(model))
            await previous_indexer.close()
            self.indexer.request_indexing()

    async def remember(
        self,
        text: str,
        *,
        scope: str,
        source: str,
        thread: str | None = None,
        outside: bool = False,
        settle: bool = False,
    ) -> Memory:
        """Store `text` as a fact in `scope` and return it, or return the existing fact with the same text.

        `outside` marks a new fact as untrusted. Repeating a fact without `outside` makes it trusted and permanent, and
        a trusted fact never becomes untrusted. `settle` queues a new trusted fact for consolidation. Raise Refused if
        `text` or `scope` is invalid.
        """
        fact = Memory(check_text(text, "fact"), check_scope(scope), source, thread=thread, outside=outside)
        async with self.db.write() as tx:
            ((fact_id, is_new),) = await records.insert_memories(tx, scope, [fact], is_unread=settle and not outside)
            if not is_new and not outside:
                await tx.execute("UPDATE memories SET outside = 0, until = NULL, confidence = 1 WHERE id = ?", fact_id)
            fact = await records.get_memory(tx, fact_id, [scope])
        self.indexer.request_indexing()
        return fact

    async def retract_fact(self, fact_id: int, scopes: Sequence[str]) -> bool:
        """Delete fact `fact_id`, restore what it superseded, and expire its origin turns.

        Return False if it is not in `scopes`.
        """
        async with self.db.write() as tx:
            for fact in await records.fetch_memories(tx, [fact_id], encode_scopes(scopes)):
                await tx.execute(
                    """UPDATE memories SET until = NULL, successor = NULL, pinned = ? AND kind = 'fact'
                       WHERE successor = ? AND until = ?""",
                    fact.pinned,
                    fact_id,
                    fact.time,
                )
                await tx.execute(
                    "UPDATE memories SET until = ?, unread = 0 WHERE id IN (SELECT turn FROM origins WHERE fact = ?)",
                    time.time(),
                    fact_id,
                )
                await records.delete_memory(tx, fact_id)
                self.indexer.remove_vectors([fact_id])
                return True
        return False

    async def store_turns(
        self, turns: Sequence[Memory], *, was_acted_on: bool = False, fact_ids: Sequence[int] = ()
    ) -> bool:
        """Store `turns`, skipping duplicates, and return whether any of them needs consolidation.

        With `was_acted_on` or `fact_ids`, the owner's turns count as commands, which `recall` never returns. They also
        become the origins of `fact_ids`.
        """
        has_unread = False
        async with self.db.write() as tx:
            for turn in turns:
                turn = replace(turn, kind="turn", text=check_text(turn.text[: records.MAX_TURN_CHARACTERS], "turn"))
                is_unread = turn.speaker == OWNER and can_contain_fact(turn.text)
                has_unread |= is_unread
                ((turn_id, _),) = await records.insert_memories(
                    tx, check_scope(turn.scope), [turn], is_unread=is_unread
                )
                await tx.execute(
                    "UPDATE threads SET spoken = ? WHERE scope = ? AND name = ?", turn.time, turn.scope, turn.thread
                )
                if turn.speaker == OWNER and (was_acted_on or fact_ids):
                    await tx.execute(
                        "UPDATE memories SET traits = traits | ? WHERE id = ?", int(Trait.IMPERATIVE), turn_id
                    )
                    await tx.execute(
                        f"INSERT OR IGNORE INTO origins SELECT id, ? FROM memories WHERE id {IN_JSON_ARRAY}",
                        turn_id,
                        json.dumps(fact_ids),
                    )
        self.indexer.request_indexing()
        return has_unread

    async def add_all(self, memories: Iterable[Memory]) -> list[tuple[int, bool]]:
        """Store `memories` in order, without consolidation. Return the id of each, and whether it is new.

        Raise Refused for an invalid scope or text, or if a scope would exceed MAX_PINNED_CHARACTERS.
        """
        validated = [
            replace(memory, scope=check_scope(memory.scope), text=check_text(memory.text, memory.kind), id=0)
            for memory in memories
        ]
        results = []
        for batch in itertools.batched(validated, INSERT_BATCH_SIZE, strict=False):
            async with self.db.write() as tx:
                for scope, group in itertools.groupby(batch, lambda memory: memory.scope):
                    results += await records.insert_memories(tx, scope, list(group))
                    await records.check_pinned_size(tx, scope)
        self.indexer.request_indexing()
        return results

    async def search(
        self, query: str, scopes: Sequence[str], *, limit: int = 10, kind: Kind | None = None, wait: bool = False
    ) -> list[Memory]:
        """Return up to `limit` memories in `scopes` that match `query`, best first and with their `score`.

        `kind` restricts them to facts or turns. With `wait`, first download the embedding model and finish indexing.
        """
        if wait:
            await self.indexer.wait_until_indexed()
        limit = min(limit, MAX_SEARCH_RESULTS)
        candidates = await self.find_candidates(
            query, scopes, kind=kind, seed_count=max(SEEDS_PER_CHANNEL, limit), wait=wait
        )
        if candidates is None:
            return []
        scores = score_candidates(candidates, time.time())
        top_ranked = await self._fetch_top_ranked(candidates, scores, scopes, 2 * limit + 10)
        return top_ranked[:limit]

    async def recall(
        self, query: str, scopes: Sequence[str], *, thread: str | None = None, max_tokens: int = 400
    ) -> list[Memory]:
        """Return the memories to add to a prompt: the pinned facts, then those relevant to `query`, oldest first.

        There are at most MAX_RECALLED relevant ones, often none, and they fit in `max_tokens`. Turns of `thread` are
        excluded, since the prompt already has them.
        """
        now = time.time()
        selected: list[Memory] = []
        candidates = await self.find_candidates(query, scopes, seed_count=SEEDS_PER_CHANNEL // 2)
        if candidates and (scores := relevance_filter.score_relevance(candidates, now)).max() > 0:
            top_ranked = await self._fetch_top_ranked(
                candidates, scores, scopes, min(int((scores > 0).sum()), 5 * MAX_RECALLED)
            )
            origin_ids = await self.db.fetch_column(
                f"SELECT turn FROM origins WHERE fact {IN_JSON_ARRAY}", json.dumps([memory.id for memory in top_ranked])
            )
            for memory in top_ranked:
                is_in_prompt = memory.kind == "turn" and (memory.thread == thread or memory.text == query.strip())
                token_count = relevance_filter.estimate_tokens(memory.text)
                if not (is_in_prompt or memory.pinned or memory.id in origin_ids) and token_count <= max_tokens:
                    selected.append(memory)
                    max_tokens -= token_count
        return [*await self.list_pinned(scopes), *sorted(selected[:MAX_RECALLED], key=lambda memory: memory.time)]

    async def list_pinned(self, scopes: Sequence[str]) -> list[Memory]:
        """Return the pinned facts in `scopes` that are trusted and unexpired, in id order."""
        rows = await self.db.fetch_all(
            f"""SELECT {COLUMNS} FROM memories INDEXED BY memories_pinned
                WHERE pinned AND scope {IN_JSON_ARRAY} AND NOT outside AND coalesce(until > ?, 1) ORDER BY id""",
            encode_scopes(scopes),
            time.time(),
        )
        return [parse_row(row) for row in rows]

    async def find_candidates(
        self,
        query: str,
        scopes: Sequence[str],
        *,
        kind: Kind | None = None,
        seed_count: int = SEEDS_PER_CHANNEL,
        wait: bool = False,
    ) -> Candidates | None:
        """Return the unranked candidates for `query` in `scopes`, or None if there are none.

        `seed_count` limits each retrieval channel. Unless `wait` is set, use keywords only if the embedder is not ready
        within EMBEDDER_TIMEOUT_SECONDS.
        """
        partitions = await find_partitions(self.db, encode_scopes(scopes), kind)
        indexer = self.indexer
        if not partitions.memory_count:
            return None
        parsed_query = await parse_query(self.db, query, partitions.scopes_json, datetime.now(self.zone))
        if not parsed_query.terms:
            return None
        query_vector = nearest_ids = None
        timeout = None if wait else EMBEDDER_TIMEOUT_SECONDS
        if await indexer.load_partitions(partitions.ids, timeout=timeout) and indexer.embedder.can_embed(query):
            query_vector = await indexer.embedder.embed_query(parsed_query.text)
            nearest_ids = [
                memory_id
                for partition_ids in partitions.ids_by_kind.values()
                for memory_id in indexer.find_nearest(query_vector, partition_ids, seed_count)
            ]
        pool = await gather_candidates(self.db, parsed_query, partitions, nearest_ids, seed_count)
        if pool is None:
            return None
        if query_vector is None or pool.is_embedded.mean() < 0.5:
            return Candidates(parsed_query, pool, None)
        return Candidates(parsed_query, pool, query_vector, indexer.embedder.baseline_similarity)

    async def _fetch_top_ranked(
        self, candidates: Candidates, scores: FloatArray, scopes: Sequence[str], limit: int
    ) -> list[Memory]:
        """Fetch the `limit` candidates with the highest finite `scores`, and keep the first of any identical ones."""
        order = np.lexsort((-candidates.pool.times, -scores))[: min(limit, np.isfinite(scores).sum())]
        scores_by_id = dict(zip(candidates.pool.ids[order].tolist(), scores[order].tolist(), strict=True))
        unique_memories: dict[object, Memory] = {}
        for memory in await records.fetch_memories(self.db, [*scores_by_id], encode_scopes(scopes)):
            identity = (memory.text, memory.scope, memory.speaker, memory.is_expired)
            unique_memories.setdefault(identity, replace(memory, score=round(scores_by_id[memory.id], 3)))
        return list(unique_memories.values())

    async def get(self, memory_id: int, scopes: Sequence[str]) -> Memory:
        """Return memory `memory_id`. Raise Refused if it is not in `scopes`."""
        return await records.get_memory(self.db, memory_id, scopes)

    async def list_newest(
        self, scopes: Sequence[str], *, kind: Kind = "fact", limit: int = 200, include_expired: bool = False
    ) -> list[Memory]:
        """Return the newest `limit` memories of `kind` in `scopes`, oldest first.

        Expired facts are listed only with `include_expired`. Expired turns are always listed.
        """
        if kind == "fact":
            clause = "INDEXED BY memories_facts WHERE kind = 'fact' AND scope"
        else:
            clause = "WHERE kind = 'turn' AND +scope"  # The unary plus keeps SQLite from using an index on scope.
        rows = await self.db.fetch_all(
            f"""SELECT {COLUMNS} FROM memories {clause} {IN_JSON_ARRAY}
                AND (? OR coalesce(until > ?, 1)) ORDER BY id DESC LIMIT ?""",
            encode_scopes(scopes),
            include_expired or kind == "turn",
            time.time(),
            limit,
        )
        return [parse_row(row) for row in reversed(rows)]

    async def list_after(self, memory_id: int, scopes: Sequence[str], *, limit: int) -> list[Memory]:
        """Return up to `limit` memories in `scopes` whose id exceeds `memory_id`, in id order."""
        rows = await self.db.fetch_all(
            f"SELECT {COLUMNS} FROM memories WHERE id > ? AND +scope {IN_JSON_ARRAY} ORDER BY id LIMIT ?",
            memory_id,
            encode_scopes(scopes),
            limit,
        )
        return [parse_row(row) for row in rows]

    async def list_scopes(self) -> list[str]:
        """Return the sorted names of the scopes that have at least one memory."""
        return await self.db.fetch_column("SELECT DISTINCT scope FROM shelves WHERE size ORDER BY scope")
