"""List the events of a period. Strangers write some of the data, so this runs in a child process."""

import re
import signal
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from harken.common.errors import HarkenError, describe_error
from harken.common.text import format_count, truncate_line
from harken.integrations.calendar.components import Component, decode_document, describe_damage, split_calendars
from harken.integrations.calendar.ical import Document, Event, Listing, Owner, convert_to_zone, format_date_time
from harken.integrations.calendar.records import Record, parse_date_time, split_time_line
from harken.integrations.calendar.series import expand_records
from harken.integrations.calendar.time_zones import ZoneResolver

MAX_EVENT_COUNT = 2000  # Of one calendar in one period.
MAX_OCCURRENCES_PER_DAY = 25  # Of one series.
MAX_SERIES_OCCURRENCES = 1000
SERIES_CPU_SECONDS = 1.0
MIN_SERIES_CPU_SECONDS = 0.1
TOTAL_SECONDS = 22  # The child process is killed after 30.
ZONE_MARGIN = timedelta(days=1)


class _CpuTimeout(BaseException):
    """Not an Exception, so that no library's handler catches it."""


@contextmanager
def _limit_cpu_time(seconds: float) -> Iterator[None]:
    """Raise _CpuTimeout in the main thread after `seconds`. dateutil has no other way to interrupt a rule."""

    def raise_timeout(*_: object) -> None:
        raise _CpuTimeout

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def list_occurrences(documents: list[Document], start: datetime, end: datetime, owner: Owner) -> Listing:
    """Return the events that overlap the period, sorted by start, and a warning for whatever was not read.

    Raise HarkenError if the only document is an unnamed one that is not iCalendar data.
    """
    deadline = time.monotonic() + TOTAL_SECONDS
    listing = Listing()
    groups = [
        (document, records)
        for document in documents
        for records in _read_document(document, owner, listing.warnings)
        if not _is_outside_period(records, start, end)
    ]
    groups.sort(key=lambda group: group[1][0].is_recurring)  # Only rules can be slow, so they come last.
    cpu_seconds = SERIES_CPU_SECONDS
    for index, (document, records) in enumerate(groups):
        if time.monotonic() > deadline:
            skipped = format_count(len(groups) - index, "event")
            listing.warnings.insert(0, f"Reading timed out and left out {skipped}, from {records[0].label} on.")
            break
        try:
            with _limit_cpu_time(cpu_seconds):
                events = _list_group_events(records, start, end)
            listing.events += [replace(event, collection=document.collection) for event in events]
        except _CpuTimeout:
            records[0].defects.append(f"it is left out: expanding it takes over {cpu_seconds:.1f} s")
            cpu_seconds = max(cpu_seconds * 0.75, MIN_SERIES_CPU_SECONDS)
            for record in records:
                record.zones.clear_cache()
        except Exception as error:  # The recurrence libraries raise many types for inconsistent data.
            records[0].defects.append(f"it is left out: {truncate_line(describe_error(error), 100).rstrip('.')}")
        listing.warnings += [_describe_defects(record) for record in records if record.defects]
    listing.events = sorted(dict.fromkeys(listing.events), key=lambda event: convert_to_zone(event.start, owner.zone))
    if len(listing.events) > MAX_EVENT_COUNT:
        cutoff = convert_to_zone(listing.events[MAX_EVENT_COUNT].start, owner.zone)
        warning = f"It has over {MAX_EVENT_COUNT:,} events. Those from {cutoff:%a %d %b %Y %H:%M} on are left out."
        listing.warnings.insert(0, warning)
        del listing.events[MAX_EVENT_COUNT:]
    return listing


def _read_document(document: Document, owner: Owner, warnings: list[str]) -> list[list[Record]]:
    """Return the record groups of `document`, and append its file-level defects to `warnings`."""
    prefix = f"{truncate_line(document.name, 80)}: " if document.name else ""
    try:
        decoded = decode_document(document)
        calendars = split_calendars(decoded.text)
    except HarkenError as error:
        if not document.name:
            raise
        warnings.append(prefix + error.cause)
        return []
    if decoded.is_guessed:
        warnings.append(f"{prefix}It is not UTF-8. Its encoding was guessed to be {decoded.encoding}.")
    warnings += [prefix + warning for calendar in calendars for warning in describe_damage(calendar)]
    return group_records(calendars, owner)


