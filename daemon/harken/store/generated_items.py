"""Files and mails of Harken's own making. Each is recorded before it exists, so it never becomes a wake."""

import json
import time
from collections.abc import Iterable

from harken.store import Sql


def format_file_key(path: str, version: str) -> str:
    return f"file:{json.dumps(path)}:{version}"


def format_mail_key(message_id: str) -> str:
    return f"mail:{json.dumps(message_id)}"


async def record_items(tx: Sql, *keys: str) -> None:
    # REPLACE would cascade to outgoing_mail.
    sql = "INSERT INTO own_work VALUES (?1, ?2) ON CONFLICT DO UPDATE SET created = ?2"
    await tx.execute_many(sql, [(name, time.time()) for name in keys])


async def filter_generated(db: Sql, keys: Iterable[str]) -> set[str]:
    sql = "SELECT name FROM own_work WHERE name IN (SELECT value FROM json_each(?))"
    return set(await db.fetch_column(sql, json.dumps([*keys])))
