"""Parse the days, months, seasons and years that a query mentions."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

DateRange = tuple[float, float]

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = rf"(?P<month>{'|'.join([*_MONTHS, 'sept', *(month[:3] for month in _MONTHS)])})\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?(?!\w)"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?(?!\d)",
        rf"(?:{_YEAR}年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?:in|of|during|since|last|this|early|late|mid)[ -]{_MONTH}",
        rf"(?<!\d){_YEAR}",
    )
]
_SEASON = re.compile(rf"\b(?P<season>spring|summer|fall|autumn|winter),? (?:of )?{_YEAR}")
_SEASON_START_MONTHS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}
# Values are the days before today of the start and of the end.
_RELATIVE_RANGES = {
    r"\btoday\b|\bthis morning\b|今天|今日": (0, -1),
    r"\byesterday\b|\blast night\b|昨天|昨日": (1, 0),
    r"\bthis week\b|这周|本周|今週": (7, -1),
    r"\blast week\b|上周|先週": (14, 1),
    r"\blast month\b|上个月|先月": (62, 1),
}
_CANDIDATE_YEAR_COUNT = 5  # A date without a year matches in this many years, up to the current one.


def parse_date_ranges(query: str, now: datetime) -> list[DateRange]:
    """Return up to 20 (start, end) Unix time ranges for the dates in `query`, in the time zone of `now`.

    A relative expression such as "yesterday" counts only if `query` has no other date.
    """
    text = " ".join(query.lower().split())
    ranges = []
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    for match in _SEASON.finditer(text):
        start = today.replace(int(match["year"]), _SEASON_START_MONTHS[match["season"]], 1)
        ranges.append((start, start + timedelta(92)))
    text = _SEASON.sub(" ", text)
    for pattern in _DATE_PATTERNS:
        for match in pattern.finditer(text):
            ranges += _resolve_date(match.groupdict(), today)
        text = pattern.sub(" ", text)
    relative_ranges = dict(_RELATIVE_RANGES)
    for weekday, name in enumerate(_WEEKDAYS):
        days_ago = (today.weekday() - weekday) % 7 or 7
        relative_ranges[rf"\b(?:on|last) {name}\b"] = (days_ago, days_ago - 1)
    for expression, (start_days_ago, end_days_ago) in relative_ranges.items():
        if not ranges and re.search(expression, text):
            ranges.append((today - timedelta(start_days_ago), today - timedelta(end_days_ago)))
    return [(start.timestamp(), end.timestamp()) for start, end in ranges[:20]]


def _resolve_date(groups: dict[str, str | None], today: datetime) -> list[tuple[datetime, datetime]]:
    """Return the range of the day, month or year in the regex `groups`, once for each year that it may mean."""
    year = groups.get("year")
    month = groups.get("month")
    day = groups.get("day")
    if not month:
        month_number = 1
    elif month.isdigit():
        month_number = int(month)
    else:
        month_number = [name[:3] for name in _MONTHS].index(month[:3]) + 1
    ranges = []
    for candidate_year in [int(year)] if year else range(today.year, today.year - _CANDIDATE_YEAR_COUNT, -1):
        with suppress(ValueError):  # The date does not exist.
            start = today.replace(candidate_year, month_number, int(day or 1))
            end = start + timedelta(1) if day else (start + timedelta(31 if month else 366)).replace(day=1)
            ranges.append((start, end))
    return ranges
