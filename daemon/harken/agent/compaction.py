"""Keep a thread within the context window. Compaction is rare and large, so that a provider's cache stays valid.

A large result is written to a file when it arrives. Above TRIGGER_RATIO the stages run cheapest first: previous runs
are omitted, then old results become placeholders, and only then is a summary requested. A compaction appends a
CompactionStep, and no step is changed or deleted.
"""

import asyncio
import os
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from pydantic import BaseModel, Field

from harken.agent.messages import Exchange, count_bytes
from harken.agent.pinned_context import build_pinned_context
from harken.agent.prompt_templates import read_prompt
from harken.agent.transcript import Transcript
from harken.common.errors import HarkenError
from harken.models.model import InvalidReplyError, Model, ModelUnavailableError
from harken.models.usage import CHARACTERS_PER_TOKEN
from harken.operations import path_policy
from harken.operations.builtin.plans import PLAN_APPROVED_MESSAGE
from harken.operations.operation import Context, Result
from harken.store.step_types import (
    CompactionStep,
    Position,
    PromptStep,
    ResultCode,
    SummaryFailureStep,
    ToolCall,
)

# Fractions of the capacity, which is the window minus the instructions, the tools and the answer.
TRIGGER_RATIO = 0.85  # Compaction starts above this.
TARGET_RATIO = 0.55  # No further stage runs below this.
RECENT_RATIO = 0.1  # The newest exchanges up to this size stay complete. The last exchange always does.
MIN_SUMMARIZED_RATIO = 0.3  # Less is summarized only if the transcript is still above TRIGGER_RATIO.
MAX_RESULT_RATIO = 0.4  # For one result.
MAX_SUMMARY_RATIO = 0.08
ANSWER_TOKENS = 1024


class _Summary(BaseModel):
    summary: str = Field(min_length=20)


