"""Map the charset labels of mail and web pages to codecs, as the WHATWG Encoding Standard does."""

import codecs
import re

import webencodings

from harken.common.errors import HarkenError
from harken.common.text_decoding import DecodedText, decode_text, normalize_encoding

META_SCAN_BYTES = 16 << 10

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_META_CHARSET = re.compile(rb"""(?i)<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w:.-]+)""")
_UNSPECIFIC_LABELS = frozenset({"", "ascii", "us-ascii", "ansi_x3.4-1968", "unknown-8bit", "x-unknown"})
# The Python codecs of these names decode fewer characters than the standard's decoders.
_CODEC_OVERRIDES = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext", "euc-jp": "euc_jis_2004"}


def is_unspecific_label(label: str) -> bool:
    """Return whether `label` is one that software writes when it does not know the charset."""
    return label.strip().lower() in _UNSPECIFIC_LABELS


def find_codec(label: str) -> str | None:
    """Return the Python codec that senders mean by `label`, or None if `label` is unspecific or unknown."""
    if is_unspecific_label(label):
        return None
    encoding = webencodings.lookup(label)
    if encoding is not None and encoding.name not in ("replacement", "x-user-defined"):
        return _CODEC_OVERRIDES.get(encoding.name, str(encoding.codec_info.name))
    try:
        return normalize_encoding(label)  # Mail also uses charsets that browsers reject, such as UTF-7.
    except HarkenError:
        return None


def decode_labelled_content(content: bytes, label: str, *, is_html: bool = False) -> DecodedText:
    """Decode `content` by its byte order mark, by `label`, by its <meta> element if `is_html`, or by detection.

    Raise BinaryContentError if detection finds binary data.
    """
    return decode_text(content, select_codec(content, label, is_html=is_html))


def select_codec(content: bytes, label: str, *, is_html: bool = False) -> str | None:
    """Return the codec for `content`, or None if its encoding has to be detected."""
    if content.startswith(_BYTE_ORDER_MARKS):
        return None
    codec = find_codec(label)
    if codec is None and is_html and (match := _META_CHARSET.search(content, 0, META_SCAN_BYTES)):
        codec = find_codec(match[1].decode().lower().replace("utf-16", "utf-8"))  # The element was readable as ASCII.
    if codec is None and content.isascii() and b"\x1b" not in content and b"\0" not in content:
        return "ascii"
    return codec
