"""Parse one message. Whatever cannot be decoded is described in `Mail.warnings`, and the rest is returned."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import Message
from email.utils import mktime_tz, parsedate_tz

from harken.common.email_addresses import Address
from harken.common.errors import describe_error
from harken.integrations.mail import fingerprints, mime_parts
from harken.integrations.mail.bounces import Bounce, BounceHeaders, classify_headers, parse_bounce
from harken.integrations.mail.content import MAX_PARTS, Attachment, ContentReader, format_fields
from harken.integrations.mail.headers import (
    MAX_HEADER_LENGTH,
    MAX_SHORT_HEADER_LENGTH,
    decode_words,
    find_header_codec,
    is_utf8,
    parse_address_list,
    parse_sender,
)
from harken.integrations.mail.mime_parts import MAX_DEPTH, MAX_HTML_LENGTH

MAX_BYTES = 50 << 20
MAX_TEXT_LENGTH = 200_000
NO_SENDER = Address("", "")

FETCHED_HEADER_NAMES = (
    "FROM TO CC SUBJECT DATE MESSAGE-ID IN-REPLY-TO REFERENCES CONTENT-TYPE "
    "AUTO-SUBMITTED X-AUTOREPLY X-AUTORESPOND PRECEDENCE LIST-ID LIST-UNSUBSCRIBE REPLY-TO X-HARKEN-NOTICE "
    "RETURN-PATH X-FAILED-RECIPIENTS X-MICROSOFT-ORIGINAL-MESSAGE-ID"
)

_MESSAGE_ID = re.compile(r"<[^<>\s]+>")
_NOTICE_HEADER = re.compile(
    rb"(?im)^(?:x-harken-notice:|(?:(?:original-)?message-id|in-reply-to|references):(?:.*\n[ \t])*.*\.harken-notice@)"
)
_NOTICE_TOKEN = re.compile(r"[0-9a-f]{32}\.harken-notice@")


@dataclass(frozen=True)
class Mail:
    """A parsed message. From `parse_headers`, it has no `text` and no `attachments`."""

    sender: Address = NO_SENDER
    to: tuple[Address, ...] = ()  # includes `cc`
    subject: str = ""
    date: str = ""
    message_id: str = ""
    original_id: str = ""  # the Message-ID that it was submitted with, if Exchange replaced it
    in_reply_to: str = ""
    is_automatic: bool = False  # an auto-reply or a bounce
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    warnings: tuple[str, ...] = ()
    triggering_ids: tuple[str, ...] = ()  # the Message-IDs that this mail is an automatic response to
    is_bulk: bool = False  # it was sent to a list
    reply_to: tuple[Address, ...] = ()
    references: tuple[str, ...] = ()  # the Message-IDs that it follows, oldest first
    is_notice: bool = False  # one of Harken's notices, an answer to one, or a mail that holds one
    bounce_headers: BounceHeaders | None = None  # set if the headers allow that it is a bounce
    bounce: Bounce | None = None  # from `parse_headers`, it holds only what the headers say
    cc: tuple[Address, ...] = ()
    has_undeclared_charset: bool = False  # its 8-bit headers can be decoded reliably only together with its body
    identity: fingerprints.Identity = fingerprints.EMPTY_IDENTITY

    @property
    def causal_ids(self) -> set[str]:
        """The Message-IDs of this mail and of the mails that it is an automatic response to."""
        return {self.message_id, self.original_id, *_MESSAGE_ID.findall(self.message_id), *self.triggering_ids} - {""}

    @property
    def sent_at(self) -> float | None:
        """The Date header as a Unix timestamp, or None if it is missing or invalid."""
        with suppress(ValueError, OverflowError, IndexError):
            if parts := parsedate_tz(self.date):
                return mktime_tz(parts)
        return None

    @property
    def fingerprint(self) -> str:
        """A digest that identifies the message after its UID has changed."""
        return fingerprints.compute_fingerprint(self.identity)

    def with_warning(self, warning: str) -> Mail:
        """Return a copy with `warning` appended to `warnings`."""
        return replace(self, warnings=(*self.warnings, warning))

    def format_text(self, max_recipients: int | None = None) -> str:
        """Return the headers and the text. To and Cc each name at most `max_recipients`, and count the others."""
        fields = {
            "From": str(self.sender),
            "To": _format_recipients(self.to[: len(self.to) - len(self.cc)], max_recipients),
            "Cc": _format_recipients(self.cc, max_recipients),
            "Date": self.date,
            "Subject": self.subject,
            "Attachments": ", ".join(map(str, self.attachments)),
            "Not fully read": " ".join(self.warnings),
        }
        return f"{format_fields(fields)}\n\n{self.text}"

    def __str__(self) -> str:
        return self.format_text()


def _format_recipients(recipients: tuple[Address, ...], max_count: int | None) -> str:
    names = list(map(str, recipients[:max_count]))
    if len(names) < len(recipients):
        names.append(f"and {len(recipients) - len(names):,} more")
    return ", ".join(names)


def parse_headers(raw: bytes, *, default_codec: str | None = "cp1252") -> Mail:
    """Parse only the headers. A `default_codec` of None detects an undeclared encoding, which loads chardet."""
    header_end = re.search(rb"\n\r?\n", raw)
    header_block = raw[: header_end.end() if header_end else None]
    message = mime_parts.parse_mime(
        header_block, default_codec=find_header_codec(raw) or default_codec, headers_only=True
    )
    headers = {name.lower(): value for name, value in reversed(message.items())}
    cc = parse_address_list(", ".join(message.get_all("cc", [])))
    auto_submitted = headers.get("auto-submitted", "").lower()
    is_automatic = (
        auto_submitted.startswith("auto-replied")
        or not headers.keys().isdisjoint(("x-autoreply", "x-autorespond"))
        or headers.get("precedence", "").lower() == "auto_reply"
        or "multipart/report" in headers.get("content-type", "").lower()
    )
    replied_ids = (
        _MESSAGE_ID.findall(headers.get("in-reply-to", "")) or _MESSAGE_ID.findall(headers.get("references", ""))[-1:]
    )
    sender = parse_sender(headers.get("from", ""))
    bounce_headers = classify_headers(headers, sender.address or sender.name, replied_ids)
    is_automatic = is_automatic or bounce_headers.is_from_daemon
    has_list_headers = not headers.keys().isdisjoint(("list-id", "list-unsubscribe"))
    return Mail(
        sender=sender,
        to=(*parse_address_list(", ".join(message.get_all("to", []))), *cc),
        subject=decode_words(headers.get("subject", "")),
        date=headers.get("date", ""),
        message_id=headers.get("message-id", ""),
        original_id=headers.get("x-microsoft-original-message-id", ""),
        in_reply_to=headers.get("in-reply-to", ""),
        is_automatic=is_automatic,
        is_bulk=has_list_headers or headers.get("precedence", "").lower() in ("bulk", "list", "junk"),
        triggering_ids=tuple(replied_ids) if is_automatic or auto_submitted.startswith("auto-") else (),
        reply_to=tuple(parse_address_list(headers.get("reply-to", ""))),
        references=tuple(dict.fromkeys([*_MESSAGE_ID.findall(headers.get("references", "")), *replied_ids])),
        is_notice=bool(_NOTICE_HEADER.search(header_block)),
        bounce_headers=bounce_headers if bounce_headers.is_candidate else None,
        bounce=parse_bounce(bounce_headers, ()),
        warnings=_describe_truncated_headers(message),
        cc=tuple(cc),
        has_undeclared_charset=not is_utf8(header_block) and find_header_codec(raw) is None,
        identity=fingerprints.get_identity(message),
    )


def _describe_truncated_headers(message: Message) -> tuple[str, ...]:
    limits = {"to": MAX_HEADER_LENGTH, "cc": MAX_HEADER_LENGTH, "subject": MAX_SHORT_HEADER_LENGTH}
    return tuple(
        f"Its {name} header is cut at {limits[name.lower()]:,} characters."
        for name, value in message.raw_items()
        if len(value) > limits.get(name.lower(), len(value))
    )


def parse_mail(raw: bytes) -> Mail:
    """Parse the headers, text and attachments of `raw`. An undecodable body adds a warning and does not raise."""
    mail = replace(parse_headers(raw, default_codec=None), is_notice=_contains_notice(raw))
    if mail.is_automatic:  # a bounce quotes the headers of the mail that it returns
        quoted_ids = re.findall(rb"(?im)^(?:original-)?message-id:\s{0,9}(<[!-;=?-~]{1,250}>)", raw[:MAX_HTML_LENGTH])
        mail = replace(
            mail, triggering_ids=(*mail.triggering_ids, *(message_id.decode() for message_id in quoted_ids[:10]))
        )
    if len(re.findall(rb"(?im)^content-type:", raw)) > MAX_PARTS:
        return mail.with_warning(f"It has more than {MAX_PARTS} parts.")
    reader = ContentReader()
    try:
        message = mime_parts.parse_mime(raw)
        mail = _add_bounce(mail, message)
        content = reader.read_part(message)
        text = content.text
    except RecursionError:
        return mail.with_warning(f"Its parts are nested more than {MAX_DEPTH} deep.")
    except Exception as error:  # the parser has many ways to fail, and one message must not stop the rest
        return mail.with_warning(f"Its body cannot be decoded: {describe_error(error)}")
    mail = replace(mail, warnings=tuple(dict.fromkeys([*mail.warnings, *content.warnings])))
    if len(text) > MAX_TEXT_LENGTH:
        mail = mail.with_warning(f"Its text is cut at {MAX_TEXT_LENGTH:,} characters.")
    # A transfer encoding hides a notice in `raw`.
    texts = [text, *(file.source for file in content.files if isinstance(file.source, str))]
    is_notice = (
        mail.is_notice or any(map(_NOTICE_TOKEN.search, texts)) or any(map(_contains_notice, reader.unpacked_messages))
    )
    attachments = tuple(file.attachment for file in content.files)
    return replace(mail, text=text[:MAX_TEXT_LENGTH], attachments=attachments, is_notice=is_notice)


def _contains_notice(raw: bytes) -> bool:
    return b"harken-notice" in raw.lower() and bool(_NOTICE_HEADER.search(raw))


def _add_bounce(mail: Mail, message: Message) -> Mail:
    """Return `mail` with the failures and delays that the body of `message` reports, if it is a bounce."""
    if mail.bounce_headers is None:
        return mail
    leaves = list(mime_parts.iterate_leaves(message))
    if any(part.get_content_type() == "text/plain" and mime_parts.get_bytes(part).strip() for part in leaves):
        leaves = [part for part in leaves if part.get_content_type() != "text/html"]  # It repeats the plain text.
    parts = [(part.get_content_type(), _decode_bounce_part(part)) for part in leaves]
    bounce = parse_bounce(mail.bounce_headers, parts)
    if bounce is None:
        return replace(mail, bounce=None)
    is_notice = mail.is_notice or any(map(_NOTICE_TOKEN.search, bounce.original_ids))
    triggering_ids = (*mail.triggering_ids, *bounce.original_ids)
    return replace(mail, bounce=bounce, is_automatic=True, triggering_ids=triggering_ids, is_notice=is_notice)


def _decode_bounce_part(part: Message) -> str:
    """Return the text of `part`. For a returned message that is its header block."""
    if part.get_content_maintype() == "text":
        return mime_parts.read_part_text(part).text
    return mime_parts.format_report(part)


def read_attachment(raw: bytes, index: int) -> bytes | str:
    """Return the content of `parse_mail(raw).attachments[index]`.

    An attached mail, or text with a known charset, is returned as str.
    """
    return ContentReader().read_part(mime_parts.parse_mime(raw)).files[index].read()
