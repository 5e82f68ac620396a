"""Build the context of a claimed run from the store."""

import re

from harken.common.home import Home
from harken.config import Config
from harken.integrations.mcp.server_pool import ServerPool, describe_operations
from harken.operations.context import Context, Services
from harken.skills.skill import Skill
from harken.store import Sql, runs, skills, wakes
from harken.store.journal import Journal
from harken.store.wake_types import DelegationPayload
from harken.store.wakes import Wake

_SLASH_COMMAND = re.compile(r"\s*/([\w:.-]+)(?:\s|$)")


async def build_root_context(
    home: Home, config: Config, journal: Journal, services: Services, servers: ServerPool
) -> Context:
    """Return the context of a run that has no parent, and update the search index with its operations."""
    routine = await _load_routine(journal)
    run_wakes = await wakes.list_run_wakes(journal.db, journal.run.id)
    invoked_skill = await _find_invoked_skill(journal.db, run_wakes[-1]) if run_wakes else None
    operations = await servers.load_operations(config.mcp)
    await services.index.sync_operations(describe_operations(operations))
    return Context(home, config, journal, services, operations, routine, run_wakes, invoked_skill=invoked_skill)


async def build_child_context(config: Config, journal: Journal, parent: Context) -> Context:
    """Return the context of a child run of `parent`, with the operations and the step limit that its wake allows."""
    routine = await _load_routine(journal)
    run_wakes = await wakes.list_run_wakes(journal.db, journal.run.id)
    delegation = run_wakes[-1].payload
    assert isinstance(delegation, DelegationPayload)
    workflow = await skills.find_skill(journal.db, delegation.workflow_name) if delegation.workflow_name else None
    operations = parent.operations
    if delegation.allowed_operations is not None:
        operations = {name: operations[name] for name in delegation.allowed_operations if name in operations}
    budget = config.budget.model_copy(update={"steps": delegation.max_steps})
    child_config = config.model_copy(update={"budget": budget})
    return Context(
        parent.home, child_config, journal, parent.services, operations, routine, run_wakes, parent, workflow
    )


async def _load_routine(journal: Journal) -> Skill | None:
    return await skills.find_skill(journal.db, journal.run.routine) if journal.run.routine else None


async def _find_invoked_skill(db: Sql, wake: Wake) -> Skill | None:
    """Return the skill that `wake` names, if it is an owner's message that starts with `/name`."""
    match = _SLASH_COMMAND.match(wake.text) if wake.trigger == runs.OWNER_TRIGGER else None
    skill = await skills.resolve_skill_name(db, match[1]) if match else None
    return skill if skill and skill.for_owner else None
