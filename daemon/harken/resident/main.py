"""Run the resident in the foreground, for `harken run`."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from harken import __version__
from harken.common.errors import FatalStartupError, HarkenError, describe_error
from harken.common.home import Home
from harken.config import Config, loader
from harken.resident import handover
from harken.resident.connections import ControlServer
from harken.resident.heap_trim import HeapTrimmer
from harken.resident.resident import Resident
from harken.resident.rpc_methods import bind_methods
from harken.resident.store_monitor import describe_store_failure
from harken.resident.watchdog import notify_systemd
from harken.service import installed_code, log_setup
from harken.service.code_guard import CodeGuard
from harken.service.upgrade_check import check_installed_code
from harken.store import DatabaseUnavailableError, NewerFormatError, open_store, revocations
from harken.store.upgrade import is_sending

log = logging.getLogger(__name__)

# How long a restart waits for each kind of work in progress, in seconds.
EFFECT_TIMEOUT_SECONDS = 600
REQUEST_TIMEOUT_SECONDS = 30
SEND_TIMEOUT_SECONDS = 5
POLL_SECONDS = 0.1


def run_daemon(home: Home, fingerprint: str, *, is_trial: bool = False) -> None:
    """Run the resident until it gets SIGTERM or SIGINT, and restart in place when the installed code changes.

    `fingerprint` identifies the code that this process has imported. With `is_trial`, return after the start.
    """
    with handover.acquire_lock(home.create()) as lock_descriptor:
        config = loader.load_effective_config(home)
        log_setup.configure_logging(home, "resident")
        # Listen before the store opens, so that an early client waits instead of getting NotRunningError.
        listener = handover.open_listener(home)
        exec_installed_code = partial(handover.exec_installed_code, home, lock_descriptor, listener)
        process = ResidentProcess(home, config, listener, CodeGuard(fingerprint), exec_installed_code, is_trial)
        try:
            asyncio.new_event_loop().run_until_complete(process.serve_home())
        except NewerFormatError as error:
            raise FatalStartupError(str(error), "Upgrade Harken, or restore a backup.") from None
        except DatabaseUnavailableError as error:
            error_type = FatalStartupError if error.is_corrupt else HarkenError
            raise error_type(*describe_store_failure(error)) from None
        finally:
            home.socket.unlink(missing_ok=True)


@dataclass
class ResidentProcess:
    """The state that outlives one Resident when a restart on new code is postponed."""

    home: Home
    config: Config
    listener: socket.socket
    code_guard: CodeGuard
    exec_installed_code: Callable[[], NoReturn]
    is_trial: bool
    is_stop_requested: bool = False

    async def serve_home(self) -> None:
        """Open the store and run residents until a stop is requested. A successful upgrade replaces the process."""
        heap_trimmer = HeapTrimmer()
        with suppress(OSError):  # StoreMonitor reports a full disk, and the next start tries again.
            revocations.record_baseline(self.home)
        async with open_store(self.home, self._guard_migration) as db:
            while not self.is_stop_requested:
                resident = Resident(self.home, db, self.config, heap_trimmer, self.code_guard, is_trial=self.is_trial)
                verified_fingerprint = await self._run_resident(resident)
                if verified_fingerprint is None or self.is_stop_requested:
                    break
                self._restart_process(verified_fingerprint)
                self.config = resident.intake.config
        log.info("Harken has stopped.")

    @contextmanager
    def _guard_migration(self) -> Iterator[None]:
        """Start again if the code was replaced during this start, since the migrations may not be its own."""
        if self.code_guard.has_changed():
            self.exec_installed_code()
        yield

    def _restart_process(self, verified_fingerprint: str) -> None:
        """Return only if the installation has changed again or cannot be run. The running code then serves on."""
        if installed_code.compute_fingerprint() != verified_fingerprint:
            log.info("The installed code has changed again, so the restart is postponed.")
            return
        log.info("Restarting on the installed code.")
        try:
            self.exec_installed_code()
        except OSError as error:
            log.warning("The restart is postponed: %s", describe_error(error))

    async def _run_resident(self, resident: Resident) -> str | None:
        """Run `resident` and stop it. Return the fingerprint of the code to restart on, or None to exit."""
        task = asyncio.create_task(self._serve_until_upgrade(resident))

        def request_stop() -> None:
            self.is_stop_requested = True
            task.cancel()

        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, request_stop)
        verified_fingerprint = None
        try:
            with suppress(asyncio.CancelledError):
                verified_fingerprint = await task
        finally:
            if verified_fingerprint is None:
                notify_systemd("STOPPING=1")
            await resident.supervisor.stop()
        with suppress(DatabaseUnavailableError):
            await resident.downtime_reporter.record_stop()
        return verified_fingerprint

    async def _serve_until_upgrade(self, resident: Resident) -> str | None:
        await resident.start()
        self.code_guard.install_hooks(resident.upgrade.reject_code_load)
        control_server = ControlServer(
            self.listener, partial(bind_methods, resident), resident.upgrade, resident.subscribers
        )
        async with control_server.accept_connections():
            if self.is_trial:
                return None
            handover.notify_ready()
            log.info("Harken %s is running in %s (pid %s).", __version__, self.home.root, os.getpid())
            resident.upgrade.detect_change()
            restart_task = asyncio.create_task(_prepare_restart(resident, control_server))
            tasks = [asyncio.create_task(resident.run()), restart_task]
            try:
                finished_tasks, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                return finished_tasks.pop().result()  # Resident.run ends only by raising.
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)


async def _prepare_restart(resident: Resident, control_server: ControlServer) -> str:
    """Wait for new code that can start, then for the work in progress. Return that code's fingerprint."""
    fingerprint = await resident.upgrade.wait_for_upgrade(partial(check_installed_code, resident.home))
    with suppress(TimeoutError):
        async with asyncio.timeout(EFFECT_TIMEOUT_SECONDS):
            while not await resident.worker.is_interruptible():
                await asyncio.sleep(POLL_SECONDS)
    control_server.stop_accepting()
    resident.upgrade.begin_restart()
    resident.subscribers.begin_restart()
    await control_server.drain_connections(REQUEST_TIMEOUT_SECONDS)
    with suppress(TimeoutError, DatabaseUnavailableError):
        async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
            while await is_sending(resident.db):
                await asyncio.sleep(POLL_SECONDS)
    return fingerprint
