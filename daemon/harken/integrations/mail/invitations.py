"""Describe the events of a text/calendar part, as a mail program does above an invitation."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from icalendar import Calendar

MAX_EVENTS = 20

_HEADINGS = {
    "REQUEST": "Invitation",
    "CANCEL": "Cancelled event",
    "REPLY": "Answer to an invitation",
    "COUNTER": "Proposed change to an invitation",
}
_LABELS = {
    "RRULE": "Repeats",
    "RDATE": "Also on",
    "EXDATE": "Except on",
    "LOCATION": "Location",
    "STATUS": "Status",
    "ORGANIZER": "Organizer",
    "ATTENDEE": "Attendees",
    "URL": "Link",
    "X-GOOGLE-CONFERENCE": "Meeting link",
    "X-MICROSOFT-SKYPETEAMSMEETINGURL": "Meeting link",
    "COMMENT": "Comment",
}


@dataclass(frozen=True)
class Event:
    """The formatted properties of an event, and its description."""

    details: str
    description: str  # Most invitations repeat it as the body of the mail.


def describe_events(calendar_text: str) -> list[Event]:
    """Return the events and tasks in `calendar_text`. Raise ValueError if it is not iCalendar."""
    events = []
    for calendar in Calendar.from_ical(calendar_text, multiple=True):
        heading = _HEADINGS.get(str(calendar.get("METHOD", "")).upper(), "Event")
        components = [*calendar.walk("VEVENT"), *calendar.walk("VTODO")]
        events += [_describe_event(component, heading) for component in components]
    return events


def _describe_event(component: Any, heading: str) -> Event:
    lines = [f"{heading}: {component.get('SUMMARY', '(no title)')}"]
    for name, label in (("DTSTART", "Start"), ("DTEND", "End"), ("DUE", "Due"), ("RECURRENCE-ID", "Occurrence")):
        lines += [f"{label}: {_format_time(name, value)}" for value in _list_values(component, name)]
    lines += [f"Duration: {value.dt}" for value in _list_values(component, "DURATION")]
    for name, label in _LABELS.items():
        if text := ", ".join(_format_value(name, value) for value in _list_values(component, name)):
            lines.append(f"{label}: {text}")
    return Event("\n".join(lines), str(component.get("DESCRIPTION", "")).strip())


def _list_values(component: Any, name: str) -> list[Any]:
    values = component.get(name, [])
    return values if isinstance(values, list) else [values]


def _format_time(name: str, value: Any) -> str:
    try:
        timestamp: date = value.dt
    except ValueError:
        return f"{value} (not a valid time)"
    if not isinstance(timestamp, datetime):
        last_day = timestamp - timedelta(days=1) if name == "DTEND" else timestamp  # An end date is exclusive.
        return f"{last_day:%a %Y-%m-%d}, all day"
    local_time = f"{timestamp:%a %Y-%m-%d %H:%M}"
    zone_name = value.params.get("TZID")
    if timestamp.tzinfo is None:
        return f"{local_time} in the unknown zone {zone_name}" if zone_name else f"{local_time} (no time zone)"
    return f"{local_time} {zone_name} (UTC{timestamp:%:z})" if zone_name else f"{local_time} UTC"


def _format_value(name: str, value: Any) -> str:
    if name not in ("ORGANIZER", "ATTENDEE"):
        return str(value) if isinstance(value, str) else str(value.to_ical().decode())
    address = str(value).rpartition(":")[2]
    person = f"{value.params['CN']} <{address}>" if "CN" in value.params else address
    status = str(value.params.get("PARTSTAT", "NEEDS-ACTION")).lower()
    return person if status == "needs-action" else f"{person} ({status})"
