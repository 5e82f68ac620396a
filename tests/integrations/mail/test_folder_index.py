import json
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken import store
from harken.config import loader
from harken.integrations.mail import folder_resync, imap_connection, imap_read
from harken.integrations.mail.folder_index import update_index
from harken.net.credentials import Credential
from harken.store import mail_cursors, mail_index
from harken.store.mail_cursors import MailCursor
from harken.store.mail_index import MailEntry
from tests.support.dovecot import build_mail, generate_mails

WATCHED_SINCE = 1000


@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from("abcd")), st.booleans(), st.randoms())
def test_exactly_the_added_copies_are_new(old_fingerprints, added_fingerprints, has_new_dates, random):
    old_entries = [MailEntry(None, value, index, "unmatched", index) for index, value in enumerate(old_fingerprints)]
    messages = [(entry.fingerprint, WATCHED_SINCE if has_new_dates else entry.arrived_at) for entry in old_entries]
    messages += [(value, WATCHED_SINCE) for value in added_fingerprints]
    random.shuffle(messages)
    messages.sort(key=lambda message: message[1])
    pending_entries = [MailEntry(uid, *message, "pending") for uid, message in enumerate(messages, 1)]
    entries, matched_entries = folder_resync.classify_entries(pending_entries, old_entries, WATCHED_SINCE)
    assert Counter(entry.fingerprint for entry in entries if entry.state == "new") == Counter(added_fingerprints)
    assert Counter(matched_entries) == Counter(old_entries)


@pytest.mark.parametrize(("arrived_at", "expected_state"), [(2000, "known"), (3000, "uncertain")])
def test_a_deleted_message_is_recognized_by_its_time_of_arrival(arrived_at, expected_state):
    deleted_entry = MailEntry(None, "a", 2000, "deleted")
    entries, _ = folder_resync.classify_entries(
        [MailEntry(1, "a", arrived_at, "pending")], [deleted_entry], WATCHED_SINCE
    )
    assert entries[0].state == expected_state


async def test_indexing_resumes_and_resync_recognizes_handled_unindexed_mail(db, dovecot):
    dovecot.write_to_maildir(generate_mails(250, "old"))
    account = loader.parse_config(dovecot.table()).mail["personal"]
    async with imap_connection.connect("mail.personal", account, Credential("pw")) as reader:
        status = await reader.run(imap_read.examine_folder, "INBOX")
        cursor = MailCursor("box", status.validity, status.last_uid, 0, 0)
        async with db.write() as tx:
            await mail_cursors.save_cursor(tx, cursor)
        counts = []
        while not await update_index(db, reader, "box", status, deadline=0):
            counts.append(await mail_index.count_uids(db, "box"))
        assert counts == [100, 200, 250]

        dovecot.deliver(build_mail("handled"), build_mail("not handled"))
        status = await reader.run(imap_read.examine_folder, "INBOX")
        envelopes = await reader.run(imap_read.fetch_envelopes, [251, 252])
        async with db.write() as tx:
            await mail_cursors.save_cursor(tx, cursor, [envelopes[0].fingerprint])
        for _ in range(2):  # the second rebuild comes before anything has been handled
            cursor = await folder_resync.reset_cursor(db, cursor, status)
            resync_filter = await folder_resync.build_resync_filter(db, reader, cursor, status)
            assert await mail_index.list_new_uids(db, "box", 1, 252) == [252]
        assert await resync_filter.select_new(db, envelopes) == envelopes[1:]


def test_the_migration_keeps_the_fingerprints_of_a_rebuild_in_progress():
    scripts = sorted((Path(store.__file__).parent / "migrations").glob("*.sql"))
    with closing(sqlite3.connect(":memory:")) as connection:
        for script in scripts[:14]:
            connection.executescript(script.read_text())
        for mailbox, uid, renumbered_at in [("idle", 9, 0), ("scanning", 2, 0), ("refilling", 9, time.time())]:
            connection.execute("INSERT INTO mail_cursors VALUES (?, 1, ?, 5, 0, NULL)", (mailbox, uid))
            connection.execute("INSERT INTO mail_seen VALUES (?, 'a')", (mailbox,))
            history = json.dumps({"horizon": None, "renumbered": renumbered_at})
            connection.execute("INSERT INTO flags VALUES (?, ?)", (f"mail:{mailbox}", history))
        connection.executescript(scripts[14].read_text())
        rows = connection.execute("SELECT mailbox, state FROM mail_index ORDER BY mailbox").fetchall()
    assert rows == [("refilling", "unmatched"), ("scanning", "unmatched")]
