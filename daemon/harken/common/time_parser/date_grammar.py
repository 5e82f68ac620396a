"""Rules for days, months and other calendar periods."""

import re
from dataclasses import replace

from harken.common.time_parser.terms import (
    Bound,
    CalendarDate,
    CalendarUnit,
    Duration,
    Easter,
    Edge,
    Grammar,
    Month,
    NthDay,
    RelativeDay,
    Shift,
    Term,
    Weekday,
    WeekOf,
    Year,
)
from harken.common.time_parser.tokenizer import MONTHS, WEEKDAYS

DATE_GRAMMAR = Grammar()
BOUND_GRAMMAR = Grammar()
WEEKDAY = "|".join(WEEKDAYS)
MONTH = "|".join(MONTHS)
NTH_DAY = rf"([1-5]th|last) ({WEEKDAY}|workday|weekday|business day|working day|day)"

_YEAR = r"(?:19|20)\d\d"
# A number that is followed by one of these tokens is a time of day or a duration.
_NO_UNIT = r"(?! (?:am|pm|oclock|h|hour|minute|day|week)\b)"
_DAY = rf"\d\d?(?:th)?{_NO_UNIT}"
_OPTIONAL_YEAR = rf"(?: (?:of |in )?(?P<year>{_YEAR}|['’] \d\d){_NO_UNIT})?"
_RANGE_SEPARATOR = "(?:-|to|through|until)"
_MODIFIER = "(?:this coming|this past|this|coming|next|last|past)"
_OFFSETS = {"next": 1, "last": -1}
_FIXED_HOLIDAYS = {
    "christmas(?: day)?": (25, 12),
    "christmas eve": (24, 12),
    "boxing day": (26, 12),
    "new year eve": (31, 12),
    "new year day": (1, 1),
    "valentines?(?: day)?": (14, 2),
    "halloween": (31, 10),
}
_EASTER_DAYS = {"good fri": -2, "easter": 0, "easter sun": 0, "easter mon": 1}


def _parse_year(text: str | None) -> int | None:
    if not text:
        return None
    year = int(text.split()[-1])
    return year if year >= 100 else year + (2000 if year < 70 else 1900)


def parse_day_number(text: str) -> int:
    """Return the number of a cardinal or ordinal token, such as `3` or `3th`."""
    return int(text.removesuffix("th"))


def parse_nth_day(position: str, kind: str) -> NthDay:
    """Return the term for the two groups of NTH_DAY."""
    if kind in WEEKDAYS:
        weekdays: tuple[int, ...] = (WEEKDAYS.index(kind),)
    else:
        weekdays = tuple(range(7 if kind == "day" else 5))
    return NthDay(-1 if position == "last" else parse_day_number(position), weekdays)


@DATE_GRAMMAR.add_rule(r"on|the|of|for(?! \d)|at(?= the| end| start| christmas| easter)")
@DATE_GRAMMAR.add_rule(r"next(?= \d\d?th\b| christmas| easter)")
def _read_function_word(_: re.Match[str]) -> list[Term]:
    return []


@DATE_GRAMMAR.add_rule("today|tomorrow|yesterday")
def _read_relative_day(match: re.Match[str]) -> list[Term]:
    return [RelativeDay({"yesterday": -1, "today": 0, "tomorrow": 1}[match[0]])]


@DATE_GRAMMAR.add_rule(rf"(?!last \w+ (?:of|in) )(?:({_MODIFIER}) )?({WEEKDAY})")
def _read_weekday(match: re.Match[str]) -> list[Term]:
    modifier = match[1] and match[1].split()[-1].replace("past", "last")
    return [Weekday(WEEKDAYS.index(match[2]), modifier)]


@DATE_GRAMMAR.add_rule(rf"({WEEKDAY}) after next")
def _read_weekday_after_next(match: re.Match[str]) -> list[Term]:
    return [Weekday(WEEKDAYS.index(match[1])), CalendarUnit("week", 2)]