def compute_capacity(context: Context, fixed_bytes: int = 0) -> int:
    """Return the bytes of the window that are available to the transcript.

    `fixed_bytes` is the size of the instructions and the tools. The result is at least one byte per window token.
    """
    window = context.config.model.window_tokens
    return max((window - min(ANSWER_TOKENS, window // 8)) * CHARACTERS_PER_TOKEN - fixed_bytes, window)


async def offload_large_result(context: Context, call: ToolCall, result: Result) -> Result:
    """Return `result` unchanged if it is small. Otherwise save its text and return only its start and end.

    The file is results/KEY.txt in the work directory. If it cannot be written, the returned text says so.
    """
    max_bytes = min(2 * context.page_size, int(MAX_RESULT_RATIO * compute_capacity(context)))
    if count_bytes(result.text) <= max_bytes:
        return result
    path = context.work_directory / "results" / f"{call.key}.txt"
    content = result.text.encode()

    def write_result_file() -> None:
        path_policy.check_work_capacity(context, len(content))
        real_path = Path(os.path.realpath(context.work_directory), "results", path.name)
        with path_policy.open_parent_directory(real_path, create=True) as directory_fd:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(path.name, flags, 0o600, dir_fd=directory_fd), "wb") as file:
                file.write(content)

    try:
        await asyncio.to_thread(write_result_file)
        location_note = f"All of it is in the file results/{path.name}."
    except HarkenError, OSError:
        location_note = "The rest could not be kept."
    prefix = content[: max_bytes * 6 // 10].decode(errors="ignore")
    suffix = content[-max_bytes // 10 :].decode(errors="ignore")
    text = f"{prefix}\n[Partial: {len(result.text):,} characters in all. {location_note}]\n{suffix}"
    return replace(result, text=text)


async def compact_transcript(context: Context, transcript: Transcript, model: Model, capacity_bytes: int) -> None:
    """Store a smaller view of `transcript` if it is near `capacity_bytes`, or if a plan was just approved.

    The last stage requests a summary from `model`. The transcript can still exceed `capacity_bytes` afterwards.
    """
    used_bytes = transcript.count_bytes()  # This also refreshes the view and the visible exchanges.
    view = transcript.view
    exchanges = transcript.visible_exchanges
    last_results = [result for exchange in exchanges[-1:] for result in exchange.results if result]
    if any(result.code is ResultCode.PLAN_APPROVED and result.taint is None for result in last_results):
        cut = exchanges[-1].position  # An approved plan is executed in a clean context.
        pinned_text = await build_pinned_context(context, cut, "", capacity_bytes)
        pinned_text = f"{pinned_text}\n\n{PLAN_APPROVED_MESSAGE}"
        await transcript.set_view(CompactionStep(omitted_until=cut, pinned_text=pinned_text))
        return
    trigger_bytes = capacity_bytes if view.has_summary_failed else TRIGGER_RATIO * capacity_bytes
    if used_bytes <= trigger_bytes:
        return

    async def omit_exchanges(view: CompactionStep, cut: Position, summary: str) -> CompactionStep:
        pinned_text = await build_pinned_context(context, cut, summary, capacity_bytes)
        return replace(view, omitted_until=cut, summary=summary, pinned_text=pinned_text)

    def count_view_bytes(view: CompactionStep) -> int:
        visible_exchanges = (exchange for exchange in exchanges if exchange.position > view.omitted_until)
        return count_bytes(view.pinned_text) + sum(exchange.count_bytes(view) for exchange in visible_exchanges)

    def find_last_old_position(view: CompactionStep) -> Position:
        boundary = _find_oldest_recent_exchange(exchanges, view, RECENT_RATIO * capacity_bytes)
        return _find_position_before(exchanges, boundary)

    # Stage 1: omit whole runs, except the previous one and those with recent exchanges.
    run_id = context.journal.run.id
    earlier_run_ids = [exchange.step.run_id for exchange in exchanges if exchange.step.run_id < run_id]
    oldest_recent = _find_oldest_recent_exchange(exchanges, view, 2 * RECENT_RATIO * capacity_bytes)
    first_retained_run_id = min(max(earlier_run_ids, default=run_id), oldest_recent.step.run_id)
    archived_exchanges = [exchange for exchange in exchanges if exchange.step.run_id < first_retained_run_id]
    if archived_exchanges:
        end_of_run = (archived_exchanges[-1].step.run_id, 1 << 62)
        view = await omit_exchanges(view, end_of_run, view.summary)

    # Stage 2: replace old results with placeholders.
    if count_view_bytes(view) > TARGET_RATIO * capacity_bytes:
        view = replace(view, cleared_until=max(view.cleared_until, find_last_old_position(view)))

    # Stage 3: replace old exchanges with a summary.
    if count_view_bytes(view) > TARGET_RATIO * capacity_bytes:
        cut = find_last_old_position(view)
        old_exchanges = [exchange for exchange in exchanges if view.omitted_until < exchange.position <= cut]
        old_bytes = sum(exchange.count_bytes(view) for exchange in old_exchanges)
        is_above_trigger = count_view_bytes(view) > TRIGGER_RATIO * capacity_bytes
        if old_exchanges and (is_above_trigger or old_bytes > MIN_SUMMARIZED_RATIO * capacity_bytes):
            summary = await _summarize_exchanges(context, model, view, old_exchanges, capacity_bytes)
            # Without a summary, exchanges are omitted only if the request would not fit otherwise.
            if summary or count_view_bytes(view) > capacity_bytes:
                view = await omit_exchanges(view, cut, summary or view.summary)
            view = replace(view, has_summary_failed=not summary)

    if count_view_bytes(view) > capacity_bytes:  # The results of one response's calls can exceed the capacity.
        view = replace(view, cleared_until=exchanges[-1].position)
    if view != transcript.view:
        await transcript.set_view(view)


def _find_oldest_recent_exchange(exchanges: list[Exchange], view: CompactionStep, capacity_bytes: float) -> Exchange:
    """Return the first exchange of the longest suffix that fits in `capacity_bytes`, or else the last exchange."""
    totals = accumulate(exchange.count_bytes(view) for exchange in reversed(exchanges))
    return exchanges[-max(1, sum(total <= capacity_bytes for total in totals))]


def _find_position_before(exchanges: list[Exchange], boundary: Exchange) -> Position:
    return max((exchange.position for exchange in exchanges if exchange.position < boundary.position), default=(0, 0))


async def _summarize_exchanges(
    context: Context, model: Model, view: CompactionStep, exchanges: list[Exchange], capacity_bytes: int
) -> str:
    """Return a summary of `view.summary` and `exchanges`. If the request fails, record that and return ""."""
    texts = [text for exchange in exchanges for text in _format_exchange(exchange)]
    max_text_bytes = max(60, capacity_bytes // 2 // len(texts))
    excerpts = [text.encode()[:max_text_bytes].decode(errors="ignore") for text in texts]
    history = "\n".join(excerpts)[-capacity_bytes // 2 :]
    max_characters = min(int(MAX_SUMMARY_RATIO * capacity_bytes), 6000)
    previous_summary = view.summary or "(none)"
    question = read_prompt("summary").format(words=max_characters // 7, notes=previous_summary, happened=history)
    try:
        answer = await model.request_structured_answer(question, _Summary, context.usage.record)
    except (InvalidReplyError, ModelUnavailableError) as error:
        context.journal.defer_step(SummaryFailureStep(cause=error.cause))
        return ""
    return answer.summary.strip()[:max_characters]


def _format_exchange(exchange: Exchange) -> list[str]:
    step = exchange.step
    if isinstance(step, PromptStep):
        return [f"Message: {step.text}"]
    texts = [f"Assistant: {step.text}"] if step.text else []
    for call, result in zip(step.tool_calls, exchange.results, strict=True):
        texts.append(f"Call: {call.name} {call.arguments}")
        if result:
            texts.append(f"Result (step {result.id}, {result.status}): {result.text}")
    return texts
