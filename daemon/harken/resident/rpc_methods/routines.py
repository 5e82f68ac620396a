"""RPC methods that list, control, edit and delete routines."""

import asyncio
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.schedule import Schedule
from harken.integrations.mail import filters
from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Limit, Text, register_method
from harken.resident.rpc_methods.skills import (
    get_skill_by_name,
    reload_skills,
    reload_skills_if_stale,
    set_skill_enabled,
)
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.runs import RoutineRunRow
from harken.rpc.schemas.skills import RoutineRow
from harken.skills import editing, install, parser, run_options, version_history, writer
from harken.skills.skill import Skill
from harken.skills.wake_rules import WakeRule
from harken.store import flags, grants, heartbeats, jobs, model_outage, run_lifecycle, runs, skills
from harken.triggers import routing
from harken.triggers.timer import build_manual_wake


async def _get_routine(resident: Resident, name: str) -> Skill:
    routine = await get_skill_by_name(resident, name, "routine")
    if not routine.wakes:
        raise HarkenError(f"{routine.name} is not a routine, because it has no `wake` rule.", "See `harken routines`.")
    return routine


@register_method(methods.ROUTINES)
async def _list_routines(resident: Resident, peer: Peer, fresh: bool = False) -> list[RoutineRow]:
    """Return all routines. With `fresh`, rescan the skill directories first if they may have changed."""
    if fresh:
        await reload_skills_if_stale(resident)
    config = resident.intake.config
    heartbeats_by_name = {heartbeat.name: heartbeat for heartbeat in await heartbeats.list_heartbeats(resident.db)}
    due_times = await jobs.get_routine_due_times(resident.db)
    is_paused = await flags.PAUSED.get(resident.db)

    def describe_rule(rule: WakeRule) -> str:
        mail = (rule.missing or rule).mail
        has_account = mail is None or any(filters.matches_account(mail, name) for name in config.mail)
        return str(rule) if has_account else f"{rule} (config.toml has no such account)"

    def build_row(routine: Skill) -> RoutineRow:
        heartbeat = heartbeats_by_name.get(heartbeats.format_routine_name(routine.name))
        unmet_requirements = routine.requires.list_unmet()
        state: str = "active"
        if unmet_requirements:
            state = "unavailable"
        elif heartbeat and heartbeat.state != "ok":
            state = heartbeat.state
        if state == "active" and routine.name not in due_times and all(rule.at for rule in routine.wakes):
            state = "over"
        return {
            "name": routine.name,
            "state": "paused" if is_paused or not routine.enabled else state,
            "next": due_times.get(routine.name),
            "wakes": [describe_rule(rule) for rule in routine.wakes],
            "last": heartbeat.detail if heartbeat else None,
            "problems": unmet_requirements + run_options.list_option_errors(config, routine),
            "task": routine.say or routine.body or routine.description,
            "path": routine.path,
        }

    return [build_row(routine) for routine in await skills.list_all_routines(resident.db, resident.intake.routines)]


@register_method(methods.ROUTINE_RUNS)
async def _list_routine_runs(resident: Resident, peer: Peer, name: Text, limit: Limit = 20) -> list[RoutineRunRow]:
    return await skills.list_routine_runs(resident.db, (await _get_routine(resident, name)).name, limit)


@register_method(methods.PAUSE_ROUTINE)
async def _pause_routine(resident: Resident, peer: Peer, name: Text) -> list[int]:
    """Disable the routine, cancel its queued runs and return their ids. A running run continues."""
    routine = await _get_routine(resident, name)
    await set_skill_enabled(resident, routine, is_enabled=False)
    async with resident.intake.write_transaction() as tx:
        queued_runs = [
            run
            for run in await runs.list_runs_in_state(tx, "queued")
            if run.is_background and run.routine == routine.name
        ]
        for run in queued_runs:
            await run_lifecycle.end_run(tx, run, "cancelled", "cancelled", "Its routine was paused.")
    return [run.id for run in queued_runs]


@register_method(methods.RESUME_ROUTINE)
async def _resume_routine(resident: Resident, peer: Peer, name: Text) -> None:
    await set_skill_enabled(resident, await _get_routine(resident, name), is_enabled=True)


@register_method(methods.EDIT_ROUTINE)
async def _edit_routine(
    resident: Resident, peer: Peer, name: Text, schedule: Schedule | None = None, task: Text | None = None
) -> str:
    """Replace the routine's `schedule` or `task`, and return the diff and any limits of the new task."""
    routine = await _get_routine(resident, name)
    path = Path(routine.path)
    old_text = await asyncio.to_thread(parser.read_skill_text, path)
    new_text = editing.edit_skill(old_text, path, body=task or "", schedule=schedule)
    await asyncio.to_thread(version_history.write_version, resident.home, path, new_text)
    await reload_skills(resident)
    edited_routine = writer.validate_skill_text(new_text, path)
    limits = editing.describe_task_limits(edited_routine) if edited_routine.body != routine.body else []
    return "\n".join([writer.format_diff(old_text, new_text), *limits])


@register_method(methods.RUN_ROUTINE)
async def _run_routine(resident: Resident, peer: Peer, name: Text) -> int | None:
    """Wake the routine now, even if it is paused, under the usual wake rules.

    Return the run's id, if it needs a run.
    """
    routine = await _get_routine(resident, name)
    if unmet_requirements := routine.requires.list_unmet():
        raise HarkenError(f"{routine.name} is unavailable: {' '.join(unmet_requirements)}")
    wake = build_manual_wake(resident.intake.config.timezone)
    async with resident.intake.write_transaction() as tx:
        await routing.route_wake(tx, resident.intake.config, routine, wake)
        await model_outage.clear_backoff(tx)
        return await skills.get_last_wake_run_id(tx)


@register_method(methods.DELETE_ROUTINE)
async def _delete_routine(resident: Resident, peer: Peer, name: Text) -> str:
    """Remove the routine and revoke its grants. Return the path to which its files were moved."""
    routine = await _get_routine(resident, name)
    backup_path = await asyncio.to_thread(install.remove_skill, resident.home, routine)
    async with resident.intake.write_transaction() as tx:
        for grant in await grants.list_grants(tx):
            if grant.routine == routine.name:
                await grants.revoke_grant(tx, grant.id)
    await reload_skills(resident)
    return str(backup_path)
