"""The time limit of a run, and the deadline for its start."""

import time
from dataclasses import dataclass

from harken.config import Config
from harken.operations.operation import Context
from harken.store.step_types import ResponseStep
from harken.store.wake_types import DelegationPayload, TimerPayload


@dataclass(frozen=True, slots=True)
class TimeLimit:
    """A run's time limit, with the explanation that is reported if it is reached."""

    seconds: float
    explanation: str  # Tells the owner which setting the limit comes from.


def get_default_time_limit(config: Config) -> TimeLimit:
    """Return the limit that [budget] sets."""
    return TimeLimit(config.budget.time, "`time` under [budget] raises it.")


def get_time_limit(context: Context, default: TimeLimit) -> TimeLimit:
    """Return a child run's share of its parent's time, or else `default`, unless the skill's `timeout` is lower."""
    limit = default
    payload = context.wakes[-1].payload
    if context.parent and isinstance(payload, DelegationPayload):
        limit = TimeLimit(payload.timeout_seconds, "That was its share of the time.")
    skill = context.skill
    if skill and skill.terms.timeout and skill.terms.timeout < limit.seconds:
        limit = TimeLimit(skill.terms.timeout, f"`timeout` in {skill.name} sets it.")
    return limit


def has_missed_start_deadline(context: Context) -> bool:
    """Return whether the run's timer wake has expired before the model's first response."""
    payload = context.wakes[-1].payload
    if not isinstance(payload, TimerPayload) or not payload.expires_at:
        return False
    return not context.journal.list_steps(ResponseStep) and time.time() > payload.expires_at
