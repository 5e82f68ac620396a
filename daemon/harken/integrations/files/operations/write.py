"""Writing and editing files. The previous content is backed up, so that the change can be undone."""

import asyncio
import difflib
import operator
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

from harken.common.errors import HarkenError, describe_error
from harken.common.home import abbreviate_path, write_atomically
from harken.common.redaction import REDACTED
from harken.common.text import format_count
from harken.common.text_decoding import decode_text
from harken.integrations.files import routine_notes
from harken.integrations.files.text_editing import TextFile, check_text_suffix, parse_text_file
from harken.integrations.files.write_risk import assess_file_change, drop_scratch_effect
from harken.operations import atomic_io, path_policy, provenance, saved_files
from harken.operations.access_rules import is_withheld
from harken.operations.operation import Action, Context, Result, Risk, UndoContext, operation
from harken.operations.undo_records import FileWriteRecord
from harken.store import Sql, generated_items
from harken.store.result_details import ChangeType, build_changes

MAX_DIFF_LINES = 200
MAX_COMPARED_LINES = 5000  # difflib is too slow for more.

ContentTransform = Callable[[Path, bytes | None], bytes]  # From a file's path and content to its new content.


def _count_common_prefix(first_lines: list[str], second_lines: list[str]) -> int:
    """Return the number of equal lines at the start of both lists."""
    return sum(1 for _ in takewhile(bool, map(operator.eq, first_lines, second_lines, strict=False)))


def _decode_for_preview(content: bytes | None, encoding: str) -> list[str]:
    with suppress(HarkenError):
        return decode_text(content or b"", encoding).text.splitlines()
    return ["(binary data)"]


def format_diff(old: bytes | None, new: bytes, encoding: str = "") -> str:
    """Return a diff from `old`, which is None for a new file, to `new`, truncated to MAX_DIFF_LINES.

    Above MAX_COMPARED_LINES, all lines between the common prefix and the common suffix are shown as changed.
    """
    old_lines = _decode_for_preview(old, encoding)
    new_lines = _decode_for_preview(new, encoding)
    if len(old_lines) + len(new_lines) > MAX_COMPARED_LINES:
        prefix_length = _count_common_prefix(old_lines, new_lines)
        suffix_length = _count_common_prefix(old_lines[prefix_length:][::-1], new_lines[prefix_length:][::-1])
        lines = [f"-{line}" for line in old_lines[prefix_length : len(old_lines) - suffix_length]]
        lines += [f"+{line}" for line in new_lines[prefix_length : len(new_lines) - suffix_length]]
    else:
        lines = list(islice(difflib.unified_diff(old_lines, new_lines, lineterm="", n=2), 2 if old else 3, None))
    displayed_lines = [
        line if len(line) <= 2000 else f"{line[:2000]}… ({len(line):,} characters)" for line in lines[:MAX_DIFF_LINES]
    ]
    if len(lines) > MAX_DIFF_LINES:
        displayed_lines.append(f"… and {format_count(len(lines) - MAX_DIFF_LINES, 'more line')}")
    return "\n".join(displayed_lines)


async def _assess_write(context: Context, resolved_path: Path, transform: ContentTransform, encoding: str) -> Action:
    """Return the action for applying `transform` to `resolved_path`, with a diff unless it is safe unattended."""
    verb = "Overwrite" if os.path.lexists(resolved_path) else "Create"
    action = await assess_file_change(
        context, Action(Risk.WRITE, f"{verb} {abbreviate_path(resolved_path)}", targets=(resolved_path,))
    )
    if action.risk is Risk.FORBIDDEN or action.is_safe_unattended:
        return action
    old_content = await asyncio.to_thread(atomic_io.read_if_exists, resolved_path)
    if not old_content:
        check_text_suffix(resolved_path.name)
    try:
        new_content = await asyncio.to_thread(transform, resolved_path, old_content)
    except HarkenError as error:
        can_read = path_policy.is_readable(context, resolved_path) and not is_withheld(
            context, resolved_path, "read_file"
        )
        if can_read and await provenance.has_private_data(context):
            raise
        return replace(action, preview=error.cause)  # Failing without approval would reveal the file's content.
    return replace(action, preview=await asyncio.to_thread(format_diff, old_content, new_content, encoding))


