"""Cron expressions."""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def parse_cron_expression(text: str) -> str:
    """Return the five fields of `text`, which may be a name such as `@daily`. Raise ValueError if it never fires."""
    expression = _CRON_NAMES.get(text.strip().lower(), " ".join(text.split()))
    if len(expression.split()) != 5:
        raise ValueError(f"{text!r} needs five fields: minute, hour, day of month, month, weekday")
    try:
        next(CronSim(expression, datetime.now(ZoneInfo("UTC"))))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{text!r} is not a cron expression: {str(error).lower() or 'it never fires'}") from None
    return expression
