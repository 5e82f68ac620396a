"""Resolve the `calendar` and `id` arguments to a table of config.toml, a collection and an event."""

import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from harken.common.errors import HarkenError
from harken.config import Config
from harken.integrations.calendar import UNTRUSTED_SOURCE
from harken.integrations.calendar.ical import Event, Owner
from harken.operations.operation import Context, UndoContext
from harken.processes.isolated_call import run_isolated

if TYPE_CHECKING:
    from harken.integrations.calendar.caldav import Resource, Server
    from harken.integrations.calendar.discovery import Collection

ASK_OWNER = "If the owner has not said, ask with ask_human."


@dataclass(frozen=True)
class EventId:
    """Identifies one occurrence on a CalDAV server. Its string form is the id that list_events shows."""

    name: str  # Of the calendar's table.
    collection_name: str
    occurrence: str
    uid: str

    @classmethod
    def parse(cls, config: Config, text: str) -> Self:
        """Parse the string form `text`.

        Raise HarkenError if it is malformed or names no CalDAV calendar of `config`.
        """
        match = re.fullmatch(r"(?:id )?([^/]+)/(\d{8}(?:T\d{6}Z?)?|)/(.+)", text.strip())
        if not match:
            raise HarkenError("That is not the id of an event.", "list_events shows them.")
        (name,), collection_name = select_calendars(config, match[1], is_write=True)
        return cls(name, collection_name, match[2], match[3])

    def __str__(self) -> str:
        calendar = f"{self.name}:{self.collection_name}" if self.collection_name else self.name
        return f"{calendar}/{self.occurrence}/{self.uid}"


@dataclass(frozen=True)
class StoredEvent:
    """An event, with the resource and the collection that contain it."""

    collection: Collection
    resource: Resource
    event: Event
    owner: Owner


def select_calendars(config: Config, calendar: str, *, is_write: bool = False) -> tuple[list[str], str]:
    """Return the table names and the collection name that `calendar` selects. It is "", "NAME" or "NAME:COLLECTION"."""
    names = [name for name, settings in config.calendar.items() if settings.caldav or not is_write]
    if not names:
        raise HarkenError("No calendar that can be changed is set up." if is_write else "No calendar is set up.")
    matches = [name for name in names if calendar.strip().casefold() in ("", name.casefold())]
    collection_name = ""
    if not matches:
        prefix, _, collection_name = calendar.partition(":")
        matches = [
            name for name in names if name.casefold() == prefix.strip().casefold() and config.calendar[name].caldav
        ]
    if not matches or (is_write and len(matches) > 1):
        raise HarkenError(f"Say which calendar: {', '.join(names)}.", ASK_OWNER)
    return matches, collection_name.strip()


def connect_server(context: Context | UndoContext, name: str) -> AbstractAsyncContextManager[Server]:
    """Return a context manager that connects to the calendar `name`. Raise HarkenError if it is not configured."""
    from harken.integrations.calendar import caldav

    if name not in context.config.calendar:
        raise HarkenError(f"config.toml has no [calendar.{name}] any more.")
    return caldav.connect(context.home, f"calendar.{name}", context.config.calendar[name])


async def select_collection(config: Config, server: Server, name: str, collection_name: str) -> Collection:
    """Return the collection for a new event: the named one, the only writable one, or the server's default."""
    collections = await server.list_collections()
    if requested_name := collection_name or config.calendar[name].default_collection:
        collections = server.filter_collections(collections, requested_name)
        collections = [item for item in collections if item.name == requested_name] or collections
    writable = [collection for collection in collections if collection.is_writable]
    if not writable:
        raise HarkenError(f"The calendar {name}:{collections[0].name} is read-only.", untrusted_source=UNTRUSTED_SOURCE)
    candidates = [collection for collection in writable if collection.is_default] or writable
    if len(candidates) > 1:
        choices = ", ".join(f"{name}:{collection.name}" for collection in candidates)
        remediation = f"{ASK_OWNER} `default_collection` under [calendar.{name}] sets a default."
        raise HarkenError(f"Say which calendar: {choices}.", remediation, untrusted_source=UNTRUSTED_SOURCE)
    return candidates[0]


async def find_stored_event(config: Config, server: Server, event_id: EventId) -> StoredEvent:
    """Fetch the event `event_id`. Raise HarkenError unless exactly one writable collection has it."""
    from harken.integrations.calendar import editing, sources

    collections = await server.list_collections()
    if event_id.collection_name:
        collections = server.filter_collections(collections, event_id.collection_name)
        collections = [item for item in collections if item.name == event_id.collection_name] or collections
    resources = await server.find_resources(collections, event_id.uid)
    if not resources and server.warnings:
        raise HarkenError("The event was not found, and parts of the calendar cannot be read.", "See list_events.")
    if not resources:
        raise HarkenError("There is no such event any more.", "See list_events.")
    writable = [collection for collection in resources if collection.is_writable]
    if not writable:
        raise HarkenError(f"The calendar {event_id.name}:{next(iter(resources)).name} is read-only.")
    if len(writable) > 1:
        choices = ", ".join(str(replace(event_id, collection_name=collection.name)) for collection in writable)
        raise HarkenError(f"Several calendars hold that event. Say which id: {choices}.", ASK_OWNER)
    # A query returns data that may be stale, and its XML loses the original line endings.
    resource = await server.get_resource(resources[writable[0]].url) or resources[writable[0]]
    owner = sources.build_owner(config, config.calendar[event_id.name], server.addresses)
    event = await run_isolated(editing.find_event, resource.data, event_id.uid, event_id.occurrence, owner)
    return StoredEvent(writable[0], resource, event, owner)
