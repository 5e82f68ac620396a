"""Saving what a thread writes under a relative path in the home's `files/`, which retention never deletes.

Operations and the shell act on working copies in the thread's work directory. So the gate treats a thread's own files
as scratch, and a command finds each under the name that it was given, even if `files/` had that name already.

A shell command can outlive its run, so only a write with a recorded intent goes through the journal.
"""

import asyncio
import os
import stat
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from harken.common import saved_paths
from harken.common.errors import HarkenError
from harken.common.home import write_atomically
from harken.common.text import truncate_line
from harken.operations import atomic_io, path_policy
from harken.operations.operation import Context
from harken.operations.undo_records import FileWriteRecord
from harken.store import Sql, effects, file_index, generated_items, saved_files
from harken.store.saved_files import SavedFile

MAX_OUTPUT_FILES = 25  # New files saved from one command or move.

RecordIntent = Callable[[Sql, Path, bytes | None], Awaitable[None]]


@dataclass
class SaveReport:
    """The files that a call saved, moved to the trash, or left unsaved in the work directory."""

    saved_paths: list[Path] = field(default_factory=list)
    trashed_paths: list[Path] = field(default_factory=list)
    unsaved_paths: list[Path] = field(default_factory=list)

    def format_receipt(self) -> str:
        """Return the receipt that lists all paths, or "" if there are none."""
        sections = [f"Saved {path}" for path in self.saved_paths]
        sections += [f"Trashed {path}" for path in self.trashed_paths]
        if self.unsaved_paths:
            listing = truncate_line(", ".join(map(str, self.unsaved_paths)), 500)
            sections.append(f"Not saved, and deleted with the work folder unless moved: {listing}")
        return "; ".join(sections)


def get_saved_name(context: Context, path: Path) -> str | None:
    """Return `path` relative to the work directory, or None if it is outside it or temporary."""
    if context.work_directory not in path.parents:
        return None
    name = path.relative_to(context.work_directory)
    return None if saved_paths.is_temporary(name) else str(name)


async def restore_working_copies(context: Context) -> dict[Path, Path]:
    """Bring the work directory up to date with the thread's saved files, and return the working copies by saved path.

    A file that something else has changed becomes a symbolic link, so that it is protected like the owner's own.
    """
    working_copies = {}
    for file in (await _list_files(context)).values():
        path = _get_path(context, file)
        with suppress(OSError, HarkenError):  # A command has put something else in its way.
            await asyncio.to_thread(_restore_working_copy, context, file)
        if _is_unchanged(context, file):
            working_copies[path] = context.work_directory / file.name
        elif not os.path.lexists(path):
            async with context.journal.db.write() as tx:
                await saved_files.remove_file(tx, file)
    return working_copies


async def save_file(
    context: Context, name: str, content: bytes, record_intent: RecordIntent | None = None, path: Path | None = None
) -> Path:
    """Save `content` for the relative path `name`, replacing only the thread's own file. Return the saved path.

    `record_intent` receives the path and its previous content, in the transaction that precedes the write.
    `path` is the one that an interrupted call had recorded.
    """
    path = path or await _reserve_path(context, name)
    previous = await asyncio.to_thread(atomic_io.read_if_exists, path)
    key = await _store_undo_copy(context, path, previous)
    staged_path, item_key = await asyncio.to_thread(atomic_io.stage_file, path, content, key)
    try:
        async with context.journal.write() if record_intent else context.journal.db.write() as tx:
            await generated_items.record_items(tx, item_key)
            await saved_files.put_file(
                tx, _build_row(context, name, path, file_index.format_version(staged_path.lstat()))
            )
            await _record_effect(tx, context, path, previous, content)
            if record_intent:
                await record_intent(tx, path, previous)
        atomic_io.move_path(staged_path, path)
    finally:
        staged_path.unlink(missing_ok=True)
    return path


async def save_outputs(context: Context, changed_paths: Iterable[Path]) -> SaveReport:
    """Save the files at `changed_paths` in the work directory. New hidden files are skipped.

    A top-level entry is saved completely or not at all, so that an unpacked archive cannot displace a report.
    """
    report = SaveReport()
    thread_files = await _list_files(context)
    names_by_entry: dict[str, list[str]] = {}
    for path in sorted(changed_paths, key=lambda path: (len(path.parts), path)):
        name = get_saved_name(context, path)
        if name is None or not path.is_file(follow_symlinks=False):
            continue
        if name in thread_files:
            await _save_working_copy(context, name, report)
        elif _is_output(PurePath(name)):
            names_by_entry.setdefault(PurePath(name).parts[0], []).append(name)
    remaining_count = MAX_OUTPUT_FILES
    for entry, names in names_by_entry.items():
        if len(names) > remaining_count:
            report.unsaved_paths.append(context.work_directory / entry)
            continue
        remaining_count -= len(names)
        for name in names:
            await _save_working_copy(context, name, report)
    return report


async def trash_saved_files(context: Context, removed_paths: Iterable[Path]) -> list[Path]:
    """Move to the trash the thread's files whose working copies were at or below `removed_paths`, and return them."""
    removed = set(removed_paths)
    trashed_paths = []
    for file in (await _list_files(context)).values():
        working_copy = context.work_directory / file.name
        if removed.isdisjoint([working_copy, *working_copy.parents]):
            continue
        path = _get_path(context, file)
        if _is_unchanged(context, file):
            previous = await asyncio.to_thread(atomic_io.read_bytes, path)
            await _store_undo_copy(context, path, previous)
            async with context.journal.db.write() as tx:
                await _record_effect(tx, context, path, previous, None)
            path.unlink()
            trashed_paths.append(path)
        async with context.journal.db.write() as tx:
            await saved_files.remove_file(tx, file)
    return trashed_paths


