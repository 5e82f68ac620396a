"""The events of one calendar, from a file, a directory, a URL or CalDAV."""

import asyncio
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home, abbreviate_path
from harken.config import Config
from harken.config.calendar import CalendarSettings
from harken.integrations.calendar import caldav
from harken.integrations.calendar.dav import MAX_BYTES, ResponseError
from harken.integrations.calendar.ical import Document, Listing, Owner, normalize_address
from harken.integrations.calendar.occurrences import list_occurrences
from harken.net import http_client
from harken.processes.isolated_call import run_isolated

MAX_CACHED_WAKES = 8
QUERY_MARGIN = timedelta(days=1)  # A server may evaluate dates and floating times in another zone.


def build_owner(config: Config, settings: CalendarSettings, server_addresses: frozenset[str] = frozenset()) -> Owner:
    """Return the owner's zone and every address under which they may be invited."""
    mail_logins = [login for account in config.mail.values() for login in (account.address, account.user)]
    logins = [settings.address, settings.user, *mail_logins]
    addresses = {normalize_address(login) for login in logins if login and "@" in login}
    return Owner(config.timezone, server_addresses | addresses)


def _read_files(path: Path, warnings: list[str]) -> list[Document]:
    try:
        is_directory = path.is_dir()
        files = sorted(filter(Path.is_file, path.rglob("*.[iI][cC][sS]"))) if is_directory else [path]
        if sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise HarkenError(f"{abbreviate_path(path)} is larger than {MAX_BYTES >> 20} MiB.")
        if not is_directory:
            return [Document("", path.read_bytes())]
    except OSError as error:
        raise HarkenError(f"{abbreviate_path(path)} cannot be read: {describe_error(error)}") from None
    documents = []
    for file in files:
        name = str(file.relative_to(path))
        try:
            documents.append(Document(name, file.read_bytes()))
        except OSError as error:
            warnings.append(f"{name} cannot be read: {describe_error(error)}")
    return documents


@lru_cache(maxsize=MAX_CACHED_WAKES)
def _get_downloads(wake_id: int) -> dict[str, asyncio.Task[http_client.Page]]:
    return {}


async def _download_once(wake_id: int | None, url: str) -> bytes:
    """Return the calendar at `url`. It is requested once for `wake_id`, because its publisher could count requests."""
    downloads = {} if wake_id is None else _get_downloads(wake_id)
    if url not in downloads:
        downloads[url] = asyncio.create_task(http_client.fetch_from_service(http_client.parse_url(url)))
    return (await asyncio.shield(downloads[url])).content


async def _query_server(server: caldav.Server, collection_name: str, start: datetime, end: datetime) -> list[Document]:
    collections = await server.list_collections()
    if collection_name:
        collections = server.filter_collections(collections, collection_name)
    documents = []
    for collection in collections:
        try:
            resources = await server.query_period(collection, start - QUERY_MARGIN, end + QUERY_MARGIN)
        except ResponseError as error:
            if len(collections) == 1:
                raise
            server.warnings.append(f"The calendar {collection.name} was not read: {error.cause}")
            continue
        documents += [
            Document(resource.name, resource.data.encode(), "utf-8", collection.name) for resource in resources
        ]
    return documents


async def read_calendar(
    home: Home,
    config: Config,
    name: str,
    start: datetime,
    end: datetime,
    *,
    collection_name: str = "",
    wake_id: int | None = None,
) -> Listing:
    """Return the events of the table `calendar.NAME` in the period, with a warning for whatever was not read."""
    settings = config.calendar[name]
    owner = build_owner(config, settings)
    warnings: list[str] = []
    if settings.file:
        documents = await asyncio.to_thread(_read_files, settings.file, warnings)
    elif settings.url:
        documents = [Document("", await _download_once(wake_id, settings.url))]
    else:
        async with caldav.connect(home, f"calendar.{name}", settings) as server:
            documents = await _query_server(server, collection_name, start, end)
        owner = build_owner(config, settings, server.addresses)
        warnings = server.warnings
    listing = await run_isolated(list_occurrences, documents, start, end, owner)
    return replace(listing, warnings=list(dict.fromkeys(warnings + listing.warnings)))
