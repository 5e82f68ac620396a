"""The due time of memory consolidation. It is in the store, so that the resident need not open memory.db."""

import time
from datetime import timedelta
from typing import NotRequired, TypedDict

from harken.common.backoff import compute_backoff
from harken.config import Config, ModelSettings, get_model_table_name
from harken.store import Sql, flags, model_outage, usage

INITIAL_BACKOFF_SECONDS = 5
MAX_BACKOFF_SECONDS = 3600


class _Schedule(TypedDict):
    since: float  # The time of the oldest turn that is not consolidated.
    failures: NotRequired[int]
    not_before: NotRequired[float]


_SCHEDULE = flags.Flag[_Schedule]("unread")


def get_consolidation_model(config: Config) -> ModelSettings | None:
    """Return the settings of the model that consolidates, or None if [memory] names an undefined model."""
    return config.models_by_table.get(get_model_table_name(config.memory.model or config.roles.background))


async def schedule_consolidation(tx: Sql) -> None:
    """Record that memory has unconsolidated turns as of now, unless an earlier time is already recorded."""
    if not await _SCHEDULE.get(tx):
        await _SCHEDULE.put(tx, {"since": time.time()})


async def update_schedule(tx: Sql, pending_since: float | None) -> None:
    """Record `pending_since` as the time of the oldest unconsolidated turn, and reset the failure count.

    If `pending_since` is None, every turn is consolidated, and the schedule is cleared.
    """
    if pending_since is None:
        await _SCHEDULE.clear(tx)
    else:
        await _SCHEDULE.put(tx, {"since": min(pending_since, time.time())})


async def record_consolidation_failure(tx: Sql) -> int:
    """Delay the next consolidation with exponential backoff, and return the consecutive failure count."""
    state = await _SCHEDULE.get(tx) or _Schedule(since=0)
    failure_count = state.get("failures", 0) + 1
    delay = compute_backoff(failure_count, INITIAL_BACKOFF_SECONDS, 4, MAX_BACKOFF_SECONDS)
    await _SCHEDULE.put(tx, _Schedule(since=state["since"], failures=failure_count, not_before=time.time() + delay))
    return failure_count


async def get_due_time(db: Sql, config: Config) -> float | None:
    """Return the earliest timestamp at which to consolidate, given the quiet period, backoff, outage and budget.

    Return None if no turn is pending, consolidation is disabled, the model has no name, or Harken is paused.
    """
    state = await _SCHEDULE.get(db)
    model = get_consolidation_model(config)
    if not state or not config.memory.consolidate:
        return None
    if (model and not model.name) or await flags.PAUSED.get(db):
        return None
    uses_main_model = not (config.memory.model or config.roles.background)
    outage = await model_outage.get_outage(db) if uses_main_model else None
    lower_bounds = [state["since"] + config.memory.quiet, state.get("not_before", 0), outage["until"] if outage else 0]
    if model and not model.is_embedded and await usage.find_reached_cap(db, config, None):
        next_midnight = usage.get_day_start(config) + timedelta(days=1)
        lower_bounds.append(next_midnight.timestamp())
    return float(max(lower_bounds))
