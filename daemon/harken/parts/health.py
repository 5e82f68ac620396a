"""Record the heartbeats of the resident's components, and detect late heartbeats and clock jumps."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from harken.common.backoff import compute_backoff
from harken.common.schedule import format_duration
from harken.config import Config
from harken.parts.part import TICK_SECONDS
from harken.store import Database, heartbeats, usage
from harken.store.heartbeats import Heartbeat, HeartbeatState

log = logging.getLogger(__name__)

LATE_GRACE_SECONDS = 20  # How long after its due time a heartbeat becomes late.
MAX_FIRST_HEARTBEAT_SECONDS = 3600  # The longest extension for a component that was restarted for being late.
MIN_CLOCK_JUMP_SECONDS = 10  # A wall clock shift of this size against the monotonic clock is a suspend or a reset.


class HealthMonitor:
    """Write heartbeats to the store when their state or detail changes, and call `on_change` after each write.

    The times of an unchanged heartbeat stay in memory until another write saves them.
    """

    def __init__(self, db: Database, on_change: Callable[[], None]) -> None:
        self._db = db
        self._on_change = on_change
        self._stored_results: dict[str, tuple[HeartbeatState, str]] = {}
        self._unsaved_times: dict[str, tuple[float, float | None]] = {}
        self._late_counts: dict[str, int] = {}
        self._clock_offset = time.time() - time.monotonic()
        self._awake_since = time.monotonic()
        self.last_heartbeat_times: dict[str, float] = {}  # On the monotonic clock.

    async def beat(self, name: str, detail: str, within: float | None = 2 * TICK_SECONDS) -> None:
        """Record that `name` is healthy, and that its next heartbeat is due in `within` seconds, or never if None.

        Repeating the same `detail` causes no write.
        """
        self.last_heartbeat_times[name] = time.monotonic()
        self._late_counts.pop(name, None)
        self._unsaved_times[name] = (time.time(), None if within is None else time.time() + within)
        await self._store_result(name, "ok", detail, "")

    async def report_failure(
        self,
        name: str,
        cause: str,
        remediation: str,
        state: HeartbeatState = "failed",
        *,
        is_network_failure: bool = False,
    ) -> None:
        """Record that `name` is in the failing `state` because of `cause`, and clear its due time."""
        self._unsaved_times[name] = (time.time(), None)
        await self._store_result(name, state, cause, remediation, is_network_failure)

    async def _store_result(
        self, name: str, state: HeartbeatState, detail: str, remediation: str, is_network_failure: bool = False
    ) -> None:
        """Store and report the heartbeat, unless `state` and `detail` equal the last stored ones."""
        if self._stored_results.get(name) == (state, detail):
            return
        if state != "ok":
            log.warning("%s: %s %s", name, detail, remediation)
        self._stored_results.pop(name, None)
        async with self._db.write() as tx:
            await heartbeats.record_heartbeat(
                tx, name, state, detail, remediation, is_network_failure=is_network_failure
            )
            await heartbeats.renew_heartbeats(tx, self._unsaved_times)
            await heartbeats.report_health_changes(tx)
        self._stored_results[name] = (state, detail)
        self._on_change()

    async def retire_heartbeats(self, names: Iterable[str]) -> None:
        """Delete the heartbeats `names` from the store and from memory."""
        if retired_names := list(names):
            async with self._db.write() as tx:
                await heartbeats.delete_heartbeats(tx, retired_names)
            for name in retired_names:
                self._stored_results.pop(name, None)
                self._unsaved_times.pop(name, None)

    async def list_heartbeats(self, config: Config) -> list[Heartbeat]:
        """Return all heartbeats with their current times, those of exhausted budgets first."""
        stored_heartbeats = await heartbeats.list_heartbeats(self._db)
        return [
            *await usage.list_budget_heartbeats(self._db, config),
            *map(self.merge_unsaved_times, stored_heartbeats),
        ]

    def merge_unsaved_times(self, stored_heartbeat: Heartbeat) -> Heartbeat:
        """Return `stored_heartbeat` with its recorded and due times replaced by unsaved ones, if any exist."""
        stored_times = (stored_heartbeat.recorded_at, stored_heartbeat.due_at)
        recorded_at, due_at = self._unsaved_times.get(stored_heartbeat.name, stored_times)
        return replace(stored_heartbeat, recorded_at=recorded_at, due_at=due_at)

    def detect_clock_jump(self) -> float:
        """Return the signed seconds by which the wall clock has jumped since the last call.

        Return 0 for a jump below MIN_CLOCK_JUMP_SECONDS. A larger one means that the machine slept or the clock was
        set, and restarts the grace period of `report_late_heartbeats`.
        """
        offset = time.time() - time.monotonic()
        jump = offset - self._clock_offset
        self._clock_offset = offset
        if abs(jump) < MIN_CLOCK_JUMP_SECONDS:
            return 0
        self._awake_since = time.monotonic()
        return jump

    async def report_late_heartbeats(self) -> list[str]:
        """Mark the heartbeats that are overdue by LATE_GRACE_SECONDS as late, and return their names.

        None is late within LATE_GRACE_SECONDS of a start or a clock jump. Heartbeats that are on time stay in memory,
        so that no wake waits for their commit.
        """
        unsaved_times = dict(self._unsaved_times)
        if any(due_at and due_at < time.time() - LATE_GRACE_SECONDS for _, due_at in unsaved_times.values()):
            async with self._db.write() as tx:
                await heartbeats.renew_heartbeats(tx, unsaved_times)
            self._unsaved_times = {
                name: times for name, times in self._unsaved_times.items() if unsaved_times.get(name) != times
            }
        if time.monotonic() - self._awake_since < LATE_GRACE_SECONDS:
            return []
        overdue_heartbeats = await heartbeats.list_overdue_heartbeats(self._db, time.time() - LATE_GRACE_SECONDS)
        late_heartbeats = [heartbeat for heartbeat in overdue_heartbeats if heartbeat.name not in self._unsaved_times]
        for heartbeat in late_heartbeats:
            delay = format_duration(time.time() - (heartbeat.due_at or 0))
            cause = f"It was due {delay} ago and has not been heard from."
            remediation = "Harken restarts it. If this stays, run `harken doctor`."
            await self.report_failure(heartbeat.name, cause, remediation, "late")
            if heartbeat.name in self.last_heartbeat_times:
                # The component may be slow and not hung, so each restart doubles its timeout.
                late_count = self._late_counts.get(heartbeat.name, 0) + 1
                self._late_counts[heartbeat.name] = late_count
                timeout = compute_backoff(late_count, 2 * TICK_SECONDS, 2, MAX_FIRST_HEARTBEAT_SECONDS)
                self._unsaved_times[heartbeat.name] = (heartbeat.recorded_at, time.time() + timeout)
        return [heartbeat.name for heartbeat in late_heartbeats]
