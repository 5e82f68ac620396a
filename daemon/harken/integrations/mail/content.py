"""Walk the MIME tree of a message, and collect what a mail program shows and offers."""

import base64
import quopri
import re
from dataclasses import dataclass, field, replace
from email.message import Message
from mimetypes import guess_extension

from harken.common.errors import describe_error
from harken.common.text import sanitize_text, truncate_line
from harken.integrations.mail import mime_parts
from harken.integrations.mail.headers import decode_words
from harken.integrations.mail.mime_parts import MAX_DEPTH, get_bytes, get_children, get_file_name

MAX_PARTS = 1000
MIN_EXTRA_WORDS = 20  # A plain alternative with more words that the HTML lacks is shown in addition to it.
ENCRYPTED_WARNING = "It is encrypted, and Harken has no key to read it."

_TYPES_BY_EXTENSION = {
    ".eml": "message/rfc822",
    ".ics": "text/calendar",
    "winmail.dat": "application/ms-tnef",
    ".p7m": "application/pkcs7-mime",
}
_TYPE_ALIASES = {
    "message/global": "message/rfc822",
    "application/ics": "text/calendar",
    "application/vnd.ms-tnef": "application/ms-tnef",
    "application/x-pkcs7-mime": "application/pkcs7-mime",
}
CONTAINER_TYPES = frozenset(_TYPES_BY_EXTENSION.values())
_REDUNDANT_TYPES = ("text/x-amp-html", "text/watch-html")  # They repeat the HTML part for special clients.
_EMPHASIS = re.compile(r"(?<!\w)([*_])([^*_\n]+)\1(?!\w)")


@dataclass(frozen=True)
class Attachment:
    """The file name and MIME type of an attachment."""

    name: str
    type: str
    container: str = ""  # the name of the attached message that holds it

    def __str__(self) -> str:
        return f"{self.name} (in {self.container})" if self.container else self.name


@dataclass(frozen=True)
class AttachedFile:
    """An attachment with its content."""

    attachment: Attachment
    source: Message | str  # the part, or the text of an attached message

    def read(self) -> bytes | str:
        """Return text for a message, for HTML and for text with a declared charset, and otherwise bytes."""
        part = self.source
        if isinstance(part, str):
            return part
        has_charset = part.get_content_maintype() == "text" and part.get_content_charset()
        if not has_charset and part.get_content_type() != "text/html":
            return get_bytes(part)
        part_text = mime_parts.read_part_text(part)
        return "\n".join([part_text.text, *(f"[{warning}]" for warning in part_text.warnings)])


