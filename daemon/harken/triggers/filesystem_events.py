"""Filesystem notifications for a directory. They are only hints, which callers must check against stored state."""

import asyncio
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from watchdog import events
from watchdog.observers import Observer

from harken.common.errors import describe_error
from harken.parts.part import Signal

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.5  # Used when the directory cannot be watched, such as at the OS watch limit.
MAX_CHANGED_PATHS = 20_000  # Beyond this, a full scan is cheaper.

_EVENT_TYPES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class DirectoryWatcher(events.FileSystemEventHandler):
    """An async context manager that collects the changed paths in `root`, and sets `signal` on each event."""

    def __init__(self, root: Path, signal: Signal, *, recursive: bool, follow_links: bool = False) -> None:
        self._root = root
        self._signal = signal
        self._is_recursive = recursive
        self._follow_links = follow_links
        self._loop = asyncio.get_running_loop()
        self._observer = Observer()
        self._changed_paths: set[str] | None = None
        self._link_directories: set[Path] = set()
        self._root_identity = self._get_root_identity()
        self.polling_reason: str | None = None  # The error that prevented watching, if any.

    async def __aenter__(self) -> Self:
        self._observer.start()
        try:
            await asyncio.to_thread(
                self._observer.schedule,
                self,
                str(self._root),
                recursive=self._is_recursive,
                event_filter=_EVENT_TYPES,
                follow_symlink=self._follow_links,
            )
        except OSError as error:
            self.polling_reason = describe_error(error)
            log.warning("%s cannot be watched, so it is polled: %s", self._root, self.polling_reason)
        except BaseException:
            self._observer.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._observer.stop)

    async def watch_link_targets(self, files: Iterable[str | Path]) -> None:
        """Also watch the directories that `files` resolve into, if the watch on the root does not cover them."""
        directories = await asyncio.to_thread(lambda: {Path(file).resolve().parent for file in files})
        for directory in directories - self._link_directories:
            if directory != self._root and not (self._is_recursive and directory.is_relative_to(self._root)):
                with suppress(OSError):  # The next scan finds the change instead.
                    await asyncio.to_thread(self._observer.schedule, self, str(directory), event_filter=_EVENT_TYPES)
        self._link_directories |= directories

    def dispatch(self, event: events.FileSystemEvent) -> None:
        with suppress(RuntimeError):  # The event loop is closed.
            self._loop.call_soon_threadsafe(self._record_event, event)

    def _record_event(self, event: events.FileSystemEvent) -> None:
        if (
            self._changed_paths is None
            or isinstance(event, events.EventsLostEvent)
            or len(self._changed_paths) > MAX_CHANGED_PATHS
        ):
            self._changed_paths = None
        else:
            suffix = "/" if event.is_directory else ""
            event_paths = filter(None, (event.src_path, event.dest_path))
            self._changed_paths.update(os.fsdecode(path) + suffix for path in event_paths)
        self._signal.set()

    def pop_changed_paths(self) -> set[str] | None:
        """Return and clear the changed paths. A directory has a trailing slash.

        Return None if a full scan is needed: on the first call, after lost or too many events, and while polling.
        """
        paths = self._changed_paths
        self._changed_paths = set()
        return None if self.polling_reason else paths

    @property
    def has_changes(self) -> bool:
        """Whether changed paths or a full scan are pending. Polling alone does not make it True."""
        return self._changed_paths != set()

    async def wait(self, timeout: float | None = None) -> None:
        """Wait for the signal or for `timeout` seconds. While polling, wait at most POLL_INTERVAL_SECONDS."""
        if self.polling_reason:
            timeout = min(timeout or POLL_INTERVAL_SECONDS, POLL_INTERVAL_SECONDS)
        await self._signal.wait(timeout)

    def is_stale(self) -> bool:
        """Return whether events can no longer arrive, because the root was removed or replaced or a thread died."""
        is_alive = self._observer.is_alive() and all(emitter.is_alive() for emitter in self._observer.emitters)
        return not is_alive or self._root_identity is None or self._get_root_identity() != self._root_identity

    def _get_root_identity(self) -> tuple[int, int] | None:
        try:
            status = self._root.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino
