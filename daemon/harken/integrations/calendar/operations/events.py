"""The operations that list calendar events, and that add and change events on CalDAV."""

import asyncio
import hashlib
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.integrations.calendar import UNTRUSTED_SOURCE
from harken.integrations.calendar.ical import Event
from harken.integrations.calendar.operations.changes import (
    connect_for_write,
    create_resource,
    find_record,
    undo_write,
    update_resource,
)
from harken.integrations.calendar.operations.formatting import (
    format_details,
    format_rows,
    format_span,
    format_warnings,
    list_visible_items,
)
from harken.integrations.calendar.operations.selection import (
    EventId,
    connect_server,
    find_stored_event,
    select_calendars,
    select_collection,
)
from harken.integrations.calendar.operations.time_arguments import resolve_span
from harken.operations import provenance
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.pagination import paginate_text
from harken.operations.recipients import Recipients, parse_addresses
from harken.operations.time_arguments import get_response_time, parse_period_argument
from harken.processes.isolated_call import run_isolated
from harken.security.targets import NamedTarget
from harken.store.grants import GrantScope
from harken.store.result_details import ChangeType, EventListing, build_changes

if TYPE_CHECKING:
    from harken.integrations.calendar.caldav import Server
    from harken.integrations.calendar.discovery import Collection

MAX_PERIOD = timedelta(days=800)

Line = Annotated[str, Field(max_length=500)]
Notes = Annotated[str, Field(max_length=4000)]


async def _assess_list_events(context: Context, **_: object) -> Action:
    return Action(Risk.READ, "Read the calendar", source=UNTRUSTED_SOURCE)


@operation(
    _assess_list_events, name="list_events", capability="calendar", effect="read", replay_mode="live", timeout=120
)
async def list_events(
    context: Context, when: str = "today", text: str = "", calendar: str = "", offset: Annotated[int, Field(ge=0)] = 0
) -> Result:
    """List the appointments and meetings in the owner's calendar. `when` is a day or a period, such as "tomorrow",
    "friday" or "next week", or an ISO 8601 date or interval. `text` keeps those that hold it."""
    from harken.integrations.calendar.sources import read_calendar

    config = context.config
    start, end = parse_period_argument(context, when or "today")
    names, collection_name = select_calendars(config, calendar)
    if end - start > MAX_PERIOD:
        raise HarkenError(f"A period can be up to {MAX_PERIOD.days} days long.")
    wake_id = await provenance.get_origin_wake_id(context)
    reads = (
        read_calendar(context.home, config, name, start, end, collection_name=collection_name, wake_id=wake_id)
        for name in names
    )
    outcomes = await asyncio.gather(*reads, return_exceptions=True)
    events: list[tuple[str, Event]] = []
    notes = []
    for name, outcome in zip(names, outcomes, strict=True):
        if not isinstance(outcome, BaseException):
            events += [(name, event) for event in outcome.events]
            notes += format_warnings(name, outcome.warnings)
        elif isinstance(outcome, HarkenError) and not all(isinstance(other, BaseException) for other in outcomes):
            notes.append(f"[Partial: {name} was not read. {outcome}]")
        else:
            raise outcome
    events = [pair for pair in events if text.casefold() in format_details(pair[1], config.timezone).casefold()]
    names_with_ids = {name for name in names if config.calendar[name].caldav and _should_show_ids(context)}
    rows = format_rows(events, config.timezone, names_with_ids)
    lines = [str(row) for row in rows] or [f"No events from {start:%a %d %b %H:%M} to {end:%a %d %b %H:%M}."]
    page = paginate_text("\n".join([*notes, *lines]), offset, context.page_size)
    has_written = any(
        result.operation in (add_event.name, change_event.name)
        for result in provenance.list_successful_results(context)
    )
    first_row_offset = sum(len(note) + 1 for note in notes)
    items = list_visible_items(rows, first_row_offset, range(offset, offset + context.page_size))
    # A script gets only the text, and its page is large enough for a second copy to matter.
    details = None if context.current_call.in_script else EventListing(tuple(items))
    return Result(page, outside=UNTRUSTED_SOURCE if rows or notes else None, echo=has_written, details=details)


