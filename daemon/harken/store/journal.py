"""The journal of one claim on a run: the steps so far, and the only way to write on the run's behalf."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Self

from harken.security.taint import Taint, merge_taints
from harken.store import Database, Sql, model_outage, runs, steps, threads
from harken.store.runs import Run
from harken.store.step_types import ResponseStep, ResultStep, Step, filter_steps
from harken.store.threads import Thread


class Superseded(BaseException):
    """The run was stopped or claimed again. Like a cancellation, this must not be handled as a failure."""


class Journal:
    """The steps of a claimed run, and the transactions that succeed only while that claim is current.

    `steps` holds the steps of this run, and `previous_steps` those of the thread's previous runs.
    """

    def __init__(
        self, db: Database, run: Run, thread: Thread, previous_steps: list[Step], run_steps: list[Step]
    ) -> None:
        self.db = db
        self.run = run
        self.thread = thread
        self.taint = thread.taint
        self.previous_steps = previous_steps
        self.steps = run_steps
        self.attempt_count = run.attempt_count
        self.timeout_seconds = math.inf
        self._last_loaded_step_id = run_steps[-1].id if run_steps else 0
        self._started_at = time.monotonic()
        self._deferred_steps: list[Step] = []
        self._deferred_writes: list[Callable[[Sql], Awaitable[object]]] = []
        self._usage_writes: list[Callable[[Sql], Awaitable[object]]] = []

    @classmethod
    async def open(cls, db: Database, run: Run) -> Self:
        """Load the thread and the stored steps of the claimed `run`, and return its journal."""
        thread, previous_steps, run_steps = await asyncio.gather(
            threads.get_thread(db, run.thread_id),
            steps.list_previous_steps(db, run.thread_id, run.id),
            steps.list_run_steps(db, run.id),
        )
        return cls(db, run, thread, previous_steps, run_steps)

    def start_clock(self, timeout_seconds: float) -> None:
        """Set the timeout and restart this claim's timer, so that model start-up is not counted.

        Do nothing if a timeout is already set.
        """
        if self.timeout_seconds == math.inf:
            self._started_at = time.monotonic()
            self.timeout_seconds = timeout_seconds

    @property
    def elapsed_seconds(self) -> float:
        """The working time of the run, over this claim and the previous ones."""
        return self.run.elapsed_seconds + time.monotonic() - self._started_at

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Sql]:
        """Yield a transaction that first performs the deferred writes. Raise Superseded if the claim is stale."""
        async with self.db.write() as tx:
            if not await runs.is_current_claim(tx, self.run):
                raise Superseded
            # Copy the lists, because concurrent calls can append to them during this transaction.
            deferred_steps = list(self._deferred_steps)
            deferred_writes = list(self._deferred_writes)
            stored_steps = [await steps.append_step(tx, self.run.id, step) for step in deferred_steps]
            for write in deferred_writes:
                await write(tx)
            usage_write_count = await self._write_usage(tx)
            yield tx
        del self._usage_writes[:usage_write_count]
        self.steps += stored_steps
        del self._deferred_steps[: len(deferred_steps)]
        del self._deferred_writes[: len(deferred_writes)]

    def defer_write(self, write: Callable[[Sql], Awaitable[object]]) -> None:
        """Run `write` in the journal's next transaction."""
        self._deferred_writes.append(write)

    def defer_usage(self, write: Callable[[Sql], Awaitable[object]]) -> None:
        """Run `write` in the next transaction, or in `flush_usage` if this claim starts no other."""
        self._usage_writes.append(write)

    async def flush_usage(self) -> None:
        """Store the pending usage, even if the claim is superseded: the provider bills a stopped run too."""
        if self._usage_writes:
            async with self.db.write() as tx:
                write_count = await self._write_usage(tx)
            del self._usage_writes[:write_count]

    async def _write_usage(self, tx: Sql) -> int:
        writes = list(self._usage_writes)
        for write in writes:
            await write(tx)
        return len(writes)

    def defer_step(self, step: Step) -> None:
        """Store `step` in the next transaction, which avoids a separate commit."""
        self._deferred_steps.append(step)

    async def append_step[StepT: Step](self, step: StepT) -> StepT:
        """Store `step` and return it as stored. The taint of a result becomes the thread's in the same transaction."""
        new_taint = step.taint if isinstance(step, ResultStep) else None
        async with self.write() as tx:
            stored_step = await steps.append_step(tx, self.run.id, step)
            if isinstance(step, ResponseStep | ResultStep):
                await runs.record_progress(tx, self.run.id, self.elapsed_seconds)
                self.attempt_count = 0
            if isinstance(step, ResponseStep) and not step.is_synthetic:
                await model_outage.end_outage(tx)
            if new_taint and self._is_changed_by(new_taint):
                await threads.add_taint(tx, self.run.thread_id, new_taint)
        self.taint = merge_taints(self.taint, new_taint)
        self.steps.append(stored_step)
        return stored_step

    async def add_taint(self, taint: Taint) -> None:
        """Merge `taint` into the thread's taint. Write nothing if that leaves it unchanged."""
        if self._is_changed_by(taint):
            async with self.write() as tx:
                await threads.add_taint(tx, self.run.thread_id, taint)
            self.taint = merge_taints(self.taint, taint)

    def _is_changed_by(self, taint: Taint) -> bool:
        return merge_taints(self.taint, taint) != self.taint

    def is_new_step(self, step_id: int) -> bool:
        """Return whether this claim, and not a previous one, stored the step `step_id`."""
        return step_id > self._last_loaded_step_id

    def list_steps[StepT: Step](self, step_type: type[StepT], *, include_previous_runs: bool = False) -> list[StepT]:
        """Return the run's steps of `step_type`, oldest first, optionally after those of the previous runs."""
        candidates = [*self.previous_steps, *self.steps] if include_previous_runs else self.steps
        return filter_steps(candidates, step_type)

    def find_last_step[StepT: Step](self, step_type: type[StepT], call_key: str) -> StepT | None:
        """Return the run's newest step of `step_type` that has `call_key`, or None."""
        return next(
            (step for step in reversed(self.steps) if step.call_key == call_key and isinstance(step, step_type)), None
        )

    def list_results(self, response: ResponseStep) -> list[ResultStep]:
        """Return the stored results of the tool calls of `response`, including the calls that those made."""
        return [result for result in self.list_steps(ResultStep) if result.origin_step_id == response.id]
