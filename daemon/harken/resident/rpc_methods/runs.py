"""RPC methods for runs, grants and usage."""

import asyncio
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Id, Limit, register_method
from harken.rpc import methods, worker_methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.grants import GrantRow
from harken.rpc.schemas.runs import RunRow, UndoRow
from harken.rpc.schemas.status import BudgetUsage, UsageReport
from harken.skills.discovery import compute_digest
from harken.store import grants, model_outage, run_costs, run_lifecycle, runs, skills, usage


@register_method(methods.RUNS)
async def _list_runs(resident: Resident, peer: Peer, limit: Limit) -> list[RunRow]:
    return await runs.list_recent_runs(resident.db, limit)


@register_method(methods.RETRY)
async def _retry_run(resident: Resident, peer: Peer, id: Id) -> None:
    async with resident.intake.write_transaction() as tx:
        await run_lifecycle.retry_run(tx, await runs.get_run(tx, id))
        await model_outage.clear_backoff(tx)


@register_method(methods.UNDO)
async def _undo_run(resident: Resident, peer: Peer, id: Id, dry: bool = False) -> list[UndoRow]:
    await runs.get_run(resident.db, id)
    try:
        rows = await resident.worker.forward(worker_methods.UNDO, id=id, dry=dry)
    finally:
        resident.timer.tick()
        resident.on_stored()
    return rows


@register_method(methods.GRANTS)
async def _list_grants(resident: Resident, peer: Peer) -> list[GrantRow]:
    rows: list[GrantRow] = []
    for grant in await grants.list_grants(resident.db):
        routine = await skills.find_skill(resident.db, grant.routine) if grant.routine else None
        current_digest = await asyncio.to_thread(compute_digest, routine) if routine else None
        has_lapsed = grant.digest != current_digest
        rows.append({**grants.serialize_grant(grant), "text": str(grant), "lapsed": has_lapsed})
    return rows


@register_method(methods.REVOKE)
async def _revoke_grant(resident: Resident, peer: Peer, id: Id) -> str:
    async with resident.db.write() as tx:
        return str(await grants.revoke_grant(tx, id))


@register_method(methods.USAGE)
async def _get_usage_report(
    resident: Resident, peer: Peer, days: Annotated[int, Field(ge=1, le=36500)] = 7
) -> UsageReport:
    config = resident.intake.config
    rows = await usage.list_recent_usage(resident.db, config, days)
    today = f"{usage.get_day_start(config):%F}"

    def sum_daily_usage(routine: str | None) -> BudgetUsage:
        routine_rows = [row for row in rows if row["day"] == today and routine in (None, row["routine"])]
        max_tokens, max_dollars = config.budget.get_daily_limits(routine)
        return {
            "calls": sum(row["calls"] for row in routine_rows),
            "tokens": sum(row["tokens"] for row in routine_rows),
            "dollars": sum(row["dollars"] or 0 for row in routine_rows),
            "most_tokens": max_tokens,
            "most_dollars": max_dollars,
        }

    active_routines = sorted({row["routine"] for row in rows if row["day"] == today and row["routine"]})
    period_start = usage.get_day_start(config) - timedelta(days=days - 1)
    outcomes = await run_costs.count_run_outcomes(resident.db, period_start.timestamp())

    def compute_ratio(numerator: float | None, denominator: float) -> float | None:
        return numerator / denominator if denominator and numerator is not None else None

    return {
        "outcomes": outcomes,
        "success_rate": compute_ratio(outcomes["finished"], outcomes["finished"] + outcomes["failed"]),
        "dollars_a_task": compute_ratio(outcomes["dollars"], outcomes["finished"]),
        "tokens_a_task": compute_ratio(outcomes["tokens"], outcomes["finished"]),
        "needed_you": compute_ratio(outcomes["needed_you"], outcomes["runs"]),
        "cache_share": compute_ratio(sum(row["cached"] for row in rows), sum(row["input"] for row in rows)),
        "today": sum_daily_usage(None),
        "routines": {routine: sum_daily_usage(routine) for routine in active_routines},
        "run": {"steps": config.budget.steps, "seconds": config.budget.time},
        "days": rows,
    }