def group_records(calendars: list[Component], owner: Owner) -> list[list[Record]]:
    """Return the VEVENTs in groups of at most one master, followed by its overrides."""
    records_by_uid: dict[object, list[Record]] = defaultdict(list)
    for calendar in calendars:
        zones = ZoneResolver(calendar)
        # Google names the export of a primary calendar after its account.
        calendar_name = calendar.get_raw_value("X-WR-CALNAME").lower()
        calendar_owner = replace(owner, addresses=owner.addresses | {calendar_name}) if "@" in calendar_name else owner
        for component in calendar.list_children("VEVENT"):
            records_by_uid[component.get_raw_value("UID") or component].append(Record(component, zones, calendar_owner))
    groups = []
    for records in records_by_uid.values():
        if len(records) == 1:
            groups.append(records)
            continue
        overrides = [record for record in records if record.is_override]
        masters = [record for record in records if not record.is_override]
        # A lower SEQUENCE is an outdated revision. With an equal one, a feed has reused the UID for another event.
        latest_sequence = max((record.sequence for record in masters), default=0)
        masters = [record for record in masters if record.sequence == latest_sequence]
        groups += [[master, *overrides] for master in masters] or [overrides]
    return groups


def _is_outside_period(records: list[Record], start: datetime, end: datetime) -> bool:
    """Return True if the dates as written rule out an overlap. This saves parsing most of a large calendar."""
    days = []
    for record in records:
        component = record.component
        values = [split_time_line(line)[1] for name in ("DTSTART", "DTEND") for line in component.lines.get(name, [])]
        rules = component.lines.get("RRULE", [])
        until_values = [match[1] for rule in rules if (match := re.search(r"UNTIL=(\d{8})", rule))]
        has_long_duration = not re.fullmatch(
            r"(PT(1?\dH)?(\d{1,2}M)?(\d{1,2}S)?)?", component.get_raw_value("DURATION")
        )
        is_unbounded = len(until_values) < len(rules) or "RDATE" in component.lines or record.has_future_range
        if is_unbounded or has_long_duration or "DTSTART" not in component.lines or component.is_truncated:
            return False
        try:
            record_days = [parse_date_time(value).toordinal() for value in values]
            length = max(record_days) - min(record_days)
            days += [*record_days, *(parse_date_time(value).toordinal() + length for value in until_values)]
        except ValueError:
            return False
    margin_days = 3  # For zone offsets and short durations.
    return max(days) < start.toordinal() - margin_days or min(days) > end.toordinal() + margin_days


def _list_group_events(records: list[Record], start: datetime, end: datetime) -> list[Event]:
    day_count = (end - start).days + 1
    max_count = min(MAX_OCCURRENCES_PER_DAY * day_count, MAX_SERIES_OCCURRENCES)
    occurrences = (
        (record, event)
        for record, event in expand_records(records, start - ZONE_MARGIN, end + ZONE_MARGIN)
        if not event.is_cancelled and _is_in_period(event, start, end, record.owner.zone)
    )
    visible = list(islice(occurrences, max_count + 1))
    if len(visible) > max_count:
        records[0].defects.append(f"it repeats over {max_count:,} times in the period, and the rest are left out")
        del visible[max_count:]
    for record in {id(record): record for record, _ in visible}.values():
        if record.unknown_zone:
            record.defects.append(f"its time zone {record.unknown_zone!r} is unknown, so its time is not converted")
    for record in records:
        record.defects += [
            f"the invalid line {truncate_line(line, 60)!r} is ignored" for line in record.component.invalid_lines[:3]
        ]
        if not (record.component.is_closed or record.component.is_truncated):
            record.defects.append("it has no END:VEVENT line")
    return [event for _, event in visible]


def _is_in_period(event: Event, start: datetime, end: datetime, zone: str) -> bool:
    margin = ZONE_MARGIN if event.unknown_zone else timedelta()
    event_start = convert_to_zone(event.start, zone)
    if format_date_time(event.start) == format_date_time(event.end):
        return start - margin <= event_start < end + margin
    return event_start < end + margin and start - margin < convert_to_zone(event.end, zone)


def _describe_defects(record: Record) -> str:
    defects = list(dict.fromkeys(record.defects))
    return f"The event {record.label}: {'; '.join(defects[:4])}."
