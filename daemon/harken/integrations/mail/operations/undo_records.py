"""The undo records of the mail operations, with their stored JSON keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from harken.integrations.mail.imap_read import FolderStatus
from harken.integrations.mail.operations.message_location import MessageLocation


@dataclass(frozen=True, slots=True)
class FlagRecord:
    """A change of the IMAP flag `flag`. `fingerprint` and `last_uid` locate the message if its UID changes later."""

    location: MessageLocation
    flag: str
    was_set: bool
    fingerprint: str
    last_uid: int

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {
            "place": _serialize_location(self.location),
            "flag": self.flag,
            "was": self.was_set,
            "fingerprint": self.fingerprint,
            "last_uid": self.last_uid,
        }

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `data` stores."""
        return cls(
            location=_deserialize_location(data["place"]),
            flag=data["flag"],
            was_set=data["was"],
            fingerprint=data["fingerprint"],
            last_uid=data["last_uid"],
        )


@dataclass(frozen=True, slots=True)
class MoveRecord:
    """A move of the message at `source` to `target_folder`, whose status before the move was `target_status`."""

    source: MessageLocation
    target_folder: str
    target_status: FolderStatus
    fingerprint: str
    arrived_at: float | None

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {
            "place": _serialize_location(self.source),
            "to": self.target_folder,
            "standing": {
                "validity": self.target_status.validity,
                "last_uid": self.target_status.last_uid,
                "messages": self.target_status.message_count,
                "has_uidnext": self.target_status.has_uidnext,
            },
            "fingerprint": self.fingerprint,
            "arrived_at": self.arrived_at,
        }

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `data` stores. Older records lack "arrived_at" and "has_uidnext"."""
        status = data["standing"]
        has_uidnext = status.get("has_uidnext", True)
        return cls(
            source=_deserialize_location(data["place"]),
            target_folder=data["to"],
            target_status=FolderStatus(status["validity"], status["last_uid"], status["messages"], has_uidnext),
            fingerprint=data["fingerprint"],
            arrived_at=data.get("arrived_at"),
        )


@dataclass(frozen=True, slots=True)
class DraftRecord:
    """A draft stored in `account`. `uid` is None if the server did not list it afterwards."""

    account: str
    message_id: str
    uid: int | None

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {"account": self.account, "id": self.message_id, "uid": self.uid}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `data` stores."""
        return cls(account=data["account"], message_id=data["id"], uid=data["uid"])


def _serialize_location(location: MessageLocation) -> Mapping[str, object]:
    return {"account": location.account, "folder": location.folder, "validity": location.validity, "uid": location.uid}


def _deserialize_location(data: Mapping[str, Any]) -> MessageLocation:
    return MessageLocation(data["account"], data["folder"], data["validity"], data["uid"])