@dataclass
class Content:
    """The texts, events, files and warnings that were collected from a MIME subtree."""

    bodies: list[str] = field(default_factory=list)
    events: dict[str, str] = field(default_factory=dict)  # the description of each event, by its details
    inline_messages: list[str] = field(default_factory=list)
    files: list[AttachedFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    has_html: bool = False

    @property
    def body(self) -> str:
        """The non-empty bodies, separated by blank lines."""
        return "\n\n".join(filter(None, self.bodies))

    @property
    def text(self) -> str:
        """Events come first, so that no cut of a long body removes them."""
        body = self.body
        body_words = _collect_words(body) if self.events else set()
        events = [
            details if _collect_words(description) <= body_words else f"{details}\nDescription: {description}"
            for details, description in self.events.items()
        ]
        return "\n\n".join(filter(None, [*events, body, *self.inline_messages]))

    def extend(self, other: Content) -> None:
        """Append everything in `other` to this content."""
        self.bodies += other.bodies
        self.events |= other.events
        self.inline_messages += other.inline_messages
        self.files += other.files
        self.warnings += other.warnings
        self.has_html |= other.has_html


def get_effective_type(part: Message) -> str:
    """Return the content type of `part`. For a generic type, the file name may identify a container."""
    content_type = part.get_content_type()
    if content_type == "application/octet-stream":
        name = get_file_name(part).lower()
        return next((value for suffix, value in _TYPES_BY_EXTENSION.items() if name.endswith(suffix)), content_type)
    return _TYPE_ALIASES.get(content_type, content_type)


class ContentReader:
    """Reads one message. With `prefers_plain`, a plain alternative that has any text is used instead of the HTML."""

    def __init__(self, *, prefers_plain: bool = False) -> None:
        self.unpacked_messages: list[bytes] = []  # those that an encoding hides in the raw message
        self._prefers_plain = prefers_plain
        self._part_count = 0

    def read_part(self, part: Message, depth: int = 0) -> Content:
        """Raise RecursionError if `part` is nested deeper than MAX_DEPTH."""
        self._part_count += 1
        if self._part_count > MAX_PARTS:
            return Content(warnings=[f"Only its first {MAX_PARTS} parts were read."])
        if depth > MAX_DEPTH:
            raise RecursionError
        content_type = get_effective_type(part)
        if part.get_content_maintype() == "multipart" and part.is_multipart():
            return self._read_multipart(part, depth + 1)
        if content_type in CONTAINER_TYPES:
            return self._read_container(part, content_type, depth + 1)
        if part.get_content_maintype() == "message" and part.is_multipart():  # a delivery or read report
            return Content([sanitize_text(mime_parts.format_report(part)).strip()])
        is_text = part.get_content_maintype() in ("text", "multipart")
        has_name = bool(get_file_name(part))
        content = Content()
        is_inline = part.get_content_disposition() == "inline" and content_type in ("text/plain", "text/html")
        is_attachment = has_name or part.get_content_disposition() == "attachment"
        if is_text and (is_inline or not is_attachment):
            content = _read_text(part)
        if is_attachment or not is_text:
            content.files.append(_build_file(part))
        return content

    def _read_multipart(self, part: Message, depth: int) -> Content:
        children = get_children(part)
        subtype = part.get_content_subtype()
        content = Content()
        if subtype == "encrypted":
            return Content(files=list(map(_build_file, children[1:])), warnings=[ENCRYPTED_WARNING])
        if subtype == "alternative":
            displayable_parts = [child for child in children if child.get_content_type() not in _REDUNDANT_TYPES]
            return self._merge_alternatives([self.read_part(child, depth) for child in displayable_parts])
        for child in children:
            child_content = self.read_part(child, depth)
            if subtype == "report":
                child_content.inline_messages.clear()  # The returned mail is not what a bounce says.
            if subtype == "related" and child.get_content_type() == "text/css":
                continue
            content.extend(child_content)
        return content

    def _merge_alternatives(self, alternatives: list[Content]) -> Content:
        """Keep the files and events of all `alternatives`, and the body that says the most."""
        plain = next((content for content in alternatives if content.body and not content.has_html), Content())
        html = next((content for content in reversed(alternatives) if content.body and content.has_html), Content())
        selected = [plain] if self._prefers_plain and plain.body else _select_bodies(plain, html)
        merged = Content()
        for content in alternatives:
            is_selected = any(content is selected_content for selected_content in selected)
            merged.extend(content if is_selected else replace(content, bodies=[], has_html=False))
        return merged

    def _read_container(self, part: Message, content_type: str, depth: int) -> Content:
        """Return the content inside `part`. If it cannot be unpacked, return it as a file with a warning."""
        from harken.integrations.mail import containers  # The resident leaves containers to a child.

        try:
            if content_type == "message/rfc822":
                return self._read_attached_message(part, depth)
            if content_type == "text/calendar":
                return _read_calendar(part)
            unpack = containers.unpack_tnef if content_type == "application/ms-tnef" else containers.unpack_smime
            raw = unpack(get_bytes(part))
            if raw is None:
                return Content(files=[_build_file(part)], warnings=[ENCRYPTED_WARNING])
            return self.read_part(self._parse_unpacked(raw), depth)
        except TimeoutError, RecursionError:
            raise
        except Exception as error:  # These parsers define no common exception.
            file = _build_file(part)
            warning = f"Its part {file.attachment.name} cannot be read: {truncate_line(describe_error(error))}"
            return Content(files=[file], warnings=[sanitize_text(warning)])

    def _parse_unpacked(self, raw: bytes) -> Message:
        self.unpacked_messages.append(raw)
        return mime_parts.parse_mime(raw)

    def _read_attached_message(self, part: Message, depth: int) -> Content:
        transfer_encoding = part.get("content-transfer-encoding", "").lower()
        if not part.is_multipart():
            message = self._parse_unpacked(get_bytes(part))
        else:
            message = get_children(part)[0]
            # RFC 2046 forbids these encodings for a message, so the parser has not undone them.
            if transfer_encoding == "base64" and not message.keys():
                message = self._parse_unpacked(base64.b64decode(get_bytes(message) + b"=="))
            elif transfer_encoding == "quoted-printable":
                message = self._parse_unpacked(quopri.decodestring(mime_parts.serialize_message(message)))
        inner = self.read_part(message, depth)
        fields = {name: decode_words(message.get(name, "")) for name in ("From", "To", "Cc", "Date", "Subject")}
        fields["Attachments"] = ", ".join(str(file.attachment) for file in inner.files)
        fields["Not fully read"] = " ".join(inner.warnings)
        text = f"{format_fields(fields)}\n\n{inner.text}"
        name = get_file_name(part) or f"{truncate_line(fields['Subject'], 80) or 'message'}.eml"
        content = Content(files=[AttachedFile(Attachment(name, "message/rfc822"), text)], warnings=inner.warnings)
        for file in inner.files:
            attachment = replace(file.attachment, container=file.attachment.container or name)
            content.files.append(replace(file, attachment=attachment))
        if part.get_content_disposition() != "attachment" and part.get_content_maintype() == "message":
            content.inline_messages.append(f"[Attached mail: {name}]\n{text}")
        return content


def format_fields(fields: dict[str, str]) -> str:
    """Return a "name: value" line for each of `fields` that has a value."""
    return "\n".join(f"{name}: {value}" for name, value in fields.items() if value)


def _read_text(part: Message) -> Content:
    part_text = mime_parts.read_part_text(part)
    warnings = list(part_text.warnings)
    if re.search(r"(?m)^-----BEGIN PGP MESSAGE-----", part_text.text):
        warnings.append(ENCRYPTED_WARNING)
    return Content([part_text.text], warnings=warnings, has_html=part.get_content_subtype() == "html")


def _read_calendar(part: Message) -> Content:
    from harken.integrations.mail.invitations import (
        MAX_EVENTS,
        describe_events,  # The resident leaves icalendar to a child.
    )

    part_text = mime_parts.decode_part(part)
    events = describe_events(part_text.text)
    content = Content(
        events={sanitize_text(event.details): sanitize_text(event.description) for event in events[:MAX_EVENTS]}
    )
    content.warnings += part_text.warnings
    file = _build_file(part)
    if len(events) > MAX_EVENTS:
        content.warnings.append(f"Only {MAX_EVENTS} of the {len(events):,} events in {file.attachment.name} are shown.")
    if get_file_name(part) or content.warnings or not events:
        content.files.append(file)
    return content


def _build_file(part: Message) -> AttachedFile:
    content_type = part.get_content_type()
    location_name = truncate_line(decode_words(part.get("content-location", "").rpartition("/")[2]), 255)
    name = get_file_name(part) or location_name or f"(unnamed){guess_extension(content_type) or ''}"
    return AttachedFile(Attachment(name, content_type), part)


def _select_bodies(plain: Content, html: Content) -> list[Content]:
    """Select `html`, which a mail program shows, unless `plain` differs only in white space and emphasis marks."""
    unmarked_plain_text = _EMPHASIS.sub(r"\2", plain.body)
    if not html.body or html.body.split() in (plain.body.split(), unmarked_plain_text.split()):
        return [plain]
    plain_words = _collect_words(plain.body)
    html_words = _collect_words(html.body)
    is_html_stub = len(plain_words - html_words) > max(len(html_words), MIN_EXTRA_WORDS)
    return [plain, html] if is_html_stub else [html]


def _collect_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
