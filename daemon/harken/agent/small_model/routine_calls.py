"""Synthetic calls for the steps of a routine that a small model performs unreliably.

A small model often skips the file or mail that woke its routine, and writes the notice as an answer that nobody reads.
So a synthetic call reads the wake, and a side call decides whether the answer becomes a `notify` call. All calls pass
the gate.
"""

import re

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, ToolCallPart

from harken.agent import skill_calls
from harken.agent.messages import build_synthetic_response
from harken.agent.small_model import extraction
from harken.agent.small_model.prompt_templates import read_prompt, read_prompt_prefix
from harken.agent.transcript import Transcript
from harken.models.model import InvalidReplyError, Model
from harken.operations.operation import Context
from harken.skills.skill import Skill
from harken.store.step_types import NotifyConditionStep, ResponseStep, ResultCode, ResultStep

_ECHO = re.compile(r'(?s)^\[\w+ [\d: -]+\(\S+\)\]\s+(?:The routine "[^\n]*\s+(?:<outside>\n[^\n]*\n</outside>\s+)?)?')
_ENGLISH = re.compile(r"(?i)\b(?:the|tell|what|send)\b")
_CONDITION = re.compile(
    r"(?i)\b(?:if|when(?:ever)?|only|unless|except|case|should|than|over|under|above|below|that|which|any\w*|warn|alert"
    r"|ignore|skip|quiet|silent|not|nothing|never)\b|n['’]t"
)


# The name of this class is part of the JSON schema that the model receives.
class _Telling(BaseModel):
    condition: str
    reason: str
    met: bool


async def plan_final_calls(
    context: Context, routine: Skill, transcript: Transcript, model: Model
) -> ModelResponse | None:
    """Return the `notify` and `schedule` calls that follow the model's answer, or None if there are none.

    A routine that declares `after` calls gets none.
    """
    journal = context.journal
    answer = transcript.get_final_text()
    if not answer or routine.after or journal.list_steps(ResponseStep)[-1].is_synthetic:
        return None
    answer = remove_prompt_echo(answer)
    report = skill_calls.build_report(context, routine, answer)
    has_notified = any(result.code is ResultCode.NOTICE_SENT for result in journal.list_steps(ResultStep))
    calls = await extraction.extract_reminder_calls(context, model, routine.body, answer)
    if not has_notified and await _is_notification_needed(context, model, answer):
        title = f"{routine.name}: {_get_notice_subject(context)}"
        calls.insert(0, ToolCallPart("notify", {"title": title, "body": report}))
    return build_synthetic_response(*calls) if calls else None


def remove_prompt_echo(answer: str) -> str:
    """Return `answer` without a leading copy of the routine's prompt, unless that is all of it."""
    return _ECHO.sub("", answer) or answer


def build_wake_read(context: Context) -> ToolCallPart | None:
    """Return the call that reads the file or mail that woke the routine, or None unless that is its only wake."""
    if len(context.wakes) != 1:
        return None
    (wake,) = context.wakes
    if wake.file_path is not None:
        return ToolCallPart("read_file", {"path": wake.file_path})
    return ToolCallPart("read_wake", {"id": wake.id}) if wake.trigger == "mail" else None


def _get_notice_subject(context: Context) -> str:
    topic = context.wakes[0].payload.topic if len(context.wakes) == 1 else ""
    return topic or "report"


async def _is_notification_needed(context: Context, model: Model, report: str) -> bool:
    """Return whether the routine's task has no condition for notifying, or a side call finds its condition met."""
    assert context.routine
    task = context.routine.body or context.routine.description
    if _ENGLISH.search(task) and not _CONDITION.search(task):
        return True
    question = read_prompt("tell").format(body=task, found=extraction.collect_evidence(context) or report)
    await model.prepare_question(read_prompt_prefix("tell"))
    try:
        answer = await model.request_structured_answer(question, _Telling, context.usage.record)
    except InvalidReplyError:
        return True  # An unnecessary notice is better than a lost one.
    context.journal.defer_step(NotifyConditionStep(condition=answer.condition, reason=answer.reason, is_met=answer.met))
    return answer.met or answer.condition.strip(" .").lower() in ("", "none")
