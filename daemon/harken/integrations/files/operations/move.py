"""Moving files, and trashing them. Nothing is overwritten, and nothing is deleted while it can be undone."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from harken.common.errors import HarkenError, UnknownOutcomeError, describe_error
from harken.common.file_names import normalize_name
from harken.common.home import abbreviate_path
from harken.common.text import format_count
from harken.integrations.files.write_risk import assess_file_change, drop_scratch_effect
from harken.operations import atomic_io, path_policy, saved_files
from harken.operations.operation import Action, Context, Result, Risk, UndoContext, operation
from harken.security import protected_paths
from harken.store import generated_items
from harken.store.result_details import ChangeType, build_changes

MAX_PREVIEW_FILES = 15


@dataclass(frozen=True, slots=True)
class FileMoveRecord:
    """The undo record of a move, or of a move to the trash."""

    source: Path
    destination: Path

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {"source": str(self.source), "destination": str(self.destination)}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `data` stores."""
        return cls(Path(data["source"]), Path(data["destination"]))


async def _assess_relocation(context: Context, summary: str, source: Path, *destinations: Path) -> Action:
    """Return the action for moving `source` to `destinations`, or to the trash if there are none.

    The assessment of a directory covers the files in it. Raise HarkenError if `source` does not exist.
    """
    action = Action(Risk.WRITE, summary, targets=(source, *destinations))
    assessed_action = await assess_file_change(context, action)
    if assessed_action.risk is Risk.FORBIDDEN:
        return assessed_action
    if not os.path.lexists(source):
        raise HarkenError(f"There is no {abbreviate_path(source)}.", "Check the path with list_files.")
    if source.is_symlink():
        return replace(assessed_action, preview=f"It is a link to {os.readlink(source)}")
    if not atomic_io.is_real_directory(source):
        return assessed_action
    protected_locations = path_policy.list_protected_paths(context, is_write=True)
    if source == context.work_directory or any(
        path.is_relative_to(endpoint) for path in protected_locations for endpoint in (source, *destinations)
    ):
        return replace(action, risk=Risk.FORBIDDEN, reason="it holds keys, credentials or Harken's own state")
    contained_files = await asyncio.to_thread(atomic_io.list_contained_files, source)
    relative_paths = [file.relative_to(source) for file in contained_files]
    if any(
        protected_paths.is_secret_name(part) or part.casefold() == "skill.md"
        for relative_path in relative_paths
        for part in relative_path.parts
    ):
        return replace(action, risk=Risk.FORBIDDEN, reason="it holds keys, credentials or a skill")
    lines = [
        f"The folder holds {format_count(len(contained_files), 'file')}.",
        *map(str, relative_paths[:MAX_PREVIEW_FILES]),
    ]
    if len(relative_paths) > MAX_PREVIEW_FILES:
        lines.append("…")
    preview = "\n".join(lines)
    assessed_action = await assess_file_change(
        context, replace(action, preview=preview, contained_targets=tuple(contained_files))
    )
    has_hidden_files = any(part.startswith(".") for relative_path in relative_paths for part in relative_path.parts)
    leaves_work_directory = source.is_relative_to(context.work_directory) and not all(
        path.is_relative_to(context.work_directory) for path in destinations
    )
    if has_hidden_files and leaves_work_directory:
        return replace(assessed_action, risk=Risk.DESTRUCTIVE, reason="hidden files can change what other programs do")
    return assessed_action


async def _move_with_undo(context: Context, source: Path, destination: Path) -> None:
    """Record the undo record and move `source` to `destination`, unless an interrupted attempt completed the move."""
    if await context.effects.find_recorded():
        if not os.path.lexists(source):
            return
        if os.path.lexists(destination):  # A move across file systems was interrupted after the copy.
            raise UnknownOutcomeError(
                f"Harken was interrupted, and there is now both {abbreviate_path(source)} and {destination}."
            )
    _check_path_unused(destination)
    try:
        item_keys = await asyncio.to_thread(atomic_io.list_moved_item_keys, source, destination)
        async with context.journal.write() as tx:
            await generated_items.record_items(tx, *item_keys)
            await context.effects.record(tx, FileMoveRecord(source, destination))
        await asyncio.to_thread(atomic_io.move_path, source, destination)
    except OSError as error:
        if os.path.lexists(destination):
            raise UnknownOutcomeError(
                f"It was copied, but not all of it could be removed: {describe_error(error)}"
            ) from None
        raise HarkenError(f"{abbreviate_path(source)} cannot be moved: {describe_error(error)}") from None


def _check_path_unused(path: Path) -> None:
    if os.path.lexists(path):
        raise HarkenError(f"{abbreviate_path(path)} exists already, and is not overwritten.", "Choose another name.")


