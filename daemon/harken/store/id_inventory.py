"""Infer from the gaps in a table's ids which of a backup's rows were deleted later.

This covers deletions from before the revocation log existed. Ids come from AUTOINCREMENT, so none is reused.
"""

import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harken.store import connect_existing

Table = Literal["grants", "memories", "threads"]
RowIdentity = tuple[int, float]  # An id and the row's creation time, which tells the rows of two homes apart.

TIME_COLUMNS: dict[Table, str] = {"grants": "created", "memories": "time", "threads": "created"}
LEADING_SAMPLE_COUNT = 10


@dataclass(frozen=True)
class IdInventory:
    """A summary of the ids in `table`: the last one assigned, the deleted ones, and rows that identify the home."""

    table: Table
    last_id: int
    deleted_ranges: list[tuple[int, int]]  # Inclusive.
    samples: list[RowIdentity]  # The first rows, and those next to a gap.


def read_row_times(database_path: Path, table: Table, *, verify: bool = False) -> tuple[dict[int, float], int] | None:
    """Return the creation time of each row by id, and the last assigned id, or None if the file is unreadable.

    With `verify`, check its integrity first: a damaged b-tree can omit rows without raising an error.
    """
    try:
        with connect_existing(database_path) as connection:
            connection.execute("BEGIN")
            if verify and connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                return None
            row_times = dict(connection.execute(f"SELECT id, {TIME_COLUMNS[table]} FROM {table} ORDER BY id"))
            sequence = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table]).fetchone()
    except sqlite3.Error:
        return None
    return row_times, sequence[0] if sequence else 0


def build_inventory(table: Table, row_times: dict[int, float], last_id: int) -> IdInventory:
    """Return the inventory of a table whose rows have the creation times `row_times`, by id."""
    ids = sorted(row_times)
    sample_ids = set(ids[:LEADING_SAMPLE_COUNT])
    deleted_ranges = []
    for previous_id, next_id in zip([0, *ids], [*ids, last_id + 1], strict=True):
        if next_id - previous_id > 1:
            deleted_ranges.append((previous_id + 1, next_id - 1))
            sample_ids |= {previous_id, next_id}
    samples = [(row_id, row_times[row_id]) for row_id in sorted(sample_ids) if row_id in row_times]
    return IdInventory(table, last_id, deleted_ranges, samples)


def read_inventory(database_path: Path, table: Table) -> IdInventory | None:
    """Return the inventory of `table`, or None if the database is missing or damaged."""
    result = read_row_times(database_path, table, verify=True)
    return None if result is None else build_inventory(table, *result)


def find_deleted_rows(
    inventory: IdInventory, row_times: dict[int, float], *, require_shared_row: bool
) -> list[RowIdentity] | None:
    """Return the rows of a backup, given as `row_times`, that `inventory` lists as deleted.

    Return None if `inventory` is of another home. Without `require_shared_row`, an inventory that shares no row with
    the backup is accepted if its `last_id` is at least the backup's highest id.
    """
    comparisons = [row_times[row_id] == created_at for row_id, created_at in inventory.samples if row_id in row_times]
    if not all(comparisons):
        return None
    if not comparisons and (require_shared_row or inventory.last_id < max(row_times, default=0)):
        return None
    last_backup_id = max(row_times, default=0)
    deleted_ids = (
        row_id
        for range_start, range_end in inventory.deleted_ranges
        for row_id in range(range_start, min(range_end, last_backup_id) + 1)
    )
    return [(row_id, row_times[row_id]) for row_id in deleted_ids if row_id in row_times]
