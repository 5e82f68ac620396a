"""Find the collections of a CalDAV account, starting from a server, a principal, a home or one collection."""

from collections import Counter
from dataclasses import dataclass

import httpx

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.integrations.calendar.dav import CALDAV, DAV, NAMESPACES, DavClient, Entry, ResponseError
from harken.integrations.calendar.ical import normalize_address

_PROPFIND = f"""<propfind {NAMESPACES}><prop><resourcetype/><displayname/><current-user-principal/>
<current-user-privilege-set/><c:calendar-home-set/><c:calendar-user-address-set/><c:schedule-inbox-URL/>
<c:schedule-default-calendar-URL/><c:supported-calendar-component-set/></prop></propfind>"""
_HOME_SET = f"{CALDAV}calendar-home-set"
_DEFAULT_URL = f"{CALDAV}schedule-default-calendar-URL"
_WRITE_PRIVILEGES = {f"{DAV}{name}" for name in ("all", "write", "write-content", "bind")}


@dataclass(frozen=True)
class Collection:
    """A CalDAV collection that holds events."""

    url: httpx.URL
    name: str  # Unique in the account, and without "/", so that it can be part of an event id.
    display_name: str
    is_writable: bool
    is_default: bool

    def has_name(self, name: str) -> bool:
        """Return whether `name` equals the name or the display name, in any letter case."""
        return name.strip().casefold() in (self.name.casefold(), self.display_name.casefold())


@dataclass(frozen=True)
class Account:
    """The event collections of a CalDAV user, and that user's calendar addresses."""

    collections: list[Collection]
    addresses: frozenset[str]


class Discovery:
    """Depth 1 is used only where collections are expected. iCloud and GMX reject it on the principal."""

    def __init__(self, client: DavClient) -> None:
        self._client = client
        self._errors: list[ResponseError] = []

    async def discover_account(self) -> Account:
        """Return the account at the configured or the well-known URL. Raise HarkenError if neither has a calendar."""
        base_url = self._client.base_url
        for url in (base_url, base_url.join("/.well-known/caldav")):
            start = await self._fetch_entry(url)
            if start is None:
                continue
            principal = await self._fetch_principal(start)
            entries = await self._list_candidates(start, principal)
            if calendars := [entry for entry in entries if _is_event_collection(entry)]:
                default_paths = await self._find_default_paths(principal, entries) if len(calendars) > 1 else set()
                uris = principal.list_hrefs(f"{CALDAV}calendar-user-address-set")
                return Account(_build_collections(calendars, default_paths), frozenset(map(normalize_address, uris)))
        remediation = f"Check `caldav` under [{self._client.table}]."
        if self._errors:
            error = self._errors[0]
            raise HarkenError(
                f"No calendar was found: {error.cause}",
                error.remediation or remediation,
                is_transient=error.is_transient,
            )
        raise HarkenError(f"{self._client.table} has no calendar.", remediation)

    async def _fetch_principal(self, start: Entry) -> Entry:
        """Return the entry of the user's principal, or `start` if the server names none."""
        hrefs = start.list_hrefs(f"{DAV}current-user-principal")
        if not hrefs or _get_path(start.url.join(hrefs[0])) == _get_path(start.url):
            return start
        return await self._fetch_entry(start.url.join(hrefs[0])) or start

    async def _list_candidates(self, start: Entry, principal: Entry) -> list[Entry]:
        if _is_event_collection(start):
            return [start]
        home_owner = start if start.list_hrefs(_HOME_SET) else principal
        homes = [home_owner.url.join(href) for href in home_owner.list_hrefs(_HOME_SET)]
        is_ancestor = any(_get_path(url).startswith(_get_path(start.url)) for url in (home_owner.url, *homes))
        if not is_ancestor:  # The configured URL may be a home that another user shares.
            entries = await self._fetch_entries(start.url, depth=1)
            if any(map(_is_event_collection, entries)):
                return entries
        if not homes:  # QQ names no principal, and lists the collections at its well-known URL.
            return await self._fetch_entries(principal.url, depth=1)
        return [entry for url in homes for entry in await self._client.fetch_entries("PROPFIND", url, _PROPFIND, 1)]

    async def _find_default_paths(self, principal: Entry, entries: list[Entry]) -> set[str]:
        """Return the path of the default collection, which RFC 6638 defines as a property of the inbox."""
        entries = [principal, *entries]
        inbox_hrefs = principal.list_hrefs(f"{CALDAV}schedule-inbox-URL")
        if inbox_hrefs and not any(entry.list_hrefs(_DEFAULT_URL) for entry in entries):
            entries = await self._fetch_entries(principal.url.join(inbox_hrefs[0]), depth=0)
        return {_get_path(entry.url.join(href)) for entry in entries for href in entry.list_hrefs(_DEFAULT_URL)}

    async def _fetch_entry(self, url: httpx.URL) -> Entry | None:
        return next(iter(await self._fetch_entries(url, depth=0)), None)

    async def _fetch_entries(self, url: httpx.URL, depth: int) -> list[Entry]:
        """Return no entries if the server rejects the request, because another step may still succeed."""
        try:
            return await self._client.fetch_entries("PROPFIND", url, _PROPFIND, depth)
        except ResponseError as error:
            self._errors.append(error)
            return []


def _get_path(url: httpx.URL) -> str:
    return url.path.rstrip("/") + "/"


def _is_event_collection(entry: Entry) -> bool:
    names = [component.get("name") for component in entry.properties.iterfind(f".//{CALDAV}comp")]
    return entry.has_type(f"{CALDAV}calendar") and (not names or "VEVENT" in names)


def _build_collections(entries: list[Entry], default_paths: set[str]) -> list[Collection]:
    collections = []
    name_counts: Counter[str] = Counter()
    for entry in sorted(entries, key=lambda entry: str(entry.url)):
        last_segment = entry.url.path.rstrip("/").rpartition("/")[2]
        display_name = entry.get_text(f"{DAV}displayname") or last_segment
        # Radicale displays the path of a collection that has no name.
        name = last_segment if display_name == entry.url.path.strip("/") else display_name
        name = truncate_line(name.replace("/", "-").replace("|", "-"), 60)
        name_counts[name.casefold()] += 1
        if name_counts[name.casefold()] > 1:
            name = f"{name} ({name_counts[name.casefold()]})"
        privileges = {element.tag for element in entry.properties.iterfind(f".//{DAV}privilege/*")}
        is_writable = not privileges or not privileges.isdisjoint(_WRITE_PRIVILEGES)  # Google reports none.
        collections.append(
            Collection(entry.url, name, display_name, is_writable, _get_path(entry.url) in default_paths)
        )
    return collections
