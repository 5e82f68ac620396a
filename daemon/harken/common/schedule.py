"""Compute and format the due times of schedules. `time_parser` parses schedules from text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import count, islice, takewhile
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim

from harken.common.rrule import Rule

SECONDS_PER_DAY = 86400
DEFAULT_HOUR = 9  # The hour for a date that has no time of day.
DEFAULT_DEADLINE_HOUR = 18  # The same for a deadline, so that "by Friday" includes that working day.
MAX_OCCURRENCE_COUNT = 1000  # The limit when counting missed occurrences of `cron` or `rrule`.

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": SECONDS_PER_DAY}


def format_duration(seconds: float) -> str:
    """Return `seconds` in its largest unit and the next smaller one, such as `3d 4h`."""
    remaining_seconds = round(seconds)
    parts: list[str] = []
    for unit in "dhms":
        amount, remaining_seconds = divmod(remaining_seconds, _UNIT_SECONDS[unit])
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(parts[:2]).strip() or "0s"


def normalize_zone_name(name: str) -> str:
    """Return the IANA name of the time zone `name`, ignoring case. Raise ValueError if there is none."""
    requested_name = name.strip().replace(" ", "_")
    try:
        return ZoneInfo(requested_name).key
    except KeyError, ValueError, OSError:
        for zone_name in available_timezones():
            if zone_name.lower() == requested_name.lower():
                return zone_name
    raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin")


@lru_cache(1024)
def _describe_cron(cron: str) -> str:
    description = CronSim(cron, datetime.now(ZoneInfo("UTC"))).explain()
    return description[0].lower() + description[1:]


_parse_rule = lru_cache(1024)(Rule.parse)


def _filter_increasing(timestamps: Iterator[float], previous: float) -> Iterator[float]:
    for timestamp in timestamps:
        if timestamp > previous:
            previous = timestamp
            yield timestamp


def format_timestamp(timestamp: float, zone: str) -> str:
    """Return `timestamp` as a local time in `zone`, such as `Mon 1 Mar 2027 09:00`."""
    local = datetime.fromtimestamp(timestamp, ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%b %Y %H:%M}"


@dataclass(frozen=True)
class Schedule:
    """Due times: once at `start`, at intervals of `every` seconds from `start`, by `cron`, or by `rrule`.

    `rrule` is the output of `Rule.dump`. RPC handlers validate their parameters against this class, so its field names
    are public keys.
    """

    zone: str
    start: float = 0
    every: float | None = None
    cron: str | None = None
    rrule: str | None = None
    has_explicit_zone: bool = False  # `zone` was named, so a routine keeps it when the owner's zone changes.

    @property
    def is_recurring(self) -> bool:
        """Whether the schedule has an interval, a cron expression or a recurrence rule."""
        return bool(self.every or self.cron or self.rrule)

    def serialize(self) -> dict[str, str | float | None]:
        """Return the JSON object for the store and for RPC. Its keys must not change."""
        return {
            "zone": self.zone,
            "start": self.start,
            "every": self.every,
            "cron": self.cron,
            "rrule": self.rrule,
            "has_explicit_zone": self.has_explicit_zone,
        }

    def dump(self) -> str:
        """Return the stored form."""
        return json.dumps(self.serialize())

    @classmethod
    def load(cls, text: str) -> Self:
        """Return the schedule that `dump` wrote. Earlier versions wrote fewer keys."""
        data = json.loads(text)
        return cls(
            zone=data["zone"],
            start=data.get("start", 0),
            every=data.get("every"),
            cron=data.get("cron"),
            rrule=data.get("rrule"),
            has_explicit_zone=data.get("has_explicit_zone", False),
        )

    def find_next_due(self, timestamp: float) -> float | None:
        """Return the first due time later than `timestamp`, or None if there is none."""
        if self.cron or self.rrule:
            return next(self._iterate_after(timestamp), None)
        if self.every:
            return self._compute_occurrence(self._count_occurrences_until(timestamp))
        return self.start if self.start > timestamp else None

    def find_elapsed_occurrences(self, due: float, now: float) -> tuple[float, int]:
        """Return the last due time up to `now`, and the number of due times from `due` to `now` inclusive.

        `due` must be a due time no later than `now`. For `cron` and `rrule`, the count stops at MAX_OCCURRENCE_COUNT.
        """
        if self.every:
            elapsed_count = self._count_occurrences_until(now)
            return self._compute_occurrence(elapsed_count - 1), elapsed_count - self._count_occurrences_until(due) + 1
        if not self.is_recurring:
            return due, 1
        times = [due, *islice(takewhile(lambda time: time <= now, self._iterate_after(due)), MAX_OCCURRENCE_COUNT - 1)]
        if len(times) < MAX_OCCURRENCE_COUNT:
            return times[-1], len(times)
        if not self.cron:
            # A rule cannot be iterated backwards, so search ever longer windows before `now`.
            for window in (60 * 4**exponent for exponent in count()):
                if recent := list(takewhile(lambda time: time <= now, self._iterate_after(now - window))):
                    return recent[-1], MAX_OCCURRENCE_COUNT
        assert self.cron
        reversed_times = CronSim(self.cron, datetime.fromtimestamp(int(now) + 1, ZoneInfo(self.zone)), reverse=True)
        return next(time.timestamp() for time in reversed_times if time.timestamp() <= now), MAX_OCCURRENCE_COUNT

    def __str__(self) -> str:
        zone_suffix = f" ({self.zone})" if self.has_explicit_zone else ""
        if self.cron:
            return _describe_cron(self.cron) + zone_suffix
        if self.rrule:
            return _parse_rule(self.rrule).describe() + zone_suffix
        return f"every {format_duration(self.every)}" if self.every else format_timestamp(self.start, self.zone)

    def describe_deadline(self) -> str:
        """Return the schedule as the words that follow "by", such as "08:00 every day"."""
        text = str(self)
        return text.removeprefix("at ") if self.cron else text  # cronsim's explanation starts with "at".

    def _iterate_after(self, timestamp: float) -> Iterator[float]:
        """Yield the due times of `cron` or `rrule` that are later than `timestamp`."""
        if self.rrule:
            zone = ZoneInfo(self.zone)
            # A local time that a clock change skips maps to a later instant, so the search starts before `timestamp`.
            earliest = datetime.fromtimestamp(timestamp, zone).replace(tzinfo=None) - timedelta(hours=2)
            occurrences = _parse_rule(self.rrule).iterate_from(earliest)
            return _filter_increasing((local.replace(tzinfo=zone).timestamp() for local in occurrences), timestamp)
        # During the hour that repeats when daylight saving time ends, cronsim can return a past time.
        times = CronSim(self.cron or "", datetime.fromtimestamp(timestamp, ZoneInfo(self.zone)))
        return (time.timestamp() for time in times if time.timestamp() > timestamp)

    def _compute_occurrence(self, index: int) -> float:
        """Return the due time at `index` of an interval schedule.

        An interval of whole days preserves the wall-clock time. Any other interval preserves the elapsed time.
        """
        every = self.every or 0
        if every % SECONDS_PER_DAY or index == 0:
            return self.start + index * every
        return (datetime.fromtimestamp(self.start, ZoneInfo(self.zone)) + timedelta(seconds=index * every)).timestamp()

    def _count_occurrences_until(self, timestamp: float) -> int:
        """Return the number of due times of an interval schedule at or before `timestamp`."""
        index = max(0, int((timestamp - self.start) // (self.every or 1)) - 1)
        while self._compute_occurrence(index) <= timestamp:
            index += 1
        return index
