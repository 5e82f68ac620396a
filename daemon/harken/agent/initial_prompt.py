"""The first message of a run. It holds the time, memories and suggestions, so that the cached prefix never changes."""

import asyncio
import os
import time
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from harken.agent import skill_calls
from harken.agent.policy import ModelPolicy
from harken.agent.prompt_templates import fence_untrusted, read_prompt
from harken.agent.prompt_versions import collect_versions
from harken.agent.retrieval import recall_memories
from harken.agent.suggestions import build_suggestions
from harken.common import urls
from harken.common.schedule import format_timestamp
from harken.common.text import format_count, sanitize_text
from harken.operations.builtin.plans import is_plan_approval_pending
from harken.operations.operation import Context
from harken.operations.skill_loader import format_operation_definitions
from harken.store import notices, plans, runs
from harken.store.step_types import PromptStep
from harken.store.wake_types import MailPayload, OwnerPayload
from harken.store.wakes import Wake

MAX_CLOCK_AGE_SECONDS = 900
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


async def build_initial_prompt(context: Context, policy: ModelPolicy, native_tool_names: Collection[str]) -> PromptStep:
    """Return the run's first step, not yet stored. The operations in `native_tool_names` are not suggested."""
    run = context.journal.run
    if context.parent:
        task = query = context.wakes[-1].text
    elif run.is_background and context.routine and context.wakes[-1].trigger != runs.SLOW_CALL_TRIGGER:
        task = await _format_routine_task(context, policy)
        query = " ".join([context.routine.description, *(wake.summary for wake in context.wakes[:3])])
    else:
        task = await _format_request(context, policy)
        query = context.wakes[-1].text
    (memory_entries, memory_ids), suggestions = await asyncio.gather(
        recall_memories(context, query), build_suggestions(context, query, native_tool_names)
    )
    memory_lines = [f"- {entry}" for entry in memory_entries]
    preamble_sections = [
        _format_clock(context.config.timezone),
        _format_section("What you remember:", memory_lines),
        suggestions,
        _describe_routine_operations(context, native_tool_names),
    ]
    preamble = "\n\n".join(filter(None, preamble_sections))
    attachment_text, image_paths = describe_attachments(context, context.wakes[-1])
    request = (f"\n\n{task}" if task else "") + attachment_text
    if is_plan_approval_pending(context):
        plan_section = read_prompt("plan-first")
        goal = sanitize_text(f"{preamble}\n\n{request}")
    else:
        plan_section = await _format_open_plan(context)
        goal = ""
    text = "\n\n".join(filter(None, [preamble, plan_section])) + request
    return PromptStep(
        text=sanitize_text(text),
        goal=goal,
        image_paths=image_paths,
        versions=collect_versions(context),
        recalled_ids=tuple(memory_ids),
        recalled_texts=tuple(memory_entries) if memory_ids else (),
        recalled_links=tuple(sorted(urls.find_link_keys("\n".join(memory_lines)))),
    )


def describe_attachments(context: Context, message: Wake) -> tuple[str, tuple[str, ...]]:
    """Return a text that lists the files attached to `message`, and the paths of the images among them.

    For a model without image support, no paths are returned and the text says that it cannot see them.
    """
    paths = message.payload.attached_paths if isinstance(message.payload, OwnerPayload) else ()
    image_paths = tuple(path for path in paths if path.lower().endswith(IMAGE_SUFFIXES))
    text = "".join(f"\nAttached: {os.path.relpath(path, context.work_directory)}" for path in paths)
    if image_paths and not context.profile.supports_images:
        return f"{text}\nYou cannot see pictures. Say so.", ()
    return text, image_paths


def _describe_routine_operations(context: Context, native_tool_names: Collection[str]) -> str:
    """Return the definitions of the non-native operations that the routine names. A small model gets none."""
    routine = None if context.profile.is_small else skill_calls.get_running_routine(context)
    return format_operation_definitions(context, routine, routine.body, native_tool_names) if routine else ""


async def _format_open_plan(context: Context) -> str:
    """Return the section with the thread's unfinished plan, or "" if it has none."""
    if not context.journal.previous_steps:
        return ""
    plan = await plans.find_plan(context.journal.db, context.journal.run.thread_id)
    if not (plan and any(task.is_open for task in plan.tasks)):
        return ""
    return "Your plan so far:\n" + (fence_untrusted(str(plan)) if context.journal.taint else str(plan))


