"""Expand the VEVENTs that share a UID into their occurrences."""

from collections.abc import Iterator
from datetime import UTC, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import icalendar
from recurring_ical_events import EventAdapter, Series

from harken.common.rrule import Rule, parse_rule_parts
from harken.integrations.calendar.ical import DateOrDateTime, Event, convert_to_zone, format_date_time
from harken.integrations.calendar.records import Record, parse_date_time

_RECORD_INDEX = "X-RECORD-INDEX"


def expand_records(records: list[Record], start: datetime, end: datetime) -> Iterator[tuple[Record, Event]]:
    """Yield each occurrence that may overlap the period, cancelled ones included, with the record that defines it.

    `records` holds at most one master, before its overrides. An invalid record gets a defect and is skipped.
    """
    components = []
    series_start: DateOrDateTime | None = None
    for index, record in enumerate(records):
        try:
            span = record.parse_span()
            if len(records) == 1 and not (record.is_recurring or record.is_override):
                yield record, record.build_event(*span)
                return
            component = _build_component(record, span, series_start or span[0])
        except (ValueError, OverflowError) as error:
            record.defects.append(f"it is left out: {error}")
            continue
        if not record.is_override:
            series_start = span[0]
        component[_RECORD_INDEX] = str(index)
        components.append(EventAdapter(component))
    if not components:
        return
    if isinstance(series_start, datetime):  # Comparisons within one zone need no offset lookup.
        start = start.astimezone(series_start.tzinfo)
        end = end.astimezone(series_start.tzinfo)
    for occurrence in Series(components).between(start, end):
        expanded = occurrence.as_component(keep_recurrence_attributes=False)
        record = records[int(expanded[_RECORD_INDEX])]
        is_in_series = record.is_recurring or record.is_override
        recurrence_id = expanded["RECURRENCE-ID"].dt if is_in_series else None
        yield record, record.build_event(occurrence.start, occurrence.end, recurrence_id)


def _build_component(record: Record, span: tuple[DateOrDateTime, DateOrDateTime], series_start: DateOrDateTime) -> Any:
    """Return the validated times and rules of `record`, in the form that recurring_ical_events takes."""
    component = icalendar.Event(UID="series", SEQUENCE=record.sequence)
    component.add("DTSTART", span[0])
    component.add("DTEND", span[1])
    if record.is_override:
        component.add("RECURRENCE-ID", record.parse_recurrence_id(series_start))
        if record.has_future_range:
            component["RECURRENCE-ID"].params["RANGE"] = "THISANDFUTURE"
        if record.is_recurring:
            # The library drops an outdated override only if it has a rule. It does not evaluate that rule.
            component.add("RRULE", {"FREQ": "DAILY"})
        return component
    for name in ("RDATE", "EXDATE"):
        for value in record.iterate_dates(name, series_start):
            component.add(name, [value])
    for line in record.component.lines.get("RRULE", []):
        rule = line.partition(":")[2].strip()
        try:
            if rule:
                component.add("RRULE", icalendar.vRecur.from_ical(_normalize_rule(rule, series_start, record)))
        except ValueError as error:
            record.defects.append(f"its repetitions are left out: the RRULE {rule!r:.80} is unusable, as {error}")
    if "EXRULE" in record.component.lines:
        record.defects.append("its EXRULE is not supported, so excluded repetitions are listed")
    return component


def _normalize_rule(rule: str, start: DateOrDateTime, record: Record) -> str:
    """Return `rule` as dateutil needs it. Raise ValueError if it is invalid or never occurs."""
    parts = {name: value for name, value in parse_rule_parts(rule.replace(" ", "")).items() if name[:2] != "X-"}
    _replace_skip(parts, start)
    until = parts.pop("UNTIL", "")
    count = parts.pop("COUNT", "")
    naive_start = start.replace(tzinfo=None) if isinstance(start, datetime) else datetime.combine(start, time.min)
    Rule(naive_start, parts).validate()
    if until:
        parts["UNTIL"] = format_date_time(_resolve_until(parse_date_time(until), start, record.owner.zone))
    elif count and int(count) > 0:  # Some producers write COUNT=0 or COUNT=-1 for an endless series.
        parts["COUNT"] = count
    return ";".join(f"{name}={value}" for name, value in parts.items())


def _replace_skip(parts: dict[str, str], start: DateOrDateTime) -> None:
    """Replace RFC 7529's RSCALE and SKIP in `parts` with the equivalent RFC 5545 parts."""
    scale = parts.pop("RSCALE", "GREGORIAN")
    skip = parts.pop("SKIP", "OMIT")
    if scale != "GREGORIAN":
        raise ValueError(f"RSCALE={scale:.20} is not supported")
    has_selectors = any(name.startswith("BY") for name in parts)
    frequency = None if has_selectors else parts.get("FREQ")
    is_leap_day = (start.month, start.day) == (2, 29)
    if skip == "OMIT" or (frequency and start.day <= 28) or (frequency == "YEARLY" and not is_leap_day):
        return
    if (frequency, skip) == ("YEARLY", "FORWARD"):
        parts["BYYEARDAY"] = "60"
    elif (frequency, skip) == ("YEARLY", "BACKWARD"):
        parts.update(BYMONTH="2", BYMONTHDAY="-1")
    elif (frequency, skip) == ("MONTHLY", "BACKWARD"):
        parts.update(BYMONTHDAY=",".join(map(str, range(28, start.day + 1))), BYSETPOS="-1")
    else:
        raise ValueError(f"SKIP={skip:.20} is not supported in this rule")


def _resolve_until(until: DateOrDateTime, start: DateOrDateTime, owner_zone: str) -> DateOrDateTime:
    """Return `until` in the type of `start`. RFC 5545 requires that type, but producers mix them."""
    if not isinstance(start, datetime):
        if not isinstance(until, datetime):
            return until
        is_day_boundary = until.time() in (time.min, time(23, 59, 59))
        return until.date() if is_day_boundary else convert_to_zone(until, owner_zone).date()
    if not isinstance(until, datetime):
        until = datetime.combine(until, time(23, 59, 59))
    if until.year == datetime.max.year:  # noqa: DTZ901 - The conversion to UTC could overflow.
        return until.replace(month=1, tzinfo=UTC)
    return until if until.tzinfo else until.replace(tzinfo=start.tzinfo or ZoneInfo(owner_zone))
