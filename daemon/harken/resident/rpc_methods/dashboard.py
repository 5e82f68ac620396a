"""RPC methods for the dashboard's data, and the subscription that tells it when to reload."""

from typing import Annotated, Literal

from pydantic import Field

from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Id, register_method
from harken.resident.run_subscribers import Subscriber
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.dashboard import Overview, Page, SkillPageRow, ThreadRow, TodayReport
from harken.rpc.schemas.runs import DetailedRunRow
from harken.rpc.schemas.skills import SkillDetails
from harken.rpc.schemas.timeline import Conversation, RunTimeline
from harken.skills import run_options
from harken.store import dashboard_pages, dashboard_queries, flags, heartbeats, skills, timeline, usage

VERSION_POLL_SECONDS = 0.5  # Polling detects the commits that send no event.

PageSize = Annotated[int, Field(ge=1, le=1000)]
SearchText = Annotated[str, Field(max_length=1000)]


@register_method(methods.WATCH)
async def _watch_changes(resident: Resident, peer: Peer) -> None:
    """Send the events of all runs, and `changed` at once and after commits, until the client leaves."""
    resident.worker.warm_up()
    previous_state = None
    with resident.subscribers.register_watcher(Subscriber(peer)) as watcher:
        while True:
            store_state = resident.store_monitor.failure or await dashboard_queries.get_data_version(resident.db)
            state = (store_state, resident.worker.pid)
            if state != previous_state:
                previous_state = state
                peer.send_event({"kind": "changed", "worker": resident.worker.pid is not None})
            await watcher.signal.wait(VERSION_POLL_SECONDS)


@register_method(methods.OVERVIEW)
async def _get_overview(resident: Resident, peer: Peer) -> Overview:
    config = resident.intake.config
    if failure := resident.store_monitor.build_heartbeat():
        return {
            "zone": config.timezone,
            "model": config.model.name,
            "needs": 0,
            "open": 0,
            "working": 0,
            "unwell": 1,
            "paused": False,
            "theme": None,
            "failure": f"{failure.detail} {failure.remediation}",
        }
    return {
        "zone": config.timezone,
        "model": config.model.name,
        **await dashboard_queries.count_activity(resident.db),
        "unwell": sum(heartbeat.state != "ok" for heartbeat in await resident.health.list_heartbeats(config)),
        "paused": bool(await flags.PAUSED.get(resident.db)),
        "theme": await flags.THEME.get(resident.db),
        "failure": None,
    }


@register_method(methods.SET_THEME)
async def _set_theme(resident: Resident, peer: Peer, theme: Literal["dark", "light"]) -> None:
    async with resident.db.write() as tx:
        await flags.THEME.put(tx, theme)


@register_method(methods.TODAY)
async def _get_today_report(resident: Resident, peer: Peer) -> TodayReport:
    return {
        "needs": await dashboard_queries.list_pending_notices(resident.db),
        "coming": await dashboard_queries.list_upcoming_jobs(resident.db),
        "happened": await dashboard_queries.list_recent_activity(resident.db),
        "hours": await dashboard_queries.count_runs_by_hour(
            resident.db, usage.get_day_start(resident.intake.config).timestamp()
        ),
    }


@register_method(methods.THREADS_PAGE)
async def _get_threads_page(
    resident: Resident,
    peer: Peer,
    limit: PageSize,
    offset: Id = 0,
    which: dashboard_pages.ThreadFilter = "all",
    words: SearchText = "",
) -> Page[ThreadRow]:
    return await dashboard_pages.get_thread_page(resident.db, which, words, offset, limit)


@register_method(methods.RUNS_PAGE)
async def _get_runs_page(
    resident: Resident,
    peer: Peer,
    limit: PageSize,
    offset: Id = 0,
    which: dashboard_pages.RunFilter = "all",
    words: SearchText = "",
) -> Page[DetailedRunRow]:
    return await dashboard_pages.get_run_page(resident.db, which, words, offset, limit)


@register_method(methods.CONVERSATION)
async def _get_conversation(resident: Resident, peer: Peer, thread: Id, limit: PageSize) -> Conversation:
    return await timeline.build_conversation(resident.db, thread, limit)


@register_method(methods.TIMELINE)
async def _get_timeline(resident: Resident, peer: Peer, run: Id) -> RunTimeline:
    return await timeline.build_run_timeline(resident.db, run)


@register_method(methods.MARK_READ)
async def _mark_read(resident: Resident, peer: Peer, thread: Id | None = None) -> int:
    """Close the open messages of `thread`, or of all threads, and return their count. Requests stay open."""
    async with resident.intake.write_transaction() as tx:
        return await dashboard_queries.mark_messages_read(tx, thread)


@register_method(methods.SKILLS_PAGE)
async def _get_skills_page(
    resident: Resident,
    peer: Peer,
    limit: PageSize,
    offset: Id = 0,
    which: dashboard_pages.SkillFilter = "routines",
    words: SearchText = "",
) -> Page[SkillPageRow]:
    return await dashboard_pages.get_skill_page(resident.db, which, words, offset, limit)


@register_method(methods.SKILL_DETAILS)
async def _get_skill_details(resident: Resident, peer: Peer, name: str, path: str | None = None) -> SkillDetails:
    row, skill = await skills.get_skill_file(resident.db, name, path)
    heartbeat = await heartbeats.find_heartbeat(resident.db, heartbeats.format_routine_name(name))
    return {
        **row,
        "skill": None,
        "problems": row["problems"] + (run_options.list_option_errors(resident.intake.config, skill) if skill else []),
        "wakes": [str(rule) for rule in skill.wakes] if skill else [],
        "task": (skill.say or skill.body or " → ".join(step.title for step in skill.steps)) if skill else "",
        "next": heartbeat.due_at if heartbeat else None,
        "last": heartbeat.detail if heartbeat else None,
        "runs": await skills.list_routine_runs(resident.db, name, 20),
    }
