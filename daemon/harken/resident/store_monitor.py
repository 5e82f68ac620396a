"""Track database failures in memory, since an unwritable store cannot record its own failure."""

import asyncio
import logging
import time
from dataclasses import dataclass
from pathlib import Path

from harken.resident import delivery
from harken.store import DatabaseUnavailableError, heartbeats, retention
from harken.store.heartbeats import Heartbeat
from harken.triggers.intake import Intake

log = logging.getLogger(__name__)

PROBE_INTERVAL_SECONDS = 3  # Between attempts to write.


def describe_store_failure(error: DatabaseUnavailableError) -> tuple[str, str]:
    """Return the cause and the remediation of `error`, as text for the owner."""
    if error.is_corrupt:
        remediation = "Stop Harken, then `harken restore` a backup, or move the file away to start afresh."
        return f"{error.path} is damaged ({error.reason}), so nothing is written to it any more.", remediation
    remediation = "Free some space. Files and mail are caught up then, and timers fire late."
    return f"{error.path} cannot be written ({error.reason}), so work has stopped.", remediation


@dataclass
class StoreMonitor:
    """The current `failure` of the store, and the `memory_failure` if the memory database is corrupt."""

    intake: Intake
    failure: DatabaseUnavailableError | None = None
    memory_failure: DatabaseUnavailableError | None = None
    _failed_at: float = 0
    _alarm_task: asyncio.Task[None] | None = None

    def record_failure(self, error: DatabaseUnavailableError) -> None:
        """Record `error`. For a new store failure, log it, send an alarm, and disable writes if the file is corrupt."""
        if error.is_corrupt and Path(error.path) == self.intake.home.memory:
            self.memory_failure = error
        elif self.failure is None or (error.is_corrupt and not self.failure.is_corrupt):
            self.failure = error
            self._failed_at = time.time()
            if error.is_corrupt:
                self.intake.db.disable_writes(error)
            cause, remediation = describe_store_failure(error)
            log.error("%s %s", cause, remediation)
            alarm = delivery.broadcast_alarm(self.intake, "store is failing", f"{cause} {remediation}")
            self._alarm_task = asyncio.create_task(alarm)
        self.intake.on_stored()

    def build_heartbeat(self) -> Heartbeat | None:
        """Return a failed `store` heartbeat, or None if the store is working."""
        if self.failure is None:
            return None
        return Heartbeat(
            "store", "failed", *describe_store_failure(self.failure), False, time.time(), None, self._failed_at, None
        )

    async def try_recovery(self) -> bool:
        """Test whether a failed store is writable again, and return True if it has recovered.

        On recovery, the failure and the recovery are reported together. A corrupt store never recovers.
        """
        if self.failure is None or self.failure.is_corrupt or time.time() - self._failed_at < PROBE_INTERVAL_SECONDS:
            return False
        try:
            await retention.verify_free_space(self.intake.db)
            async with self.intake.write_transaction() as tx:
                await heartbeats.record_heartbeat(tx, "store", "failed", *describe_store_failure(self.failure))
                await heartbeats.report_health_changes(tx, self._failed_at)
                await heartbeats.record_heartbeat(tx, "store", "ok", "It can be written.")
                await heartbeats.report_health_changes(tx)
                await heartbeats.delete_heartbeats(tx, ["store"])
        except DatabaseUnavailableError:
            return False
        self.failure = None
        return True
