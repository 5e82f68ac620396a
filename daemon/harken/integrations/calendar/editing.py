"""Create and change iCalendar data. Properties that a change does not concern, such as alarms, stay as written."""

import copy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from icalendar import vText
from icalendar.parser import Contentline

from harken.common.errors import HarkenError
from harken.integrations.calendar.components import Component, split_calendars
from harken.integrations.calendar.ical import DateOrDateTime, Event, Owner, convert_to_zone, format_date_time
from harken.integrations.calendar.occurrences import group_records
from harken.integrations.calendar.records import Record, get_text, parse_date_time, split_line, split_time_line
from harken.integrations.calendar.series import expand_records


@dataclass(frozen=True)
class Edit:
    """The iCalendar data after a change, and the data that reverses the change."""

    data: str
    undo_data: str  # Writing this reverses the edit.


def build_event_data(event: Event, organizer: str) -> str:
    """Return a VCALENDAR that holds `event`. Its times are in UTC, because Yahoo loses events that have a TZID."""
    component = Component("VEVENT")
    texts = {"UID": event.uid, "SUMMARY": event.title, "LOCATION": event.location, "DESCRIPTION": event.notes}
    for name, text in texts.items():
        if text:
            _set_text(component, name, text)
    component.lines["DTSTART"] = [_format_time_line("DTSTART", event.start)]
    component.lines["DTEND"] = [_format_time_line("DTEND", event.end)]
    _set_timestamp(component)
    if event.guests:
        component.lines["ORGANIZER"] = [f"ORGANIZER:mailto:{organizer}"]
        component.lines["ATTENDEE"] = [
            f"ATTENDEE;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:mailto:{guest}" for guest in event.guests
        ]
    lines = {"VERSION": ["VERSION:2.0"], "PRODID": ["PRODID:-//Harken//EN"]}
    return _dump_calendars([Component("VCALENDAR", lines, [component])])


def find_event(data: str, uid: str, occurrence: str, owner: Owner) -> Event:
    """Return the event with `uid`, or that `occurrence` of its series. Raise HarkenError if there is none."""
    return _find_record(split_calendars(data), uid, occurrence, owner)[1]


def edit_event(data: str, changed: Event, owner: Owner) -> Edit:
    """Apply the fields in which `changed` differs from the stored event with its UID and occurrence."""
    calendars = split_calendars(data)
    record, stored = _find_record(calendars, changed.uid, changed.occurrence, owner)
    component = record.component
    if stored.occurrence and not record.is_override:
        component = _add_override(calendars, record, stored)
    _set_timestamp(component)
    if changed.is_declined and not stored.is_declined:
        # A server replies to the organiser only for a PARTSTAT that changes, so an undo must keep the override.
        undo_data = _dump_calendars(calendars)
        _decline_invitation(component, record)
        return Edit(_dump_calendars(calendars), undo_data)
    for name, stored_text, text in (
        ("SUMMARY", stored.title, changed.title),
        ("LOCATION", stored.location, changed.location),
        ("DESCRIPTION", stored.notes, changed.notes),
    ):
        if text != stored_text:
            _set_text(component, name, text)
    if not _has_same_times(stored, changed):
        _set_span(component, changed.start, changed.end, record)
        component.lines.pop("X-MICROSOFT-CDO-ALLDAYEVENT", None)
    if changed.is_cancelled:
        _set_text(component, "STATUS", "CANCELLED")
    _set_text(component, "SEQUENCE", str(record.sequence + 1))
    return Edit(_dump_calendars(calendars), data)


def is_same_event(first: Event, second: Event) -> bool:
    """Return whether `first` and `second` are equal, with their times compared in UTC."""
    return _has_same_times(first, second) and first == replace(second, start=first.start, end=first.end)


def _has_same_times(first: Event, second: Event) -> bool:
    """Compare in UTC. Python ignores `fold` within one zone, and never equates an ambiguous time across zones."""
    has_same_start = format_date_time(first.start) == format_date_time(second.start)
    return has_same_start and format_date_time(first.end) == format_date_time(second.end)


def build_undo_data(undo_data: str, current_data: str) -> str:
    """Return `undo_data` with each SEQUENCE above that in `current_data`, since guests ignore older revisions."""
    calendars = split_calendars(undo_data)
    owner = Owner("UTC")
    current_records = [record for group in group_records(split_calendars(current_data), owner) for record in group]
    sequences = {record.component.get_line("RECURRENCE-ID"): record.sequence for record in current_records}
    for group in group_records(calendars, owner):
        for record in group:
            current_sequence = sequences.get(record.component.get_line("RECURRENCE-ID"), 0)
            if current_sequence > record.sequence:
                _set_text(record.component, "SEQUENCE", str(current_sequence + 1))
                _set_timestamp(record.component)
    return _dump_calendars(calendars)


