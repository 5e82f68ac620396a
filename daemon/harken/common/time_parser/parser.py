"""Times as people write them, in ISO 8601, or as RRULEs. Every token counts, or the text is refused."""

import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from harken.common.errors import HarkenError
from harken.common.schedule import DEFAULT_HOUR, SECONDS_PER_DAY, Schedule, format_timestamp
from harken.common.time_parser.cron import parse_cron_expression
from harken.common.time_parser.date_grammar import BOUND_GRAMMAR
from harken.common.time_parser.day_resolver import WeekdayMismatchError
from harken.common.time_parser.interval import (
    Interval,
    Reference,
    add_duration,
    build_datetime,
    parse_interval,
    resolve_end,
    scan_expression,
)
from harken.common.time_parser.iso import parse_iso_duration, parse_iso_interval
from harken.common.time_parser.recurrence import parse_recurrence, parse_rrule
from harken.common.time_parser.recurrence_grammar import is_recurrence
from harken.common.time_parser.terms import EXAMPLES, Bound, Expression, Length, Scanner
from harken.common.time_parser.tokenizer import normalize_text, tokenize

RECENT_DAYS = 60

_CRON = re.compile(r"@[a-z]+|(?:[\d*][\d*,/-]* ){2}[\dl*][\dlw*,/-]* [\w*][\w*,/-]* [\w*][\w*,/#-]*", re.IGNORECASE)


def parse_schedule(text: str, zone: str, now: float, default_hour: int = DEFAULT_HOUR) -> Schedule:
    """Return the schedule of a future time, a repeating time, a cron expression or an RRULE.

    A day with no time of day is at `default_hour`. A range or a period counts as its start.
    """
    text = normalize_text(text)
    if _CRON.fullmatch(text) and text.lower() != "@noon":
        try:
            return Schedule(zone, cron=parse_cron_expression(text.lower()))
        except ValueError as error:
            raise HarkenError(f"{error}.") from None
    local_now = datetime.fromtimestamp(now, ZoneInfo(zone))
    schedule = parse_rrule(text, local_now, default_hour)
    if schedule is None and is_recurrence(tokens := tokenize(text)):
        schedule = parse_recurrence(text, tokens, local_now, default_hour)
    if schedule is None:
        return Schedule(zone, parse_time(text, zone, now, default_hour))
    if schedule.find_next_due(now) is None:
        raise HarkenError(f"{text!r} has no time after {format_timestamp(now, zone)}.")
    return schedule


def parse_time(text: str, zone: str, now: float, default_hour: int = DEFAULT_HOUR) -> float:
    """Return the timestamp of the future instant that `text` names in `zone`."""
    local_now = datetime.fromtimestamp(now, ZoneInfo(zone))
    interval = _parse_interval(text, Reference(local_now, default_hour=default_hour))
    has_several_days = interval.is_range and interval.kind == "period"
    if has_several_days or interval.bound == "since" or (interval.kind == "length" and not interval.default_instant):
        raise HarkenError(f"{text!r} is a period, not a time.", EXAMPLES)
    if interval.default_instant or interval.kind == "instant":
        instant = interval.default_instant or interval.start
    else:
        day = interval.start.date()
        if interval.bound in ("before", "after"):
            day = day - timedelta(days=1) if interval.bound == "before" else interval.end.date()
        instant = build_datetime(day, timedelta(hours=default_hour), local_now.tzinfo)
    if instant.timestamp() <= now:
        raise HarkenError(
            f"{format_timestamp(instant.timestamp(), zone)} has passed: it is now {format_timestamp(now, zone)}.",
            EXAMPLES,
        )
    return instant.timestamp()


def parse_absolute_time(text: str) -> datetime:
    """Return the time of a `text` that means the same whenever it is read. It is naive unless `text` names a zone."""
    first = parse_time(text, "UTC", 0, default_hour=0)
    if parse_time(text, "UTC", 800 * SECONDS_PER_DAY, default_hour=0) != first:
        raise HarkenError(f"{text!r} depends on when it is read. Give a date with its year.")
    instant = datetime.fromtimestamp(first, UTC)
    has_zone = parse_time(text, "Asia/Tokyo", 0, default_hour=0) == first
    return instant if has_zone else instant.replace(tzinfo=None)


