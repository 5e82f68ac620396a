"""Sanitize, format and match text."""

import re
from fnmatch import fnmatchcase

from harken.common.redaction import redact_text

# Control characters, including the bidirectional controls that reorder displayed text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def sanitize_text(text: str) -> str:
    """Return `text` with secrets redacted and with lone surrogates, as in file names and malformed mail, replaced."""
    return redact_text(_replace_surrogates(text))


def _replace_surrogates(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def replace_control_characters(text: str) -> str:
    """Return `text` in a form that is safe to print to a terminal.

    Control characters other than tab and newline become U+FFFD, CRLF becomes LF, and lone surrogates become `?`.
    """
    return _CONTROL_CHARACTERS.sub("\ufffd", _replace_surrogates(text).replace("\r\n", "\n"))


def truncate_line(text: str, width: int = 120) -> str:
    """Return `text` with its whitespace collapsed, as one line of at most `width` characters.

    A longer line is redacted and then truncated with an ellipsis. Only the first 8 * `width` characters are read.
    """
    line = " ".join(text[: width * 8].split())
    if len(line) > width:  # Redact first, because a truncated secret would no longer match.
        line = redact_text(line)
    return line if len(line) <= width else line[: width - 1] + "…"


def format_count(number: int, noun: str) -> str:
    """Return `number` and `noun`, with a plural `s` unless `number` is 1, such as `1,200 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def matches_wildcard(pattern: str, text: str) -> bool:
    """Return whether all of `text` matches `pattern`, ignoring case.

    Only `*` and `?` are wildcards, because brackets are common in subjects and folder names.
    """
    return fnmatchcase(text.casefold(), pattern.casefold().replace("[", "[[]"))


def contains_pattern(pattern: str, text: str) -> bool:
    """Like `matches_wildcard`, but a `pattern` with no `*` may match anywhere in `text`."""
    return matches_wildcard(pattern if "*" in pattern else f"*{pattern}*", text)
