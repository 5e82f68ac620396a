"""Path resolution, and the policy on which paths a run may access."""

import os
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import harken
from harken.common import saved_paths
from harken.common.directories import MAX_WORK_DIRECTORY_BYTES, measure_directory_size
from harken.common.errors import HarkenError
from harken.common.file_names import AmbiguousNameError, match_path
from harken.operations import provenance
from harken.operations.access_rules import is_withheld
from harken.operations.operation import Context
from harken.security import protected_paths
from harken.skills.discovery import SHARED_DIRECTORIES
from harken.skills.skill import get_skill_directory

OUTSIDE_ROOTS_REASON = "it is outside the folders under [files] in config.toml"


def resolve_path(context: Context, raw_path: str) -> Path:
    """Return `raw_path` as an absolute path with all links resolved. A relative path starts in the work directory.

    Raise HarkenError if it is blank, too long or contains NUL.
    """
    if not raw_path.strip() or "\0" in raw_path or len(raw_path) > 4096:
        raise HarkenError(f"{raw_path!r:.80} is not a path.", "Give the full path of a file.")
    return Path(os.path.realpath(match_spelling(context, context.work_directory / os.path.expanduser(raw_path))))


def match_spelling(context: Context, path: Path) -> Path:
    """Return `path` as it is spelled on disk. Every check applies to the result, never to the typed spelling.

    This runs before the gate, so an ambiguous name is an error only if the run may read all candidates.
    """
    try:
        return match_path(path)
    except AmbiguousNameError as error:
        if all(
            can_disclose(context, Path(os.path.realpath(candidate.parent), candidate.name))
            for candidate in error.candidates
        ):
            raise
        return path


def can_disclose(context: Context, path: Path) -> bool:
    """Return whether `read_file` would read the resolved `path` without an approval."""
    is_permitted = is_readable(context, path) and not find_forbidden_reason(context, path)
    return is_permitted and not is_withheld(context, path, "read_file")


def resolve_existing_path(context: Context, raw_path: str) -> Path:
    """Resolve like `resolve_path`, but fall back to a file saved by any thread if a relative path does not exist."""
    path = resolve_path(context, raw_path)
    if raw_path.startswith(("/", "~")) or os.path.lexists(path):
        return path
    saved_path = next(filter(os.path.lexists, _list_saved_counterparts(context, path)), None)
    return Path(os.path.realpath(saved_path)) if saved_path and path != context.work_directory else path


def resolve_entry(context: Context, raw_path: str) -> Path:
    """Resolve like `resolve_existing_path`, but do not follow a link in the last component, as `mv` and `rm` do not."""
    target = resolve_existing_path(context, raw_path)
    path = match_spelling(context, context.work_directory / os.path.expanduser(raw_path))
    if path.name in ("", ".."):
        return target
    entry = Path(os.path.realpath(path.parent), path.name)
    if entry.is_relative_to(context.work_directory) and is_saved(context, target):
        return target
    return entry


def list_merged_directories(context: Context, directory: Path) -> list[Path]:
    """Return `directory` preceded, if it is in the work directory, by the saved directories of the same name."""
    counterparts = [path for path in _list_saved_counterparts(context, directory) if path.is_dir(follow_symlinks=False)]
    existing = [path for path in counterparts if is_saved(context, path) and not find_forbidden_reason(context, path)]
    return existing if existing and not directory.exists() else [*existing, directory]


def _list_saved_counterparts(context: Context, path: Path) -> list[Path]:
    """Return the paths under the home's `files/` that correspond to `path` in the work directory, preferred first."""
    if not path.is_relative_to(context.work_directory):
        return []
    directories = [
        saved_paths.get_saved_directory(context.home, is_local_only=context.is_local_only),
        saved_paths.get_saved_directory(context.home),
    ]
    name = path.relative_to(context.work_directory)
    return [match_spelling(context, directory / name) for directory in dict.fromkeys(directories)]


def is_saved(context: Context, path: Path) -> bool:
    """Return whether `path` resolves to a location in the home's `files/`."""
    return is_within(Path(os.path.realpath(path)), [context.home.files])


def is_within(path: Path, roots: Iterable[Path]) -> bool:
    """Return whether the resolved `path` is at or below one of `roots`, whose links are followed."""
    return any(path.is_relative_to(os.path.realpath(root)) for root in roots)


