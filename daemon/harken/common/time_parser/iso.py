"""ISO 8601 dates, times, durations and intervals."""

import re
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from harken.common.errors import HarkenError
from harken.common.schedule import normalize_zone_name
from harken.common.time_parser.duration_grammar import parse_duration
from harken.common.time_parser.interval import Interval, Reference, add_duration, build_datetime
from harken.common.time_parser.terms import Duration

_DATE = r"(?:\d{4}-\d\d-\d\d|[12]\d{7}|\d{4}-?W\d\d-?\d)"
_OFFSET = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
# After a space, "09:00-10:00" is a range, so a negative offset needs seconds before it.
_TIME = rf"(?:T\d\d(?::?\d\d){{0,2}}(?:[.,]\d+)?{_OFFSET}?| \d\d:\d\d(?::\d\d(?:\.\d+)? ?{_OFFSET}?|Z))"
_POINT = re.compile(rf"(?P<date>{_DATE})(?P<time>{_TIME})?(?:\[(?P<zone>[\w/+-]+)\])?", re.IGNORECASE | re.ASCII)
_WEEK = re.compile(r"\d{4}-?W\d\d", re.IGNORECASE | re.ASCII)
_DURATION = re.compile(
    r"P(?=.)(?:(?P<year>N)Y)?(?:(?P<month>N)M)?(?:(?P<week>N)W)?(?:(?P<day>N)D)?"
    r"(?:T(?=.)(?:(?P<hour>N)H)?(?:(?P<minute>N)M)?(?:(?P<sec>N)S)?)?".replace("N", r"\d{1,7}(?:\.\d+)?"),
    re.IGNORECASE | re.ASCII,
)


def parse_iso_duration(text: str) -> Duration | None:
    """Return the ISO 8601 duration `text`, or None if `text` is not one."""
    match = _DURATION.fullmatch(text)
    if match is None:
        return None
    return parse_duration(" ".join(f"{amount} {unit}" for unit, amount in match.groupdict().items() if amount))


def parse_iso_interval(text: str, reference: Reference) -> Interval | None:
    """Return the interval of `text`, or None if it is not in ISO 8601. A time with no offset is the owner's."""
    now = reference.now
    if duration := parse_iso_duration(text):
        other_end = add_duration(now, duration if reference.direction > 0 else duration.negate())
        return Interval("length", min(now, other_end), max(now, other_end), default_instant=other_end)
    start_text, *end_texts = re.split(r"(?i)/(?=\d{4}|P(?:\d|T))| (?:to|-) (?=\d{4})", text, maxsplit=1)
    start = _parse_point(start_text, now)
    if start is None or not end_texts:
        return start
    if duration := parse_iso_duration(end_texts[0]):
        end = add_duration(start.start, duration)
    elif end_point := _parse_point(end_texts[0], now):
        end = end_point.end
    else:
        return None
    if end.timestamp() <= start.start.timestamp():
        raise HarkenError(f"{text!r} ends before it starts.")
    return replace(start, kind="instant" if start.kind == "instant" else "period", end=end, is_range=True)


def _parse_point(text: str, now: datetime) -> Interval | None:
    match = _POINT.fullmatch(text)
    try:
        if _WEEK.fullmatch(text):
            monday = build_datetime(date.fromisoformat(text.upper()), timedelta(), now.tzinfo)
            return Interval("period", monday, monday + timedelta(weeks=1))
        if match is None or (match["zone"] and not match["time"]):
            return None
        written = datetime.fromisoformat((match["date"] + (match["time"] or "")).upper())
        zone = written.tzinfo or (ZoneInfo(normalize_zone_name(match["zone"])) if match["zone"] else now.tzinfo)
    except ValueError as error:
        raise HarkenError(f"{text!r} is not a valid ISO 8601 time: {error}.") from None
    instant = written.replace(tzinfo=zone).astimezone(now.tzinfo)
    return (
        Interval("instant", instant, instant)
        if match["time"]
        else Interval("day", instant, instant + timedelta(days=1))
    )
