"""An event as operations see it: one occurrence, with its zone and the owner's part in it resolved."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

DateOrDateTime = date | datetime


@dataclass(frozen=True)
class Owner:
    """The owner's time zone, and the addresses that identify them among an event's participants."""

    zone: str
    addresses: frozenset[str] = frozenset()  # Lower case, without "mailto:".


@dataclass(frozen=True)
class Event:
    """A single event, or one occurrence of a series. `end` is exclusive, and an all-day event has dates."""

    uid: str
    title: str
    start: DateOrDateTime
    end: DateOrDateTime
    location: str = ""
    notes: str = ""
    guests: tuple[str, ...] = ()
    occurrence: str = ""  # In a series, the start that the rule gives this event, from `format_date_time`.
    organizer: str = ""  # Set only if somebody other than the owner organises it.
    is_invited: bool = False  # The owner is among the attendees.
    is_declined: bool = False
    is_cancelled: bool = False
    unknown_zone: str = ""  # If set, `start` and `end` are naive wall-clock times in this unresolved zone.
    collection: str = ""  # The name of its collection on a CalDAV server.


@dataclass(frozen=True)
class Document:
    """The content of one ICS file, URL or CalDAV resource."""

    name: str
    content: bytes
    encoding: str | None = None
    collection: str = ""


@dataclass
class Listing:
    """The events of a period, and the warnings from reading them."""

    events: list[Event] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # One sentence for each item that is missing or uncertain.


def convert_to_zone(timestamp: DateOrDateTime, zone: str) -> datetime:
    """Return `timestamp` in `zone`. A date becomes its midnight, and a naive time keeps its wall-clock value."""
    if not isinstance(timestamp, datetime):
        return datetime.combine(timestamp, time.min, ZoneInfo(zone))
    return timestamp.astimezone(ZoneInfo(zone)) if timestamp.tzinfo else timestamp.replace(tzinfo=ZoneInfo(zone))


def format_date_time(timestamp: DateOrDateTime) -> str:
    """Return `timestamp` as an iCalendar DATE or DATE-TIME value, in UTC unless it is naive."""
    if not isinstance(timestamp, datetime):
        return f"{timestamp:%Y%m%d}"
    return f"{timestamp.astimezone(UTC):%Y%m%dT%H%M%SZ}" if timestamp.tzinfo else f"{timestamp:%Y%m%dT%H%M%S}"


def normalize_address(uri: str) -> str:
    """Return the calendar user address `uri` in the form of `Owner.addresses`."""
    return uri.strip().lower().removeprefix("mailto:")
