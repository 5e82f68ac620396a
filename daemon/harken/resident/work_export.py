"""Copy to `files/`, once, the files that a store of format 11 or earlier left for the owner in work directories."""

import asyncio
import filecmp
import os
import shutil
from pathlib import Path

from harken.common import saved_paths
from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home
from harken.common.text import format_count
from harken.security import taint
from harken.store import flags, notices, threads
from harken.triggers.intake import Intake


async def export_work_directories(intake: Intake) -> None:
    """Copy each work directory to `files/thread-N/` and notify the owner. Raise HarkenError if a copy fails."""
    if not await flags.WORK_EXPORT_PENDING.get(intake.db):
        return
    taints = await threads.list_taints(intake.db)
    try:
        file_count = await asyncio.to_thread(_copy_work_directories, intake.home, taints)
    except OSError as error:
        cause = f"{error.filename} cannot be copied to {intake.home.files}: {describe_error(error)}"
        raise HarkenError(cause, "No old data is deleted until it can.") from None
    async with intake.write_transaction() as tx:
        await flags.WORK_EXPORT_PENDING.clear(tx)
        if file_count:
            title = f"Copied {format_count(file_count, 'file')} from work folders to a permanent folder"
            body = f"They are in {intake.home.files}, in one folder for each thread. Delete any that you do not need."
            await notices.add_notice(tx, "message", title, body, urgency="low")


def _copy_work_directories(home: Home, taints: dict[int, taint.Taint | None]) -> int:
    """Return the number of files copied. A repeated call copies none twice."""
    file_count = 0
    for work_directory in home.work.glob("*/"):
        thread_id = int(work_directory.name) if work_directory.name.isdecimal() else 0
        is_local_only = thread_id not in taints or taint.is_local_only(
            taints[thread_id]
        )  # An unknown one may have been.
        saved_directory = saved_paths.get_saved_directory(home, is_local_only=is_local_only)
        for directory, _, names in work_directory.walk():
            for source in (directory / name for name in names):
                name = source.relative_to(work_directory)
                if source.is_file(follow_symlinks=False) and not saved_paths.is_internal(name):
                    _copy_file(source, saved_directory / f"thread-{work_directory.name}" / name)
                    file_count += 1
    os.sync()
    return file_count


def _copy_file(source: Path, destination: Path) -> None:
    if destination.is_file() and filecmp.cmp(source, destination, shallow=False):
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(destination):
        destination = saved_paths.find_unused_path(destination.parent, Path(destination.name))
    partial_path = destination.with_name(".harken-export.part")
    shutil.copy2(source, partial_path)
    partial_path.rename(destination)
