"""The cursor of the mail trigger: how far each IMAP folder has been read."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Row
from typing import NotRequired, TypedDict

from harken.common.schedule import SECONDS_PER_DAY
from harken.store import Sql, clock, flags

GRACE_SECONDS = SECONDS_PER_DAY
UNKNOWN_UID_VALIDITY = -1  # The `uid_validity` of a folder that has never been opened.


@dataclass(frozen=True)
class MailCursor:
    """The read position in one IMAP folder. `uid` is the last handled UID under `uid_validity`.

    UIDs up to `max_renumbered_uid` were assigned by a change of UIDVALIDITY. Mail that arrived before `since` predates
    the watch.
    """

    mailbox: str
    uid_validity: int
    uid: int
    max_renumbered_uid: int
    since: float


@dataclass(frozen=True)
class ResyncState:
    """The data that, together with fingerprints, distinguishes old mail from new after a change of UIDs."""

    horizon: float | None = None  # Mail sent before this time may have no fingerprint. None if all old mail has one.
    renumbered_at: float = 0
    is_indexed: bool = False  # `mail_index` covers the folder from its first message.


class _ResyncStateJson(TypedDict):
    horizon: float | None
    renumbered: float
    is_indexed: NotRequired[bool]


def _build_resync_flag(mailbox: str) -> flags.Flag[_ResyncStateJson]:
    return flags.Flag(f"mail:{mailbox}")


def _map_row(row: Row) -> MailCursor:
    return MailCursor(
        mailbox=row["mailbox"],
        uid_validity=row["validity"],
        uid=row["uid"],
        max_renumbered_uid=row["renamed"],
        since=row["since"],
    )


async def initialize_cursors(tx: Sql, mailboxes: Iterable[str], since: float) -> None:
    """Insert a cursor with the start time `since` for each of `mailboxes` that has none."""
    rows = [(mailbox, UNKNOWN_UID_VALIDITY, since) for mailbox in mailboxes]
    await tx.execute_many("INSERT OR IGNORE INTO mail_cursors VALUES (?, ?, 0, 0, ?, NULL)", rows)


async def retain_cursors(tx: Sql, mailboxes: Iterable[str]) -> None:
    """Mark every cursor except those of `mailboxes` as dropped, and delete those dropped over GRACE_SECONDS ago.

    A folder that returns within the grace period resumes from its cursor. A deleted cursor takes the folder's
    fingerprints, index and resync state with it.
    """
    cutoff = await clock.get_cutoff(tx, GRACE_SECONDS)
    for mailbox in await tx.fetch_column("DELETE FROM mail_cursors WHERE dropped < ? RETURNING mailbox", cutoff):
        await tx.execute("DELETE FROM mail_seen WHERE mailbox = ?", mailbox)
        await tx.execute("DELETE FROM mail_index WHERE mailbox = ?", mailbox)
        await _build_resync_flag(mailbox).clear(tx)
    await tx.execute(
        """UPDATE mail_cursors
           SET dropped = iif(mailbox IN (SELECT value FROM json_each(?)), NULL, coalesce(dropped, ?))""",
        json.dumps([*mailboxes]),
        time.time(),
    )


async def find_cursor(db: Sql, mailbox: str) -> MailCursor | None:
    """Return the cursor of `mailbox`, or None."""
    row = await db.fetch_one(
        "SELECT mailbox, validity, uid, renamed, since FROM mail_cursors WHERE mailbox = ?", mailbox
    )
    return _map_row(row) if row else None


async def save_cursor(tx: Sql, cursor: MailCursor, fingerprints: Iterable[str] = ()) -> None:
    """Store `cursor`, and record the non-empty `fingerprints` as seen in its mailbox."""
    values = (cursor.mailbox, cursor.uid_validity, cursor.uid, cursor.max_renumbered_uid, cursor.since)
    await tx.execute("REPLACE INTO mail_cursors VALUES (?, ?, ?, ?, ?, NULL)", *values)
    rows = [(cursor.mailbox, fingerprint) for fingerprint in fingerprints if fingerprint]
    await tx.execute_many("INSERT OR IGNORE INTO mail_seen VALUES (?, ?)", rows)


async def get_resync_state(db: Sql, mailbox: str) -> ResyncState:
    """Return the resync state of `mailbox`, or the default state if none is stored."""
    data = await _build_resync_flag(mailbox).get(db)
    if not data:
        return ResyncState()
    return ResyncState(
        horizon=data["horizon"], renumbered_at=data["renumbered"], is_indexed=data.get("is_indexed", False)
    )


async def save_resync_state(tx: Sql, mailbox: str, state: ResyncState) -> None:
    """Replace the resync state of `mailbox`."""
    data = _ResyncStateJson(horizon=state.horizon, renumbered=state.renumbered_at, is_indexed=state.is_indexed)
    await _build_resync_flag(mailbox).put(tx, data)
