import math
import time
from email.utils import formatdate

import pytest

from harken.common.schedule import SECONDS_PER_DAY
from harken.config import loader
from harken.integrations.mail import imap_connection, imap_read
from harken.net.credentials import Credential
from tests.support.dovecot import build_mail, generate_mails
from tests.support.notices import wait_for_recovery
from tests.support.waiting import wait_until


@pytest.fixture
def list_subjects(harken, dovecot):
    harken.configure(dovecot.table())
    harken.write_skill("post", wake={"mail": "all"}, say="{subject}")

    def flush_and_list():
        dovecot.deliver(build_mail("the end"))
        harken.wait_for_notice("the end")
        return sorted(notice["title"] for notice in harken.list_notices() if notice["title"] != "the end")

    return flush_and_list


def start_and_wait_for_index(harken):
    """A rebuild before the index is complete raises a "may be new" notice, and the first heartbeat can precede that."""
    harken.start().wait_for_heartbeat("mail.personal")
    harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM flags WHERE json_extract(value, '$.is_indexed')"), 120)


def build_alarm(text):
    return build_mail("alarm", text, Message_ID=None, Date=None)


@pytest.mark.parametrize("rebuilt", [{}, {"new_dates": True, "shuffled": True}])
def test_a_new_uidvalidity_replays_nothing_and_loses_nothing(harken, dovecot, list_subjects, rebuilt):
    dovecot.deliver(build_mail("old"), build_alarm("front door"))
    start_and_wait_for_index(harken)
    dovecot.deliver(build_mail("handled"))
    harken.wait_for_notice("handled")
    harken.stop()
    dovecot.deliver(
        build_mail("downtime"),
        build_alarm("back door"),
        build_mail("late", Date=formatdate(time.time() - 30 * SECONDS_PER_DAY)),
    )
    dovecot.reset_uid_validity(**rebuilt)
    harken.start()
    assert list_subjects() == ["alarm", "downtime", "handled", "late"]


@pytest.mark.parametrize("shuffled", [False, True])
def test_rebuilt_folder_larger_than_an_index_batch_wakes_only_for_new_mail(harken, dovecot, list_subjects, shuffled):
    dovecot.write_to_maildir(generate_mails(1500, "old", first_sent_at=time.time() - 10 * SECONDS_PER_DAY))
    start_and_wait_for_index(harken)
    harken.stop()
    ((watched_since,),) = harken.execute_sql("SELECT since FROM mail_cursors")
    dovecot.deliver(build_mail("downtime", Date=formatdate(int(watched_since))), build_mail("no id", Message_ID=None))
    dovecot.reset_uid_validity(new_dates=True, shuffled=shuffled)
    harken.start()
    assert list_subjects() == ["downtime", "no id"]


def test_copies_and_misdated_mail_survive_a_rebuild_of_a_large_folder(harken, dovecot, list_subjects):
    report = build_mail("report")
    dovecot.write_to_maildir(
        [
            build_mail("undated old", Date=None),
            *generate_mails(1100, "old", first_sent_at=time.time() - 2 * SECONDS_PER_DAY),
        ]
    )
    dovecot.deliver(report, build_alarm("garage"))
    start_and_wait_for_index(harken)
    with dovecot.connect() as client:
        client.select_folder("INBOX")
        client.delete_messages(client.search(["SUBJECT", "alarm"]))
        client.expunge()
    harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM mail_index WHERE state = 'deleted'"))
    harken.stop()
    dovecot.deliver(
        report,
        build_alarm("garage"),
        build_mail("undated", Date=None),
        build_mail("misdated", Date=formatdate(SECONDS_PER_DAY)),
    )
    dovecot.reset_uid_validity(new_dates=True, shuffled=True)
    harken.start().wait_for_notice("misdated")
    dovecot.deliver(report)
    assert list_subjects() == ["alarm", "misdated", "report", "report", "undated"]


