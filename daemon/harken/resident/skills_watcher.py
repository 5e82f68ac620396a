"""Keep the store's skill index in sync with the skill directories. Only changed files are read again."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path

from harken.common.text import format_count
from harken.parts.part import Part
from harken.skills import discovery
from harken.skills.requirements import Requirements
from harken.store import heartbeats, skills
from harken.triggers.filesystem_events import DirectoryWatcher
from harken.triggers.intake import Intake

DEBOUNCE_SECONDS = 0.2
REMOVAL_GRACE_SECONDS = 0.8  # A routine file that a checkout or a sync deletes may reappear at once.
RESCAN_TICKS = 10  # Filesystem events can be lost silently.
BATCH_SIZE = 200
MAX_EAGER_SCAN_FILES = 500  # With more files, a client's request triggers a scan only after a filesystem event.


class SkillsWatcher(Part):
    """The component that indexes skill files and reports their errors. It calls `on_change` after each change."""

    def __init__(self, intake: Intake, on_change: Callable[[], None]) -> None:
        super().__init__("skills")
        self._intake = intake
        self._on_change = on_change
        self._refresh_lock = asyncio.Lock()
        self._file_count = 0
        self._symlinked_paths: list[str] = []
        self._is_reported = False
        self._events_by_root: dict[Path, DirectoryWatcher] = {}
        self._is_stale = True

    async def run(self) -> None:
        home = self._intake.home
        while True:
            home.skills.mkdir(exist_ok=True)
            async with AsyncExitStack() as stack:
                roots = self._list_roots()
                watchers = [
                    await stack.enter_async_context(
                        DirectoryWatcher(root, self.signal, recursive=True, follow_links=True)
                    )
                    for root in roots
                ]
                self._events_by_root = dict(zip(roots, watchers, strict=True))
                idle_tick_count = 0
                stack.callback(self._events_by_root.clear)
                while roots == self._list_roots() and not any(watcher.is_stale() for watcher in watchers):
                    idle_tick_count += 1
                    changes = [watcher.pop_changed_paths() for watcher in watchers]
                    if any(paths != set() for paths in changes) or idle_tick_count > RESCAN_TICKS:
                        idle_tick_count = 0
                        await self.refresh()
                        await watchers[0].watch_link_targets(self._symlinked_paths)
                    await self._intake.health.beat(
                        self.name, f"{format_count(self._file_count, 'file')} in the folder."
                    )
                    polling_watchers = (watcher for watcher in watchers if watcher.polling_reason)
                    await next(polling_watchers, watchers[0]).wait()
                    if any(watcher.has_changes for watcher in watchers):
                        await asyncio.sleep(DEBOUNCE_SECONDS)

    def _list_roots(self) -> list[Path]:
        home_root, *shared_roots = discovery.list_roots(self._intake.home)
        return list(dict.fromkeys(root.resolve() for root in (home_root, *filter(os.path.isdir, shared_roots))))

    async def refresh_if_stale(self) -> None:
        """Call `refresh`, unless there are over MAX_EAGER_SCAN_FILES files and none can have changed since the last
        scan.
        """
        may_have_changed = self._is_stale or any(
            watcher.has_changes or watcher.polling_reason or watcher.is_stale()
            for watcher in self._events_by_root.values()
        )
        if (
            may_have_changed
            or self._file_count <= MAX_EAGER_SCAN_FILES
            or [*self._events_by_root] != self._list_roots()
        ):
            await self.refresh()

    async def refresh(self) -> None:
        """Scan the skill directories, update the index and the skills' heartbeats, and call `on_change` if anything
        changed.
        """
        self._is_stale = True
        async with self._refresh_lock:
            if any(not os.path.exists(routine.path) for routine in self._intake.routines.values()):
                await asyncio.sleep(REMOVAL_GRACE_SECONDS)
            removed_paths = await self._list_removed_paths(await self._index_changed_files())
            await self._check_requirements()
            if removed_paths or not self._is_reported:
                await self._report_errors(removed_paths)
                self._on_change()
            self._is_stale = False

    async def _index_changed_files(self) -> set[int]:
        """Index new and changed files, and return the hashes of all scanned paths. Batching bounds the memory use."""
        home = self._intake.home
        db = self._intake.db
        files = discovery.scan_skill_files(home)
        path_hashes: set[int] = set()
        symlinked_paths: list[str] = []

        def read_next_batch() -> dict[str, str]:
            batch = dict(islice(files, BATCH_SIZE))
            symlinked_paths.extend(
                path for path in batch if os.path.islink(path) or os.path.islink(os.path.dirname(path))
            )
            return batch

        while batch := await asyncio.to_thread(read_next_batch):
            path_hashes.update(map(hash, batch))
            stored_versions = await skills.get_file_versions(db, batch)
            changed_files = [(path, version) for path, version in batch.items() if stored_versions.get(path) != version]
            if changed_files:
                self._is_reported = False
                skill_files = await asyncio.to_thread(discovery.load_skill_files, home, changed_files)
                async with db.write() as tx:
                    for skill_file in skill_files:
                        await skills.save_skill_file(tx, skill_file)
        self._file_count = len(path_hashes)
        self._symlinked_paths = symlinked_paths
        return path_hashes

    async def _list_removed_paths(self, path_hashes: set[int]) -> list[str]:
        """Return the indexed paths whose hashes are not in `path_hashes`."""
        removed_paths: list[str] = []
        stored_paths = [""]
        if await skills.count_skill_files(self._intake.db) != len(path_hashes):
            while stored_paths := await skills.list_paths(self._intake.db, stored_paths[-1], BATCH_SIZE):
                removed_paths += [path for path in stored_paths if hash(path) not in path_hashes]
        return removed_paths

    async def _check_requirements(self) -> None:
        """Update the stored unmet requirements, since a program can be installed or removed while no skill changes."""
        stored_requirements = await skills.list_requirements(self._intake.db)

        def find_changes() -> dict[str, str]:
            changes = {}
            for requirements_json, previous_unmet_json in stored_requirements:
                unmet_json = json.dumps(Requirements.model_validate_json(requirements_json).list_unmet())
                if unmet_json != previous_unmet_json:
                    changes[requirements_json] = unmet_json
            return changes

        if unmet_by_requirements := await asyncio.to_thread(find_changes):
            self._is_reported = False
            async with self._intake.db.write() as tx:
                await skills.set_unmet_requirements(tx, unmet_by_requirements)

    async def _report_errors(self, removed_paths: list[str]) -> None:
        """Delete `removed_paths` from the index, and keep a failing heartbeat for each invalid file or unavailable
        routine.
        """
        root = self._intake.home.skills
        async with self._intake.write_transaction() as tx:
            await skills.remove_skill_files(tx, removed_paths)
            unhealthy_rows = [
                row for row in await skills.list_skill_rows(tx, only_unhealthy=True) if row["state"] != "shadowed"
            ]
            rows_by_heartbeat = {f"skill:{os.path.relpath(row['path'], root)}": row for row in unhealthy_rows}
            for name, row in rows_by_heartbeat.items():
                remediation = "Edit the file."
                if row["routine"]:
                    remediation += " Its last good version keeps running."
                if row["state"] == "unavailable":
                    remediation = (
                        f"It does not wake until that is there. `harken routines pause {row['name']}` ends this report."
                    )
                await heartbeats.record_heartbeat(
                    tx, name, "failed", f"{row['path']}, {row['problems'][0]}", remediation
                )
            resolved_names = [
                name for name in await heartbeats.list_heartbeat_names(tx, "skill:") if name not in rows_by_heartbeat
            ]
            for name in resolved_names:
                if os.path.exists(root / name.removeprefix("skill:")):
                    await heartbeats.record_heartbeat(tx, name, "ok", "It loads, or is paused.")
            await heartbeats.report_health_changes(tx)
            await heartbeats.delete_heartbeats(tx, resolved_names)
        self._is_reported = True
