"""The lifecycle of each attempt at a claimed run, and of its child runs."""

import asyncio
import logging

from harken.agent.limits import RepeatedCallsError
from harken.agent.review import UnfinishedWorkError
from harken.common.home import Home
from harken.common.run_events import EventCallback, RunReleased
from harken.common.schedule import format_duration
from harken.config import Config
from harken.gate.gate import Gate
from harken.integrations.mcp.server_pool import ServerPool
from harken.operations.builtin.delegation import TIMED_OUT_OUTCOME
from harken.operations.context import Services
from harken.operations.operation import Context, Waiting
from harken.operations.search_index import OperationIndex
from harken.registry.operations import load_operations
from harken.service import log_setup
from harken.store import Database, DatabaseUnavailableError, runs
from harken.store.journal import Journal, Superseded
from harken.store.runs import Run
from harken.store.step_types import IntentStep
from harken.triggers.triage_rules import report_blocked_alerts
from harken.worker import run_context, run_deadlines, run_outcomes, skill_feedback
from harken.worker.model_pool import ModelPool
from harken.worker.model_runner import ModelRunner, NoModelError
from harken.worker.rule_warnings import report_unknown_operations
from harken_memory import Memories

log = logging.getLogger(__name__)


class RunExecutor:
    """Executes attempts at claimed runs, including their child runs, and stores the outcomes."""

    def __init__(
        self,
        home: Home,
        db: Database,
        memories: Memories,
        emit: EventCallback,
        *,
        models: ModelPool | None = None,
        index: OperationIndex | None = None,
        servers: ServerPool | None = None,
        gate: Gate | None = None,
    ) -> None:
        """Each keyword argument defaults to a new instance. Pass one to share it, or to substitute another."""
        self._home = home
        self._db = db
        self._emit = emit
        self._models = models or ModelPool(home)
        self._servers = servers or ServerPool(home, db, load_operations())
        self._gate = gate or Gate(emit)
        self._model_runner = ModelRunner(self._models, self._gate.file_locks, emit)
        self._services = Services(
            memories,
            index or OperationIndex(db, memories),
            perform_call=self._servers.wrap_handler(self._gate.perform_call),
            run_child=self._run_child,
            get_model=self._model_runner.connect_role_model,
        )
        self._journals: dict[Run, Journal] = {}
        self._children: dict[Run, asyncio.Task[None]] = {}

    async def configure(self, config: Config, *, force_reconnect: bool) -> None:
        """Apply `config` to later attempts. With `force_reconnect`, reconnect unchanged remote models too."""
        self._servers.release()  # A secret may have changed.
        await self._models.configure(config, force_reconnect=force_reconnect)

    async def cancel_stopped_work(self) -> None:
        """Cancel the child runs and background calls that were stopped, and close each MCP server once it is unused."""
        for run, task in list(self._children.items()):
            if not await runs.is_current_claim(self._db, run):
                task.cancel()
        await self._gate.background_calls.prune_calls()
        self._servers.release()

    async def has_unclaimed_calls(self) -> bool:
        """Return whether a call is in progress without a claimed run: in the background, or awaiting the owner."""
        return await self._gate.background_calls.prune_calls()

    def get_overdue_seconds(self) -> float:
        """Return the most seconds by which an active run exceeds its time limit: 0 or less if none does."""
        return max(
            (journal.elapsed_seconds - journal.timeout_seconds for journal in self._journals.values()), default=0
        )

    def has_running_effect(self, run: Run) -> bool:
        """Return whether `run` or one of its descendants has stored an intent as its latest step."""
        journal = self._journals.get(run)
        if journal and journal.steps and isinstance(journal.steps[-1], IntentStep):
            return True
        return any(self.has_running_effect(child) for child in self._children if child.parent_id == run.id)

    async def execute_attempt(self, run: Run, parent: Context | None = None) -> None:
        """Work on the claimed `run` until it ends, waits, is queued again or is superseded."""
        log_setup.CURRENT_RUN_ID.set(run.id)
        journal = await Journal.open(self._db, run)
        self._journals[run] = journal
        try:
            if run.trigger == runs.SLOW_CALL_TRIGGER:
                await self._gate.background_calls.resume_run(journal)
            else:
                await self._execute_run(journal, parent)
        except Superseded:
            log.info("The claim on run %s was superseded.", run.id)
        finally:
            self._gate.file_locks.release(run.id)
            del self._journals[run]
            await asyncio.shield(journal.flush_usage())

    async def _run_child(self, parent: Context, child_id: int) -> None:
        """Make attempts at the run `child_id` until it has ended. If it has to wait, raise its Waiting in `parent`."""
        while (await runs.get_run(self._db, child_id)).is_open:
            async with parent.journal.write() as tx:
                child = await runs.claim_child_run(tx, child_id)
            task = asyncio.create_task(self.execute_attempt(child, parent))
            self._children[child] = task
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
                del self._children[child]
            self._emit(RunReleased(child_id))
            if not task.cancelled():
                task.result()

    async def _build_context(self, journal: Journal, parent: Context | None) -> Context:
        config = self._models.config
        if parent:
            return await run_context.build_child_context(config, journal, parent)
        return await run_context.build_root_context(self._home, config, journal, self._services, self._servers)

    async def _execute_run(self, journal: Journal, parent: Context | None) -> None:
        """Execute the run and store its outcome. A child run also raises Waiting and NoModelError for its parent."""
        run = journal.run
        time_limit = run_deadlines.get_default_time_limit(self._models.config)
        try:
            context = await self._build_context(journal, parent)
            if run.is_background and context.routine is None:
                await run_outcomes.end_run(journal, "cancelled", "cancelled", "Its routine was removed.")
                return
            time_limit = run_deadlines.get_time_limit(context, time_limit)
            if run_deadlines.has_missed_start_deadline(context):
                await run_outcomes.end_run(journal, "done", "skipped", "It could not begin within its `late` rule.")
                return
            await self._servers.prepare(context)
            if not parent:
                await report_unknown_operations(context, self._servers.could_provide)
            answer = await self._model_runner.run_with_fallback(context, time_limit.seconds)
        except Waiting as waiting:
            await run_outcomes.suspend_run(journal, waiting.notice_id)
            if parent:
                raise
        except NoModelError as error:
            if parent:
                raise
            await run_outcomes.handle_model_outage(journal, error.last_error, error.tables)
            async with self._db.write() as tx:
                await report_blocked_alerts(tx)
        except TimeoutError:
            reason = (
                f"The run was ended at its limit of {format_duration(time_limit.seconds)}. {time_limit.explanation}"
            )
            await run_outcomes.end_run(journal, "failed", TIMED_OUT_OUTCOME if parent else "over budget", reason)
        except DatabaseUnavailableError:
            raise
        except Exception as error:
            if isinstance(error, UnfinishedWorkError | RepeatedCallsError):
                await skill_feedback.propose_lessons(context, failure=error)
            await run_outcomes.record_failure(journal, error)
        else:
            await skill_feedback.propose_lessons(context)
            await run_outcomes.record_success(context, answer)
