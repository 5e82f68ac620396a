"""The state of a file on disk: its version, and whether it is still being written. All calls block."""

import fcntl
import os
import signal
import stat
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from glob import escape, iglob

from harken.store import file_index


@dataclass(frozen=True)
class FileState:
    """The metadata of a regular file at one time."""

    version: str
    ctime: float  # Unlike the mtime, it is not preserved by a copy or a move.
    size: int
    is_placeholder: bool  # macOS keeps the content in the cloud, and would download it for a read.

    def matches(self, entry: file_index.FileEntry) -> bool:
        """Return whether `entry` has the same version and ctime."""
        return self.version == entry.version and self.ctime == entry.ctime


def read_file_states(paths: Iterable[str]) -> dict[str, FileState]:
    """Return the state of each of `paths` that is a regular file or a link to one. Other paths are omitted."""
    states = {}
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            is_placeholder = bool(getattr(status, "st_flags", 0) & stat.SF_DATALESS)
            states[path] = FileState(file_index.format_version(status), status.st_ctime, status.st_size, is_placeholder)
    return states


def is_downloading(path: str, state: FileState) -> bool:
    """Return whether `path` is the empty placeholder that Firefox keeps beside a `.part` file."""
    stem, suffix = os.path.splitext(escape(path))
    return state.size == 0 and any(iglob(f"{stem}*{suffix}.part"))


def is_open_for_writing(path: str) -> bool:
    """Return whether a process has `path` open for writing.

    Return False for a link, or on a system other than Linux.
    """
    if sys.platform != "linux" or os.path.islink(path):
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # A read lease fails while there is a writer. Breaking one sends a signal, and SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
