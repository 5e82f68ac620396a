"""Periods in the arguments of operations."""

from datetime import datetime

from harken.operations.operation import Context
from harken.store.step_types import ResponseStep


def get_response_time(context: Context) -> float:
    """Return the timestamp of the run's last model response, or of the run's creation if it has none.

    Relative times count from it, so that "tomorrow" does not change while a call waits for an approval.
    """
    responses = context.journal.list_steps(ResponseStep)
    return responses[-1].created_at if responses else context.journal.run.created_at


def parse_period_argument(context: Context, text: str, *, past: bool = False) -> tuple[datetime, datetime]:
    """Return the start and end of the period `text`, relative to the last response. `past` prefers past dates."""
    from harken.common.time_parser.parser import parse_period  # Compiling the grammar would slow every worker start.

    return parse_period(text, context.config.timezone, get_response_time(context), past=past)
