"""Resolve an English time expression to an interval: an instant, a day, a period or a range."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal

from harken.common.errors import HarkenError
from harken.common.time_parser.clock_grammar import (
    CLOCK_GRAMMAR,
    DAY_PART_HOURS,
    FIRST_MORNING_HOUR,
    NIGHT_END_HOUR,
    choose_reading,
    choose_reading_after,
    list_readings,
    resolve_clock_range,
)
from harken.common.time_parser.date_grammar import BOUND_GRAMMAR, DATE_GRAMMAR
from harken.common.time_parser.day_resolver import DAY_TERMS, DayRange, DayResolver, add_calendar_duration
from harken.common.time_parser.duration_grammar import DURATION_GRAMMAR
from harken.common.time_parser.terms import (
    EXAMPLES,
    Bound,
    CalendarDate,
    CalendarUnit,
    Clock,
    ClockRange,
    DayPart,
    Duration,
    Edge,
    Expression,
    Length,
    Month,
    Offset,
    RelativeDay,
    Scanner,
    Shift,
    TimeSyntaxError,
    Weekday,
    Year,
    Zone,
)
from harken.common.time_parser.tokenizer import Token, tokenize
from harken.common.time_parser.zone_grammar import ZONE_GRAMMAR, resolve_zone

_GRAMMARS = (DATE_GRAMMAR, CLOCK_GRAMMAR, DURATION_GRAMMAR, ZONE_GRAMMAR, BOUND_GRAMMAR)
_RANGE_SEPARATORS = ("to", "until", "through", "-")
_DAY_PART_PERIODS = {"morning": (0, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (17, 30)}
# Alone, "2h" and "1h30" are durations, and "14h30" and "01h30" are times of day.
_DURATION_IN_HOURS = re.compile(r"[1-9]\d* h|[1-6] h \d\d")
_MAX_BARE_YEAR_DISTANCE = 30
_ONE_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Interval:
    """What an expression names. Both ends are in the owner's zone, and `end` is exclusive."""

    kind: Literal["instant", "day", "period", "length"]
    start: datetime
    end: datetime
    is_range: bool = False  # Both ends were written.
    default_instant: datetime | None = None  # The instant that "tomorrow evening" or "in 3 days" stands for.
    bound: str | None = None


@dataclass(frozen=True)
class Reference:
    """The context in which an expression is read."""

    now: datetime
    direction: int = 1  # -1 looks for a date with no year, month or week in the past.
    origin: date | None = None  # Where that search starts. None is today.
    default_day: date | None = None  # The day of a time with no date. None is its next occurrence.
    default_hour: int | None = None  # Given if the result must be a future instant.


def add_duration(instant: datetime, duration: Duration) -> datetime:
    """Return `instant` plus `duration`: calendar units in wall-clock time, and seconds as elapsed time."""
    shifted = add_calendar_duration(instant, duration).astimezone(UTC) + timedelta(seconds=duration.seconds)
    return shifted.astimezone(instant.tzinfo)


def build_datetime(day: date, time_of_day: timedelta, zone: tzinfo | None) -> datetime:
    """Return the wall-clock time in `zone` that is `time_of_day` after the start of `day`."""
    return datetime.combine(day, time.min, zone) + time_of_day


def scan_expression(text: str, tokens: list[Token]) -> Expression:
    """Return the terms of the `tokens` of `text`. Raise TimeSyntaxError if a token matches no rule."""
    scanner = Scanner(text, tokens)
    is_duration = _DURATION_IN_HOURS.fullmatch(" ".join(token.text for token in tokens))
    expression = scanner.read_rules([DURATION_GRAMMAR] if is_duration else _GRAMMARS)
    scanner.check_finished()
    return expression


