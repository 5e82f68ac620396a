"""Rules for durations: alone, from now, or from another time."""

import re
from collections import Counter

from harken.common.errors import HarkenError
from harken.common.time_parser.clock_grammar import DAY_PART
from harken.common.time_parser.terms import DayPart, Duration, Grammar, Length, Offset, Shift, Term
from harken.common.time_parser.units import UNIT_SECONDS

DURATION_GRAMMAR = Grammar()
MAX_DURATION_DAYS = 36_500

# The field of Duration that each unit counts towards, and its size there.
_UNITS = {
    **{unit: ("seconds", UNIT_SECONDS[unit]) for unit in ("sec", "minute", "hour", "h")},
    "day": ("days", 1),
    "week": ("days", 7),
    "fortnight": ("days", 14),
    "month": ("months", 1),
    "year": ("months", 12),
    "workday": ("workdays", 1),
    "weekdays": ("workdays", 1),
    "business day": ("workdays", 1),
    "working day": ("workdays", 1),
}
_WORD_AMOUNTS = {
    r"a couple(?: of)?": 2,
    r"(?:a )?half(?: an?)?": 0.5,
    r"3 quarter of an?": 0.75,
    r"(?:a )?quarter(?: of an?)?": 0.25,
    r"an?": 1,
}
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_AMOUNT = "|".join([r"\d{1,7}(?:\.\d+)?", *_WORD_AMOUNTS])
_HALF = " and a half"
_COMPONENT = re.compile(rf"({_AMOUNT})({_HALF})? ({_UNIT})\b({_HALF})?")
_ANY_COMPONENT = rf"(?:{_AMOUNT})(?:{_HALF})? (?:{_UNIT})\b(?:{_HALF})?"
# In "1 hour 30" and "1h30", the last number is minutes.
_TRAILING_MINUTES = r"(?:(?<= h)|(?<= hour)) \d\d$"
DURATION = rf"{_ANY_COMPONENT}(?: (?:and )?{_ANY_COMPONENT})*(?:{_TRAILING_MINUTES})?"


def parse_duration(text: str) -> Duration:
    """Return the duration of a DURATION match."""
    totals: Counter[str] = Counter()
    for component in _COMPONENT.finditer(text):
        word_amounts = (amount for pattern, amount in _WORD_AMOUNTS.items() if re.fullmatch(pattern, component[1]))
        amount = next(word_amounts, None) or float(component[1])
        if component[2] or component[4]:
            amount += 0.5
        field, size = _UNITS[component[3]]
        totals[field] += amount * size  # type: ignore[assignment]
    if trailing_minutes := re.search(_TRAILING_MINUTES, text):
        totals["seconds"] += 60 * int(trailing_minutes[0])
    if totals["months"] % 1 or totals["workdays"] % 1:
        raise HarkenError("A fraction of a month or of a working day has no fixed length.", "Give it in days or hours.")
    if 30 * totals["months"] + totals["days"] + totals["workdays"] + totals["seconds"] / 86400 > MAX_DURATION_DAYS:
        raise HarkenError("A duration can be up to a century long.")
    days, fraction = divmod(totals["days"], 1)
    return Duration(int(totals["months"]), int(days), int(totals["workdays"]), totals["seconds"] + fraction * 86400)


@DURATION_GRAMMAR.add_rule(rf"(?:in|within|after|\+) (?:around )?({DURATION})(?: time| ' time| from now)?")
@DURATION_GRAMMAR.add_rule(rf"({DURATION}) (?:from now|later|hence)")
def _read_future_offset(match: re.Match[str]) -> list[Term]:
    return [Offset(parse_duration(match[1]))]


@DURATION_GRAMMAR.add_rule(rf"({DURATION}) ago")
def _read_past_offset(match: re.Match[str]) -> list[Term]:
    return [Offset(parse_duration(match[1]).negate())]


@DURATION_GRAMMAR.add_rule("(?:right )?now")
def _read_now(_: re.Match[str]) -> list[Term]:
    return [Offset(Duration())]


@DURATION_GRAMMAR.add_rule(rf"(?:in )?({DURATION}|day|week|fortnight|month) (before|prior to|after|from)")
@DURATION_GRAMMAR.add_rule(r"(a week|a fortnight) (on)")
def _read_shift(match: re.Match[str]) -> list[Term]:
    duration = parse_duration(match[1] if " " in match[1] else f"1 {match[1]}")
    return [Shift(duration.negate() if match[2] in ("before", "prior to") else duration)]


@DURATION_GRAMMAR.add_rule(rf"({DAY_PART}) (before|after)")
def _read_adjacent_day_part(match: re.Match[str]) -> list[Term]:
    return [Shift(Duration(days=-1 if match[2] == "before" else 1)), DayPart(match[1])]


@DURATION_GRAMMAR.add_rule(
    rf"(?:(?:in|within|over|during) the |for (?:the )?)?(?:(next|coming|last|past) )?({DURATION})"
)
@DURATION_GRAMMAR.add_rule(r"(?:(?:in|within|over|during|for) the )?(past|coming) (week|fortnight|month|year)")
@DURATION_GRAMMAR.add_rule(r"(?:(?:in|within|over|during|for) the )?(next|last|past) (minute|hour|fortnight)")
@DURATION_GRAMMAR.add_rule(r"(?:in|within|over|during) the (next|last) (day|week|month|year)")
def _read_length(match: re.Match[str]) -> list[Term]:
    duration = parse_duration(match[2] if " " in match[2] else f"1 {match[2]}")
    direction = {"next": 1, "coming": 1, "last": -1, "past": -1}.get(match[1], 0)
    return [Length(duration, direction, could_be_clock=bool(re.fullmatch(r"(?:1[3-9]|2[0-3]) h", match[0])))]
