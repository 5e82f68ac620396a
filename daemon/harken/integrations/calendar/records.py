"""Parse the properties of one VEVENT."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from icalendar import vDuration
from icalendar.parser import Contentline, Parameters, unescape_backslash

from harken.common.text import truncate_line
from harken.integrations.calendar.components import Component
from harken.integrations.calendar.ical import DateOrDateTime, Event, Owner, format_date_time, normalize_address
from harken.integrations.calendar.time_zones import ZoneResolver

MAX_LINE_CHARACTERS = 500
MAX_NOTES_CHARACTERS = 4000
NO_TITLE = "(no title)"

_DATE_TIME = re.compile(r"\d{4}-?\d\d-?\d\d(?P<time>T\d\d:?\d\d(:?\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?")
# Outlook's zone names contain colons and commas, and some producers do not quote them.
_TZID = re.compile(r';\s*TZID\s*=\s*("[^"]*"|.*?)\s*(?=;\s*[A-Z-]+=|$)', re.IGNORECASE)
_VALUE_SEPARATOR = re.compile(r":\s*(?=\d{4}-?\d\d-?\d\d|$)")


def split_line(line: str) -> tuple[str, Parameters, str]:
    """Return the name, the parameters and the escaped value of `line`. Raise ValueError if it is invalid."""
    return Contentline(line).raw_parts()  # type: ignore[no-untyped-call]


def split_time_line(line: str) -> tuple[str, str]:
    """Return the TZID and the value of the content line of a date or time property."""
    separator = _VALUE_SEPARATOR.search(line) or re.search(":", line)
    if separator is None:
        return "", ""
    tzid = _TZID.search(line[: separator.start()])
    return tzid[1].strip('"') if tzid else "", line[separator.end() :].strip().upper()


def parse_date_time(value: str) -> DateOrDateTime:
    """Parse a DATE or DATE-TIME `value`. Raise ValueError if it is invalid."""
    if match := _DATE_TIME.fullmatch(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value) if match["time"] else date.fromisoformat(value)
    raise ValueError(f"{value!r:.40} is not a valid date or time")


def get_text(component: Component, name: str) -> str:
    """Return the unescaped value of the property `name`, or an empty string."""
    line = component.get_line(name)
    if not line:
        return ""
    try:
        return str(unescape_backslash(split_line(line)[2])).strip()
    except ValueError:  # Only its parameters can be invalid.
        return component.get_raw_value(name)


@dataclass(frozen=True)
class Participant:
    """An ORGANIZER or ATTENDEE property. `status` is its PARTSTAT in upper case."""

    line: str
    addresses: tuple[str, ...]  # The first is the one to display.
    status: str

    def is_owner(self, owner: Owner) -> bool:
        """Return whether any address of this participant belongs to `owner`."""
        return not owner.addresses.isdisjoint(self.addresses)


@dataclass
class Record:
    """A VEVENT, with the context that its values depend on. Its methods append to `defects`."""

    component: Component
    zones: ZoneResolver
    owner: Owner
    unknown_zone: str = ""
    defects: list[str] = field(default_factory=list)

    @property
    def is_override(self) -> bool:
        """Whether this record has a RECURRENCE-ID, and so replaces an occurrence of a series."""
        return bool(split_time_line(self.component.get_line("RECURRENCE-ID"))[1])

    @property
    def is_recurring(self) -> bool:
        """Whether this record has an RRULE or an RDATE."""
        return any(self.component.get_raw_value(name) for name in ("RRULE", "RDATE"))

    @property
    def has_future_range(self) -> bool:
        """Whether this override also applies to all later occurrences."""
        return "THISANDFUTURE" in self.component.get_line("RECURRENCE-ID").upper()

    @property
    def sequence(self) -> int:
        """The SEQUENCE number, or 0 if it is missing or invalid."""
        value = self.component.get_raw_value("SEQUENCE")
        return int(value) if re.fullmatch("[0-9]{1,9}", value) else 0

    @property
    def label(self) -> str:
        """The title and the start as written, which identify the event in a warning."""
        title = get_text(self.component, "SUMMARY") or get_text(self.component, "UID") or NO_TITLE
        start = split_time_line(self.component.get_line("DTSTART"))[1]
        return f"“{truncate_line(title, 60)}”" + (f" ({truncate_line(start, 20)})" if start else "")

    def parse_span(self) -> tuple[DateOrDateTime, DateOrDateTime]:
        """Return the start and the exclusive end. Raise ValueError if the start is missing or invalid."""
        if self.component.is_truncated:
            raise ValueError("the data ends inside it")
        lines = self.component.lines.get("DTSTART") or self.component.lines.get("RECURRENCE-ID", [])
        if len(set(lines)) != 1:
            raise ValueError(f"it has {len(lines)} DTSTART lines")
        start = self._parse_time_line(lines[0])
        is_timed = isinstance(start, datetime)
        try:
            end = self._parse_end(start)
        except (ValueError, OverflowError) as error:
            self.defects.append(f"its end is unknown: {error}")
            end = start
        is_marked_all_day = self.component.get_raw_value("X-MICROSOFT-CDO-ALLDAYEVENT").upper() == "TRUE"
        if is_timed and not is_marked_all_day:
            return start, end
        self.unknown_zone = ""
        first_day = _round_to_date(start)
        return first_day, max(_round_to_date(end), first_day + timedelta(days=1))

    def _parse_end(self, start: DateOrDateTime) -> DateOrDateTime:
        end_line = self.component.get_line("DTEND")
        duration = self.component.get_raw_value("DURATION").upper()
        zone = start.tzinfo if isinstance(start, datetime) else None
        end = start
        if split_time_line(end_line)[1]:
            end = self._parse_time_line(end_line, zone)
        elif duration:
            end = _add_duration(start, duration)
        if zone and not isinstance(end, datetime):
            end = datetime.combine(end, time.min, zone)
        elif not zone and isinstance(end, datetime):
            end = end.date() if end.time() == time.min else end.date() + timedelta(days=1)
        if format_date_time(end) < format_date_time(start):
            raise ValueError(f"{format_date_time(end)} is before the start")
        return end

    def _parse_time_line(self, line: str, floating_zone: tzinfo | None = None) -> DateOrDateTime:
        tzid, value = split_time_line(line)
        return self._attach_zone(parse_date_time(value), tzid, floating_zone)

    def _attach_zone(self, timestamp: DateOrDateTime, tzid: str, floating_zone: tzinfo | None) -> DateOrDateTime:
        """Attach the zone of `timestamp`. For an unknown one, set `unknown_zone` and attach UTC as a placeholder."""
        if not isinstance(timestamp, datetime):
            return timestamp
        default_tzid = self.zones.default_tzid
        if timestamp.tzinfo:
            # With X-WR-TIMEZONE, a series that is written in UTC follows that zone's daylight saving.
            default_zone = self.zones.resolve_tzid(default_tzid) if default_tzid else None
            return timestamp.astimezone(default_zone) if default_zone else timestamp
        if not tzid and (floating_zone or not default_tzid):
            return timestamp.replace(tzinfo=floating_zone or ZoneInfo(self.owner.zone))
        zone = self.zones.resolve_tzid(tzid or default_tzid)
        if zone is None:
            self.unknown_zone = truncate_line(tzid or default_tzid, 80)
        return timestamp.replace(tzinfo=zone or UTC)

    def parse_occurrence_start(self, tzid: str, value: str, series_start: DateOrDateTime) -> DateOrDateTime:
        """Parse a RECURRENCE-ID, RDATE or EXDATE `value` into the type of `series_start`."""
        timestamp = parse_date_time(value)
        if not isinstance(series_start, datetime):
            return _round_to_date(timestamp)
        if not isinstance(timestamp, datetime):
            return datetime.combine(timestamp, series_start.timetz())
        return self._attach_zone(timestamp, tzid, series_start.tzinfo)

    def parse_recurrence_id(self, series_start: DateOrDateTime) -> DateOrDateTime:
        """Parse the RECURRENCE-ID into the type of `series_start`. Raise ValueError if it is invalid."""
        tzid, value = split_time_line(self.component.get_line("RECURRENCE-ID"))
        return self.parse_occurrence_start(tzid, value, series_start)

    def iterate_dates(
        self, name: str, series_start: DateOrDateTime
    ) -> Iterator[DateOrDateTime | tuple[DateOrDateTime, DateOrDateTime]]:
        """Yield the valid values of the RDATE or EXDATE properties. A PERIOD is a tuple of its start and end."""
        for line in self.component.lines.get(name, []):
            tzid, values = split_time_line(line)
            for value in filter(None, map(str.strip, values.split(","))):
                start_value, _, end_value = value.partition("/")
                try:
                    start = self.parse_occurrence_start(tzid, start_value, series_start)
                    if name == "EXDATE" and not isinstance(parse_date_time(start_value), datetime):
                        yield parse_date_time(start_value)  # This excludes the whole day.
                    elif name == "EXDATE" or not end_value:
                        yield start
                    elif "P" in end_value:
                        yield start, _add_duration(start, end_value)
                    else:
                        yield start, self.parse_occurrence_start(tzid, end_value, series_start)
                except ValueError as error:
                    self.defects.append(f"an {name} is ignored: {error}")

    def list_participants(self, name: str) -> list[Participant]:
        """Return the valid ORGANIZER or ATTENDEE properties."""
        participants = []
        for line in self.component.lines.get(name, []):
            try:
                _, parameters, value = split_line(line)
            except ValueError:
                self.defects.append(f"the invalid line {truncate_line(line, 60)!r} is ignored")
                continue
            # iCloud identifies its users by a principal path, with the address in EMAIL.
            addresses = [normalize_address(str(uri)) for uri in (value, parameters.get("EMAIL", "")) if uri]
            addresses.sort(key=lambda address: "@" not in address)
            if addresses:
                participants.append(Participant(line, tuple(addresses), str(parameters.get("PARTSTAT", "")).upper()))
        return participants

    def build_event(
        self, start: DateOrDateTime, end: DateOrDateTime, recurrence_id: DateOrDateTime | None = None
    ) -> Event:
        """Return the occurrence of this record that lasts from `start` to `end`."""
        attendees = self.list_participants("ATTENDEE")
        own_statuses = [attendee.status for attendee in attendees if attendee.is_owner(self.owner)]
        organizers = self.list_participants("ORGANIZER") if attendees else []
        other_organizers = [organizer.addresses[0] for organizer in organizers if not organizer.is_owner(self.owner)]
        return Event(
            get_text(self.component, "UID"),
            get_text(self.component, "SUMMARY")[:MAX_LINE_CHARACTERS] or NO_TITLE,
            self._convert_to_owner_zone(start),
            self._convert_to_owner_zone(end),
            location=get_text(self.component, "LOCATION")[:MAX_LINE_CHARACTERS],
            notes=get_text(self.component, "DESCRIPTION")[:MAX_NOTES_CHARACTERS],
            guests=tuple(attendee.addresses[0] for attendee in attendees),
            occurrence=format_date_time(recurrence_id) if recurrence_id else "",
            organizer=next(iter(other_organizers), ""),
            is_invited=bool(own_statuses),
            is_declined=set(own_statuses) == {"DECLINED"},
            is_cancelled=get_text(self.component, "STATUS").upper() in ("CANCELLED", "CANCELED"),
            unknown_zone=self.unknown_zone,
        )

    def _convert_to_owner_zone(self, timestamp: DateOrDateTime) -> DateOrDateTime:
        if not isinstance(timestamp, datetime):
            return timestamp
        if self.unknown_zone:
            return timestamp.replace(tzinfo=None)
        return timestamp.astimezone(ZoneInfo(self.owner.zone))


def _add_duration(start: DateOrDateTime, value: str) -> DateOrDateTime:
    """Add the DURATION `value`. Its days are calendar days and its hours are exact (RFC 5545, section 3.3.6)."""
    day_value, _, time_value = value.partition("T")
    duration = _parse_duration(value)
    if not isinstance(start, datetime) or not time_value:
        return start + duration
    days = timedelta() if day_value.endswith("P") else _parse_duration(day_value)
    return ((start + days).astimezone(UTC) + duration - days).astimezone(start.tzinfo)


def _parse_duration(value: str) -> timedelta:
    duration: timedelta = vDuration.from_ical(value)  # type: ignore[no-untyped-call]
    return duration


def _round_to_date(timestamp: DateOrDateTime) -> date:
    """Return the day whose midnight `timestamp` stands for. A producer may have converted that midnight to UTC."""
    if not isinstance(timestamp, datetime):
        return timestamp
    return (timestamp + timedelta(hours=13)).date() if timestamp.tzinfo is UTC else timestamp.date()
