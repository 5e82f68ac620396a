"""Write a CalDAV resource so that a repeated call has no second effect, and undo the write."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.integrations.calendar.operations.selection import connect_server
from harken.operations.operation import Context, UndoContext
from harken.processes.isolated_call import run_isolated

if TYPE_CHECKING:
    from harken.integrations.calendar.caldav import Resource, Server
    from harken.integrations.calendar.editing import Edit


@dataclass(frozen=True, slots=True)
class ResourceRecord:
    """The undo record of a write to the resource at `url`."""

    calendar: str
    url: str
    undo_data: str | None = None  # Writing this reverses the edit. It is None for a new resource.
    old_version: str | None = None
    new_version: str | None = None  # None until it has been fetched after the write.

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {
            "calendar": self.calendar,
            "url": self.url,
            "before": self.undo_data,
            "was": self.old_version,
            "etag": self.new_version,
        }

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `data` stores."""
        return cls(data["calendar"], data["url"], data.get("before"), data.get("was"), data.get("etag"))


async def find_record(context: Context) -> ResourceRecord | None:
    """Return the record that the current call has stored, in an interrupted attempt for example, or None."""
    effect = await context.effects.find_recorded()
    return effect.load_record(ResourceRecord) if effect else None


@asynccontextmanager
async def connect_for_write(context: Context, name: str) -> AsyncIterator[Server]:
    """Connect to the calendar `name`. After an interrupted attempt, a failure means that the outcome is unknown."""
    previous_effect = await context.effects.find_recorded()
    try:
        async with connect_server(context, name) as server:
            yield server
    except HarkenError as error:
        if previous_effect:
            raise UnknownOutcomeError(f"Harken was interrupted during it. {error.cause}") from None
        raise


async def create_resource(context: Context, server: Server, name: str, url: str, data: str) -> None:
    """Store `data` at `url`, unless an interrupted attempt or an identical call has already done so."""
    from harken.integrations.calendar.dav import PreconditionError

    record = ResourceRecord(name, url)
    # Google ignores If-None-Match, so a second PUT would overwrite the event and invite its guests again.
    existing = await server.get_resource(url)
    if existing and not await context.effects.find_recorded():
        return
    if not existing:
        await _record_effect(context, record)
        try:
            await server.write_resource(url, data, None)
        except PreconditionError:
            if not await server.get_resource(url):  # iCloud also answers 412 to a UID that is in use elsewhere.
                raise
    await _record_version(context, server, url, record)


async def update_resource(
    context: Context, server: Server, name: str, current: Resource, edit: Edit, *, is_applied: bool
) -> None:
    """Replace `current` with `edit`. `is_applied` says that `current` already holds the requested values."""
    from harken.integrations.calendar.dav import PreconditionError

    previous_record = await find_record(context)
    if previous_record and previous_record.old_version != current.version:
        if not is_applied:
            raise HarkenError("The event was changed since, and does not have the requested values.")
        await _record_version(context, server, current.url, previous_record)
        return
    if is_applied:
        return
    record = ResourceRecord(name, current.url, edit.undo_data, current.version)
    await _record_effect(context, record)
    try:
        await server.write_resource(current.url, edit.data, current)
    except PreconditionError:
        raise HarkenError("The event was changed meanwhile.", is_transient=True) from None
    await _record_version(context, server, current.url, record)


async def _record_effect(context: Context, record: ResourceRecord) -> None:
    async with context.journal.write() as tx:
        await context.effects.record(tx, record)


async def _record_version(context: Context, server: Server, url: str, record: ResourceRecord) -> None:
    """Fetch and record the version that undo requires. Servers rewrite data, and GMX's PUT ETag is weak."""
    stored_record = await find_record(context)
    if stored_record and stored_record.new_version:
        return  # A later version is somebody else's change, which undo must not overwrite.
    with suppress(HarkenError):
        if stored := await server.get_resource(url):
            await _record_effect(context, replace(record, new_version=stored.version))


async def undo_write(undo_context: UndoContext) -> None:
    """Reverse the recorded write. Raise HarkenError if the resource has changed since, or if the outcome is unknown."""
    from harken.integrations.calendar.dav import PreconditionError
    from harken.integrations.calendar.editing import build_undo_data

    record = undo_context.effect.load_record(ResourceRecord)
    changed_error = HarkenError("The event was changed or deleted since.")
    async with connect_server(undo_context, record.calendar) as server:
        current = await server.get_resource(record.url)
        if not current or current.version != record.new_version:
            raise changed_error
        data = await run_isolated(build_undo_data, record.undo_data, current.data) if record.undo_data else None
        try:
            await server.write_resource(record.url, data, current)
        except PreconditionError:
            raise changed_error from None
        except UnknownOutcomeError as error:
            raise HarkenError(f"{error} The event may or may not be restored.") from None
