"""Handle the owner's replies to a notice, which a small model tends to answer by repeating the notice.

The patterns are English.
"""

import re
from contextlib import suppress

from pydantic import BaseModel, Field
from pydantic_ai.messages import TextPart, ToolCallPart

from harken.agent.prompt_templates import fence_untrusted
from harken.agent.small_model import lookup_intents
from harken.agent.small_model.lookup_intents import CLOCK_TIME, PERIOD, POLITE_PREFIX
from harken.agent.small_model.prompt_templates import read_prompt, read_prompt_prefix
from harken.common.text import truncate_line
from harken.models.model import InvalidReplyError, Model
from harken.operations import provenance
from harken.operations.operation import Context
from harken.store.runs import OWNER_TRIGGER
from harken.store.step_types import PromptStep, ResponseStep, filter_steps
from harken.store.wake_types import MailPayload, TimerPayload
from harken.store.wakes import Wake

MIN_ECHO_CHARACTERS = 60  # A shorter answer can be correct twice.
NOT_UNDERSTOOD_TEXT = "I did not understand that, and did nothing. Try other words."

_MAIL_REFERENCE = r"(?:it|this|that|th(?:e|is|at) (?:e-?)?mail)"
_TIME = (
    r"in (?:\d+|\w+|half an) ?(?:min(?:ute)?|hour|day|week)s?"
    rf"|(?:on )?{PERIOD}(?: (?:morning|afternoon|evening))?(?: at {CLOCK_TIME})?|at {CLOCK_TIME}"
)
_SNOOZE_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?P<asked>remind me (?:(?:of|about) {_MAIL_REFERENCE} )?(?:again )?|again )?"
    rf"(?P<when>{_TIME})(?: again)?"
    r"(?:,? please)?\W*$"
)
_REPLY_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?:tell (?:them|him|her) \w"
    r"|(?:(?P<draft>draft an? (?:reply|answer))|reply|respond|answer|write back)"
    rf"(?: to (?:them|him|her|{_MAIL_REFERENCE}))?(?:[:,] *\S| (?:that|saying|and say|yes|no|ok|thanks|I|we)\b))"
)
_MOVE_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?P<verb>archive|trash|delete|bin|junk)(?: {_MAIL_REFERENCE})?(?:,? please)?\W*$"
)
_FLAG_REQUEST = re.compile(
    rf"{POLITE_PREFIX}(?:(?:flag|star)(?: {_MAIL_REFERENCE})?"
    rf"|mark(?: {_MAIL_REFERENCE})?(?: as)? (?P<flag>read|unread))\W*$"
)
_MAIL_FOLDERS_BY_VERB = {"archive": "Archive", "junk": "Junk"}
_QUESTION = re.compile(rf"{POLITE_PREFIX}(?:wh(?:at|o|en|ere|ich|y)|how)\b|\?$")
_OTHER_TOPIC = re.compile(r"(?i)\b(?:you|please|am I|I (?:free|busy)|calendar|remind\w*|other (?:e-?)?mails?)\b|/")
_NOT_IN_SOURCE = re.compile(r"(?i)(?:not|n['’]t) (?:say|tell|mention|specif|state|provide|give)")
_THANKS = re.compile(r"(?i)(?:(?:ok|great),? )?(?:thanks|thank you)\W*")


class _Answer(BaseModel):
    answer: str = Field(min_length=1)


async def _find_subject_wake(context: Context) -> Wake | None:
    """Return the thread's only wake that is not from the owner, such as a mail, file or reminder, or None."""
    wakes = [wake for wake in await provenance.list_lineage_wakes(context) if wake.trigger != OWNER_TRIGGER]
    return wakes[0] if len(wakes) == 1 else None


def _list_previous_answers(context: Context) -> list[str]:
    return [step.text for step in filter_steps(context.journal.previous_steps, ResponseStep)]


