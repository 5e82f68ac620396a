"""The timeline of a run or a thread as the owner reads it: one entry for each event, in chronological order.

Every entry has a `kind`, a `time`, and a `key` that is stable as the timeline grows.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, cast

from harken.common import urls
from harken.common.redaction import redact_json
from harken.common.text import truncate_line
from harken.rpc.schemas.runs import DetailedRunRow, PlanJson, RunState
from harken.rpc.schemas.timeline import (
    CallEntry,
    Conversation,
    DecisionJson,
    EffectSummary,
    EndEntry,
    ModelEntry,
    NoticeCauseEntry,
    NoticeEntry,
    RecallEntry,
    RunEntry,
    RunTimeline,
    TextEntry,
    TimelineEntry,
    WakeEntry,
    WakeOutcome,
)
from harken.security.taint import serialize_taint
from harken.store import Sql, dashboard_pages, effects, notices, plans, run_analysis, runs, source_links, steps, threads
from harken.store.step_json import get_decision_labels
from harken.store.step_types import (
    CompactionStep,
    DecisionStep,
    IncompleteReplyStep,
    LessonStep,
    ModelFallbackStep,
    PromptStep,
    ResponseStep,
    ResultStep,
    RetryStep,
    ReviewStep,
    SkillCasesStep,
    Step,
    SummaryFailureStep,
    TriageStep,
    filter_steps,
)

MAX_WAKES_PER_RUN = 50  # A batched run can have hundreds of wakes.
MAX_NESTED_CALLS = 100
MAX_MESSAGE_LENGTH = 20_000

_STATUS_WITHOUT_RESULT = {"waiting": "waiting", "running": "running", "queued": "running"}  # By the run's state.
_TIMELINE_ONLY_KINDS = ("recalled", "model", "note")
# The decisions that get an entry of their own. A decision about a call is part of that call's entry.
_RUN_DECISION_TYPES = (
    TriageStep,
    ReviewStep,
    ModelFallbackStep,
    SummaryFailureStep,
    RetryStep,
    LessonStep,
    SkillCasesStep,
    IncompleteReplyStep,
)


async def build_run_timeline(db: Sql, run_id: int) -> RunTimeline:
    """Return the timeline of the run `run_id`. Raise HarkenError if it does not exist."""
    await runs.get_run(db, run_id)
    (row,) = await db.fetch_all(f"{dashboard_pages.SELECT_RUNS_SQL} WHERE r.id = ?", run_id)
    run = dashboard_pages.map_run_row(row)
    notice_ids = await db.fetch_column("SELECT id FROM notices WHERE run = ? ORDER BY id", run_id)
    notice_entries = await _build_notice_entries(db, notice_ids)
    effect_rows = [
        EffectSummary(summary=effect.summary, undone=bool(effect.undone_at))
        for effect in await effects.list_run_effects(db, run_id)
    ]
    return {
        **run,
        **run_analysis.analyze_run(run, await steps.list_run_steps(db, run_id)),
        "children": [child.id for child in await runs.list_child_runs(db, run_id) if child.call_key],
        "plan": await _read_plan(db, run["thread"]),
        "entries": _sort_entries([*await _build_run_entries(db, run), *notice_entries]),
        "effects": await _defang_record(db, run["thread"], effect_rows),
    }


async def build_conversation(db: Sql, thread_id: int, limit: int) -> Conversation:
    """Return the latest part of a thread's timeline, which reaches back at most `limit` runs or `limit` notices.

    Open notices other than messages are included even if they are older. Raise HarkenError if the thread does not
    exist.
    """
    thread = await threads.get_thread(db, thread_id)
    run_rows = await db.fetch_all(
        f"{dashboard_pages.SELECT_RUNS_SQL} WHERE r.thread = ? ORDER BY r.id DESC LIMIT ?", thread_id, limit + 1
    )
    notice_rows = await db.fetch_all(
        "SELECT id, created FROM notices WHERE thread = ? ORDER BY id DESC LIMIT ?", thread_id, limit + 1
    )
    start_time = max((rows[limit - 1]["created"] for rows in (run_rows, notice_rows) if len(rows) > limit), default=0)
    pending_notice_ids = await db.fetch_column(
        "SELECT id FROM notices WHERE open AND thread = ? AND kind != 'message' ORDER BY id DESC LIMIT ?",
        thread_id,
        limit,
    )
    visible_runs = [
        dashboard_pages.map_run_row(row) for row in reversed(run_rows[:limit]) if row["changed"] >= start_time
    ]
    entries = [entry for run in visible_runs for entry in await _build_run_entries(db, run)]
    recent_notice_ids = [row["id"] for row in notice_rows[:limit] if row["created"] >= start_time]
    entries += await _build_notice_entries(db, sorted({*pending_notice_ids, *recent_notice_ids}))
    return {
        "id": thread.id,
        "title": thread.title,
        "routine": thread.routine,
        "scope": thread.scope,
        "mark": serialize_taint(thread.taint),
        "created": thread.created_at,
        "surface": thread.surface,
        "entries": _sort_entries([entry for entry in entries if entry["kind"] not in _TIMELINE_ONLY_KINDS]),
        "earlier": bool(start_time),
        "plan": await _read_plan(db, thread_id),
        "runs": [{"id": run["id"], "state": run["state"], "trigger": run["trigger"]} for run in visible_runs],
    }


async def _read_plan(db: Sql, thread_id: int) -> PlanJson | None:
    plan = await plans.find_plan(db, thread_id)
    return await _defang_record(db, thread_id, plans.serialize_plan(plan)) if plan else None


async def _defang_record[Record](db: Sql, thread_id: int, record: Record) -> Record:
    """Return `record`, which is JSON data, with the composed links in its strings made inert."""
    strings: list[str] = []

    def collect_string(text: str) -> str:
        strings.append(text)
        return text

    redact_json(record, collect_string)
    live_links = await source_links.list_live_links(db, thread_id, "\n".join(strings))
    if live_links is None:
        return record
    defanged: Record = redact_json(record, lambda text: urls.defang_links(text, live_links))
    return defanged


def _sort_entries(entries: list[TimelineEntry]) -> list[TimelineEntry]:
    return sorted(entries, key=lambda entry: entry["time"])


async def _build_notice_entries(db: Sql, notice_ids: list[int]) -> list[NoticeEntry]:
    """Return the entries of the notices, except those that hold a run's answer, which its end entry shows."""
    loaded_notices = [await notices.get_notice(db, notice_id) for notice_id in notice_ids]
    deferral_rows = await db.fetch_all(
        "SELECT * FROM holds WHERE notice IN (SELECT value FROM json_each(?))", json.dumps(notice_ids)
    )
    deferral_reasons = {row["notice"]: row["reason"] for row in deferral_rows}
    return [
        {
            "kind": "notice",
            "key": f"notice {notice.id}",
            "time": notice.created_at,
            "notice": notices.serialize_notice(notice),
            "held": deferral_reasons.get(notice.id),
        }
        for notice in loaded_notices
        if not notice.details.is_answer
    ]


