"""Senders that matched an expectation by display name only, kept until its deadline."""

from dataclasses import dataclass

from harken.common.text import sanitize_text, truncate_line
from harken.security.taint import Taint, deserialize_taint
from harken.store import Sql, threads
from harken.store.jobs import Job

MAX_MATCHES = 5  # For each deadline.


@dataclass(frozen=True)
class DisplayNameMatch:
    """The address of a sender whose display name matched an expectation, and the taint of that mail."""

    address: str
    taint: Taint | None


async def record_match(tx: Sql, job_id: int, match: DisplayNameMatch) -> None:
    """Store `match` for the job's pending deadline, up to MAX_MATCHES, and drop those of other deadlines.

    Do nothing if the job has ended.
    """
    due_at = await tx.fetch_value("SELECT due FROM jobs WHERE id = ?", job_id)
    if due_at is None:
        return
    await tx.execute("DELETE FROM display_name_matches WHERE job = ? AND due != ?", job_id, due_at)
    if await tx.fetch_value("SELECT count(*) FROM display_name_matches WHERE job = ?", job_id) < MAX_MATCHES:
        sql = "INSERT OR IGNORE INTO display_name_matches (job, due, address, source) VALUES (?, ?, ?, ?)"
        address = sanitize_text(truncate_line(match.address))
        await tx.execute(sql, job_id, due_at, address, threads.format_taint_column(match.taint))


async def list_matches(db: Sql, job: Job) -> list[DisplayNameMatch]:
    """Return the matches for the deadline `job.due_at`, ordered by address."""
    sql = "SELECT address, source FROM display_name_matches WHERE job = ? AND due = ? ORDER BY address"
    rows = await db.fetch_all(sql, job.id, job.due_at)
    return [DisplayNameMatch(row["address"], deserialize_taint(row["source"])) for row in rows]
