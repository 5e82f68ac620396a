"""Backup and restore: one archive of the databases and the owner's files."""

import filecmp
import gzip
import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harken import __version__
from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.config.mcp import TOKEN_SECRET_SUFFIX
from harken_memory.database import connect_existing, copy_database

FORMAT_VERSION = 1
MANIFEST_NAME = "harken-backup.json"

_OWNER_FILES = ("config.toml", "persona.md")
_OWNER_DIRECTORIES = ("skills", "evals", "versions")
_ARCHIVED_FILES = (MANIFEST_NAME, *_OWNER_FILES, "data/harken.db", "data/memory.db")
_SAVED_FILES_DIRECTORY = "files"  # Home.files, which a restore merges and does not replace.
_ARCHIVED_DIRECTORIES = (*_OWNER_DIRECTORIES, _SAVED_FILES_DIRECTORY, "secrets")
_UNCHANGED_MESSAGE = "Nothing was changed."


@dataclass(frozen=True)
class Manifest:
    """The metadata of a backup."""

    created_at: float
    revocation_records: list[str] | None  # The names in the revocation log at that time. Release 0.1.0 has no log.


def get_backup_directory(home: Home) -> Path:
    """Return the path of the default directory for backups, which may not exist yet."""
    return home.root / "backups"


def build_timestamped_path(parent: Path, stem: str, suffix: str = "") -> Path:
    """Return a path in `parent` that does not exist: `stem`, the current time, a number if needed, and `suffix`."""
    name = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    path = parent / f"{name}{suffix}"
    number = 1
    while path.exists():
        number += 1
        path = parent / f"{name}-{number}{suffix}"
    return path


def find_database_damage(database_path: Path, *, quick: bool = False) -> str | None:
    """Return a description of the damage in a database, which may be in use, or None if it is intact.

    With `quick`, run SQLite's `quick_check` instead of `integrity_check`.
    """
    pragma = "quick_check" if quick else "integrity_check"
    try:
        with connect_existing(database_path, "rw") as connection:
            (report,) = connection.execute(f"PRAGMA {pragma}(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return None if report == "ok" else truncate_line(report, 200)


def write_backup(
    home: Home, target: Path, *, include_secrets: bool = False, revocation_records: Sequence[str] = ()
) -> list[Path]:
    """Atomically write an archive of `home`, which may be in use, to `target`. Return the paths that were skipped.

    `revocation_records` goes into the manifest. Raise HarkenError if `home` is empty, or if a database is damaged or
    cannot be copied.
    """
    if not (home.store.exists() or home.config.exists() or home.memory.exists() or any(home.skills.glob("*"))):
        raise HarkenError(f"There is nothing to back up in {home.root}.")
    skipped_paths: list[Path] = []
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=home.root) as staging_directory:
        staged = Home(Path(staging_directory)).create()
        manifest = {
            "format": FORMAT_VERSION,
            "version": __version__,
            "made": time.time(),
            "revocations": revocation_records,
        }
        (staged.root / MANIFEST_NAME).write_text(json.dumps(manifest))
        members = {MANIFEST_NAME: staged.root / MANIFEST_NAME}
        for database_path, copy_path in ((home.store, staged.store), (home.memory, staged.memory)):
            if database_path.exists():
                _copy_and_verify(database_path, copy_path)
                members[str(copy_path.relative_to(staged.root))] = copy_path
        members |= {name: home.root / name for name in _OWNER_FILES if (home.root / name).exists()}
        for name in _ARCHIVED_DIRECTORIES:
            if include_secrets or name != "secrets":
                directory = home.root / name
                files = _iterate_files(home, directory, directory, skipped_paths)
                members |= {str(file.relative_to(home.root)): file for file in files}
        # Refresh tokens rotate, and presenting an old one can make its issuer revoke the whole grant.
        members = {name: file for name, file in members.items() if not _is_mcp_token_file(name)}
        _write_archive(members, target)
    return skipped_paths


def _is_mcp_token_file(member_name: str) -> bool:
    return member_name.startswith("secrets/") and TOKEN_SECRET_SUFFIX in member_name


def _copy_and_verify(database_path: Path, copy_path: Path) -> None:
    try:
        copy_database(database_path, copy_path)
    except sqlite3.OperationalError as error:
        raise HarkenError(
            f"{database_path} cannot be copied: {error}.", "Check the free space, and try again."
        ) from None
    except sqlite3.DatabaseError as error:
        damage: str | None = str(error)
    else:
        damage = find_database_damage(copy_path)
    if damage:
        raise HarkenError(f"{database_path} is damaged ({damage}), so no backup was made.", "Restore an earlier one.")


def _iterate_files(home: Home, root_directory: Path, directory: Path, skipped_paths: list[Path]) -> Iterator[Path]:
    """Yield the files under `directory`, and append the paths that cannot be archived to `skipped_paths`.

    Symbolic links are followed, so that the archive is self-contained, unless they form a cycle or point to a part of
    the home outside `root_directory`.
    """
    for path in sorted(directory.glob("*")):
        real_path = Path(os.path.realpath(path))
        is_private = real_path.is_relative_to(home.root) and not real_path.is_relative_to(root_directory.resolve())
        if is_private or not os.access(path, os.R_OK) or any(real_path == parent.resolve() for parent in path.parents):
            skipped_paths.append(path)
        elif path.is_dir():
            yield from _iterate_files(home, root_directory, path, skipped_paths)
        elif path.is_file():
            yield path
        else:
            skipped_paths.append(path)


