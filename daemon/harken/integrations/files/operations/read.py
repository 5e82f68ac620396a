"""Reading files."""

import asyncio
import os
import stat
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from harken import documents
from harken.common import saved_paths
from harken.common.errors import HarkenError, describe_error
from harken.common.file_names import format_name
from harken.common.globs import Glob
from harken.common.home import abbreviate_path
from harken.operations import path_policy, saved_files
from harken.operations.access_rules import is_withheld
from harken.operations.atomic_io import read_bytes
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.pagination import paginate_text
from harken.store.grants import GrantScope
from harken.store.step_types import ResultCode
from harken.store.wake_types import OwnerPayload


async def assess_read(context: Context, path: str, **_: object) -> Action:
    """Return the action for reading `path`: FORBIDDEN if it is protected, READ if it is readable, and else SENSITIVE.

    A grant would cover the routine's matching glob, or else the directory. The working copies are restored first.
    """
    await saved_files.restore_working_copies(context)
    resolved_path = path_policy.resolve_existing_path(context, path)
    summary = f"Read {abbreviate_path(resolved_path)}"
    targets = (resolved_path,)
    if reason := path_policy.find_forbidden_reason(context, resolved_path):
        return Action(Risk.FORBIDDEN, summary, targets=targets, reason=reason)
    is_wake_file = any(wake.file_path == str(resolved_path) for wake in context.wakes)
    if path_policy.is_readable(context, resolved_path):
        return Action(Risk.READ, summary, targets=targets, is_intrinsic=is_wake_file)
    reason = path_policy.OUTSIDE_ROOTS_REASON
    for rule in context.routine.wakes if context.routine else ():
        if rule.files and Glob(rule.files).matches(str(resolved_path)):
            grant_scope = GrantScope("glob", (rule.files,))
            return Action(
                Risk.SENSITIVE,
                summary,
                "",
                targets,
                grant_scope,
                reason,
                is_side_effect_free=True,
                is_persistent=True,
                is_intrinsic=is_wake_file,
            )
    grant_scope = GrantScope("folder", (str(resolved_path if resolved_path.is_dir() else resolved_path.parent),))
    return Action(Risk.SENSITIVE, summary, "", targets, grant_scope, reason, is_side_effect_free=True)


def _is_writable_by_harken(context: Context, path: Path) -> bool:
    return path_policy.is_within(path, [context.work_directory, context.home.files, *context.config.files.write])


def _is_unchanged_attachment(context: Context, path: Path) -> bool:
    """Return whether the owner sent `path` with the run's message. No command can set a file's ctime back."""
    payloads = [wake.payload for wake in context.lineage[0].wakes if isinstance(wake.payload, OwnerPayload)]
    attached_paths = [file for payload in payloads for file in payload.attached_paths]
    return str(path) in map(os.path.realpath, attached_paths) and path.stat().st_ctime <= context.root_run.created_at


def format_size(size_bytes: float) -> str:
    """Return `size_bytes` in decimal units, such as "1.5 MB"."""
    for unit in ("B", "kB", "MB"):
        if size_bytes < 999.5:
            return f"{size_bytes:.3g} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:.1f} GB"


def format_file_row(context: Context, name: str, status: os.stat_result) -> str:
    """Return a file's name, size and modification time, separated by tabs. The name is escaped to stay in its row.

    For a model that uses compact results, return only the name.
    """
    name = format_name(name)
    mtime_text = "?"
    if context.profile.uses_compact_results:  # Such a model mistakes the other columns for part of the name.
        return f"{name}/" if stat.S_ISDIR(status.st_mode) else name
    with suppress(ValueError, OverflowError, OSError):
        mtime_text = f"{datetime.fromtimestamp(status.st_mtime, ZoneInfo(context.config.timezone)):%Y-%m-%d %H:%M}"
    if stat.S_ISDIR(status.st_mode):
        return f"{name}/\tfolder\t{mtime_text}"
    return f"{name}\t{'link' if stat.S_ISLNK(status.st_mode) else format_size(status.st_size)}\t{mtime_text}"


@operation(
    assess_read, name="read_file", capability="files", effect="read", scope="local", timeout=60, is_native_tool=True
)
async def read_file(
    context: Context, path: str, offset: Annotated[int, Field(ge=0)] = 0, encoding: str = "", raw: bool = False
) -> Result:
    """Read a file: text, PDF, Word, slides or a spreadsheet."""
    resolved_path = context.action.paths[0]
    source = f"the file {abbreviate_path(resolved_path)}"
    content = await asyncio.to_thread(read_bytes, resolved_path)
    try:
        document = await documents.read_document(content, name=resolved_path.name, encoding=encoding, raw=raw)
    except HarkenError as error:  # A parser's error message may quote the file.
        return Result(f"{abbreviate_path(resolved_path)}: {error}", "failed", outside=source, failure="operation")
    page = paginate_text(document.text, offset, context.page_size)
    lines = [page or "(empty)", *document.format_notes()]
    if document.guessed_encoding:
        lines.append("[If it looks wrong, read it again with another `encoding`.]")
    if document.is_html:
        lines.append("[This is the text of an HTML file. For its markup, as edit_file needs it, give raw=true.]")
    if (
        not context.current_call.in_script
        and not path.startswith(("/", "~"))
        and path_policy.is_saved(context, resolved_path)
    ):
        numbered_paths = saved_paths.list_numbered_paths(resolved_path)
        if numbered_paths and not is_withheld(context, numbered_paths[-1]):
            last_path = numbered_paths[-1]
            lines.append(f"[This is {resolved_path}. The last file that was saved under this name is {last_path}.]")
    return Result(
        "\n".join(lines),
        outside=source,
        echo=_is_writable_by_harken(context, resolved_path) and not _is_unchanged_attachment(context, resolved_path),
        code=ResultCode.EMPTY if not page and len(lines) == 1 else None,
    )


@operation(assess_read, name="list_files", capability="files", effect="read", scope="local")
async def list_files(
    context: Context, path: str, newest_first: bool = False, offset: Annotated[int, Field(ge=0)] = 0
) -> Result:
    """List the files in a folder, with their sizes and dates."""
    resolved_path = context.action.paths[0]

    def format_listing() -> str:
        statuses = {}
        for directory in path_policy.list_merged_directories(context, resolved_path):
            if directory != resolved_path and is_withheld(context, directory):
                continue
            try:
                with os.scandir(directory) as entries:
                    for entry in entries:
                        with suppress(FileNotFoundError):
                            statuses[entry.name] = entry.stat(follow_symlinks=False)
            except OSError as error:
                raise HarkenError(f"{directory} cannot be listed: {describe_error(error)}", "Check the path.") from None
        sorted_entries = sorted(
            statuses.items(), key=lambda item: (-item[1].st_mtime if newest_first else 0, item[0].casefold())
        )
        return "\n".join(format_file_row(context, name, status) for name, status in sorted_entries)

    page = paginate_text(await asyncio.to_thread(format_listing), offset, context.page_size)
    return Result(
        page or "(empty)",
        outside=f"the folder {abbreviate_path(resolved_path)}",
        echo=_is_writable_by_harken(context, resolved_path),
        code=None if page else ResultCode.EMPTY,
    )