def _should_show_ids(context: Context) -> bool:
    """Return whether a listing includes event ids.

    A small model copies ids into its reports, so its routines get them only if they can change events.
    """
    is_small_model_report = context.root_run.is_background and context.profile.uses_compact_results
    allowed_tools = (context.routine and context.routine.allowed_tools) or ()
    return not is_small_model_report or "change_event" in allowed_tools


def _check_can_write(context: Context) -> None:
    if context.is_local_only:
        raise HarkenError("This thread holds text that is kept on the local model, so it cannot write to a calendar.")


async def _warn_if_unnotified(server: Server, collection: Collection, event: Event) -> str:
    """Return a sentence if the server may not notify the other participants of `event`, or an empty string."""
    if not event.guests or await server.has_scheduling(collection):
        return ""
    recipients = "organiser" if event.organizer else "guests"
    return f"This server may not tell the {recipients}, so write to them yourself."


async def _build_action(
    server: Server, name: str, collection: Collection, verb: str, event: Event, details: str
) -> Action:
    summary = f"{verb} the event “{truncate_line(event.title, 60)}”"
    warning = await _warn_if_unnotified(server, collection, event)
    preview = f"{details}\n\nCalendar: {name}:{collection.name}\n{warning}".strip()
    if not event.guests:
        target = NamedTarget(f"calendar.{name}")
        return Action(
            Risk.WRITE, summary, preview, (target,), GrantScope("exactly", (target.name,)), source=UNTRUSTED_SOURCE
        )
    notified_addresses = (event.organizer,) if event.organizer else event.guests
    targets = tuple(map(NamedTarget, notified_addresses))
    recipients = "the organiser" if event.organizer else "the guests"
    reason = f"it concerns {recipients}" if warning else f"the calendar's server tells {recipients}"
    grant_scope = GrantScope("exactly", notified_addresses)
    return Action(
        Risk.SENSITIVE, summary, preview, targets, grant_scope, reason, outgoing_text=details, source=UNTRUSTED_SOURCE
    )


def _build_new_event(
    context: Context, title: str, start: str, end: str, location: str, notes: str, guests: list[str]
) -> Event:
    start_time, end_time = resolve_span(start, end, context.config.timezone, get_response_time(context))
    idempotency_key = context.effects.build_idempotency_key(title, start_time)
    uid = hashlib.sha256(f"{context.journal.run.created_at}{idempotency_key}".encode()).hexdigest()[:32]
    return Event(uid, title.strip() or "(no title)", start_time, end_time, location, notes, parse_addresses(guests))


def _get_organizer(context: Context, server: Server, name: str) -> str:
    settings = context.config.calendar[name]
    for address in (settings.address, settings.user, *sorted(server.addresses)):
        if address and "@" in address and "/" not in address:
            return address
    raise HarkenError(f"[calendar.{name}] in config.toml needs an `address` to invite as.")


async def _assess_add_event(context: Context, calendar: str, **arguments: Any) -> Action:
    (name,), collection_name = select_calendars(context.config, calendar, is_write=True)
    event = _build_new_event(context, **arguments)
    _check_can_write(context)
    async with connect_server(context, name) as server:
        collection = await select_collection(context.config, server, name, collection_name)
        if event.guests:
            _get_organizer(context, server, name)
        details = format_details(event, context.config.timezone)
        return await _build_action(server, name, collection, "Add", event, details)


@operation(
    _assess_add_event,
    name="add_event",
    capability="calendar",
    effect="write",
    replay_receipt="Event added.",
    timeout=120,
    undo=undo_write,
)
async def add_event(
    context: Context,
    title: Line,
    start: str,
    end: str = "",
    location: Line = "",
    notes: Notes = "",
    guests: Recipients = [],  # noqa: B006 - pydantic copies it
    calendar: str = "",
) -> Result:
    """Put an appointment or a meeting in the owner's calendar. `start` is in the owner's words, such as "friday at
    3pm", or ISO 8601. `end` is a time, or a length such as "30m". A day alone makes it last all day."""
    from harken.integrations.calendar.caldav import build_resource_url
    from harken.integrations.calendar.editing import build_event_data

    (name,), collection_name = select_calendars(context.config, calendar, is_write=True)
    event = _build_new_event(context, title, start, end, location, notes, guests)
    previous_record = await find_record(context)
    async with connect_for_write(context, name) as server:
        collection = await select_collection(context.config, server, name, collection_name)
        warning = await _warn_if_unnotified(server, collection, event)
        data = build_event_data(event, _get_organizer(context, server, name) if event.guests else "")
        url = previous_record.url if previous_record else build_resource_url(collection, event.uid)
        await create_resource(context, server, name, url, data)
    receipt = f"Event added: {event.title}, {format_span(event, context.config.timezone)}"
    receipt = f"{receipt}. {warning}" if warning else receipt
    return Result(receipt, receipt=receipt, details=build_changes(ChangeType.EVENT))


