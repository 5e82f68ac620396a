"""The stored form of result details, and their derivation from results that were recorded as text."""

import json

import pytest

from harken.store import erasure
from harken.store.recorded_results import derive_details
from harken.store.result_details import (
    Changes,
    ChangeType,
    EventListing,
    FileMatch,
    ListedItem,
    LoadedSkill,
    MailListing,
    ReminderListing,
    build_changes,
    collect_change_types,
    deserialize_details,
    serialize_details,
)

SENT_MAIL = Changes(frozenset({ChangeType.MAIL_SENT}), "<1@example.org>")


@pytest.mark.parametrize(
    ("details", "stored"),
    [
        (SENT_MAIL, {"type": "changes", "changes": ["mail_sent"], "message_id": "<1@example.org>"}),
        (build_changes(ChangeType.TRASHED, ChangeType.MOVED), {"type": "changes", "changes": ["moved", "trashed"]}),
        (
            MailListing((ListedItem("1.2/own/INBOX", "Rent"),), ("[Partial]",)),
            {"type": "mail_listing", "content": {"items": [["1.2/own/INBOX", "Rent"]], "notes": ["[Partial]"]}},
        ),
        (
            EventListing((ListedItem("c//v", "Vet"),)),
            {"type": "event_listing", "content": {"items": [["c//v", "Vet"]]}},
        ),
        (ReminderListing((ListedItem(3, "Tea"),)), {"type": "reminder_listing", "content": {"items": [[3, "Tea"]]}}),
        (FileMatch("~/a.txt"), {"type": "file_match", "content": {"path": "~/a.txt"}}),
        (LoadedSkill("briefing"), {"type": "loaded_skill", "content": {"name": "briefing"}}),
    ],
)
def test_details_round_trip_through_fixed_keys(details, stored):
    assert json.loads(json.dumps(serialize_details(details))) == stored
    assert deserialize_details(stored) == details


def test_deserialize_details_ignores_unknown_types_and_changes():
    assert deserialize_details({"type": "forecast"}) is None
    assert deserialize_details({"type": "changes", "changes": ["moved", "x"]}) == build_changes(ChangeType.MOVED)


def test_collect_change_types_skips_other_details():
    all_details = [None, FileMatch("/a"), SENT_MAIL, build_changes(ChangeType.MOVED), build_changes()]
    assert collect_change_types(all_details) == {ChangeType.MAIL_SENT, ChangeType.MOVED}


async def test_erasure_removes_a_single_word_from_details_but_keeps_change_types(db):
    stored = [serialize_details(FileMatch("~/moved.txt")), serialize_details(build_changes(ChangeType.MOVED))]
    async with db.write() as tx:
        await tx.execute("CREATE TABLE samples (data TEXT)")
        await tx.execute("INSERT INTO samples VALUES (?)", json.dumps(stored))
        await erasure.erase_texts(tx, {"moved": "moved"}, [], {})
    erased = json.loads(await db.fetch_value("SELECT data FROM samples"))
    expected = [FileMatch(f"~/{erasure.ERASED_PLACEHOLDER}.txt"), build_changes(ChangeType.MOVED)]
    assert [deserialize_details(data) for data in erased] == expected


@pytest.mark.parametrize(
    ("operation", "text", "receipt", "expected"),
    [
        ("send_mail", "It is sent, as <1@example.org>. The server refused a@b.", "Sent “Hi” to c@d.", SENT_MAIL),
        (
            "delegate_task",
            "Done.",
            "Wrote ~/a; Trashed ~/b",
            build_changes(ChangeType.FILE_WRITTEN, ChangeType.TRASHED),
        ),
        ("write_file", "Done.", "Would: Create ~/a", None),
        ("fetch_url", "Sent from my phone", "", None),
        (
            "search_mail",
            "id 4.2/own/INBOX | Mon 9:00 | unread | from Ana | Rent\n[Partial: more.]",
            "",
            MailListing((ListedItem("4.2/own/INBOX", "Mon 9:00, from Ana, Rent"),), ("[Partial: more.]",)),
        ),
        ("search_mail", "No mail matches.", "", MailListing(())),
        ("list_events", "Mon | Gym\nTue | Vet | id c//v", "", EventListing((ListedItem("c//v", "Tue | Vet"),))),
        ("list_reminders", "Reminder 3 set: Tea", "", ReminderListing((ListedItem(3, "Reminder 3 set: Tea"),))),
        ("search_files", "~/a b.txt\t2 kB\t2040-01-01 09:00\n~/c.txt", "", FileMatch("~/a b.txt")),
        ("search_files", "No file matches.", "", None),
        ("load_operation", "The skill briefing:\n\nStep one: read.", "", LoadedSkill("briefing")),
    ],
)
def test_derive_details_reads_recorded_text(operation, text, receipt, expected):
    assert derive_details(operation, text, receipt) == expected
