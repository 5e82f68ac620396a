"""The notices that each surface has delivered, and the inbound messages that it has received."""

import json
import os
import time
from collections.abc import Sequence

from harken.store import Sql

MAX_SEARCHED_DELIVERIES = 5000  # Bounds the search for the message that a reply refers to.


async def ensure_token(tx: Sql, surface: str, notice_id: int) -> str:
    """Return the secret token that authorizes an answer to the notice on `surface`, creating it on first use."""
    await tx.execute(
        "INSERT OR IGNORE INTO deliveries (surface, notice, token) VALUES (?, ?, ?)",
        surface,
        notice_id,
        os.urandom(16).hex(),
    )
    token = await tx.fetch_value("SELECT token FROM deliveries WHERE notice = ? AND surface = ?", notice_id, surface)
    return str(token)


async def record_refs(tx: Sql, surface: str, notice_id: int, refs: Sequence[str], *, has_buttons: bool) -> None:
    """Store `refs`, the surface's ids of the messages that show the notice, and whether they have buttons."""
    sql = "UPDATE deliveries SET refs = ?, buttons = ? WHERE notice = ? AND surface = ?"
    await tx.execute(sql, json.dumps([*refs]), has_buttons, notice_id, surface)


async def get_refs(db: Sql, surface: str, notice_id: int) -> list[str]:
    """Return the surface's ids of the messages that show the notice, which may be none."""
    refs = await db.fetch_value("SELECT refs FROM deliveries WHERE notice = ? AND surface = ?", notice_id, surface)
    return list(json.loads(refs or "[]"))


async def find_notice_by_token(db: Sql, surface: str, token: str) -> int | None:
    """Return the id of the notice that has `token` on `surface`, or None."""
    notice_id: int | None = await db.fetch_value(
        "SELECT notice FROM deliveries WHERE token = ? AND surface = ?", token, surface
    )
    return notice_id


async def find_notice_by_ref(db: Sql, surface: str, ref: str) -> int | None:
    """Return the id of the notice that `surface` showed in the message `ref`, or None.

    Only the last MAX_SEARCHED_DELIVERIES deliveries are searched.
    """
    notice_id: int | None = await db.fetch_value(
        """SELECT notice FROM (SELECT * FROM deliveries WHERE surface = ? ORDER BY sent DESC LIMIT ?), json_each(refs)
           WHERE value = ?""",
        surface,
        MAX_SEARCHED_DELIVERIES,
        ref,
    )
    return notice_id


async def find_latest_delivery(db: Sql, surface: str) -> tuple[int, float] | None:
    """Return the notice id and the time of the last delivery on `surface`.

    Return None if there is none, or if it has no refs because it was a summary of several notices.
    """
    row = await db.fetch_one("SELECT * FROM deliveries WHERE surface = ? AND sent ORDER BY sent DESC LIMIT 1", surface)
    return (row["notice"], row["sent"]) if row and row["refs"] != "[]" else None


async def list_open_requests(db: Sql, surface: str) -> list[int]:
    """Return the ids of the open approvals and questions that have a delivery on `surface`."""
    return await db.fetch_column(
        """SELECT id FROM notices JOIN deliveries ON notice = id
           WHERE open AND kind IN ('approval', 'question') AND surface = ?""",
        surface,
    )


async def list_stale_buttons(db: Sql, surface: str) -> list[tuple[int, list[str]]]:
    """Return the id and the refs of each closed notice whose message on `surface` still has buttons."""
    sql = "SELECT id, refs FROM deliveries JOIN notices ON id = notice WHERE surface = ? AND buttons AND NOT open"
    return [(row["id"], json.loads(row["refs"])) for row in await db.fetch_all(sql, surface)]


async def requeue_button_messages(tx: Sql, surface: str) -> None:
    """Put the notices that have buttons on `surface` in its outbox again, and record that they have none.

    This is for a surface whose buttons stop working when the process exits.
    """
    sql = """INSERT OR IGNORE INTO outbox (surface, notice, state)
             SELECT surface, notice, 'new' FROM deliveries WHERE surface = ? AND buttons"""
    await tx.execute(sql, surface)
    await tx.execute("UPDATE deliveries SET buttons = 0 WHERE surface = ? AND buttons", surface)


async def get_cursor(db: Sql, surface: str) -> str:
    """Return the position up to which `surface` has been read, or an empty string."""
    return await db.fetch_value("SELECT cursor FROM surfaces WHERE name = ?", surface) or ""


async def has_inbound_message(db: Sql, surface: str, key: str) -> bool:
    """Return whether the inbound message `key` from `surface` has already been handled."""
    return bool(await db.fetch_value("SELECT 1 FROM heard WHERE surface = ? AND key = ?", surface, key))


async def record_inbound_message(tx: Sql, surface: str, key: str, cursor: str, thread_id: int | None = None) -> None:
    """Record the inbound message `key` as handled, and store `cursor`. An empty `key` or `cursor` is skipped.

    Call this in the transaction that acts on the message.
    """
    if key:
        await tx.execute("REPLACE INTO heard VALUES (?, ?, ?, ?)", surface, key, thread_id, time.time())
    if cursor:
        await tx.execute("UPDATE surfaces SET cursor = ? WHERE name = ?", cursor, surface)


async def find_active_thread(db: Sql, surface: str, since: float) -> int | None:
    """Return the id of the thread that the owner last wrote to from `surface` after `since`, or None."""
    thread_id: int | None = await db.fetch_value(
        "SELECT thread FROM heard WHERE surface = ? AND created > ? AND thread ORDER BY created DESC LIMIT 1",
        surface,
        since,
    )
    return thread_id
