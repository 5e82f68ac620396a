"""The cost of each run. Budget caps use the `usage` table instead, which outlives the runs."""

from typing import cast

from harken.common.run_events import TokenUsage
from harken.rpc.schemas.status import RunOutcomeCounts
from harken.store import Sql
from harken.store.runs import INCOMPLETE_OUTCOME


async def add_run_cost(tx: Sql, run_id: int, token_usage: TokenUsage) -> None:
    """Add `token_usage` to the cost of the run, unless that run has been deleted."""
    await tx.execute(
        """INSERT INTO costs SELECT id, ?2, ?3 FROM runs WHERE id = ?1 ON CONFLICT DO UPDATE SET
           tokens = tokens + ?2, dollars = coalesce(dollars + ?3, dollars, ?3)""",
        run_id,
        token_usage.input_tokens + token_usage.output_tokens,
        token_usage.dollars,
    )


async def count_run_outcomes(db: Sql, since: float) -> RunOutcomeCounts:
    """Return the outcome counts and the total cost of the runs created from `since` on.

    A child run counts as part of its parent, and its cost is included.
    """
    (row,) = await db.fetch_all(
        f"""SELECT count(*) FILTER (WHERE parent IS NULL AND state = 'done'
                      AND outcome != '{INCOMPLETE_OUTCOME}') AS finished,
                  count(*) FILTER (WHERE parent IS NULL
                      AND (state = 'failed' OR outcome = '{INCOMPLETE_OUTCOME}')) AS failed,
                  count(*) FILTER (WHERE parent IS NULL) AS runs,
                  count(*) FILTER (WHERE EXISTS (
                      SELECT 1 FROM notices WHERE run = r.id AND kind IN ('approval', 'question'))) AS needed_you,
                  coalesce(sum(tokens), 0) AS tokens, sum(dollars) AS dollars
           FROM runs r LEFT JOIN costs c ON c.run = r.id WHERE created >= ?""",
        since,
    )
    return cast("RunOutcomeCounts", dict(row))
