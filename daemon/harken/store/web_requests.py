"""The web requests that a run has made. Each is stored before it is sent, so that the run cannot send it twice."""

import hashlib
from dataclasses import dataclass

from harken.common.text import sanitize_text
from harken.store import Sql


@dataclass(frozen=True)
class WebRequest:
    """A run's web request, and its result once it has ended."""

    call_key: str
    text: str | None  # The page, or the error if `has_failed`. None until the request has ended.
    has_failed: bool
    is_public: bool


def _hash_key(key: str) -> str:
    """Return the digest under which `key` is stored, because a URL can contain a secret."""
    return hashlib.sha256(key.encode()).hexdigest()


async def get_request(db: Sql, run_id: int, key: str) -> WebRequest | None:
    """Return the run's request that has `key`, or None."""
    row = await db.fetch_one("SELECT * FROM web_requests WHERE run = ? AND key = ?", run_id, _hash_key(key))
    return WebRequest(row["call"], row["text"], bool(row["failed"]), bool(row["public"])) if row else None


async def count_requests(db: Sql, run_id: int) -> int:
    """Return the number of requests that are stored for the run."""
    return int(await db.fetch_value("SELECT count(*) FROM web_requests WHERE run = ?", run_id))


async def begin_request(tx: Sql, run_id: int, key: str, call_key: str, *, is_public: bool) -> None:
    """Record that the call `call_key` is about to send the request `key`, replacing any previous record of it."""
    sql = "REPLACE INTO web_requests (run, key, call, public) VALUES (?, ?, ?, ?)"
    await tx.execute(sql, run_id, _hash_key(key), call_key, is_public)


async def end_request(tx: Sql, run_id: int, key: str, text: str, *, has_failed: bool) -> None:
    """Store the result of the request `key`: `text` is the page, or the error if `has_failed`."""
    sql = "UPDATE web_requests SET text = ?, failed = ? WHERE run = ? AND key = ?"
    await tx.execute(sql, sanitize_text(text), has_failed, run_id, _hash_key(key))


async def delete_requests(tx: Sql, run_id: int) -> None:
    """Delete all the stored requests of the run."""
    await tx.execute("DELETE FROM web_requests WHERE run = ?", run_id)