def _write_archive(members: dict[str, Path], target: Path) -> None:
    descriptor, partial_path = tempfile.mkstemp(".part", f".{target.name}.", target.parent)  # Mode 0600.
    try:
        with open(descriptor, "wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3, dereference=True) as archive:
                for name, path in members.items():
                    archive.add(path, name)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial_path, target)
    finally:
        Path(partial_path).unlink(missing_ok=True)


@contextmanager
def stage_backup(home: Home, archive_path: Path) -> Iterator[tuple[Home, Manifest]]:
    """Extract and verify an archive in a temporary home, and yield that home and the manifest.

    Raise HarkenError if the archive is damaged, is not a backup, has a newer format or does not fit on the disk.
    """
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=home.root) as staging_directory:
        staged = Home(Path(staging_directory)).create()
        try:
            manifest = _extract_archive(archive_path, staged.root)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, OverflowError) as error:
            raise HarkenError(
                f"{archive_path} is damaged, or is not a backup: {describe_error(error)}", _UNCHANGED_MESSAGE
            ) from None
        for database in (staged.store, staged.memory):
            damage = find_database_damage(database) if database.exists() else None
            if damage:
                raise HarkenError(f"{database.name} in {archive_path} is damaged: {damage}.", _UNCHANGED_MESSAGE)
        yield staged, manifest


def _extract_archive(archive_path: Path, root: Path) -> Manifest:
    manifest = None
    with gzip.open(archive_path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if manifest is None and member.name != MANIFEST_NAME:
                break
            if not _is_allowed_member(member):
                raise HarkenError(
                    f"{archive_path} contains {member.name!r}, which is not allowed in a backup.", _UNCHANGED_MESSAGE
                )
            if member.size > shutil.disk_usage(root).free:
                raise HarkenError(
                    f"{root.parent} has too little free space for {member.name} ({member.size:,} bytes).",
                    _UNCHANGED_MESSAGE,
                )
            path = root / member.name
            content = archive.extractfile(member)
            assert content
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with path.open("xb") as output_file:
                shutil.copyfileobj(content, output_file)
                output_file.flush()
                os.fsync(output_file.fileno())
            path.chmod(0o600 | member.mode & 0o100)
            if member.name.startswith(f"{_SAVED_FILES_DIRECTORY}/"):
                os.utime(path, (member.mtime, member.mtime))
            if manifest is None:
                manifest = _read_manifest(path)
        while stream.read(1 << 20):  # gzip verifies its checksum only at the end of the stream.
            pass
    if manifest is None:
        raise ValueError(f"it does not begin with {MANIFEST_NAME}")
    return manifest


def _is_allowed_member(member: tarfile.TarInfo) -> bool:
    parts = PurePosixPath(member.name).parts
    is_in_directory = len(parts) > 1 and parts[0] in _ARCHIVED_DIRECTORIES and ".." not in parts
    return member.isfile() and (member.name in _ARCHIVED_FILES or is_in_directory)


def _read_manifest(path: Path) -> Manifest:
    fields = json.loads(path.read_bytes())
    match fields:
        case {"format": int(number)} if number > FORMAT_VERSION:
            raise HarkenError("The backup was made by a newer Harken.", f"Upgrade, and try again. {_UNCHANGED_MESSAGE}")
        case {"format": int(), "made": float(created_at) | int(created_at)} if 0 <= created_at < 1e11:
            names = fields.get("revocations")
            return Manifest(created_at, [str(name) for name in names] if isinstance(names, list) else None)
    raise ValueError(f"its {MANIFEST_NAME} lacks a valid `format` or `made`")


def merge_saved_files(home: Home, staged: Home, conflict_directory: Path) -> tuple[int, int]:
    """Move the files of `staged.files` that `home.files` lacks there. No existing file is changed.

    A file whose path holds other content goes to `conflict_directory`. Return the counts of added and of conflicting
    files.
    """
    added_count = conflict_count = 0
    for source in sorted(path for path in staged.files.rglob("*") if path.is_file()):
        relative_path = source.relative_to(staged.files)
        target = home.files / relative_path
        if target.is_file() and os.access(target, os.R_OK) and filecmp.cmp(source, target, shallow=False):
            continue
        parents = (home.files / parent for parent in relative_path.parents)
        if os.path.lexists(target) or any(os.path.lexists(parent) and not parent.is_dir() for parent in parents):
            target = conflict_directory / relative_path
            conflict_count += 1
        else:
            added_count += 1
        target.parent.mkdir(0o700, parents=True, exist_ok=True)
        partial_file = target.with_name(f".restore-{os.getpid()}.part")  # files/ may link to another file system.
        shutil.move(source, partial_file)
        partial_file.rename(target)
    return added_count, conflict_count


def install_staged_home(home: Home, staged: Home) -> Path:
    """Replace the state of `home` with that of `staged`, and return the directory that holds the old state.

    The caller must hold the home's lock. An error rolls back all moves. The data directory moves as a unit, so a
    database is never paired with the -wal and -shm files of another.
    """
    previous_state_directory = build_timestamped_path(get_backup_directory(home), "before-restore")
    get_backup_directory(home).mkdir(0o700, exist_ok=True)
    previous_state_directory.mkdir(0o700)
    names = ["data", *_OWNER_FILES, *_OWNER_DIRECTORIES]
    if staged.secrets.exists():
        names.append("secrets")
    completed_moves = []
    try:
        for name in names:
            for source, target in (
                (home.root / name, previous_state_directory / name),
                (staged.root / name, home.root / name),
            ):
                if os.path.lexists(source):
                    source.rename(target)
                    completed_moves.append((source, target))
    except BaseException:
        for source, target in reversed(completed_moves):
            target.rename(source)
        raise
    return previous_state_directory
