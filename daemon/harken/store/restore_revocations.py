"""Detection of the grants and memories in a backup that the owner has withdrawn since it was made."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from harken.common.home import Home
from harken.store import revocations
from harken.store.id_inventory import IdInventory, RowIdentity, Table, find_deleted_rows, read_row_times
from harken.store.revocations import BASELINE_SUFFIX, Erasure


@dataclass(frozen=True)
class PendingRevocations:
    """The revocations and erasures that a restore must apply to a backup."""

    grants: list[RowIdentity]
    erasures: list[Erasure]
    unverified_tables: set[Table]  # The backup has rows in these, and nothing shows what became of them.
    new_inventories: list[IdInventory]  # Of the databases being replaced. The log must retain them.
    is_same_home: bool  # The backup is known to be of this home, or of one that it was restored from.


def find_pending_revocations(home: Home, staged: Home, backup_records: Collection[str] | None) -> PendingRevocations:
    """Return what must be revoked in the backup `staged`, according to the log and the databases of `home`.

    `backup_records` names the records that existed when the backup was made. It is None for release 0.1.0.
    """
    records = revocations.read_records(home)
    backup_names = set(backup_records or ())
    memory_times = _read_times(staged.memory, "memories")
    grants = [grant for record in records.values() for grant in record.grants]
    erasures = []
    for name, record in records.items():
        if record.erasure is None:
            continue
        # An erasure deletes its memories last, so one that was in progress during the backup has left some.
        is_incomplete = any(memory_times.get(row_id) == created_at for row_id, created_at in record.erasure.memories)
        if name not in backup_names or is_incomplete:
            erasures.append(record.erasure)
    if any(name.endswith(BASELINE_SUFFIX) and name in backup_names for name in records):
        # The log is older than the backup, and so complete.
        return PendingRevocations(grants, erasures, set(), [], is_same_home=True)

    new_inventories = revocations.read_inventories(home)
    inventories = [*new_inventories, *(inventory for record in records.values() for inventory in record.inventories)]
    backup_rows: dict[Table, dict[int, float]] = {
        "grants": _read_times(staged.store, "grants"),
        "memories": memory_times,
    }
    unverified_tables = {table for table, row_times in backup_rows.items() if row_times}
    logged_memories = {memory for erasure in erasures for memory in erasure.memories}
    inferred_memories: set[RowIdentity] = set()
    for inventory in inventories:
        row_times = backup_rows[inventory.table]
        deleted_rows = find_deleted_rows(inventory, row_times, require_shared_row=bool(backup_names))
        if deleted_rows is None:
            continue
        unverified_tables.discard(inventory.table)
        if inventory.table == "grants":
            grants += deleted_rows
        else:
            inferred_memories |= set(deleted_rows) - logged_memories
    if inferred_memories:
        erasures.insert(0, Erasure(sorted(inferred_memories)))
    return PendingRevocations(grants, erasures, unverified_tables, new_inventories, _has_shared_thread(home, staged))


def _has_shared_thread(home: Home, staged: Home) -> bool:
    return not _read_times(home.store, "threads").items().isdisjoint(_read_times(staged.store, "threads").items())


def _read_times(database_path: Path, table: Table) -> dict[int, float]:
    result = read_row_times(database_path, table)
    return result[0] if result else {}
