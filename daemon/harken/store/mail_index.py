"""The index of a watched folder: one row for each copy of a message.

| state     | has a UID | meaning                                                                  |
| known     | yes       | it was there before watching began, or has been handled                  |
| deleted   | no        | it has left the folder                                                   |
| unmatched | no        | it was in the folder before a rebuild, and has not been found again yet  |
| pending   | yes       | it is in a rebuilt folder, and has not been classified yet               |
| new       | yes       | it was classified as new; it has been handled once the cursor is past it |
| uncertain | yes       | it could not be classified, and the owner has not been notified yet      |
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Row
from typing import Literal

from harken.store import Sql

EntryState = Literal["known", "deleted", "unmatched", "pending", "new", "uncertain"]

_COLUMNS = "uid, fingerprint, arrived, state, id"
_IS_UNRESOLVED_SQL = "state IN ('pending', 'uncertain')"  # Matches the condition of the partial index.


@dataclass(frozen=True)
class MailEntry:
    """One copy of a message in a folder. `id` is None until the entry is stored."""

    uid: int | None
    fingerprint: str
    arrived_at: float | None
    state: EntryState
    id: int | None = None


def _map_row(row: Row) -> MailEntry:
    return MailEntry(
        uid=row["uid"],
        fingerprint=row["fingerprint"],
        arrived_at=row["arrived"],
        state=row["state"],
        id=row["id"],
    )


async def save_entries(tx: Sql, mailbox: str, entries: Iterable[MailEntry]) -> None:
    """Insert `entries` for `mailbox`, replacing any row that has the same id or UID."""
    rows = [(mailbox, entry.uid, entry.fingerprint, entry.arrived_at, entry.state, entry.id) for entry in entries]
    await tx.execute_many(f"REPLACE INTO mail_index (mailbox, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", rows)


async def remove_entries(tx: Sql, entries: Iterable[MailEntry]) -> None:
    """Delete the stored `entries` by id."""
    await tx.execute_many("DELETE FROM mail_index WHERE id = ?", [(entry.id,) for entry in entries])


async def get_min_uid(db: Sql, mailbox: str) -> int | None:
    """Return the lowest indexed UID of `mailbox`, or None if no entry has a UID."""
    uid: int | None = await db.fetch_value("SELECT min(uid) FROM mail_index WHERE mailbox = ?", mailbox)
    return uid


async def get_max_uid(db: Sql, mailbox: str) -> int | None:
    """Return the highest indexed UID of `mailbox`, or None if no entry has a UID."""
    uid: int | None = await db.fetch_value("SELECT max(uid) FROM mail_index WHERE mailbox = ?", mailbox)
    return uid


async def count_uids(db: Sql, mailbox: str) -> int:
    """Return the number of entries of `mailbox` that have a UID."""
    return int(await db.fetch_value("SELECT count(*) FROM mail_index WHERE mailbox = ? AND uid > 0", mailbox))


async def list_uids(db: Sql, mailbox: str, max_uid: int, limit: int) -> list[int]:
    """Return the `limit` highest UIDs up to `max_uid`, in descending order."""
    sql = "SELECT uid FROM mail_index WHERE mailbox = ? AND uid <= ? ORDER BY uid DESC LIMIT ?"
    return await db.fetch_column(sql, mailbox, max_uid, limit)


async def list_new_uids(db: Sql, mailbox: str, first_uid: int, last_uid: int) -> list[int]:
    """Return the UIDs from `first_uid` to `last_uid`, inclusive, whose state is "new"."""
    sql = "SELECT uid FROM mail_index WHERE mailbox = ? AND uid BETWEEN ? AND ? AND state = 'new'"
    return await db.fetch_column(sql, mailbox, first_uid, last_uid)


async def list_pending(db: Sql, mailbox: str, limit: int) -> list[MailEntry]:
    """Return the `limit` pending entries that arrived first."""
    sql = f"""SELECT {_COLUMNS} FROM mail_index
              WHERE mailbox = ? AND {_IS_UNRESOLVED_SQL} AND state = 'pending' ORDER BY arrived, id LIMIT ?"""
    return [_map_row(row) for row in await db.fetch_all(sql, mailbox, limit)]


async def list_absent(db: Sql, mailbox: str, fingerprints: Sequence[str]) -> list[MailEntry]:
    """Return the deleted and the unmatched entries that have one of `fingerprints`."""
    sql = f"""SELECT {_COLUMNS} FROM mail_index INDEXED BY mail_index_by_fingerprint
              WHERE mailbox = ? AND uid IS NULL AND fingerprint IN (SELECT value FROM json_each(?))"""
    return [_map_row(row) for row in await db.fetch_all(sql, mailbox, json.dumps(fingerprints))]


async def mark_deleted(tx: Sql, mailbox: str, uids: Iterable[int]) -> None:
    """Set the entries with `uids` to the state "deleted", and clear their UIDs."""
    sql = "UPDATE mail_index SET uid = NULL, state = 'deleted' WHERE mailbox = ? AND uid = ?"
    await tx.execute_many(sql, [(mailbox, uid) for uid in uids])


async def expire_unmatched(tx: Sql, mailbox: str) -> None:
    """Set every unmatched entry of `mailbox` to the state "deleted"."""
    await tx.execute("UPDATE mail_index SET state = 'deleted' WHERE mailbox = ? AND state = 'unmatched'", mailbox)


async def clear_uids(tx: Sql, mailbox: str, last_handled_uid: int) -> None:
    """Prepare the index for a rebuild: make an unmatched entry of each message that must not wake a routine.

    Delete the other entries: those that have no fingerprint, are unresolved, or are new and above `last_handled_uid`.
    """
    await tx.execute(
        f"""DELETE FROM mail_index
            WHERE mailbox = ? AND (fingerprint = '' OR {_IS_UNRESOLVED_SQL} OR (state = 'new' AND uid > ?))""",
        mailbox,
        last_handled_uid,
    )
    await tx.execute("UPDATE mail_index SET uid = NULL, state = 'unmatched' WHERE mailbox = ? AND uid > 0", mailbox)


async def add_unindexed(tx: Sql, mailbox: str) -> None:
    """Add an unmatched entry for each handled message that has none.

    `mail_seen` is written in the transaction of the wake, and the index only afterwards.
    """
    await tx.execute(
        """INSERT INTO mail_index (mailbox, fingerprint, state)
           SELECT ?1, fingerprint, 'unmatched' FROM mail_seen
           WHERE mailbox = ?1 AND fingerprint NOT IN (SELECT fingerprint FROM mail_index WHERE mailbox = ?1)""",
        mailbox,
    )


async def count_uncertain(db: Sql, mailbox: str) -> int:
    """Return the number of entries of `mailbox` whose state is "uncertain"."""
    sql = f"SELECT count(*) FROM mail_index WHERE mailbox = ? AND {_IS_UNRESOLVED_SQL} AND state = 'uncertain'"
    return int(await db.fetch_value(sql, mailbox))


async def resolve_uncertain(tx: Sql, mailbox: str) -> None:
    """Set every uncertain entry of `mailbox` to "known". Call this in the transaction that notifies the owner."""
    await tx.execute("UPDATE mail_index SET state = 'known' WHERE mailbox = ? AND state = 'uncertain'", mailbox)