def test_a_rebuild_before_the_index_is_complete_reports_what_cannot_be_classified(harken, dovecot, list_subjects):
    dovecot.deliver(build_mail("unindexed", Date=formatdate(time.time() - SECONDS_PER_DAY)), build_mail("indexed"))
    start_and_wait_for_index(harken)
    harken.stop()
    harken.execute_sql("DELETE FROM mail_index WHERE uid = 1")
    harken.execute_sql(
        "UPDATE flags SET value = json_set(value, '$.is_indexed', json('false')) WHERE name LIKE 'mail:%'"
    )
    dovecot.deliver(build_mail("recent"), build_mail("undated", Date=None))
    dovecot.reset_uid_validity(new_dates=True)
    harken.start().wait_until(lambda: any("mail.personal" in notice["title"] for notice in harken.list_notices()))
    subjects = list_subjects()
    subjects.remove("recent")
    (report_title,) = subjects
    assert all(value in report_title for value in ("2 mails", "INBOX", "mail.personal"))


def test_recreated_folder_wakes_only_for_new_mail(harken, dovecot, list_subjects):
    old_mails = [build_mail("old one"), build_mail("old two")]
    harken.configure(dovecot.table(extra='folders = ["Bills", "INBOX"]'))
    with dovecot.connect() as client:
        client.create_folder("Bills")
        dovecot.deliver(*old_mails, folder="Bills")
        start_and_wait_for_index(harken)
        client.delete_folder("Bills")
        client.create_folder("Bills")
    dovecot.deliver(build_mail("first"), folder="Bills")
    harken.wait_for_notice("first")
    dovecot.deliver(*old_mails, build_mail("second"), folder="Bills")
    harken.wait_for_notice("second")
    assert [notice["title"] for notice in harken.list_notices("message")] == ["first", "second"]


def test_decreased_uids_do_not_hide_new_mail(harken, dovecot, list_subjects):
    dovecot.deliver(build_mail("old"))
    start_and_wait_for_index(harken)
    harken.stop()
    harken.execute_sql("UPDATE mail_cursors SET uid = 50")  # as if the server had been restored from a backup
    dovecot.deliver(build_mail("new"))
    harken.start()
    assert list_subjects() == ["new"]


def test_mail_from_before_the_first_connection_counts_from_the_first_start(harken, dovecot, list_subjects):
    dovecot.deliver(build_mail("old"))
    harken.env["HARKEN_SECRET_MAIL_PERSONAL"] = "wrong"
    harken.start().wait_for_notice("AUTHENTICATIONFAILED", "health")
    harken.stop()
    next_second = math.ceil(time.time()) + 0.05  # a server's times are whole seconds
    wait_until(lambda: time.time() > next_second)
    dovecot.deliver(build_mail("meanwhile"))
    harken.env["HARKEN_SECRET_MAIL_PERSONAL"] = "pw"
    wait_for_recovery(harken.start(), "mail.personal")
    assert [notice["title"] for notice in harken.list_notices("message")] == ["meanwhile"]


def test_old_mail_on_a_server_whose_clock_is_ahead_does_not_wake(harken, dovecot, list_subjects):
    dovecot.write_to_maildir([build_mail("old")], arrived_at=time.time() + 600)
    harken.start().wait_for_heartbeat("mail.personal")
    assert list_subjects() == []


async def test_uid_range_is_split_at_search_limit(harken, dovecot, list_subjects, monkeypatch):
    monkeypatch.setattr(imap_read, "MAX_MESSAGES_PER_SEARCH", 10)
    dovecot.write_to_maildir(generate_mails(45, "old"))
    account = loader.load_config(harken.home).mail["personal"]
    async with imap_connection.connect("mail.personal", account, Credential("pw")) as connection:
        status = await connection.run(imap_read.examine_folder, "INBOX")
        ranges = await connection.run(imap_read.split_uid_range, status, 15, 4_000_000_000)
    assert ranges == [(15, 20), (21, 30), (31, 40), (41, 4_000_000_000)]
