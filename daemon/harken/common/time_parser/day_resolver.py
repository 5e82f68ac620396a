"""Turn the date terms of an expression into days."""

from calendar import monthrange
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta

from dateutil.easter import easter
from dateutil.relativedelta import relativedelta

from harken.common.errors import HarkenError
from harken.common.time_parser.terms import (
    CalendarDate,
    CalendarUnit,
    Duration,
    Easter,
    Edge,
    Expression,
    Month,
    NthDay,
    Offset,
    RelativeDay,
    Weekday,
    WeekOf,
    Year,
)

DAY_TERMS = (CalendarDate, CalendarUnit, Easter, Month, NthDay, RelativeDay, Weekday, WeekOf, Year)
_WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "year": 12}
_SEARCH_YEARS = 9  # Enough to reach a 29 February.


class WeekdayMismatchError(HarkenError):
    """A date does not fall on the weekday that is written with it."""


@dataclass(frozen=True)
class DayRange:
    """The days from `first` to `last`, inclusive."""

    first: date
    last: date
    unit: str = "day"  # "range" if both ends were written.
    following: date | None = None  # The day that is meant instead if the time of day on `first` has passed.


def add_calendar_duration[T: date](day: T, duration: Duration) -> T:
    """Add the months, days and workdays of `duration`, but not its seconds. Workdays are Monday to Friday."""
    day += relativedelta(months=duration.months, days=duration.days)
    step = timedelta(days=1 if duration.workdays > 0 else -1)
    for _ in range(abs(duration.workdays)):
        day += step
        while day.weekday() > 4:
            day += step
    return day


def _build_month_range(first: date, month_count: int) -> DayRange:
    unit = {count: unit for unit, count in _MONTHS_PER_UNIT.items()}[month_count]
    return DayRange(first, first + relativedelta(months=month_count, days=-1), unit)


def _get_monday(day: date) -> date:
    return day - timedelta(days=day.weekday())


def _format_day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


