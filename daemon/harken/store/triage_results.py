"""The triage verdict on each wake. A verdict and its consequences are stored in one transaction."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Row
from typing import Literal

from harken.common.text import contains_pattern, sanitize_text, truncate_line
from harken.config import Config
from harken.rpc.schemas.notices import TriageRow
from harken.security.taint import Taint, deserialize_taint, is_local_only
from harken.skills.skill import Skill
from harken.skills.triage import Category
from harken.store import Sql, notices, runs, threads, wakes
from harken.store.runs import TRIAGE_TRIGGER
from harken.store.wakes import Wake

MAX_WAKES_PER_RUN = 40  # Lets the embedded model finish within a run's timeout.
MAX_QUOTE_LENGTH = 400  # The number of characters of a wake's content in its notice.
_TRIAGE_SOURCE = "what it sorts"  # The taint source of a triage run's thread.

ClassifierKind = Literal["rule", "model", "default"]


@dataclass(frozen=True)
class TriageVerdict:
    """The category of a wake, the kind of classifier that chose it, and the reason."""

    category: Category
    classifier: ClassifierKind
    reason: str


@dataclass(frozen=True, slots=True)
class DigestItem:
    """A wake that the next digest lists. `category` is None until it is classified."""

    category: str | None
    summary: str
    link: str | None
    taint: Taint | None


async def add_unclassified_wake(tx: Sql, routine: Skill, wake: Wake) -> int:
    """Store `wake` in a new thread, with a pending triage record for `routine`, and return the wake's id."""
    thread_id = await threads.create_thread(tx, f"{routine.name}: {wake.summary}", routine.name, wake.taint)
    wake_id = await wakes.add_wake(tx, wake, thread_id)
    sender = sanitize_text(wake.payload.sender.casefold())
    await tx.execute("INSERT INTO verdicts (wake, routine, sender) VALUES (?, ?, ?)", wake_id, routine.name, sender)
    return wake_id


async def assign_to_triage_run(tx: Sql, routine: Skill, wake_id: int) -> int:
    """Assign the wake to an unstarted triage run of `routine` that has capacity, or a new one. Return its id."""
    run = await runs.find_joinable_run(tx, routine.name, TRIAGE_TRIGGER, 1, None)
    if run is None or await tx.fetch_value("SELECT count(*) FROM verdicts WHERE run = ?", run.id) >= MAX_WAKES_PER_RUN:
        thread_id = await threads.create_thread(
            tx, f"{routine.name}: sorting what came in", routine.name, Taint(_TRIAGE_SOURCE)
        )
        run = await runs.enqueue_run(tx, thread_id, TRIAGE_TRIGGER, routine.name)
        await wakes.add_wake(tx, Wake(TRIAGE_TRIGGER, "Something came in that no rule sorts."), thread_id, run.id)
    wake = await wakes.get_wake(tx, wake_id)
    if is_local_only(wake.taint):
        await threads.add_taint(tx, run.thread_id, Taint(_TRIAGE_SOURCE, local_only=True))
    await tx.execute("UPDATE verdicts SET run = ? WHERE wake = ?", run.id, wake_id)
    return run.id


async def list_unclassified_wake_ids(db: Sql, run_id: int) -> list[int]:
    """Return the ids of the wakes that are assigned to the triage run and have no category yet, oldest first."""
    return await db.fetch_column("SELECT wake FROM verdicts WHERE run = ? AND category IS NULL ORDER BY wake", run_id)


async def apply_verdict(tx: Sql, config: Config, routine: Skill, wake_id: int, verdict: TriageVerdict) -> None:
    """Store `verdict` for the wake, and perform the actions of its category: notify, run, or add to the digest.

    A wake that contains one of the category's `tell_if` keywords always raises a notice.
    """
    category = verdict.category
    thread_id = await tx.fetch_value("SELECT thread FROM wakes WHERE id = ?", wake_id)
    notice_id = None
    await tx.execute("UPDATE wakes SET facts = json_set(facts, '$.category', ?) WHERE id = ?", category.name, wake_id)
    wake = await wakes.get_wake(tx, wake_id)
    if urgent_keyword := find_keyword(category.tell_if, wake):
        category = category.model_copy(update={"then": tuple({"tell", *category.then} - {"ignore"})})
        verdict = TriageVerdict(category, verdict.classifier, f'It says "{urgent_keyword}".')
    if "tell" in category.then:
        notice_id = await _add_urgent_notice(tx, routine, wake, category.name.capitalize(), verdict.reason)
    if "run" in category.then:
        run = await wakes.find_run_to_join(tx, config, routine, wake.trigger)
        if run is None:
            run = await runs.enqueue_run(tx, thread_id, wake.trigger, routine.name)
        await tx.execute("UPDATE wakes SET run = ?, thread = ? WHERE id = ?", run.id, run.thread_id, wake_id)
        if wake.taint:
            await threads.add_taint(tx, run.thread_id, wake.taint)
    await tx.execute(
        """UPDATE verdicts SET category = ?, judge = ?, reason = ?, outcomes = ?, held = held AND ?,
           notice = coalesce(?, notice) WHERE wake = ?""",
        category.name,
        verdict.classifier,
        sanitize_text(verdict.reason),
        json.dumps(category.then),
        "digest" in category.then,
        notice_id,
        wake_id,
    )