def scan_work_directory(context: Context) -> dict[Path, str]:
    """Return the version of each regular file in the work directory. This blocks."""
    versions = {}
    for directory, _, names in context.work_directory.walk():
        for name in names:
            with suppress(OSError):
                status = (directory / name).lstat()
                if stat.S_ISREG(status.st_mode):
                    versions[directory / name] = file_index.format_version(status)
    return versions


def write_working_copy(path: Path, content: bytes) -> None:
    """Atomically replace the file at `path` with `content`. This blocks."""
    staged_path, _ = atomic_io.stage_file(path, content, os.urandom(8).hex())
    atomic_io.move_path(staged_path, path)


def _is_output(name: PurePath) -> bool:
    is_hidden = any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    return not (is_hidden or saved_paths.is_internal(name))


async def _save_working_copy(context: Context, name: str, report: SaveReport) -> None:
    try:
        content = await asyncio.to_thread(atomic_io.read_bytes, context.work_directory / name)
        report.saved_paths.append(await save_file(context, name, content))
    except OSError, HarkenError, UnicodeEncodeError:  # It is too large, the disk is full, or its name is not UTF-8.
        report.unsaved_paths.append(context.work_directory / name)


async def _list_files(context: Context) -> dict[str, SavedFile]:
    thread_files = await saved_files.get_thread_files(context.journal.db, context.root_run.thread_id)
    return {name: file for name, file in thread_files.items() if context.is_local_only or not _is_local_only(file)}


def _is_local_only(file: SavedFile) -> bool:
    return PurePath(file.path).is_relative_to(saved_paths.LOCAL_ONLY_DIRECTORY_NAME)


def _get_path(context: Context, file: SavedFile) -> Path:
    return saved_paths.get_saved_directory(context.home) / file.path


def _build_row(context: Context, name: str, path: Path, version: str) -> SavedFile:
    relative_path = path.relative_to(saved_paths.get_saved_directory(context.home))
    return SavedFile(str(relative_path), context.root_run.thread_id, name, version)


def _is_unchanged(context: Context, file: SavedFile) -> bool:
    """Return whether the saved file is as the thread last wrote it, and still writable."""
    try:
        status = _get_path(context, file).lstat()
    except OSError:
        return False
    return file_index.format_version(status) == file.version and bool(status.st_mode & stat.S_IWUSR)


def _restore_working_copy(context: Context, file: SavedFile) -> None:
    path = _get_path(context, file)
    working_copy = context.work_directory / file.name
    if _is_unchanged(context, file):
        if not os.path.lexists(working_copy):
            write_working_copy(working_copy, atomic_io.read_bytes(path))
    elif file.version:  # An empty version is a reservation, whose working copy has not been saved yet.
        with path_policy.open_parent_directory(working_copy, create=True) as directory:
            with suppress(FileNotFoundError):
                os.unlink(working_copy.name, dir_fd=directory)
            if os.path.lexists(path):
                os.symlink(path, working_copy.name, dir_fd=directory)


async def _reserve_path(context: Context, name: str) -> Path:
    root = saved_paths.get_saved_directory(context.home)
    directory = saved_paths.get_saved_directory(context.home, is_local_only=context.is_local_only)
    async with context.journal.db.write() as tx:
        file = (await saved_files.get_thread_files(tx, context.root_run.thread_id)).get(name)
        if file and _is_local_only(file) == context.is_local_only:
            path = _get_path(context, file)
            if _is_unchanged(context, file) or not os.path.lexists(path):
                return path
        reserved = {root / path for path in await saved_files.list_reserved_paths(tx)}
        path = saved_paths.find_unused_path(directory, PurePath(name), reserved)
        await saved_files.put_file(tx, _build_row(context, name, path, ""))
    return path


def _get_effect_key(context: Context, path: Path) -> str:
    """A run has one effect for each saved path, so undo keeps one copy however often the run rewrites the file."""
    return f"saved-{context.journal.run.id}-{(atomic_io.compute_digest(os.fsencode(path)) or '')[:16]}"


async def _store_undo_copy(context: Context, path: Path, previous: bytes | None) -> str:
    """Keep `previous` unless the run has changed `path` before. Return the effect's key."""
    key = _get_effect_key(context, path)
    effect = await effects.find_effect(context.journal.db, key)
    if previous is not None and (effect is None or effect.undone_at):
        undo_path = context.home.undo / str(context.journal.run.id) / key
        undo_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        await asyncio.to_thread(write_atomically, undo_path, previous)
    return key


async def _record_effect(tx: Sql, context: Context, path: Path, previous: bytes | None, content: bytes | None) -> None:
    """Store the effect in the format of `write_file`, whose undo reverses it."""
    key = _get_effect_key(context, path)
    effect = await effects.find_effect(tx, key)
    before_digest = atomic_io.compute_digest(previous)
    if effect and not effect.undone_at:
        before_digest = effect.load_record(FileWriteRecord).before_digest
    record = FileWriteRecord(path, key, before_digest, atomic_io.compute_digest(content), is_saved=True)
    await effects.delete_effect(tx, key)
    if record.before_digest != record.after_digest:
        verb = "Trash" if content is None else "Save"
        await effects.record_effect(tx, context.journal.run.id, key, "write_file", f"{verb} {path}", record)
