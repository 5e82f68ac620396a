"""Undo records keep the JSON keys that users have stored."""

from pathlib import Path

import pytest

from harken.integrations.calendar.operations.changes import ResourceRecord
from harken.integrations.files.operations.move import FileMoveRecord
from harken.integrations.mail.imap_read import FolderStatus
from harken.integrations.mail.operations.message_location import MessageLocation
from harken.integrations.mail.operations.undo_records import DraftRecord, FlagRecord, MoveRecord

LOCATION = MessageLocation("own", "INBOX", 7, 41)
STORED_LOCATION = {"account": "own", "folder": "INBOX", "validity": 7, "uid": 41}
STORED_STATUS = {"validity": 8, "last_uid": 12, "messages": 10}
RELEASED_MOVE = {"place": STORED_LOCATION, "to": "Archive", "standing": STORED_STATUS, "fingerprint": "f"}


@pytest.mark.parametrize(
    ("record", "stored"),
    [
        (
            FlagRecord(LOCATION, "\\Seen", False, "f", 50),
            {"place": STORED_LOCATION, "flag": "\\Seen", "was": False, "fingerprint": "f", "last_uid": 50},
        ),
        (
            MoveRecord(LOCATION, "Archive", FolderStatus(8, 12, 10, has_uidnext=False), "f", 1.5),
            {**RELEASED_MOVE, "standing": {**STORED_STATUS, "has_uidnext": False}, "arrived_at": 1.5},
        ),
        (DraftRecord("own", "<1@example.org>", 3), {"account": "own", "id": "<1@example.org>", "uid": 3}),
        (FileMoveRecord(Path("/a"), Path("/b")), {"source": "/a", "destination": "/b"}),
        (
            ResourceRecord("home", "/c/vet.ics", "BEGIN:VCALENDAR", "1", "2"),
            {"calendar": "home", "url": "/c/vet.ics", "before": "BEGIN:VCALENDAR", "was": "1", "etag": "2"},
        ),
    ],
)
def test_record_round_trips_through_stored_keys(record, stored):
    assert record.serialize() == stored
    assert type(record).deserialize(stored) == record


def test_move_record_gives_defaults_for_keys_that_released_rows_lack():
    assert MoveRecord.deserialize(RELEASED_MOVE) == MoveRecord(LOCATION, "Archive", FolderStatus(8, 12, 10), "f", None)
