"""Queries that an upgrade needs."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from harken.store import Sql
from harken_memory.database import BUSY_TIMEOUT_SECONDS


async def is_sending(db: Sql) -> bool:
    """Return whether a surface has begun a message that it has not confirmed as sent."""
    return bool(await db.fetch_value("SELECT 1 FROM outbox WHERE state = 'sending'"))


def report_to_released_resident(store_path: Path, cause: str, remediation: str) -> None:
    """Store a failed `upgrade` heartbeat in a store of format 11, without migrating it.

    Its resident announces the failure when it next writes a heartbeat, and the next start retires it.
    """
    with closing(sqlite3.connect(store_path, timeout=BUSY_TIMEOUT_SECONDS)) as connection, connection:
        connection.execute(
            """INSERT INTO heartbeats (name, state, detail, fix, beat, since)
               VALUES ('upgrade', 'failed', ?1, ?2, ?3, ?3) ON CONFLICT DO UPDATE SET detail = ?1, fix = ?2""",
            (cause, remediation, time.time()),
        )
