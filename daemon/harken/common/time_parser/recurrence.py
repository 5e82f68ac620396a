"""Resolve a repeating time to a schedule: an interval, a cron expression or, where those cannot say it, an RRULE."""

import re
from calendar import monthrange
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import groupby
from zoneinfo import ZoneInfo

from harken.common.errors import HarkenError
from harken.common.rrule import LOCAL_TIME_FORMAT, SUBDAILY_FREQUENCIES, WEEKDAY_CODES, Rule, parse_rule_parts
from harken.common.schedule import SECONDS_PER_DAY, Schedule, normalize_zone_name
from harken.common.time_parser.clock_grammar import CLOCK_GRAMMAR, DAY_PART_HOURS, choose_reading, resolve_clock_range
from harken.common.time_parser.date_grammar import DATE_GRAMMAR
from harken.common.time_parser.day_resolver import DayResolver
from harken.common.time_parser.interval import add_duration
from harken.common.time_parser.recurrence_grammar import (
    RECURRENCE_GRAMMAR,
    BoundKeyword,
    Count,
    Frequency,
    MonthDay,
    WeekdaySet,
)
from harken.common.time_parser.terms import (
    EXAMPLES,
    Clock,
    ClockRange,
    DayPart,
    Duration,
    Expression,
    Length,
    Month,
    NthDay,
    Scanner,
    Zone,
)
from harken.common.time_parser.tokenizer import MONTHS, WEEKDAYS, Token
from harken.common.time_parser.zone_grammar import ZONE_GRAMMAR, resolve_zone

type RuleParts = dict[str, str]

_DAY_TERMS = (WeekdaySet, NthDay, MonthDay, Month)
_ICALENDAR_RULE = re.compile(
    r"(?:DTSTART(?:;VALUE=DATE(?:-TIME)?)?(?:;TZID=(?P<zone>[^:;]+))?:(?P<start>\d{8}(?:T\d{6}Z?)?)(?:\s|\\n|;)+)?"
    r"(?P<rule>\S*FREQ=\S+)",
    re.IGNORECASE,
)


def parse_rrule(text: str, now: datetime, default_hour: int) -> Schedule | None:
    """Return the schedule of an RFC 5545 RRULE with an optional DTSTART, or None if `text` has no FREQ."""
    if "FREQ=" not in text.upper():
        return None
    match = _ICALENDAR_RULE.fullmatch(text)
    try:
        if match is None:
            raise ValueError("it takes one optional DTSTART and then one RRULE")
        parts = parse_rule_parts(match["rule"])
        start = _parse_rule_time(match["start"], time(default_hour)) if match["start"] else None
        zone = (start and start.tzinfo) or (
            ZoneInfo(normalize_zone_name(match["zone"])) if match["zone"] else now.tzinfo
        )
        if "UNTIL" in parts:
            until = _parse_rule_time(parts["UNTIL"], time.max)
            parts["UNTIL"] = f"{until.astimezone(zone) if until.tzinfo else until:{LOCAL_TIME_FORMAT}}"
        local_now = now.astimezone(zone).replace(tzinfo=None)
        if start:
            rule = Rule(start.replace(tzinfo=None), parts)
            rule.validate()
        elif parts.get("FREQ") in SUBDAILY_FREQUENCIES:
            rule = _anchor_rule(parts, local_now.replace(second=0, microsecond=0), local_now)
        else:
            rule = _anchor_rule(parts, datetime.combine(local_now, time(default_hour)), local_now)
    except ValueError as error:
        raise HarkenError(f"I cannot use the RRULE {text!r}: {error}.") from None
    return Schedule(_get_zone_name(zone), rrule=rule.dump(), has_explicit_zone=zone is not now.tzinfo)


def _parse_rule_time(text: str, default_time: time) -> datetime:
    instant = datetime.fromisoformat(text.upper())
    return instant if len(text) > 8 else datetime.combine(instant, default_time)


def _anchor_rule(parts: RuleParts, earliest: datetime, now: datetime) -> Rule:
    """Return the rule whose DTSTART is its first occurrence from `earliest` on that is later than `now`.

    INTERVAL counts from there, so "every other tuesday" starts on the next Tuesday.
    """
    Rule(earliest, parts).validate()
    has_day_filter = any(name.startswith("BY") and name not in ("BYHOUR", "BYMINUTE") for name in parts)
    ignored = ("COUNT", "INTERVAL") if has_day_filter or parts["FREQ"] == "DAILY" else ("COUNT",)
    candidates = Rule(earliest, {name: value for name, value in parts.items() if name not in ignored})
    start = next(candidates.iterate_from(max(earliest, now + timedelta(microseconds=1))), None)
    if start is None:
        raise ValueError("it ends before its first time")
    return Rule(start, parts)


