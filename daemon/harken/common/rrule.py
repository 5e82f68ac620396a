"""RFC 5545 recurrence rules, in the wall-clock time of a schedule's zone."""

import re
from calendar import day_abbr, isleap, month_abbr
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

WEEKDAY_CODES = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
MAX_COUNT = 10_000
SUBDAILY_FREQUENCIES = ("MINUTELY", "HOURLY")

_UNITS = {
    "MINUTELY": "minute",
    "HOURLY": "hour",
    "DAILY": "day",
    "WEEKLY": "week",
    "MONTHLY": "month",
    "YEARLY": "year",
}
_FIXED_STEPS = {frequency: timedelta(**{f"{_UNITS[frequency]}s": 1}) for frequency in list(_UNITS)[:4]}
_NUMBER_RANGES = {
    "INTERVAL": range(1, 10_000),
    "COUNT": range(1, MAX_COUNT + 1),
    "BYSECOND": range(60),
    "BYMINUTE": range(60),
    "BYHOUR": range(24),
    "BYMONTHDAY": range(-31, 32),
    "BYYEARDAY": range(-366, 367),
    "BYWEEKNO": range(-53, 54),
    "BYMONTH": range(1, 13),
    "BYSETPOS": range(-366, 367),
}
_WEEKDAY = "|".join(WEEKDAY_CODES)
_VALUE_PATTERNS = {
    "FREQ": "|".join(_UNITS),
    "UNTIL": r"\d{8}T\d{6}",
    "WKST": _WEEKDAY,
    "BYDAY": rf"(?:(?:[-+]?(?:[1-4]?[1-9]|[1-5]0|5[1-3]))?(?:{_WEEKDAY})(?:,(?=.)|$))+",
    "INTERVAL": r"\d{1,9}",
    "COUNT": r"\d{1,9}",
}
LOCAL_TIME_FORMAT = "%Y%m%dT%H%M%S"


def parse_rule_parts(text: str) -> dict[str, str]:
    """Return the NAME=VALUE parts of an RRULE, unvalidated."""
    parts: dict[str, str] = {}
    for part in text.upper().removeprefix("RRULE:").strip(";").split(";"):
        name, _, value = part.strip().partition("=")
        if name in parts:
            raise ValueError(f"the rule has {name} twice")
        parts[name] = value
    return parts


def _validate_parts(parts: dict[str, str]) -> None:
    for name, value in parts.items():
        if name not in _NUMBER_RANGES and name not in _VALUE_PATTERNS:
            raise ValueError(f"{name!r} is not a part of an RRULE")
        is_valid = bool(re.fullmatch(_VALUE_PATTERNS.get(name, r"[-+]?\d{1,3}(?:,[-+]?\d{1,3})*"), value, re.ASCII))
        if is_valid and name in _NUMBER_RANGES:
            allowed = _NUMBER_RANGES[name]
            numbers = [int(number) for number in value.split(",")]
            is_valid = all(number in allowed and (number or allowed.start == 0) for number in numbers)
        if not is_valid:
            raise ValueError(f"{name}={value} is invalid or not supported")
    if "FREQ" not in parts:
        raise ValueError("the rule has no FREQ")
    if "COUNT" in parts and "UNTIL" in parts:
        raise ValueError("the rule has both COUNT and UNTIL")
    if "BYSETPOS" in parts and parts["FREQ"] in SUBDAILY_FREQUENCIES:
        raise ValueError(f"BYSETPOS is not supported with FREQ={parts['FREQ']}")
    if re.search(r"\d", parts.get("BYDAY", "")) and parts["FREQ"] not in ("MONTHLY", "YEARLY"):
        raise ValueError("a numbered BYDAY needs FREQ=MONTHLY or FREQ=YEARLY")


