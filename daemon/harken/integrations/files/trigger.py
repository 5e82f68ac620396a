"""The file trigger: one wake for each debounced change, including changes made while Harken was not running."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path

from harken.common.errors import HarkenError, describe_error
from harken.common.globs import Glob
from harken.common.home import abbreviate_path
from harken.integrations.files.file_digests import BaselineReader, has_new_content, read_entries
from harken.integrations.files.file_state import FileState, is_downloading, is_open_for_writing, read_file_states
from harken.integrations.files.trigger_wakes import build_file_wake, explain_file
from harken.skills.discovery import IGNORED_DIRECTORIES
from harken.skills.skill import Skill
from harken.skills.wake_rules import BUILT_IN_SCHEMAS, EventFilter
from harken.store import Sql, file_index, generated_items
from harken.store.wake_types import FilePayload
from harken.store.wakes import Wake
from harken.triggers.filesystem_events import DirectoryWatcher
from harken.triggers.intake import Intake
from harken.triggers.source import EventSource
from harken.triggers.trigger import RecentEvents, TriggerType
from harken.triggers.watch import Watch

DEBOUNCE_SECONDS = 0.45  # How long a file must stay unchanged.
OPEN_FILE_DEBOUNCE_SECONDS = 10  # The same, while a process has the file open for writing.
RESCAN_INTERVAL_SECONDS = 900  # Events can be lost silently, for example on network mounts.
MAX_DEPTH = 20
BATCH_SIZE = 200

_TEMPORARY_SUFFIXES = (".part", ".partial", ".crdownload", ".download", ".tmp", ".swp", "~")


def _create_parts(intake: Intake, watches: Iterable[Watch]) -> list[FileWatcher]:
    """Return one watcher for each root directory of the file globs among `watches`."""
    globs_by_root: dict[Path, dict[Watch, Glob]] = {}
    for watch in watches:
        if watch.event_filter.files:
            glob = Glob(watch.event_filter.files)
            globs_by_root.setdefault(glob.root, {})[watch] = glob
    return [FileWatcher(intake, root, globs) for root, globs in globs_by_root.items()]


class FileWatcher(EventSource):
    """Watches the directory `root` for `globs`, and submits a wake for each file that differs from a watch's index."""

    def __init__(self, intake: Intake, root: Path, globs: dict[Watch, Glob]) -> None:
        super().__init__(f"files:{abbreviate_path(root)}")
        self.settings = {watch: str(glob) for watch, glob in globs.items()}
        self._intake = intake
        self._root = root
        self._globs = globs
        self._indexes: dict[Watch, file_index.FileIndex] = {}
        self._pending_changes: dict[str, tuple[FileState, float]] = {}
        self._scanned_at = 0.0
        self._baseline_reader = BaselineReader()
        home = intake.home
        self._internal_prefixes = tuple(
            f"{directory}/" for directory in (home.data, home.logs, home.work, home.cache, home.secrets)
        )

    def can_serve(self, event_filter: EventFilter) -> bool:
        return any(watch.event_filter == event_filter for watch in self._globs)

    def request_poll(self) -> None:
        self._scanned_at = 0
        self.signal.set()

    def list_wakes_since(self, since: float) -> list[tuple[float, Wake]]:
        """Return the ctime and the wake of each watched file changed since `since`. This blocks, and stores nothing."""
        self._check_root()
        timed_wakes = []
        for path in self._walk_files(str(self._root)):
            state = read_file_states([path]).get(path)
            if state and state.ctime >= since:
                timed_wakes.append((state.ctime, build_file_wake(path, state, is_new=True)))
        return timed_wakes

    async def run(self) -> None:
        is_recursive = any(glob.is_recursive for glob in self._globs.values())
        for watch in self._globs:
            async with self._intake.db.write() as tx:
                self._indexes[watch] = await file_index.ensure_index(tx, watch.key, watch.since)
        while True:
            await asyncio.to_thread(self._check_root)
            async with DirectoryWatcher(self._root, self.signal, recursive=is_recursive) as events:
                while not events.is_stale():
                    if any(str(Glob(glob.text)) != str(glob) for glob in self._globs.values()):
                        self._intake.request_replan()  # A name now denotes a directory, or a link has changed.
                    await self._process_events(events)
                    polling_reason = events.polling_reason
                    polling_note = f" Polling, since it cannot be watched: {polling_reason}" if polling_reason else ""
                    patterns = ", ".join(sorted({glob.pattern for glob in self._globs.values()}))
                    await self._intake.health.beat(self.name, f"Watching {patterns}.{polling_note}")
                    await events.wait(self._get_debounce_delay())
                    await asyncio.sleep(0.02)  # Coalesce the events of one write.

    def _check_root(self) -> None:
        try:
            os.scandir(self._root).close()
        except OSError as error:
            watch_names = ", ".join(sorted({watch.routine_name or "an expectation" for watch in self._globs}))
            cause = f"The folder {self._root} cannot be watched: {describe_error(error)}"
            raise HarkenError(
                cause, f"Create or mount it, or change the glob in {watch_names}.", is_transient=True
            ) from None

    async def _process_events(self, events: DirectoryWatcher) -> None:
        """Compare the paths that `events` reports, or all paths if a rescan is due, and store the debounced changes."""
        started_at = time.time()
        changed_paths = events.pop_changed_paths()
        if changed_paths is None or not 0 <= started_at - self._scanned_at < RESCAN_INTERVAL_SECONDS:
            await self._scan_directory()
            self._scanned_at = started_at
        else:
            await self._compare_changed_paths(changed_paths)
        stable_files = iter(await asyncio.to_thread(self._collect_stable_files) if self._pending_changes else ())
        while batch := dict(islice(stable_files, BATCH_SIZE)):
            await self._store_changes(batch)
            if len(batch) == BATCH_SIZE:
                await self._intake.health.beat(self.name, "Catching up.")
        if not self._pending_changes or time.time() - self._scanned_at > OPEN_FILE_DEBOUNCE_SECONDS:
            self.last_polled_at = self._scanned_at

    async def _compare_changed_paths(self, changed_paths: set[str]) -> None:
        """Compare `changed_paths` with the indexes. A path that ends in "/" is a directory, which is scanned."""
        file_paths = []
        scanned_directory = None
        for path in sorted(changed_paths):
            if scanned_directory and path.startswith(scanned_directory):
                continue
            if path.endswith("/"):
                scanned_directory = path
                await self._scan_directory(path)
            elif self._find_watches(path):
                file_paths.append(path)
        for batch in batched(file_paths, BATCH_SIZE, strict=False):
            await self._compare_paths(batch)

    def _find_watches(self, path: str) -> list[Watch]:
        name = os.path.basename(path).lower()
        components = path[len(str(self._root)) :].split("/")
        if path.startswith(self._internal_prefixes) or not IGNORED_DIRECTORIES.isdisjoint(components):
            return []
        is_temporary = name.endswith(_TEMPORARY_SUFFIXES) or name.startswith("~$")
        return [
            watch
            for watch, glob in self._globs.items()
            if glob.matches(path) and (not is_temporary or glob.pattern.lower().endswith(_TEMPORARY_SUFFIXES))
        ]

    def _walk_files(self, start_directory: str) -> Iterator[str]:
        """Yield the paths of the watched files in and below `start_directory`."""
        patterns = [glob.pattern for glob in self._globs.values()]
        max_depth = max(MAX_DEPTH if "**" in pattern else pattern.count("/") for pattern in patterns)
        includes_hidden = any(pattern.startswith(".") or "/." in pattern for pattern in patterns)

        def can_enter(directory: str) -> bool:
            names = Path(directory).relative_to(self._root).parts
            is_visible = includes_hidden or not any(name.startswith(".") for name in names)
            return is_visible and len(names) <= max_depth and IGNORED_DIRECTORIES.isdisjoint(names)

        if not can_enter(start_directory):
            return
        for directory, subdirectories, names in os.walk(start_directory):
            subdirectories[:] = [name for name in subdirectories if can_enter(os.path.join(directory, name))]
            yield from filter(self._find_watches, (os.path.join(directory, name) for name in names))

    async def _scan_directory(self, start_directory: str | None = None) -> None:
        """Compare all files under `start_directory`, or under the root, with the indexes.

        Batches bound the memory use.
        """
        db = self._intake.db
        paths = self._walk_files(start_directory or str(self._root))
        indexed_counts = Counter[int]()
        await asyncio.to_thread(self._check_root)
        while batch := await asyncio.to_thread(list, islice(paths, BATCH_SIZE)):
            indexed_counts += await self._compare_paths(batch)
        for watch, index in self._indexes.items():
            if not index.is_scanned:
                async with db.write() as tx:
                    await file_index.mark_scanned(tx, index.id)
                self._indexes[watch] = replace(index, is_scanned=True)
            if await file_index.count_paths(db, index.id, start_directory or "") == indexed_counts[index.id]:
                continue
            # An empty root may be the mount point of an absent disk, whose files would all return as new.
            if await asyncio.to_thread(lambda: any(self._root.iterdir())):
                stored_paths = [start_directory or ""]
                while stored_paths := await file_index.list_paths(
                    db, index.id, start_directory or "", stored_paths[-1], BATCH_SIZE
                ):
                    await self._compare_paths(stored_paths)

    async def _compare_paths(self, paths: Sequence[str]) -> Counter[int]:
        """Mark as pending the `paths` that differ from an index, and remove the deleted ones from it.

        Return, by index id, how many of `paths` remain indexed.
        """
        db = self._intake.db
        indexed_counts = Counter[int]()
        states = await asyncio.to_thread(read_file_states, filter(self._find_watches, paths))
        now = time.monotonic()
        for watch, index in self._indexes.items():
            glob = self._globs[watch]
            matching_states = states
            if len(self._globs) != 1:
                matching_states = {path: state for path, state in states.items() if glob.matches(path)}
            stored_entries = await file_index.get_entries(db, index.id, paths)
            stored_entries |= await self._record_baseline(index, matching_states, stored_entries)
            for path, state in matching_states.items():
                if path in self._pending_changes:
                    is_unchanged = self._pending_changes[path][0] == state
                else:
                    is_unchanged = path in stored_entries and state.matches(stored_entries[path])
                if not is_unchanged:
                    self._pending_changes[path] = (state, now)
            if removed_paths := stored_entries.keys() - matching_states.keys():
                async with db.write() as tx:
                    await file_index.update_entries(tx, index.id, {}, removed_paths)
            indexed_counts[index.id] = len(stored_entries) - len(removed_paths)
        return indexed_counts

    async def _record_baseline(
        self, index: file_index.FileIndex, states: dict[str, FileState], stored: dict[str, file_index.FileEntry]
    ) -> dict[str, file_index.FileEntry]:
        """Store and return entries for the files in `states` that predate `index`, or whose entries predate digests."""
        existing = {
            path: state
            for path, state in states.items()
            if stored.get(path) == file_index.FileEntry(state.version)
            or (path not in stored and not index.is_scanned and state.ctime <= index.since)
        }
        if not existing:
            return {}
        entries = await asyncio.to_thread(self._baseline_reader.read_entries, existing)
        async with self._intake.db.write() as tx:
            await file_index.update_entries(tx, index.id, entries)
        return entries

    def _get_debounce_delay(self) -> float | None:
        """Return the seconds until the pending changes must be checked again, or None if there are none."""
        if not self._pending_changes:
            return None
        remaining_seconds = [
            observed_at + DEBOUNCE_SECONDS - time.monotonic() for _, observed_at in self._pending_changes.values()
        ]
        return max(
            0.02, min(seconds if seconds > -DEBOUNCE_SECONDS else DEBOUNCE_SECONDS for seconds in remaining_seconds)
        )

    def _collect_stable_files(self) -> list[tuple[str, FileState]]:
        """Return the pending files that are unchanged for DEBOUNCE_SECONDS and completely written, oldest first."""
        now = time.monotonic()
        due_changes = {
            path: entry for path, entry in self._pending_changes.items() if now - entry[1] >= DEBOUNCE_SECONDS
        }
        current_states = read_file_states(list(due_changes))
        stable_files = []
        for path, (state, observed_at) in due_changes.items():
            if path not in current_states:
                del self._pending_changes[path]
            elif current_states[path] != state:
                self._pending_changes[path] = (current_states[path], now)
            elif not is_downloading(path, state) and (
                now - observed_at >= OPEN_FILE_DEBOUNCE_SECONDS or not is_open_for_writing(path)
            ):
                stable_files.append((path, current_states[path]))
        return sorted(stable_files, key=lambda entry: entry[1].ctime)

    async def _store_changes(self, batch: dict[str, FileState]) -> None:
        """In one transaction, submit the wakes for `batch` and update the indexes.

        Harken's own writes cause no wake.
        """
        entries = await asyncio.to_thread(read_entries, batch)
        async with self._intake.write_transaction() as tx:
            generated_keys = await generated_items.filter_generated(
                tx, (generated_items.format_file_key(path, state.version) for path, state in batch.items())
            )
            watches_by_path = {path: self._find_watches(path) for path in batch}
            for watch, index in self._indexes.items():
                stored_entries = await file_index.get_entries(tx, index.id, batch)
                watched_entries = {path: entry for path, entry in entries.items() if watch in watches_by_path[path]}
                for path, entry in watched_entries.items():
                    previous = stored_entries.get(path)
                    is_rewritten = previous is None or previous.version != entry.version
                    if is_rewritten and generated_items.format_file_key(path, entry.version) in generated_keys:
                        continue
                    # An expectation waits for the file to arrive, so identical content satisfies it too.
                    if has_new_content(previous, entry) or (is_rewritten and watch.job_id is not None):
                        wake = build_file_wake(path, batch[path], is_new=previous is None)
                        await self._intake.submit_wake(tx, watch, wake)
                await file_index.update_entries(tx, index.id, watched_entries)
        for path in batch:
            del self._pending_changes[path]


