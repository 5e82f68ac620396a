"""Select a reader by content and run it within limits. Readers are imported on demand, in the child process."""

import io
import time
from collections.abc import Iterable

from harken.common.errors import HarkenError
from harken.documents.document import SUPPORTED_FORMATS, Document

MAX_CHARACTERS = 5_000_000
TIME_LIMIT_SECONDS = 20  # Below the child's timeout, so that a slow document yields its beginning.

ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def is_pdf(content: bytes) -> bool:
    """Return whether `content` starts with the PDF signature, after any byte order mark and whitespace."""
    return content[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-")


def extract_document(source: bytes | str) -> Document:
    """Return the text of `source`, which is a binary document or a string of HTML."""
    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    document = Document()
    buffer = io.StringIO()
    for line in _read_lines(source, document):
        if not line.strip():
            continue
        if time.monotonic() > deadline:
            document.add_omission(f"reading stopped after {TIME_LIMIT_SECONDS} s, at {buffer.tell():,} characters.")
            break
        buffer.write(f"{line}\n")
        if buffer.tell() > MAX_CHARACTERS + 1:
            document.add_omission(f"only the first {MAX_CHARACTERS:,} characters were read.")
            break
    document.text = buffer.getvalue()[:MAX_CHARACTERS].rstrip("\n")
    return document


def _read_lines(source: bytes | str, document: Document) -> Iterable[str]:
    if isinstance(source, str):
        from harken.common.html_text import convert_html

        return [convert_html(source)]
    if source.startswith(ZIP_SIGNATURE):
        return _read_package(source, document)
    if source.startswith(OLE_SIGNATURE):
        from harken.documents.xls import read_xls

        return read_xls(source, document)
    from harken.documents.pdf import read_pdf

    return read_pdf(source, document)


def _read_package(content: bytes, document: Document) -> Iterable[str]:
    from harken.documents.package import Package

    package = Package(content)
    if package.has_part("content.xml"):
        from harken.documents.opendocument import read_opendocument

        return read_opendocument(package, document)
    main_part = package.find_related_part("", "officeDocument") or ""
    if main_part.startswith("word/"):
        from harken.documents.docx import read_docx

        return read_docx(package, main_part, document)
    if main_part.startswith("ppt/"):
        from harken.documents.pptx import read_pptx

        return read_pptx(package, main_part, document)
    if main_part.startswith("xl/") and main_part.endswith(".bin"):
        from harken.documents.xlsb import read_xlsb

        return read_xlsb(content, document)
    if main_part.startswith("xl/"):
        from harken.documents.xlsx import read_xlsx

        return read_xlsx(package, main_part, document)
    raise HarkenError("It is a ZIP archive of a kind that cannot be read.", SUPPORTED_FORMATS)
