"""Update the index of a watched folder. Indexing follows the cursor, so that it never delays a wake."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from itertools import batched

from harken.integrations.mail import imap_read
from harken.integrations.mail.imap_connection import Connection
from harken.integrations.mail.imap_read import FolderStatus
from harken.store import Database, mail_cursors, mail_index
from harken.store.mail_index import EntryState, MailEntry

FETCH_BATCH_SIZE = 100
UID_BATCH_SIZE = 1000  # indexed UIDs whose existence is checked with one search


async def update_index(db: Database, reader: Connection, mailbox: str, status: FolderStatus, deadline: float) -> bool:
    """Index the handled mail of the open folder, and record deletions. Return whether the index is complete.

    Indexing stops at `deadline`, on the monotonic clock. Mail from before watching began is indexed newest first.
    """
    cursor = await mail_cursors.find_cursor(db, mailbox)
    assert cursor
    history = await mail_cursors.get_resync_state(db, mailbox)
    max_uid = await mail_index.get_max_uid(db, mailbox)
    if max_uid or history.is_indexed:
        async for uids in iterate_oldest_first(reader, status, (max_uid or 0) + 1, cursor.uid):
            await index_messages(db, reader, mailbox, uids, "known")
            if time.monotonic() > deadline:
                return False
    if not history.is_indexed:
        min_uid = await mail_index.get_min_uid(db, mailbox) or cursor.uid + 1
        async for uids in iterate_newest_first(reader, status, min_uid - 1):
            await index_messages(db, reader, mailbox, uids, "known")
            if time.monotonic() > deadline:
                return False
        async with db.write() as tx:
            await mail_cursors.save_resync_state(tx, mailbox, replace(history, is_indexed=True))
    await _record_deletions(db, reader, mailbox, status, cursor.uid)
    return True


async def iterate_oldest_first(
    reader: Connection, status: FolderStatus, first_uid: int, last_uid: int
) -> AsyncIterator[Sequence[int]]:
    """Yield the UIDs from `first_uid` to `last_uid` in ascending order, in batches."""
    for low_uid, high_uid in await reader.run(imap_read.split_uid_range, status, first_uid, last_uid):
        for batch in batched(
            await reader.run(imap_read.search_uids, low_uid, high_uid), FETCH_BATCH_SIZE, strict=False
        ):
            yield batch


async def iterate_newest_first(reader: Connection, status: FolderStatus, last_uid: int) -> AsyncIterator[Sequence[int]]:
    """Yield the UIDs up to `last_uid` in descending order, in batches."""
    for low_uid, high_uid in reversed(await reader.run(imap_read.split_uid_range, status, 1, last_uid)):
        uids = await reader.run(imap_read.search_uids, low_uid, high_uid)
        for batch in batched(reversed(uids), FETCH_BATCH_SIZE, strict=False):
            yield batch


async def index_messages(
    db: Database, reader: Connection, mailbox: str, uids: Sequence[int], state: EntryState
) -> None:
    """Store an index entry with `state` for each of `uids`.

    A UID that `imap_read.fetch_envelopes` omits gets a "known" entry, so that the entry count equals the message count.
    """
    entries = {uid: MailEntry(uid, "", None, "known") for uid in uids}
    for envelope in await reader.run(imap_read.fetch_envelopes, uids, include_bounces=True):
        entries[envelope.uid] = MailEntry(envelope.uid, envelope.fingerprint, envelope.arrived_at, state)
    async with db.write() as tx:
        await mail_index.save_entries(tx, mailbox, entries.values())


async def _record_deletions(db: Database, reader: Connection, mailbox: str, status: FolderStatus, max_uid: int) -> None:
    """Compare UIDs, newest first, until the index has no more of them than the folder has messages."""
    excess_count = await mail_index.count_uids(db, mailbox) - status.message_count
    while excess_count > 0 and (indexed_uids := await mail_index.list_uids(db, mailbox, max_uid, UID_BATCH_SIZE)):
        existing_uids = await reader.run(imap_read.search_uids, indexed_uids[-1], indexed_uids[0])
        if deleted_uids := set(indexed_uids).difference(existing_uids):
            async with db.write() as tx:
                await mail_index.mark_deleted(tx, mailbox, deleted_uids)
        excess_count -= len(deleted_uids)
        max_uid = indexed_uids[-1] - 1
