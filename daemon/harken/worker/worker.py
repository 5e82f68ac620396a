"""The worker's main loop, which claims runs and serves the resident's RPC calls."""

import asyncio
import fcntl
import logging
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

from harken.common import redaction
from harken.common.home import Home
from harken.common.run_events import ProgressEvent, RunReleased
from harken.config import Config
from harken.integrations.mcp.server_pool import ServerPool
from harken.operations.search_index import OperationIndex
from harken.parts.part import Signal
from harken.registry.operations import load_operations
from harken.rpc import worker_methods
from harken.rpc.event_serializer import serialize_run_event
from harken.rpc.peer import Method, Peer, bind_handler
from harken.rpc.protocol import MAX_REQUEST_BYTES
from harken.rpc.schemas.runs import UndoRow
from harken.rpc.schemas.skills import DryRunResult, SkillMatch
from harken.rpc.schemas.worker import WorkerState
from harken.service.code_guard import CodeGuard
from harken.store import Database, DatabaseUnavailableError, consolidation_schedule, open_store, runs
from harken.store.runs import Run
from harken.store.search_index import SKILLS_CAPABILITY
from harken.store.wakes import WakeJson
from harken.worker.consolidator import Consolidator
from harken.worker.dry_run import DryRunner
from harken.worker.memory_calls import MemoryCalls
from harken.worker.model_pool import ModelPool
from harken.worker.model_runner import warm_main_model
from harken.worker.run_executor import RunExecutor
from harken.worker.undo import undo_run
from harken_memory import Memories

log = logging.getLogger(__name__)

MAX_CONCURRENT_RUNS = 6
MAX_BACKGROUND_RUNS = 3
EFFECT_GRACE_SECONDS = 8  # The time that a running effect gets to finish after the resident disconnects.