@DATE_GRAMMAR.add_rule(rf"({WEEKDAY}) week(?! of| after)")
def _read_weekday_week(match: re.Match[str]) -> list[Term]:
    """In British English, "friday week" is a week after Friday."""
    return [Weekday(WEEKDAYS.index(match[1])), Shift(Duration(days=7))]


@DATE_GRAMMAR.add_rule(r"(?:in )?(?:the )?(?:([1-4]th|last) week (?:of|in)|week of)")
def _read_week_of(match: re.Match[str]) -> list[Term]:
    if match[1] is None:
        return [WeekOf()]
    return [WeekOf(-1 if match[1] == "last" else parse_day_number(match[1]))]


@DATE_GRAMMAR.add_rule(r"(?:in )?(?:(this|current|next|last|the) )?(weekend|week|month|quarter|year)( after next)?")
def _read_calendar_unit(match: re.Match[str]) -> list[Term] | None:
    if match[3]:
        return None if match[1] in _OFFSETS else [CalendarUnit(match[2], 2)]
    return [CalendarUnit(match[2], _OFFSETS.get(match[1], 0))]


@DATE_GRAMMAR.add_rule(rf"(?P<day>{_DAY})(?: \.| day)?(?: of)? (?P<month>{MONTH}){_OPTIONAL_YEAR}")
@DATE_GRAMMAR.add_rule(rf"(?P<month>{MONTH})(?: the| -| /)? (?P<day>{_DAY}){_OPTIONAL_YEAR}")
@DATE_GRAMMAR.add_rule(rf"(?P<day>\d\d?) ([-/.]) (?P<month>{MONTH})(?: (?:\2 )?(?P<year>{_YEAR}|(?<=[-/] )\d\d))?")
@DATE_GRAMMAR.add_rule(rf"(?P<month>{MONTH}) ([-/]) (?P<day>\d\d?) \2 (?P<year>{_YEAR})")
@DATE_GRAMMAR.add_rule(rf"(?P<year>{_YEAR})(?: [-/])? (?P<month>{MONTH})(?: [-/])? (?P<day>{_DAY})")
@DATE_GRAMMAR.add_rule(
    rf"(?:from )?(?P<day>{_DAY}) {_RANGE_SEPARATOR} (?P<last>{_DAY})(?: of)? (?P<month>{MONTH}){_OPTIONAL_YEAR}"
)
@DATE_GRAMMAR.add_rule(
    rf"(?:from )?(?P<month>{MONTH}) (?P<day>{_DAY}) {_RANGE_SEPARATOR} (?P<last>{_DAY})(?! (?:{MONTH})\b)"
    + _OPTIONAL_YEAR
)
def _read_date_with_month_name(match: re.Match[str]) -> list[Term]:
    last_day = match.groupdict().get("last")
    date = CalendarDate(parse_day_number(match["day"]), MONTHS.index(match["month"]) + 1, _parse_year(match["year"]))
    return [replace(date, last_day=parse_day_number(last_day) if last_day else None)]


@DATE_GRAMMAR.add_rule(rf"(?P<year>{_YEAR}) ([-/]) (?P<month>\d\d?) \2 (?P<day>\d\d?)")
@DATE_GRAMMAR.add_rule(rf"(?P<year>{_YEAR})\.(?P<month>\d\d?)\.(?P<day>\d\d?)")
def _read_year_first_date(match: re.Match[str]) -> list[Term]:
    return [CalendarDate(int(match["day"]), int(match["month"]), int(match["year"]), is_iso=True)]


@DATE_GRAMMAR.add_rule(rf"(?P<a>\d\d?)\.(?P<b>\d\d?)\.(?P<year>{_YEAR}|\d\d)?")
@DATE_GRAMMAR.add_rule(rf"(?P<a>\d\d?) / (?P<b>\d\d?)(?: / (?P<year>{_YEAR}|\d\d))?")
@DATE_GRAMMAR.add_rule(rf"(?P<a>\d\d?) - (?P<b>\d\d?) - (?P<year>{_YEAR}|\d\d)")
def _read_numeric_date(match: re.Match[str]) -> list[Term] | None:
    """A date with dots is day first. With other separators the order is known only if a number is above 12."""
    first = int(match["a"])
    second = int(match["b"])
    year = _parse_year(match["year"])
    is_dotted = "." in match[0]
    if second > 12:
        return None if is_dotted and not year else [CalendarDate(second, first, year)]
    return [CalendarDate(first, second, year, has_unknown_order=not is_dotted and second != first <= 12)]


