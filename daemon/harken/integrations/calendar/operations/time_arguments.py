"""Resolve the `start` and `end` arguments of a new or moved event."""

from datetime import UTC, datetime, timedelta

from harken.common.errors import HarkenError
from harken.integrations.calendar.ical import DateOrDateTime, Event, convert_to_zone, format_date_time


def resolve_span(
    start: str, end: str, zone: str, now: float, stored: Event | None = None
) -> tuple[DateOrDateTime, DateOrDateTime]:
    """Return the start and the exclusive end.

    A moved event keeps the length of `stored`, and its day or its time of day if `start` gives only the other.
    """
    # Compiling the grammar would slow every worker start.
    from harken.common.time_parser.parser import parse_event_end

    first, last = _resolve_start(start, zone, now, stored)
    is_timed = isinstance(first, datetime)
    if end.strip():
        explicit_end = parse_event_end(end, convert_to_zone(first, zone) if is_timed else first, zone, now)
        if last and format_date_time(last) != format_date_time(explicit_end):
            raise HarkenError(f"`start` is the range {start!r}, which does not end at `end`, {end!r}.")
        last = explicit_end
    elif last is None and stored and is_timed == isinstance(stored.start, datetime):
        length = convert_to_zone(stored.end, zone) - convert_to_zone(stored.start, zone)
        if not length:  # The event has no end, and gets none.
            return first, first
        last = first + length
    elif last is None:
        last = first.astimezone(UTC) + timedelta(hours=1) if isinstance(first, datetime) else first + timedelta(days=1)
    if isinstance(last, datetime) != is_timed or format_date_time(last) <= format_date_time(first):
        raise HarkenError("The event must end after it starts, and both need a time of day, or neither.")
    return first, last


def _resolve_start(
    start: str, zone: str, now: float, stored: Event | None
) -> tuple[DateOrDateTime, DateOrDateTime | None]:
    from harken.common.time_parser.parser import parse_event_start

    if stored is None:
        return parse_event_start(start, zone, now)
    stored_start = convert_to_zone(stored.start, zone)
    first, last = parse_event_start(start, zone, now, stored_start.date()) if start.strip() else (stored.start, None)
    keeps_time_of_day = isinstance(stored.start, datetime) and not isinstance(first, datetime) and not last
    if stored.unknown_zone and (keeps_time_of_day or not start.strip()):
        raise HarkenError("The event's time zone is unknown.", "Give `start` with a day and a time of day.")
    if keeps_time_of_day:
        return datetime.combine(first, stored_start.timetz()), None
    return first, last
