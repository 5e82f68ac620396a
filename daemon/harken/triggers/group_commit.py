"""Write the items of concurrent callers in one transaction."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from harken.store import Sql

MAX_BATCH_SIZE = 100  # A caller that finds this many items in the open batch starts a new one.


@dataclass(frozen=True, slots=True)
class _Batch[Item]:
    items: list[Item]
    commit_task: asyncio.Task[None]


class GroupCommit[Item]:
    """Callers that wait for the write lock at the same time share one commit."""

    def __init__(
        self,
        begin_transaction: Callable[[], AbstractAsyncContextManager[Sql]],
        write_item: Callable[[Sql, Item], Awaitable[None]],
    ) -> None:
        self._begin_transaction = begin_transaction
        self._write_item = write_item
        self._open_batch: _Batch[Item] | None = None

    async def commit_items(self, items: Iterable[Item]) -> None:
        """Return once `items` are committed. Cancelling the caller does not cancel the commit."""
        batch = self._open_batch
        if batch is None or len(batch.items) >= MAX_BATCH_SIZE:
            batch_items: list[Item] = []
            batch = _Batch(batch_items, asyncio.create_task(self._write_batch(batch_items)))
            self._open_batch = batch
        batch.items.extend(items)
        await asyncio.shield(batch.commit_task)

    async def _write_batch(self, items: list[Item]) -> None:
        try:
            async with self._begin_transaction() as tx:
                for item in items:  # Callers can still append to `items` during this loop.
                    await self._write_item(tx, item)
                self._close_batch(items)
        finally:
            self._close_batch(items)

    def _close_batch(self, items: list[Item]) -> None:
        if self._open_batch and self._open_batch.items is items:
            self._open_batch = None
