"""Which file under the home's `files/` each thread has saved for a relative path."""

from dataclasses import dataclass

from harken.store import Sql


@dataclass(frozen=True)
class SavedFile:
    """A file that a thread saved. `version` is its size and modification time after the thread's last write."""

    path: str  # Relative to `Home.files`.
    thread_id: int
    name: str  # Relative to the thread's work directory.
    version: str


async def get_thread_files(db: Sql, thread_id: int) -> dict[str, SavedFile]:
    """Return the saved files of the thread, by name."""
    rows = await db.fetch_all("SELECT * FROM saved_files WHERE thread = ?", thread_id)
    return {row["name"]: SavedFile(row["path"], row["thread"], row["name"], row["version"]) for row in rows}


async def list_reserved_paths(db: Sql) -> list[str]:
    """Return the paths of threads with an unfinished run, which may be about to create them."""
    return await db.fetch_column(
        """SELECT path FROM saved_files
           WHERE thread IN (SELECT thread FROM runs WHERE state IN ('queued', 'running', 'waiting'))"""
    )


async def put_file(tx: Sql, file: SavedFile) -> None:
    """Store the record `file`, replacing any with the same path, or with the same thread and name."""
    await tx.execute("REPLACE INTO saved_files VALUES (?, ?, ?, ?)", file.path, file.thread_id, file.name, file.version)


async def remove_file(tx: Sql, file: SavedFile) -> None:
    """Delete the record of `file`. The file on disk is not touched."""
    await tx.execute("DELETE FROM saved_files WHERE path = ? AND thread = ?", file.path, file.thread_id)