async def _reconcile_indexes(tx: Sql, previous_watches: list[Watch], watches: list[Watch]) -> None:
    """Keep a file index for exactly the file watches among `watches`."""
    file_watches = [watch for watch in watches if watch.event_filter.files]
    await file_index.retain_indexes(tx, [watch.key for watch in file_watches])
    for watch in set(file_watches) - set(previous_watches):
        await file_index.ensure_index(tx, watch.key, watch.since)


async def _list_recent_files(intake: Intake, routine: Skill, since: float, limit: int) -> RecentEvents:
    """Return every file of `routine` that changed since `since`. `limit` is unused, since no content is read."""
    events = RecentEvents()
    watches = [Watch(rule.files, rule.to_event_filter(), since) for rule in routine.wakes if rule.files]
    for watcher in _create_parts(intake, watches):
        try:
            events.timed_wakes.extend(await asyncio.to_thread(watcher.list_wakes_since, since))
        except HarkenError as error:
            events.notes.append(error.cause)
    return events


FILES_TRIGGER = TriggerType(
    schema=BUILT_IN_SCHEMAS["files"],
    create_parts=lambda intake: _create_parts(intake, intake.watches),
    payload_type=FilePayload,
    downtime_label="New or changed files",
    reconcile_watches=_reconcile_indexes,
    list_recent_events=_list_recent_files,
    explain_miss=explain_file,
)
