"""Run components as tasks, restart those that fail with exponential backoff, and report their failures."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable

from harken.common.backoff import compute_backoff
from harken.common.errors import HarkenError, describe_error
from harken.parts.health import HealthMonitor
from harken.parts.part import Part
from harken.service.code_guard import CodeChangedError
from harken.store import DatabaseUnavailableError

log = logging.getLogger(__name__)

INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30
MAX_PERMANENT_BACKOFF_SECONDS = 300  # Long enough that a wrong password does not get an account locked.
STABLE_RUN_SECONDS = 60  # A component that has run this long has its failure count reset.
MAX_UNREPORTED_RESTARTS = 5


class Supervisor:
    """Run one task for each of `components`. Pass their DatabaseUnavailableErrors to `on_store_failure`."""

    def __init__(self, health: HealthMonitor, on_store_failure: Callable[[DatabaseUnavailableError], None]) -> None:
        self._health = health
        self._on_store_failure = on_store_failure
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self.components: dict[str, Part] = {}

    async def reconcile_components(self, desired_components: Iterable[Part]) -> None:
        """Run exactly `desired_components`, and delete the heartbeats of the components that this removes.

        A running component with the same name and `settings` as a desired one keeps running in its place.
        """
        desired_by_name = {component.name: component for component in desired_components}
        removed_names = self.components.keys() - desired_by_name.keys()
        for name in removed_names:
            await self._stop_component(name)
        await self._health.retire_heartbeats(removed_names)
        for name, component in desired_by_name.items():
            if name not in self.components or self.components[name].settings != component.settings:
                await self.restart_component(component)

    async def restart_component(self, component: Part) -> None:
        """Start `component`, after stopping the running component of the same name."""
        await self._stop_component(component.name)
        self.components[component.name] = component
        self._tasks[component.name] = asyncio.create_task(self._supervise_component(component), name=component.name)

    async def stop(self) -> None:
        """Stop all components. Their heartbeats stay in the store."""
        await asyncio.gather(*(self._stop_component(name) for name in list(self.components)))

    def is_supervising_all(self) -> bool:
        """Return whether every component's supervising task is still running."""
        return not any(task.done() for task in self._tasks.values())

    async def _stop_component(self, name: str) -> None:
        self.components.pop(name, None)
        if task := self._tasks.pop(name, None):
            task.cancel()
            await asyncio.wait([task], timeout=15)

    async def _supervise_component(self, component: Part) -> None:
        """Call `component.run` until cancelled, with a backoff after each failure."""
        failure_count = 0
        failing_since = None
        while True:
            started_at = time.monotonic()
            try:
                await component.run()
                raise RuntimeError("run() returned, but must run until it is cancelled")
            except Exception as error:
                now = time.monotonic()
                has_heartbeat = self._health.last_heartbeat_times.get(component.name, 0) >= started_at
                was_stable = has_heartbeat and now - started_at > STABLE_RUN_SECONDS
                failure_count = 1 if was_stable else failure_count + 1
                if has_heartbeat or failing_since is None:
                    failing_since = now
                is_transient = not isinstance(error, HarkenError) or error.is_transient
                is_grace_over = now - failing_since >= component.failure_grace_seconds
                should_notify = not is_transient or is_grace_over or failure_count > MAX_UNREPORTED_RESTARTS
                await self._report_failure(
                    component, error, should_notify=should_notify, is_first_failure=failure_count == 1
                )
            max_backoff = MAX_BACKOFF_SECONDS if is_transient else MAX_PERMANENT_BACKOFF_SECONDS
            await asyncio.sleep(compute_backoff(failure_count, INITIAL_BACKOFF_SECONDS, 2, max_backoff))

    async def _report_failure(
        self, component: Part, error: Exception, *, should_notify: bool, is_first_failure: bool
    ) -> None:
        if isinstance(error, DatabaseUnavailableError):  # Reported once for the store, not for every component.
            self._on_store_failure(error)
            return
        if isinstance(error, CodeChangedError):
            error = HarkenError(str(error), "See `harken status`.")
        if isinstance(error, HarkenError):
            cause = error.cause
            remediation = error.remediation
        else:
            cause = f"It stopped on an unexpected {type(error).__name__}: {describe_error(error)}"
            remediation = "Harken keeps restarting it. The details are in `harken service logs`."
        if is_first_failure:
            log.warning("%s: %s", component.name, cause, exc_info=None if isinstance(error, HarkenError) else error)
        if not should_notify:
            return
        is_network_failure = component.uses_network and isinstance(error, HarkenError) and error.is_transient
        try:
            await self._health.report_failure(component.name, cause, remediation, is_network_failure=is_network_failure)
        except DatabaseUnavailableError as store_error:
            self._on_store_failure(store_error)