async def plan_follow_up(context: Context, model: Model, request: str) -> TextPart | ToolCallPart | None:
    """Return the call or answer for `request` about the thread's only wake, or None to leave it to the model.

    This covers snoozing, replying to, moving and flagging a mail, thanks, and questions about the wake's text. It
    avoids having the model read the thread, which is slow.
    """
    wake = await _find_subject_wake(context)
    if not wake:
        return None
    if snooze_match := _SNOOZE_REQUEST.match(request):
        reminder_text = wake.payload.reminder_text if isinstance(wake.payload, TimerPayload) else ""
        # After a question, a time alone answers that question and does not snooze the reminder.
        follows_question = "".join(_list_previous_answers(context)[-1:]).endswith("?")
        if reminder_text and (snooze_match["asked"] or not follows_question):
            return ToolCallPart("schedule", {"when": snooze_match["when"], "text": reminder_text})
        if snooze_match["asked"] and wake.is_untrusted:
            return ToolCallPart("schedule", {"when": snooze_match["when"], "text": wake.summary})
    if isinstance(wake.payload, MailPayload):
        mail_id = str(wake.id)
        if reply_match := _REPLY_REQUEST.match(request):
            instruction = f"{request} (to {truncate_line(wake.payload.sender_name, 40)})"
            return await build_reply_call(context, model, instruction, mail_id, is_draft=bool(reply_match["draft"]))
        if move_match := _MOVE_REQUEST.match(request):
            mail_folder = _MAIL_FOLDERS_BY_VERB.get(move_match["verb"].lower(), "Trash")
            return ToolCallPart("move_mail", {"id": mail_id, "to": mail_folder})
        if flag_match := _FLAG_REQUEST.match(request):
            return ToolCallPart("flag_mail", {"id": mail_id, "flag": (flag_match["flag"] or "flagged").lower()})
    if context.wakes[-1].notice_id is None:  # A message that only follows in the thread may have any topic.
        return None
    if _THANKS.fullmatch(request):
        return TextPart("You're welcome.")
    if not _QUESTION.search(request) or _OTHER_TOPIC.search(request):
        return None
    answer = await _answer_from_wake(context, model, request, wake)
    has_recalled = any(step.recalled_ids for step in context.journal.list_steps(PromptStep))
    if answer and has_recalled and _NOT_IN_SOURCE.search(answer.content):
        return None  # A recalled memory may have the answer.
    return answer


async def replace_repeated_answer(context: Context, model: Model, request: str, response_text: str) -> TextPart | None:
    """Return a replacement if `response_text` repeats an earlier answer verbatim and unasked, and otherwise None.

    The replacement answers `request` from the thread's only wake, or is NOT_UNDERSTOOD_TEXT.
    """
    if (
        len(response_text) < MIN_ECHO_CHARACTERS
        or response_text not in _list_previous_answers(context)
        or re.search(r"(?i)again|repeat", request)
    ):
        return None
    wake = await _find_subject_wake(context)
    if not wake:
        return None
    answer = await _answer_from_wake(context, model, request, wake) if lookup_intents.is_question(request) else None
    return answer or TextPart(NOT_UNDERSTOOD_TEXT)


async def _answer_from_wake(context: Context, model: Model, request: str, wake: Wake) -> TextPart | None:
    """Answer `request` from the mail or file of `wake`. Return None if that text is empty or longer than a page."""
    file_texts = [result.text for result in provenance.list_successful_results(context) if result.tool == "read_file"]
    file_text = "\n".join(file_texts) if wake.trigger == "files" else ""
    evidence = wake.text if isinstance(wake.payload, MailPayload) else file_text
    if not 0 < len(evidence) <= context.page_size:
        return None
    await model.prepare_question(read_prompt_prefix("about"))
    return await answer_from_evidence(context, model, request, evidence, "about")


async def answer_from_evidence(
    context: Context, model: Model, request: str, evidence: str, prompt_name: str = "answer"
) -> TextPart | None:
    """Answer `request` from `evidence` in a side call, or return None if the reply is invalid.

    A side call offers no tools, so the model cannot repeat its calls.
    """
    with suppress(InvalidReplyError):
        question = read_prompt(prompt_name).format(request=request, found=fence_untrusted(evidence))
        output = await model.request_structured_answer(question, _Answer, context.usage.record)
        return TextPart(output.answer)
    return None


async def build_reply_call(
    context: Context, model: Model, request: str, mail_id: str, *, is_draft: bool
) -> ToolCallPart | None:
    """Return a `reply_mail` call for `mail_id`, or `draft_reply` if `is_draft`, or None if the side call fails.

    The model writes only the body, from `request`.
    """
    await model.prepare_question(read_prompt_prefix("reply"))
    with suppress(InvalidReplyError):
        question = read_prompt("reply").format(request=request)
        output = await model.request_structured_answer(question, _Answer, context.usage.record)
        return ToolCallPart("draft_reply" if is_draft else "reply_mail", {"id": mail_id, "body": output.answer})
    return None
