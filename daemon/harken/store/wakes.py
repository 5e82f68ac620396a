"""Wakes: the stored events that start runs and notices."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from harken.common.text import sanitize_text, truncate_line
from harken.config import Config
from harken.security.taint import Taint
from harken.skills.hooks import ANSWER_PLACEHOLDER, PLACEHOLDER
from harken.skills.skill import Skill
from harken.store import Sql, runs, threads
from harken.store.recorded_results import derive_reminder_text
from harken.store.wake_types import OwnerPayload, Payload, TimerPayload, deserialize_payload

TOKENS_PER_WAKE = 160  # Limits a batch to the wakes that fit in the model's context window.


@dataclass(frozen=True)
class Wake:
    """An event from `trigger`. `key` makes storing it idempotent, and `id` is 0 until it is stored."""

    trigger: str
    summary: str
    text: str = ""
    payload: Payload = field(default_factory=Payload)
    is_untrusted: bool = False
    key: str | None = None
    id: int = 0

    @property
    def file_path(self) -> str | None:
        """The path of the file that this wake is about, if any: its payload's `path`, whatever the trigger."""
        return self.payload.get_text("path")

    @property
    def notice_id(self) -> int | None:
        """The notice that this wake replies to, if it is the owner's reply to one."""
        return self.payload.notice_id if isinstance(self.payload, OwnerPayload) else None

    @property
    def taint(self) -> Taint | None:
        """The label of its untrusted text, or None if it is trusted. It names `summary` if the payload has none."""
        if not self.is_untrusted:
            return None
        return self.payload.taint or Taint(self.summary)

    @property
    def content(self) -> str:
        """The part of `text` after the header lines and the blank line that ends them."""
        return self.text.partition("\n\n")[2]

    def fill_placeholders(self, text: str) -> str:
        """Return `text` with each placeholder replaced by the payload's value, or removed if there is none."""
        values = self.payload.serialize()
        return PLACEHOLDER.sub(lambda match: truncate_line(str(values.get(match[1].lower(), "")), 1000), text)


class WakeContentJson(TypedDict):
    """The JSON form of a wake without its identity, as an evaluation case records it. `facts` is its payload."""

    trigger: str
    summary: str
    text: str
    facts: Mapping[str, object]
    outside: bool


class WakeJson(WakeContentJson):
    """The JSON form of a wake that the pre-check queue and dry runs use."""

    key: str | None
    id: int


def serialize_wake_content(wake: Wake) -> WakeContentJson:
    """Return the JSON form of `wake` without its `key` and `id`."""
    return {
        "trigger": wake.trigger,
        "summary": wake.summary,
        "text": wake.text,
        "facts": wake.payload.serialize(),
        "outside": wake.is_untrusted,
    }


def serialize_wake(wake: Wake) -> WakeJson:
    """Return the complete JSON form of `wake`."""
    return {**serialize_wake_content(wake), "key": wake.key, "id": wake.id}


def deserialize_wake(data: Mapping[str, Any]) -> Wake:
    """Invert `serialize_wake`. Only the keys `trigger` and `summary` are required."""
    payload = deserialize_payload(data["trigger"], data.get("facts", {}))
    if isinstance(payload, TimerPayload) and not payload.reminder_text:
        payload = replace(payload, reminder_text=derive_reminder_text(data["summary"]))
    is_untrusted = bool(data.get("outside"))
    return Wake(
        data["trigger"],
        data["summary"],
        data.get("text", ""),
        payload,
        is_untrusted,
        data.get("key"),
        data.get("id", 0),
    )


async def has_wake(db: Sql, key: str | None) -> bool:
    """Return whether a wake with `key` is stored. An empty `key` or None matches no wake."""
    return bool(key and await db.fetch_value("SELECT 1 FROM wakes WHERE key = ?", key))


