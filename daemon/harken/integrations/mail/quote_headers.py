"""Recognise the lines that a mail program puts above a quotation, by their form and by what they name."""

import re
from dataclasses import dataclass, replace

from harken.integrations.mail.reply_phrases import load_phrases, normalize_text

SENDER_NAME = "Harken"
MAX_HEADER_LINES = 14
MAX_ATTRIBUTION_LINES = 3
MAX_ATTRIBUTION_LENGTH = 300
MIN_WRAPPED_LENGTH = 65  # A shorter attribution fits on one line.
MIN_ATTRIBUTION_SIGNS = 3
MIN_WRAPPED_DATE_LENGTH = 55

_FIELD = re.compile(r"[\s*]*(?:[^\W\d_][^:：\d]{0,24}[:：]|\| [^|]{1,24}\|)")
_SEPARATOR = re.compile(r"[-_=—*]{3,}|\|[ |]*")
_TITLED_SEPARATOR = re.compile(r"[-_=—]{3,}[^-_=—].{0,40}?[-_=—]{3,}")
_BRACKETED_ADDRESS = re.compile(r"[<(\[]\s*[^\s<>@]+@[^<>]+[>)\]]")
_DATE = re.compile(r"(?<!\d)(?:20\d\d|\d\d?[./-]\d\d?[./-]\d\d)(?!\d)")
_TIME = re.compile(r"(?<![\d.])\d\d?[:.h]\d\d(?!\d|\.\d)")
_LEADING_DATE = re.compile(r"\s*(?:[^\s\d]+\s+){0,3}\S*\d")  # as in "On Saturday, January 9"


@dataclass(frozen=True)
class Origin:
    """What a quotation header says about the quoted mail."""

    subject: str
    addresses: tuple[str, ...]
    owner_names: tuple[str, ...] = ()  # the address and display name of the reply's sender
    is_known: bool = True  # False if the sent mail is unavailable, so that an attribution may name anyone

    def include_owner(self) -> Origin:
        """Return an origin that also matches the headers of the owner's earlier replies."""
        return replace(self, addresses=(*self.addresses, *self.owner_names))

    def is_owner_named_in(self, text: str) -> bool:
        """Return whether `text` contains the address or the display name of the reply's sender."""
        return any(name in text for name in self.owner_names)

    def is_named_in(self, text: str) -> bool:
        """Return whether `text` contains SENDER_NAME or one of `addresses`."""
        return SENDER_NAME in text or any(address.lower() in text.lower() for address in self.addresses)


def find_header_block(lines: list[str], origin: Origin) -> range | None:
    """Return the first block like Outlook's From, Sent, To and Subject that names `origin`, with its separator."""
    for index, line in enumerate(lines):
        if not (_FIELD.match(line) and origin.is_named_in(line)):
            continue
        end = _find_block_end(lines, index, origin)
        start = _find_block_start(lines, index, end, origin)
        fields = [line for line in lines[start:end] if _FIELD.match(line)]
        has_subject = _has_subject_suffix(lines[start:end], origin) or any(
            _has_subject_suffix([field], origin) for field in fields
        )
        has_address_and_date = "@" in line and any(map(_DATE.search, fields))
        if len(fields) >= 2 and (has_subject or has_address_and_date):
            return range(start, end)
    return None


def find_intermediate_reply(lines: list[str], origin: Origin) -> range | None:
    """Return the header block and body of an earlier reply by the owner, up to the header block of the notice."""
    owner_origin = origin.include_owner()
    outer_header = find_header_block(lines, owner_origin)
    if outer_header is None:
        return None
    sender_line = next(lines[index] for index in outer_header if owner_origin.is_named_in(lines[index]))
    if SENDER_NAME in sender_line or not origin.is_owner_named_in(sender_line):
        return None
    if not any(_has_subject_suffix(lines[outer_header.start : index + 1], origin) for index in outer_header):
        return None  # The owner pasted a mail of another thread.
    inner_header = find_header_block(lines[outer_header.stop :], owner_origin)
    return range(outer_header.start, outer_header.stop + inner_header.start) if inner_header else None


def _has_subject_suffix(lines: list[str], origin: Origin) -> bool:
    subject_key = normalize_text(origin.subject)
    return bool(subject_key) and normalize_text(" ".join(lines)).endswith(subject_key)


def _find_block_start(lines: list[str], sender_index: int, end: int, origin: Origin) -> int:
    """Return the index at which the header block around `sender_index` starts.

    Fields above the sender's are the owner's, unless they follow a titled separator or are the block's only date.
    """
    index = sender_index - 1
    while index >= max(sender_index - 3, 0) and _FIELD.match(lines[index]):
        index -= 1
    if index >= 0 and _TITLED_SEPARATOR.fullmatch(lines[index].strip()):
        return index
    subject_key = normalize_text(origin.subject)
    field_values = [normalize_text(_FIELD.sub("", line, count=1)) for line in lines[sender_index:end]]
    has_date = any(
        _DATE.search(line) and not (subject_key and (value in subject_key or subject_key in value))
        for line, value in zip(lines[sender_index:end], field_values, strict=True)
    )
    is_date_above = index < sender_index - 1 and not has_date and _has_timestamp(lines[sender_index - 1])
    return _find_separator_start(lines, sender_index - 1 if is_date_above else sender_index)


def _has_timestamp(text: str) -> bool:
    return bool(_DATE.search(text) and _TIME.search(text))