class Worker:
    """Claims and executes runs, and handles the resident's calls. Handler parameter names are part of the protocol."""

    def __init__(self, home: Home, db: Database, memories: Memories, resident: Peer) -> None:
        self._home = home
        self._db = db
        self._memories = memories
        self._resident = resident
        self._signal = Signal()
        self._configured = asyncio.Event()
        self._tasks: dict[Run, asyncio.Task[None]] = {}
        self._claim_lock = asyncio.Lock()
        self._last_active_at = time.monotonic()
        self._is_exiting = False
        self._consolidation_task: asyncio.Task[None] | None = None
        self._models = ModelPool(home)
        self._index = OperationIndex(db, memories)
        servers = ServerPool(home, db, load_operations())
        self._executor = RunExecutor(
            home, db, memories, self._emit, models=self._models, index=self._index, servers=servers
        )
        self._dry_runner = DryRunner(home, db, memories, self._models, self._index, servers)
        self._consolidator = Consolidator(home, db, memories, self._models.connect, partial(resident.notify, "stored"))
        self._memory_calls = MemoryCalls(home, db, memories, self.undo_run, self._handle_erasure)

    def build_handlers(self) -> dict[str, Method]:
        """Return the handlers by RPC method name."""

        def wrap_memory_handler(method: Method) -> Method:
            async def call(**params: object) -> object:
                await self._configured.wait()
                try:
                    return await method(**params)
                finally:
                    self._signal.set()

            return call

        memory_handlers = {
            name: wrap_memory_handler(method) for name, method in self._memory_calls.build_handlers().items()
        }
        request_handlers = [
            bind_handler(worker_methods.PING, self.ping),
            bind_handler(worker_methods.HAS_RUNNING_EFFECTS, self.has_running_effects),
            bind_handler(worker_methods.UNDO, self.undo_run),
            bind_handler(worker_methods.DRY_RUN, self.execute_dry_run),
            bind_handler(worker_methods.SEARCH_SKILLS, self.search_skills),
        ]
        return {
            "configure": self.configure,
            "look": self.signal_dispatcher,
            "expect": self.embed_message,
            "warm": self.warm_model,
            "halt": self.cancel_stopped_work,
            "redact": self.register_secrets,
            **dict(request_handlers),
            **memory_handlers,
        }

    async def configure(self, config: dict[str, Any], fresh_model: bool = False) -> None:
        """Apply the serialized `config`. With `fresh_model`, reconnect unchanged remote models too.

        No run is claimed before the first call.
        """
        await self._executor.configure(Config.model_validate(config), force_reconnect=fresh_model)
        self._memories.zone = ZoneInfo(self._models.config.timezone)
        await self._memories.set_model(self._models.config.memory.embedding_model)
        self._configured.set()
        self._signal.set()

    async def register_secrets(self, secrets: list[str]) -> None:
        """Add `secrets` to the values that this process redacts."""
        redaction.register_secrets(*secrets)

    async def undo_run(self, id: int, dry: bool) -> list[UndoRow]:
        """Undo the effects of the run `id`, or only list them if `dry` is true. Return a row for each."""
        await self._configured.wait()
        return await undo_run(self._home, self._models.config, self._db, self._memories, id, is_dry_run=dry)

    async def execute_dry_run(self, path: str, wake: WakeJson, read: bool) -> DryRunResult:
        """Dry-run the skill at `path` for the serialized `wake`. `read` lets it read the file of the wake."""
        await self._configured.wait()
        return await self._dry_runner.run_skill(path, wake, read)

    async def search_skills(self, query: str, limit: int) -> list[SkillMatch]:
        """Return up to `limit` skills that match `query`, best first."""
        await self._configured.wait()
        hits = await self._index.search(query, limit, SKILLS_CAPABILITY, wait=True)
        return [{"name": hit.name, "score": hit.score, "description": hit.description} for hit in hits]

    async def signal_dispatcher(self) -> None:
        """Make `dispatch_runs` check the store for work."""
        self._signal.set()

    async def embed_message(self, text: str) -> None:
        """Embed `text` while the resident is still storing it, if the embedding model is loaded."""
        if self._memories.embedder.is_loaded:
            await self._memories.embedder.embed_query_tokens(text)

    async def warm_model(self, to_talk: bool) -> None:
        """Reset the idle timer and connect the main model. With `to_talk`, also prepare it for a conversation."""
        self._last_active_at = time.monotonic()
        await self._configured.wait()
        await warm_main_model(self._home, self._models, expects_message=to_talk)

    async def ping(self, may_leave: bool) -> WorkerState:
        """Return whether the worker is exiting, and the seconds by which a run exceeds its time limit.

        The worker agrees to exit if `may_leave` is true and it has been idle long enough. It then claims no more runs.
        """
        async with self._claim_lock:
            is_idle = time.monotonic() - self._last_active_at >= self._models.config.worker.idle
            is_busy = (
                self._tasks
                or self._consolidation_task
                or self._memories.indexer.is_busy
                or await self._executor.has_unclaimed_calls()
            )
            self._is_exiting = may_leave and is_idle and not is_busy
        with suppress(DatabaseUnavailableError):  # The next write of a run reports it.
            await self._consolidator.report_embedder()
        return {"leaving": self._is_exiting, "stuck": self._executor.get_overdue_seconds()}

    async def has_running_effects(self) -> bool:
        """Return whether an operation is in progress that a restart would interrupt."""
        return any(map(self._executor.has_running_effect, self._tasks)) or await self._executor.has_unclaimed_calls()

    async def cancel_stopped_work(self) -> None:
        """Cancel the runs whose claim is no longer current, and a consolidation that is no longer scheduled."""
        for run, task in list(self._tasks.items()):
            if not await runs.is_current_claim(self._db, run):
                task.cancel()
        if (
            self._consolidation_task
            and await consolidation_schedule.get_due_time(self._db, self._models.config) is None
        ):
            self._consolidation_task.cancel()
        await self._executor.cancel_stopped_work()

    async def _handle_erasure(self) -> None:
        """Cancel stopped work and, if idle, close the models, because the embedded one caches recent prompts."""
        await self.cancel_stopped_work()
        if not (self._consolidation_task or self._tasks):
            await self._models.close()

    async def dispatch_runs(self) -> None:
        """Claim runs and start consolidation whenever a signal arrives or work becomes due, until cancelled."""
        await self._configured.wait()
        while True:
            async with self._claim_lock:
                next_claim_at = await runs.get_next_claim_time(self._db)
                while next_claim_at is not None and await self._claim_run():
                    next_claim_at = await runs.get_next_claim_time(self._db)
                due_times = (await self._start_due_consolidation(), next_claim_at)
            delays = [due_at - time.time() for due_at in due_times if due_at and due_at > time.time()]
            await self._signal.wait(min(delays, default=None))

    async def _start_due_consolidation(self) -> float | None:
        """Start a consolidation step if one is due and the worker is idle. Return a future due time, or None."""
        if self._is_exiting or self._tasks or self._consolidation_task:
            return None
        due_at = await consolidation_schedule.get_due_time(self._db, self._models.config)
        if due_at is None or due_at > time.time():
            return due_at
        self._consolidation_task = asyncio.create_task(self._consolidator.run_step(self._models.config))
        self._consolidation_task.add_done_callback(self._handle_consolidation_done)
        return None

    def _handle_consolidation_done(self, task: asyncio.Task[None]) -> None:
        self._consolidation_task = None
        self._signal.set()
        if not task.cancelled() and (error := task.exception()):
            disconnect_after_error(self._resident, error)

    async def _claim_run(self) -> bool:
        """Claim the next run and start its task if there is capacity. Return whether a run was claimed."""
        if self._is_exiting or len(self._tasks) >= MAX_CONCURRENT_RUNS:
            return False
        # The embedded model serves one request at a time, so background work waits for everything else.
        if self._models.config.model.is_embedded:
            has_background_capacity = not self._tasks
        else:
            has_background_capacity = sum(run.is_background for run in self._tasks) < MAX_BACKGROUND_RUNS
        async with self._db.write() as tx:
            run = await runs.claim_next_run(tx, include_background=has_background_capacity)
        if run:
            model = consolidation_schedule.get_consolidation_model(self._models.config)
            # A self-hosted model may serve only one request at a time. A request to a provider is already paid for.
            if self._consolidation_task and not run.is_background and model and (model.is_embedded or model.base_url):
                self._consolidation_task.cancel()
            self._tasks[run] = asyncio.create_task(self._executor.execute_attempt(run))
            self._tasks[run].add_done_callback(lambda task: self._handle_attempt_done(run, task))
        return run is not None

    def _handle_attempt_done(self, run: Run, task: asyncio.Task[None]) -> None:
        del self._tasks[run]
        self._last_active_at = time.monotonic()
        self._emit(RunReleased(run.id))
        self._signal.set()
        if not task.cancelled() and (error := task.exception()):
            # The outcome could not be stored. After the disconnect, the resident recovers the run.
            disconnect_after_error(self._resident, error)

    def _emit(self, event: ProgressEvent) -> None:
        self._resident.send_event(serialize_run_event(event))

    async def shutdown(self) -> None:
        """Cancel each run once it has no running effect, waiting up to EFFECT_GRACE_SECONDS, and close the models."""
        self._is_exiting = True
        if self._consolidation_task:
            self._consolidation_task.cancel()
        deadline = time.monotonic() + EFFECT_GRACE_SECONDS
        while (self._tasks or self._consolidation_task) and time.monotonic() < deadline:
            for run, task in self._tasks.items():
                if not self._executor.has_running_effect(run):
                    task.cancel()
            await asyncio.sleep(0.02)
        await self._models.close()