@dataclass(frozen=True)
class Rule:
    """A rule and its DTSTART. `start` and UNTIL are naive local times."""

    start: datetime
    parts: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse "DTSTART:20270301T090000 RRULE:FREQ=DAILY". Raise ValueError if it is invalid or never occurs."""
        match = re.fullmatch(r"DTSTART:(\d{8}T\d{6})\s+(\S+)", text.strip().upper())
        if match is None:
            raise ValueError(f"{text!r} is not a rule such as 'DTSTART:20270301T090000 RRULE:FREQ=WEEKLY;INTERVAL=2'")
        rule = cls(datetime.fromisoformat(match[1]), parse_rule_parts(match[2]))
        rule.validate()
        return rule

    def validate(self) -> None:
        """Raise ValueError if the rule is invalid or unsupported, or never occurs."""
        _validate_parts(self.parts)
        # dateutil searches until the year 9999, so the test starts in a year shortly before it with the same calendar.
        calendar = (isleap(self.start.year), date(self.start.year, 1, 1).weekday())
        year = next(year for year in range(9940, 9968) if (isleap(year), date(year, 1, 1).weekday()) == calendar)
        unbounded = {name: value for name, value in self.parts.items() if name not in ("COUNT", "UNTIL")}
        if next(_expand(self.start.replace(year=year), unbounded), None) is None:
            raise ValueError("the rule never occurs")

    def dump(self) -> str:
        """Return the rule in the form that `parse` reads."""
        return f"DTSTART:{self.start:{LOCAL_TIME_FORMAT}} RRULE:{_join_parts(self.parts)}"

    def iterate_from(self, earliest: datetime) -> Iterator[datetime]:
        """Yield the occurrences from `earliest` on, without expanding all those before it."""
        start = self.start
        if self.parts["FREQ"] in _FIXED_STEPS and "COUNT" not in self.parts and earliest > start:
            step = _FIXED_STEPS[self.parts["FREQ"]] * int(self.parts.get("INTERVAL", 1))
            start += max(0, (earliest - start) // step - 1) * step
        return (occurrence for occurrence in _expand(start, self.parts) if occurrence >= earliest)

    def describe(self) -> str:
        """Return the rule in words, such as "every 2 weeks on Tue at 19:00, from 5 Jan 2027"."""
        parts = dict(self.parts)
        frequency = parts.pop("FREQ")
        interval = int(parts.pop("INTERVAL", 1))
        phrases = [f"every {_UNITS[frequency]}" if interval == 1 else f"every {interval} {_UNITS[frequency]}s"]
        if "BYDAY" in parts:
            days = ", ".join(_describe_weekday(code) for code in parts.pop("BYDAY").split(","))
            position = parts.pop("BYSETPOS") if re.fullmatch(r"-1|\d", parts.get("BYSETPOS", "")) else None
            phrases.append(f"on the {_describe_position(position)} of {days}" if position else f"on {days}")
        if "BYMONTHDAY" in parts:
            positions = ", ".join(map(_describe_position, parts.pop("BYMONTHDAY").split(",")))
            phrases.append(f"on the {positions} day" if "last" in positions else f"on the {positions}")
        if "BYMONTH" in parts:
            phrases.append("in " + ", ".join(month_abbr[int(month)] for month in parts.pop("BYMONTH").split(",")))
        if frequency not in SUBDAILY_FREQUENCIES:
            hours = parts.pop("BYHOUR", str(self.start.hour)).split(",")
            minutes = parts.pop("BYMINUTE", str(self.start.minute)).split(",")
            phrases.append(
                "at " + ", ".join(f"{int(hour):02}:{int(minute):02}" for hour in hours for minute in minutes)
            )
        bounds = [f"from {self.start.day} {self.start:%b %Y}"]
        if frequency in SUBDAILY_FREQUENCIES:
            bounds[0] += f" {self.start:%H:%M}"
        if "UNTIL" in parts:
            until = datetime.fromisoformat(parts.pop("UNTIL"))
            bounds.append(f"until {until.day} {until:%b %Y}")
        if "COUNT" in parts:
            bounds.append(f"{parts.pop('COUNT')} times")
        if parts:
            phrases.append(f"({_join_parts(parts)})")
        return ", ".join([" ".join(phrases), *bounds])


def _join_parts(parts: dict[str, str]) -> str:
    return ";".join(f"{name}={value}" for name, value in parts.items())


def _expand(start: datetime, parts: dict[str, str]) -> Iterator[datetime]:
    from dateutil.rrule import rrulestr  # Most residents have no such schedule.

    return iter(rrulestr(_join_parts(parts), dtstart=start))


def _describe_position(text: str) -> str:
    number = abs(int(text))
    suffix = "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    if int(text) < 0:
        return "last" if number == 1 else f"{number}{suffix} last"
    return f"{number}{suffix}"


def _describe_weekday(code: str) -> str:
    name = day_abbr[WEEKDAY_CODES.index(code[-2:])]
    return f"the {_describe_position(code[:-2])} {name}" if code[:-2] else name
