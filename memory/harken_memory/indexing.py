"""Embed memories in the background, and keep an in-memory vector index for each partition."""

import asyncio
import json
import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from harken_memory.database import Database
from harken_memory.embedding import Embedder
from harken_memory.query import convert_to_first_person
from harken_memory.records import IN_JSON_ARRAY
from harken_memory.vector_index import FloatArray, VectorIndex, decode_codes, quantize_vectors

log = logging.getLogger(__name__)

EMBEDDING_BATCH_SIZE = 48
LOAD_PAGE_SIZE = 5000

_SELECT_UNEMBEDDED = """SELECT u.id, s.id AS shelf, m.text
                 FROM unembedded u CROSS JOIN memories m USING (id) CROSS JOIN shelves s USING (scope, kind)"""


class Indexer:
    """Maintains the vectors of one embedder. Its indexes only propose ids, which callers must check with SQL."""

    def __init__(self, db: Database, embedder: Embedder) -> None:
        self.embedder = embedder
        self._db = db
        self._indexes: dict[int, VectorIndex] = {}
        self._load_tasks: dict[int, asyncio.Task[None]] = {}
        self._embedding_task: asyncio.Task[None] | None = None
        self._is_requested = False
        self._is_model_checked = False
        self._model_check_lock = asyncio.Lock()

    @property
    def is_busy(self) -> bool:
        """Whether the background embedding task is running."""
        return self._embedding_task is not None and not self._embedding_task.done()

    def request_indexing(self) -> None:
        """Embed the memories that have no vector yet, in the background. Do nothing if there is no model."""
        self._is_requested = True
        if self.embedder.name and not self.is_busy:
            self._embedding_task = asyncio.create_task(self._embed_pending())
            self._embedding_task.add_done_callback(_log_failure)

    async def wait_until_indexed(self, timeout: float | None = None) -> int:
        """Start indexing, and wait until it ends, the model fails to load, or `timeout` seconds pass.

        Return the number of memories left to embed if indexing is still running, and otherwise 0.
        """
        self.request_indexing()
        if self._embedding_task:
            await asyncio.wait([self._embedding_task], timeout=timeout)
        return int(await self._db.fetch_value("SELECT count(*) FROM unembedded")) if self.is_busy else 0

    async def load_partitions(self, partition_ids: Sequence[int], *, timeout: float | None) -> bool:
        """Load the model and the indexes of `partition_ids`, and return whether that succeeded in time.

        `timeout` is in seconds. If it is None, also wait for a download of the model.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                if not await self.embedder.load(wait_for_download=timeout is None):
                    return False
                for partition_id in partition_ids:
                    if partition_id not in self._load_tasks:
                        self._load_tasks[partition_id] = asyncio.create_task(self._load_partition(partition_id))
                    await asyncio.shield(self._load_tasks[partition_id])
                return True
        return False

    def find_nearest(self, vector: FloatArray, partition_ids: Sequence[int], limit: int) -> list[int]:
        """Return the ids of the `limit` memories nearest to `vector` in the loaded `partition_ids`, nearest first."""
        matches = [
            match for partition_id in partition_ids for match in self._indexes[partition_id].find_nearest(vector, limit)
        ]
        return [memory_id for memory_id, _ in sorted(matches, key=lambda match: -match[1])[:limit]]

    def remove_vectors(self, memory_ids: Sequence[int]) -> None:
        """Remove `memory_ids` from the in-memory indexes. The database is not changed."""
        for index in self._indexes.values():
            index.remove(memory_ids)

    async def close(self) -> None:
        """Cancel the background tasks, and wait for them to end."""
        tasks = [task for task in (self._embedding_task, *self._load_tasks.values()) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _discard_stale_vectors(self) -> None:
        """Delete the vectors of any other model, and queue their memories. Call it only once this model has loaded."""
        async with self._model_check_lock:
            if (
                not self._is_model_checked
                and await self._db.fetch_value("SELECT model FROM embedded_with") != self.embedder.name
            ):
                async with self._db.write() as tx:
                    await tx.execute("INSERT OR IGNORE INTO unembedded SELECT id FROM vectors")
                    await tx.execute("DELETE FROM vectors")
                    await tx.execute("REPLACE INTO embedded_with (rowid, model) VALUES (1, ?)", self.embedder.name)
                self.request_indexing()
            self._is_model_checked = True

    async def _load_partition(self, partition_id: int) -> None:
        await self._discard_stale_vectors()
        index = self._indexes.setdefault(partition_id, VectorIndex())
        last_id = 0
        while rows := await self._db.fetch_all(
            f"SELECT id, code FROM vectors WHERE shelf = ? AND id > ? ORDER BY id LIMIT {LOAD_PAGE_SIZE}",
            partition_id,
            last_id,
        ):
            index.add([row[0] for row in rows], decode_codes([row[1] for row in rows]))
            last_id = rows[-1][0]

    async def _embed_pending(self) -> None:
        while self._is_requested:
            self._is_requested = False
            has_memories = await self._db.fetch_value("SELECT 1 FROM memories LIMIT 1")
            if not has_memories or not await self.embedder.load(wait_for_download=True):
                continue
            await self._discard_stale_vectors()
            while await self._embed_next_batch():
                pass

    async def _embed_next_batch(self) -> bool:
        """Embed the newest memories that have no vector, and return whether there were any."""
        rows = await self._db.fetch_all(f"{_SELECT_UNEMBEDDED} ORDER BY u.id DESC LIMIT {EMBEDDING_BATCH_SIZE}")
        if not rows:
            return False
        texts = [convert_to_first_person(row["text"]) for row in rows]
        codes = [quantize_vectors(vectors) for vectors in await self.embedder.embed_with_sentences(texts)]
        async with self._db.write() as tx:
            ids = json.dumps([row["id"] for row in rows])
            current_rows = set(map(tuple, await tx.fetch_all(f"{_SELECT_UNEMBEDDED} WHERE u.id {IN_JSON_ARRAY}", ids)))
            # Skip the memories that were edited or forgotten during inference.
            unchanged = [offset for offset, row in enumerate(rows) if tuple(row) in current_rows]
            await tx.execute_many(
                "REPLACE INTO vectors VALUES (?, ?, ?, ?)",
                ((*rows[offset][:2], codes[offset][0].tobytes(), codes[offset][1:].tobytes()) for offset in unchanged),
            )
            await tx.execute_many("DELETE FROM unembedded WHERE id = ?", (rows[offset][:1] for offset in unchanged))
        for partition_id, index in self._indexes.items():
            in_partition = [offset for offset in unchanged if rows[offset]["shelf"] == partition_id]
            index.add(
                [rows[offset]["id"] for offset in in_partition], np.array([codes[offset][0] for offset in in_partition])
            )
        return True


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.warning("Embedding failed, and resumes at the next indexing request: %s", error)
