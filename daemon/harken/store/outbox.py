"""The send queue of each surface. Notices are only read here, so a failed send cannot affect a run."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from harken.store import Sql, heartbeats, notices, unconfirmed_pushes
from harken.store.notices import Notice

NETWORK_GRACE_SECONDS = 900  # The awake time for which a network failure is deferred.
MAX_SUMMARY_NOTICES = 10  # The number of notices that a summary message lists.


@dataclass(frozen=True)
class Backlog:
    """The numbers of sendable and deferred notices of a surface, and the time before which it must not send."""

    due_count: int
    deferred_count: int
    not_before: float


@dataclass(frozen=True)
class Batch:
    """The notices of one outgoing message: their count, and up to MAX_SUMMARY_NOTICES of the highest priority."""

    message_id: str
    notice_count: int
    notices: list[Notice]
    is_possible_duplicate: bool  # A previous push of one of its notices may have been delivered.


async def register_surface(
    tx: Sql, surface: str, address: str, since: float, fallback_for: Sequence[str] | None = None
) -> bool:
    """Create or update `surface`, and return whether it is new or its `address` has changed.

    A new surface starts with the notices created from `since` on. It sends only while all the surfaces in
    `fallback_for` are failing. If `fallback_for` is None, it takes no part in failover and sends every notice.
    """
    await heartbeats.initialize_heartbeats(tx, [surface], "Starting.")
    is_changed = await tx.fetch_value(
        """INSERT INTO surfaces (name, address, seen)
           VALUES (?1, ?2, coalesce((SELECT id FROM notices WHERE created < ?3 ORDER BY id DESC LIMIT 1), 0))
           ON CONFLICT DO UPDATE SET address = ?2, not_before = 0, cursor = '' WHERE address != ?2 RETURNING 1""",
        surface,
        address,
        since,
    )
    await tx.execute(
        "UPDATE surfaces SET behind = ? WHERE name = ?",
        None if fallback_for is None else json.dumps(fallback_for),
        surface,
    )
    return bool(is_changed)


async def refresh_outbox(tx: Sql, surface: str, awake_seconds: float, *, is_quiet_time: bool = False) -> Backlog:
    """Update the outbox of `surface` from the inbox, and return its backlog.

    `awake_seconds` is the time since the last call, excluding system sleep. A network failure is deferred for
    NETWORK_GRACE_SECONDS of that time, and for as long as `is_quiet_time` is true.
    """
    await tx.execute(
        "UPDATE outbox SET waited = waited + ? WHERE surface = ? AND state = 'held'", awake_seconds, surface
    )
    await _enqueue_new_notices(tx, surface)
    await _drop_closed_notices(tx, surface)
    # One outage causes many failures at once, so the first whose grace period ends releases all of them.
    await tx.execute(
        """UPDATE outbox SET state = 'standby', message = ?2 WHERE surface = ?1 AND state = 'held' AND NOT ?4
           AND (SELECT max(waited) FROM outbox WHERE surface = ?1 AND state = 'held') >= ?3""",
        surface,
        generate_message_id(),
        NETWORK_GRACE_SECONDS,
        is_quiet_time,
    )
    await _apply_failover(tx, surface)
    (row,) = await tx.fetch_all(
        """SELECT (SELECT count(*) FROM outbox WHERE surface = name AND state IN ('queued', 'sending')) AS due,
                  (SELECT count(*) FROM outbox WHERE surface = name AND state = 'held') AS held, not_before
           FROM surfaces WHERE name = ?""",
        surface,
    )
    return Backlog(due_count=row["due"], deferred_count=row["held"], not_before=row["not_before"])


async def _enqueue_new_notices(tx: Sql, surface: str) -> None:
    """Add each new open notice but the surface's own failure, and each recovery whose failure it may have sent."""
    await tx.execute(
        """INSERT OR IGNORE INTO outbox (surface, notice, state) SELECT ?1, id, 'new' FROM notices
           WHERE id > (SELECT seen FROM surfaces WHERE name = ?1) AND NOT EXISTS (
               SELECT 1 FROM holds WHERE notice = id)""",
        surface,
    )
    await tx.execute(
        """DELETE FROM outbox AS o WHERE surface = ?1 AND state = 'new' AND NOT (SELECT CASE
               WHEN kind != 'health' THEN open AND json_extract(data, '$.excluded_surface') IS NOT ?1
               WHEN json_extract(data, '$.ends') IS NOT NULL THEN EXISTS (SELECT 1 FROM outbox WHERE surface = ?1
                   AND notice IN (SELECT value FROM json_each(n.data, '$.ends')) AND state IN ('sending', 'sent'))
               ELSE open AND (SELECT group_concat(name) FROM heartbeats WHERE notice = n.id) IS NOT ?1
           END FROM notices n WHERE id = o.notice)""",
        surface,
    )
    await tx.execute(
        """UPDATE outbox SET state = (
               SELECT CASE WHEN json_extract(data, '$.ends') IS NOT NULL THEN 'queued'
                   WHEN kind = 'health' AND json_extract(data, '$.network') THEN 'held' ELSE 'standby' END
               FROM notices WHERE id = notice)
           WHERE surface = ? AND state = 'new'""",
        surface,
    )
    last_notice_id = await tx.fetch_value("SELECT max(id) FROM notices")
    await tx.execute("UPDATE surfaces SET seen = ?2 WHERE name = ?1 AND seen < ?2", surface, last_notice_id)


