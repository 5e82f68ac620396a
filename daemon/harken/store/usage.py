"""Token and dollar usage by day, routine and model, and the daily caps on it."""

import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from sqlite3 import Row
from typing import cast
from zoneinfo import ZoneInfo

from harken.common.run_events import TokenUsage
from harken.config import Config
from harken.rpc.schemas.status import UsageRow
from harken.store import Sql, notices
from harken.store.heartbeats import Heartbeat
from harken.store.notice_details import NoticeDetails


@dataclass(frozen=True)
class BudgetCap:
    """A daily cap that today's usage has reached. `routine` is None for the overall cap."""

    routine: str | None
    limit_text: str

    @property
    def table(self) -> str:
        """The table of config.toml that sets the cap."""
        return f'[budget.routines."{self.routine}"]' if self.routine else "[budget]"


def get_day_start(config: Config) -> datetime:
    """Return the start of the current day in the configured time zone."""
    return datetime.now(ZoneInfo(config.timezone)).replace(hour=0, minute=0, second=0, microsecond=0)


async def record_usage(tx: Sql, config: Config, routine: str | None, token_usage: TokenUsage) -> None:
    """Add one model call to today's usage of `routine`. Only a remote model's tokens count against the cap."""
    budget_tokens = token_usage.input_tokens + token_usage.output_tokens if token_usage.is_remote else 0
    await tx.execute(
        """INSERT INTO usage VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
           calls = calls + 1, input = input + ?4, output = output + ?5, cached = cached + ?6, tokens = tokens + ?7,
           dollars = coalesce(dollars + ?8, dollars, ?8)""",
        f"{get_day_start(config):%F}",
        routine or "",
        token_usage.model,
        token_usage.input_tokens,
        token_usage.output_tokens,
        token_usage.cached_tokens,
        budget_tokens,
        token_usage.dollars,
    )


async def find_reached_cap(db: Sql, config: Config, routine: str | None) -> BudgetCap | None:
    """Return the overall cap or else the cap of `routine` if today's usage has reached it, or None."""
    rows = await db.fetch_all("SELECT routine, tokens, dollars FROM usage WHERE day = ?", f"{get_day_start(config):%F}")
    return _find_cap_in_rows(rows, config, None) or _find_cap_in_rows(rows, config, routine)


def _find_cap_in_rows(rows: list[Row], config: Config, routine: str | None) -> BudgetCap | None:
    max_tokens, max_dollars = config.budget.get_daily_limits(routine)
    counted_rows = [row for row in rows if routine in (None, row["routine"])]
    if sum(row["tokens"] for row in counted_rows) >= max_tokens:
        return BudgetCap(routine, f"{max_tokens:,} tokens")
    dollars = sum(row["dollars"] or 0 for row in counted_rows)
    if dollars and dollars >= max_dollars:
        return BudgetCap(routine, f"${max_dollars:,.2f}")
    return None


async def list_budget_heartbeats(db: Sql, config: Config) -> list[Heartbeat]:
    """Return a failed heartbeat for each cap that today's usage has reached. They are derived, and never stored."""
    if all(model.is_embedded or not model.name for model in config.models_by_table.values()):
        return []
    rows = await db.fetch_all("SELECT routine, tokens, dollars FROM usage WHERE day = ?", f"{get_day_start(config):%F}")
    overall_cap = _find_cap_in_rows(rows, config, None)
    # Labels such as "(eval)" are not routines, and have no cap of their own.
    sql = "SELECT DISTINCT routine FROM usage WHERE day = ? AND routine IN (SELECT name FROM skills) ORDER BY 1"
    routines = [] if overall_cap else await db.fetch_column(sql, f"{get_day_start(config):%F}")
    caps = [overall_cap, *(_find_cap_in_rows(rows, config, routine) for routine in routines)]
    now = time.time()
    midnight = (get_day_start(config) + timedelta(days=1)).timestamp()
    return [
        Heartbeat(
            name=f"budget:{cap.routine}" if cap.routine else "budget",
            state="failed",
            detail=f"Today's cap of {cap.limit_text} is used up, so work that needs a model waits until midnight.",
            remediation=f"To go on now, raise `tokens` or `dollars` under {cap.table} in config.toml.",
            is_network_failure=False,
            recorded_at=now,
            due_at=midnight,
            since=now,
            notice_id=None,
        )
        for cap in caps
        if cap
    ]


async def report_reached_cap(tx: Sql, config: Config, cap: BudgetCap) -> int:
    """Add or reopen today's notice for `cap`, and return its id.

    Runs under the cap wait for that notice. It closes at midnight, or when [budget] is changed.
    """
    day_start = get_day_start(config)
    budget_json = config.budget.model_dump_json()
    subject = f"The routine {cap.routine}" if cap.routine else "Harken"
    notice = await notices.add_notice(
        tx,
        "health",
        f"{subject} has used today's budget",
        f"{subject} has reached its cap of {cap.limit_text} a day. Its work is kept, and goes on at midnight. "
        f"Reminders still arrive. To go on now, raise `tokens` or `dollars` under {cap.table} in config.toml. "
        "See `harken usage`.",
        key=f"budget:{day_start:%F}:{cap.routine}:{cap.limit_text}",
        details=NoticeDetails(expires_at=(day_start + timedelta(days=1)).timestamp(), budget_json=budget_json),
    )
    await notices.reopen_notice(tx, notice.id, replace(notice.details, budget_json=budget_json))
    return notice.id


async def list_recent_usage(db: Sql, config: Config, day_count: int) -> list[UsageRow]:
    """Return the usage rows of the last `day_count` days, including today."""
    first_day = get_day_start(config) - timedelta(days=day_count - 1)
    sql = "SELECT day, routine, model, calls, input, output, cached, tokens, dollars FROM usage WHERE day >= ?"
    return [cast("UsageRow", dict(row)) for row in await db.fetch_all(sql, f"{first_day:%F}")]
