"""Choose between decoding text and parsing in a child process, and cache what was parsed."""

import asyncio
import hashlib
import re
import sys
from pathlib import PurePath

from cachetools import TTLCache

from harken.common.text import format_count
from harken.common.text_decoding import BinaryContentError, decode_text
from harken.documents import extraction
from harken.documents.document import SUPPORTED_FORMATS, Document
from harken.processes.isolated_call import ParserProcess

CACHE_BYTES = 64 << 20
CACHE_TTL_SECONDS = 600

_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
# Web applications export HTML under these suffixes. An attachment or a download has no name here.
_DISGUISED_HTML_SUFFIXES = ("", ".xls", ".doc")
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|meta|table)[\s>]", re.I)


def _measure_document(document: Document) -> int:
    return sys.getsizeof(document.text) + 1024


# The key is a digest of the content, so a hit requires the bytes, which only a permitted read provides, and a changed
# file misses. The cache is never written to disk.
_cache: TTLCache[bytes, Document] = TTLCache(CACHE_BYTES, CACHE_TTL_SECONDS, getsizeof=_measure_document)


def is_document(content: bytes) -> bool:
    """Return whether `content` has the signature of a PDF or of an office format's container."""
    return extraction.is_pdf(content) or content.startswith((extraction.ZIP_SIGNATURE, extraction.OLE_SIGNATURE))


async def read_document(
    content: bytes, child: ParserProcess | None = None, *, name: str = "", encoding: str = "", raw: bool = False
) -> Document:
    """Return the text of `content` and what it lacks. Raise HarkenError if it cannot be read.

    `child` lets many documents share one process. `name` serves only to recognize HTML, which `raw` leaves
    unconverted. `encoding` applies to text and HTML.
    """
    if is_document(content):
        return await _parse_cached(content, child)
    document = await asyncio.to_thread(_read_plain_text, content, encoding)
    if not raw and _is_html(name, document.text):
        converted = await _parse_cached(document.text, child)
        document.text = converted.text
        document.omissions += converted.omissions
        document.is_html = True
    return document


async def read_text(content: bytes, child: ParserProcess | None = None) -> str:
    """Return the text of `content`, preceded by its notes so that they are on the first page of a paged result."""
    document = await read_document(content, child)
    return "\n".join([*document.format_notes(), document.text])


def _is_html(name: str, text: str) -> bool:
    suffix = PurePath(name).suffix.lower()
    return suffix in _HTML_SUFFIXES or (suffix in _DISGUISED_HTML_SUFFIXES and bool(_HTML_START.match(text)))


def _read_plain_text(content: bytes, encoding: str) -> Document:
    try:
        decoded = decode_text(content, encoding)
    except BinaryContentError:
        raise BinaryContentError("It is neither text nor a document.", SUPPORTED_FORMATS) from None
    document = Document(decoded.text.replace("\r\n", "\n").replace("\r", "\n"))
    if decoded.is_guessed:
        document.guessed_encoding = decoded.encoding
    if invalid_count := decoded.text.count("\ufffd"):
        document.add_note(
            f"\ufffd stands for {format_count(invalid_count, 'character')} not valid in {decoded.encoding}."
        )
    return document


async def _parse_cached(source: bytes | str, child: ParserProcess | None) -> Document:
    key = await asyncio.to_thread(_compute_cache_key, source)
    document = _cache.get(key)
    if document is None:
        async with ParserProcess() as temporary_child:
            document = await (child or temporary_child).call(extraction.extract_document, source)
        _cache[key] = document
    return document


def _compute_cache_key(source: bytes | str) -> bytes:
    if isinstance(source, str):
        return b"html:" + hashlib.sha256(source.encode(errors="surrogatepass")).digest()
    return hashlib.sha256(source).digest()