async def _apply_transform(context: Context, transform: ContentTransform) -> Result:
    path = context.action.paths[0]
    name = saved_files.get_saved_name(context, path)
    try:
        if name:
            path = await _write_saved_file(context, name, transform)
        else:
            await _write_in_place(context, path, transform)
    except OSError as error:
        raise HarkenError(f"{abbreviate_path(path)} cannot be written: {describe_error(error)}") from None
    drop_scratch_effect(context)
    display_path = str(path) if path_policy.is_saved(context, path) else abbreviate_path(path)
    text = f"{display_path} is written."
    if name and path.name != Path(name).name:
        text += f" It is saved under that name so that no other file is replaced. In this thread, {name} refers to it."
    return Result(text, receipt=f"Wrote {display_path}", details=build_changes(ChangeType.FILE_WRITTEN))


async def _write_saved_file(context: Context, name: str, transform: ContentTransform) -> Path:
    """Apply `transform` to the file `name` in the work directory, save the result, and return the saved path."""
    working_copy = context.work_directory / name
    record = await _find_record(context)
    path = record.path if record else None
    content = await asyncio.to_thread(atomic_io.read_if_exists, path) if path else None
    is_written = record and atomic_io.compute_digest(content) != record.before_digest
    if path is None or not is_written:
        old_content = await asyncio.to_thread(atomic_io.read_if_exists, working_copy)
        content = await asyncio.to_thread(transform, working_copy, old_content)
        await asyncio.to_thread(path_policy.check_work_capacity, context, len(content))

        async def record_intent(tx: Sql, saved_path: Path, previous: bytes | None) -> None:
            await _record_write(tx, context, saved_path, previous, content)

        path = await saved_files.save_file(context, name, content, record_intent, path)
    if content is not None and os.path.lexists(working_copy):
        await asyncio.to_thread(saved_files.write_working_copy, working_copy, content)
    return path


async def _find_record(context: Context) -> FileWriteRecord | None:
    effect = await context.effects.find_recorded()
    return effect.load_record(FileWriteRecord) if effect else None


async def _record_write(tx: Sql, context: Context, path: Path, old: bytes | None, new: bytes | None) -> None:
    record = FileWriteRecord(path, context.call_key, atomic_io.compute_digest(old), atomic_io.compute_digest(new))
    await context.effects.record(tx, record)


async def _write_in_place(context: Context, path: Path, transform: ContentTransform) -> None:
    """Back up `path` and atomically apply `transform` to it, unless an interrupted attempt has written it."""
    record = await _find_record(context)
    old_content = await asyncio.to_thread(atomic_io.read_if_exists, path)
    if record and atomic_io.compute_digest(old_content) != record.before_digest:
        return
    new_content = await asyncio.to_thread(transform, path, old_content)
    if (
        old_content is not None and not path.stat().st_mode & stat.S_IWUSR
    ):  # A rename would ignore the file's permissions.
        raise HarkenError(f"{abbreviate_path(path)} is read-only.", "Write a copy under another name.")
    if path.is_relative_to(context.work_directory):
        await asyncio.to_thread(path_policy.check_work_capacity, context, len(new_content))
    elif old_content is not None:
        undo_path = context.home.undo / str(context.journal.run.id) / context.call_key
        undo_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        await asyncio.to_thread(write_atomically, undo_path, old_content)
    staged_path, item_key = await asyncio.to_thread(atomic_io.stage_file, path, new_content, context.call_key)
    try:
        async with context.journal.write() as tx:
            await generated_items.record_items(tx, item_key)
            await _record_write(tx, context, path, old_content, new_content)
        atomic_io.move_path(staged_path, path)
    finally:
        staged_path.unlink(missing_ok=True)