async def add_wake(tx: Sql, wake: Wake, thread_id: int, run_id: int | None = None) -> int:
    """Store `wake` in the thread, merge its taint into the thread's, and return its id.

    Raise sqlite3.IntegrityError if a wake with the same key is stored.
    """
    payload_json = {
        key: sanitize_text(value) if isinstance(value, str) and key != "path" else value
        for key, value in wake.payload.serialize().items()
    }
    wake_id: int = await tx.fetch_value(
        """INSERT INTO wakes (key, trigger, thread, run, summary, text, facts, outside, created)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
        wake.key,
        wake.trigger,
        thread_id,
        run_id,
        sanitize_text(truncate_line(wake.summary, 500)),
        sanitize_text(wake.text),
        json.dumps(payload_json),
        wake.is_untrusted,
        time.time(),
    )
    if wake.taint:
        await threads.add_taint(tx, thread_id, wake.taint)
    return wake_id


async def find_run_to_join(db: Sql, config: Config, routine: Skill, trigger: str) -> runs.Run | None:
    """Return the unstarted run that a new wake of `routine` and `trigger` should join, or None if it needs its own."""
    if trigger == "timer":  # Due times that pass while a run is queued coalesce into that run.
        return await runs.find_joinable_run(db, routine.name, trigger, 1, None)
    # One answer cannot serve as the reply to each of several mails.
    if any(ANSWER_PLACEHOLDER in call.placeholders and call.operation != "notify" for call in routine.after):
        return None
    max_wakes = min(250, config.model.window_tokens // TOKENS_PER_WAKE)
    return await runs.find_joinable_run(db, routine.name, trigger, runs.MAX_UNBATCHED_RUNS, max_wakes)


async def enqueue_owner_message(
    tx: Sql, text: str, thread_id: int | None = None, payload: OwnerPayload | None = None
) -> runs.Run:
    """Store the owner's message `text` as a wake, and return the run that is queued for it.

    Without `thread_id`, create a thread. The run also gets the thread's wakes that have no run yet.
    """
    if thread_id is None:
        thread_id = await threads.create_thread(tx, text)
    thread = await threads.get_thread(tx, thread_id)
    if thread.surface:
        await threads.set_thread_surface(tx, thread_id, None)
    run = await runs.enqueue_run(tx, thread_id, runs.OWNER_TRIGGER, thread.routine)
    await tx.execute("UPDATE wakes SET run = ? WHERE thread = ? AND run IS NULL", run.id, thread_id)
    await add_wake(tx, Wake(runs.OWNER_TRIGGER, text, text, payload or OwnerPayload()), thread_id, run.id)
    return run


async def get_last_wake_id(db: Sql, timestamp: float) -> int:
    """Return the id of the last wake created at or before `timestamp`, or 0."""
    return await db.fetch_value("SELECT id FROM wakes WHERE created <= ? ORDER BY id DESC LIMIT 1", timestamp) or 0


@dataclass(frozen=True, slots=True)
class WakeCounts:
    """The number of wakes by trigger, and the numbers of late and missed timers."""

    by_trigger: dict[str, int]
    late_timer_count: int
    missed_count: int  # Due times that got no run.


async def count_wakes(db: Sql, after_wake_id: int, due_by: float) -> WakeCounts:
    """Count the wakes after `after_wake_id`. A timer is late or missed only if it was first due before `due_by`."""
    rows = await db.fetch_all(
        """SELECT trigger, count(*) AS wakes,
               total(overdue AND NOT skipped) AS late, total(overdue * (missed + skipped)) AS missed
           FROM (SELECT trigger, json_extract(facts, '$.first_due') <= ? - 1 AS overdue,
                     json_extract(facts, '$.missed') AS missed, json_extract(facts, '$.skipped') AS skipped
                 FROM wakes WHERE id > ?)
           GROUP BY trigger""",
        due_by,
        after_wake_id,
    )
    return WakeCounts(
        by_trigger={row["trigger"]: row["wakes"] for row in rows},
        late_timer_count=int(sum(row["late"] for row in rows)),
        missed_count=int(sum(row["missed"] for row in rows)),
    )


async def get_wake(db: Sql, wake_id: int) -> Wake:
    """Return the wake `wake_id`. Raise ValueError if it does not exist."""
    (wake,) = await _select_wakes(db, "id", wake_id)
    return wake


async def list_run_wakes(db: Sql, run_id: int) -> list[Wake]:
    """Return the wakes of the run, oldest first."""
    return await _select_wakes(db, "run", run_id)


async def list_thread_wakes(db: Sql, thread_id: int) -> list[Wake]:
    """Return the wakes of the thread, oldest first."""
    return await _select_wakes(db, "thread", thread_id)


async def _select_wakes(db: Sql, column: str, value: int) -> list[Wake]:
    rows = await db.fetch_all(
        f"SELECT trigger, summary, text, facts, outside, key, id FROM wakes WHERE {column} = ? ORDER BY id",
        value,
    )
    return [deserialize_wake({**row, "facts": json.loads(row["facts"])}) for row in rows]


async def list_owner_messages(db: Sql, thread_id: int, last_run_id: int) -> list[str]:
    """Return the texts of the owner's messages in the thread, oldest first, up to and including `last_run_id`."""
    sql = "SELECT text FROM wakes WHERE thread = ? AND trigger = ? AND run <= ? ORDER BY id"
    return await db.fetch_column(sql, thread_id, runs.OWNER_TRIGGER, last_run_id)
