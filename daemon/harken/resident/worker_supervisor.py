"""Start the worker process when there is work, monitor it, and let it exit when it is idle."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from harken.common import redaction
from harken.common.backoff import compute_backoff
from harken.common.errors import HarkenError
from harken.parts.part import TICK_SECONDS, Part
from harken.resident.store_monitor import StoreMonitor, describe_store_failure
from harken.resident.upgrade import UpgradeMonitor
from harken.rpc import worker_methods
from harken.rpc.peer import ConnectionClosedError, Method, Peer
from harken.rpc.protocol import RpcMethod
from harken.rpc.schemas.events import RunEvent
from harken.service.installed_code import FINGERPRINT_VARIABLE
from harken.store import DatabaseUnavailableError, consolidation_schedule, dashboard_queries, jobs, run_lifecycle, runs
from harken.store.heartbeats import HeartbeatState
from harken.triggers.intake import Intake

log = logging.getLogger(__name__)

PING_INTERVAL_SECONDS = 5
PING_TIMEOUT_SECONDS = 25  # A worker that does not answer or make progress for this long is killed.
PRESTART_SECONDS = 3  # How long before a routine's due time the worker is started.
EXIT_GRACE_SECONDS = 10  # How long the worker may take to exit before it is killed.
MAX_BACKOFF_SECONDS = 30
_MAX_LINE_BYTES = 1 << 30


class WorkerSupervisor(Part):
    """The component that owns the worker process, and forwards calls to it and its run events to `on_event`."""

    def __init__(
        self,
        intake: Intake,
        store_monitor: StoreMonitor,
        upgrade: UpgradeMonitor,
        code_fingerprint: str,
        on_event: Callable[[RunEvent], None],
    ) -> None:
        """`code_fingerprint` identifies the resident's code. A worker that finds other code installed exits."""
        super().__init__("worker")
        self._intake = intake
        self._store_monitor = store_monitor
        self._upgrade = upgrade
        self._code_fingerprint = code_fingerprint
        self._on_event = on_event
        self._peer: Peer | None = None
        self._has_answered = False
        self._state_changed = asyncio.Event()
        self._forwarded_count = 0
        self._unplanned_exit_count = 0
        self._caller_count = 0
        self._last_call_at = 0.0
        self._crash_count = 0
        self._should_warm_up = self._expects_owner_message = False
        self._shared_secrets: object = None
        self.pid: int | None = None

    def tick(self) -> None:
        """Make a running worker check the queue. Otherwise check whether one has to be started."""
        if self._peer:
            self._share_secrets()
            self._peer.notify("look")
        else:
            self.signal.set()

    def warm_up(self) -> None:
        """Start the worker and prepare the model, because the owner is likely to send a message."""
        self._should_warm_up = self._expects_owner_message = True
        self.signal.set()

    def notify(self, method: str, **params: object) -> None:
        """Send the notification `method` to the worker. Do nothing if none is running."""
        if self._peer:
            self._peer.notify(method, **params)

    def _share_secrets(self) -> None:
        """Send the worker the secrets that this process has read, so that it redacts them too."""
        if self._shared_secrets != (self.pid, redaction.get_registered_secrets()):
            self._shared_secrets = (self.pid, redaction.get_registered_secrets())
            self.notify("redact", secrets=[*redaction.get_registered_secrets()])

    def send_config(self, *, recreate_model: bool = False) -> None:
        """Send the current config to a running worker.

        With `recreate_model`, it rebuilds its model even if unchanged.
        """
        self._share_secrets()
        self.notify(
            "configure",
            config=self._intake.config.model_dump(mode="json", exclude_none=True),
            fresh_model=recreate_model,
        )

    async def forward[ResultT](self, method: RpcMethod[ResultT], /, **params: object) -> ResultT:
        """Call `method` on the worker, starting it if necessary, and return the result.

        Raise HarkenError if a database has failed, or if the worker exits or does not start in time.
        """
        if failure := self._store_monitor.failure or self._store_monitor.memory_failure:
            raise HarkenError(*describe_store_failure(failure))
        self._caller_count += 1
        try:
            self.signal.set()
            peer = await self._wait_for_worker()
            self._forwarded_count += 1
            try:
                return await peer.call(method, **params)
            finally:
                self._forwarded_count -= 1
        except ConnectionClosedError, TimeoutError:
            raise HarkenError("The worker stopped before it answered.", "See `harken status`, and try again.") from None
        finally:
            self._caller_count -= 1
            self._last_call_at = time.monotonic()

    async def _wait_for_worker(self) -> Peer:
        """Return the connection to a worker that has accepted the installed code and answered a ping."""
        exit_count = self._unplanned_exit_count
        async with asyncio.timeout(PING_TIMEOUT_SECONDS + MAX_BACKOFF_SECONDS):
            while True:
                if self._unplanned_exit_count != exit_count:
                    raise ConnectionClosedError("The worker exited before it answered a ping.")
                if self._upgrade.is_pending:
                    await self._upgrade.require_current_code()
                if self._peer and self._has_answered:
                    return self._peer
                await self._state_changed.wait()

    def _notify_callers(self) -> None:
        self._state_changed.set()
        self._state_changed = asyncio.Event()

    async def is_interruptible(self) -> bool:
        """Return whether stopping the worker now would interrupt no forwarded call and no effect."""
        if self._peer and self._has_answered:
            with suppress(ConnectionClosedError):
                return not await self._peer.call(worker_methods.HAS_RUNNING_EFFECTS) and not self._forwarded_count
        return True

    async def run(self) -> None:
        await self._recover_runs(has_crashed=False)
        while True:
            await self._wait_for_work()
            if self._upgrade.detect_change():
                self._notify_callers()
                await self._intake.health.beat(self.name, "Waiting for the restart on the installed code.")
                await self.signal.wait(TICK_SECONDS)
                continue
            failure = await self._run_worker_process()
            if failure and self._upgrade.detect_change():
                failure = None  # The worker exits when it finds that the installed code has changed.
            if failure:
                self._unplanned_exit_count += 1
            self._notify_callers()
            if self._store_monitor.failure or self._store_monitor.memory_failure:
                failure = None  # It exited because of a database, so its runs are not counted as crashed.
            await self._recover_runs(has_crashed=failure is not None)
            if failure:
                state, cause = failure
                self._crash_count += 1
                log.warning("worker: %s", cause)
                if state == "stuck" or self._crash_count > 1:  # A single crash is only logged.
                    remediation = "Harken starts it again, and its runs go on. See `harken service logs`."
                    await self._intake.health.report_failure(self.name, cause, remediation, state)
                await asyncio.sleep(compute_backoff(self._crash_count, 0.1, 3, MAX_BACKOFF_SECONDS))

    async def _recover_runs(self, *, has_crashed: bool) -> None:
        async with self._intake.write_transaction() as tx:
            await run_lifecycle.recover_runs(tx, has_crashed=has_crashed)

    async def _get_next_start_time(self) -> float | None:
        """Return when a run, a routine or a consolidation next needs the worker, or None if nothing is scheduled."""
        db = self._intake.db
        routine_due_at = await jobs.get_next_model_due_time(db) if self._intake.config.model.name else None
        start_times = (
            await runs.get_next_claim_time(db),
            None if routine_due_at is None else routine_due_at - PRESTART_SECONDS,
            await consolidation_schedule.get_due_time(db, self._intake.config),
        )
        return min((start_time for start_time in start_times if start_time is not None), default=None)

    async def _wait_for_work(self) -> None:
        """Return when both databases are usable and a caller, a warm-up or scheduled work needs the worker."""
        while self._store_monitor.failure or self._store_monitor.memory_failure:
            await self._intake.health.beat(self.name, "Waiting for the databases.")
            await self.signal.wait(TICK_SECONDS)
        previous_version = None
        start_at = None
        while not (self._caller_count or self._should_warm_up):
            # Each query wakes the process several times, so an unchanged store gets only the version query.
            version = (await dashboard_queries.get_data_version(self._intake.db), self._intake.config)
            if version != previous_version:
                start_at = await self._get_next_start_time()
            previous_version = version
            if start_at is not None and start_at <= time.time():
                consolidation_at = await consolidation_schedule.get_due_time(self._intake.db, self._intake.config)
                self._should_warm_up = start_at != consolidation_at
                return
            await self._intake.health.beat(self.name, "Resting.")
            await self.signal.wait(None if start_at is None else start_at - time.time())

    async def _run_worker_process(self) -> tuple[HeartbeatState, str] | None:
        """Run one worker process until it exits.

        Return None after an orderly exit, else the heartbeat state and cause.
        """
        parent_socket, child_socket = socket.socketpair()
        environment = {
            "OPENBLAS_NUM_THREADS": "1",  # Its matrices are small, so more threads would only spin.
            **os.environ,
            "HARKEN_HOME": str(self._intake.home.root),
            FINGERPRINT_VARIABLE: self._code_fingerprint,
        }
        with child_socket:
            command = (sys.executable, "-P", "-m", "harken.worker")
            process = await asyncio.create_subprocess_exec(
                *command, stdin=child_socket.fileno(), env=environment, start_new_session=True
            )
        reader, writer = await asyncio.open_unix_connection(sock=parent_socket, limit=_MAX_LINE_BYTES)
        peer = Peer(reader, writer, expected_errors=(DatabaseUnavailableError,))
        methods: dict[str, Method] = {
            "event": self._handle_event,
            "stored": self._handle_stored,
            "store_failed": self._handle_store_failure,
        }
        serve_task = asyncio.create_task(peer.serve(methods))
        serve_task.add_done_callback(lambda _: self.signal.set())
        self._peer = peer
        self.pid = process.pid
        exit_timeout = EXIT_GRACE_SECONDS
        self.send_config()
        try:
            await self._monitor_worker(peer)
            return None
        except TimeoutError:
            exit_timeout = 0
            return (
                "stuck",
                f"It did not answer, or did not get on with its work, for {PING_TIMEOUT_SECONDS} s. It was ended.",
            )
        except ConnectionClosedError:
            pass
        finally:
            self._peer = None
            self._has_answered = False
            peer.close()
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), exit_timeout)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # The group includes its children.
                self.pid = None
        exit_code = await process.wait()
        exit_reason = f"signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}"
        return "failed", f"It died ({exit_reason})."

    async def _monitor_worker(self, peer: Peer) -> None:
        """Ping the worker until it agrees to exit. Raise TimeoutError if it is unresponsive or stuck."""
        can_exit = False
        while True:
            if self._should_warm_up:
                peer.notify("warm", to_talk=self._expects_owner_message)
                self._should_warm_up = self._expects_owner_message = False
            async with asyncio.timeout(PING_TIMEOUT_SECONDS):
                state = await peer.call(worker_methods.PING, may_leave=can_exit and not self._caller_count)
            if not self._has_answered:
                self._has_answered = True
                self._notify_callers()
            if state["stuck"] > PING_TIMEOUT_SECONDS:
                raise TimeoutError
            if self._crash_count and not await run_lifecycle.has_crashed_run(self._intake.db):
                self._crash_count = 0
            if not self._crash_count:
                await self._intake.health.beat(self.name, "Awake.")
            if state["leaving"] and not self._caller_count:
                return
            if state["leaving"]:  # A call has arrived since the ping. The next ping cancels the exit.
                continue
            await self.signal.wait(min(PING_INTERVAL_SECONDS, max(self._intake.config.worker.idle, 0.2)))
            start_at = await self._get_next_start_time()
            is_idle = time.monotonic() - self._last_call_at >= self._intake.config.worker.idle
            can_exit = is_idle and (start_at is None or start_at > time.time())

    async def _handle_event(self, **params: object) -> None:
        event = cast("RunEvent", params)
        if event["kind"] == "stopped" and self._crash_count:
            self.signal.set()
        self._on_event(event)

    async def _handle_stored(self) -> None:
        self._intake.on_stored()

    async def _handle_store_failure(self, path: str, reason: str, damaged: bool) -> None:
        self._store_monitor.record_failure(DatabaseUnavailableError(path, reason, damaged))