@DATE_GRAMMAR.add_rule(rf"(\d\d?)th(?: day)?|the (\d\d?){_NO_UNIT}")
def _read_day_of_month(match: re.Match[str]) -> list[Term]:
    return [CalendarDate(int(match[1] or match[2]))]


@DATE_GRAMMAR.add_rule(rf"(?:in )?(?:(?P<modifier>this|next|last) )?(?P<month>{MONTH}){_OPTIONAL_YEAR}")
def _read_month(match: re.Match[str]) -> list[Term] | None:
    if match["modifier"] and match["year"]:
        return None
    return [Month(MONTHS.index(match["month"]) + 1, _parse_year(match["year"]), match["modifier"])]


@DATE_GRAMMAR.add_rule(rf"({_YEAR}) - (\d\d)")
def _read_numeric_month(match: re.Match[str]) -> list[Term] | None:
    return [Month(int(match[2]), int(match[1]))] if 1 <= int(match[2]) <= 12 else None


@DATE_GRAMMAR.add_rule(rf"(?:in )?(?:q ([1-4])|([1-4])th quarter){_OPTIONAL_YEAR}")
def _read_quarter(match: re.Match[str]) -> list[Term]:
    return [Month(3 * int(match[1] or match[2]) - 2, _parse_year(match["year"]), length=3)]


@DATE_GRAMMAR.add_rule(rf"(?:in|of|year) ({_YEAR})")
def _read_year(match: re.Match[str]) -> list[Term]:
    return [Year(int(match[1]))]


@DATE_GRAMMAR.add_rule(rf"{NTH_DAY}(?= (?:of|in)\b)")
def _read_nth_day(match: re.Match[str]) -> list[Term]:
    return [parse_nth_day(match[1], match[2])]


@DATE_GRAMMAR.add_rule(r"(start|end)(?= of\b)")
def _read_edge(match: re.Match[str]) -> list[Term]:
    return [Edge(is_end=match[1] == "end")]


@DATE_GRAMMAR.add_rule("eo([wmy])")
def _read_abbreviated_end(match: re.Match[str]) -> list[Term]:
    return [Edge(is_end=True), CalendarUnit({"w": "week", "m": "month", "y": "year"}[match[1]], 0)]


@DATE_GRAMMAR.add_rule(
    rf"(?P<name>{'|'.join(sorted(_FIXED_HOLIDAYS, key=lambda name: 'eve' not in name))})" + _OPTIONAL_YEAR
)
def _read_fixed_holiday(match: re.Match[str]) -> list[Term]:
    day, month = next(date for pattern, date in _FIXED_HOLIDAYS.items() if re.fullmatch(pattern, match["name"]))
    return [CalendarDate(day, month, _parse_year(match["year"]))]


@DATE_GRAMMAR.add_rule(rf"(?P<name>good fri|easter(?: sun| mon)?){_OPTIONAL_YEAR}")
def _read_easter(match: re.Match[str]) -> list[Term]:
    year = _parse_year(match["year"])
    return [Easter(_EASTER_DAYS[match["name"]]), *([Year(year)] if year else [])]


@BOUND_GRAMMAR.add_rule("^(?:since|from|starting|after|before|by|until|through|up to)|rest of")
@BOUND_GRAMMAR.add_rule(rf"(?:from|after|before|until)(?= noon| \d[\d:.]*(?: |$)(?!{MONTH}|of|[-/]))")
def _read_bound(match: re.Match[str]) -> list[Term]:
    synonyms = {"starting": "from", "by": "until", "through": "until", "up to": "until", "rest of": "until"}
    return [Bound(synonyms.get(match[0], match[0]))]
