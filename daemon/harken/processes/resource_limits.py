"""Running a command with limits on its time, memory, processes, output and files. No process outlives the call."""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harken.common import directories
from harken.common.errors import HarkenError, describe_error
from harken.common.text import sanitize_text, truncate_line
from harken.processes.sandbox import PATH

MAX_MEMORY_BYTES = 1 << 30  # For all of its processes and its /tmp together.
MAX_PROCESSES = 200
MAX_OUTPUT_BYTES = 10 << 20
POLL_INTERVAL_SECONDS = 0.1  # Between measurements of its resource usage.
_DISK_LIMIT_MESSAGE = (
    "It was ended because the work folder is limited to "
    f"{directories.MAX_WORK_DIRECTORY_BYTES >> 20} MiB, in plain folders."
)

# These kernel limits bound each process between two polls. The unit is 1,024 bytes for -d, and 512 bytes for -f.
_ULIMIT_SCRIPT = (
    f"ulimit -c 0; ulimit -d {2 * MAX_MEMORY_BYTES >> 10} 2>/dev/null; "
    f'ulimit -f {directories.MAX_WORK_DIRECTORY_BYTES >> 9}; exec "$@"'
)


@dataclass(frozen=True)
class CommandOutcome:
    """The exit code of a command, and its combined stdout and stderr."""

    exit_code: int
    output: str
    limit_message: str  # Describes the limit that it exceeded, or is empty.


async def run_with_limits(
    command: Sequence[str], work_directory: Path, timeout_seconds: float, max_output_characters: int
) -> CommandOutcome:
    """Run `command` in `work_directory` until it exits or exceeds a limit, and then kill its process group.

    The output is sanitized, and its middle is cut to keep `max_output_characters`. An oversized `work_directory` is
    trimmed before and after. Raise HarkenError if the command cannot start.
    """
    await asyncio.to_thread(_trim_work_directory, work_directory)  # A cancelled command may have left it oversized.
    try:
        process = await asyncio.create_subprocess_exec(
            "/bin/sh",
            "-c",
            _ULIMIT_SCRIPT,
            "sh",
            *command,
            cwd=work_directory,
            env={"PATH": PATH, "HOME": str(Path.home()), "LANG": "C.UTF-8"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise HarkenError(f"The command cannot be started: {describe_error(error)}") from None
    output = bytearray()
    limit_message = ""
    deadline = time.monotonic() + timeout_seconds

    async def read_output() -> None:
        assert process.stdout
        while len(output) <= MAX_OUTPUT_BYTES and (chunk := await process.stdout.read(1 << 16)):
            output.extend(chunk)
        if len(output) <= MAX_OUTPUT_BYTES:
            await process.wait()

    reader_task = asyncio.create_task(read_output())
    try:
        while not (limit_message or reader_task.done()):
            await asyncio.wait([reader_task], timeout=POLL_INTERVAL_SECONDS)
            if not reader_task.done() and time.monotonic() > deadline:
                limit_message = f"It was ended at its limit of {timeout_seconds:g} s."
            else:
                limit_message = await asyncio.to_thread(_find_exceeded_limit, process.pid, work_directory)
        if len(output) > MAX_OUTPUT_BYTES:
            limit_message = f"It was ended at its limit of {MAX_OUTPUT_BYTES >> 20} MiB of output."
    finally:
        reader_task.cancel()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        # Unread output would otherwise block `process.wait`.
        process._transport.close()  # type: ignore[attr-defined]
    exit_code = await process.wait()
    if removed_names := await asyncio.to_thread(_trim_work_directory, work_directory):
        removed_listing = truncate_line(", ".join(removed_names), 300)
        limit_message = f"{limit_message or _DISK_LIMIT_MESSAGE} To make room, this was removed: {removed_listing}"
    return CommandOutcome(
        exit_code, _truncate_middle(output.decode(errors="replace"), max_output_characters), limit_message
    )


def _trim_work_directory(work_directory: Path) -> list[str]:
    """Delete the newest top-level entries of `work_directory` that exceed its size limit, and return their names.

    Without this, each command could add to an oversized directory.
    """
    # chmod and rm handle any depth, and follow no link.
    subprocess.run(["chmod", "-R", "u+rwX", work_directory], capture_output=True)
    if directories.measure_directory_size(work_directory) <= directories.MAX_WORK_DIRECTORY_BYTES:
        return []
    removed_names = []
    retained_bytes = 0
    for path in sorted(work_directory.iterdir(), key=lambda path: path.lstat().st_mtime_ns):
        size_bytes = max(path.lstat().st_size, 4096)
        if path.is_dir() and not path.is_symlink():
            size_bytes += directories.measure_directory_size(path)
        if retained_bytes + size_bytes > directories.MAX_WORK_DIRECTORY_BYTES:
            removed_names.append(path.name)
        else:
            retained_bytes += size_bytes
    xargs_input = b"\0".join(map(os.fsencode, removed_names))
    subprocess.run(["xargs", "-0", "rm", "-rf", "--"], input=xargs_input, cwd=work_directory, capture_output=True)
    return removed_names


def _find_exceeded_limit(pid: int, work_directory: Path) -> str:
    """Return the message for a process, memory or disk limit that the descendants of `pid` exceed, or ""."""
    import psutil

    memory_bytes = 0
    tmpfs_bytes = {}
    processes = []
    with suppress(psutil.Error):
        processes = psutil.Process(pid).children(recursive=True)
    if len(processes) > MAX_PROCESSES:
        return f"It was ended at its limit of {MAX_PROCESSES} processes."
    for process in processes:
        with suppress(psutil.Error, OSError):
            memory_bytes += process.memory_info().rss
            for directory in ("/tmp", "/dev"):  # In the sandbox these are tmpfs mounts, which use memory.
                sandbox_path = f"/proc/{process.pid}/root{directory}"
                if os.stat(sandbox_path).st_dev != os.stat(directory).st_dev:
                    tmpfs_bytes[directory] = shutil.disk_usage(sandbox_path).used
    if memory_bytes + sum(tmpfs_bytes.values()) > MAX_MEMORY_BYTES:
        return f"It was ended at its limit of {MAX_MEMORY_BYTES >> 20} MiB of memory."
    if directories.measure_directory_size(work_directory) > directories.MAX_WORK_DIRECTORY_BYTES:
        return _DISK_LIMIT_MESSAGE
    return ""


def _truncate_middle(text: str, max_characters: int) -> str:
    """Return `text` sanitized, with a note in place of its middle if it exceeds `max_characters`."""
    text = sanitize_text(text)
    if len(text) <= max_characters:
        return text
    prefix = text[: max_characters // 2]
    suffix = text[-max_characters // 2 :]
    return f"{prefix}\n[Partial: {len(text) - max_characters:,} characters were left out here.]\n{suffix}"