def _find_record(calendars: list[Component], uid: str, occurrence: str, owner: Owner) -> tuple[Record, Event]:
    if any(calendar.is_truncated for calendar in calendars):
        raise HarkenError("The event's data is truncated, so it cannot be changed.")
    groups = [group for group in group_records(calendars, owner) if get_text(group[0].component, "UID") == uid]
    for records in groups:
        if not occurrence and (records[0].is_recurring or records[0].is_override):
            raise HarkenError("That is a series.", "Give the id of one of its events, as list_events shows it.")
        if any(record.has_future_range for record in records):
            raise HarkenError("That series has a RANGE=THISANDFUTURE change.", "Change it in a calendar app.")
        # An override may have moved the occurrence to any other day.
        values = [occurrence, *(split_time_line(record.component.get_line("DTSTART"))[1] for record in records)]
        for value in filter(None, values):
            try:
                center = convert_to_zone(parse_date_time(value), owner.zone)
            except ValueError:
                continue
            for record, event in expand_records(records, center - timedelta(days=2), center + timedelta(days=2)):
                if event.occurrence == occurrence:
                    return record, event
    raise HarkenError("There is no such event any more.", "See list_events.")


def _add_override(calendars: list[Component], master: Record, event: Event) -> Component:
    """Add and return a component for the occurrence `event` of `master`."""
    override = copy.deepcopy(master.component)
    for name in ("RRULE", "RDATE", "EXDATE", "EXRULE"):
        override.lines.pop(name, None)
    _set_span(override, event.start, event.end, master)
    override.lines["RECURRENCE-ID"] = ["RECURRENCE-ID" + override.get_line("DTSTART")[len("DTSTART") :]]
    next(calendar for calendar in calendars if master.component in calendar.children).children.append(override)
    return override


def _decline_invitation(component: Component, record: Record) -> None:
    """Set the owner's PARTSTAT. An attendee must not change SEQUENCE or STATUS (RFC 6638, section 3.2.2.1)."""
    lines = component.lines["ATTENDEE"]
    for attendee in record.list_participants("ATTENDEE"):
        if attendee.is_owner(record.owner):
            name, parameters, value = split_line(attendee.line)
            parameters["PARTSTAT"] = "DECLINED"
            parameters.pop("RSVP", None)
            lines[lines.index(attendee.line)] = f"{name};{parameters.to_ical().decode()}:{value}"


def _set_span(component: Component, start: DateOrDateTime, end: DateOrDateTime, record: Record) -> None:
    """Write `start` and `end` in the zone that the DTSTART of `record` is written in."""
    tzid, value = split_time_line(record.component.get_line("DTSTART"))
    is_local = "T" in value and not value.endswith("Z")
    zone = record.zones.resolve_tzid(tzid or record.zones.default_tzid or record.owner.zone) if is_local else None
    component.lines.pop("DURATION", None)
    for name, timestamp in (("DTSTART", start), ("DTEND", end)):
        if zone and isinstance(timestamp, datetime) and timestamp.tzinfo and not timestamp.astimezone(zone).fold:
            timestamp = timestamp.astimezone(zone).replace(tzinfo=None)
        component.lines[name] = [_format_time_line(name, timestamp, tzid)]


def _format_time_line(name: str, timestamp: DateOrDateTime, tzid: str = "") -> str:
    if not isinstance(timestamp, datetime):
        return f"{name};VALUE=DATE:{format_date_time(timestamp)}"
    if timestamp.tzinfo or not tzid:
        return f"{name}:{format_date_time(timestamp)}"
    quoted_tzid = f'"{tzid}"' if set(tzid) & set(":;,") else tzid
    return f"{name};TZID={quoted_tzid}:{format_date_time(timestamp)}"


def _set_text(component: Component, name: str, text: str) -> None:
    component.lines[name] = [f"{name}:{vText(text).to_ical().decode()}"]


def _set_timestamp(component: Component) -> None:
    component.lines["DTSTAMP"] = [_format_time_line("DTSTAMP", datetime.now(UTC))]


def _dump_calendars(calendars: list[Component]) -> str:
    lines = [line for calendar in calendars for line in calendar.dump_lines()]
    folded_lines = [Contentline(line).to_ical().decode() for line in lines]  # type: ignore[no-untyped-call]
    return "\r\n".join([*folded_lines, ""])
