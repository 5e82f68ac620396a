"""Synthetic steps and call repairs for a small model, which is slow and often writes text where a call is needed.

They look up what the owner asks about, answer directly from conclusive results, add calls that the model only
announced, and correct calls that contradict the request. All calls pass the gate. The patterns are English, so a
request in another language gets none of this.
"""

import os
import re
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from harken.agent.messages import build_synthetic_response
from harken.agent.small_model import extraction, follow_ups, item_selection, lookup_intents, source_intents
from harken.agent.small_model.prompt_templates import read_prompt
from harken.agent.transcript import Transcript
from harken.common.errors import HarkenError
from harken.models.model import Model
from harken.operations import path_policy
from harken.operations.operation import Context
from harken.store.result_details import FileMatch
from harken.store.runs import OWNER_TRIGGER
from harken.store.step_types import PromptStep, ResponseStep, ResultCode, ResultStep, filter_steps
from harken_memory.fts_tokenizer import extract_keywords, split_words

MAX_LOOKUP_CALLS = 3

ResponsePart = TextPart | ToolCallPart
MessageStep = PromptStep | ResponseStep

_NO_ACCESS = re.compile(r"(?i)^I (?:do not|don['’]t|cannot|can['’]t) (?:have )?access")
# The operations with effects that a synthetic response may call.
_SYNTHETIC_EFFECT_OPERATIONS = (
    "schedule",
    "create_routine",
    "add_event",
    "flag_mail",
    "move_mail",
    "reply_mail",
    "draft_reply",
)
_COMPOUND_REQUEST = re.compile(
    r"(?i)\b(?:and|then|also|plus)\b|[.;?!]\s+\S|\n|^(?!(?:can|could|would|will) you|please).*\?$"
)
_REFERS_BACK = re.compile(
    r"(?i)\b(?:before|earlier|in advance)(?: to\b|\W*$)|\b(?:put|add) (?:it|that|this) (?:in|to|on)"
)
# A task for Harken, which needs a routine. A task for the owner needs a reminder.
_ASSISTANT_TASK = r"(?:sum up|summari[sz]e|(?:tell|send|give|show) me(?! (?:to|if|when)\b))\b"
_ROUTINE = re.compile(rf"(?i)(?P<when>(?:every|each) [\w: ]+), (?:please )?(?P<task>{_ASSISTANT_TASK}.*)")
_RECURRENCE = re.compile(
    r"(?i)\b(?:every\w*|each|\w+ly|\w+days|(?:weekend|morning|evening|night)s|(?:once|twice) an?)\b"
)


def _get_owner_request(context: Context) -> str | None:
    message = context.wakes[-1]
    is_from_owner = message.trigger == OWNER_TRIGGER and not context.parent
    return message.text.strip() if is_from_owner else None


async def plan_response(context: Context, transcript: Transcript, model: Model) -> ModelResponse | None:
    """Return a synthetic response as the next step of an owner's request, or None to leave that step to the loop."""
    request = _get_owner_request(context)
    if request is None:
        return None
    message_steps = [step for step in context.journal.steps if isinstance(step, MessageStep)]
    if len(message_steps) == 1:
        return await _plan_first_response(context, model, request)
    last_step = message_steps[-1]
    if isinstance(last_step, PromptStep) or any(isinstance(step, PromptStep) for step in message_steps[1:]):
        return None  # The owner has sent a steering message, or the review has rejected an answer.
    if results := context.journal.list_results(last_step):
        if all(result.status == "ok" and result.receipt for result in results):
            return _plan_after_receipts(request, message_steps)
        part = await _plan_after_results(context, model, request, message_steps, results)
        return build_synthetic_response(part) if part else None
    answer = transcript.get_final_text()
    if _is_synthetic(last_step) or not answer:
        return None
    return await _plan_after_answer(context, model, request, answer, is_first_response=len(message_steps) == 2)


