"""Query and write the event resources of a CalDAV account (RFC 4791)."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import batched
from urllib.parse import quote
from xml.sax.saxutils import escape

import httpx

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.config.calendar import CalendarSettings
from harken.integrations.calendar import UNTRUSTED_SOURCE
from harken.integrations.calendar.components import Component, split_calendars
from harken.integrations.calendar.dav import CALDAV, DAV, NAMESPACES, DavClient, Entry, ResponseError
from harken.integrations.calendar.discovery import Collection, Discovery
from harken.integrations.calendar.ical import format_date_time
from harken.net.tls import get_account_tls_context

MAX_CONCURRENT_REQUESTS = 4
TIMEOUT_SECONDS = 20
# GMX rejects open-ended ranges, and Yahoo omits old events from a query that has no range.
EARLIEST_TIME = datetime(1902, 1, 1, tzinfo=UTC)
LATEST_TIME = datetime(2200, 1, 1, tzinfo=UTC)

_QUERY = f"""<c:calendar-query {NAMESPACES}><prop><getetag/><c:calendar-data/></prop><c:filter>
<c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">{{}}</c:comp-filter></c:comp-filter>
</c:filter></c:calendar-query>"""
_LIST_MEMBERS = f"<propfind {NAMESPACES}><prop><resourcetype/><getetag/></prop></propfind>"


@dataclass(frozen=True)
class Resource:
    """One iCalendar resource on a CalDAV server. `etag` is empty if the server sends none."""

    url: str
    etag: str
    data: str

    @property
    def name(self) -> str:
        """The last segment of the URL's path."""
        return httpx.URL(self.url).path.rpartition("/")[2]

    @property
    def version(self) -> str:
        """The ETag, or a digest if the server sends none."""
        return self.etag or hashlib.sha256(self.data.encode()).hexdigest()

    def list_events(self) -> list[Component]:
        """Return the VEVENT components, or an empty list if `data` is not iCalendar."""
        try:
            return [event for calendar in split_calendars(self.data) for event in calendar.list_children("VEVENT")]
        except HarkenError:
            return []

    def has_uid(self, uid: str) -> bool:
        """Return whether an event has `uid`, either as written or unescaped."""
        uids = (event.get_raw_value("UID") for event in self.list_events())
        return any(uid in (value, re.sub(r"\\([,;\\])", r"\1", value)) for value in uids)


