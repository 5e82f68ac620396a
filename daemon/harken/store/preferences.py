"""The owner's notification preferences. Each is one row, which the owner can list and remove."""

import time
from dataclasses import dataclass
from sqlite3 import Row
from typing import Literal

from harken.common.errors import HarkenError
from harken.rpc.schemas.notices import PreferenceRow
from harken.store import Sql, notices, threads

PreferenceKind = Literal["more", "less", "mute"]

_KIND_DESCRIPTIONS = {"more": "is told at once", "less": "waits for a digest", "mute": "never interrupts"}


@dataclass(frozen=True)
class Preference:
    """A preference about a sender within a routine, a routine, or a thread. Unused fields are empty or 0."""

    id: int
    kind: PreferenceKind
    routine: str
    sender: str
    thread_id: int
    created_at: float

    def __str__(self) -> str:
        if not self.routine:
            subject = f"Thread {self.thread_id}"
        elif self.sender:
            subject = f"What {self.routine} gets from {self.sender}"
        else:
            subject = f"What {self.routine} tells"
        return f"{subject} {_KIND_DESCRIPTIONS[self.kind]}."

    @property
    def receipt(self) -> str:
        """The description of the preference, followed by the command that removes it."""
        return f"{self} `harken preferences --remove {self.id}` takes that back."


def serialize_preference(preference: Preference) -> PreferenceRow:
    """Return the JSON form of `preference` for RPC results, with its description as `text`."""
    return {
        "id": preference.id,
        "way": preference.kind,
        "routine": preference.routine,
        "sender": preference.sender,
        "thread": preference.thread_id,
        "created": preference.created_at,
        "text": str(preference),
    }


def _map_row(row: Row) -> Preference:
    return Preference(
        id=row["id"],
        kind=row["way"],
        routine=row["routine"],
        sender=row["sender"],
        thread_id=row["thread"],
        created_at=row["created"],
    )


async def _save_preference(
    tx: Sql, kind: PreferenceKind, routine: str, sender: str = "", thread_id: int = 0
) -> Preference:
    (row,) = await tx.fetch_all(
        """INSERT INTO preferences (way, routine, sender, thread, created) VALUES (?1, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET way = ?1 RETURNING *""",
        kind,
        routine,
        sender,
        thread_id,
        time.time(),
    )
    return _map_row(row)


async def set_notice_preference(tx: Sql, kind: PreferenceKind, notice_id: int) -> Preference:
    """Store and return a preference of `kind` for notices like `notice_id`, with the narrowest possible scope.

    The scope is the sender if the notice came from triage, else its routine, else its thread. Raise HarkenError if the
    notice does not exist, or is a triage digest and `kind` is not "mute".
    """
    notice = await notices.get_notice(tx, notice_id)
    thread = await threads.get_thread(tx, notice.thread_id)
    triage_rows = await tx.fetch_all(
        "SELECT wake FROM verdicts JOIN wakes w ON w.id = wake WHERE notice = ? AND w.thread = ?", notice_id, thread.id
    )
    if triage_rows:
        return await set_wake_preference(tx, kind, triage_rows[0]["wake"])
    is_digest = await tx.fetch_value("SELECT 1 FROM verdicts WHERE notice = ?", notice_id)
    if is_digest and kind != "mute":
        raise HarkenError(
            f"Notice {notice_id} is a digest of several items.",
            f"Run `harken {kind} --item ID` with an id from `harken triage`.",
        )
    if thread.routine:
        return await _save_preference(tx, kind, thread.routine)
    return await _save_preference(tx, kind, "", "", thread.id)


async def set_wake_preference(tx: Sql, kind: PreferenceKind, wake_id: int) -> Preference:
    """Store and return a preference of `kind` for the routine and sender of a triaged wake.

    Raise HarkenError if `wake_id` has no triage record.
    """
    row = await tx.fetch_one("SELECT routine, sender FROM verdicts WHERE wake = ?", wake_id)
    if row is None:
        raise HarkenError(f"There is no triage item {wake_id}.", "See `harken triage`.")
    return await _save_preference(tx, kind, row["routine"], row["sender"])


async def find_preference(db: Sql, routine: str, sender: str = "", thread_id: int = 0) -> Preference | None:
    """Return the preference with exactly this `routine`, `sender` and `thread_id`, or None."""
    row = await db.fetch_one(
        "SELECT * FROM preferences WHERE (routine, sender, thread) = (?, ?, ?)", routine, sender, thread_id
    )
    return _map_row(row) if row else None


async def list_preferences(db: Sql) -> list[Preference]:
    """Return all preferences, oldest first."""
    return [_map_row(row) for row in await db.fetch_all("SELECT * FROM preferences ORDER BY id")]


async def delete_preference(tx: Sql, preference_id: int) -> Preference:
    """Delete and return a preference. Raise HarkenError if it does not exist."""
    row = await tx.fetch_one("DELETE FROM preferences WHERE id = ? RETURNING *", preference_id)
    if row is None:
        raise HarkenError(f"There is no preference {preference_id}.", "See `harken preferences`.")
    return _map_row(row)
