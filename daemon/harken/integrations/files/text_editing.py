"""Changing the bytes of a text file while preserving its encoding, byte order mark and line endings."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from pathlib import PurePath

from harken import documents
from harken.common.errors import HarkenError
from harken.common.text import format_count
from harken.common.text_decoding import BOM, BinaryContentError, decode_text, normalize_encoding

# Codecs that add a byte order mark, each with the codecs for its byte orders, which treat the mark as a character.
_BYTE_ORDER_CODECS = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}
_LINE_ENDING = re.compile(r"(\r\n|\r|\n)")
_ONE_LINE_ENDING = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_RTF_SIGNATURE = "{\\rtf"
_BINARY_SUFFIX = re.compile(
    r"\.(?:pdf|do[ct][xm]?|xl[st][xmb]?|pp[st][xm]?|od[tspg]|pages|numbers|epub|mobi"
    r"|png|jpe?g|gif|webp|bmp|tiff?|ico|hei[cf]|avif|psd|mp[34]|m4[av]|wav|flac|ogg|opus|mov|mkv|avi|webm"
    r"|zip|t?gz|bz2|xz|zst|7z|rar|tar|jar|iso|dmg|exe|dll|sqlite3?|parquet|[ot]tf|woff2?)",
    re.I,
)
_TEXT_ALTERNATIVE = "Write a text file such as .md, .txt or .csv under another name, or produce it with run_shell."


@dataclass(frozen=True)
class TextFile:
    """A decoded file. Each method returns new content, or raises HarkenError if it cannot preserve the format."""

    content: bytes
    text: str  # Includes the byte order mark and the original line endings.
    encoding: str
    is_encoding_guessed: bool

    def replace_all(self, new: str) -> bytes:
        """Return the content with `new` as its entire text."""
        start = len(BOM) if self.text.startswith(BOM) else 0
        return self._replace_range(start, len(self.text), new.removeprefix(BOM) if start else new)

    def replace_once(self, old: str, new: str) -> bytes:
        """Return the content with the only occurrence of `old` replaced. Any line ending in `old` matches any other."""
        pattern = _ONE_LINE_ENDING.join(map(re.escape, _LINE_ENDING.split(old)[::2]))
        spans = [match.span() for match in re.finditer(pattern, self.text)]
        if len(spans) != 1:
            raise HarkenError(
                f"`old` stands {format_count(len(spans), 'time')} in the file.",
                "Quote one place exactly, with enough around it.",
            )
        return self._replace_range(*spans[0], new)

    def append(self, new: str) -> bytes:
        """Return the content with `new` added, starting on a new line."""
        is_line_open = bool(self.text.removeprefix(BOM)) and not self.text.endswith(("\r", "\n"))
        if is_line_open and new and not new.startswith(("\r", "\n")):
            new = f"\n{new}"
        return self._replace_range(len(self.text), len(self.text), new)

    def _replace_range(self, start: int, end: int, new: str) -> bytes:
        replaced = self.text[start:end]
        if line_ending := _find_line_ending(replaced) or _find_line_ending(self.text):
            new = _convert_line_endings(new, replaced, line_ending)
        expected_text = self.text[:start] + new + self.text[end:]
        if self.text.startswith(_RTF_SIGNATURE) and not _is_rtf(expected_text):
            raise HarkenError(
                "The file is an RTF document, and that text would be outside its markup.", _TEXT_ALTERNATIVE
            )
        # The original bytes are copied, because some code pages have two byte sequences for one character.
        errors = _get_error_handler(self.encoding)
        start_offset = len(self.text[:start].encode(self.encoding, errors))
        end_offset = len(self.text[:end].encode(self.encoding, errors))
        content = self.content[:start_offset] + self._encode(new) + self.content[end_offset:]
        if _decode_content(content, self.encoding) != expected_text:
            raise HarkenError(f"The file cannot be changed in {self.encoding} without damage.", _TEXT_ALTERNATIVE)
        return content

    def _encode(self, new: str) -> bytes:
        remediation = "If you know the file's encoding, give it as `encoding`. Otherwise write a new file."
        # A character that the file already has is stored as the bytes it was read from, even if the guess is wrong.
        if self.is_encoding_guessed and not new.isascii():
            characters = set(self.text)
            new_character = next(
                (character for character in new if not character.isascii() and character not in characters), None
            )
            if new_character:
                cause = (
                    f"The file's encoding was guessed as {self.encoding}, so {new_character!r} may be stored wrongly."
                )
                raise HarkenError(cause, remediation)
        try:
            return new.encode(self.encoding)
        except UnicodeEncodeError as error:
            cause = f"The file's encoding is {self.encoding}, which cannot represent {error.object[error.start]!r}."
            raise HarkenError(cause, remediation) from None


def parse_text_file(name: str, content: bytes, encoding: str = "") -> TextFile:
    """Decode `content`, which is empty for a new file. `encoding` selects a code page instead of the detected one.

    Raise HarkenError if `content` is binary, if it is empty and the suffix of `name` denotes a binary format, or if
    `encoding` contradicts it.
    """
    requested = normalize_encoding(encoding) if encoding else None
    if not content:
        check_text_suffix(name)
        if requested in _BYTE_ORDER_CODECS:
            return parse_text_file(name, "".encode(requested))
        return TextFile(b"", "", requested or "utf-8", is_encoding_guessed=False)
    binary_error = HarkenError(f"{name} is a binary file, which text would destroy.", _TEXT_ALTERNATIVE)
    if documents.is_document(content):
        raise binary_error
    try:
        decoded = decode_text(content)
    except BinaryContentError:
        raise binary_error from None
    candidates = _BYTE_ORDER_CODECS.get(decoded.encoding, ())
    detected = next((codec for codec in candidates if content.startswith(BOM.encode(codec))), decoded.encoding)
    if detected.startswith("utf-"):
        is_contradicted = requested and not detected.startswith(requested.removesuffix("-sig"))
        selected = detected
    else:
        is_contradicted = requested and requested.startswith(tuple(_BYTE_ORDER_CODECS))
        selected = requested or (detected if decoded.is_guessed else "utf-8")
    if is_contradicted:
        actual = "ASCII" if content.isascii() and not detected.startswith("utf-") else detected
        raise HarkenError(f"{name} keeps its encoding, {actual}. It is not {encoding}.", "Leave `encoding` out.")
    return TextFile(content, _decode_content(content, selected), selected, decoded.is_guessed and not requested)


def check_text_suffix(name: str) -> None:
    """Raise HarkenError if the suffix of `name` denotes a binary format."""
    suffix = PurePath(name).suffix
    if _BINARY_SUFFIX.fullmatch(suffix):
        raise HarkenError(f"{suffix} is a binary format, so text saved as {name} would not open.", _TEXT_ALTERNATIVE)


def _get_error_handler(encoding: str) -> str:
    """Return the error handler under which invalid bytes survive decoding and encoding."""
    return "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def _decode_content(content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding, _get_error_handler(encoding))
    except UnicodeDecodeError as error:
        raise HarkenError(f"The file is not valid {encoding} at byte {error.start}.", _TEXT_ALTERNATIVE) from None


def _is_rtf(text: str) -> bool:
    return text.startswith(_RTF_SIGNATURE) and text.rstrip().endswith("}")


def _find_line_ending(text: str) -> str | None:
    """Return the most frequent line ending of `text`, or None if it has none."""
    counts = Counter(_LINE_ENDING.findall(text))
    return max(counts, key=counts.__getitem__, default=None)


def _convert_line_endings(new: str, replaced: str, default_ending: str) -> str:
    """Give each line of `new` the ending that the same line has in `replaced`, or else `default_ending`."""
    endings_by_line: defaultdict[str, deque[str]] = defaultdict(deque)
    tokens = _LINE_ENDING.split(replaced)
    for line, ending in zip(tokens[::2], tokens[1::2], strict=False):
        endings_by_line[line].append(ending)
    *lines, last_line = _LINE_ENDING.split(new)[::2]
    converted_lines = []
    for line in lines:
        endings = endings_by_line.get(line)
        converted_lines.append(line + (endings.popleft() if endings else default_ending))
    return "".join(converted_lines) + last_line
