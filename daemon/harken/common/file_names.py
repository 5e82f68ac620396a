"""Match file names by appearance. macOS writes decomposed accents and U+202F, which nobody types."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

from harken.common.errors import HarkenError

_SPACES = "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_ZERO_WIDTH = "\xad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufe0e\ufe0f\ufeff"
# No replacement is a path separator, a dot or a wildcard.
_EQUIVALENTS = str.maketrans(
    dict.fromkeys(_SPACES, " ")
    | dict.fromkeys(_ZERO_WIDTH, "")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d", '"')
)


class AmbiguousNameError(HarkenError):
    """`name` matches several directory entries with the same appearance, which `candidates` lists."""

    def __init__(self, name: str, candidates: list[Path]) -> None:
        spellings = ", ".join(ascii(candidate.name) for candidate in candidates)
        super().__init__(
            f"{name!r} matches {len(candidates)} names that look alike: {spellings}.",
            "Give one of them with its escapes.",
            untrusted_source="file names",
        )
        self.candidates = candidates


def normalize_name(text: str) -> str:
    """Return the form of `text` that all strings with the same appearance share. Letter case is preserved."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_EQUIVALENTS))


def format_name(name: str) -> str:
    """Return `name`, quoted and escaped if it has characters that are invisible or could forge a row of a listing."""
    is_printable = name.isprintable() or all(character.isprintable() or character in _SPACES for character in name)
    return name if is_printable else repr(name)


def match_path(path: Path, *, directories_only: bool = False) -> Path:
    """Return the absolute `path` with each component that does not exist replaced by the entry that looks like it.

    An exact name always wins, and a component with no match is kept. Symbolic links are not resolved, and no access is
    checked. Raise AmbiguousNameError if several entries match.
    """
    if os.path.lexists(path):
        return path
    matched_path = Path(path.anchor)
    for index, name in enumerate(path.parts[1:], 1):
        if os.path.lexists(matched_path / name):
            matched_path /= name
            continue
        candidates = _list_lookalikes(matched_path, name)
        if directories_only:
            candidates = [candidate for candidate in candidates if os.path.isdir(candidate)]
        if len(candidates) > 1:
            raise AmbiguousNameError(name, candidates)
        if not candidates:
            return matched_path.joinpath(*path.parts[index:])
        matched_path = candidates[0]
    return matched_path


def match_configured_path(path: Path, *, directories_only: bool = False) -> Path:
    """Like `match_path`, but return an ambiguous `path` unchanged, so that it permits none of the candidates."""
    with suppress(AmbiguousNameError):
        return match_path(path, directories_only=directories_only)
    return path


def _list_lookalikes(directory: Path, name: str) -> list[Path]:
    try:
        entries = os.listdir(directory)
    except OSError:
        return []
    expected = normalize_name(name).strip(" ")
    matches = [entry for entry in entries if normalize_name(entry).strip(" ") == expected]
    if not matches and "\\" in name:
        matches = [entry for entry in entries if name in _list_escaped_forms(entry)]
    return [directory / entry for entry in sorted(matches)]


def _list_escaped_forms(name: str) -> list[str]:
    """Return the forms in which listings and errors show `name`, with and without quotes."""
    return [repr(name), repr(name)[1:-1], ascii(name), ascii(name)[1:-1]]