async def _build_run_entries(db: Sql, run: DetailedRunRow) -> list[TimelineEntry]:
    wake_rows = await db.fetch_all(
        f"""SELECT 'wake ' || id AS key, iif(trigger = '{runs.OWNER_TRIGGER}', 'owner', 'wake') AS kind,
                   created AS time, trigger,
                   iif(trigger = '{runs.OWNER_TRIGGER}', substr(text, 1, {MAX_MESSAGE_LENGTH}), summary) AS text,
                   run
            FROM wakes WHERE run = ? ORDER BY trigger != '{runs.OWNER_TRIGGER}', id LIMIT {MAX_WAKES_PER_RUN}""",
        run["id"],
    )
    step_entries = list(_iterate_step_entries(await steps.list_run_steps(db, run["id"]), run))
    entries: list[TimelineEntry] = [cast("WakeEntry", dict(row)) for row in wake_rows]
    entries += await _defang_record(db, run["thread"], step_entries)
    is_steering_run = run["parent"] and not run["call"]
    if run["state"] in ("done", "failed", "cancelled") and not is_steering_run:
        end_entry: EndEntry = {
            "kind": "end",
            "key": f"end {run['id']}",
            "time": run["changed"],
            "state": run["state"],
            "outcome": run["outcome"],
            "text": run["answer"] or "",
            "run": run["id"],
        }
        entries.append(end_entry)
    return entries