def parse_interval(text: str, reference: Reference) -> Interval:
    """Return the interval that normalized `text` names. Raise HarkenError unless every token contributes to it."""
    tokens = tokenize(text)
    if re.search(r"\d{4}-\d\d-\d\d (?:0[1-9]|1\d|2[0-3]):\d\d ?-0\d:[03]0$", text) and text[-11:-6] >= text[-5:]:
        raise HarkenError(f"{text[-6:]} could be a UTC offset or an end time.", 'Write "T" after the date, or "to".')
    try:
        return _resolve_expression(scan_expression(text, tokens), reference)
    except TimeSyntaxError:
        separators = ("and",) if tokens and tokens[0].text == "between" else _RANGE_SEPARATORS
        start_index = 1 if tokens and tokens[0].text in ("between", "from") else 0
        for index, token in enumerate(tokens[:-1]):
            if token.text in separators and index > start_index:
                with suppress(TimeSyntaxError):
                    return _resolve_range(text, tokens[start_index:index], tokens[index + 1 :], reference)
        raise


def resolve_end(expression: Expression, start: datetime, reference: Reference) -> Interval:
    """Resolve the end of a range. A time with no date, and a date with no year, is the first one after `start`."""
    clock = expression.peek(Clock)
    if clock and not expression.has(*DAY_TERMS, Offset, Shift, DayPart):
        expression.pop(Clock)
        zone = expression.pop(Zone)
        expression.check_consumed()
        local_start = start.astimezone(resolve_zone(zone, start)) if zone else start
        elapsed = local_start.replace(tzinfo=None) - build_datetime(local_start.date(), timedelta(), None)
        end = build_datetime(local_start.date(), choose_reading_after(clock, elapsed), local_start.tzinfo)
        return Interval("instant", end.astimezone(start.tzinfo), end.astimezone(start.tzinfo))
    return _resolve_expression(expression, Reference(reference.now, origin=start.date()))


def _resolve_range(text: str, start_tokens: list[Token], end_tokens: list[Token], reference: Reference) -> Interval:
    start_expression = scan_expression(text, start_tokens)
    end_expression = scan_expression(text, end_tokens)
    if start_expression.has(Bound, ClockRange, Length) or end_expression.has(Bound, ClockRange, Length):
        raise TimeSyntaxError(f"I cannot read {text!r} as a range.", EXAMPLES)
    if (zone := end_expression.peek(Zone)) and not start_expression.has(Zone):
        start_expression.add(zone, text)
    start_reference = reference
    end_date = end_expression.peek(CalendarDate) or end_expression.peek(Month)
    if (end_date and end_date.year) or (end_expression.has(Weekday) and end_expression.has(CalendarUnit)):
        # In "3 march to 5 april 2028" and "monday to friday next week", the end also anchors the start.
        anchor = _resolve_expression(scan_expression(text, end_tokens), reference)
        if start_expression.has(*DAY_TERMS):
            start_reference = Reference(reference.now, direction=-1, origin=anchor.start.date())
    start = _resolve_expression(start_expression, start_reference)
    is_instant = start.kind == "instant"
    if not is_instant and not end_expression.has(*DAY_TERMS, Offset):
        raise TimeSyntaxError(f"I cannot read {text!r} as a range.", EXAMPLES)
    end = resolve_end(end_expression, start.start, reference)
    if not is_instant and end.kind == "instant":
        raise HarkenError(f"{text!r} has a time of day on only one end.", 'For a repeating time, start with "every".')
    if end.end.timestamp() <= start.start.timestamp():
        raise HarkenError(f"{text!r} ends before it starts.")
    return Interval("instant" if is_instant else "period", start.start, end.end, is_range=True)


def _resolve_expression(expression: Expression, reference: Reference) -> Interval:
    bound = expression.pop(Bound)
    interval = _resolve_terms(expression, reference)
    expression.check_consumed()
    if bound and (interval.is_range or interval.kind == "length"):
        raise TimeSyntaxError(f"I cannot read {expression.text!r}: {bound.kind!r} needs a day or a time.", EXAMPLES)
    return replace(interval, bound=bound.kind) if bound else interval


