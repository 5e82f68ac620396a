"""Run a run's loop, workflow or triage on a model, and move to a fallback model if that one fails."""

import asyncio
import logging
from dataclasses import replace
from pathlib import Path

from harken.agent.limits import check_daily_budget
from harken.agent.loop import run_loop
from harken.agent.policy import ModelPolicy
from harken.agent.small_model.policy import SmallModelPolicy
from harken.agent.triage import classify_wakes
from harken.agent.workflow import run_workflow
from harken.common.home import Home
from harken.common.run_events import EventCallback
from harken.config import ModelSettings, get_model_table_name
from harken.gate.file_locks import FileLocks
from harken.models.model import Model, ModelUnavailableError
from harken.models.profile import ModelProfile, get_model_profile
from harken.operations.operation import Context
from harken.registry.operations import load_operations
from harken.store import heartbeats, runs
from harken.store.journal import Journal
from harken.store.step_types import ModelFallbackStep
from harken.worker.model_pool import ModelPool
from harken.worker.stream_filter import StreamFilter

log = logging.getLogger(__name__)


class NoModelError(BaseException):
    """None of a run's models answers. As a BaseException, it passes from a child run through the gate to its parent."""

    def __init__(self, last_error: ModelUnavailableError, tables: list[str]) -> None:
        self.last_error = last_error
        self.tables = tables  # The configuration tables of the run's models, in order of preference.


def select_policy(profile: ModelProfile) -> ModelPolicy:
    """Return the policy that the agent loop applies to a model with `profile`."""
    return SmallModelPolicy() if profile.is_small else ModelPolicy()


async def warm_main_model(home: Home, models: ModelPool, *, expects_message: bool) -> None:
    """Connect the main model and, if `expects_message`, prepare it. A ModelUnavailableError is only logged."""
    try:
        model = await models.connect()
        if expects_message:
            await select_policy(get_model_profile(model.settings)).prepare_model(model, home, load_operations())
    except ModelUnavailableError as error:  # The first run that needs the model reports it.
        log.info("The model is not ready: %s", error.cause)


class ModelRunner:
    """Executes runs on the models of a pool, and passes their progress events to `emit`."""

    def __init__(self, models: ModelPool, file_locks: FileLocks, emit: EventCallback) -> None:
        self._models = models
        self._file_locks = file_locks
        self._emit = emit

    async def run_with_fallback(self, context: Context, time_limit: float) -> str:
        """Return the run's answer. After a model fails, continue from the last step on the next configured model.

        Raise NoModelError if none is left, and TimeoutError once the run has worked for `time_limit` seconds in all.
        """
        journal = context.journal
        table = self._models.select_table(journal, self._list_tables(context))
        while True:
            try:
                answer = await self._run_on_model(context, table, time_limit)
            except ModelUnavailableError as error:
                table = await self._select_fallback(context, table, error)
            else:
                has_fallback = bool(self._models.config.roles.fallback)
                if has_fallback and await heartbeats.find_heartbeat(journal.db, heartbeats.format_fallback_name(table)):
                    await _record_heartbeat(journal, table, "ok", "It answers.")
                return answer

    async def connect_role_model(self, context: Context, role: str) -> Model:
        """Return the model for side calls in `role`. If a skill has chosen its model, its side calls use that one."""
        role_model_name = getattr(self._models.config.roles, role)  # `role` is a key under [roles].
        tables = self._list_tables(context)
        has_skill_model = any(ancestor.skill and ancestor.skill.terms.model for ancestor in context.lineage)
        if role_model_name and not has_skill_model:
            table = self._models.filter_allowed_tables(context.journal, [get_model_table_name(role_model_name)])[0]
        else:
            table = self._models.select_table(context.journal, tables)
        return await self._models.connect(table)

    def _list_tables(self, context: Context) -> list[str]:
        """Return the configuration tables of the models that the run may use, in order of preference."""
        parent_tables = self._list_tables(context.parent) if context.parent else None
        return self._models.list_tables(context.journal, context.skill, parent_tables)

    async def _select_fallback(self, context: Context, failed_table: str, error: ModelUnavailableError) -> str:
        """Record the failure of `failed_table` and return the table to continue on, or raise NoModelError."""
        if not error.is_transient or self._models.get_settings(failed_table).is_embedded:
            await self._models.disconnect(failed_table)  # The next connection rereads the key, or restarts the server.
        tables = self._list_tables(context)
        next_table = self._models.record_failure(failed_table, error, tables)
        if next_table is None:
            raise NoModelError(error, tables) from None
        context.journal.defer_step(ModelFallbackStep(table=next_table, reason=error.cause))
        remediation = f"[{next_table}] stands in for it."
        await _record_heartbeat(context.journal, failed_table, "failed", error.cause, remediation, error.is_transient)
        return next_table

    async def _run_on_model(self, context: Context, table: str, time_limit: float) -> str:
        journal = context.journal
        if not journal.steps:  # A run without steps can still collect later wakes while it waits for its budget.
            await check_daily_budget(_replace_model(context, self._models.get_settings(table)))
        model = await self._models.connect(table)
        context = _replace_model(context, await self._models.resolve_settings(journal.db, model))
        skill = context.invoked_skill or (context.routine if journal.run.is_background and not context.parent else None)
        file_paths = [Path(wake.file_path) for wake in context.wakes if wake.file_path]
        journal.start_clock(time_limit)
        async with asyncio.timeout(time_limit - journal.elapsed_seconds):
            await self._file_locks.acquire(context.root_run.id, file_paths)
            if journal.run.trigger == runs.TRIAGE_TRIGGER:
                return await classify_wakes(context, model)
            if skill and skill.steps:
                return await run_workflow(context, skill, self._emit)
            stream = StreamFilter(journal, self._emit)
            answer = await run_loop(context, model, select_policy(context.profile), stream)
            await stream.flush()
            return answer


def _replace_model(context: Context, settings: ModelSettings) -> Context:
    return replace(context, config=context.config.model_copy(update={"model": settings}))


async def _record_heartbeat(
    journal: Journal,
    table: str,
    state: heartbeats.HeartbeatState,
    detail: str,
    remediation: str = "",
    is_network_failure: bool = False,
) -> None:
    async with journal.write() as tx:
        await heartbeats.record_heartbeat(
            tx,
            heartbeats.format_fallback_name(table),
            state,
            detail,
            remediation,
            is_network_failure=is_network_failure,
        )
        await heartbeats.report_health_changes(tx)
