"""Threads, or conversations. A thread that has seen untrusted text keeps its taint permanently."""

import time
from dataclasses import dataclass

from harken.common.errors import HarkenError
from harken.common.text import sanitize_text, truncate_line
from harken.security.taint import Taint, deserialize_taint, merge_taints, serialize_taint
from harken.store import Sql


@dataclass(frozen=True)
class Thread:
    """A conversation. `scope` is its memory scope, and `surface` is the remote surface that the owner last used."""

    id: int
    title: str
    routine: str | None
    scope: str
    taint: Taint | None
    created_at: float
    surface: str | None = None


def format_taint_column(taint: Taint | None) -> str | None:
    """Return `taint` as a column value: serialized, redacted and shortened to one line."""
    return None if taint is None else sanitize_text(truncate_line(serialize_taint(taint)))


async def create_thread(tx: Sql, title: str, routine: str | None = None, taint: Taint | None = None) -> int:
    """Insert a thread and return its id."""
    return int(
        await tx.fetch_value(
            "INSERT INTO threads (title, routine, mark, created) VALUES (?, ?, ?, ?) RETURNING id",
            sanitize_text(truncate_line(title)),
            routine,
            format_taint_column(taint),
            time.time(),
        )
    )


async def get_thread(db: Sql, thread_id: int) -> Thread:
    """Return the thread `thread_id`. Raise HarkenError if it does not exist."""
    row = await db.fetch_one("SELECT * FROM threads WHERE id = ?", thread_id)
    if row is None:
        raise HarkenError(f"There is no thread {thread_id}.", "`harken runs` shows the thread of each run.")
    return Thread(
        id=row["id"],
        title=row["title"],
        routine=row["routine"],
        scope=row["scope"],
        taint=deserialize_taint(row["mark"]),
        created_at=row["created"],
        surface=row["surface"],
    )


async def list_taints(db: Sql) -> dict[int, Taint | None]:
    """Return the taint of every thread by its id."""
    return {row["id"]: deserialize_taint(row["mark"]) for row in await db.fetch_all("SELECT id, mark FROM threads")}


async def add_taint(tx: Sql, thread_id: int, taint: Taint) -> None:
    """Merge `taint` into the thread's taint. A thread keeps its first taint unless a later one is local-only."""
    current = deserialize_taint(await tx.fetch_value("SELECT mark FROM threads WHERE id = ?", thread_id))
    if merge_taints(current, taint) != current:
        await tx.execute("UPDATE threads SET mark = ? WHERE id = ?", format_taint_column(taint), thread_id)


async def set_thread_surface(tx: Sql, thread_id: int, surface: str | None) -> None:
    """Record `surface` as the one that the owner last wrote from in the thread. None means a local client."""
    await tx.execute("UPDATE threads SET surface = ? WHERE id = ?", surface, thread_id)
