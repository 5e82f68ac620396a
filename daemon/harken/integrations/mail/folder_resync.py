"""Distinguish old mail from new where UIDs cannot: on the first sync, and after the server renumbers a folder."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from harken.common.schedule import SECONDS_PER_DAY
from harken.integrations.mail import imap_read
from harken.integrations.mail.folder_index import index_messages, iterate_newest_first, iterate_oldest_first
from harken.integrations.mail.imap_connection import Connection
from harken.integrations.mail.imap_read import Envelope, FolderStatus
from harken.store import Database, mail_cursors, mail_index
from harken.store.mail_cursors import MailCursor, ResyncState
from harken.store.mail_index import EntryState, MailEntry

BATCH_SIZE = 100
REBUILD_WINDOW_SECONDS = SECONDS_PER_DAY  # After a renumbering, the server may keep restoring old mail for this long.


async def initialize_cursor(db: Database, reader: Connection, cursor: MailCursor, status: FolderStatus) -> MailCursor:
    """Save and return `cursor`, positioned after the mail that arrived before watching began."""
    last_old_uid = await _find_last_old_uid(reader, cursor, status)
    cursor = replace(cursor, uid_validity=status.validity, uid=last_old_uid)
    async with db.write() as tx:
        await mail_cursors.save_cursor(tx, cursor)
        await mail_cursors.save_resync_state(tx, cursor.mailbox, ResyncState(horizon=cursor.since))
    return cursor


async def _find_last_old_uid(reader: Connection, cursor: MailCursor, status: FolderStatus) -> int:
    last_old_uid = status.last_uid
    async for uids in iterate_newest_first(reader, status, status.last_uid):
        for envelope in await reader.run(imap_read.fetch_envelopes, uids):
            # An arrival in the future shows a server's clock that is ahead, and then its times prove nothing.
            if not cursor.since <= (envelope.arrived_at or 0) <= time.time():
                return last_old_uid
            last_old_uid = envelope.uid - 1
    return last_old_uid


async def reset_cursor(db: Database, cursor: MailCursor, status: FolderStatus) -> MailCursor:
    """Return the cursor for a folder whose UIDVALIDITY has changed, or whose last UID has decreased."""
    if status.validity == cursor.uid_validity and not status.has_uidnext:  # the newest message was deleted
        return cursor
    new_cursor = replace(cursor, uid_validity=status.validity, uid=0, max_renumbered_uid=status.last_uid)
    async with db.write() as tx:
        history = await mail_cursors.get_resync_state(tx, cursor.mailbox)
        is_previous_rebuild_over = (
            cursor.uid >= cursor.max_renumbered_uid and time.time() > history.renumbered_at + REBUILD_WINDOW_SECONDS
        )
        if history.is_indexed and is_previous_rebuild_over:
            await mail_index.expire_unmatched(tx, cursor.mailbox)
            history = replace(history, horizon=None)
        await mail_index.clear_uids(tx, cursor.mailbox, cursor.uid)
        await mail_index.add_unindexed(tx, cursor.mailbox)
        await mail_cursors.save_cursor(tx, new_cursor)
        await mail_cursors.save_resync_state(tx, cursor.mailbox, replace(history, renumbered_at=time.time()))
    return new_cursor


@dataclass(frozen=True)
class ResyncFilter:
    """Selects the new mail of a renumbered folder, as `build_resync_filter` has classified it."""

    mailbox: str

    async def select_new(self, db: Database, envelopes: list[Envelope]) -> list[Envelope]:
        """Return those of `envelopes` that the index classifies as new. `envelopes` must not be empty."""
        uids = [envelope.uid for envelope in envelopes]
        new_uids = await mail_index.list_new_uids(db, self.mailbox, min(uids), max(uids))
        return [envelope for envelope in envelopes if envelope.uid in new_uids]


async def build_resync_filter(
    db: Database,
    reader: Connection,
    cursor: MailCursor,
    status: FolderStatus,
    report_progress: Callable[[], Awaitable[None]] | None = None,
) -> ResyncFilter | None:
    """Classify the mail after `cursor` in a renumbered folder. Return None while the folder's UIDs can be trusted."""
    history = await mail_cursors.get_resync_state(db, cursor.mailbox)
    max_uid = await mail_index.get_max_uid(db, cursor.mailbox) or 0
    if (
        cursor.uid >= max(cursor.max_renumbered_uid, max_uid)
        and time.time() > history.renumbered_at + REBUILD_WINDOW_SECONDS
    ):
        return None
    async for uids in iterate_oldest_first(reader, status, max_uid + 1, cursor.uid):
        await index_messages(db, reader, cursor.mailbox, uids, "known")
    async for uids in iterate_oldest_first(reader, status, max(max_uid, cursor.uid) + 1, status.last_uid):
        await index_messages(db, reader, cursor.mailbox, uids, "pending")
        if report_progress:
            await report_progress()
    # In order of arrival, so that of two identical messages the earlier one is matched.
    while entries := await mail_index.list_pending(db, cursor.mailbox, BATCH_SIZE):
        absent_entries = await mail_index.list_absent(db, cursor.mailbox, [entry.fingerprint for entry in entries])
        entries, matched_entries = classify_entries(entries, absent_entries, cursor.since)
        entries = await _review_entries(reader, entries, cursor.since, has_unindexed_mail=history.horizon is not None)
        async with db.write() as tx:
            await mail_index.remove_entries(tx, matched_entries)
            await mail_index.save_entries(tx, cursor.mailbox, entries)
    return ResyncFilter(cursor.mailbox)