async def _apply_failover(tx: Sql, surface: str) -> None:
    """Queue the standby notices that `surface` must send, and drop those that another failover surface has sent.

    A notice goes to the surface of its thread, or else to the first healthy surface.
    """
    fallback_json = await tx.fetch_value("SELECT behind FROM surfaces WHERE name = ?", surface)
    if fallback_json is not None:
        await tx.execute(
            """DELETE FROM outbox AS o WHERE surface = ?1 AND state IN ('held', 'standby', 'queued') AND EXISTS (
                   SELECT 1 FROM deliveries d JOIN surfaces s ON s.name = d.surface
                   WHERE d.notice = o.notice AND sent AND name != ?1 AND behind IS NOT NULL)
               AND NOT EXISTS (SELECT 1 FROM deliveries WHERE notice = o.notice AND surface = ?1 AND reminded)""",
            surface,
        )
    await tx.execute(
        """UPDATE outbox SET state = 'queued' WHERE surface = ?1 AND state = 'standby' AND (?2 IS NULL OR EXISTS (
               SELECT 1 FROM notices n JOIN threads t ON t.id = n.thread WHERE n.id = outbox.notice
               AND (t.surface = ?1 OR NOT EXISTS (
                   SELECT 1 FROM heartbeats h JOIN surfaces s USING (name) WHERE h.state = 'ok' AND behind IS NOT NULL
                   AND name IS NOT json_extract(n.data, '$.excluded_surface')
                   AND (name = t.surface OR name IN (SELECT value FROM json_each(?2)))))))""",
        surface,
        fallback_json,
    )


async def _drop_closed_notices(tx: Sql, surface: str) -> None:
    """Remove closed notices from the outbox, except recoveries, which are closed from the start."""
    await tx.execute(
        """DELETE FROM outbox WHERE surface = ? AND state != 'sent' AND EXISTS
               (SELECT 1 FROM notices WHERE id = notice AND NOT open AND json_extract(data, '$.ends') IS NULL)""",
        surface,
    )


async def claim_batch(tx: Sql, surface: str, *, combine: bool) -> Batch:
    """Mark the next message of `surface` as being sent, and return it. Call this only if a notice is due.

    A message that already has an id comes first. Otherwise it holds the oldest queued notice or, with `combine`, all of
    them.
    """
    message_id = await tx.fetch_value(
        """SELECT message FROM outbox WHERE surface = ? AND state IN ('queued', 'sending') AND message IS NOT NULL
           ORDER BY notice LIMIT 1""",
        surface,
    )
    if message_id is None:
        message_id = generate_message_id()
        await tx.execute(
            """UPDATE outbox SET message = ?2 WHERE surface = ?1 AND notice IN
                   (SELECT notice FROM outbox WHERE surface = ?1 AND state = 'queued' ORDER BY notice LIMIT ?3)""",
            surface,
            message_id,
            -1 if combine else 1,
        )
    await unconfirmed_pushes.record_in_flight(tx, surface)  # Rows still "sending" are from an interrupted attempt.
    await tx.execute(
        "UPDATE outbox SET state = 'sending' WHERE surface = ? AND state = 'queued' AND message = ?",
        surface,
        message_id,
    )
    rows = await tx.fetch_all(
        """SELECT id, count(*) OVER () FROM outbox JOIN notices ON id = notice
           WHERE surface = ? AND state = 'sending' AND message = ?
           ORDER BY kind NOT IN ('approval', 'question'), kind != 'health', id LIMIT ?""",
        surface,
        message_id,
        MAX_SUMMARY_NOTICES,
    )
    is_possible_duplicate = await unconfirmed_pushes.is_possible_duplicate(tx, surface)
    notice_count = rows[0][1]
    batch_notices = [await notices.get_notice(tx, row["id"]) for row in rows]
    return Batch(message_id, notice_count, batch_notices, is_possible_duplicate)


async def mark_sent(tx: Sql, surface: str, message_id: str) -> None:
    """Record the deliveries of the message `message_id`, and remove its notices from the send queue.

    The row of a failure notice remains as "sent", so that its recovery is sent too.
    """
    await unconfirmed_pushes.clear_in_flight(tx, surface)
    await tx.execute(
        """INSERT INTO deliveries (surface, notice, token, sent)
           SELECT surface, notice, lower(hex(randomblob(16))), ?3 FROM outbox
           WHERE surface = ?1 AND state = 'sending' AND message = ?2
           ON CONFLICT (notice, surface) DO UPDATE SET sent = ?3""",
        surface,
        message_id,
        time.time(),
    )
    await tx.execute(
        """UPDATE outbox SET state = 'sent' WHERE surface = ? AND state = 'sending' AND message = ?
           AND EXISTS (SELECT 1 FROM notices
                       WHERE id = notice AND kind = 'health' AND json_extract(data, '$.ends') IS NULL)""",
        surface,
        message_id,
    )
    await tx.execute("DELETE FROM outbox WHERE surface = ? AND state = 'sending' AND message = ?", surface, message_id)


async def requeue_batch(tx: Sql, surface: str, not_before: float) -> None:
    """Requeue what `surface` was sending after a failure, and delay the surface until `not_before`.

    The message keeps its id, because an attempt that timed out may have been delivered.
    """
    await tx.execute("UPDATE outbox SET state = 'queued' WHERE surface = ? AND state = 'sending'", surface)
    await tx.execute("UPDATE surfaces SET not_before = ? WHERE name = ?", not_before, surface)


def generate_message_id() -> str:
    """Return a random message id. A counter would collide between homes on one topic, and after a restore."""
    return f"harken-{os.urandom(8).hex()}"