@dataclass(frozen=True)
class DayResolver:
    """A date with no year, month or week is the nearest one from `origin`, in `direction` (1 or -1)."""

    today: date
    origin: date
    direction: int

    def resolve_days(self, expression: Expression) -> DayRange | None:
        """Remove the date terms from `expression` and return their days, or None if it has none."""
        week = expression.pop(WeekOf)
        days = self._resolve_date_terms(expression)
        if week is None:
            return days
        if days and days.unit == "day" and week.position is None:
            return DayRange(_get_monday(days.first), _get_monday(days.first) + timedelta(days=6), "week")
        if days and days.unit in _MONTHS_PER_UNIT and week.position:
            is_last = week.position < 0
            first = days.last - timedelta(days=6) if is_last else days.first + timedelta(weeks=week.position - 1)
            return DayRange(first, first + timedelta(days=6), "week")
        raise HarkenError(f"{expression.text!r} does not name one week.", 'Try "the week of 18 january".')

    def _resolve_date_terms(self, expression: Expression) -> DayRange | None:
        period = self._pop_period(expression)
        weekday = expression.pop(Weekday)
        days = self._pop_date(expression, period, weekday)
        if days and weekday:
            self._check_weekday(days.first, weekday)
        if days is None and weekday:
            days = self._resolve_weekday(expression, weekday, period)
        relative_day = expression.pop(RelativeDay) if days or not period else None
        if relative_day:
            day = self.today + timedelta(days=relative_day.days)
            if days and day not in (days.first, days.following):
                raise HarkenError(f"{expression.text!r} names both {_format_day(day)} and {_format_day(days.first)}.")
            return DayRange(day, day)
        if days or not period:
            return days
        edge = expression.pop(Edge)
        if edge is None:
            return period
        day = period.last if edge.is_end else period.first
        friday = period.first + timedelta(days=4)
        if edge.is_end and period.unit == "week" and not friday < self.today <= period.last:
            day = friday
        return DayRange(day, day)

    def _pop_period(self, expression: Expression) -> DayRange | None:
        """Return the week, month, quarter or year that `expression` names."""
        unit = expression.pop(CalendarUnit)
        period = self._resolve_calendar_unit(unit) if unit else None
        if period is None and (year := expression.pop(Year)):
            period = _build_month_range(date(year.number, 1, 1), 12)
        month = expression.pop(Month) if period is None or period.unit == "year" else None
        if month is None:
            return period
        if period and (month.year or month.modifier):
            raise HarkenError(f"{expression.text!r} names two years.")
        year_number = period.first.year if period else month.year or self._infer_year(month)
        return _build_month_range(date(year_number, month.number, 1), month.length)

    def _resolve_calendar_unit(self, unit: CalendarUnit) -> DayRange:
        if unit.unit in _MONTHS_PER_UNIT:
            month_count = _MONTHS_PER_UNIT[unit.unit]
            first = self.today.replace(month=self.today.month - (self.today.month - 1) % month_count, day=1)
            return _build_month_range(first + relativedelta(months=month_count * unit.offset), month_count)
        monday = _get_monday(self.today) + timedelta(weeks=unit.offset)
        first = monday + timedelta(days=5) if unit.unit == "weekend" else monday
        return DayRange(first, monday + timedelta(days=6), unit.unit)

    def _infer_year(self, month: Month) -> int:
        is_earlier = month.number + month.length <= self.origin.month
        is_later = month.number > self.origin.month
        if month.modifier == "next":
            return self.origin.year if is_later else self.origin.year + 1
        if month.modifier == "last":
            return self.origin.year if is_earlier else self.origin.year - 1
        if month.modifier == "this" or not (is_earlier if self.direction > 0 else is_later):
            return self.origin.year
        return self.origin.year + self.direction

    def _pop_date(self, expression: Expression, period: DayRange | None, weekday: Weekday | None) -> DayRange | None:
        """Return the date that `expression` names within `period`."""
        if written := expression.pop(CalendarDate):
            day = self._resolve_date(written, period, weekday)
        elif nth_day := expression.pop(NthDay):
            day = self._resolve_nth_day(nth_day, period, expression.text)
        elif holiday := expression.pop(Easter):
            years = self._list_years(period)
            day = self._find_nearest([easter(year) + timedelta(days=holiday.days) for year in years], period)
        else:
            return None
        if day is None or (period and not period.first <= day <= period.last):
            raise HarkenError(f"{expression.text!r} names a day that does not exist.")
        if written and written.last_day:
            if not day.day < written.last_day <= monthrange(day.year, day.month)[1]:
                raise HarkenError(f"{expression.text!r} is not a range of days in that month.")
            return DayRange(day, day.replace(day=written.last_day), "range")
        if written and not written.month and not period and not weekday and self.direction > 0:
            following = replace(self, origin=day + timedelta(days=1))._resolve_date(written, None, None)
            return DayRange(day, day, following=following)
        return DayRange(day, day)

    def _list_years(self, period: DayRange | None) -> list[int]:
        if period:
            return sorted({period.first.year, period.last.year})
        return [self.origin.year + self.direction * distance for distance in range(_SEARCH_YEARS)]

    def _find_nearest(self, candidates: list[date], period: DayRange | None) -> date | None:
        if period:
            return next((day for day in candidates if period.first <= day <= period.last), None)
        eligible = [day for day in candidates if self.direction * (day - self.origin).days >= 0]
        return min(eligible, key=lambda day: abs(day - self.origin), default=None)

    def _resolve_date(self, written: CalendarDate, period: DayRange | None, weekday: Weekday | None) -> date | None:
        if written.has_unknown_order and written.month:
            day_first = replace(written, has_unknown_order=False)
            month_first = replace(day_first, day=written.month, month=written.day)
            readings = [self._resolve_date(reading, period, None) for reading in (day_first, month_first)]
            days = [day for day in readings if day]
            matching = [day for day in days if weekday is None or day.weekday() == weekday.index]
            if len(matching or days) > 1:
                both = " or ".join(map(_format_day, days))
                raise HarkenError(f"That date could be day first or month first: {both}.", "Name the month.")
            return matching[0] if matching else None
        candidates = []
        for year in [written.year] if written.year else self._list_years(period):
            for month in [written.month] if written.month is not None else range(1, 13):
                with suppress(ValueError):
                    candidates.append(date(year, month, written.day))
        if written.year:
            return candidates[0] if candidates else None
        return self._find_nearest(candidates, period)

    def _resolve_nth_day(self, nth_day: NthDay, period: DayRange | None, text: str) -> date | None:
        if period is None:
            raise HarkenError(f"{text!r} names no month.", 'Try "the first monday of next month".')
        days = (period.first + timedelta(days=index) for index in range((period.last - period.first).days + 1))
        matching = [day for day in days if day.weekday() in nth_day.weekdays]
        if nth_day.position > len(matching) or not matching:
            return None
        return matching[nth_day.position - 1 if nth_day.position > 0 else -1]

    def _check_weekday(self, day: date, weekday: Weekday) -> None:
        if day.weekday() != weekday.index:
            actual = _WEEKDAY_NAMES[day.weekday()]
            written = _WEEKDAY_NAMES[weekday.index]
            raise WeekdayMismatchError(f"{_format_day(day)} is a {actual}, not a {written}.", "Correct one of the two.")

    def _resolve_weekday(self, expression: Expression, weekday: Weekday, period: DayRange | None) -> DayRange:
        """ "Next friday" is in next week, and "last friday" is the latest one before today."""
        offset = expression.peek(Offset)
        in_week = timedelta(days=weekday.index)
        if period:
            day = _get_monday(period.first) + in_week
            if weekday.modifier or not period.unit.startswith("week") or day < period.first:
                raise HarkenError(f"{expression.text!r} does not name one day.", "Give the date.")
        elif offset and not offset.duration.seconds and not weekday.modifier:
            expression.pop(Offset)
            target = add_calendar_duration(self.today, offset.duration)
            if offset.duration.days % 7 or offset.duration.months or offset.duration.workdays:
                self._check_weekday(target, weekday)
            day = _get_monday(target) + in_week
        elif weekday.modifier == "next":
            day = _get_monday(self.today) + timedelta(weeks=1) + in_week
        elif weekday.modifier == "last":
            day = self.today - timedelta(days=(self.today.weekday() - weekday.index) % 7 or 7)
        elif weekday.modifier == "coming":
            day = self.today + timedelta(days=(weekday.index - self.today.weekday()) % 7 or 7)
        else:
            distance = self.direction * (weekday.index - self.origin.weekday()) % 7
            day = self.origin + timedelta(days=self.direction * distance)
            if self.direction > 0 and not weekday.modifier:
                return DayRange(day, day, following=day + timedelta(weeks=1))
        return DayRange(day, day)