def _get_zone_name(zone: tzinfo | None) -> str:
    if isinstance(zone, ZoneInfo):
        return zone.key
    hours, remainder = divmod((zone or UTC).utcoffset(None) or timedelta(), timedelta(hours=1))
    if remainder or not -12 <= hours <= 14:
        raise HarkenError("A repeating time needs a named time zone.", 'Name a city, as in "Kolkata time".')
    return f"Etc/GMT{-hours:+}" if hours else "UTC"  # These names have the opposite sign.


def parse_recurrence(text: str, tokens: list[Token], now: datetime, default_hour: int) -> Schedule:
    """Return the schedule that the `tokens` of `text` name. Raise HarkenError unless every token contributes to it."""
    expression, first_day, last_day = _scan_recurrence(text, tokens, now.date())
    _check_single_rule(expression)
    zone_term = expression.pop(Zone) if expression.has(Clock, ClockRange, DayPart) else None
    zone = resolve_zone(zone_term, now) if zone_term else now.tzinfo
    schedule = Schedule(_get_zone_name(zone), has_explicit_zone=zone_term is not None)
    local_now = now.astimezone(zone).replace(tzinfo=None)
    frequency = expression.pop(Frequency)
    if frequency and frequency.duration == Duration():
        raise HarkenError(f"{text!r} is not an interval of a second or more.")
    is_plain_interval = not (first_day or last_day or expression.has(object))
    if frequency and is_plain_interval and not frequency.is_by_calendar and not frequency.duration.months:
        seconds = frequency.duration.days * SECONDS_PER_DAY + frequency.duration.seconds
        if seconds < 1 or frequency.duration.workdays:
            raise HarkenError(f"{text!r} is not an interval of a second or more.", EXAMPLES)
        return replace(schedule, start=now.timestamp() + seconds, every=seconds)

    earliest = datetime.combine(first_day or local_now, time.min)
    parts = _pop_day_parts(expression, frequency)
    if frequency and frequency.duration.seconds:
        parts, earliest = _pop_subdaily_parts(expression, frequency.duration, parts, first_day, local_now)
    else:
        parts |= _pop_clock_parts(expression, default_hour, is_every_day=parts == {"FREQ": "DAILY", "INTERVAL": "1"})
    length = None if last_day else expression.pop(Length)
    count = None if last_day or length else expression.pop(Count)
    expression.check_consumed()
    if not (first_day or last_day or length or count) and (cron := _build_cron(parts)):
        return replace(schedule, cron=cron)
    if count:
        parts["COUNT"] = str(count.number)
    if last_day:
        parts["UNTIL"] = f"{datetime.combine(last_day, time.max):{LOCAL_TIME_FORMAT}}"
    if length:
        end = add_duration(max(earliest, local_now).replace(tzinfo=zone), length.duration)
        parts["UNTIL"] = f"{end - timedelta(seconds=1 if first_day else 0):{LOCAL_TIME_FORMAT}}"
    try:
        return replace(schedule, rrule=_anchor_rule(parts, earliest, local_now).dump())
    except ValueError as error:
        raise HarkenError(f"I cannot use {text!r}: {error}.") from None


def _scan_recurrence(text: str, tokens: list[Token], today: date) -> tuple[Expression, date | None, date | None]:
    """Return the terms, and the days after "starting" and "until"."""
    scanner = Scanner(text, tokens)
    expression = Expression(text)
    bounds: dict[bool, date] = {}
    while scanner.read_rule(expression, (RECURRENCE_GRAMMAR, CLOCK_GRAMMAR, ZONE_GRAMMAR)):
        if keyword := expression.pop(BoundKeyword):
            date_terms = scanner.read_rules([DATE_GRAMMAR])
            days = DayResolver(today, bounds.get(False, today), 1).resolve_days(date_terms)
            date_terms.check_consumed()
            if days is None or keyword.is_end in bounds:
                scanner.check_finished()
                raise HarkenError(f"In {text!r}, the start and the end each need one date.", EXAMPLES)
            bounds[keyword.is_end] = days.last if keyword.is_end else days.first
    scanner.check_finished()
    return expression, bounds.get(False), bounds.get(True)


