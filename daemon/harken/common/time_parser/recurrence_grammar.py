"""Rules for the parts of a repeating time."""

import re
from dataclasses import dataclass

from harken.common.errors import HarkenError
from harken.common.time_parser.date_grammar import MONTH, NTH_DAY, WEEKDAY, parse_day_number, parse_nth_day
from harken.common.time_parser.duration_grammar import DURATION, parse_duration
from harken.common.time_parser.terms import DayPart, Duration, Grammar, Length, Month, Term
from harken.common.time_parser.tokenizer import MONTHS, WEEKDAYS, Token

RECURRENCE_GRAMMAR = Grammar()

_ADVERBS = {
    "hourly": Duration(seconds=3600),
    "daily": Duration(days=1),
    "everyday": Duration(days=1),
    "weekly": Duration(days=7),
    "fortnightly": Duration(days=14),
    "monthly": Duration(months=1),
    "quarterly": Duration(months=3),
    "annually": Duration(months=12),
}
_MARKERS = {"every", "nightly", "weekends", "biweekly", "bimonthly", *_ADVERBS, *(f"{name}s" for name in WEEKDAYS)}
_UNIT = "sec|minute|hour|day|week|fortnight|month|year"
_DAY_NAME = rf"(?:{WEEKDAY})s?"
_DAY_SET = rf"{_DAY_NAME} (?:-|to|through) {_DAY_NAME}|{_DAY_NAME}|weekdays?|weekends?|workday|(?:business|working) day"


@dataclass(frozen=True)
class Frequency:
    """The interval between occurrences."""

    duration: Duration
    is_by_calendar: bool = False  # It falls on a time of day, instead of counting from now.


@dataclass(frozen=True)
class WeekdaySet:
    """The weekdays on which a schedule occurs, or does not occur if `is_excluded`. Monday is 0."""

    indices: frozenset[int]
    is_excluded: bool = False


@dataclass(frozen=True)
class MonthDay:
    """A day of the month on which a schedule occurs."""

    number: int  # -1 is the last day.


@dataclass(frozen=True)
class Count:
    """The total number of occurrences."""

    number: int


@dataclass(frozen=True)
class BoundKeyword:
    """The date that follows is the start or the end of the recurrence."""

    is_end: bool


def is_recurrence(tokens: list[Token]) -> bool:
    """Return whether `tokens` contain a word that indicates a recurring schedule."""
    words = [token.text for token in tokens]
    return not _MARKERS.isdisjoint(words) or bool(re.search(r"(?<!\d )\bweekdays\b", " ".join(words)))


def _parse_day_set(text: str) -> frozenset[int]:
    if text.startswith("weekend"):
        return frozenset((5, 6))
    if text[:3] not in WEEKDAYS:
        return frozenset(range(5))
    first = WEEKDAYS.index(text[:3])
    last = WEEKDAYS.index(text.split()[-1][:3])
    return frozenset((first + step) % 7 for step in range((last - first) % 7 + 1))


@RECURRENCE_GRAMMAR.add_rule(r"every|on|the|of|and|/|starting(?= at)|in(?= [a-z])")
def _read_function_word(_: re.Match[str]) -> list[Term]:
    return []


@RECURRENCE_GRAMMAR.add_rule("|".join(_ADVERBS))
def _read_adverb(match: re.Match[str]) -> list[Term]:
    return [Frequency(_ADVERBS[match[0]], is_by_calendar=_ADVERBS[match[0]] == Duration(days=1))]


@RECURRENCE_GRAMMAR.add_rule("nightly")
def _read_nightly(_: re.Match[str]) -> list[Term]:
    return [DayPart("night")]


@RECURRENCE_GRAMMAR.add_rule("bi(week|month)ly")
def _reject_ambiguous_adverb(match: re.Match[str]) -> None:
    raise HarkenError(f"{match[0]!r} can mean twice a {match[1]} or every other one.", f'Write "every 2 {match[1]}s".')


@RECURRENCE_GRAMMAR.add_rule(rf"every ({DURATION})")
def _read_interval(match: re.Match[str]) -> list[Term]:
    return [Frequency(parse_duration(match[1]))]


@RECURRENCE_GRAMMAR.add_rule(rf"every (?:(other|\d+th) )?({_UNIT})(?! of\b)")
@RECURRENCE_GRAMMAR.add_rule(r"of the ()(month|year)")
def _read_unit(match: re.Match[str]) -> list[Term]:
    multiplier = 2 if match[1] == "other" else parse_day_number(match[1] or "1")
    return [Frequency(parse_duration(f"{multiplier} {match[2]}"), is_by_calendar=match[2] == "day")]


@RECURRENCE_GRAMMAR.add_rule(rf"every other(?= (?:{WEEKDAY}|weekend)\b)")
def _read_alternate_weeks(_: re.Match[str]) -> list[Term]:
    return [Frequency(Duration(days=14))]


@RECURRENCE_GRAMMAR.add_rule(rf"(except(?: on| for)? )?((?:{_DAY_SET})(?: (?:and |/ )?(?:{_DAY_SET}))*)")
def _read_weekdays(match: re.Match[str]) -> list[Term]:
    day_sets = [_parse_day_set(text) for text in re.findall(_DAY_SET, match[2])]
    return [WeekdaySet(frozenset().union(*day_sets), is_excluded=bool(match[1]))]


@RECURRENCE_GRAMMAR.add_rule(rf"((?:(?:[1-5]th|last) (?:and )?)*){NTH_DAY}")
def _read_nth_days(match: re.Match[str]) -> list[Term]:
    positions = [*re.findall(r"\dth|last", match[1]), match[2]]
    if match[3] == "day":
        return [MonthDay(-1 if position == "last" else parse_day_number(position)) for position in positions]
    return [parse_nth_day(position, match[3]) for position in positions]


@RECURRENCE_GRAMMAR.add_rule(r"(\d\d?)th(?: day)?|(?:the|day|on) (\d\d?)(?! (?:am|pm)\b)")
def _read_month_day(match: re.Match[str]) -> list[Term]:
    return [MonthDay(int(match[1] or match[2]))]


@RECURRENCE_GRAMMAR.add_rule(r"(?:at )?(?:the )?(end|last|start)(?= of\b)")
def _read_month_edge(match: re.Match[str]) -> list[Term]:
    return [MonthDay(1 if match[1] == "start" else -1)]


@RECURRENCE_GRAMMAR.add_rule(rf"(?:on )?(?P<day>\d\d?) (?P<month>{MONTH})")
@RECURRENCE_GRAMMAR.add_rule(rf"(?P<month>{MONTH})(?: (?P<day>\d\d?)(?! (?:am|pm|oclock)\b))?")
def _read_month(match: re.Match[str]) -> list[Term]:
    month = Month(MONTHS.index(match["month"]) + 1)
    return [month, MonthDay(int(match["day"]))] if match["day"] else [month]


@RECURRENCE_GRAMMAR.add_rule(r"(?:for )?(\d{1,5}) times")
def _read_count(match: re.Match[str]) -> list[Term]:
    return [Count(int(match[1]))]


@RECURRENCE_GRAMMAR.add_rule(rf"for (?:the next )?({DURATION})")
def _read_total_length(match: re.Match[str]) -> list[Term]:
    return [Length(parse_duration(match[1]))]


@RECURRENCE_GRAMMAR.add_rule(r"(?:starting|start)(?: from)?(?! at\b)|from|(until|through|ending)")
def _read_bound_keyword(match: re.Match[str]) -> list[Term]:
    return [BoundKeyword(is_end=bool(match[1]))]