def is_separator(line: str) -> bool:
    """Return whether `line` is a horizontal rule, with or without a title."""
    return bool(_SEPARATOR.fullmatch(line.strip()) or _TITLED_SEPARATOR.fullmatch(line.strip()))


def _find_block_end(lines: list[str], sender_index: int, origin: Origin) -> int:
    subject_key = normalize_text(origin.subject)
    end = sender_index + 1
    has_subject = False
    for index in range(end, min(sender_index + MAX_HEADER_LINES, len(lines))):
        line = lines[index]
        if not line.strip():
            if has_subject:
                break
            continue
        is_adjacent = index == end
        is_wrapped_subject = not has_subject and normalize_text(line) in subject_key
        is_wrapped_address = _BRACKETED_ADDRESS.fullmatch(line.strip())
        # After a blank line, only the subject shows that the fields still belong to the block.
        if not (_FIELD.match(line) or (is_adjacent and (is_wrapped_subject or is_wrapped_address))):
            break
        has_subject = has_subject or _has_subject_suffix(lines[sender_index : index + 1], origin)
        if is_adjacent or has_subject:
            end = index + 1
    return end


def _find_separator_start(lines: list[str], start: int) -> int:
    """Return the index of a separator line that directly precedes line `start`, or else `start`."""
    index = _skip_blank_lines(lines, start) - 1
    if index < 0:
        return start
    return index if is_separator(lines[index]) else start


def _skip_blank_lines(lines: list[str], end: int) -> int:
    while end > 0 and not lines[end - 1].strip():
        end -= 1
    return end


def find_attribution(lines: list[str], quote_start: int, origin: Origin) -> range | None:
    """Return the lines like "On 9 January 2027, Harken wrote:" that end just above line `quote_start`."""
    end = _skip_blank_lines(lines, quote_start)
    for start in range(end - 1, max(end - MAX_ATTRIBUTION_LINES, 0) - 1, -1):
        text = " ".join(lines[start:end]).strip()
        if not lines[start].strip() or lines[start].startswith(">") or len(text) > MAX_ATTRIBUTION_LENGTH:
            return None
        if start < end - 1 and len(text) < MIN_WRAPPED_LENGTH and not _is_fragment(lines[end - 1]):
            return None
        if _is_attribution(text, origin) and (start == end - 1 or _can_begin_attribution(lines[start], origin)):
            is_date_above = start > 0 and not _DATE.search(text) and _is_wrapped_date(lines[start - 1], text)
            return range(start - 1 if is_date_above else start, end)
    return None


def _is_fragment(line: str) -> bool:
    return len(line.split()) <= 3 and line.rstrip().endswith((":", "："))


def _can_begin_attribution(line: str, origin: Origin) -> bool:
    return origin.is_named_in(line) or bool(_DATE.search(line) or _BRACKETED_ADDRESS.search(line))


def _is_wrapped_date(line: str, rest: str) -> bool:
    """Return whether `line` is the first half of an attribution whose second half, `rest`, has no date."""
    if not _has_timestamp(line) or line.rstrip().endswith((".", "!", "?")):
        return False
    if SENDER_NAME in line:
        return SENDER_NAME not in rest
    if _has_verb(line):
        return not _has_verb(rest)
    rest_prefix = rest.partition(SENDER_NAME)[0]
    is_continuation = len(rest_prefix.split()) <= 1 or _has_verb(rest_prefix)
    return is_continuation and len(line) >= MIN_WRAPPED_DATE_LENGTH and bool(_LEADING_DATE.match(line))


def _has_verb(text: str) -> bool:
    return any(verb in text.lower() for verb in load_phrases()["attribution_verbs"])


def _is_attribution(text: str, origin: Origin) -> bool:
    if text.startswith(f"{SENDER_NAME},"):  # The owner addresses Harken.
        return False
    if origin.is_known and not (origin.is_named_in(text) or origin.is_owner_named_in(text)):
        return False
    # With neither a verb nor an address, only the order "timestamp, name" distinguishes it from a sentence.
    if not (_has_verb(text) or "@" in text or _has_timestamp(text.partition(SENDER_NAME)[0])):
        return False
    signs = [
        origin.is_named_in(text),
        _BRACKETED_ADDRESS.search(text),
        _DATE.search(text),
        text.rstrip("\u200e\u200f\u202c ").endswith((":", "：")),
        _has_verb(text),
    ]
    return sum(map(bool, signs)) >= MIN_ATTRIBUTION_SIGNS


def find_first_attribution(lines: list[str], origin: Origin) -> range | None:
    """Return the first attribution of a mail from `origin`, with its wrapped last line."""
    for index, line in enumerate(lines):
        if origin.is_named_in(line):
            ends = [end for end in range(index + 1, index + 4) if end <= len(lines)]
            colon_ends = [end for end in ends if lines[end - 1].rstrip().endswith((":", "："))]
            for end in [*colon_ends, index + 1]:
                attribution = find_attribution(lines, end, origin)
                if attribution and index in attribution:
                    return attribution
    return None


def find_introduction(lines: list[str], origin: Origin) -> range | None:
    """Return the first header block or attribution that names `origin`."""
    header = find_header_block(lines, origin)
    attribution = find_first_attribution(lines, origin)
    if attribution and (header is None or attribution.stop <= header.start):
        return attribution
    return header
