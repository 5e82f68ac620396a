"""The log of revoked grants and forgotten memories, which a restore applies to the backup.

It is a directory beside data/, with one JSON file for each record. A record holds ids, times and offsets: no text,
and no hash of one, since a short text can be recovered from its hash by guessing.
"""

import json
import os
import time
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from pydantic import TypeAdapter, ValidationError

from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home, sync_directory, write_atomically
from harken.store import id_inventory, text_locations
from harken.store.id_inventory import IdInventory, RowIdentity, read_inventory
from harken.store.text_locations import TextLocation

BASELINE_SUFFIX = "-baseline.json"


@dataclass(frozen=True)
class Erasure:
    """The record of one `harken memory forget`."""

    memories: list[RowIdentity]
    runs: list[RowIdentity] = field(default_factory=list)  # Those that gave or used the memories.
    subjects: list[TextLocation] = field(default_factory=list)  # The texts that the owner chose to forget.
    related_texts: list[TextLocation] = field(default_factory=list)  # The other texts erased everywhere.
    is_scoped: bool = True  # Copies in other scopes were retained.


@dataclass(frozen=True)
class RevocationRecord:
    """One file of the log: revoked grants, an erasure, or inventories of earlier deletions."""

    grants: list[RowIdentity] = field(default_factory=list)
    erasure: Erasure | None = None
    inventories: list[IdInventory] = field(default_factory=list)


class _LocationJson(TypedDict):
    table: text_locations.Table
    row: RowIdentity
    value_length: int
    start: int
    end: int


class _ErasureJson(TypedDict):
    memories: list[RowIdentity]
    runs: NotRequired[list[RowIdentity]]
    subjects: NotRequired[list[_LocationJson]]
    related_texts: NotRequired[list[_LocationJson]]
    is_scoped: NotRequired[bool]


class _InventoryJson(TypedDict):
    table: id_inventory.Table
    last_id: int
    deleted_ranges: list[tuple[int, int]]
    samples: list[RowIdentity]


class _RecordJson(TypedDict, total=False):
    grants: list[RowIdentity]
    erasure: _ErasureJson | None
    inventories: list[_InventoryJson]


def _serialize_record(record: RevocationRecord) -> _RecordJson:
    return {
        "grants": record.grants,
        "erasure": _serialize_erasure(record.erasure) if record.erasure else None,
        "inventories": [_serialize_inventory(inventory) for inventory in record.inventories],
    }


def _deserialize_record(data: _RecordJson) -> RevocationRecord:
    erasure = data.get("erasure")
    return RevocationRecord(
        grants=data.get("grants", []),
        erasure=_deserialize_erasure(erasure) if erasure else None,
        inventories=[_deserialize_inventory(inventory) for inventory in data.get("inventories", [])],
    )


def _serialize_erasure(erasure: Erasure) -> _ErasureJson:
    return {
        "memories": erasure.memories,
        "runs": erasure.runs,
        "subjects": [_serialize_location(location) for location in erasure.subjects],
        "related_texts": [_serialize_location(location) for location in erasure.related_texts],
        "is_scoped": erasure.is_scoped,
    }


def _deserialize_erasure(data: _ErasureJson) -> Erasure:
    return Erasure(
        memories=data["memories"],
        runs=data.get("runs", []),
        subjects=[_deserialize_location(location) for location in data.get("subjects", [])],
        related_texts=[_deserialize_location(location) for location in data.get("related_texts", [])],
        is_scoped=data.get("is_scoped", True),
    )


def _serialize_location(location: TextLocation) -> _LocationJson:
    return {
        "table": location.table,
        "row": location.row,
        "value_length": location.value_length,
        "start": location.start,
        "end": location.end,
    }


def _deserialize_location(data: _LocationJson) -> TextLocation:
    return TextLocation(data["table"], data["row"], data["value_length"], data["start"], data["end"])


def _serialize_inventory(inventory: IdInventory) -> _InventoryJson:
    return {
        "table": inventory.table,
        "last_id": inventory.last_id,
        "deleted_ranges": inventory.deleted_ranges,
        "samples": inventory.samples,
    }


def _deserialize_inventory(data: _InventoryJson) -> IdInventory:
    return IdInventory(data["table"], data["last_id"], data["deleted_ranges"], data["samples"])


def list_record_names(home: Home) -> list[str]:
    """Return the file names of the records, oldest first."""
    return sorted(path.name for path in home.revocations.glob("[0-9]*.json"))


def append_record(home: Home, record: RevocationRecord, suffix: str = ".json") -> None:
    """Durably write `record` to a new file of the log. Call it before the deletion it describes is committed."""
    home.revocations.mkdir(mode=0o700, exist_ok=True)
    name = f"{time.time_ns():020d}-{os.urandom(4).hex()}{suffix}"
    write_atomically(home.revocations / name, json.dumps(_serialize_record(record)).encode())
    sync_directory(home.revocations)
    sync_directory(home.root)


def read_inventories(home: Home) -> list[IdInventory]:
    """Return the inventories of those of the home's databases that are readable."""
    inventories = (read_inventory(home.store, "grants"), read_inventory(home.memory, "memories"))
    return [inventory for inventory in inventories if inventory]


def record_baseline(home: Home) -> None:
    """Write the log's baseline record, with the inventories of earlier deletions, unless it already exists."""
    if not any(home.revocations.glob(f"*{BASELINE_SUFFIX}")):
        append_record(home, RevocationRecord(inventories=read_inventories(home)), BASELINE_SUFFIX)


def read_records(home: Home) -> dict[str, RevocationRecord]:
    """Return the records by file name, oldest first. Raise HarkenError if one is damaged."""
    adapter = TypeAdapter(_RecordJson)
    records = {}
    for name in list_record_names(home):
        path = home.revocations / name
        try:
            records[name] = _deserialize_record(adapter.validate_json(path.read_bytes()))
        except (OSError, ValidationError) as error:
            reason = describe_error(error) if isinstance(error, OSError) else "It is not a valid record."
            raise HarkenError(
                f"{path}, the record of a revoked grant or a forgotten memory, cannot be read: {reason}",
                "Nothing was changed. Delete that file to restore without it.",
            ) from None
    return records
