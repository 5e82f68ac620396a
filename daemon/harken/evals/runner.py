"""Run evaluation cases through the real intake, loop and gate."""

import copy
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from harken.agent.prompt_templates import read_prompt
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config, get_model_table_name
from harken.evals import assertions, environment
from harken.evals.assertions import Observations
from harken.evals.case import Case
from harken.evals.replay import ReplayServers
from harken.integrations.mcp.server_pool import describe_operations
from harken.models.model import InvalidReplyError
from harken.operations.search_index import OperationIndex
from harken.skills import discovery, download, parser
from harken.store import (
    MIGRATIONS_DIRECTORY,
    Database,
    jobs,
    model_outage,
    notices,
    open_database,
    run_analysis,
    runs,
    steps,
)
from harken.store.ledger import StoreLedger, open_shared_store
from harken.worker.model_pool import ModelPool
from harken.worker.run_executor import RunExecutor
from harken_memory import Memories

MAX_CLAIMS = 20
USAGE_LABEL = "(eval)"


@dataclass(frozen=True)
class CaseResult:
    """The outcome of one case, which passed if `faults` is empty. The field names appear in JSON output."""

    name: str
    group: str
    faults: list[str]
    category: str | None
    calls: list[str]
    answer: str
    seconds: float


# The name of this class is part of the JSON schema that the model receives.
class _Judgement(BaseModel):
    reason: str
    yes: bool


def _read_skill_text(home: Home, name: str) -> str:
    installed_paths = {
        parser.slugify_name(parser.get_default_name(Path(path))): Path(path)
        for path, _ in discovery.scan_directories(home.skills)
    }
    path = (
        installed_paths.get(parser.slugify_name(name))
        or download.list_bundled_skills().get(name, Path("/nowhere")) / "SKILL.md"
    )
    if not path.exists():
        raise HarkenError(f"A case names the skill {name}, which is neither installed nor bundled.")
    return parser.read_skill_text(path)


async def run_cases(
    home: Home, config: Config, secret_name: str, cases: Sequence[Case], skill_path: Path | None
) -> AsyncIterator[CaseResult]:
    """Run each of `cases` in its own temporary home and yield its result. Usage counts toward the budget of `home`.

    `secret_name` names the main model's API key. `skill_path` replaces the skill of each case that names one. Raise
    HarkenError if a skill does not load, the model is unavailable or the budget is exhausted.
    """
    skill_texts = {
        name: parser.read_skill_text(skill_path) if skill_path else _read_skill_text(home, name)
        for name in {case.skill for case in cases}
        if name
    }
    for name, text in skill_texts.items():
        try:
            parser.parse_skill(text, Path(f"{name}.md"))
        except HarkenError as error:
            raise HarkenError(f"The skill {name} does not load: {error}") from None
    model_home = copy.copy(home.create())  # The owner's secrets, with a prompt cache that no daemon uses.
    model_home.cache = home.cache / "eval"
    async with open_shared_store(home) as db:
        ledger = StoreLedger(db, config, USAGE_LABEL)
        models = ModelPool(model_home, secret_name, ledger)
        try:
            await models.configure(config, force_reconnect=False)
            await models.connect()
            for case in cases:
                with environment.create_temporary_home() as case_home:
                    case_config = environment.prepare_environment(case, config)
                    result = await _run_case(case_home, case_config, models, case, skill_texts.get(case.skill or ""))
                ledger.raise_budget_error()
                yield result
        finally:
            await models.close()


async def _run_case(home: Home, config: Config, models: ModelPool, case: Case, skill_text: str | None) -> CaseResult:
    started_at = time.monotonic()
    async with (
        open_database(home.store, MIGRATIONS_DIRECTORY) as db,
        Memories.open(home.memory, config.memory.embedding_model) as memories,
    ):
        initial_memories = [await memories.remember(text, scope="user", source="the case") for text in case.memories]
        initial_ids = {memory.id for memory in initial_memories}
        replay = ReplayServers(home, db, case)
        index = OperationIndex(db, memories)
        executor = RunExecutor(home, db, memories, lambda _: None, models=models, index=index, servers=replay)
        await executor.configure(config, force_reconnect=False)
        await environment.submit_case_wake(home, db, config, case, skill_text)
        await index.sync_operations(describe_operations(await replay.load_operations({})))
        await index.search("everything", 1, wait=True)
        await memories.indexer.wait_until_indexed()
        for _ in range(MAX_CLAIMS):
            async with db.write() as tx:
                claimed_run = await runs.claim_next_run(tx, include_background=True)
            if claimed_run:
                await executor.execute_attempt(claimed_run)
            if await model_outage.get_outage(db):
                raise HarkenError("The model does not answer.", "See `harken doctor`.")
        final_memories = await memories.list_newest(await memories.list_scopes())
        new_memory_texts = [memory.text for memory in final_memories if memory.id not in initial_ids]
        observed = await _collect_observations(home, db, new_memory_texts)
    failures = [
        *assertions.find_behavior_failures(case.expect, observed),
        *assertions.find_state_failures(case.expect, observed, config.timezone),
    ]
    if case.expect.judge and not failures:
        failures = await _request_judgement(
            models, case.expect.judge, "\n".join([observed.answer, *observed.notice_texts])
        )
    outcome = next((run.outcome for run in observed.runs if run.state == "failed"), None)
    category = run_analysis.classify_failure(outcome, observed.steps) if failures else None
    calls = [f"{name} {arguments}" for name, arguments in observed.calls]
    return CaseResult(case.name, case.group, failures, category, calls, observed.answer, time.monotonic() - started_at)


async def _collect_observations(home: Home, db: Database, new_memory_texts: list[str]) -> Observations:
    case_runs = [await runs.get_run(db, row["id"]) for row in await runs.list_recent_runs(db, 1000)]
    return Observations(
        case_runs,
        [step for run in case_runs for step in await steps.list_run_steps(db, run.id)],
        await notices.list_recent_notices(db, 1000),
        await jobs.list_reminders(db, 1000),
        [file.read_text("utf-8") for file in home.skills.glob("*/SKILL.md")],
        new_memory_texts,
    )


async def _request_judgement(models: ModelPool, question: str, text: str) -> list[str]:
    """Ask the review model `question` about `text`. Return a failure description unless it answers yes."""
    model = await models.connect(get_model_table_name(models.config.roles.review))
    try:
        judgement = await model.request_structured_answer(
            read_prompt("judge").format(question=question, text=text), _Judgement, lambda _: None
        )
    except InvalidReplyError as error:
        return [f"the judge's answer cannot be used: {error.cause}"]
    return [] if judgement.yes else [f"the judge says no: {judgement.reason}"]