def _resolve_terms(expression: Expression, reference: Reference) -> Interval:
    now = reference.now
    _classify_numbers(expression, reference)
    length = expression.pop(Length)
    if length and not expression.has(*DAY_TERMS, Clock, Offset):
        return _resolve_length(length, expression.text, reference)
    offset = expression.peek(Offset)
    if offset and (offset.duration.seconds or offset.duration == Duration()):
        expression.pop(Offset)
        instant = add_duration(now, offset.duration)
        interval = Interval("instant", instant, instant)
    else:
        interval = _resolve_calendar_terms(expression, reference)
    if length is None:
        return interval
    if length.direction or interval.is_range or not re.search(r"(?i)\bfor\b", expression.text):
        raise TimeSyntaxError(f"I cannot read {expression.text!r}: it has both a time and a duration.", EXAMPLES)
    if interval.kind != "instant" and length.duration.seconds:
        raise HarkenError(f"{expression.text!r} names no time of day to start at.")
    kind: Literal["instant", "period"] = "instant" if interval.kind == "instant" else "period"
    return Interval(kind, interval.start, add_duration(interval.start, length.duration), is_range=True)


def _resolve_length(length: Length, text: str, reference: Reference) -> Interval:
    if length.could_be_clock and reference.direction > 0:
        raise HarkenError(f"{text!r} could be a time of day or a duration.", f'Write "at {text}" or "in {text}".')
    if (length.direction or reference.direction) < 0:
        return Interval("length", add_duration(reference.now, length.duration.negate()), reference.now)
    end = add_duration(reference.now, length.duration)
    return Interval("length", reference.now, end, default_instant=None if length.direction else end)


def _classify_numbers(expression: Expression, reference: Reference) -> None:
    """Decide whether a number with no preposition or suffix is a time of day, a day of the month or a year."""
    clock = expression.peek(Clock)
    clock_range = expression.peek(ClockRange)
    weekday = expression.peek(Weekday)
    upcoming = None
    if weekday and not weekday.modifier and not expression.has(CalendarDate, CalendarUnit, Offset, DayPart):
        upcoming = reference.now + timedelta(days=(weekday.index - reference.now.weekday()) % 7)
    range_numbers = (
        {clock_range.start.hour, clock_range.end.hour} if clock_range and clock_range.could_be_date else None
    )
    if upcoming and range_numbers == {upcoming.day, upcoming.month}:
        raise HarkenError(f"{expression.text!r} could name hours or a date.", "Add am or pm, or name the month.")
    if clock is None or not clock.is_bare_number:
        return
    has_day = bool(reference.default_day) or expression.has(*DAY_TERMS, Offset, DayPart)
    if clock.minute is not None:
        number = 100 * clock.hour + clock.minute
        if not has_day and abs(number - reference.now.year) <= _MAX_BARE_YEAR_DISTANCE:
            expression.pop(Clock)
            expression.add(Year(number), str(number))
    elif not has_day or (upcoming and (upcoming.day == clock.hour or clock.hour > 12)):
        raise HarkenError(
            f"In {expression.text!r}, {clock.hour} could be the hour or the day of the month.",
            f'Write "at {clock.hour}", or name the month.',
        )


def _resolve_calendar_terms(expression: Expression, reference: Reference) -> Interval:
    now = reference.now
    written_date = expression.peek(CalendarDate)
    is_today = expression.peek(RelativeDay) == RelativeDay(0)
    days = DayResolver(now.date(), reference.origin or now.date(), reference.direction).resolve_days(expression)
    default_instant = None
    if days is None and (offset := expression.pop(Offset)):
        default_instant = add_duration(now, offset.duration)
        days = DayRange(default_instant.date(), default_instant.date())
    if days and days.unit == "day" and expression.peek(Edge) == Edge(is_end=True):
        expression.pop(Edge)
        expression.add(Clock(23, 59, 59, "24h"), "end of")
    shifts = [shift.duration for shift in expression.pop_all(Shift)]
    if expression.has(Clock, ClockRange, DayPart):
        if days and days.unit != "day":
            raise HarkenError(f"{expression.text!r} has a time of day but several days.", "Name one day.")
        if (clock := expression.peek(Clock)) and written_date and written_date.is_iso and clock.minute is not None:
            expression.pop(Clock)
            expression.add(replace(clock, meridiem=clock.meridiem or "24h"), expression.text)
        return _resolve_time_of_day(expression, days, shifts, is_today, reference)
    if days is None:
        expression.check_consumed()
        raise TimeSyntaxError(f"I cannot read {expression.text!r} as a time.", EXAMPLES)
    if shifts and (days.unit != "day" or any(shift.seconds for shift in shifts)):
        raise HarkenError(f"{expression.text!r} does not say which day and time to count from.", EXAMPLES)
    first = days.first
    last = days.last
    default_hour = reference.default_hour
    has_passed = default_hour is not None and build_datetime(first, timedelta(hours=default_hour), now.tzinfo) <= now
    if days.following and has_passed and not shifts:
        first = last = days.following
    for shift in shifts:
        first = last = add_calendar_duration(first, shift)
    start = build_datetime(first, timedelta(), now.tzinfo)
    end = build_datetime(last, _ONE_DAY, now.tzinfo)
    return Interval("day" if days.unit == "day" else "period", start, end, days.unit == "range", default_instant)


