"""The part of an operation's result that code reads. It holds nothing that the result's text or receipt does not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar

MAX_LISTED_MAILS = 20


class ChangeType(StrEnum):
    """A change that a call has made. The values are stored."""

    REMINDER = "reminder"  # Set or cancelled.
    EXPECTATION = "expectation"
    ROUTINE = "routine"
    MEMORY = "memory"
    EVENT = "event"  # Added, changed, cancelled or declined.
    MAIL_SENT = "mail_sent"
    DRAFT_SAVED = "draft_saved"
    FILE_WRITTEN = "file_written"
    MOVED = "moved"  # A file or a mail.
    TRASHED = "trashed"


@dataclass(frozen=True)
class Changes:
    """The changes that the receipt reports. `message_id` is the Message-ID of a mail that the call itself sent."""

    kind: ClassVar[str] = "changes"

    types: frozenset[ChangeType]
    message_id: str = ""


@dataclass(frozen=True)
class ListedItem[IdT: (int, str)]:
    """A row of a listing: the id that operations accept, and the row as the owner reads it."""

    id: IdT
    text: str


@dataclass(frozen=True)
class MailListing:
    """The first MAX_LISTED_MAILS hits of a mail search, newest first, and the lines that say what it omitted."""

    kind: ClassVar[str] = "mail_listing"

    items: tuple[ListedItem[str], ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class EventListing:
    """The events that the returned page shows with an id."""

    kind: ClassVar[str] = "event_listing"

    items: tuple[ListedItem[str], ...]


@dataclass(frozen=True)
class ReminderListing:
    """The listed reminders and expectations."""

    kind: ClassVar[str] = "reminder_listing"

    items: tuple[ListedItem[int], ...]


@dataclass(frozen=True)
class FileMatch:
    """The first hit of a file search."""

    kind: ClassVar[str] = "file_match"

    path: str


@dataclass(frozen=True)
class LoadedSkill:
    """The skill whose instructions the result holds."""

    kind: ClassVar[str] = "loaded_skill"

    name: str


@dataclass(frozen=True)
class SimilarItem:
    """The existing item that a failed call would duplicate: a note's path, or a skill's name and description."""

    kind: ClassVar[str] = "similar_item"

    name: str
    description: str = ""


type ResultDetails = Changes | MailListing | EventListing | ReminderListing | FileMatch | LoadedSkill | SimilarItem


def build_changes(*change_types: ChangeType) -> Changes | None:
    """Return the details for `change_types`, or None if there are none."""
    return Changes(frozenset(change_types)) if change_types else None


def collect_change_types(all_details: Iterable[ResultDetails | None]) -> frozenset[ChangeType]:
    """Return every change that one of `all_details` reports."""
    return frozenset(change for details in all_details if isinstance(details, Changes) for change in details.types)


def serialize_details(details: ResultDetails) -> dict[str, Any]:
    """Return the stored form. Free text is under "content", where erasure also removes single words."""
    data: dict[str, Any] = {"type": details.kind}
    match details:
        case Changes():
            data["changes"] = sorted(change.value for change in details.types)
            if details.message_id:
                data["message_id"] = details.message_id
        case MailListing():
            data["content"] = {"items": [[item.id, item.text] for item in details.items], "notes": list(details.notes)}
        case EventListing() | ReminderListing():
            data["content"] = {"items": [[item.id, item.text] for item in details.items]}
        case FileMatch():
            data["content"] = {"path": details.path}
        case LoadedSkill():
            data["content"] = {"name": details.name}
        case SimilarItem():
            data["content"] = {"name": details.name, "description": details.description}
    return data


def deserialize_details(data: Mapping[str, Any]) -> ResultDetails | None:
    """Invert `serialize_details`. Return None for an unknown type, and omit unknown changes."""
    content = data.get("content", {})
    items = tuple(ListedItem(item_id, text) for item_id, text in content.get("items", ()))
    match data.get("type"):
        case Changes.kind:
            change_types = frozenset(ChangeType(value) for value in data["changes"] if value in ChangeType)
            return Changes(change_types, data.get("message_id", ""))
        case MailListing.kind:
            return MailListing(items, tuple(content["notes"]))
        case EventListing.kind:
            return EventListing(items)
        case ReminderListing.kind:
            return ReminderListing(items)
        case FileMatch.kind:
            return FileMatch(content["path"])
        case LoadedSkill.kind:
            return LoadedSkill(content["name"])
        case SimilarItem.kind:
            return SimilarItem(content["name"], content["description"])
    return None