def parse_period(text: str, zone: str, now: float, *, past: bool = False) -> tuple[datetime, datetime]:
    """Return the start and the exclusive end of "today", "next week", "3 days" or "3-5 march".

    An instant lasts to the end of its day. With `past`, a date with no year or week is the latest one up to today.
    """
    local_now = datetime.fromtimestamp(now, ZoneInfo(zone))
    is_past = past or text.strip().lower().startswith("since")
    interval = _parse_interval(text, Reference(local_now, direction=-1)) if is_past else _parse_nearby(text, local_now)
    end_of_day = build_datetime(interval.start.date(), timedelta(days=1), local_now.tzinfo)
    if interval.bound and interval.kind == "instant" and not _has_leading_bound(text):  # "friday before 5pm"
        if interval.bound in ("until", "before"):
            return build_datetime(interval.start.date(), timedelta(), local_now.tzinfo), interval.start
        return interval.start, end_of_day
    if interval.bound in ("until", "before"):
        end = interval.start if interval.bound == "before" else interval.end
        start = end if past else build_datetime(min(local_now, end).date(), timedelta(), local_now.tzinfo)
        return start, end
    if interval.bound == "since" or (interval.bound and past):
        start = interval.end if interval.bound == "after" else interval.start
        return start, max(start, build_datetime(local_now.date(), timedelta(days=1), local_now.tzinfo))
    if interval.bound and interval.kind != "instant":
        raise HarkenError(f"{text!r} has no end.", 'Give both ends, as in "from monday to friday".')
    return interval.start, end_of_day if interval.kind == "instant" and not interval.is_range else interval.end


def _parse_nearby(text: str, now: datetime) -> Interval:
    """Return the next interval that `text` names, unless the last one is under way, or is recent and yearly."""
    try:
        last = _parse_interval(text, Reference(now, direction=-1))
    except HarkenError:
        return _parse_interval(text, Reference(now))
    if last.is_range and last.start <= now < last.end:
        return last
    is_recent = last.bound is None and timedelta() < now - last.start <= timedelta(days=RECENT_DAYS)
    try:
        upcoming = _parse_interval(text, Reference(now))
    except WeekdayMismatchError:
        if is_recent:
            return last
        raise
    is_yearly = upcoming.start - last.start >= timedelta(days=364)
    return last if is_recent and is_yearly else upcoming


def parse_event_start(
    text: str, zone: str, now: float, default_day: date | None = None
) -> tuple[date | datetime, date | datetime | None]:
    """Return the day or instant at which an event starts, and its exclusive end if `text` is a range.

    A time of day with no date is on `default_day`, if that is given.
    """
    local_now = datetime.fromtimestamp(now, ZoneInfo(zone))
    interval = _parse_interval(text, Reference(local_now, default_day=default_day))
    if interval.bound not in (None, "from") or (interval.kind == "length" and not interval.default_instant):
        raise HarkenError(f"{text!r} does not say when the event starts.", EXAMPLES)
    if interval.kind == "instant":
        return interval.start, interval.end if interval.is_range else None
    if interval.kind != "day" and interval.default_instant:
        return interval.default_instant, None
    return interval.start.date(), None if interval.kind == "day" else interval.end.date()


def parse_event_end(text: str, start: date | datetime, zone: str, now: float) -> date | datetime:
    """Return the exclusive end of an event that starts at `start`. `text` is a duration, a time or the last day."""
    text = normalize_text(text)
    local_now = datetime.fromtimestamp(now, ZoneInfo(zone))
    is_timed = isinstance(start, datetime)
    local_start = start.astimezone(local_now.tzinfo) if isinstance(start, datetime) else None
    local_start = local_start or build_datetime(start, timedelta(), local_now.tzinfo)
    duration = parse_iso_duration(text)
    interval = None if duration else parse_iso_interval(text, Reference(local_now))
    if not duration and not interval:
        expression = scan_expression(text, tokenize(text))
        if (length := expression.peek(Length)) and not length.direction and not length.could_be_clock:
            duration = length.duration
            expression.pop(Length)
            expression.check_consumed()
        else:
            if expression.peek(Bound) == Bound("until"):
                expression.pop(Bound)
            interval = resolve_end(expression, local_start, Reference(local_now))
    if duration:
        end = add_duration(local_start, duration)
        return end if is_timed or duration.seconds else end.date()
    assert interval
    if interval.is_range or interval.bound or interval.kind not in ("instant", "day"):
        raise HarkenError(
            f"{text!r} does not say when the event ends.", 'Give a time, a day or a length such as "30m".'
        )
    return interval.end if interval.kind == "instant" else interval.end.date()


def _has_leading_bound(text: str) -> bool:
    """Return whether `text` starts with a bound, as "until friday 5pm" does."""
    text = normalize_text(text)
    return Scanner(text, tokenize(text)).read_rule(Expression(text), [BOUND_GRAMMAR])


def _parse_interval(text: str, reference: Reference) -> Interval:
    text = normalize_text(text)
    if "FREQ=" in text.upper() or is_recurrence(tokenize(text)):
        raise HarkenError(f"{text!r} repeats, and one time or period is needed here.")
    try:
        return parse_iso_interval(text, reference) or parse_interval(text, reference)
    except OverflowError, ValueError:
        raise HarkenError(f"{text!r} is outside the years 1 to 9999.") from None