def _iterate_step_entries(run_steps: list[Step], run: DetailedRunRow) -> Iterator[TimelineEntry]:
    steps_by_call: dict[str | None, list[Step]] = {}
    for step in run_steps:
        steps_by_call.setdefault(step.call_key, []).append(step)
    nested_call_counter = count()
    for step in run_steps:
        header: RunEntry = {"key": f"step {step.id}", "time": step.created_at, "run": run["id"]}
        if isinstance(step, PromptStep) and step.recalled_ids:
            memories = [truncate_line(text, 300) for text in step.recalled_texts]
            yield RecallEntry(**header, kind="recalled", memories=memories, count=len(step.recalled_ids))
        elif note := _format_note(step):
            yield TextEntry(**header, kind="note", text=note)
        elif (
            isinstance(step, ResultStep)
            and not step.is_tool_call_result
            and next(nested_call_counter) < MAX_NESTED_CALLS
        ):
            # The arguments of a call by a workflow or a script are not stored.
            yield _build_call_entry(header, step.tool, {}, steps_by_call[step.call_key], run["state"])
        elif isinstance(step, ResponseStep):
            yield ModelEntry(
                **header,
                kind="model",
                name=step.model_name,
                input=step.input_tokens,
                output=step.output_tokens,
                seconds=step.created_at - step.requested_at,
            )
            tool_calls = step.tool_calls
            text = "".join(step.texts).strip()
            if tool_calls and text:
                yield TextEntry(key=f"words {step.id}", time=step.created_at, run=run["id"], kind="words", text=text)
            for call in tool_calls:
                call_header: RunEntry = {**header, "key": f"call {call.key}"}
                call_steps = steps_by_call.get(call.key, [])
                yield _build_call_entry(
                    call_header, call.name, _parse_arguments(call.arguments), call_steps, run["state"]
                )


def _format_note(step: Step) -> str | None:
    """Return the text of the "note" entry for `step`, or None if it has no such entry."""
    if isinstance(step, PromptStep) and step.violations:
        return f"Sent back: {' '.join(step.violations)}"
    if isinstance(step, CompactionStep):
        return "Made room in the window."
    if isinstance(step, _RUN_DECISION_TYPES):
        labels = get_decision_labels(step)
        return truncate_line(f"{labels.operation.capitalize()}: {labels.verdict}. {labels.reason}", 300)
    return None


def _build_call_entry(
    header: RunEntry, name: str, arguments: dict[str, Any], call_steps: list[Step], run_state: RunState
) -> CallEntry:
    if name == "execute_operation":
        name = str(arguments.get("id", name))
        arguments = _parse_arguments(arguments.get("args"))
    decisions: list[DecisionJson] = [
        {"verdict": labels.verdict, "rule": labels.rule, "reason": labels.reason}
        for labels in map(get_decision_labels, filter_steps(call_steps, DecisionStep))
        if labels.operation != "execute_operation"
    ]
    result = next(iter(filter_steps(call_steps, ResultStep)), None)
    return {
        **header,
        "kind": "call",
        "operation": truncate_line(name, 60),
        "about": truncate_line(", ".join(str(value) for value in arguments.values()), 200),
        "status": result.status if result else _STATUS_WITHOUT_RESULT.get(run_state, "cancelled"),
        "ended": result.created_at if result else None,
        "receipt": truncate_line(result.receipt, 300) if result else "",
        "result": truncate_line(result.text, 300) if result else "",
        "decisions": decisions,
    }


def _parse_arguments(raw_arguments: object) -> dict[str, Any]:
    """Return a model's tool arguments, an object or JSON text, as a dict. Anything else gives an empty dict."""
    if isinstance(raw_arguments, str):
        with suppress(ValueError, RecursionError):
            raw_arguments = json.loads(raw_arguments)
    return raw_arguments if isinstance(raw_arguments, dict) else {}


async def list_wake_outcomes(db: Sql, trigger: str, payload_key: str, value: str) -> list[WakeOutcome]:
    """Return the outcomes of the last 10 wakes of `trigger` whose stored payload has `value` at `payload_key`.

    `trigger` and `payload_key` must be constants: they are written into the SQL so that it matches a partial index.
    """
    rows = await db.fetch_all(
        f"""SELECT w.summary, w.created, t.routine, w.run, r.state, r.outcome, v.category, v.reason, v.held,
                coalesce(v.notice, (SELECT min(id) FROM notices WHERE thread = w.thread)) AS notice
            FROM wakes w JOIN threads t ON t.id = w.thread LEFT JOIN runs r ON r.id = w.run
            LEFT JOIN verdicts v ON v.wake = w.id
            WHERE w.trigger = '{trigger}' AND json_extract(w.facts, '$.{payload_key}') = ?
            ORDER BY w.id DESC LIMIT 10""",
        value,
    )
    return [cast("WakeOutcome", dict(row)) for row in reversed(rows)]


async def build_notice_timeline(db: Sql, notice: notices.Notice) -> list[NoticeCauseEntry | NoticeEntry]:
    """Return the timeline of a `notice` that no run added: up to 5 wakes of its thread, then the notice itself."""
    wake_rows = await db.fetch_all(
        """SELECT 'wake' AS kind, created AS time, summary AS text FROM wakes WHERE thread = ? AND trigger != 'owner'
           ORDER BY id LIMIT 5""",
        notice.thread_id,
    )
    causes = [cast("NoticeCauseEntry", dict(row)) for row in wake_rows]
    return [*causes, *await _build_notice_entries(db, [notice.id])]
