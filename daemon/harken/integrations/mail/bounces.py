"""Parse bounces: RFC 3464 reports, and the plain-text formats of qmail, Exim and others. Pure functions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.parser import HeaderParser
from typing import Literal

from harken.common.text import sanitize_text, truncate_line

MAX_SCANNED_CHARACTERS = 64_000  # of one MIME part
MAX_REASON_CHARACTERS = 500
MAX_RECIPIENTS = 50

Action = Literal["failed", "delayed"]

_STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_RETURNED_TYPES = ("message/rfc822", "message/global", "message/global-headers", "text/rfc822-headers")
_DAEMON_ADDRESS = re.compile(r"(?i)mail(?:er)?[-_.]?daemon(?:@|$)")
# Exchange Online replaces the Message-ID, and keeps the submitted one in X-Microsoft-Original-Message-ID.
_RETURNED_ID = re.compile(r"(?im)^[ \t>]{0,8}(?:(?:x-microsoft-)?original-)?message-id:\s{0,20}(<[!-;=?-~]{1,250}>)")
_RETURNED_MESSAGE_START = re.compile(
    r"(?im)^[ \t>]{0,8}(?:(?:return-path|received|dkim-signature|message-id|mime-version|from):"
    r"|-{2,12} ?(?:this is a copy|below this line|enclosed|original message))"
)
_SMTP_ERROR = re.compile(r"\b[45]\d\d[ -]#?[45]\.\d{1,3}\.\d{1,3}\b")
_ECHOED_SUBJECT = re.compile(r"(?im)^[ \t]{0,8}(?:subject|the subject of the message is):.*$")
_DELAY_WORDING = re.compile(
    r"(?i)not yet been delivered|not been delivered yet|(?:has been|is|was) delayed|will (?:be )?retr(?:y|ied)"
    r"|will (?:keep|continue) (?:trying|to try)|attempts will continue|warning (?:message )?only|only a warning"
)
_FAILURE_WORDING = re.compile(r"(?i)permanent (?:error|failure)|failed permanently|given up")
# A notice's reply token is hexadecimal. Any long run is removed, because a server may wrap the line that quotes it.
_TOKEN_FRAGMENT = re.compile(r"[0-9a-f]{8,}")


@dataclass(frozen=True)
class RecipientStatus:
    """The delivery failure or delay that a bounce reports for one recipient."""

    address: str  # empty if the bounce does not name the recipient in a field
    action: Action
    reason: str


@dataclass(frozen=True)
class Bounce:
    """A report that a mail was not delivered, or is delayed."""

    original_ids: tuple[str, ...]  # candidates for the Message-ID of the returned mail, most reliable first
    statuses: tuple[RecipientStatus, ...]


@dataclass(frozen=True)
class BounceHeaders:
    """The header fields that tell a bounce from other mail."""

    is_from_daemon: bool  # no person and no out-of-office responder sends such headers
    is_machine_generated: bool  # also true of out-of-office replies and read receipts
    failed_recipients: tuple[str, ...]
    replied_ids: tuple[str, ...]

    @property
    def is_candidate(self) -> bool:
        """Whether the mail may be a bounce, so that its body must be parsed."""
        return self.is_from_daemon or self.is_machine_generated


def classify_headers(headers: Mapping[str, str], sender: str, replied_ids: Sequence[str]) -> BounceHeaders:
    """Return the evidence in `headers`, which has lowercase names, that the mail is a bounce.

    `sender` is the From address, or the whole From text if it has no address.
    """
    if "x-harken-notice" in headers:  # a notice references itself, and its text may quote an SMTP error
        return BounceHeaders(False, False, (), ())
    content_type = headers.get("content-type", "").lower()
    is_report = "multipart/report" in content_type
    is_status_report = is_report and ("delivery-status" in content_type or "report-type" not in content_type)
    failed_recipients = tuple(headers.get("x-failed-recipients", "").replace(",", " ").split()[:MAX_RECIPIENTS])
    is_auto_submitted = headers.get("auto-submitted", "").lower().startswith("auto-")
    is_from_postmaster = sender.lower().startswith("postmaster@")
    is_machine_generated = (
        is_report
        or headers.get("return-path") == "<>"
        or (is_auto_submitted and bool(replied_ids or is_from_postmaster))
        or (is_from_postmaster and not replied_ids)
    )
    is_from_daemon = is_status_report or bool(failed_recipients) or bool(_DAEMON_ADDRESS.match(sender))
    return BounceHeaders(is_from_daemon, is_machine_generated, failed_recipients, tuple(replied_ids))


def parse_bounce(headers: BounceHeaders, parts: Sequence[tuple[str, str]]) -> Bounce | None:
    """Return None unless the mail reports a failure or a delay. `parts` holds (content type, decoded text) pairs."""
    parts = [(content_type, text[:MAX_SCANNED_CHARACTERS]) for content_type, text in parts]
    body = "\n\n".join(text for content_type, text in parts if content_type not in _STATUS_TYPES + _RETURNED_TYPES)
    report = "\n\n".join(text for content_type, text in parts if content_type in _STATUS_TYPES)
    explanation = _RETURNED_MESSAGE_START.split(body, maxsplit=1)[0]
    statuses = _parse_report(report, explanation)
    if statuses is None:
        statuses = _parse_explanation(headers, explanation)
    if not statuses:
        return None
    returned_texts = [text for content_type, text in parts if content_type in _RETURNED_TYPES]
    returned_ids = [message_id for text in (*returned_texts, body) for message_id in _find_returned_ids(text)]
    return Bounce(tuple(dict.fromkeys([*returned_ids, *headers.replied_ids])), tuple(statuses[:MAX_RECIPIENTS]))


def _find_returned_ids(text: str) -> list[str]:
    """Return the IDs in the first header block that has any. Later blocks belong to mail that is only quoted."""
    first_match = _RETURNED_ID.search(text)
    if first_match is None:
        return []
    header_block = text[first_match.start() :].partition("\n\n")[0]
    return _RETURNED_ID.findall(header_block)[:3]


def _parse_report(report: str, explanation: str) -> list[RecipientStatus] | None:
    """Return the failed and delayed recipients of an RFC 3464 status part, or None if it has no Action field."""
    blocks = [HeaderParser().parsestr(block.strip()) for block in re.split(r"\n\s*\n", report)]
    recipient_blocks = [block for block in blocks if block["action"]]
    if not recipient_blocks:
        return None
    statuses = []
    for block in recipient_blocks:
        action = str(block["action"]).strip().lower()
        if not action.startswith(("fail", "delay")):  # delivered, relayed or expanded
            continue
        recipient = _strip_type(str(block["original-recipient"] or block["final-recipient"] or ""))
        diagnostic = _strip_type(str(block["diagnostic-code"] or ""))
        reason = diagnostic or f"{block['status'] or ''} {explanation}"
        statuses.append(_build_status(recipient, "failed" if action.startswith("fail") else "delayed", reason))
    return statuses


def _parse_explanation(headers: BounceHeaders, explanation: str) -> list[RecipientStatus]:
    """Return the statuses of a bounce without a status part: failed, unless it says that delivery is retried."""
    explanation = " ".join(_ECHOED_SUBJECT.sub("", explanation).split())
    smtp_error = _SMTP_ERROR.search(explanation)
    if not (headers.is_from_daemon or smtp_error):
        return []
    is_failed = bool(headers.failed_recipients or _FAILURE_WORDING.search(explanation))
    action: Action = "delayed" if _DELAY_WORDING.search(explanation) and not is_failed else "failed"
    reason = explanation
    if smtp_error and len(explanation) > MAX_REASON_CHARACTERS:
        reason = explanation[smtp_error.start() :]
    return [_build_status(address, action, reason) for address in headers.failed_recipients or ("",)]


def _strip_type(field: str) -> str:
    """Remove the "rfc822;" or "smtp;" that starts a status field."""
    return re.sub(r"^\s*[\w-]+\s*;", "", field).strip()


def _build_status(address: str, action: Action, reason: str) -> RecipientStatus:
    address = truncate_line(sanitize_text(address.strip("<>")), 100)
    return RecipientStatus(address, action, truncate_line(sanitize_text(reason), MAX_REASON_CHARACTERS))


def redact_tokens(text: str) -> str:
    """Remove whatever could be a notice's reply token, or a piece of one, from a bounce's `text`."""
    return _TOKEN_FRAGMENT.sub("…", text)
