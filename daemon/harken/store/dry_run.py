"""Queries for a dry run, which works in a copy of the store."""

from dataclasses import dataclass

from harken.rpc.schemas.skills import DryRunNotice
from harken.store import Sql


@dataclass(frozen=True, slots=True)
class UsageTotals:
    """The counters of one row of the table `usage`."""

    call_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    budget_tokens: int = 0
    dollars: float | None = None  # None while no price is known.


type UsageByDayAndModel = dict[tuple[str, str], UsageTotals]


def _compute_increments(before: UsageTotals, after: UsageTotals) -> tuple[int, int, int, int, int, float | None]:
    return (
        after.call_count - before.call_count,
        after.input_tokens - before.input_tokens,
        after.output_tokens - before.output_tokens,
        after.cached_tokens - before.cached_tokens,
        after.budget_tokens - before.budget_tokens,
        after.dollars - (before.dollars or 0) if after.dollars else after.dollars,
    )


async def prepare_store(tx: Sql, routine: str) -> int:
    """Prepare a copy of the store for a dry run of `routine`, and return the id of the last existing notice.

    Cancel all open runs, clear the pause and any model outage, and remove the routine from the skill index.
    """
    await tx.execute("UPDATE runs SET state = 'cancelled' WHERE state IN ('queued', 'running', 'waiting')")
    await tx.execute("DELETE FROM flags WHERE name IN ('paused', 'model')")
    await tx.execute("DELETE FROM skills WHERE name = ?", routine)
    return int(await tx.fetch_value("SELECT coalesce(max(id), 0) FROM notices"))


async def list_messages_after(db: Sql, notice_id: int) -> list[DryRunNotice]:
    """Return the title and body of each message whose id is above `notice_id`, oldest first."""
    rows = await db.fetch_all(
        "SELECT title, body FROM notices WHERE id > ? AND kind = 'message' ORDER BY id", notice_id
    )
    return [DryRunNotice(title=row["title"], body=row["body"]) for row in rows]


async def get_usage_totals(db: Sql, routine: str) -> UsageByDayAndModel:
    """Return the usage totals of `routine`."""
    sql = "SELECT day, model, calls, input, output, cached, tokens, dollars FROM usage WHERE routine = ?"
    return {
        (row["day"], row["model"]): UsageTotals(
            row["calls"], row["input"], row["output"], row["cached"], row["tokens"], row["dollars"]
        )
        for row in await db.fetch_all(sql, routine)
    }


async def add_usage_difference(tx: Sql, routine: str, before: UsageByDayAndModel, after: UsageByDayAndModel) -> None:
    """Add the difference between `after` and `before` to the usage of `routine`, because a dry run is billed too."""
    rows = [
        (*key, routine, *_compute_increments(before.get(key, UsageTotals()), totals))
        for key, totals in after.items()
        if totals != before.get(key)
    ]
    await tx.execute_many(
        """INSERT INTO usage (day, model, routine, calls, input, output, cached, tokens, dollars)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET calls = calls + ?4, input = input + ?5,
           output = output + ?6, cached = cached + ?7, tokens = tokens + ?8,
           dollars = coalesce(dollars + ?9, dollars, ?9)""",
        rows,
    )
