"""Walk and measure a directory tree, within limits."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.home import abbreviate_path

MAX_WORK_DIRECTORY_BYTES = 100 << 20
MAX_DIRECTORY_DEPTH = 200  # Python cannot remove a tree that is much deeper.
MAX_ENTRY_COUNT = 500_000  # The limit for one call of `walk_directory`.


def walk_directory(
    directory: Path, should_skip: Callable[[os.DirEntry[str]], bool] = lambda _: False
) -> Iterator[os.DirEntry[str]]:
    """Yield every entry below `directory`, without following symbolic links.

    A subdirectory for which `should_skip` is true is yielded but not entered. A directory that no longer exists is
    ignored. Raise HarkenError after MAX_ENTRY_COUNT entries.
    """
    pending_directories = [str(directory)]
    entry_count = 0
    while pending_directories:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending_directories.pop()) as entries:
            for entry in entries:
                entry_count += 1
                if entry_count > MAX_ENTRY_COUNT:
                    raise HarkenError(
                        f"{abbreviate_path(directory)} holds more than {MAX_ENTRY_COUNT:,} files.",
                        "Name a smaller folder.",
                    )
                yield entry
                if entry.is_dir(follow_symlinks=False) and not should_skip(entry):
                    pending_directories.append(entry.path)


def measure_directory_size(directory: Path) -> int:
    """Return the size of `directory` in bytes, counting at least 4,096 for each entry.

    Entries may be removed concurrently. Return MAX_WORK_DIRECTORY_BYTES + 1 if the tree exceeds that size or
    MAX_DIRECTORY_DEPTH, or cannot be read. Raise HarkenError as `walk_directory` does.
    """
    total_bytes = 0
    try:
        for entry in walk_directory(directory):
            with suppress(FileNotFoundError):
                total_bytes += max(entry.stat(follow_symlinks=False).st_size, 4096)
            if total_bytes > MAX_WORK_DIRECTORY_BYTES or entry.path.count("/") > MAX_DIRECTORY_DEPTH:
                return MAX_WORK_DIRECTORY_BYTES + 1
    except OSError:  # An unreadable directory could contain any amount of data.
        return MAX_WORK_DIRECTORY_BYTES + 1
    return total_bytes