class Server:
    """Reads and writes the event resources of one CalDAV account. Create it with `connect`."""

    def __init__(self, client: DavClient, settings: CalendarSettings) -> None:
        self._client = client
        self._settings = settings
        self.warnings: list[str] = []  # What the queries could not read.
        self.addresses: frozenset[str] = frozenset()  # The user's, known after `list_collections`.

    async def list_collections(self) -> list[Collection]:
        """Return the collections that hold events, limited by the `collection` setting."""
        account = await Discovery(self._client).discover_account()
        self.addresses = account.addresses
        if not self._settings.collection:
            return account.collections
        return self.filter_collections(account.collections, self._settings.collection)

    def filter_collections(self, collections: list[Collection], name: str) -> list[Collection]:
        """Return the `collections` that are called `name`. Raise HarkenError if there are none."""
        if matches := [collection for collection in collections if collection.has_name(name)]:
            return matches
        names = ", ".join(collection.name for collection in collections)
        raise HarkenError(
            f"{self._client.table} has no calendar {name!r}.", f"It has: {names}.", untrusted_source=UNTRUSTED_SOURCE
        )

    async def has_scheduling(self, collection: Collection) -> bool:
        """Return True if the server announces that it sends invitations and replies (RFC 6638)."""
        response = await self._client.fetch_response("OPTIONS", collection.url)
        return "calendar-auto-schedule" in response.headers.get("dav", "")

    async def query_period(self, collection: Collection, start: datetime, end: datetime) -> list[Resource]:
        """Return a superset of the resources that have an occurrence in the period."""
        try:
            resources = await self._query_resources(collection, _build_range_filter(start, end))
        except ResponseError:
            return await self._download_members(collection)
        if not any(_is_earlier_series(resource, start) for resource in resources):
            resources += await self._query_earlier_series(collection, start)
        return list({resource.url: resource for resource in resources}.values())

    async def _query_earlier_series(self, collection: Collection, start: datetime) -> list[Resource]:
        """Return a superset of the series that began before `start`. Yahoo matches only a first occurrence."""
        range_filter = _build_range_filter(EARLIEST_TIME, start)
        with suppress(ResponseError):
            # An empty result may mean that the server does not support property filters.
            if resources := await self._query_resources(collection, f'{range_filter}<c:prop-filter name="RRULE"/>'):
                return resources + await self._query_resources(
                    collection, f'{range_filter}<c:prop-filter name="RDATE"/>'
                )
        try:
            return await self._query_resources(collection, range_filter)
        except ResponseError:
            return await self._download_members(collection)

    async def find_resources(self, collections: list[Collection], uid: str) -> dict[Collection, Resource]:
        """Return the resource with `uid` in each of `collections` that has one."""
        for find_candidates in (self._query_uid, self._query_all):
            matches = {
                collection: resource
                for collection in collections
                for resource in await find_candidates(collection, uid)
                if resource.has_uid(uid)
            }
            if matches:
                return matches
        return {}

    async def _query_uid(self, collection: Collection, uid: str) -> list[Resource]:
        uid_filter = f'<c:prop-filter name="UID"><c:text-match>{escape(uid)}</c:text-match></c:prop-filter>'
        with suppress(ResponseError):
            return await self._query_resources(collection, uid_filter)
        # iCloud rejects every UID filter. Most clients name a resource after its UID.
        with suppress(ResponseError):
            if resource := await self.get_resource(build_resource_url(collection, uid)):
                return [resource]
        return await self._query_all(collection, uid)

    async def _query_all(self, collection: Collection, _uid: str) -> list[Resource]:
        with suppress(ResponseError):
            return await self._query_resources(collection, _build_range_filter(EARLIEST_TIME, LATEST_TIME))
        try:
            return await self._download_members(collection)
        except ResponseError as error:
            self.warnings.append(f"The calendar {collection.name} was not read: {error.cause}")
            return []

    async def get_resource(self, url: str) -> Resource | None:
        """Fetch the resource at `url`, or return None if it does not exist."""
        # A proxy that compresses a response also alters its ETag, which then fails If-Match.
        response = await self._client.fetch_response("GET", httpx.URL(url), headers={"Accept-Encoding": "identity"})
        if response.status_code in (404, 410):
            return None
        self._client.check_status(response)
        return Resource(url, response.headers.get("etag", ""), response.text)

    async def write_resource(self, url: str, data: str | None, current: Resource | None) -> None:
        """Store `data` at `url`, or delete the resource if `data` is None.

        Raise PreconditionError if the resource is no longer `current`, where None means that it does not exist.
        """
        headers = {"Content-Type": "text/calendar; charset=utf-8"}
        if current is None:
            headers["If-None-Match"] = "*"
        elif current.etag:
            headers["If-Match"] = current.etag
        await self._client.send_write("PUT" if data else "DELETE", httpx.URL(url), (data or "").encode(), headers)

    async def _query_resources(self, collection: Collection, event_filter: str) -> list[Resource]:
        entries = await self._client.fetch_entries("REPORT", collection.url, _QUERY.format(event_filter), 1)
        if any(entry.status == 507 for entry in entries):
            raise ResponseError(f"{self._client.table} truncated the result of a query.")
        return await self._load_resources(collection, entries)

    async def _download_members(self, collection: Collection) -> list[Resource]:
        """Fetch each resource separately. One invalid resource can fail a query, or make its XML ill-formed."""
        entries = await self._client.fetch_entries("PROPFIND", collection.url, _LIST_MEMBERS, 1)
        if any(entry.status == 507 for entry in entries):
            self.warnings.append(f"The server lists only a part of the calendar {collection.name}.")
        return await self._load_resources(collection, entries)

    async def _load_resources(self, collection: Collection, entries: list[Entry]) -> list[Resource]:
        members = [
            entry
            for entry in entries
            if entry.url.path.rstrip("/") != collection.url.path.rstrip("/") and not entry.has_type(f"{DAV}collection")
        ]
        resources: list[Resource] = []
        for batch in batched(members, MAX_CONCURRENT_REQUESTS, strict=False):
            resources += filter(None, await asyncio.gather(*map(self._load_resource, batch)))
        return resources

    async def _load_resource(self, entry: Entry) -> Resource | None:
        if data := entry.get_text(f"{CALDAV}calendar-data"):
            return Resource(str(entry.url), entry.get_text(f"{DAV}getetag"), data)
        try:
            return await self.get_resource(str(entry.url))
        except ResponseError as error:
            self.warnings.append(f"The resource {truncate_line(entry.url.path, 120)} was not read: {error.cause}")
            return None


def build_resource_url(collection: Collection, uid: str) -> str:
    """Return the conventional URL of the event `uid` in `collection`."""
    return f"{str(collection.url).rstrip('/')}/{quote(uid, safe='')}.ics"


def _build_range_filter(start: datetime, end: datetime) -> str:
    return f'<c:time-range start="{format_date_time(start)}" end="{format_date_time(end)}"/>'


def _is_earlier_series(resource: Resource, start: datetime) -> bool:
    """Return True if `resource` can have matched a range from `start` only because the server expanded its RRULE."""
    events = resource.list_events()
    if not events or "RRULE" not in events[0].lines:
        return False
    limit = f"{start - timedelta(days=2):%Y%m%d}"
    end_days = [event.get_line("DTEND").rpartition(":")[2].strip()[:8] for event in events]
    return all(day.isdecimal() and day < limit for day in end_days)


@asynccontextmanager
async def connect(home: Home, table: str, settings: CalendarSettings) -> AsyncIterator[Server]:
    """Yield a Server for `settings`. `table` is the calendar's table in config.toml, such as `calendar.work`."""
    async with httpx.AsyncClient(verify=get_account_tls_context(settings.ca_file), timeout=TIMEOUT_SECONDS) as client:
        yield Server(DavClient(home, table, settings, client), settings)
