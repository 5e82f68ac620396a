"""Derive the triggers' watches from the stored routines and expectations."""

from harken.registry.triggers import load_trigger_types
from harken.store import heartbeats, jobs, mcp_servers, run_lifecycle, runs, skills
from harken.triggers import prechecks, timer
from harken.triggers.intake import Intake
from harken.triggers.watch import Watch


async def load_routines(intake: Intake) -> None:
    """Load the active routines into `intake.routines`, and reconcile the stored state with them and the config.

    This covers heartbeats, MCP servers, trigger state, timer jobs and pre-checks. Waiting runs of removed routines are
    cancelled.
    """
    async with intake.db.write() as tx:
        routines = {routine.name: routine for routine in await skills.list_active_routines(tx)}
        routine_heartbeats = {heartbeats.format_routine_name(name) for name in routines}
        stored_names = set(await heartbeats.list_heartbeat_names(tx, "routine:"))
        await heartbeats.delete_heartbeats(tx, stored_names - routine_heartbeats)
        await heartbeats.initialize_heartbeats(tx, routine_heartbeats, "It has not woken yet.")
        model_tables = intake.config.models_by_table if intake.config.roles.fallback else ()
        fallback_heartbeats = {heartbeats.format_fallback_name(table) for table in model_tables}
        stored_names = set(await heartbeats.list_heartbeat_names(tx, "fallback:"))
        await heartbeats.delete_heartbeats(tx, stored_names - fallback_heartbeats)
        await mcp_servers.sync_servers(tx, intake.config.mcp)
        for trigger_type in load_trigger_types():
            if trigger_type.reconcile_config:
                await trigger_type.reconcile_config(tx, intake.config)
        await timer.reconcile_jobs(tx, routines, intake.config.timezone)
        for run in await runs.list_runs_in_state(tx, "waiting"):
            if run.is_background and not await skills.find_skill(tx, run.routine or ""):
                await run_lifecycle.end_run(tx, run, "cancelled", "cancelled", "Its routine was removed.")
        intake.routines = routines
        await prechecks.release_unchecked_wakes(tx, intake)


async def refresh_watches(intake: Intake, started_at: float, *, have_routines_changed: bool) -> bool:
    """Rebuild `intake.watches` and return True, or return False if the routines and the expectations are unchanged.

    `started_at` is the resident's start time, which is the earliest start of a routine's watch.
    """
    expectation_watches = [
        Watch(f"job:{job.id}", job.event_filter, job.created_at, job.routine, job.id)
        for job in await jobs.list_expectations(intake.db)
        if job.event_filter
    ]
    if not have_routines_changed and expectation_watches == [watch for watch in intake.watches if watch.job_id]:
        return False
    # A routine added while Harken runs is watched from its save time, so an event right after it counts.
    routine_watches = [
        Watch(f"{routine.name}:{rule.value}", rule.to_event_filter(), max(routine.saved, started_at), routine.name)
        for routine in intake.routines.values()
        for rule in routine.wakes
        if rule.needs_watch
    ]
    watches = [*dict.fromkeys(routine_watches), *expectation_watches]
    async with intake.db.write() as tx:
        for trigger_type in load_trigger_types():
            if trigger_type.reconcile_watches:
                await trigger_type.reconcile_watches(tx, intake.watches, watches)
    intake.watches = watches
    return True
