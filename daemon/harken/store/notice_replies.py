"""The handling of the owner's answers to notices, which all surfaces share."""

import re
import time

from harken.common.errors import HarkenError
from harken.store import Sql, clock, grants, notices, runs, wakes
from harken.store.notices import Notice
from harken.store.wake_types import OwnerPayload

_APPROVAL_WORDS = frozenset({"yes", "y", "approve", "once"})
_DENIAL_WORDS = frozenset({"no", "n", "deny"})
VERDICT_DESCRIPTIONS = {
    "once": "approved",
    "always": "approved",
    "denied": "denied",
    "expired": "not answered in time",
    None: "withdrawn",
}


def _normalize_reply(text: str) -> str:
    return text.strip().lower().rstrip(".!")


def is_approving_reply(text: str) -> bool:
    """Return whether `text` is exactly an approval word, ignoring case and trailing periods or exclamation marks."""
    return _normalize_reply(text) in (*_APPROVAL_WORDS, "always")


def is_verdict(text: str) -> bool:
    """Return whether `text` is exactly an approval word or a denial word."""
    return is_approving_reply(text) or _normalize_reply(text) in _DENIAL_WORDS


async def reply_to_notice(tx: Sql, notice: Notice, text: str) -> int | None:
    """Apply the owner's `text` as the answer to `notice`, and return the id of the run that continues, if any.

    An approval is granted only by an exact word, and other text denies it with that text as the reason. Raise
    HarkenError if `text` only resembles an approval, or is a verdict on a closed one. For any other notice, a number
    selects an option, and the reply resumes the waiting run or starts a new one.
    """
    reply = _normalize_reply(text)
    if notice.is_open and notice.kind == "approval":
        if is_approving_reply(text):
            return await approve_request(tx, notice, always=reply == "always")
        if re.match(r"(yes|yeah|yep|ok|okay|sure|approved?|go ahead|always|allow|do it)\b|👍", reply):
            raise HarkenError(
                "That is not quite a yes, so nothing was decided.", 'Answer exactly "yes", "always" or "no".'
            )
        return await deny_request(tx, notice, "" if reply in _DENIAL_WORDS else text)
    if notice.kind == "approval" and is_verdict(text):
        _require_open_approval(notice)  # A repeated verdict must not reach the model as a new request.
    options = notice.options
    is_option_number = reply.isdecimal() and len(reply) < 4 and 1 <= int(reply) <= len(options)
    if is_option_number and reply not in options:
        text = options[int(reply) - 1]
    if notice.kind != "health":  # A failure notice stays open until the recovery.
        await notices.close_notice(tx, notice.id, text)
    if notice.is_open and notice.details.resumes_run and notice.run_id:
        await runs.resume_waiting_runs(tx, notice.id)
        return notice.run_id
    run = await wakes.enqueue_owner_message(tx, text, notice.thread_id, OwnerPayload(notice_id=notice.id))
    return run.id


async def approve_request(tx: Sql, notice: Notice, *, always: bool = False) -> int | None:
    """Approve `notice`, requeue the runs that wait for it, and return the id of the first, or `notice.run_id`.

    With `always`, or if the terms are persistent, also store the grant. Raise HarkenError if `notice` is not an open
    approval, has expired, or has no grant to store.
    """
    _require_open_approval(notice)
    await _check_not_expired(tx, notice)
    terms = notice.details.approval
    is_persistent = always or (terms is not None and terms.is_persistent)
    if is_persistent:
        if terms is None or terms.grant is None:
            raise HarkenError("This cannot be allowed for always.", f"`harken approve {notice.id}` allows it once.")
        await grants.add_grant(tx, terms.grant)
    await notices.close_notice(tx, notice.id, None, "always" if is_persistent else "once")
    resumed_ids = await runs.resume_waiting_runs(tx, notice.id)
    return resumed_ids[0] if resumed_ids else notice.run_id


async def deny_request(tx: Sql, notice: Notice, reason: str = "") -> int | None:
    """Deny `notice`, requeue the runs that wait for it, and return the id of the first, or `notice.run_id`.

    Raise HarkenError if `notice` is not an open approval.
    """
    _require_open_approval(notice)
    await notices.close_notice(tx, notice.id, reason or None, "denied")
    resumed_ids = await runs.resume_waiting_runs(tx, notice.id)
    return resumed_ids[0] if resumed_ids else notice.run_id


def _require_open_approval(notice: Notice) -> None:
    if notice.kind != "approval":
        raise HarkenError(f"Notice {notice.id} is not an approval.", f"Answer it with `harken reply {notice.id} TEXT`.")
    if not notice.is_open:
        outcome = VERDICT_DESCRIPTIONS[notice.verdict]
        raise HarkenError(f"Approval {notice.id} is closed: it was {outcome}.")


async def _check_not_expired(db: Sql, notice: Notice) -> None:
    """Raise HarkenError if the approval has expired by the wall clock.

    It stays open until its lifetime has passed in observed time, but can no longer be approved.
    """
    expires_at = notice.details.expires_at
    if expires_at is None:
        return
    if expires_at <= time.time() and not await clock.has_clock_fallen_back(db, notice.created_at, expires_at):
        raise HarkenError(
            f"Approval {notice.id} has expired.",
            f"`harken deny {notice.id}` closes it; then ask again. If the clock is wrong, correct it first.",
        )


async def expire_notice(tx: Sql, notice: Notice) -> None:
    """Close the unanswered `notice`, and requeue the runs that wait for it, without an approval."""
    await notices.close_notice(tx, notice.id, None, "expired" if notice.kind == "approval" else None)
    await runs.resume_waiting_runs(tx, notice.id)