def disconnect_after_error(resident: Peer, error: BaseException) -> None:
    """Report a database `error` to `resident` or log any other, and close the connection, which ends the worker."""
    if isinstance(error, DatabaseUnavailableError):
        resident.notify("store_failed", path=error.path, reason=error.reason, damaged=error.is_corrupt)
    else:
        log.error("The worker is exiting after an unhandled error", exc_info=error)
    resident.close()


async def serve_resident(home: Home, connection: socket.socket, code_guard: CodeGuard) -> None:
    """Open the databases and run a worker for the resident on `connection`, until that connection closes.

    The worker also shuts down if `code_guard` detects that the installed code has changed.
    """
    reader, writer = await asyncio.open_unix_connection(sock=connection, limit=2 * MAX_REQUEST_BYTES)
    resident = Peer(reader, writer, expected_errors=(DatabaseUnavailableError,))
    loop = asyncio.get_running_loop()

    def stop_for_upgrade() -> NoReturn:
        """Cancel the calling task and shut down, so that the next worker resumes each run from its last step."""
        loop.call_soon_threadsafe(resident.close)
        raise asyncio.CancelledError

    @contextmanager
    def guard_migration() -> Iterator[None]:
        code_guard.verify_code()
        yield

    code_guard.install_hooks(stop_for_upgrade)
    try:
        async with (
            _acquire_worker_lock(home),
            open_store(home, guard_migration) as db,
            Memories.open(home.memory, None, guard=guard_migration) as memories,
        ):
            await _run_worker(Worker(home, db, memories, resident), resident)
    except DatabaseUnavailableError as error:
        disconnect_after_error(resident, error)


@asynccontextmanager
async def _acquire_worker_lock(home: Home) -> AsyncIterator[None]:
    """Wait for the worker of a killed resident to exit, and proceed without the lock after a timeout.

    Claim generations keep that worker from writing to the store, but not from writing to files.
    """
    with (home.data / "worker.lock").open("a") as file:
        for _ in range((EFFECT_GRACE_SECONDS + 2) * 20):
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.05)
        yield


async def _run_worker(worker: Worker, resident: Peer) -> None:
    async def dispatch_until_error() -> None:
        try:
            await worker.dispatch_runs()
        except Exception as error:
            disconnect_after_error(resident, error)

    dispatch_task = asyncio.create_task(dispatch_until_error())
    await resident.serve(worker.build_handlers())
    dispatch_task.cancel()
    await worker.shutdown()
