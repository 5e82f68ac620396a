"""Dry runs, which use the real intake, loop and checks on a temporary copy of the store."""

import asyncio
import copy
import shutil
from dataclasses import replace

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.gate.dry_run import DryRunGate, ObservedCall
from harken.integrations.mcp.server_pool import ServerPool
from harken.operations.search_index import OperationIndex
from harken.rpc.schemas.skills import DryRunCall, DryRunResult
from harken.skills import discovery
from harken.skills.skill import Skill
from harken.store import (
    MIGRATIONS_DIRECTORY,
    Database,
    copy_database,
    dry_run,
    model_outage,
    notices,
    open_database,
    runs,
    skills,
)
from harken.store.wakes import Wake, WakeJson, deserialize_wake
from harken.triggers import routing
from harken.worker.model_pool import ModelPool
from harken.worker.run_executor import RunExecutor
from harken_memory import Memories

MAX_CLAIMS = 10


class DryRunner:
    """Executes one dry run at a time. Only its model usage is written to the real store."""

    def __init__(
        self,
        home: Home,
        db: Database,
        memories: Memories,
        models: ModelPool,
        index: OperationIndex,
        servers: ServerPool,
    ) -> None:
        """A dry run shares `memories`, `models`, `index` and `servers` with the real runs."""
        self._home = home
        self._db = db
        self._memories = memories
        self._models = models
        self._index = index
        self._servers = servers
        self._lock = asyncio.Lock()
        self._staging_directory = home.data / "dry-run"
        shutil.rmtree(self._staging_directory, ignore_errors=True)  # A killed worker may have left a copy.

    async def run_skill(self, path: str, wake: WakeJson, allow_reads: bool) -> DryRunResult:
        """Dry-run the skill at `path` for the serialized `wake`, and return its calls, notices and answer.

        `allow_reads` lets it read the file of the wake. Raise HarkenError if the skill does not load.
        """
        skill_file = await asyncio.to_thread(discovery.load_skill_file, path)
        if skill_file.skill is None:
            raise HarkenError(f"{path}, {skill_file.errors[0]}")
        async with self._lock:
            try:
                return await self._run_on_store_copy(
                    skill_file,
                    skill_file.skill,
                    replace(deserialize_wake(wake), key=None),
                    DryRunGate(may_read_wake_file=allow_reads),
                )
            finally:
                shutil.rmtree(self._staging_directory, ignore_errors=True)

    async def _run_on_store_copy(
        self, skill_file: discovery.SkillFile, routine: Skill, wake: Wake, gate: DryRunGate
    ) -> DryRunResult:
        home = copy.copy(self._home)
        home.work = self._staging_directory / "work"
        home.undo = self._staging_directory / "undo"
        home.store = self._staging_directory / "harken.db"
        self._staging_directory.mkdir(mode=0o700, exist_ok=True)
        await asyncio.to_thread(copy_database, self._home.store, home.store)
        async with open_database(home.store, MIGRATIONS_DIRECTORY) as db:
            async with db.write() as tx:
                last_notice_id = await dry_run.prepare_store(tx, routine.name)
                await skills.save_skill_file(tx, skill_file)
                await routing.route_wake(tx, self._models.config, routine.model_copy(update={"check": None}), wake)
            initial_usage = await dry_run.get_usage_totals(db, routine.name)
            executor = RunExecutor(
                home,
                db,
                self._memories,
                lambda _: None,
                models=self._models,
                index=self._index,
                servers=self._servers,
                gate=gate,
            )
            try:
                answer, failure = await _execute_queued_runs(executor, db)
            finally:
                async with self._db.write() as tx:
                    final_usage = await dry_run.get_usage_totals(db, routine.name)
                    await dry_run.add_usage_difference(tx, routine.name, initial_usage, final_usage)
            messages = await dry_run.list_messages_after(db, last_notice_id)
        return DryRunResult(
            calls=[_serialize_call(call) for call in gate.calls], notices=messages, answer=answer, failure=failure
        )


def _serialize_call(call: ObservedCall) -> DryRunCall:
    return DryRunCall(
        operation=call.operation, verdict=call.verdict, summary=call.summary, preview=call.preview, why=call.reason
    )


async def _execute_queued_runs(executor: RunExecutor, db: Database) -> tuple[str, str | None]:
    """Execute up to MAX_CLAIMS queued runs. Return the last answer, and the last failure or None."""
    answer = ""
    failure = None
    for _ in range(MAX_CLAIMS):
        async with db.write() as tx:
            claimed_run = await runs.claim_next_run(tx, include_background=True)
        if claimed_run is None:
            break
        await executor.execute_attempt(claimed_run)
        run = await runs.get_run(db, claimed_run.id)
        if await model_outage.get_outage(db):
            return "", "The model is not set, or does not answer. See `harken doctor`."
        if run.awaited_notice_id:
            failure = (await notices.get_notice(db, run.awaited_notice_id)).body
        if run.state == "done":
            answer = run.answer or ""
        else:
            failure = run.answer or failure
    return answer, failure
