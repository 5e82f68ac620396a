"""Atomic file changes: a crash leaves the old state or the new one. Paths must be resolved, and all calls block."""

import errno
import hashlib
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from harken.common import directories
from harken.common.errors import HarkenError, describe_error
from harken.operations import path_policy
from harken.store import file_index, generated_items

MAX_BYTES = 50 << 20


def compute_digest(content: bytes | None) -> str | None:
    """Return the SHA-256 hex digest of `content`, or None if `content` is None."""
    return None if content is None else hashlib.sha256(content).hexdigest()


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`. Raise HarkenError unless it is a readable regular file of at most MAX_BYTES."""
    try:
        with path_policy.open_parent_directory(path) as directory_fd:
            descriptor = os.open(path.name or ".", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory_fd)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise HarkenError(f"{path} is not an ordinary file.", "For a folder, use list_files.")
            if status.st_size > MAX_BYTES:
                raise HarkenError(f"{path} is larger than {MAX_BYTES >> 20} MiB.")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(MAX_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise HarkenError(f"{path} cannot be read: {describe_error(error)}", "Check the path.") from None


def read_if_exists(path: Path) -> bytes | None:
    """Return the content of `path` as `read_bytes` does, or None if it does not exist."""
    return read_bytes(path) if os.path.lexists(path) else None


def stage_file(path: Path, content: bytes, tag: str) -> tuple[Path, str]:
    """Write and sync `content` to a temporary sibling of `path`, named after `tag`, with the permissions of `path`.

    Return the temporary path, and the `generated_items` key that the file will have once it is moved to `path`.
    """
    staged_path = path.with_name(f".harken-{tag}.part")
    with path_policy.open_parent_directory(path, create=True) as directory_fd:
        with suppress(FileNotFoundError):
            os.unlink(staged_path.name, dir_fd=directory_fd)
        with open(
            staged_path.name, "xb", opener=lambda name, flags: os.open(name, flags, 0o666, dir_fd=directory_fd)
        ) as file:
            try:
                with suppress(FileNotFoundError):
                    os.fchmod(file.fileno(), stat.S_IMODE(os.lstat(path.name, dir_fd=directory_fd).st_mode) & 0o777)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            except OSError:
                os.unlink(staged_path.name, dir_fd=directory_fd)
                raise
            return staged_path, generated_items.format_file_key(
                str(path), file_index.format_version(os.fstat(file.fileno()))
            )


def move_path(source: Path, destination: Path) -> None:
    """Rename a file, link or directory, creating missing parents and replacing a file at `destination`.

    Across file systems, `source` is copied completely before it is removed.
    """
    with (
        path_policy.open_parent_directory(source) as source_fd,
        path_policy.open_parent_directory(destination, create=True) as destination_fd,
    ):
        try:
            os.rename(source.name, destination.name, src_dir_fd=source_fd, dst_dir_fd=destination_fd)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    staged_path = destination.with_name(f".harken-{compute_digest(os.fsencode(source))}.part")
    remove_path(staged_path)
    try:
        if is_real_directory(source):
            shutil.copytree(source, staged_path, symlinks=True)
        else:
            shutil.copy2(source, staged_path, follow_symlinks=False)
    except OSError:
        remove_path(staged_path)
        raise
    os.sync()
    staged_path.rename(destination)
    remove_path(source)


def remove_path(path: Path) -> None:
    """Delete the file, link or directory tree at `path`, if it exists."""
    if is_real_directory(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_real_directory(path: Path) -> bool:
    """Return whether `path` is a directory and not a symbolic link to one."""
    return path.is_dir() and not path.is_symlink()


def list_contained_files(path: Path) -> list[Path]:
    """Return the sorted files and links below the directory `path`, or `[path]` if it is not a real directory."""
    if not is_real_directory(path):
        return [path]
    return sorted(
        Path(entry.path) for entry in directories.walk_directory(path) if not entry.is_dir(follow_symlinks=False)
    )


def list_moved_item_keys(source: Path, destination: Path) -> list[str]:
    """Return the `generated_items` keys that the files of `source` will have after a move to `destination`."""
    return [
        generated_items.format_file_key(
            str(destination / file.relative_to(source)), file_index.format_version(file.lstat())
        )
        for file in list_contained_files(source)
    ]