def build_clock_prompt(context: Context) -> PromptStep | None:
    """Return a prompt with the current time, or None if the last prompt is newer than MAX_CLOCK_AGE_SECONDS."""
    last_prompt_at = next(step.created_at for step in reversed(context.journal.steps) if isinstance(step, PromptStep))
    if abs(time.time() - last_prompt_at) < MAX_CLOCK_AGE_SECONDS:
        return None
    return PromptStep(text=f"{_format_clock(context.config.timezone)} This is the time now. Go on with the task.")


def _format_clock(timezone: str) -> str:
    return f"[{datetime.now(ZoneInfo(timezone)):%A %Y-%m-%d %H:%M} ({timezone})]"


def _format_section(heading: str, lines: list[str]) -> str:
    return "\n".join([heading, *lines]) if lines else ""


async def _format_routine_task(context: Context, policy: ModelPolicy) -> str:
    assert context.routine
    previous_run = await runs.find_previous_run(context.journal.db, context.journal.run)
    previous_outcome = ""
    if previous_run:
        # Only the outcome is included, because a run's answer or a provider's error may repeat untrusted text.
        ended_at = format_timestamp(previous_run.changed_at, context.config.timezone)
        previous_outcome = f" Its last run ({ended_at}) ended: {previous_run.outcome}."
    body = context.routine.body or context.routine.description
    template = (
        read_prompt("routine-answer") if skill_calls.is_answer_used(context) else policy.select_routine_template()
    )
    if policy.is_wake_read_by_call(context):
        wake_text = fence_untrusted(context.wakes[0].summary)
    else:
        wake_text = _format_wakes(context, context.wakes)
    return template.format(name=context.routine.name, last=previous_outcome, events=wake_text, body=body)


async def _format_request(context: Context, policy: ModelPolicy) -> str:
    """Return the owner's message after the wakes and the notice that it replies to, or a slow call's report."""
    *previous_wakes, message = context.wakes
    if message.trigger == runs.SLOW_CALL_TRIGGER:
        return f"What happened:\n{_format_wakes(context, context.wakes)}"
    sections = []
    if previous_wakes:
        sections.append(f"What happened:\n{_format_wakes(context, previous_wakes)}")
    if message.notice_id is not None:
        notice = await notices.get_notice(context.journal.db, message.notice_id)
        notice_text = notice.body if notice.body.startswith(notice.title) else f"{notice.title}\n{notice.body}"
        notice_text = notice_text[: context.page_size]
        if notice.taint:
            notice_text = fence_untrusted(notice_text)
        sections.append(policy.format_notice(context, notice, notice_text))
    return "\n".join([*filter(None, sections), message.text])


def _format_wakes(context: Context, wakes: list[Wake]) -> str:
    """Return the text of `wakes`. One that is too long is truncated, with a reference to `read_wake`."""
    if len(wakes) > 1 and all(wake.trigger == "timer" for wake in wakes):
        return f"{wakes[-1].text} Late: {format_count(len(wakes) - 1, 'earlier time')} went by while this run waited."
    max_characters = context.page_size * (1 if len(wakes) == 1 else 2) // len(wakes)
    texts = []
    for wake in wakes:
        if isinstance(wake.payload, MailPayload) and len(wakes) > 1:
            wake = replace(wake, summary=f"[mail id {wake.id}] {wake.summary}", text=f"[mail id {wake.id}] {wake.text}")
        if len(wake.text) <= max_characters or wake.text == wake.summary:
            texts.append(wake.text)
        else:
            full_text = wake.text if max_characters > 600 else f"{wake.summary}\n{wake.content}"
            texts.append(f"{full_text[:max_characters]}… [the rest: read_wake id={wake.id}]")
    separator = "\n\n" if any("\n" in text for text in texts) else "\n"
    text = separator.join(texts)
    heading = f"{len(wakes)} events came together:\n" if len(wakes) > 1 else ""
    return heading + (fence_untrusted(text) if any(wake.is_untrusted for wake in wakes) else text)
