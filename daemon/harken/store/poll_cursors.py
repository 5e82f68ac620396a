"""The state of each feed, page and pre-check at its last poll."""

import json
import time
from collections.abc import Mapping
from typing import Any

from harken.store import Sql


async def get_state(db: Sql, key: str) -> dict[str, Any]:
    """Return the JSON that the trigger stored under `key`, for it to deserialize. It is empty before any poll."""
    return dict(json.loads(await db.fetch_value("SELECT state FROM poll_cursors WHERE key = ?", key) or "{}"))


async def get_last_poll_time(db: Sql, key: str) -> float:
    """Return the timestamp at which the state of `key` was last saved, or 0."""
    return await db.fetch_value("SELECT looked FROM poll_cursors WHERE key = ?", key) or 0


async def save_state(tx: Sql, key: str, state: Mapping[str, object]) -> None:
    """Store `state` as JSON under `key`, with the current time as that of the last poll."""
    await tx.execute("REPLACE INTO poll_cursors VALUES (?, ?, ?)", key, json.dumps(dict(state)), time.time())