def classify_entries(
    pending_entries: list[MailEntry], absent_entries: list[MailEntry], watched_since: float
) -> tuple[list[MailEntry], list[MailEntry]]:
    """Return `pending_entries` with their new states, and those of `absent_entries` that they matched.

    Each absent entry matches one message, so a further copy is new. A deleted one matches only with the same time
    of arrival, as after a restore from a backup. With another time it may be either restored or sent again.
    """
    candidates_by_fingerprint = defaultdict(list)
    for absent_entry in absent_entries:
        candidates_by_fingerprint[absent_entry.fingerprint].append(absent_entry)
    classified_entries = []
    matched_entries = []
    for entry in pending_entries:
        candidates = candidates_by_fingerprint[entry.fingerprint]
        matches = [candidate for candidate in candidates if candidate.state == "unmatched"]
        matches += [candidate for candidate in candidates if candidate.arrived_at == entry.arrived_at]
        matches.sort(key=lambda candidate: candidate.arrived_at != entry.arrived_at)
        if matches:
            candidates.remove(matches[0])
            matched_entries.append(matches[0])
        predates_watching = entry.arrived_at is not None and entry.arrived_at < watched_since - 1
        state: EntryState = "new"
        if matches or predates_watching:
            state = "known"
        elif candidates:
            state = "uncertain"
        classified_entries.append(replace(entry, state=state))
    return classified_entries, matched_entries


async def _review_entries(
    reader: Connection, entries: list[MailEntry], watched_since: float, *, has_unindexed_mail: bool
) -> list[MailEntry]:
    """Return `entries`, with the states that depend on their headers corrected.

    A copy of a deleted message is new if it has no Message-ID, since cameras and cron jobs repeat theirs.
    With `has_unindexed_mail`, a message without an entry is new only if its Date is after `watched_since`.
    """
    reviewed_states = ("new", "uncertain") if has_unindexed_mail else ("uncertain",)
    uids = [entry.uid for entry in entries if entry.uid and entry.state in reviewed_states]
    mails = await reader.run(imap_read.fetch_headers, uids)
    earliest_date = int(watched_since)  # Date has whole seconds
    reviewed_entries = []
    for entry in entries:
        mail = mails.get(entry.uid or 0)
        if mail is None:
            reviewed_entries.append(entry)
            continue
        is_recent = earliest_date <= (mail.sent_at or 0) <= time.time() + SECONDS_PER_DAY
        is_new = is_recent if entry.state == "new" else not mail.message_id
        reviewed_entries.append(replace(entry, state="new" if is_new else "uncertain"))
    return reviewed_entries
