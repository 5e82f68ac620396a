"""Assemble the resident's components, and run its main loop, which checks all heartbeats at each signal and tick."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from harken.common import plugins
from harken.common.home import Home
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.parts.part import TICK_SECONDS, Part, Signal
from harken.parts.supervisor import Supervisor
from harken.registry.triggers import create_trigger_components
from harken.resident import delivery, otlp_exporter, trigger_subscriptions
from harken.resident.config_watcher import ConfigWatcher
from harken.resident.downtime_report import DowntimeReporter
from harken.resident.heap_trim import HeapTrimmer
from harken.resident.maintenance import Maintenance
from harken.resident.run_control import RunController
from harken.resident.run_subscribers import RunSubscribers
from harken.resident.skills_watcher import SkillsWatcher
from harken.resident.store_monitor import PROBE_INTERVAL_SECONDS, StoreMonitor, describe_store_failure
from harken.resident.upgrade import UpgradeMonitor
from harken.resident.watchdog import HealthPinger, notify_systemd
from harken.resident.worker_supervisor import WorkerSupervisor
from harken.rpc.schemas.events import RunEvent
from harken.service.code_guard import CodeChangedError, CodeGuard
from harken.store import Database, DatabaseUnavailableError, heartbeats, model_outage
from harken.triggers import webhook
from harken.triggers.intake import Intake
from harken.triggers.source import EventSource
from harken.triggers.timer import Timer

TICK_STAGGER_SECONDS = 0.001  # The delay between the ticks of two components.
MAX_STAGGERED_TICKS = 50
CHECK_DEBOUNCE_SECONDS = 0.05  # A burst of signals shares one check.
DOWNTIME_POLL_SECONDS = 0.2  # The loop's timeout while a downtime report waits for the triggers.


class Resident:
    """The components and shared services of one home's daemon."""

    def __init__(
        self,
        home: Home,
        db: Database,
        config: Config,
        heap_trimmer: HeapTrimmer,
        code_guard: CodeGuard,
        *,
        is_trial: bool = False,
    ) -> None:
        """With `is_trial`, no component is started, so nothing outside `home` is affected."""
        self._is_trial = is_trial
        self.home = home
        self.db = db
        self._signal = Signal()
        self._is_starting = True
        self._needs_routine_reload = True
        self._has_model_changed = False
        self._reconcile_lock = asyncio.Lock()
        self._started_at = time.time()
        self._heap_trimmer = heap_trimmer
        self.health = HealthMonitor(db, self._signal.set)
        self.intake = Intake(home, db, self.health, self.on_stored, config, request_replan=self._request_routine_reload)
        self.subscribers = RunSubscribers(db, self._signal.set)
        self.downtime_reporter = DowntimeReporter(home, db, self._signal.set)
        self.store_monitor = StoreMonitor(self.intake)
        self.supervisor = Supervisor(self.health, self.store_monitor.record_failure)
        self.upgrade = UpgradeMonitor(code_guard, self.health, self._request_routine_reload)
        self.worker = WorkerSupervisor(
            self.intake, self.store_monitor, self.upgrade, code_guard.fingerprint, self._on_event
        )
        self.run_controller = RunController(self.intake, self.halt_revoked_runs)
        self.timer = Timer(self.intake, self._list_sources)
        self.config_watcher = ConfigWatcher(self.intake, self._on_config_changed)
        self.skills_watcher = SkillsWatcher(self.intake, self._request_routine_reload)

    def on_stored(self) -> None:
        """Wake the worker and the main loop after a commit that may have queued a run or added a notice."""
        self.worker.tick()
        self._signal.set()

    def _on_event(self, event: RunEvent) -> None:
        self.subscribers.publish_event(event)
        if event["kind"] == "stopped" or (event["kind"] == "did" and event["receipt"]):
            self.timer.tick()
            self._signal.set()
        if event["kind"] == "stopped":  # The end of a slow call queues a run.
            self.worker.tick()

    def _on_config_changed(self, config: Config) -> None:
        self._has_model_changed |= config.model != self.intake.config.model
        self.intake.config = config
        self.worker.send_config()
        self._request_routine_reload()

    def _request_routine_reload(self) -> None:
        self._needs_routine_reload = True
        self._signal.set()

    def _list_sources(self) -> list[EventSource]:
        return [component for component in self.supervisor.components.values() if isinstance(component, EventSource)]

    async def start(self) -> None:
        """Load the config and the skills, start the components, delete obsolete heartbeats and report plugin errors."""
        await self.downtime_reporter.record_start()
        await self.config_watcher.refresh()
        await self.skills_watcher.refresh()
        async with self.db.write() as tx:
            await model_outage.clear_backoff(tx)
        await self.reconcile_components()
        current_names = {*self.supervisor.components, "resident", "model", *plugins.load_errors}
        self_managed_prefixes = ("routine:", "mcp.", "skill:", "fallback:")
        obsolete_names = [
            heartbeat.name
            for heartbeat in await heartbeats.list_heartbeats(self.db)
            if heartbeat.name not in current_names and not heartbeat.name.startswith(self_managed_prefixes)
        ]
        await self.health.retire_heartbeats(obsolete_names)
        for name, cause in plugins.load_errors.items():
            await self.health.report_failure(name, cause, "Update or uninstall its package, and restart Harken.")
        await self.health.beat("resident", "Running.")

    async def reconcile_components(self) -> None:
        """Start, replace and stop components to match the config, the routines and the expectations."""
        async with self._reconcile_lock:
            should_reload = self._needs_routine_reload
            self._needs_routine_reload = False
            try:
                if should_reload:
                    await trigger_subscriptions.load_routines(self.intake)
                if self._has_model_changed:
                    async with self.intake.write_transaction() as tx:
                        await model_outage.clear_backoff(tx, ignore_retry_after=True)
                    self._has_model_changed = False
                have_watches_changed = await trigger_subscriptions.refresh_watches(
                    self.intake, self._started_at, have_routines_changed=should_reload
                )
                if have_watches_changed:
                    if self._is_starting:
                        await webhook.deliver_spooled_calls(self.intake)  # Before the timer evaluates any deadline.
                        self._is_starting = False
                    with suppress(CodeChangedError):  # A component that needs an import starts after the upgrade.
                        desired_components = [] if self._is_trial else self._build_desired_components()
                        await self.supervisor.reconcile_components(desired_components)
                    self.timer.tick()
                    self.worker.tick()
            except BaseException:
                self._needs_routine_reload = True
                raise

    def _build_desired_components(self) -> list[Part]:
        heartbeat_settings = self.intake.config.heartbeat
        outbound_components = delivery.create_surface_components(self.intake, self.run_controller)
        if heartbeat_settings.ping:
            outbound_components.append(HealthPinger(heartbeat_settings, self.health, self._is_healthy))
        triggers = [*create_trigger_components(self.intake), *otlp_exporter.create_trace_exporters(self.intake)]
        return [
            *triggers,
            self.timer,
            *outbound_components,
            self.config_watcher,
            self.skills_watcher,
            self.worker,
            Maintenance(self.intake),
        ]

    async def _is_healthy(self) -> bool:
        current_heartbeats = await self.health.list_heartbeats(self.intake.config)
        return all(heartbeat.state == "ok" or heartbeat.name == "ping" for heartbeat in current_heartbeats)

    async def run(self) -> None:
        """Run the main loop until cancelled.

        It notifies systemd's watchdog only while every component is supervised.
        """
        next_tick_at = time.monotonic() + TICK_SECONDS
        while True:
            if self.store_monitor.failure:
                timeout: float = PROBE_INTERVAL_SECONDS
            elif self.downtime_reporter.is_report_pending:
                timeout = DOWNTIME_POLL_SECONDS
            else:
                timeout = TICK_SECONDS
            was_signaled = await self._signal.wait(min(timeout, next_tick_at - time.monotonic()))
            is_tick_due = time.monotonic() >= next_tick_at
            if is_tick_due:
                next_tick_at = time.monotonic() + TICK_SECONDS
                self.upgrade.poll_directories()
            try:
                if not self.store_monitor.failure:
                    await self._run_iteration(was_signaled=was_signaled, is_tick_due=is_tick_due)
                elif self.store_monitor.failure.is_corrupt:
                    await self.supervisor.stop()
                elif await self.store_monitor.try_recovery():
                    await self._restart_components(list(self.supervisor.components.values()))
            except DatabaseUnavailableError as error:
                self.store_monitor.record_failure(error)
            if self.supervisor.is_supervising_all():
                notify_systemd("WATCHDOG=1")
            if was_signaled:
                await asyncio.sleep(PROBE_INTERVAL_SECONDS if self.store_monitor.failure else CHECK_DEBOUNCE_SECONDS)

    async def _run_iteration(self, *, was_signaled: bool, is_tick_due: bool) -> None:
        if jump := self.health.detect_clock_jump():
            if jump > 0:
                await self.downtime_reporter.record_sleep(jump)
            else:
                await self.timer.rewind(time.time())
            await self.reconnect_sources()
        if jump or is_tick_due:
            await self._tick_components()
            self.downtime_reporter.record_liveness()
            self._heap_trimmer.trim_heap()
            await self.health.beat("resident", "Running.")
        if was_signaled:
            await self.reconcile_components()
            await self.subscribers.deliver_pending_answers()
            if self.store_monitor.memory_failure:
                await self.health.report_failure("memory", *describe_store_failure(self.store_monitor.memory_failure))
            for component in self.supervisor.components.values():
                component.on_store_changed()
        await self.downtime_reporter.report_if_caught_up(self._list_sources(), self.intake.config.timezone)
        late_names = await self.health.report_late_heartbeats()
        late_components = {
            self.timer if name.startswith("routine:") else self.supervisor.components.get(name) for name in late_names
        }
        await self._restart_components([component for component in late_components if component])

    async def _tick_components(self) -> None:
        """Tick the components one at a time, so that their threads do not contend for the GIL."""
        for index, component in enumerate(list(self.supervisor.components.values())):
            component.tick()
            await asyncio.sleep(TICK_STAGGER_SECONDS if index < MAX_STAGGERED_TICKS else 0)

    async def _restart_components(self, components: Sequence[Part]) -> None:
        async with self._reconcile_lock:
            for component in components:
                if self.supervisor.components.get(component.name) is component:
                    await self.supervisor.restart_component(component)

    def halt_revoked_runs(self) -> None:
        """Make the worker abandon the runs whose claims were revoked, and wake the clients that follow runs."""
        self.worker.notify("halt")
        self.subscribers.signal_followers()

    async def reconnect_sources(self) -> None:
        """Restart all event sources, and clear the model's backoff.

        A system sleep breaks connections silently, and a new secret may fix a failed login.
        """
        await self._restart_components(self._list_sources())
        async with self.intake.write_transaction() as tx:
            await model_outage.clear_backoff(tx)
