"""Decode bytes of unknown encoding. This is the only module that detects an encoding."""

import codecs
from dataclasses import dataclass

from harken.common.errors import HarkenError

BOM = "\ufeff"

# chardet reports these only for a byte order mark or for valid multibyte UTF-8.
_SELF_IDENTIFYING_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


class BinaryContentError(HarkenError):
    """The content is not text in any encoding."""


@dataclass(frozen=True)
class DecodedText:
    """Decoded text, and the encoding that was used."""

    text: str  # Has no byte order mark, the original line endings, and U+FFFD for each invalid byte sequence.
    encoding: str  # The name of a Python codec.
    is_guessed: bool  # The encoding was chosen by statistics, so non-ASCII characters may be wrong.


def decode_text(content: bytes, encoding: str | None = None) -> DecodedText:
    """Decode `content` as `encoding`, or as the detected encoding if `encoding` is None or empty.

    Raise BinaryContentError if detection finds binary data, and HarkenError if `encoding` is not a text encoding.
    """
    selected_encoding = normalize_encoding(encoding or _detect_encoding(content))
    text = content.decode(selected_encoding, "replace").removeprefix(BOM)
    is_certain = bool(encoding) or selected_encoding in _SELF_IDENTIFYING_ENCODINGS or text.isascii()
    return DecodedText(text, selected_encoding, is_guessed=not is_certain)


def normalize_encoding(encoding: str) -> str:
    """Return the canonical codec name of `encoding`. Raise HarkenError if it is not a text encoding."""
    try:
        b"\xff".decode(encoding, "replace")  # Unlike codecs.lookup, this rejects codecs such as base64 and idna.
    except LookupError, ValueError:
        raise HarkenError(f"`encoding` {encoding!r:.40} is not a text encoding.", "Give one such as cp1252.") from None
    return codecs.lookup(encoding).name


def _detect_encoding(content: bytes) -> str:
    import chardet

    # The default era includes DOS and mainframe code pages, under which "Total £45" is detected as Greek.
    result = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) or 1,
        prefer_superset=True,
        compat_names=False,
    )
    if result["encoding"] is None:
        raise BinaryContentError("It is binary data, not text.")
    return result["encoding"]