async def _undo_move(undo_context: UndoContext) -> None:
    record = undo_context.effect.load_record(FileMoveRecord)
    source = record.source
    destination = record.destination
    if not os.path.lexists(destination):
        raise HarkenError(f"{abbreviate_path(destination)} is no longer there.")
    if os.path.lexists(source):
        raise HarkenError(f"Something else is at {abbreviate_path(source)} now.", f"The file stays at {destination}.")
    item_keys = await asyncio.to_thread(atomic_io.list_moved_item_keys, destination, source)
    async with undo_context.db.write() as tx:
        await generated_items.record_items(tx, *item_keys)
    await asyncio.to_thread(atomic_io.move_path, destination, source)


async def _resolve_source(context: Context, path: str) -> Path:
    """Return the entry that `path` names, or its working copy if the thread saved it."""
    working_copies = await saved_files.restore_working_copies(context)
    source = path_policy.resolve_entry(context, path)
    return working_copies.get(source, source)


async def _assess_move_file(context: Context, path: str, to: str) -> Action:
    source = await _resolve_source(context, path)
    destination = path_policy.resolve_path(context, to)
    if not (to.startswith(("/", "~")) or source.is_relative_to(context.work_directory)):
        # A relative destination starts in the directory of the source.
        destination = path_policy.resolve_path(context, str(source.parent / to))
    if destination == source and Path(to).name not in (source.name, "", "..") and not to.endswith("/"):
        respelled_path = source.with_name(Path(to).name)
        if normalize_name(respelled_path.name).strip() == normalize_name(source.name).strip():
            destination = respelled_path  # The rename changes only the spelling.
    if destination.is_dir() or to.endswith("/"):
        destination = path_policy.match_spelling(context, destination / source.name)
    action = await _assess_relocation(
        context, f"Move {abbreviate_path(source)} to {abbreviate_path(destination)}", source, destination
    )
    if action.risk is not Risk.FORBIDDEN:
        _check_path_unused(destination)
        if destination.is_relative_to(source):
            raise HarkenError(f"{abbreviate_path(source)} cannot be moved into itself.")
        if destination.is_relative_to(context.work_directory) and not source.is_relative_to(context.work_directory):
            raise HarkenError("The work folder is cleared in time, so the owner's files are not moved into it.")
    return replace(action, daily_limit=200)


@operation(_assess_move_file, name="move_file", capability="moving", scope="local", timeout=600, undo=_undo_move)
async def move_file(context: Context, path: str, to: str) -> Result:
    """Move or rename a file or folder. `to` is its new path, or a folder ending in /."""
    source, destination = context.action.paths
    await _move_with_undo(context, source, destination)
    if source.is_relative_to(context.work_directory):
        moved_files = await asyncio.to_thread(atomic_io.list_contained_files, destination)
        report = await saved_files.save_outputs(context, moved_files)
        if not report.unsaved_paths:
            report.trashed_paths = await saved_files.trash_saved_files(context, [source])
        drop_scratch_effect(context)
        if report.saved_paths or report.unsaved_paths:
            receipt = f"Renamed {source.name} to {destination.name}; {report.format_receipt()}"
            details = build_changes(ChangeType.TRASHED) if report.trashed_paths else None
            return Result(receipt, receipt=receipt, details=details)
    receipt = f"Moved {abbreviate_path(source)} to {abbreviate_path(destination)}"
    return Result(
        f"It is now {abbreviate_path(destination)}.", receipt=receipt, details=build_changes(ChangeType.MOVED)
    )


async def _assess_trash_file(context: Context, path: str) -> Action:
    source = await _resolve_source(context, path)
    return await _assess_relocation(context, f"Trash {abbreviate_path(source)}", source)


@operation(_assess_trash_file, name="trash_file", capability="moving", scope="local", timeout=600, undo=_undo_move)
async def trash_file(context: Context, path: str) -> Result:
    """Delete or remove a file or folder, by moving it to a trash from which the owner can get it back."""
    source = context.action.paths[0]
    run_id = context.journal.run.id
    if source.is_relative_to(context.work_directory):  # In the trash it would bypass the work directory's limit.
        report = saved_files.SaveReport(trashed_paths=await saved_files.trash_saved_files(context, [source]))
        await asyncio.to_thread(atomic_io.remove_path, source)
        if report.trashed_paths:
            receipt = f"{report.format_receipt()} (`harken undo {run_id}` brings it back)"
            return Result(receipt, receipt=receipt, details=build_changes(ChangeType.TRASHED))
        return Result(f"{abbreviate_path(source)} is deleted.", receipt=f"Deleted the scratch file {source.name}")
    trash_path = Path(os.path.realpath(context.home.undo), str(run_id), context.call_key, source.name)
    await _move_with_undo(context, source, trash_path)
    return Result(
        f"{abbreviate_path(source)} is in the trash.",
        receipt=f"Trashed {abbreviate_path(source)} (`harken undo {run_id}` brings it back)",
        details=build_changes(ChangeType.TRASHED),
    )
