"""The outbound and inbound message types of surfaces, and the composition of messages from notices."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from harken.common import urls
from harken.common.text import replace_control_characters, truncate_line
from harken.security.taint import serialize_taint
from harken.store.notices import Notice

MAX_BODY_CHARS = 20_000
TRUNCATION_SUFFIX = "… (`harken inbox` has the rest)"


@dataclass(frozen=True)
class InboundMessage:
    """A message or a button press from the paired owner. One without a `key` only advances the cursor."""

    key: str = ""  # The deduplication key, identical if the message is delivered twice.
    text: str = ""
    button: str = ""  # The `data` of the pressed button.
    token: str = ""  # The token of the notice that it answers.
    ref: str = ""  # The surface's id of the message that it replies to, used if there is no token.
    files: tuple[Path, ...] = ()
    cursor: str = ""
    read_error: str = ""  # Why its content could not be read, as text for the owner.


Heard = InboundMessage  # The name under which release 0.1.0 gave it to plugins.


@dataclass(frozen=True)
class Button:
    """An answer that the owner can give with one press."""

    label: str
    data: str  # "TOKEN:ANSWER", where TOKEN identifies the notice.


@dataclass(frozen=True)
class Message:
    """An outbound message: one notice, or a summary of several."""

    id: str  # Identical on every attempt, so that a surface can replace what it already displays.
    title: str
    body: str
    source: str | None = None  # The source of untrusted text that the message may repeat.
    hint: str = ""  # Instructions for answering.
    notice: int | None = None  # The id of the notice that an answer goes to. None for a summary.
    pressing: bool = False  # A notice is urgent, reports a failure or waits for the owner.
    interrupted: bool = False  # A previous attempt may have arrived.
    token: str = ""
    buttons: tuple[Button, ...] = ()
    approval: bool = False
    destructive: bool = False
    is_shortened: bool = False  # `body` contains only the start of the notice.

    @property
    def heading(self) -> str:
        """The title as one printable line of at most 200 characters, or "Harken" if it is empty."""
        return replace_control_characters(urls.shorten_line(self.title, 200)) or "Harken"

    def text(self, max_bytes: int) -> str:
        """Return the source, the body and the hint as plain text, with the body truncated to fit `max_bytes`.

        The source comes first, so that a long body cannot displace it. The title is not included.
        """
        body = self._encode_body()
        capacity = self._compute_body_capacity(max_bytes)
        if len(body) > capacity:
            prefix = body[: max(0, capacity - len(TRUNCATION_SUFFIX.encode()))].decode(errors="ignore")
            body = (urls.drop_truncated_link(prefix) + TRUNCATION_SUFFIX).encode()
        return "\n".join(filter(None, [self._format_source(), body.decode(errors="ignore"), self.hint]))

    def is_complete_within(self, max_bytes: int) -> bool:
        """Return whether `text(max_bytes)` shows the complete body of the notice."""
        return not self.is_shortened and len(self._encode_body()) <= self._compute_body_capacity(max_bytes)

    def _format_source(self) -> str:
        return replace_control_characters(f"Source: {truncate_line(self.source, 80)}") if self.source else ""

    def _encode_body(self) -> bytes:
        return replace_control_characters(self.body).strip().encode()

    def _compute_body_capacity(self, max_bytes: int) -> int:
        return max_bytes - len(f"{self._format_source()}\n\n{self.hint}".encode())

    def split_text(self, max_bytes: int) -> list[str]:
        """Return the complete text in parts of at most `max_bytes`, or the heading alone if the text is blank.

        A part ends at a newline or a space if its second half contains one.
        """
        remaining = self.text(1 << 30).encode()
        parts = []
        while len(remaining) > max_bytes:
            chunk = remaining[:max_bytes].decode(errors="ignore")
            separator_indexes = (chunk.rfind(separator) for separator in "\n ")
            end = next((index for index in separator_indexes if index > len(chunk) // 2), len(chunk))
            parts.append(chunk[:end])
            remaining = remaining[len(chunk[:end].encode()) :].lstrip(b"\n ")
        parts.append(remaining.decode())
        return [part for part in parts if part.strip()] or [self.heading]

    def strip_content(self) -> Self:
        """Return a fallback for a rejected message: a copy that refers to the inbox, without its text or buttons."""
        title = f"Notice {self.notice} is in the inbox" if self.notice else "There are new notices"
        return replace(
            self,
            title=title,
            body="The text could not be sent here. See `harken inbox`.",
            source=None,
            buttons=(),
            is_shortened=False,
        )


def compose_message(message_id: str, notices: list[Notice], total_count: int, token: str = "") -> Message:
    """Return the message for one notice or, if `total_count` exceeds 1, a summary that lists `notices`.

    `total_count` includes the notices that the summary does not list. A single notice gets buttons only if `token` is
    given.
    """
    is_pressing = any(notice.urgency == "urgent" or (notice.is_open and notice.kind != "message") for notice in notices)
    if total_count == 1:
        (notice,) = notices
        body = "" if notice.body.strip() == notice.title else _sanitize_links(notice, notice.body[:MAX_BODY_CHARS])
        is_shortened = len(notice.body) > MAX_BODY_CHARS
        if is_shortened:
            body += TRUNCATION_SUFFIX
        source = serialize_taint(notice.taint)
        message = Message(
            message_id,
            _sanitize_links(notice, notice.title),
            body,
            source,
            _format_answer_hint(notice),
            notice.id,
            is_pressing,
        )
        buttons = tuple(
            Button(urls.shorten_line(label, 40), f"{token}:{answer}")
            for label, answer in _list_choices(notice)
            if token
        )
        terms = notice.details.approval
        return replace(
            message,
            token=token,
            buttons=buttons,
            approval=notice.kind == "approval",
            destructive=terms is not None and terms.risk == "destructive",
            is_shortened=is_shortened,
        )
    lines = [_format_summary_line(notice) for notice in notices]
    if total_count > len(notices):
        lines.append(f"and {total_count - len(notices):,} more")
    is_outage = total_count == len(notices) and all(notice.details.is_network_failure for notice in notices)
    title = f"{total_count} things cannot be reached" if is_outage else f"{total_count:,} new notices"
    hint = "`harken inbox` shows them. Answer with `harken reply ID TEXT`."
    return Message(message_id, title, "\n".join(lines), hint=hint, pressing=is_pressing)


def _list_choices(notice: Notice) -> list[tuple[str, str]]:
    """Return the label and the answer of each button of `notice`."""
    if notice.kind == "approval":
        terms = notice.details.approval
        always_choices = [("Always", "always")] if terms and terms.grant and not terms.is_persistent else []
        return [("Approve", "yes"), *always_choices, ("Deny", "no")]
    return [(_sanitize_links(notice, option), str(index)) for index, option in enumerate(notice.options[:8])]


def _format_answer_hint(notice: Notice) -> str:
    if notice.kind == "approval":
        return f"Answer with `harken approve {notice.id}` or `harken deny {notice.id}`."
    return f"Answer with `harken reply {notice.id} TEXT`."


def _format_summary_line(notice: Notice) -> str:
    source = f" (source: {truncate_line(str(notice.taint), 40)})" if notice.taint else ""
    hint = f" {_format_answer_hint(notice)}" if notice.kind in ("approval", "question") else ""
    return f"{notice.id}: {_sanitize_links(notice, truncate_line(notice.title, 80))}{source}{hint}"


def _sanitize_links(notice: Notice, text: str) -> str:
    """Return `text`, a part of `notice`, with its unverified links defanged if a tainted run wrote it."""
    return urls.defang_links(text, notice.details.live_links) if notice.taint and notice.run_id else text