def _apply_arguments(
    context: Context, stored: Event, start: str, end: str, cancel: bool, title: str, location: str, notes: str
) -> Event:
    """Return `stored` as change_event leaves it. An attendee can only decline."""
    if stored.organizer and not stored.is_invited:
        cause = "Somebody else organises that event, and none of the owner's addresses is among its guests."
        raise HarkenError(cause, "If one of them is the owner's, set it as the calendar's `address` in config.toml.")
    if stored.organizer and not cancel:
        raise HarkenError("Only its organiser can change that event.", "Write to them, or decline it with `cancel`.")
    if cancel:
        return replace(stored, is_declined=True) if stored.organizer else replace(stored, is_cancelled=True)
    if stored.is_cancelled:
        raise HarkenError("That event is cancelled.", "Add a new one with add_event.")
    changed_event = replace(
        stored,
        title=_normalize_text(title) or stored.title,
        location=_normalize_text(location) or stored.location,
        notes=_normalize_text(notes) or stored.notes,
    )
    if start.strip() or end.strip():
        start_time, end_time = resolve_span(start, end, context.config.timezone, get_response_time(context), stored)
        return replace(changed_event, start=start_time, end=end_time, unknown_zone="")
    return changed_event


def _normalize_text(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


async def _assess_change_event(context: Context, id: str, **arguments: Any) -> Action:
    event_id = EventId.parse(context.config, id)
    _check_can_write(context)
    zone = context.config.timezone
    async with connect_server(context, event_id.name) as server:
        stored = await find_stored_event(context.config, server, event_id)
        changed_event = _apply_arguments(context, stored.event, **arguments)
        details = format_details(stored.event, zone)
        if arguments["cancel"]:
            verb = "Decline" if changed_event.organizer else "Cancel"
        else:
            verb = "Change"
            details = f"{format_details(changed_event, zone)}\n\nUntil now:\n{details}"
        return await _build_action(server, event_id.name, stored.collection, verb, stored.event, details)


@operation(
    _assess_change_event,
    name="change_event",
    capability="calendar",
    effect="write",
    replay_receipt="Event changed.",
    timeout=120,
    undo=undo_write,
)
async def change_event(
    context: Context,
    id: str,
    start: str = "",
    end: str = "",
    title: Line = "",
    location: Line = "",
    notes: Notes = "",
    cancel: bool = False,
) -> Result:
    """Move, change or cancel an event in the calendar. `id` comes from list_events. `start` and `end` are in English
    or ISO 8601. In a series, only that one event changes."""
    from harken.integrations.calendar.editing import edit_event, is_same_event

    event_id = EventId.parse(context.config, id)
    async with connect_for_write(context, event_id.name) as server:
        stored = await find_stored_event(context.config, server, event_id)
        changed_event = _apply_arguments(
            context, stored.event, start, end, cancel, title=title, location=location, notes=notes
        )
        warning = await _warn_if_unnotified(server, stored.collection, changed_event)
        edit = await run_isolated(edit_event, stored.resource.data, changed_event, stored.owner)
        is_applied = is_same_event(stored.event, changed_event)
        await update_resource(context, server, event_id.name, stored.resource, edit, is_applied=is_applied)
    if changed_event.organizer:
        outcome = "declined"
    elif cancel:
        outcome = "cancelled"
    else:
        outcome = "changed"
    receipt = (
        f"Event {outcome}: {truncate_line(changed_event.title)}, {format_span(changed_event, context.config.timezone)}"
    )
    receipt = f"{receipt}. {warning}" if warning else receipt
    return Result(
        receipt, receipt=receipt, outside=UNTRUSTED_SOURCE, echo=True, details=build_changes(ChangeType.EVENT)
    )
