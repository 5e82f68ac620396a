"""Build the calls that a small model omitted, although it announced them or the request asked for them."""

import re

from pydantic import BaseModel
from pydantic_ai.messages import ToolCallPart

from harken.agent.small_model import lookup_intents
from harken.agent.small_model.prompt_templates import read_prompt, read_prompt_prefix
from harken.models.model import InvalidReplyError, Model
from harken.operations.operation import Context
from harken.store.step_types import PromptStep, ResponseStep, ResultStep, filter_steps
from harken_memory.fts_tokenizer import extract_keywords

MAX_EVIDENCE_CHARACTERS = 1500  # The limit for result text in a side call's question.
_SCHEDULING_OPERATIONS = ("schedule", "create_routine", "expect", "ask_human")

REMINDER_REQUEST = re.compile(r"(?i)\b(?:(?:remind|nudge|ping) me\b(?! wh| how)|set (?:\w+ ){1,2}reminder)")
_LEAD_TIME = re.compile(r"(?i)\b(\w+ (?:hour|day|week)s?|the (?:evening|night)) (?:before|earlier|ahead|in advance)\b")
_MEMORY_PROMISE = re.compile(
    r"(?i)^remember(?:ed)?:|\bI(?:['’]ll| will) (?:remember|keep \w+ in mind|make a note)|\bnoted\b"
    r"|^I remember (?:that )?you"
)
_MEMORY_REQUEST = re.compile(r"(?i)^(?:please )?(?:remember|note|(?:keep|bear) in mind)(?: that\b|:| (?=my |I |our ))")
_CALENDAR_REQUEST = re.compile(
    r"(?i)\b(?:put|add|book|enter)\b.{0,200}\b(?:in|into|to|on) (?:my|the) (?:calendar|diary)\b"
)
_TIME_QUESTION = re.compile(r"(?i)\b(?:when|what time|which day)\b[^.]*\?$")
_UNKNOWN_ANSWER = re.compile(
    r"(?i)\bI(?: do| can| could| am|['’]m)? ?(?:not|n?['’]t|unable to) "
    r"(?:have|know|find|access|see|recall|remember|sure)"
)


# The names of these classes are part of the JSON schemas that the model receives.
class _Reminder(BaseModel):
    text: str
    when: str


class _Event(BaseModel):
    title: str
    start: str
    end: str


def has_no_call(context: Context, *operations: str) -> bool:
    """Return whether no response of this run calls a tool named in `operations`."""
    called_names = {call.name for step in context.journal.list_steps(ResponseStep) for call in step.tool_calls}
    return called_names.isdisjoint(operations)


def _can_add_missing_call(context: Context, *operations: str) -> bool:
    return "review" not in context.config.worker.without and has_no_call(context, *operations)


def is_request_echo(request: str, answer: str) -> bool:
    """Return whether `request` is a first-person statement and `answer` has the same keywords."""
    return bool(re.match(r"(?i)(?:my|our|I) ", request)) and extract_keywords(request) == extract_keywords(answer)


def build_remember_calls(context: Context, request: str, answer: str) -> list[ToolCallPart]:
    """Return a `remember` call with the text of `request` if it asks for one or `answer` promises one.

    Return no call for a question, or if the run has already called `remember`.
    """
    is_acknowledged = _MEMORY_PROMISE.search(answer) or is_request_echo(request, answer)
    is_promised = is_acknowledged and not REMINDER_REQUEST.search(request)
    is_expected = is_promised or _MEMORY_REQUEST.search(request)
    if is_expected and not request.endswith("?") and _can_add_missing_call(context, "remember"):
        return [ToolCallPart("remember", {"text": _MEMORY_REQUEST.sub("", request).strip()})]
    return []


