"""Read one MIME part: its children, bytes, file name and text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from email import policy
from email.message import Message
from email.parser import BytesParser
from typing import cast

from harken.common import charsets
from harken.common.text import sanitize_text, truncate_line
from harken.common.text_decoding import BinaryContentError
from harken.integrations.mail.headers import LenientPolicy, decode_parameter, decode_words, find_header_codec

MAX_DEPTH = 50
MAX_HTML_LENGTH = 1 << 20  # characters that are read of an HTML part


@dataclass(frozen=True)
class PartText:
    """The text of a MIME part, and the warnings from decoding it."""

    text: str
    warnings: tuple[str, ...] = ()


def parse_mime(raw: bytes, *, default_codec: str | None = None, headers_only: bool = False) -> Message:
    """Parse `raw` leniently into a MIME tree.

    `default_codec` is for raw 8-bit headers in a message that declares no charset. None detects the encoding.
    """
    lenient_policy = LenientPolicy(header_codec=find_header_codec(raw) or default_codec)  # type: ignore[call-arg]
    return BytesParser(policy=lenient_policy).parsebytes(raw, headersonly=headers_only)


def get_children(part: Message) -> list[Message]:
    """Return the direct subparts of `part`, or an empty list if it has none."""
    return cast(list[Message], part.get_payload()) if part.is_multipart() else []


def get_bytes(part: Message) -> bytes:
    """Return the content of `part` without its transfer encoding. A multipart gives empty bytes."""
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def get_file_name(part: Message) -> str:
    """Return the decoded file name of `part`, or "" if it has none."""
    value = part.get_param("filename", header="content-disposition") or part.get_param("name") or ""
    if isinstance(value, tuple):  # RFC 2231: each character of the text stands for one byte.
        label, _, text = value
        is_raw_text = any(ord(character) > 0xFF for character in text)
        value = text if is_raw_text else decode_parameter(text.encode("latin-1"), label or "")
    return truncate_line(decode_words(value), 255)


def iterate_leaves(part: Message, depth: int = 0) -> Iterator[Message]:
    """Yield the parts of `part` that are not multiparts. An attached message is one part."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    if depth >= MAX_DEPTH:
        raise RecursionError
    for child in get_children(part):
        yield from iterate_leaves(child, depth + 1)


def serialize_message(message: Message) -> bytes:
    """Return `message` as bytes, without folding its headers again."""
    return message.as_bytes(policy=policy.compat32.clone(max_line_length=0))


def format_report(part: Message) -> str:
    """Return the header blocks of a message/* part. For a returned message that excludes its body."""
    blocks = []
    for child in get_children(part):
        blocks.append("\n".join(f"{name}: {value}" for name, value in child.items()))
        # The parser takes further blocks, and free text in place of fields, for a body.
        if part.get_content_subtype() not in ("rfc822", "global"):
            blocks.append(decode_part(child).text.strip())
    return "\n\n".join(filter(None, blocks))


def decode_part(part: Message) -> PartText:
    """Return the characters of `part`, with markup unchanged."""
    label = part.get_content_charset() or ""
    content = get_bytes(part)
    try:
        decoded = charsets.decode_labelled_content(content, label, is_html=part.get_content_subtype() == "html")
    except BinaryContentError:
        return PartText("", (f"A part of type {part.get_content_type():.60} holds binary data, not text.",))
    warnings = []
    if not charsets.is_unspecific_label(label) and charsets.find_codec(label) is None:
        warnings.append(f"Its charset {label!r:.40} is unknown, so it was read as {decoded.encoding}.")
    elif decoded.is_guessed:
        warnings.append(f"It declares no charset, so {decoded.encoding} was guessed.")
    try:
        content.decode(decoded.encoding)
    except UnicodeError:
        warnings.append(f"Bytes that are not valid {decoded.encoding} were replaced with \ufffd.")
    return PartText(sanitize_text(decoded.text).replace("\r\n", "\n"), tuple(warnings))


def read_part_text(part: Message) -> PartText:
    """Return the text of `part` as a mail program displays it."""
    decoded = decode_part(part)
    text = decoded.text
    warnings = decoded.warnings
    if part.get_content_subtype() == "html":
        from harken.common.html_text import convert_html  # The resident leaves HTML to a child.

        if len(text) > MAX_HTML_LENGTH:
            warnings += (f"Its HTML is cut at {MAX_HTML_LENGTH:,} characters.",)
        text = sanitize_text(convert_html(text[:MAX_HTML_LENGTH]))
    elif str(part.get_param("format", "")).lower() == "flowed":
        text = _unwrap_flowed(text, deletes_space=str(part.get_param("delsp", "")).lower() == "yes")
    return PartText(text.strip(), warnings)


def _unwrap_flowed(text: str, *, deletes_space: bool) -> str:
    """Join the soft line breaks of RFC 3676 text."""
    chunks = []
    open_quote_marks = None  # those of the previous line, if it ends in a soft break
    for line in text.split("\n"):
        match = re.fullmatch(r"(?s)(>*) ?(.*)", line)
        assert match
        quote_marks, content = match.groups()
        is_delimiter = content == "-- "
        if quote_marks != open_quote_marks or is_delimiter:
            chunks.append(f"\n{quote_marks} " if quote_marks else "\n")
        is_soft_break = content.endswith(" ") and not is_delimiter
        chunks.append(content[:-1] if is_soft_break and deletes_space else content)
        open_quote_marks = quote_marks if is_soft_break else None
    return "".join(chunks)
