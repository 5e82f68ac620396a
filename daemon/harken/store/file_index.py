"""The cursor of the files trigger: the version of each watched file that was last handled."""

import json
import os
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from harken.store import Sql

GRACE_SECONDS = 10


@dataclass(frozen=True)
class FileIndex:
    """The index of one watch. Files older than `since` predate the watch; `is_scanned` is set by its first scan."""

    id: int
    since: float
    is_scanned: bool


@dataclass(frozen=True)
class FileEntry:
    """The indexed state of one file."""

    version: str
    ctime: float | None = None  # None in a row from a version that stored no digests.
    digest: str | None = None  # None if the content was not read.

    def dump(self) -> str:
        """Return the stored form, which `load` parses."""
        return f"{self.version} {self.ctime} {self.digest or ''}"

    @classmethod
    def load(cls, text: str) -> Self:
        """Parse the stored form `text`, which may hold only a version."""
        version, *fields = text.split()
        return cls(version, float(fields[0]), *fields[1:]) if fields else cls(version)


def format_version(stat_result: os.stat_result) -> str:
    """Return the version string of a file: its size and modification time."""
    return f"{stat_result.st_size}:{stat_result.st_mtime_ns}"


async def ensure_index(tx: Sql, key: str, since: float) -> FileIndex:
    """Return the index for `key`, creating it with the start time `since` if it does not exist."""
    (row,) = await tx.fetch_all(
        """INSERT INTO file_watches (key, since) VALUES (?, ?)
           ON CONFLICT DO UPDATE SET key = key RETURNING id, since, scanned""",
        key,
        since,
    )
    return FileIndex(id=row["id"], since=row["since"], is_scanned=bool(row["scanned"]))


async def retain_indexes(tx: Sql, keys: Iterable[str]) -> None:
    """Mark every index except those of `keys` as dropped, and delete those dropped over GRACE_SECONDS ago.

    A routine that returns within the grace period therefore misses no change.
    """
    await tx.execute("DELETE FROM file_watches WHERE dropped < ?", time.time() - GRACE_SECONDS)
    await tx.execute(
        "UPDATE file_watches SET dropped = iif(key IN (SELECT value FROM json_each(?)), NULL, coalesce(dropped, ?))",
        json.dumps([*keys]),
        time.time(),
    )


async def shift_drop_times(tx: Sql, seconds: float) -> None:
    """Move the start of each grace period along with a wall clock jump of `seconds`."""
    await tx.execute("UPDATE file_watches SET dropped = dropped + ? WHERE dropped IS NOT NULL", seconds)


async def get_entries(db: Sql, index_id: int, paths: Collection[str]) -> dict[str, FileEntry]:
    """Return the entries, by path, of those `paths` that the index contains."""
    encoded_paths = [os.fsencode(path) for path in paths]
    # SQLite caches a compiled statement for each parameter count, so pad the count to a multiple of 50.
    padding_count = -len(encoded_paths) % 50
    encoded_paths += encoded_paths[-1:] * padding_count
    sql = f"SELECT path, version FROM files WHERE watch = ? AND path IN ({', '.join('?' * len(encoded_paths))})"
    rows = await db.fetch_all(sql, index_id, *encoded_paths)
    return {os.fsdecode(path): FileEntry.load(entry_text) for path, entry_text in rows}


async def count_paths(db: Sql, index_id: int, directory: str) -> int:
    """Return the number of indexed paths under `directory`, which is empty or ends with a slash."""
    sql = "SELECT count(*) FROM files WHERE watch = ? AND path > ? AND path < ?"
    return int(await db.fetch_value(sql, index_id, os.fsencode(directory), _get_upper_bound(directory)))


async def list_paths(db: Sql, index_id: int, directory: str, after_path: str, limit: int) -> list[str]:
    """Return, in byte order, up to `limit` indexed paths from after `after_path` to the end of `directory`."""
    sql = "SELECT path FROM files WHERE watch = ? AND path > ? AND path < ? ORDER BY path LIMIT ?"
    encoded_paths = await db.fetch_column(sql, index_id, os.fsencode(after_path), _get_upper_bound(directory), limit)
    return [os.fsdecode(path) for path in encoded_paths]


def _get_upper_bound(directory: str) -> bytes:
    """Return the exclusive upper bound of the encoded paths under `directory`."""
    return os.fsencode(directory[:-1]) + b"0"  # "0" is the byte that follows "/".


async def update_entries(
    tx: Sql, index_id: int, entries: Mapping[str, FileEntry], removed_paths: Iterable[str] = ()
) -> None:
    """Insert or replace `entries`, which are keyed by path, and delete the entries of `removed_paths`."""
    rows = [(index_id, os.fsencode(path), entry.dump()) for path, entry in entries.items()]
    await tx.execute_many("REPLACE INTO files VALUES (?, ?, ?)", rows)
    await tx.execute_many(
        "DELETE FROM files WHERE watch = ? AND path = ?", [(index_id, os.fsencode(path)) for path in removed_paths]
    )


async def mark_scanned(tx: Sql, index_id: int) -> None:
    """Record that the first scan of the index is complete."""
    await tx.execute("UPDATE file_watches SET scanned = 1 WHERE id = ?", index_id)