async def _undo_write(undo_context: UndoContext) -> None:
    """Restore the previous content, or delete a created file. Raise HarkenError if the file has changed since."""
    record = undo_context.effect.load_record(FileWriteRecord)
    path = record.path
    current_digest = atomic_io.compute_digest(await asyncio.to_thread(atomic_io.read_if_exists, path))
    backup_path = undo_context.home.undo / str(undo_context.effect.run_id) / record.backup_name
    if current_digest == record.before_digest:
        return
    if current_digest != record.after_digest:
        remediation = f"What it held before is in {backup_path}." if record.before_digest else ""
        raise HarkenError("The file has changed since.", remediation)
    if record.before_digest is None:
        path.unlink()
        return
    staged_path, item_key = await asyncio.to_thread(
        atomic_io.stage_file, path, backup_path.read_bytes(), record.backup_name
    )
    async with undo_context.db.write() as tx:
        await generated_items.record_items(tx, item_key)
    atomic_io.move_path(staged_path, path)


def _parse_for_change(path: Path, content: bytes | None, new: str, encoding: str) -> TextFile:
    file = parse_text_file(path.name, content or b"", encoding)
    if content is not None and REDACTED in new and REDACTED not in file.text:
        raise HarkenError(
            f"That would replace a secret in {abbreviate_path(path)} with {REDACTED}.", "Use edit_file around it."
        )
    return file


def _build_overwrite(new: str, encoding: str) -> ContentTransform:
    return lambda path, content: _parse_for_change(path, content, new, encoding).replace_all(new)


async def _assess_write_file(context: Context, path: str, content: str, encoding: str) -> Action:
    working_copies = await saved_files.restore_working_copies(context)
    resolved_path = path_policy.resolve_path(context, path)
    action = await _assess_write(
        context, working_copies.get(resolved_path, resolved_path), _build_overwrite(content, encoding), encoding
    )
    if action.risk is not Risk.FORBIDDEN:
        await asyncio.to_thread(routine_notes.check_duplicate_note, context, action.paths[0])
    return action


@operation(_assess_write_file, name="write_file", capability="writing", scope="local", undo=_undo_write)
async def write_file(context: Context, path: str, content: str, encoding: str = "") -> Result:
    """Write, save or create a text file, replacing what it held. A relative path is saved for the owner, except
    under tmp/. Give `encoding` only when asked for it."""
    return await _apply_transform(context, _build_overwrite(content, encoding))


def _build_edit(old: str, new: str, encoding: str) -> ContentTransform:
    def apply_edit(path: Path, content: bytes | None) -> bytes:
        if content is None:
            raise HarkenError("There is no such file.", "write_file creates one.")
        file = _parse_for_change(path, content, new, encoding)
        return file.replace_once(old, new) if old else file.append(new)

    return apply_edit


async def _assess_edit_file(context: Context, path: str, old: str, new: str, encoding: str) -> Action:
    working_copies = await saved_files.restore_working_copies(context)
    resolved_path = path_policy.resolve_existing_path(context, path)
    action = await _assess_write(
        context, working_copies.get(resolved_path, resolved_path), _build_edit(old, new, encoding), encoding
    )
    return replace(action, summary=f"Edit {abbreviate_path(action.paths[0])}")


@operation(
    _assess_edit_file,
    name="edit_file",
    capability="writing",
    equivalent_to="write_file",
    scope="local",
    undo=_undo_write,
)
async def edit_file(context: Context, path: str, old: str, new: str, encoding: str = "") -> Result:
    """Replace the one place where `old` stands in a text file with `new`. An empty `old` appends. Give `encoding`
    only when asked for it."""
    return await _apply_transform(context, _build_edit(old, new, encoding))