def _resolve_time_of_day(
    expression: Expression, days: DayRange | None, shifts: list[Duration], is_today: bool, reference: Reference
) -> Interval:
    now = reference.now
    day_part = expression.pop(DayPart)
    zone_term = expression.pop(Zone)
    zone_reference = build_datetime(days.first, _ONE_DAY / 2, now.tzinfo) if days else now
    zone = resolve_zone(zone_term, zone_reference) if zone_term else None
    zone = zone or now.tzinfo
    is_upcoming = reference.direction > 0 and not reference.origin and not reference.default_day
    if days:
        candidate_days = [days.first, *([days.following] if days.following and is_upcoming else [])]
    elif default_day := reference.default_day or reference.origin:
        candidate_days = [default_day]
    else:
        today = now.astimezone(zone).date()
        candidate_days = [today, today + reference.direction * _ONE_DAY]

    def build_instant(day: date, time_of_day: timedelta) -> datetime:
        instant = build_datetime(day, time_of_day, zone)
        for shift in shifts:
            instant = add_duration(instant, shift)
        return instant.astimezone(now.tzinfo)

    clock_range = expression.pop(ClockRange)
    clock = None if clock_range else expression.pop(Clock)
    if clock_range:
        start, end = resolve_clock_range(clock_range, day_part)
    elif clock:
        if clock.meridiem == "midnight" and days and not is_today and not day_part:
            raise HarkenError(
                f"In {expression.text!r}, midnight could start or end that day.", 'Write "00:00" or "end of day".'
            )
        readings = list_readings(clock, day_part)
        is_after_midnight = is_today and day_part and readings[-1] >= _ONE_DAY and now.hour < NIGHT_END_HOUR
        if is_after_midnight and build_instant(candidate_days[0] - _ONE_DAY, readings[-1]) > now:
            candidate_days = [candidate_days[0] - _ONE_DAY]  # "Tonight" is the night in progress.
        upcoming = [reading for reading in readings if build_instant(candidate_days[0], reading) > now]
        only_evening_is_upcoming = is_upcoming and len(readings) == 2 and upcoming == readings[1:]
        if only_evening_is_upcoming and (is_today or (not days and clock.hour >= FIRST_MORNING_HOUR)):
            start = end = readings[1]
        else:
            start = end = choose_reading(clock, day_part)
    else:
        assert day_part
        start, end = (timedelta(hours=hour) for hour in _DAY_PART_PERIODS[day_part.name])
    default_time = start if clock or clock_range or not day_part else timedelta(hours=DAY_PART_HOURS[day_part.name])
    decisive_time = default_time if reference.default_hour is not None else end
    day = candidate_days[0]
    if reference.direction * (build_instant(day, decisive_time).timestamp() - now.timestamp()) <= 0:
        day = candidate_days[-1]
    if clock or clock_range:
        return Interval("instant", build_instant(day, start), build_instant(day, end), is_range=bool(clock_range))
    default_instant = build_instant(day, default_time)
    return Interval("period", build_instant(day, start), build_instant(day, end), default_instant=default_instant)