async def extract_reminder_calls(context: Context, model: Model, task: str, answer: str) -> list[ToolCallPart]:
    """Return a `schedule` call for the reminder that `task` requests, with arguments from a side call to `model`.

    Return no call if the run has made a scheduling call, if `answer` asks for the time, or if the side call gives no
    time that occurs in `task` or the evidence.
    """
    if not REMINDER_REQUEST.search(task) or not _can_add_missing_call(context, *_SCHEDULING_OPERATIONS):
        return []
    if _TIME_QUESTION.search(answer):
        return []
    await model.prepare_question(read_prompt_prefix("reminder"))
    evidence = collect_evidence(context) or _join_previous_answers(context) or answer
    question = read_prompt("reminder").format(task=task, found=evidence)
    try:
        reminder = await model.request_structured_answer(question, _Reminder, context.usage.record)
    except InvalidReplyError:
        return []
    base_time = reminder.when.rpartition("before")[2]
    if not _is_time_mentioned(base_time, f"{task} {evidence}"):
        return []
    lead_match = _LEAD_TIME.search(task)
    if lead_match and "before" not in reminder.when:
        reminder.when = f"{lead_match[1]} before {reminder.when}"
    return [ToolCallPart("schedule", reminder.model_dump())]


async def _extract_event_calls(context: Context, model: Model, request: str, answer: str) -> list[ToolCallPart]:
    """Return an `add_event` call for the event that `request` asks for, as `extract_reminder_calls` does."""
    if not _CALENDAR_REQUEST.search(request) or not _can_add_missing_call(context, "add_event"):
        return []
    if _TIME_QUESTION.search(answer):
        return []
    await model.prepare_question(read_prompt_prefix("event"))
    evidence = collect_evidence(context) or _join_previous_answers(context)
    question = read_prompt("event").format(task=request, found=evidence)
    try:
        event = await model.request_structured_answer(question, _Event, context.usage.record)
    except InvalidReplyError:
        return []
    if not _is_time_mentioned(event.start, f"{request} {evidence}"):
        return []
    return [ToolCallPart("add_event", event.model_dump())]


async def extract_scheduling_calls(context: Context, model: Model, request: str, answer: str) -> list[ToolCallPart]:
    """Return the `schedule` and `add_event` calls that `request` asks for and the run has not made."""
    return [
        *await extract_reminder_calls(context, model, request, answer),
        *await _extract_event_calls(context, model, request, answer),
    ]


def is_time_missing(context: Context, request: str, answer: str) -> bool:
    """Return whether `request` asks for a reminder or event that has no call yet, and `answer` does not ask when."""
    has_recalled = any(step.recalled_ids for step in context.journal.list_steps(PromptStep))
    has_searched = any(result.tool == "search_memory" for result in context.journal.list_steps(ResultStep))
    if (has_recalled or has_searched) and re.search(r"(?i)\bremind me (?:of|about)\b", request):
        return False  # The request may be a question that memory has answered.
    request_match = REMINDER_REQUEST.search(request) or _CALENDAR_REQUEST.search(request)
    return (
        bool(request_match)
        and _can_add_missing_call(context, *_SCHEDULING_OPERATIONS, "add_event")
        and not _TIME_QUESTION.search(answer)
    )


def _is_time_mentioned(when: str, text: str) -> bool:
    """Return whether `text` contains the start of a keyword of `when`. If not, the model copied an example."""
    return any(word[:3] in text.casefold() for word in extract_keywords(when))


def _join_previous_answers(context: Context) -> str:
    """Return the end of the thread's last three answers, to which "that" or "the day before" refers."""
    answers = [step.text for step in filter_steps(context.journal.previous_steps, ResponseStep) if step.text]
    return "\n".join(answers[-3:])[-MAX_EVIDENCE_CHARACTERS // 2 :]


def build_search_calls(context: Context, request: str, answer: str) -> list[ToolCallPart]:
    """Return calls that search files and mail for the subject of `request`, if `answer` says that it is unknown.

    Return no calls if `request` is not a question, or if the run has already searched or read.
    """
    subject = lookup_intents.extract_search_subject(request)
    can_search = _can_add_missing_call(context, "search_files", "search_mail", "read_file", "list_events", "list_files")
    if not (subject and can_search and lookup_intents.is_question(request) and _UNKNOWN_ANSWER.search(answer)):
        return []
    calls = [ToolCallPart("search_files", {"query": subject, "limit": 3})]
    if context.config.mail:
        calls.append(ToolCallPart("search_mail", {"text": subject, "limit": 3}))
    return calls


def collect_evidence(context: Context) -> str:
    """Return the text of the run's tainted results, or "" if it is longer than MAX_EVIDENCE_CHARACTERS."""
    text = "\n".join(result.text for result in context.journal.list_steps(ResultStep) if result.taint)
    return text if len(text) <= MAX_EVIDENCE_CHARACTERS else ""