def _check_single_rule(expression: Expression) -> None:
    """Refuse "monday at 9 and friday at 5" and "3 march and 5 june", which are not products of their parts."""
    terms = [term for term in expression.list_terms() if isinstance(term, (Clock, DayPart, *_DAY_TERMS))]
    groups = [is_day for is_day, _ in groupby(terms, lambda term: isinstance(term, _DAY_TERMS))]
    counts = {kind: sum(isinstance(term, kind) for term in terms) for kind in (Clock, DayPart, Month, MonthDay)}
    has_paired_times = len(groups) > 2 and max(counts[Clock], counts[DayPart]) > 1
    if has_paired_times or min(counts[Month], counts[MonthDay]) > 1 or (counts[DayPart] > 1 and counts[Clock]):
        raise HarkenError(f"{expression.text!r} has several schedules.", "Give each one separately.")


def _pop_day_parts(expression: Expression, frequency: Frequency | None) -> RuleParts:
    """Return FREQ, INTERVAL and the parts that select days."""
    text = expression.text
    duration = frequency.duration if frequency else Duration()
    months = sorted({month.number for month in expression.pop_all(Month)})
    month_days = sorted({day.number for day in expression.pop_all(MonthDay)})
    nth_days = expression.pop_all(NthDay)
    weekday_sets = expression.pop_all(WeekdaySet)
    weekdays = {index for days in weekday_sets if not days.is_excluded for index in days.indices} or set(range(7))
    weekdays -= {index for days in weekday_sets if days.is_excluded for index in days.indices}
    if nth_days and not (duration.months or months):
        raise HarkenError(f"{text!r} does not say whether it counts within each month.", 'Add "of the month".')
    if (duration.months or (months and not frequency)) and not (month_days or nth_days or (months and weekday_sets)):
        raise HarkenError(f"{text!r} names no day.", 'Try "every month on the 1st" or "every year on 3 march".')
    if duration.months and duration.months % 12 == 0 and not months:
        raise HarkenError(f"{text!r} names no month.", 'Try "every year on 3 march".')
    shortest_month = min(monthrange(2001, month)[1] for month in months or [2])
    if any(day == 0 or day > shortest_month for day in month_days):
        raise HarkenError(f"{text!r} would skip the months that have no such day.", 'Say "the last day" instead.')
    has_mixed_units = sum(map(bool, (duration.months, duration.days))) > 1 or duration.workdays
    has_mixed_days = nth_days and (month_days or weekday_sets or (not duration.months and frequency))
    if has_mixed_units or has_mixed_days or not weekdays or (month_days and duration.days):
        raise HarkenError(f"I cannot read {text!r} as one repeating time.", EXAMPLES)
    if not (frequency or months or month_days or weekday_sets or expression.has(DayPart)):
        raise HarkenError(f"{text!r} does not say how often it repeats.", EXAMPLES)

    if duration.months % 12 or (not months and (month_days or nth_days)):
        parts = {"FREQ": "MONTHLY", "INTERVAL": str(duration.months or 1)}
    elif duration.months or nth_days or month_days:
        parts = {"FREQ": "YEARLY", "INTERVAL": str(duration.months // 12 or 1)}
    elif duration.days % 7 == 0 and (duration.days or weekday_sets):
        parts = {"FREQ": "WEEKLY", "INTERVAL": str(duration.days // 7 or 1)}
    else:
        parts = {"FREQ": "DAILY", "INTERVAL": str(duration.days or 1)}
    if any(len(day.weekdays) > 1 for day in nth_days):
        if len(months) > 1 or len({day.weekdays for day in nth_days}) > 1:
            raise HarkenError(f"{text!r} has several schedules.", "Give each one separately.")
        parts["BYSETPOS"] = ",".join(str(day.position) for day in nth_days)
        parts["BYDAY"] = ",".join(WEEKDAY_CODES[index] for index in nth_days[0].weekdays)
    elif nth_days:
        parts["BYDAY"] = ",".join(f"{day.position}{WEEKDAY_CODES[day.weekdays[0]]}" for day in nth_days)
    elif weekday_sets:
        parts["BYDAY"] = ",".join(WEEKDAY_CODES[index] for index in sorted(weekdays))
    if month_days:
        parts["BYMONTHDAY"] = ",".join(map(str, month_days))
    if months:
        parts["BYMONTH"] = ",".join(map(str, months))
    return parts


def _pop_clock_parts(expression: Expression, default_hour: int, *, is_every_day: bool) -> RuleParts:
    """Return BYHOUR and BYMINUTE. A range counts as its start."""
    day_parts = expression.pop_all(DayPart)
    day_part = day_parts[0] if day_parts else None
    if clock_range := expression.pop(ClockRange):
        times = [resolve_clock_range(clock_range, day_part)[0]]
    else:
        times = [choose_reading(clock, day_part) for clock in expression.pop_all(Clock)]
    times = times or [timedelta(hours=DAY_PART_HOURS[part.name]) for part in day_parts]
    minutes_of_day = {instant // timedelta(minutes=1) for instant in times} or {60 * default_hour}
    if max(minutes_of_day) >= 24 * 60 and not is_every_day:
        raise HarkenError(f"In {expression.text!r}, that time could start or end the day.", 'Write "00:00" or "23:59".')
    hours = sorted({minute // 60 % 24 for minute in minutes_of_day})
    minutes = sorted({minute % 60 for minute in minutes_of_day})
    if len(hours) * len(minutes) != len(minutes_of_day):
        raise HarkenError(f"{expression.text!r} has times with different minutes.", "Give each one separately.")
    return {"BYHOUR": ",".join(map(str, hours)), "BYMINUTE": ",".join(map(str, minutes))}


def _pop_subdaily_parts(
    expression: Expression, duration: Duration, day_parts: RuleParts, first_day: date | None, now: datetime
) -> tuple[RuleParts, datetime]:
    """Return the parts and the earliest start of an interval in hours or minutes, with its window or first time."""
    step, remainder = divmod(int(duration.seconds) + duration.days * SECONDS_PER_DAY, 60)
    if remainder or duration.months or duration.seconds % 1:
        raise HarkenError(f"{expression.text!r} needs an interval in whole minutes.")
    filters = {name: value for name, value in day_parts.items() if name.startswith("BY")}
    midnight = datetime.combine(first_day or now, time.min)
    window = expression.pop(ClockRange)
    if window is None and not filters:
        clock = expression.pop(Clock)
        if clock:
            earliest = midnight + choose_reading(clock, expression.pop(DayPart))
        else:
            earliest = midnight if first_day else now.replace(second=0, microsecond=0)
        frequency, interval = ("MINUTELY", step) if step % 60 else ("HOURLY", step // 60)
        return {"FREQ": frequency, "INTERVAL": str(interval)}, earliest
    start, end = resolve_clock_range(window) if window else (timedelta(), timedelta(hours=24))
    first_minute = start // timedelta(minutes=1)
    last_minute = end // timedelta(minutes=1)
    # An hourly step includes the end of the window. A shorter step cannot, in one rule.
    includes_end = step >= 60 and last_minute < 24 * 60
    minutes_of_day = range(first_minute, last_minute + 1 if includes_end else last_minute, step)
    hours = sorted({minute // 60 for minute in minutes_of_day})
    minutes = sorted({minute % 60 for minute in minutes_of_day})
    if len(hours) * len(minutes) != len(minutes_of_day) or hours[-1] > 23 or step >= 24 * 60:
        raise HarkenError(
            f"The interval of {expression.text!r} does not fit its hours.",
            "Use whole hours of one day, and an interval that divides an hour or is a number of hours.",
        )
    parts = {"FREQ": "DAILY", "INTERVAL": "1", **filters}
    return parts | {"BYHOUR": ",".join(map(str, hours)), "BYMINUTE": ",".join(map(str, minutes))}, midnight


def _build_cron(parts: RuleParts) -> str | None:
    """Return the cron expression that equals `parts`, if there is one."""
    if parts["INTERVAL"] != "1" or "BYSETPOS" in parts or "BYHOUR" not in parts:
        return None
    if ("BYDAY" in parts and "BYMONTHDAY" in parts) or (parts["FREQ"] == "WEEKLY" and "BYDAY" not in parts):
        return None  # Cron joins the two day fields with OR, and has no week without a weekday.
    weekdays = []
    for code in parts["BYDAY"].split(",") if "BYDAY" in parts else []:
        position = code[:-2]
        name = WEEKDAYS[WEEKDAY_CODES.index(code[-2:])]
        number = (WEEKDAYS.index(name) + 1) % 7
        if position == "-1":
            weekdays.append(f"{number}L")
        elif position:
            weekdays.append(f"{number}#{position}")
        else:
            weekdays.append(name)
    months = [MONTHS[int(month) - 1] for month in parts["BYMONTH"].split(",")] if "BYMONTH" in parts else []
    weekday_field = "mon-fri" if tuple(weekdays) == WEEKDAYS[:5] else ",".join(weekdays)
    month_day_field = parts.get("BYMONTHDAY", "*").replace("-1", "L")
    return f"{parts['BYMINUTE']} {parts['BYHOUR']} {month_day_field} {','.join(months) or '*'} {weekday_field or '*'}"