def find_keyword(keywords: Iterable[str], wake: Wake) -> str | None:
    """Return the first of `keywords` in the wake's summary or the first 2,000 characters of its content, or None."""
    text = f"{wake.summary} {wake.content[:2000]}"
    return next((keyword for keyword in keywords if contains_pattern(keyword, text)), None)


async def _add_urgent_notice(tx: Sql, routine: Skill, wake: Wake, label: str, reason: str) -> int:
    """Return the id of the urgent notice about `wake`. It is added only once, however often this is called."""
    thread_id = await tx.fetch_value("SELECT thread FROM wakes WHERE id = ?", wake.id)
    text = wake.fill_placeholders(routine.say) if routine.say else ""
    lines = [text or truncate_line(wake.content, MAX_QUOTE_LENGTH), wake.payload.link, wake.payload.remark]
    body = "\n".join(filter(None, [*lines, f"Why: {reason}"]))
    title = f"{label}: {wake.summary}"
    key = f"triage:{thread_id}"
    notice = await notices.add_notice(
        tx, "message", title, body, key=key, thread_id=thread_id, taint=wake.taint, urgency="urgent"
    )
    return notice.id


async def claim_blocked_wakes(tx: Sql, run_id: int | None) -> list[tuple[str, Wake]]:
    """Return the routine name and the wake of each pending verdict whose model cannot be called.

    Each is marked, so that it is returned only once. With a `run_id`, consider only that run's verdicts.
    """
    rows = await tx.fetch_all(
        f"""UPDATE verdicts SET reason = 'It waits for the model.' WHERE category IS NULL AND reason = '' AND run IN (
                SELECT id FROM runs WHERE {runs.IS_OPEN_SQL} AND trigger = '{TRIAGE_TRIGGER}'
                AND id = coalesce(?, id) AND (
                    state = 'waiting' OR EXISTS (SELECT 1 FROM heartbeats WHERE name = 'model' AND state = 'failed')))
            RETURNING routine, wake""",
        run_id,
    )
    return [(row["routine"], await wakes.get_wake(tx, row["wake"])) for row in rows]


async def report_unclassified_wake(tx: Sql, routine: Skill, wake: Wake, reason: str) -> None:
    """Add an urgent notice about `wake`, which the model cannot classify now. It is still classified later."""
    notice_id = await _add_urgent_notice(
        tx, routine, wake, "Possibly urgent", f"{reason} The model cannot sort it now."
    )
    await tx.execute("UPDATE verdicts SET notice = ? WHERE wake = ?", notice_id, wake.id)


async def list_digest_items(db: Sql, routine: str) -> list[DigestItem]:
    """Return the wakes for the next digest of `routine`, oldest first, including unclassified ones."""
    rows = await db.fetch_all(
        """SELECT v.category, w.summary, json_extract(w.facts, '$.link') AS link,
               json_extract(w.facts, '$.source') AS source
           FROM verdicts v JOIN wakes w ON w.id = v.wake WHERE v.routine = ? AND v.held ORDER BY v.wake""",
        routine,
    )
    return [DigestItem(row["category"], row["summary"], row["link"], deserialize_taint(row["source"])) for row in rows]


async def mark_digest_sent(tx: Sql, routine: str, notice_id: int) -> None:
    """Record that the digest `notice_id` has listed all the pending digest items of `routine`."""
    await tx.execute("UPDATE verdicts SET held = 0, notice = ? WHERE routine = ? AND held", notice_id, routine)


async def list_triage_results(db: Sql, limit: int, *, only_deferred: bool = False) -> list[TriageRow]:
    """Return the last `limit` triage results, oldest first; with `only_deferred`, those that await a digest."""
    where = "WHERE v.held" if only_deferred else ""
    rows = await db.fetch_all(
        f"""SELECT v.wake AS id, v.routine, v.sender, w.summary, v.category, v.judge, v.reason, v.outcomes, v.held,
                v.notice, w.created
            FROM verdicts v JOIN wakes w ON w.id = v.wake {where} ORDER BY v.wake DESC LIMIT ?""",
        limit,
    )
    return [_map_triage_row(row) for row in reversed(rows)]


def _map_triage_row(row: Row) -> TriageRow:
    return {
        "id": row["id"],
        "routine": row["routine"],
        "sender": row["sender"],
        "summary": row["summary"],
        "category": row["category"],
        "judge": row["judge"],
        "reason": row["reason"],
        "outcomes": json.loads(row["outcomes"]),
        "held": bool(row["held"]),
        "notice": row["notice"],
        "created": row["created"],
    }
