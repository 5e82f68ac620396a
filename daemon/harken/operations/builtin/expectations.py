"""Expectations: wakes for an event that does not occur by a deadline. Code resolves them, with no model call."""

from pydantic import ValidationError

from harken.common.errors import HarkenError
from harken.common.globs import Glob
from harken.common.schedule import DEFAULT_DEADLINE_HOUR
from harken.common.validation import describe_validation_error
from harken.operations import path_policy
from harken.operations.builtin.reminders import add_job, assess_new_job, undo_add_job
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.skills.wake_rules import EventFilter


def _build_event_filter(context: Context, mail_from: str, mail_subject: str, file: str, webhook: str) -> EventFilter:
    """Return the filter for the expected event. Raise HarkenError unless exactly one valid kind of event is given."""
    mail_filter = {key: value for key, value in (("from", mail_from), ("subject", mail_subject)) if value}
    if bool(mail_filter) + bool(file) + bool(webhook) != 1:
        raise HarkenError("An expectation waits for one thing.", "Give mail_from or mail_subject, or file, or webhook.")
    if mail_filter and not context.config.mail:
        raise HarkenError("No mail account is set up, so mail cannot be waited for.", "Offer a plain reminder instead.")
    try:
        return EventFilter.model_validate(
            {"mail": mail_filter or None, "files": file or None, "webhook": webhook or None}
        )
    except ValidationError as error:
        raise HarkenError(f"file {describe_validation_error(error.errors()[0])}.") from None


async def _assess_add_expectation(context: Context, by: str, text: str, **filter_arguments: str) -> Action:
    event_filter = _build_event_filter(context, **filter_arguments)
    summary = f"Tell you if no {event_filter} comes by {by}"
    if event_filter.files:
        directory = Glob(event_filter.files).root
        if reason := path_policy.find_forbidden_reason(context, directory):
            return Action(Risk.FORBIDDEN, summary, reason=reason)
        if not path_policy.is_readable(context, directory):
            return Action(Risk.SENSITIVE, summary, text, reason=path_policy.OUTSIDE_ROOTS_REASON)
    return await assess_new_job(context, summary, by, text, DEFAULT_DEADLINE_HOUR)


@operation(
    _assess_add_expectation,
    name="expect",
    capability="expectations",
    scope="local",
    undo=undo_add_job,
    is_verified_by_receipt=True,
)
async def add_expectation(
    context: Context,
    by: str,
    text: str,
    mail_from: str = "",
    mail_subject: str = "",
    file: str = "",
    webhook: str = "",
) -> Result:
    """Tell the owner `text` if someone has not answered or replied, or a mail or file has not come, `by` a
    deadline in the owner's words, ISO 8601 or an RRULE. `mail_from` is a name or address, `file` a glob."""
    event_filter = _build_event_filter(context, mail_from, mail_subject, file, webhook)
    return await add_job(context, by, text, DEFAULT_DEADLINE_HOUR, event_filter)
