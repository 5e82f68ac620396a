"""Events as text, for listings, previews and receipts."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from harken.common.text import truncate_line
from harken.integrations.calendar.ical import Event, convert_to_zone
from harken.integrations.calendar.operations.selection import EventId
from harken.store.result_details import ListedItem

MAX_WARNING_COUNT = 8  # For each calendar.
MAX_ID_LENGTH = 597
DECLINED_LABEL = "[declined: the owner is not attending, so it blocks no time]"


@dataclass(frozen=True, slots=True)
class EventRow:
    """A row of a listing. `event_id` is empty if the row shows no id."""

    text: str
    event_id: str = ""

    def __str__(self) -> str:
        return f"{self.text} | id {self.event_id}" if self.event_id else self.text


def format_span(event: Event, zone: str) -> str:
    """Return the start and end of `event` in `zone`, or its days if it lasts all day."""
    start = convert_to_zone(event.start, zone)
    end = convert_to_zone(event.end, zone)
    if not isinstance(event.start, datetime):
        last_day = end - timedelta(days=1)
        days = f"{start:%a %d %b %Y} to {last_day:%a %d %b}" if last_day > start else f"{start:%a %d %b %Y}"
        return f"{days}, all day"
    end_format = "%H:%M" if end.date() == start.date() else "%a %d %b %H:%M"
    span = f"{start:%a %d %b %Y %H:%M} to {end:{end_format}}"
    return f"{span} [in the unknown time zone {event.unknown_zone}]" if event.unknown_zone else span


def format_details(event: Event, zone: str) -> str:
    """Return the title, time, location, participants and notes of `event` on separate lines, without empty ones."""
    lines = {
        "": event.title,
        "When: ": format_span(event, zone),
        "Where: ": event.location,
        "Organiser: ": event.organizer,
        "Guests: ": ", ".join(event.guests),
    }
    return "\n".join([*(label + text for label, text in lines.items() if text), event.notes]).strip()


def format_rows(events: list[tuple[str, Event]], zone: str, names_with_ids: set[str]) -> list[EventRow]:
    """Return a row for each pair of a calendar name and an event, sorted by start."""
    copy_counts = Counter((name, event.uid, event.occurrence) for name, event in events)
    rows = []
    for name, event in sorted(events, key=lambda pair: convert_to_zone(pair[1].start, zone)):
        title = f"{DECLINED_LABEL} {event.title}" if event.is_declined else event.title
        cells = [
            truncate_line(cell, 200) for cell in (format_span(event, zone), title, event.location, event.notes) if cell
        ]
        event_id = ""
        if name in names_with_ids and event.uid:
            collection_name = event.collection if copy_counts[name, event.uid, event.occurrence] > 1 else ""
            event_id = truncate_line(str(EventId(name, collection_name, event.occurrence, event.uid)), MAX_ID_LENGTH)
        rows.append(EventRow(" | ".join(cells), event_id))
    return rows


def list_visible_items(rows: list[EventRow], row_offset: int, page_range: range) -> list[ListedItem[str]]:
    """Return the `rows` that have an id and lie entirely in `page_range`, a range of character offsets.

    The first row begins at `row_offset`, and a newline separates rows.
    """
    items = []
    for row in rows:
        end_offset = row_offset + len(str(row))
        if row.event_id and page_range.start <= row_offset and end_offset <= page_range.stop:
            items.append(ListedItem(row.event_id, row.text))
        row_offset = end_offset + 1
    return items


def format_warnings(name: str, warnings: list[str]) -> list[str]:
    """Return a "[Partial: …]" note for each of the first MAX_WARNING_COUNT `warnings`, and one that counts the rest."""
    notes = [f"[Partial: {name}: {truncate_line(warning, 400)}]" for warning in warnings[:MAX_WARNING_COUNT]]
    if len(warnings) > MAX_WARNING_COUNT:
        notes.append(f"[Partial: {name} has {len(warnings) - MAX_WARNING_COUNT:,} more defects.]")
    return notes
