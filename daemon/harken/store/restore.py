"""Reconciliation of a restored store with the store that it replaces, so that it is safe to start from."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harken.common.schedule import Schedule
from harken.common.text import format_count
from harken.store import Sql, connect_existing, flags, notices, run_lifecycle, runs
from harken.store.erasure import ERASED_PLACEHOLDER
from harken.store.id_inventory import RowIdentity

ID_GAP = 100_000  # The number of ids to skip if the replaced store is unreadable.

# A static message needs no model: it is a reminder, or the `say` text of a routine.
_IS_STATIC_MESSAGE_SQL = "kind = 'message' AND run IS NULL"
_STATIC_WAKES_SQL = f"""WITH static_wakes AS (
    SELECT w.id, w.thread FROM wakes w WHERE w.thread > ? AND w.key IS NOT NULL
    AND EXISTS (SELECT 1 FROM notices WHERE thread = w.thread AND {_IS_STATIC_MESSAGE_SQL})
    AND NOT EXISTS (SELECT 1 FROM runs WHERE thread = w.thread AND trigger != '{runs.OWNER_TRIGGER}'))"""
_STATIC_MESSAGE_ROWS = {
    "threads": ("id, title, routine, scope, mark, created", "id IN (SELECT thread FROM static_wakes)"),
    "wakes": (
        "id, key, trigger, thread, summary, text, facts, outside, created",
        "id IN (SELECT id FROM static_wakes)",
    ),
    "notices": (
        "id, key, thread, kind, title, body, source, data, open, urgency, created",
        f"thread IN (SELECT thread FROM static_wakes) AND {_IS_STATIC_MESSAGE_SQL}",
    ),
}

# The rows that a restore must not roll back: usage that counts against a limit, and handled inbound messages.
_COUNTER_COPIES = {
    "SELECT day, routine, model, calls, input, output, cached, tokens, dollars FROM usage": """
        INSERT INTO usage (day, routine, model, calls, input, output, cached, tokens, dollars)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
        ON CONFLICT DO UPDATE SET calls = ?4, input = ?5, output = ?6, cached = ?7, tokens = ?8, dollars = ?9
        WHERE calls < ?4""",
    "SELECT g.id, g.created, call, amount, u.created FROM grant_uses u JOIN grants g ON g.id = grant_id": """
        INSERT OR IGNORE INTO grant_uses (grant_id, call, amount, created)
        SELECT id, ?3, ?4, ?5 FROM grants WHERE id = ?1 AND created = ?2""",
    "SELECT surface, key, created FROM heard": "INSERT OR IGNORE INTO heard (surface, key, created) VALUES (?, ?, ?)",
}
_ERASABLE_COLUMNS = {
    "threads": ("title",),
    "runs": ("answer",),
    "wakes": ("summary", "text", "facts"),
    "steps": ("data",),
    "notices": ("title", "body", "data", "answer"),
    "jobs": ("text",),
    "effects": ("summary", "data"),
}


async def reconcile_restored_store(
    tx: Sql, replaced_path: Path, backup_time: float, backup_time_text: str, remarks: Sequence[str] = ()
) -> notices.Notice:
    """Make the restored store `tx` safe to start from, and return the notice that reports the restore.

    Copy what must not be rolled back from the store at `replaced_path`, clear the outbox, cancel the open runs and
    pause. `backup_time_text` is `backup_time` formatted for the owner, and `remarks` are further lines for the notice.
    """
    has_copied_messages = await _copy_static_messages(tx, replaced_path)
    await _copy_sequences_and_generated_items(tx, replaced_path)
    await _copy_counters(tx, replaced_path)
    await _copy_erased_values(tx, replaced_path)
    # The notices that were queued in the backup have probably been sent since. They remain in the inbox.
    await tx.execute("DELETE FROM outbox WHERE state != 'sent'")
    await tx.execute("UPDATE surfaces SET seen = coalesce((SELECT max(id) FROM notices), 0)")
    open_runs = await runs.list_open_runs(tx)
    for run in open_runs:
        await run_lifecycle.end_run(
            tx, run, "cancelled", "cancelled", "It was unfinished in a backup that was restored."
        )
    await flags.PAUSED.put(tx, True)
    await flags.STOPPED_AT.put(tx, backup_time)  # Otherwise the next start would report a crash.
    summary = (
        f"I do not know what I did after {backup_time_text}. Mail, files and timers since then "
        "will wake me again, so I am paused: their runs wait. Look at `harken runs`, drop those that were done "
        "with `harken stop RUN`, then run `harken resume`."
    )
    if open_runs:
        count_text = format_count(len(open_runs), "unfinished run")
        summary = f"I cancelled {count_text}, which may have gone on after the backup. {summary}"
    lines = [summary]
    if not has_copied_messages:
        lines.append("Reminders and `say` notices since then may come a second time, cancelled ones too.")
    body = "\n".join([*lines, *remarks])
    return await notices.add_notice(tx, "message", f"Restored the backup of {backup_time_text}, and paused", body)


async def _copy_static_messages(tx: Sql, replaced_path: Path) -> bool:
    """Copy the later wakes that needed no model, with their notices, so that none is repeated or lost.

    A pause would not stop them from firing again. Return False if the replaced store is unreadable.
    """
    last_thread_id = await tx.fetch_value("SELECT seq FROM sqlite_sequence WHERE name = 'threads'") or 0
    rows_by_table = {}
    try:
        with connect_existing(replaced_path) as connection:
            for table, (columns, condition) in _STATIC_MESSAGE_ROWS.items():
                query = f"{_STATIC_WAKES_SQL} SELECT {columns} FROM {table} WHERE {condition}"
                rows_by_table[table] = connection.execute(query, [last_thread_id]).fetchall()
    except sqlite3.Error:
        return False
    for table, (columns, _) in _STATIC_MESSAGE_ROWS.items():
        placeholders = ", ".join("?" for _ in columns.split(","))
        insertion = f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({placeholders})"
        await tx.execute_many(insertion, rows_by_table[table])
    return True


async def _copy_sequences_and_generated_items(tx: Sql, replaced_path: Path) -> None:
    """Advance the id sequences past those of the replaced store, and copy its generated items.

    A reused id would let an old answer apply to a new approval. Generated items must still cause no wake.
    """
    try:
        with connect_existing(replaced_path) as connection:
            last_ids = dict(connection.execute("SELECT name, seq FROM sqlite_sequence"))
            generated_rows = connection.execute("SELECT name, created FROM own_work").fetchall()
    except sqlite3.Error:
        last_ids = None
        generated_rows = []
    await tx.execute_many("INSERT OR IGNORE INTO own_work (name, created) VALUES (?, ?)", generated_rows)
    tables = await tx.fetch_column("SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%AUTOINCREMENT%'")
    for table in tables:
        restored_id = await tx.fetch_value("DELETE FROM sqlite_sequence WHERE name = ? RETURNING seq", table) or 0
        last_id = restored_id + ID_GAP if last_ids is None else max(restored_id, last_ids.get(table, 0))
        await tx.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", table, last_id)


def _read_rows(store_path: Path, query: str) -> list[tuple[Any, ...]]:
    """Return the rows of `query`, or no rows if the store at `store_path` is missing or damaged."""
    try:
        with connect_existing(store_path) as connection:
            return connection.execute(query).fetchall()
    except sqlite3.Error:
        return []


async def _copy_counters(tx: Sql, replaced_path: Path) -> None:
    for query, insertion in _COUNTER_COPIES.items():
        await tx.execute_many(insertion, _read_rows(replaced_path, query))


async def _copy_erased_values(tx: Sql, replaced_path: Path) -> None:
    """Copy the values from which text was erased. Release 0.1.0 left no other record of the erased phrase."""
    for table, columns in _ERASABLE_COLUMNS.items():
        for column in columns:
            query = f"SELECT {column}, id, created FROM {table} WHERE instr({column}, '{ERASED_PLACEHOLDER}')"
            update = f"UPDATE {table} SET {column} = ? WHERE id = ? AND created = ?"
            await tx.execute_many(update, _read_rows(replaced_path, query))


async def reconcile_reminders(tx: Sql, replaced_path: Path) -> list[str]:
    """End the reminders and single expectations that have ended in the store at `replaced_path`.

    Return a description of each one that is pending there and missing from the restored store.
    """
    restored_keys = set(await tx.fetch_column("SELECT key FROM jobs"))
    query = "SELECT key, due, schedule, text FROM jobs WHERE routine IS NULL ORDER BY due"
    later_reminders = []
    for key, due_at, schedule, text in _read_rows(replaced_path, query):
        if due_at is None:
            await tx.execute("UPDATE jobs SET due = NULL WHERE key = ?", key)
        elif key not in restored_keys:
            later_reminders.append(f"{Schedule.load(schedule)}: {text}")
    return later_reminders


async def list_run_threads(db: Sql, run_identities: Sequence[RowIdentity]) -> list[int]:
    """Return the thread id of each run in `run_identities` that exists in `db`."""
    thread_ids = []
    for identity in run_identities:
        thread_ids += await db.fetch_column("SELECT thread FROM runs WHERE id = ? AND created = ?", *identity)
    return thread_ids