async def _plan_first_response(context: Context, model: Model, request: str) -> ModelResponse | None:
    """Return the calls or the answer that `request` implies before the model has read the thread, or None."""
    if not (context.config.calendar or context.config.mcp) and lookup_intents.is_calendar_question(request):
        text = "I cannot tell: no calendar is set up. Add [calendar.NAME] to config.toml."
        return build_synthetic_response(TextPart(text))
    if routine_match := _ROUTINE.fullmatch(request):
        return build_synthetic_response(ToolCallPart("create_routine", routine_match.groupdict()))
    if calls := lookup_intents.build_lookup_calls(context, request):
        return build_synthetic_response(*calls[:MAX_LOOKUP_CALLS])
    if calls := source_intents.build_summary_reads(context, request):
        return build_synthetic_response(*calls)
    if part := await follow_ups.plan_follow_up(context, model, request):
        return build_synthetic_response(part)
    # The model reads previous turns slowly, and still fails to resolve a reference to them.
    if context.journal.previous_steps and _REFERS_BACK.search(request):
        calls = await extraction.extract_scheduling_calls(context, model, request, "")
    return build_synthetic_response(*calls) if calls else None


async def _plan_after_answer(
    context: Context, model: Model, request: str, answer: str, *, is_first_response: bool
) -> ModelResponse | None:
    """Return the calls that the model omitted or a replacement for its `answer`, or None to accept `answer`."""
    calls = extraction.build_remember_calls(context, request, answer)
    calls += await extraction.extract_scheduling_calls(context, model, request, answer)
    if calls:
        return build_synthetic_response(*calls)
    if extraction.is_time_missing(context, request, answer):
        return build_synthetic_response(TextPart("Nothing is set yet. For which day and time?"))
    if is_first_response and (part := await follow_ups.replace_repeated_answer(context, model, request, answer)):
        return build_synthetic_response(part)
    if _NO_ACCESS.search(answer) and (evidence := extraction.collect_evidence(context)):
        part = await follow_ups.answer_from_evidence(context, model, request, evidence)
        return build_synthetic_response(part) if part else None
    calls = extraction.build_search_calls(context, request, answer)
    return build_synthetic_response(*calls) if calls else None


def _is_synthetic(step: MessageStep) -> bool:
    return isinstance(step, ResponseStep) and step.is_synthetic


def _get_final_text(step: MessageStep) -> str:
    return step.text if isinstance(step, ResponseStep) and not step.tool_calls else ""


def _plan_after_receipts(request: str, message_steps: list[MessageStep]) -> ModelResponse | None:
    """Return the final answer after calls that all have receipts, or None if `request` may need more work."""
    if _is_synthetic(message_steps[-1]):
        # The model's answer before the added call is reused, unless it was about that call.
        answer = _get_final_text(message_steps[-2])
        is_reusable = (
            answer
            and not extraction.is_request_echo(request, answer)
            and not re.search("(?i)remind|remember|calendar", answer)
        )
        return build_synthetic_response(TextPart(answer if is_reusable else "Done."))
    if len(message_steps) > 2 or _COMPOUND_REQUEST.search(request):
        return None
    return build_synthetic_response(TextPart("Done."))


async def _plan_after_results(
    context: Context, model: Model, request: str, message_steps: list[MessageStep], results: list[ResultStep]
) -> ResponsePart | None:
    """Return the answer or the call that follows from the last response's `results`, or None to ask the model."""
    last_step = message_steps[-1]
    previous_step = message_steps[-2]
    last_result = results[-1]
    is_synthetic = _is_synthetic(last_step)
    if all(result.code is ResultCode.OWNER_DENIED for result in results):
        return TextPart("All right, that was not done.")
    previous_answer = _get_final_text(previous_step)
    if is_synthetic and (previous_answer or last_result.tool in _SYNTHETIC_EFFECT_OPERATIONS):
        return _plan_after_missing_calls(results, previous_answer)
    if any(result.status != "ok" for result in results):
        return None
    is_initial_lookup = is_synthetic and isinstance(previous_step, PromptStep)
    if is_initial_lookup and (part := await _plan_after_lookup(context, model, request, last_result)):
        return part
    mail_ids = lookup_intents.list_mail_ids(last_result) if context.config.mail else []
    if mail_ids and lookup_intents.is_question(request) and extraction.has_no_call(context, "read_mail"):
        return ToolCallPart("read_mail", {"id": mail_ids[0]})
    is_added_read = is_synthetic and isinstance(previous_step, ResponseStep) and last_result.tool.startswith("read_")
    if is_added_read or _has_same_calls(last_step, previous_step):
        evidence = last_result.text[: extraction.MAX_EVIDENCE_CHARACTERS]
        return await follow_ups.answer_from_evidence(context, model, request, evidence)
    return None


