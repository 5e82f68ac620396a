"""The layout of the home's `files/`, where files saved under a relative path are stored permanently."""

import os
from collections.abc import Container
from itertools import count
from pathlib import Path, PurePath

from harken.common.home import Home

LOCAL_ONLY_DIRECTORY_NAME = "local-only"  # The subdirectory for local-only threads.


def get_saved_directory(home: Home, *, is_local_only: bool = False) -> Path:
    """Return the resolved directory in which a thread saves its files."""
    root = Path(os.path.realpath(home.files))
    return root / LOCAL_ONLY_DIRECTORY_NAME if is_local_only else root


def is_internal(name: PurePath) -> bool:
    """Return whether `name`, relative to a work directory, is an offloaded result or a message's attachment."""
    if len(name.parts) != 2:
        return False
    is_result = name.parts[0] == "results" and name.suffix == ".txt" and name.name[0].isdigit()
    return is_result or (name.parts[0].startswith("sent-") and len(name.parts[0]) == len("sent-12345678"))


def is_temporary(name: PurePath) -> bool:
    """Return whether `name`, relative to a work directory, is in the subdirectory that is never saved."""
    return name.parts[:1] == ("tmp",)


def find_unused_path(directory: Path, name: PurePath, reserved: Container[Path] = ()) -> Path:
    """Return `directory / name`, numbered as in `report-2.md` if it exists or is in `reserved`.

    A leading dot becomes an underscore, because hidden files can configure other programs.
    """
    *parent_names, file_name = (f"_{part[1:]}" if part.startswith(".") else part for part in name.parts)
    for parent_name in parent_names:
        candidates = (_add_number(directory / parent_name, number) for number in count(1))
        directory = next(path for path in candidates if _is_plain_directory(path) or _is_unused(path, reserved))
    candidates = (_add_number(directory / file_name, number) for number in count(1))
    return next(path for path in candidates if _is_unused(path, reserved))


def list_numbered_paths(path: Path) -> list[Path]:
    """Return the files that `find_unused_path` named after `path`, in order of their numbers."""
    stem, suffix = _split_name(path.name)
    paths_by_number = {}
    for sibling in path.parent.iterdir():
        number = sibling.name.removeprefix(f"{stem}-").removesuffix(suffix)
        if number.isdecimal() and sibling == _add_number(path, int(number)) != path:
            paths_by_number[int(number)] = sibling
    return [paths_by_number[number] for number in sorted(paths_by_number)]


def _split_name(name: str) -> tuple[str, str]:
    stem, suffix = os.path.splitext(name)
    return (stem.removesuffix(".tar"), f".tar{suffix}") if stem.endswith(".tar") else (stem, suffix)


def _add_number(path: Path, number: int) -> Path:
    stem, suffix = _split_name(path.name)
    return path if number == 1 else path.with_name(f"{stem}-{number}{suffix}")


def _is_plain_directory(path: Path) -> bool:
    return path.name.casefold() != LOCAL_ONLY_DIRECTORY_NAME and path.is_dir(follow_symlinks=False)


def _is_unused(path: Path, reserved: Container[Path]) -> bool:
    return path.name.casefold() != LOCAL_ONLY_DIRECTORY_NAME and path not in reserved and not os.path.lexists(path)
