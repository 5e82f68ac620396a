"""Operations that send the owner a notice or a question."""

from typing import Annotated

from pydantic import BeforeValidator

from harken.common.errors import HarkenError
from harken.common.validation import as_list
from harken.operations.operation import Action, Context, Result, Risk, Waiting, operation
from harken.operations.provenance import sanitize_links
from harken.store import notices
from harken.store.notice_details import NoticeDetails
from harken.store.notices import Notice, NoticeKind, Urgency
from harken.store.step_types import ResultCode


async def _assess_owner_message(context: Context, **_: object) -> Action:
    return Action(Risk.WRITE, "Write to the owner", is_safe_unattended=True, is_intrinsic=True)


async def _add_notice(
    context: Context,
    kind: NoticeKind,
    key: str,
    title: str,
    body: str,
    urgency: Urgency = "normal",
    details: NoticeDetails | None = None,
) -> Notice:
    if not (title.strip() or body.strip()):
        raise HarkenError("There is no text to send.")
    journal = context.journal
    async with journal.write() as tx:
        return await notices.add_notice(
            tx,
            kind,
            title.strip() or body,
            body.strip() or title,
            key=key,
            thread_id=journal.run.thread_id,
            run_id=journal.run.id,
            taint=journal.taint,
            details=details,
            urgency=urgency,
        )


@operation(
    _assess_owner_message,
    name="notify",
    capability="owner",
    scope="local",
    is_native_tool=True,
    effect="notice",
    is_auxiliary=True,
)
async def notify_owner(context: Context, title: str, body: str, urgency: Urgency = "normal") -> Result:
    """Send the owner a notice. Only an urgent one wakes them at night, and a low one waits for the digest."""
    key = context.effects.build_idempotency_key(title, body)
    notice = await _add_notice(context, "message", key, title, body, urgency)
    return Result(
        "The owner has the notice.", receipt=f"Notice {notice.id} sent: {notice.title}", code=ResultCode.NOTICE_SENT
    )


@operation(
    _assess_owner_message,
    name="ask_human",
    capability="owner",
    scope="local",
    is_native_tool=True,
    effect="question",
    is_auxiliary=True,
)
async def ask_human(
    context: Context,
    question: str,
    options: Annotated[list[str], BeforeValidator(as_list)] = [],  # noqa: B006 - pydantic copies it
) -> Result:
    """Ask the owner a question that you cannot go on without, and wait for the answer."""
    # The selected option counts as the owner's own text, so it must contain no composed link.
    options = [await sanitize_links(context, option) for option in options]
    body = "\n".join([question, *(f"{number}. {option}" for number, option in enumerate(options, 1))])
    details = NoticeDetails(options=tuple(options), resumes_run=True)
    notice = await _add_notice(context, "question", f"call:{context.call_key}", question, body, details=details)
    if notice.is_open:
        raise Waiting(notice.id)
    if notice.answer is None:
        return Result("The question was closed without an answer.", "cancelled")
    return Result(f"The owner answers: {notice.answer}", code=ResultCode.OWNER_ANSWER)
