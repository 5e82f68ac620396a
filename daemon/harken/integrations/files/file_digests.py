"""Digests of watched files, which show whether the content changed. All reads block."""

import hashlib
import os
from collections.abc import Mapping

from harken.integrations.files.file_state import FileState
from harken.store.file_index import FileEntry

MAX_DIGEST_BYTES = 64 << 20
# Starting to watch a large directory must not read all of it.
MAX_BASELINE_BYTES = 256 << 20
MAX_BASELINE_FILE_COUNT = 5_000


def has_new_content(previous: FileEntry | None, current: FileEntry) -> bool:
    """Compare the digests if both entries have one, and otherwise the size and the modification time."""
    if previous is None:
        return True
    if previous.digest and current.digest:
        return previous.digest != current.digest
    return previous.version != current.version


def read_entries(states: Mapping[str, FileState]) -> dict[str, FileEntry]:
    """Return the index entry, with a content digest where possible, for each path in `states`."""
    return {path: FileEntry(state.version, state.ctime, _read_digest(path, state)) for path, state in states.items()}


class BaselineReader:
    """Builds entries for files that existed before their watch, with digests until the baseline limits are reached."""

    def __init__(self) -> None:
        self._remaining_bytes = MAX_BASELINE_BYTES
        self._remaining_file_count = MAX_BASELINE_FILE_COUNT

    def read_entries(self, states: Mapping[str, FileState]) -> dict[str, FileEntry]:
        """Return the index entry for each path in `states`, and deduct the files read from the baseline limits."""
        entries = {}
        for path, state in states.items():
            is_within_limits = self._remaining_file_count > 0 and state.size <= self._remaining_bytes
            digest = _read_digest(path, state) if is_within_limits else None
            if digest:
                self._remaining_bytes -= state.size
                self._remaining_file_count -= 1
            entries[path] = FileEntry(state.version, state.ctime, digest)
        return entries


def _read_digest(path: str, state: FileState) -> str | None:
    """Return the digest of the file at `path`, or None if it is not read or has changed since `state`.

    An empty file has none, so touching a marker file counts as a change.
    """
    if not 0 < state.size <= MAX_DIGEST_BYTES or state.is_placeholder:
        return None
    try:
        # A link could lead to one of Harken's databases, whose locks closing it would drop.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
            return digest if os.fstat(file.fileno()).st_ctime == state.ctime else None
    except OSError:
        return None
