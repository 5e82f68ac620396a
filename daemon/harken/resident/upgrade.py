"""Notice that the installed code has changed, and decide when the resident can restart on it."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from harken.common.backoff import compute_backoff
from harken.common.errors import HarkenError
from harken.parts.health import HealthMonitor
from harken.parts.part import Signal
from harken.rpc.protocol import RestartingError
from harken.service import installed_code
from harken.service.code_guard import CodeChangedError, CodeGuard
from harken.store import DatabaseUnavailableError

log = logging.getLogger(__name__)

HEARTBEAT_NAME = "upgrade"
DEBOUNCE_SECONDS = 1  # The installation must stay unchanged for this long before it is checked.
FIRST_RETRY_SECONDS = 5
MAX_RETRY_SECONDS = 600
REINSTALL_GRACE_SECONDS = 120  # A reinstall removes the package, and may then download for a while.
REQUEST_TIMEOUT_SECONDS = 50  # Less than the client's timeout.
REMEDIATION = (
    "Reminders still arrive, but runs, mail and feeds wait. Install a working version, and Harken restarts on it. "
    "`harken service restart` starts the installed one unchecked."
)


class UpgradeMonitor:
    """Track whether the installed code differs from the running code, and hold requests until the restart."""

    def __init__(self, guard: CodeGuard, health: HealthMonitor, on_reverted: Callable[[], None]) -> None:
        """`on_reverted` is called when the installed code equals the running code again."""
        self._guard = guard
        self.is_pending = False  # The installed code differs from the running code.
        self._health = health
        self._on_reverted = on_reverted
        self._loop = asyncio.get_running_loop()
        self._change_signal = Signal()
        self._state_changed = asyncio.Event()
        self._failure: str | None = None
        self._is_restarting = False
        self._directories = installed_code.list_code_directories()
        self._directories_checksum = installed_code.hash_metadata(self._directories)

    def poll_directories(self) -> None:
        """Detect an upgrade at rest, at the cost of one stat call for each package directory."""
        checksum = installed_code.hash_metadata(self._directories)
        if checksum != self._directories_checksum:
            self._directories_checksum = checksum
            self.detect_change()

    def detect_change(self) -> bool:
        """Return whether the installed code differs from the running code, and if so begin the upgrade."""
        if not self.is_pending and self._guard.has_changed():
            self.is_pending = True
            self._change_signal.set()
        return self.is_pending

    def reject_code_load(self) -> NoReturn:
        """Serve as the CodeGuard's `on_change`. Any thread may call it."""
        self._loop.call_soon_threadsafe(self.detect_change)
        raise CodeChangedError

    async def require_current_code(self) -> None:
        """Return if the running code is the installed code. Call it before a request has had any effect.

        Otherwise raise RestartingError once the restart begins, or HarkenError if it cannot.
        """
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                while self.detect_change():
                    if self._is_restarting:
                        raise RestartingError
                    if self._failure:
                        raise HarkenError(self._failure, REMEDIATION)
                    await self._state_changed.wait()
        except TimeoutError:
            raise HarkenError("Harken is about to restart on new code, so nothing was done.", "Try again.") from None

    def begin_restart(self) -> None:
        """Have the requests that wait in `require_current_code` sent again, to the next resident."""
        self._is_restarting = True
        self._notify_waiters()

    def _notify_waiters(self) -> None:
        self._state_changed.set()
        self._state_changed = asyncio.Event()

    async def wait_for_upgrade(self, check_code: Callable[[], Awaitable[str | None]]) -> str:
        """Return the fingerprint of a changed installation once `check_code` finds no error in it."""
        while True:
            while not self.is_pending:
                await self._change_signal.wait()
            fingerprint = installed_code.compute_fingerprint()
            if fingerprint == self._guard.fingerprint:
                await self._cancel_upgrade()
            elif await self._verify_installation(fingerprint, check_code):
                return fingerprint

    async def _verify_installation(self, fingerprint: str, check_code: Callable[[], Awaitable[str | None]]) -> bool:
        """Retry `check_code` until it passes (True) or the installation no longer has `fingerprint` (False)."""
        self._failure = None
        if not await _wait_while_unchanged(fingerprint, DEBOUNCE_SECONDS):
            return False
        log.info("The installed code has changed. Checking that it can start.")
        is_installed = all(map(os.path.isdir, installed_code.get_package_directories()))
        # The first failure may be an installer that is still at work.
        report_after = time.monotonic() + (0 if is_installed else REINSTALL_GRACE_SECONDS)
        failure_count = 0
        while True:
            reason = await check_code()
            if installed_code.compute_fingerprint() != fingerprint:
                return False
            if reason is None:
                self._failure = None
                return True
            failure_count += 1
            if failure_count > 1 and time.monotonic() >= report_after:
                await self._report_failure(reason)
            retry_seconds = compute_backoff(failure_count, FIRST_RETRY_SECONDS, 2, MAX_RETRY_SECONDS)
            if not await _wait_while_unchanged(fingerprint, retry_seconds):
                return False

    async def _report_failure(self, reason: str) -> None:
        self._failure = f"The newly installed Harken cannot start, so the previous one keeps running: {reason}"
        self._notify_waiters()
        with suppress(DatabaseUnavailableError):  # StoreMonitor reports an unusable store.
            await self._health.report_failure(HEARTBEAT_NAME, self._failure, REMEDIATION)

    async def _cancel_upgrade(self) -> None:
        self.is_pending = False
        self._failure = None
        self._notify_waiters()
        self._on_reverted()
        with suppress(DatabaseUnavailableError):
            await self._health.retire_heartbeats([HEARTBEAT_NAME])


async def _wait_while_unchanged(fingerprint: str, duration: float) -> bool:
    """Wait for `duration` seconds. Return False as soon as the installation no longer has `fingerprint`."""
    deadline = time.monotonic() + duration
    while time.monotonic() < deadline:
        await asyncio.sleep(DEBOUNCE_SECONDS)
        if installed_code.compute_fingerprint() != fingerprint:
            return False
    return True
