"""RPC methods for skills and for webhook wakes."""

import asyncio
import os
from typing import Annotated

from pydantic import Field

from harken.agent.prompt_templates import read_prompt
from harken.common.errors import HarkenError
from harken.common.text import sanitize_text
from harken.resident.resident import Resident
from harken.resident.rpc_methods import skill_trial
from harken.resident.rpc_methods.registry import Id, Limit, Text, register_method
from harken.rpc import methods, worker_methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.events import WakeTriedEvent
from harken.rpc.schemas.skills import SkillDraftRequest, SkillLocation, SkillMatch, SkillRow, SkillTrial, WakeTrial
from harken.skills import discovery, parser
from harken.skills.enablement import Enablement
from harken.skills.skill import Skill
from harken.store import runs, skills, steps
from harken.store.wakes import serialize_wake
from harken.triggers import webhook


async def reload_skills(resident: Resident) -> None:
    """Rescan the skill directories, and reconcile the components with the result."""
    await resident.skills_watcher.refresh()
    await resident.reconcile_components()


async def reload_skills_if_stale(resident: Resident) -> None:
    """Rescan the skill directories if they may have changed, and reconcile the components."""
    await resident.skills_watcher.refresh_if_stale()
    await resident.reconcile_components()


async def get_skill_by_name(resident: Resident, name: str, kind: str = "skill") -> Skill:
    """Return the up-to-date skill called `name`. If none loads, raise a HarkenError that calls it a `kind`."""
    await reload_skills_if_stale(resident)
    if skill := await skills.resolve_skill_name(resident.db, name):
        return skill
    raise HarkenError(f"There is no {kind} {name!r:.80} that loads.", f"See `harken {kind}s list`.")


async def set_skill_enabled(resident: Resident, skill: Skill, *, is_enabled: bool) -> None:
    """Enable or disable `skill`, and reload. Files that arrived while it was disabled do not wake it."""
    if is_enabled and not skill.enabled:
        async with resident.db.write() as tx:
            await skills.delete_dropped_file_indexes(tx, skill.name)
    Enablement(resident.home).set_enabled(skill.path, is_enabled=is_enabled)
    await reload_skills(resident)


@register_method(methods.SKILLS)
async def _list_skills(resident: Resident, peer: Peer, offset: Id = 0, limit: Limit = 1 << 30) -> list[SkillRow]:
    if not offset:
        await reload_skills_if_stale(resident)
    return await skills.list_skill_rows(resident.db, offset, limit)


@register_method(methods.SKILL)
async def _locate_skill(resident: Resident, peer: Peer, name: Text) -> SkillLocation:
    skill = await get_skill_by_name(resident, name)
    return {"name": skill.name, "path": skill.path, "enabled": skill.enabled}


@register_method(methods.ENABLE_SKILL)
async def _enable_skill(resident: Resident, peer: Peer, name: Text, on: bool = True) -> None:
    await set_skill_enabled(resident, await get_skill_by_name(resident, name), is_enabled=on)


@register_method(methods.SEARCH_SKILLS)
async def _search_skills(resident: Resident, peer: Peer, query: str, limit: Limit) -> list[SkillMatch]:
    return await resident.worker.forward(
        worker_methods.SEARCH_SKILLS, query=sanitize_text(query), limit=min(limit, 1000)
    )


@register_method(methods.SKILL_REQUEST)
async def _build_draft_request(resident: Resident, peer: Peer, run: Id) -> SkillDraftRequest:
    """Return the parameters of the `ask` call that drafts a skill from the finished run `run`."""
    source_run = await runs.get_run(resident.db, run)
    if source_run.state != "done" or not await steps.list_run_steps(resident.db, run):
        raise HarkenError(
            f"Run {run} is {source_run.state}, or its steps are gone.", "A skill is drafted from a finished run."
        )
    return {"text": read_prompt("draft-skill"), "thread": source_run.thread_id}


@register_method(methods.TRY_SKILL)
async def _try_skill(
    resident: Resident,
    peer: Peer,
    name: Text,
    days: Annotated[float, Field(gt=0, le=3650)] = 7,
    limit: Annotated[int, Field(ge=1, le=50)] = 3,
    read: bool = False,
) -> SkillTrial:
    """Dry-run the routine with the name or absolute path `name`. Each trial is also sent as an event."""
    path = name if os.path.isabs(name) else (await get_skill_by_name(resident, name)).path
    skill_file = await asyncio.to_thread(discovery.load_skill_file, path)
    if skill_file.skill is None:
        raise HarkenError(f"{path}, {skill_file.errors[0]}")
    routine = skill_file.skill
    if not routine.wakes:
        raise HarkenError(
            f"{routine.name} has no wake to try.", f"`harken ask /{parser.slugify_name(routine.name)}` uses it."
        )
    trial_wakes = await skill_trial.select_trial_wakes(resident.intake, routine, days, limit)
    peer.send_event({"kind": "found", "woken": trial_wakes.summaries, "notes": trial_wakes.notes})
    trials: list[WakeTrial] = []
    for wake in trial_wakes.wakes:
        result = await resident.worker.forward(worker_methods.DRY_RUN, path=path, wake=serialize_wake(wake), read=read)
        trial: WakeTrial = {"wake": wake.summary, **result}
        trials.append(trial)
        event: WakeTriedEvent = {"kind": "tried", **trial}
        peer.send_event(event)
    return {"name": routine.name, "woken": trial_wakes.summaries, "notes": trial_wakes.notes, "tries": trials}


@register_method(methods.WAKE)
async def _receive_wake(resident: Resident, peer: Peer, name: Text, text: str = "", key: Text | None = None) -> int:
    """Return the number of listeners. Calls with the same `key` are delivered once, spooled ones included."""
    await _deliver_spooled_wakes(resident, peer)
    if key is None:
        return await webhook.receive(resident.intake, name, text)
    return await webhook.receive_once(resident.intake, name, text, key)


@register_method(methods.DELIVER_SPOOLED_WAKES)
async def _deliver_spooled_wakes(resident: Resident, peer: Peer) -> None:
    await resident.reconcile_components()
    await webhook.deliver_spooled_calls(resident.intake)