def _plan_after_missing_calls(results: list[ResultStep], answer: str) -> ResponsePart:
    """Report a failed effect, which the model would not admit. After a search, read its match or repeat `answer`."""
    if not results[0].tool.startswith("search_"):
        failure_texts = [result.text for result in results if not result.receipt]
        return TextPart(" ".join(["That did not work.", *failure_texts]))
    if isinstance(results[0].details, FileMatch):
        return ToolCallPart("read_file", {"path": results[0].details.path})
    if mail_ids := lookup_intents.list_mail_ids(results[-1]):
        return ToolCallPart("read_mail", {"id": mail_ids[0]})
    return TextPart(answer)


async def _plan_after_lookup(context: Context, model: Model, request: str, result: ResultStep) -> ResponsePart | None:
    """Return the listing in `result`, or the call that `request` asks for on one of its items, or None."""
    if lookup_intents.is_listing_request(request):
        return TextPart(lookup_intents.format_listing(result))
    if result.tool == "list_reminders":
        return item_selection.plan_reminder_cancellation(request, result)
    if result.tool == "list_events" and (change := lookup_intents.parse_event_change(request)):
        return item_selection.plan_event_change(*change, result)
    mail_ids = lookup_intents.list_mail_ids(result)
    if mail_ids and (reply_match := lookup_intents.REPLY_REQUEST.search(request)):
        is_draft = bool(reply_match["draft"])
        return await follow_ups.build_reply_call(context, model, request, mail_ids[0], is_draft=is_draft)
    return None


def _has_same_calls(step: MessageStep, previous_step: MessageStep) -> bool:
    call_lists = [
        [(call.name, call.arguments) for call in response.tool_calls]
        for response in filter_steps((step, previous_step), ResponseStep)
    ]
    return len(call_lists) == 2 and call_lists[0] == call_lists[1]


def repair_response(context: Context, response: ModelResponse) -> ModelResponse:
    """Return `response`, with its only call corrected if it contradicts the owner's request in a known way.

    A `write_file` that should append becomes `edit_file`, and a `schedule` of a task for Harken becomes
    `create_routine`. A `schedule` with an unrequested recurrence or a copied example is replaced with a text.
    """
    request = _get_owner_request(context)
    if not request or len(response.tool_calls) != 1:
        return response
    (call,) = response.tool_calls
    arguments = call.args_as_dict()
    if (
        call.tool_name == "write_file"
        and lookup_intents.APPEND_REQUEST.search(request)
        and _is_existing_path(context, arguments.get("path"))
    ):
        edit_arguments = {"path": arguments["path"], "old": "", "new": arguments.get("content")}
        return replace(response, parts=[replace(call, tool_name="edit_file", args=edit_arguments)])
    if call.tool_name != "schedule":
        return response
    text = str(arguments.get("text"))
    requests_reminder = extraction.REMINDER_REQUEST.search(request)
    if requests_reminder and not _RECURRENCE.search(request) and _RECURRENCE.search(str(arguments.get("when"))):
        return replace(response, parts=[TextPart("I could not tell the time of that reminder.")])
    if re.match(f"(?i){_ASSISTANT_TASK}", text) and not requests_reminder:
        routine_arguments = {"when": arguments.get("when"), "task": arguments["text"]}
        return replace(response, parts=[replace(call, tool_name="create_routine", args=routine_arguments)])
    if _is_copied_example(context, text):
        return replace(response, parts=[TextPart("Nothing is set yet. What should I remind you of?")])
    return response


def _is_copied_example(context: Context, text: str) -> bool:
    """Return whether a reminder's `text` is an example in the instructions and shares no keyword with the thread."""
    if f'"text": "{text}"' not in read_prompt("instructions-small"):
        return False
    steps = (*context.journal.previous_steps, *context.journal.steps)
    thread_text = " ".join(step.text for step in steps if isinstance(step, PromptStep | ResultStep))
    return set(extract_keywords(text)).isdisjoint(split_words(thread_text))


def _is_existing_path(context: Context, path: object) -> bool:
    try:
        return isinstance(path, str) and os.path.exists(path_policy.resolve_existing_path(context, path))
    except HarkenError:
        return False
