"""Rules for times of day, and the choice between their am and pm readings."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import Literal

from harken.common.errors import HarkenError
from harken.common.time_parser.terms import Clock, ClockRange, DayPart, Grammar, RelativeDay, Term
from harken.common.time_parser.units import convert_to_24_hour

CLOCK_GRAMMAR = Grammar()
DAY_PART = "morning|afternoon|evening|night"
DAY_PART_HOURS = {"morning": 9, "afternoon": 15, "evening": 18, "night": 20}
NIGHT_END_HOUR = 5
FIRST_MORNING_HOUR = 7  # An earlier hour with no am or pm is in the afternoon.
FIRST_AMBIGUOUS_HOUR = 5  # With minutes, the hours from here to FIRST_MORNING_HOUR are common in both readings.

_DIGITS = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|\d\d?\.\d\d\.?|\d\d? h \d\d|\d{1,4}"
_CLOCK = rf"(?:(?:12 )?(?:noon|midnight)|(?:{_DIGITS})(?: oclock)?(?: (?:am|pm|h|hour))?)"
_PREFIX = "(?:(?:at|around|by) )*"
_FRACTIONS = {"half": 30, "quarter": 15}


def parse_clock(text: str) -> Clock | None:
    """Return the clock of a `_CLOCK` match, or None if it is out of range."""
    if text.endswith("noon"):
        return Clock(12, 0, meridiem="24h")
    if text.endswith("midnight"):
        return Clock(0, 0, meridiem="midnight")
    fields = re.findall(r"\d+", text)
    if len(fields[0]) > 2:
        fields = [fields[0][:-2], fields[0][-2:]]
    hour = int(fields[0])
    minute = int(fields[1]) if len(fields) > 1 else None
    second = int(fields[2]) if len(fields) > 2 else 0
    tokens = text.split()
    meridiem: Literal["am", "pm", "24h"] | None = None
    if tokens[-1] in ("am", "pm"):
        meridiem = "am" if tokens[-1] == "am" else "pm"
        is_contradictory = hour > 12 if meridiem == "am" else hour == 0
        if is_contradictory:
            return None
    if hour > 12 or (not meridiem and (fields[0].startswith("0") or "h" in tokens or "hour" in tokens)):
        meridiem = "24h"
    is_in_range = hour < 24 or (hour == 24 and not minute and not second)
    if not is_in_range or (minute or 0) > 59 or second > 59:
        return None
    return Clock(hour, minute, second, meridiem)


@CLOCK_GRAMMAR.add_rule(rf"({_PREFIX})({_CLOCK})(?: sharp)?")
def _read_clock(match: re.Match[str]) -> list[Term] | None:
    has_prefix = bool(match[1])
    text = match[2]
    clock = parse_clock(text)
    if not has_prefix and re.fullmatch(r"\d\d? hour|\d\d?\.(?:0[1-9]|1[0-2])\.?", text):
        return None  # "2 hours" is a duration, and "12.03" may be a date.
    if clock is None:
        return None
    return [replace(clock, is_bare_number=not has_prefix and text.isdecimal())]


@CLOCK_GRAMMAR.add_rule(rf"{_PREFIX}(?:a )?(half|quarter|\d\d?(?: minute)?) (past|to) ({_CLOCK})")
def _read_relative_clock(match: re.Match[str]) -> list[Term] | None:
    clock = parse_clock(match[3])
    minutes = _FRACTIONS.get(match[1]) or int(match[1].split()[0])
    if clock is None or clock.minute or minutes > 30:
        return None
    if match[2] == "past":
        return [replace(clock, minute=minutes)]
    if match[1].isdecimal() and minutes not in (5, 10, 20, 25):  # "9 to 5" is a range.
        return None
    if match[1].isdecimal() and minutes <= 10 and not match[0].startswith("at "):
        raise HarkenError(
            f"'{minutes} to {clock.hour}' could be a time or a range.",
            f'Write "at {minutes} to {clock.hour}" or "{minutes}-{clock.hour}".',
        )
    return None if match[1] == "half" else [replace(clock, minutes_before=minutes)]


@CLOCK_GRAMMAR.add_rule(rf"(?:at |from )?({_CLOCK}) (?:-|to|until|through) ({_CLOCK})")
@CLOCK_GRAMMAR.add_rule(rf"between ({_CLOCK}) (?:and|-) ({_CLOCK})")
def _read_clock_range(match: re.Match[str]) -> list[Term] | None:
    start = parse_clock(match[1])
    end = parse_clock(match[2])
    could_be_date = bool(re.fullmatch(r"\d\d? - \d\d?", match[0]))
    return [ClockRange(start, end, could_be_date)] if start and end else None


@CLOCK_GRAMMAR.add_rule(rf"(?:in the |at )?({DAY_PART})")
def _read_day_part(match: re.Match[str]) -> list[Term]:
    return [DayPart(match[1])]


@CLOCK_GRAMMAR.add_rule(rf"(?:in the )?(?:early|late) (?:in the |at )?({DAY_PART})")
def _read_qualified_day_part(match: re.Match[str]) -> list[Term] | None:
    """This names no time by itself, but it tells am from pm."""
    has_clock = re.search(r"\bat \d|\d:\d\d|\d [ap]m\b", match.string)
    return [DayPart(match[1])] if has_clock else None


@CLOCK_GRAMMAR.add_rule(rf"(?:this ({DAY_PART})|tonight|(last) night)")
def _read_current_day_part(match: re.Match[str]) -> list[Term]:
    return [RelativeDay(-1 if match[2] else 0), DayPart(match[1] or "night")]


_NAMED_CLOCKS = {
    "(?:at )?lunch(?: time)?": Clock(12, 0, meridiem="24h"),
    "(?:at )?1th thing": Clock(8, 0, meridiem="am"),
    "(?:at )?(?:the )?(?:eod|end of (?:the )?day)": Clock(23, 59, 59, "24h"),
    "(?:at )?(?:cob|eob|(?:close|end) of business|end of (?:the )?(?:work day|workday))": Clock(17, 0, meridiem="24h"),
}
for _pattern, _clock in _NAMED_CLOCKS.items():
    CLOCK_GRAMMAR.add_rule(_pattern)(lambda _, clock=_clock: [clock])  # type: ignore[misc]


def list_readings(clock: Clock, day_part: DayPart | None = None) -> list[timedelta]:
    """Return the times since the start of the day that `clock` can mean, in ascending order.

    In the night, the hours from midnight to NIGHT_END_HOUR belong to the next day.
    """
    part = day_part.name if day_part else None
    if clock.meridiem == "midnight":
        hours = [24]
    elif clock.meridiem == "24h":
        hours = [clock.hour]
    elif clock.meridiem:
        hours = [convert_to_24_hour(clock.hour, clock.meridiem)]
    else:
        hours = [clock.hour % 12, clock.hour % 12 + 12]
    if part == "night":
        hours = [hour + 24 if hour < NIGHT_END_HOUR else hour for hour in hours]
    if part:
        valid_hours = {"morning": range(12), "afternoon": range(12, 20), "evening": range(15, 25)}.get(part)
        hours = sorted(hour for hour in hours if hour in (valid_hours or range(17, 24 + NIGHT_END_HOUR)))
        if not hours:
            raise HarkenError(f"The hour {clock.hour} is not in the {part}.", "Give the time with am or pm alone.")
    minutes = (clock.minute or 0) - clock.minutes_before
    return [timedelta(hours=hour, minutes=minutes, seconds=clock.second) for hour in hours]


def choose_reading(clock: Clock, day_part: DayPart | None = None) -> timedelta:
    """Return the usual reading of `clock`: from 7 to 11 in the morning, and from 12 to 6 after noon."""
    readings = list_readings(clock, day_part)
    if len(readings) == 1:
        return readings[0]
    has_minutes = clock.minute is not None or clock.minutes_before > 0
    if has_minutes and FIRST_AMBIGUOUS_HOUR <= readings[0] // timedelta(hours=1) < FIRST_MORNING_HOUR:
        morning, evening = (str(reading).zfill(8)[:5] for reading in readings)
        written = morning.lstrip("0")
        raise HarkenError(f"{written} could be {morning} or {evening}.", f'Write "{written}am" or "{written}pm".')
    return readings[0] if FIRST_MORNING_HOUR <= clock.hour < 12 else readings[1]


def choose_reading_after(clock: Clock, start: timedelta) -> timedelta:
    """Return the first reading of `clock` that is later than `start`, on the next day if necessary."""
    readings = list_readings(clock)
    return min(reading + timedelta(days=days) for reading in readings for days in (0, 1, 2)
               if reading + timedelta(days=days) > start)  # fmt: skip


def resolve_clock_range(clock_range: ClockRange, day_part: DayPart | None = None) -> tuple[timedelta, timedelta]:
    """Return the start and end since the start of the day. The end's am or pm also decides the start's."""
    start_readings = list_readings(clock_range.start, day_part)
    if len(start_readings) > 1 and clock_range.end.meridiem:
        start = min(start_readings, key=lambda reading: choose_reading_after(clock_range.end, reading) - reading)
    else:
        start = choose_reading(clock_range.start, day_part)
    return start, choose_reading_after(clock_range.end, start)
