"""Durations and times of day in the fixed forms of settings and skills. They need no reference time."""

import re
from contextlib import suppress
from datetime import datetime, time

from harken.common.time_parser.units import CANONICAL_UNITS, UNIT_SECONDS, convert_to_24_hour

_SECONDS_BY_SPELLING = {
    "second": 1,
    **UNIT_SECONDS,
    **{spelling: UNIT_SECONDS[unit] for spelling, unit in CANONICAL_UNITS.items()},
}
_UNIT = "|".join(sorted(_SECONDS_BY_SPELLING, key=len, reverse=True))
_COMPONENT = rf"(\d+(?:\.\d+)?)\s*({_UNIT})"


def parse_seconds(duration: object) -> float:
    """Return the seconds in a `duration` such as `30s`, `1h30m` or `2 days`, or raise ValueError."""
    text = str(duration).strip().lower()
    if not re.fullmatch(rf"(?:{_COMPONENT}(?:[\s,]|and)*)+", text):
        raise ValueError(f"{duration!r} is not a duration such as 30s, 5m, 2h or 1d")
    return sum(float(amount) * _SECONDS_BY_SPELLING[unit] for amount, unit in re.findall(_COMPONENT, text))


def parse_time_of_day(value: object) -> time:
    """Return the time of a `value` such as `22:00`, `7.30` or `10pm`, or raise ValueError.

    With no am or pm, the hour is on the 24-hour clock.
    """
    match = re.fullmatch(r"\s*(\d\d?)(?:[:.](\d\d))?(?::00)?\s*([ap]m)?\s*", str(value).lower())
    if not match:
        raise ValueError(f"{value!r} is not a time of day such as 22:00")
    hour = convert_to_24_hour(int(match[1]), match[3]) if match[3] else int(match[1])
    return time(0 if hour == 24 else hour, int(match[2] or 0))


def split_time_range(text: str) -> list[str]:
    """Return the parts of `text` around each dash or "to", as in `22:00-07:00`."""
    return re.split(r"-|–|\bto\b", text)


def parse_iso_datetime(text: str) -> datetime | None:
    """Return the time of `text` if it is an ISO 8601 date with a time of day. It is naive unless it has an offset."""
    if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None
