"""The inbox: every message, question, approval request and health report for the owner."""

import json
import time
from dataclasses import dataclass, replace
from sqlite3 import Row
from typing import Literal

from harken.common import urls
from harken.common.errors import HarkenError
from harken.common.redaction import redact_json
from harken.common.text import sanitize_text, truncate_line
from harken.rpc.schemas.notices import NoticeJson
from harken.security.taint import Taint, deserialize_taint, serialize_taint
from harken.store import Sql, source_links, threads
from harken.store.notice_details import NoticeDetails, deserialize_notice_details, serialize_notice_details

NoticeKind = Literal["message", "question", "approval", "health"]
Urgency = Literal["low", "normal", "urgent"]
ApprovalVerdict = Literal["once", "always", "denied", "expired"]


@dataclass(frozen=True)
class Notice:
    """An inbox entry. `key` makes its creation idempotent, and only an approval has a `verdict`."""

    id: int
    key: str | None
    thread_id: int
    run_id: int | None
    kind: NoticeKind
    title: str
    body: str
    taint: Taint | None
    details: NoticeDetails
    is_open: bool
    verdict: ApprovalVerdict | None
    answer: str | None
    created_at: float
    urgency: Urgency = "normal"

    @property
    def options(self) -> tuple[str, ...]:
        """The suggested answers, which may be empty."""
        return self.details.options or ()


def serialize_notice(notice: Notice) -> NoticeJson:
    """Return the JSON form of `notice` for RPC results."""
    return {
        "id": notice.id,
        "key": notice.key,
        "thread": notice.thread_id,
        "run": notice.run_id,
        "kind": notice.kind,
        "title": notice.title,
        "body": notice.body,
        "source": serialize_taint(notice.taint),
        "data": serialize_notice_details(notice.details),
        "open": notice.is_open,
        "verdict": notice.verdict,
        "answer": notice.answer,
        "created": notice.created_at,
        "urgency": notice.urgency,
    }


def _map_row(row: Row) -> Notice:
    columns = dict(row)
    return Notice(
        thread_id=columns.pop("thread"),
        run_id=columns.pop("run"),
        taint=deserialize_taint(columns.pop("source")),
        details=deserialize_notice_details(json.loads(columns.pop("data"))),
        is_open=bool(columns.pop("open")),
        created_at=columns.pop("created"),
        **columns,  # The other columns have the names of their fields.
    )


async def add_notice(
    tx: Sql,
    kind: NoticeKind,
    title: str,
    body: str,
    *,
    key: str | None = None,
    thread_id: int | None = None,
    run_id: int | None = None,
    taint: Taint | None = None,
    details: NoticeDetails | None = None,
    created_at: float | None = None,
    urgency: Urgency = "normal",
) -> Notice:
    """Store and return a new notice, or return the existing one that has `key`.

    Without `thread_id`, create a thread for it. A notice with a `run_id` can contain the model's text: if its thread is
    tainted, composed links are made inert, and `details.live_links` lists the keys of those that stay live.
    """
    if key and (row := await tx.fetch_one("SELECT * FROM notices WHERE key = ?", key)):
        return _map_row(row)
    title = sanitize_text(truncate_line(title, 200))
    body = sanitize_text(body)
    details = details or NoticeDetails()
    if run_id and thread_id:
        live_links = await source_links.list_live_links(tx, thread_id, f"{title}\n{body}")
        if live_links is not None:
            title = urls.defang_links(title, live_links)
            body = urls.defang_links(body, live_links)
            taint = taint or (await threads.get_thread(tx, thread_id)).taint
        if live_links:
            details = replace(details, live_links=tuple(sorted(live_links)))
    if not thread_id:
        thread_id = await threads.create_thread(tx, title, taint=taint)
    (row,) = await tx.fetch_all(
        """INSERT INTO notices (key, thread, run, kind, title, body, source, data, created, urgency)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *""",
        key,
        thread_id,
        run_id,
        kind,
        title,
        body,
        threads.format_taint_column(taint),
        json.dumps(redact_json(serialize_notice_details(details))),
        created_at or time.time(),
        urgency,
    )
    return _map_row(row)


async def get_notice(db: Sql, notice_id: int) -> Notice:
    """Return the notice `notice_id`. Raise HarkenError if it does not exist."""
    row = await db.fetch_one("SELECT * FROM notices WHERE id = ?", notice_id)
    if row is None:
        raise HarkenError(f"There is no notice {notice_id}.", "See `harken inbox`.")
    return _map_row(row)


async def list_recent_notices(db: Sql, limit: int, *, only_open: bool = False) -> list[Notice]:
    """Return the last `limit` notices, or with `only_open` the last open ones, oldest first."""
    where = "WHERE open" if only_open else ""
    rows = await db.fetch_all(f"SELECT * FROM notices {where} ORDER BY id DESC LIMIT ?", limit)
    return [_map_row(row) for row in reversed(rows)]


async def list_open_approvals(db: Sql) -> list[Notice]:
    """Return all open approval notices."""
    return [_map_row(row) for row in await db.fetch_all("SELECT * FROM notices WHERE open AND kind = 'approval'")]


async def count_run_messages(db: Sql, run_id: int) -> int:
    """Return the number of notices of the kind "message" that the run has added."""
    return int(await db.fetch_value("SELECT count(*) FROM notices WHERE run = ? AND kind = 'message'", run_id))


async def close_notice(
    tx: Sql, notice_id: int, answer: str | None = None, verdict: ApprovalVerdict | None = None
) -> None:
    """Close a notice, storing `answer` and `verdict`. A closed notice is unchanged."""
    await tx.execute(
        "UPDATE notices SET open = 0, answer = ?, verdict = ? WHERE id = ? AND open",
        sanitize_text(answer) if answer else answer,
        verdict,
        notice_id,
    )


async def reopen_notice(tx: Sql, notice_id: int, details: NoticeDetails) -> None:
    """Open the notice again, and replace its details."""
    data = json.dumps(serialize_notice_details(details))
    await tx.execute("UPDATE notices SET open = 1, data = ? WHERE id = ?", data, notice_id)


async def list_expiring_notices(db: Sql) -> list[Notice]:
    """Return the open approvals and health notices that have a `details.expires_at`."""
    rows = await db.fetch_all(
        """SELECT * FROM notices WHERE open AND kind IN ('approval', 'health')
           AND json_extract(data, '$.lapses') IS NOT NULL"""
    )
    return [_map_row(row) for row in rows]