def list_skill_directories(context: Context) -> list[Path]:
    """Return the directories of the routine and the loaded skills. A linked or shared one can be outside the home."""
    return [directory for path in provenance.list_skill_paths(context) if (directory := get_skill_directory(path))]


def is_readable(context: Context, path: Path) -> bool:
    """Return whether the resolved `path` is in a directory that the run may read. Check `find_forbidden_reason` too."""
    roots = context.config.files
    home_directories = [context.work_directory, context.home.files, context.home.skills]
    return is_within(path, [*home_directories, *roots.read, *roots.write, *list_skill_directories(context)])


def find_forbidden_reason(context: Context, path: Path, *, is_write: bool = False) -> str | None:
    """Return why the run may never read the resolved `path`, or write it if `is_write`. Return None if it may.

    This takes precedence over the directories under `[files]`.
    """
    home = context.home
    if is_within(path, [context.work_directory]):
        return None
    names = path.parts
    local_only_directory = saved_paths.get_saved_directory(home, is_local_only=True)
    if not context.is_local_only and protected_paths.is_within_ignoring_case(path, [local_only_directory]):
        return "it belongs to local-only threads, which a message that begins with /local starts"
    if is_within(path, [home.files]):
        names = path.relative_to(os.path.realpath(home.files)).parts
    elif is_within(path, [home.skills]) and not is_write:
        names = path.relative_to(os.path.realpath(home.skills)).parts
    elif protected_paths.is_within_ignoring_case(path, home.private_paths):
        return "it is Harken's own state"
    elif not is_write:
        # A skill may be linked from another assistant's home, whose name is a secret name.
        for directory in list_skill_directories(context):
            if path.is_relative_to(directory):
                names = path.relative_to(directory).parts
                break
    if is_write and (
        path.name.casefold() == "skill.md"
        or protected_paths.is_within_ignoring_case(path, _list_code_directories(context))
    ):
        return "it is part of Harken or of a skill"
    if protected_paths.is_secret_path(path, names):
        return "it holds keys or credentials"
    return None


def _list_code_directories(context: Context) -> list[Path]:
    """Return the directories of Harken, its Python environment, and the linked, shared and loaded skills."""
    with os.scandir(context.home.skills) as entries:
        linked_skills = [Path(entry.path) for entry in entries if entry.is_symlink()]
    shared_skills = [*(Path.home() / name for name in SHARED_DIRECTORIES), *list_skill_directories(context)]
    return [
        Path(harken.__file__).parents[1],
        Path(sys.prefix),
        Path(site.getusersitepackages()),
        *linked_skills,
        *shared_skills,
    ]


def list_protected_paths(context: Context, *, is_write: bool = False) -> list[Path]:
    """Return the resolved paths that are forbidden by location and not by name. `is_write` adds code directories."""
    home = context.home
    harken_paths = [*home.private_paths, *(_list_code_directories(context) if is_write else ())]
    return [Path(os.path.realpath(path)) for path in (*harken_paths, *protected_paths.list_secret_paths())]


def check_work_capacity(context: Context, additional_bytes: int) -> None:
    """Raise HarkenError if `additional_bytes` would take the work directory over MAX_WORK_DIRECTORY_BYTES."""
    if measure_directory_size(context.work_directory) + additional_bytes > MAX_WORK_DIRECTORY_BYTES:
        raise HarkenError(
            f"The work folder is limited to {MAX_WORK_DIRECTORY_BYTES >> 20} MiB.",
            "Remove files from it with run_shell.",
        )


@contextmanager
def open_parent_directory(path: Path, *, create: bool = False) -> Iterator[int]:
    """Yield a file descriptor of the parent of the resolved `path`. With `create`, create missing directories.

    Raise OSError if a component has been replaced by a symbolic link since `path` was resolved.
    """
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    directory_fd = os.open("/", flags)
    try:
        for name in path.parent.parts[1:]:
            if create and not os.access(name, os.F_OK, dir_fd=directory_fd):
                os.mkdir(name, 0o777, dir_fd=directory_fd)
            parent_fd = directory_fd
            directory_fd = os.open(name, flags, dir_fd=parent_fd)
            os.close(parent_fd)
        yield directory_fd
    finally:
        os.close(directory_fd)
