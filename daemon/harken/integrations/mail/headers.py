"""Decode header values: raw 8-bit text, encoded words, and address lists as real senders write them."""

import re
from collections.abc import Callable
from contextlib import suppress
from email import policy
from email.errors import HeaderParseError
from email.header import decode_header
from email.utils import getaddresses, unquote

from harken.common import charsets
from harken.common.email_addresses import Address
from harken.common.text import sanitize_text
from harken.common.text_decoding import BinaryContentError, decode_text

MAX_HEADER_LENGTH = 64 << 10  # bytes that are fetched of the headers, and characters that are read of one header
MAX_SHORT_HEADER_LENGTH = 8000  # characters that are read of a header other than To and Cc

_ENCODED_WORD = r"=\?[^?\s]+\?[bBqQ]\?[^?]*\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*")
_QUOTED_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*+"|\([^()]*\)""")
_CHARSET_PARAMETER = re.compile(rb"""(?i)\bcharset="?([\w:.-]+)""")
_BRACKETED_ADDRESS = re.compile(r"<([^<>]*)>")
_LIST_ITEM = re.compile(r"(?:<[^<>]*>|[^,;，；])+")


class LenientPolicy(policy.Compat32):
    """The older parser, which accepts the unquoted parameters of real mail, with each header as one line of text."""

    header_codec: str | None = None  # for raw header bytes that are not UTF-8; None detects it

    def header_fetch_parse(self, name: str, value: str) -> str:
        max_length = MAX_HEADER_LENGTH if name.lower() in ("to", "cc") else MAX_SHORT_HEADER_LENGTH
        raw_value = value[:max_length].encode("utf-8", "surrogateescape")
        codec = "utf-8" if is_utf8(raw_value) else self.header_codec
        try:
            text = decode_text(raw_value, codec).text
        except BinaryContentError:
            text = raw_value.decode("utf-8", "replace")
        return " ".join(text.split())


def is_utf8(raw_headers: bytes) -> bool:
    """Return whether `raw_headers` is UTF-8, as RFC 6532 requires. An escape sequence means ISO 2022."""
    return b"\x1b$" not in raw_headers and raw_headers.decode("utf-8", "ignore").encode() == raw_headers


def find_header_codec(raw: bytes) -> str | None:
    """Return the codec of the first body in `raw`, which a sender that ignores RFC 6532 also uses for headers."""
    match = _CHARSET_PARAMETER.search(raw, 0, MAX_HEADER_LENGTH)
    codec = charsets.find_codec(match[1].decode()) if match else None
    return None if codec is None or codec.startswith("utf") else codec


def decode_words(value: str) -> str:
    """Return `value` with its RFC 2047 encoded words decoded. A malformed word stays as it is."""
    return " ".join(sanitize_text(_ENCODED_WORDS.sub(_decode_adjacent_words, value)).split())


def _decode_adjacent_words(match: re.Match[str]) -> str:
    try:
        chunks = decode_header(match[0])  # This joins the bytes of a character that is split between two words.
    except HeaderParseError, ValueError:
        return match[0]
    return "".join(decode_parameter(content, label or "") for content, label in chunks)


def decode_parameter(content: bytes, label: str) -> str:
    """Decode an encoded word or an RFC 2231 value. The resident calls this, so an unknown `label` means UTF-8."""
    charset = label.partition("*")[0]  # RFC 2231 appends a language.
    return decode_text(content, charsets.find_codec(charset) or "utf-8").text


def parse_address_list(value: str) -> list[Address]:
    """Return every recipient in `value`, whether commas, semicolons or spaces separate them."""
    masked = re.sub(_ENCODED_WORD, _mask_match, _QUOTED_OR_COMMENT.sub(_mask_match, value))
    addresses = []
    name_start = None  # where a display name with an unquoted comma began
    for item in _LIST_ITEM.finditer(masked):
        group_name = re.match(r"[^<>@:]*:", item[0])
        start = item.start() + (group_name.end() if group_name else 0)
        brackets = [match for match in _BRACKETED_ADDRESS.finditer(masked, start, item.end()) if match[1].strip()]
        if not brackets and "@" not in item[0]:
            if name_start is None and masked[start : item.end()].strip():
                name_start = start
            continue
        if brackets and name_start is not None:
            start = name_start
        name_start = None
        for bracket in brackets:
            name = decode_words(unquote(value[start : bracket.start()].strip()))
            address = re.sub(r"\([^()]*\)", "", value[bracket.start(1) : bracket.end(1)]).strip()
            addresses.append(Address(name, address))
            start = bracket.end()
        addresses += _parse_bare_addresses(value[start : item.end()], masked[start : item.end()])
    return addresses or ([Address(decode_words(value), "")] if value else [])


def _mask_match(match: re.Match[str]) -> str:
    """Hide the separators in a quoted string, a comment or an encoded word, and keep all offsets."""
    is_quoted_address = re.fullmatch(r'"[^\s"<>,;@]+@[^\s"<>,;@]+"', match[0])
    if is_quoted_address:
        return match[0]
    filler = " " if match[0].startswith("(") else "_"
    return filler * len(match[0])


def _parse_bare_addresses(value: str, masked: str) -> list[Address]:
    comment = re.search(r"\(([^()]*)\)", value)
    name = decode_words(comment[1]) if comment else ""
    words = [value[word.start() : word.end()] for word in re.finditer(r"[^\s<>]+", masked) if "@" in word[0]]
    return [Address(name, unquote(word).strip("'")) for word in words]


def parse_sender(value: str, decode_name: Callable[[str], str] = decode_words) -> Address:
    """Return the last address in `value`, since an unquoted display name may look like an earlier one."""
    # A quoted string or a comment is part of a display name, whatever commas and brackets it holds.
    masked = _QUOTED_OR_COMMENT.sub(lambda match: " " * len(match[0]), value)
    with suppress(RecursionError):
        pairs = [(name, address) for name, address in getaddresses([value]) if "@" in address[1:]]
        if pairs and (len(pairs) > 1) == ("," in masked):
            name, address = pairs[-1]
            return Address(decode_name(name), address)
    # Real senders leave commas and @ unquoted in their names, which the strict parser rejects.
    if brackets := list(_BRACKETED_ADDRESS.finditer(masked)):
        bracket = brackets[-1]
        address = value[bracket.start(1) : bracket.end(1)].strip()
        return Address(decode_name(value[: bracket.start()].strip(' "')), address)
    bare_addresses = [word for word in masked.split() if "@" in word]
    return Address("", bare_addresses[-1]) if bare_addresses else Address(decode_name(value), "")
