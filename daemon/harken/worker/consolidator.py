"""Run memory consolidation while the worker is idle, and record the heartbeats of consolidation and embedding."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from pydantic import BaseModel

from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home
from harken.common.run_events import TokenUsage
from harken.config import Config, get_model_table_name
from harken.models.errors import RefusalError
from harken.models.model import InvalidReplyError, Model, ModelUnavailableError
from harken.store import Database, DatabaseUnavailableError, consolidation_schedule, heartbeats, usage
from harken_memory import Memories, consolidation

log = logging.getLogger(__name__)

HEARTBEAT_NAME = "consolidation"
MAX_UNREPORTED_FAILURES = 2  # A transient failure or an invalid answer is reported only after this many.


class Consolidator:
    """Runs consolidation steps and reports their health.

    `connect_model` returns the model of a table in config.toml. `on_store_changed` notifies the resident of writes.
    """

    def __init__(
        self,
        home: Home,
        db: Database,
        memories: Memories,
        connect_model: Callable[[str], Awaitable[Model]],
        on_store_changed: Callable[[], None],
    ) -> None:
        self._home = home
        self._db = db
        self._memories = memories
        self._connect_model = connect_model
        self._on_store_changed = on_store_changed
        self._reported_embedder_state: object = None

    async def run_step(self, config: Config) -> None:
        """Consolidate the next pending memory if the quiet period has passed, and update the schedule and heartbeat.

        Errors other than DatabaseUnavailableError are recorded, not raised. Cancellation loses only this step's work.
        """
        try:
            backlog = await consolidation.get_backlog(self._memories)
            if backlog and backlog.idle_since + config.memory.quiet <= time.time():
                await consolidation.consolidate_memory(
                    self._memories, backlog.next_memory, partial(self._request_answer, config)
                )
                await self._record_progress(has_consolidated=True)
            else:
                await self._record_progress(has_consolidated=False)
        except DatabaseUnavailableError:
            raise
        except Exception as error:
            await self._record_failure(error)

    async def _request_answer[Answer: BaseModel](
        self, config: Config, question: str, output_type: type[Answer]
    ) -> Answer:
        model = await self._connect_memory_model(config)
        usage_records: list[TokenUsage] = []
        try:
            return await model.request_structured_answer(question, output_type, usage_records.append)
        except RefusalError as error:
            raise consolidation.RefusedAnswerError(error.cause) from None
        except InvalidReplyError as error:
            raise consolidation.InvalidAnswerError(error.cause) from None
        finally:
            await asyncio.shield(self._record_usage(config, usage_records))

    async def _record_usage(self, config: Config, usage_records: list[TokenUsage]) -> None:
        async with self._db.write() as tx:
            for record in usage_records:
                await usage.record_usage(tx, config, f"({HEARTBEAT_NAME})", record)

    async def _connect_memory_model(self, config: Config) -> Model:
        name = config.memory.model
        if name and name not in config.models:
            raise HarkenError(f"`model` under [memory] is {name!r}, but config.toml has no [models.{name}].")
        # Shielded, since the run that cancels this may need the same model loaded.
        return await asyncio.shield(self._connect_model(get_model_table_name(name or config.roles.background)))

    async def _record_progress(self, *, has_consolidated: bool) -> None:
        async with self._db.write() as tx:  # Read the backlog in the transaction, so that no new turn is missed.
            backlog = await consolidation.get_backlog(self._memories)
            await consolidation_schedule.update_schedule(tx, backlog.idle_since if backlog else None)
            if has_consolidated or not backlog:
                await heartbeats.record_heartbeat(
                    tx, HEARTBEAT_NAME, "ok", "More is waiting." if backlog else "All has been read."
                )
                await heartbeats.report_health_changes(tx)
        self._on_store_changed()

    async def _record_failure(self, error: Exception) -> None:
        is_invalid_answer = isinstance(error, consolidation.InvalidAnswerError)
        if not (is_invalid_answer or isinstance(error, HarkenError)):
            log.error("Consolidation failed", exc_info=error)
        cause = error.cause if isinstance(error, HarkenError) else describe_error(error)
        is_refusal = isinstance(error, consolidation.RefusedAnswerError)
        if is_refusal:
            cause = "The model refused to read some of your messages, so no facts were taken from them."
        elif is_invalid_answer:  # The model's text is omitted, because it may repeat a memory that is erased later.
            cause = "The model's answers cannot be used."
        is_transient = isinstance(error, ModelUnavailableError) and error.is_transient
        remediation = "Your messages are kept and can be searched. `model` under [memory] names another model for this."
        async with self._db.write() as tx:
            failure_count = await consolidation_schedule.record_consolidation_failure(tx)
            if failure_count > MAX_UNREPORTED_FAILURES or is_refusal or not (is_transient or is_invalid_answer):
                await heartbeats.record_heartbeat(
                    tx, HEARTBEAT_NAME, "failed", cause, remediation, is_network_failure=is_transient
                )
                await heartbeats.report_health_changes(tx)
        self._on_store_changed()

    async def report_embedder(self) -> None:
        """Update the "embedding" heartbeat if the embedder's state has changed. It is created at the first failure."""
        embedder = self._memories.embedder
        state = (embedder.name, embedder.is_loaded, embedder.load_error)
        if state == self._reported_embedder_state:
            return
        self._reported_embedder_state = state
        if not (embedder.load_error or await heartbeats.find_heartbeat(self._db, "embedding")):
            return
        async with self._db.write() as tx:
            if embedder.load_error:
                remediation = (
                    'Memory is searched by keywords meanwhile. `embedding = "none"` under [memory] settles for that.'
                )
                await heartbeats.record_heartbeat(
                    tx, "embedding", "failed", embedder.load_error, remediation, is_network_failure=True
                )
            elif embedder.is_loaded:
                await heartbeats.record_heartbeat(tx, "embedding", "ok", f"{embedder.name} is loaded.")
            elif embedder.name is None:
                await heartbeats.delete_heartbeats(tx, ["embedding"])
            await heartbeats.report_health_changes(tx)
        self._on_store_changed()
