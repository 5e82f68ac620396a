"""Derive the code and the details of a result that was recorded as text only.

That applies to steps stored before results had codes, the recorded results of evaluation cases, and plugins' receipts.
It also applies to the wakes of reminders in those sources, and to every taint, whose stored form is a label.
The wording here is frozen. It does not follow that of today's operations.
"""

import re

from harken.security.taint import Taint
from harken.store.result_details import (
    MAX_LISTED_MAILS,
    Changes,
    ChangeType,
    EventListing,
    FileMatch,
    ListedItem,
    LoadedSkill,
    MailListing,
    ReminderListing,
    ResultDetails,
    SimilarItem,
)
from harken.store.step_types import ResultCode, ResultStatus

_CODES_BY_PREFIX = (
    (("Nothing was found", "Nothing matches", "No mail matches", "No file"), ResultCode.NO_MATCHES),
    (("There is no operation",), ResultCode.UNKNOWN_OPERATION),
    (("Step ",), ResultCode.HISTORY),
)
_TRUSTED_CODES_BY_PREFIX = (  # Untrusted text can start with the same words, and must never get these codes.
    (("The skill ",), ResultCode.SKILL_LOADED),
    (("The owner answers: ",), ResultCode.OWNER_ANSWER),
    (("The owner has approved this plan. Carry it out, and keep it current",), ResultCode.PLAN_APPROVED),
)
_CHANGES_BY_RECEIPT_PREFIX = {
    "Reminder": ChangeType.REMINDER,
    "Expectation": ChangeType.EXPECTATION,
    "Routine": ChangeType.ROUTINE,
    "Remembered": ChangeType.MEMORY,
    "Added": ChangeType.EVENT,
    "Event": ChangeType.EVENT,
    "Sent": ChangeType.MAIL_SENT,
    "Draft": ChangeType.DRAFT_SAVED,
    "Wrote": ChangeType.FILE_WRITTEN,
    "Moved": ChangeType.MOVED,
    "Trashed": ChangeType.TRASHED,
}
_SIMILAR_NOTE_PATTERN = r"(?s)There is a note on this already: (.+)\. Add to it with edit_file\. "
_SIMILAR_SKILL_PATTERN = r"The skill (.+?) is much like this: (.*) To improve that one, load it, "


def derive_code(text: str, status: ResultStatus, receipt: str, *, is_untrusted: bool) -> ResultCode | None:
    """Return the code that the wording of a result implies, or None."""
    if text == "(empty)":
        return ResultCode.EMPTY
    if status == "denied" and text.startswith("The owner denied"):
        has_reason = not text.startswith("The owner denied this. Do not")
        return ResultCode.OWNER_DENIED_WITH_REASON if has_reason else ResultCode.OWNER_DENIED
    if receipt.startswith("Notice"):
        return ResultCode.NOTICE_SENT
    candidates = _CODES_BY_PREFIX if is_untrusted else (*_CODES_BY_PREFIX, *_TRUSTED_CODES_BY_PREFIX)
    return next((code for prefixes, code in candidates if text.startswith(prefixes)), None)


def derive_details(operation: str, text: str, receipt: str) -> ResultDetails | None:
    """Return the details that the `text` and `receipt` of a successful call of `operation` imply, or None."""
    if receipt:
        return _derive_changes(text, receipt)
    match operation:
        case "search_mail":
            return _derive_mail_listing(text)
        case "list_events":
            rows = re.findall(r"(?m)^(.*) \| id (.+)$", text)
            return EventListing(tuple(ListedItem(event_id, row) for row, event_id in rows))
        case "list_reminders":
            rows = re.findall(r"(?m)^(\w+ (\d+) set.*)$", text)
            return ReminderListing(tuple(ListedItem(int(job_id), row) for row, job_id in rows))
        case "search_files":
            path_match = re.match(r"[~/][^\t\n]*", text)
            return FileMatch(path_match[0]) if path_match else None
    skill_match = re.match(r"The skill ([^\n:]+):", text)
    return LoadedSkill(skill_match[1]) if skill_match else None


def derive_similar_item(text: str) -> SimilarItem | None:
    """Return the existing note or skill that the `text` of a failed call warns about, or None."""
    match = re.match(_SIMILAR_NOTE_PATTERN, text) or re.match(_SIMILAR_SKILL_PATTERN, text)
    return SimilarItem(*match.groups()) if match else None


def derive_reminder_text(summary: str) -> str:
    """Return the text of a reminder from the `summary` of its wake, or "" if that is not a reminder's."""
    return summary.partition(": ")[2] if summary.startswith("Reminder") else ""


def is_mail_taint(taint: Taint) -> bool:
    """Return whether the label of `taint` names mail, or an operation that can return the text of a mail."""
    return re.search("mail|read_wake|delegate", taint.source, re.I) is not None


def _derive_changes(text: str, receipt: str) -> Changes | None:
    change_types = frozenset(
        change
        for section in receipt.split("; ")
        for prefix, change in _CHANGES_BY_RECEIPT_PREFIX.items()
        if section.startswith(prefix)
    )
    sent_match = re.match(r"It is sent, as (<[^>]*>)\.", text)
    return Changes(change_types, sent_match[1] if sent_match else "") if change_types else None


def _derive_mail_listing(text: str) -> MailListing:
    items = []
    notes = []
    for line in text.split("\n"):
        row_match = re.fullmatch(r"id (\d+\.\d+/.+?) \| (.*)", line)
        if row_match:
            cells = [cell for cell in row_match[2].split(" | ") if cell != "unread"]
            items.append(ListedItem(row_match[1], ", ".join(cells)))
        elif line != "No mail matches.":
            notes.append(line)
    return MailListing(tuple(items[:MAX_LISTED_MAILS]), tuple(notes))
