"""Read the pages of a PDF."""

import re
from collections.abc import Iterator

import pypdfium2
import pypdfium2.raw as pdfium

from harken.common.errors import HarkenError
from harken.common.text import format_count, truncate_line
from harken.documents.document import Document, format_marker
from harken.documents.pdf_annotations import AnnotationReader
from harken.documents.pdf_text import extract_page_text

# A page is a scan if pictures cover this much of it and it has at most a stamp or a page number as text.
_SCAN_AREA_RATIO = 0.5
_SCAN_MAX_CHARACTERS = 200
_PICTURE_AREA_RATIO = 0.05  # Smaller pictures, such as logos, get no marker.
_MAX_LISTED_PAGES = 20
_WORD = re.compile(r"\w{2,}")  # A check mark is a single character of a symbol font.


def read_pdf(content: bytes, document: Document) -> Iterator[str]:
    """Yield the text of each page, followed by its form values and annotations."""
    pdf = _open_pdf(content)
    _report_unread_content(pdf, document)
    has_text = False
    scanned_pages: list[int] = []
    try:
        for page_index in range(len(pdf)):
            if len(pdf) > 1:
                yield f"[Page {page_index + 1}]"
            try:
                lines, is_scan = _read_page(pdf, page_index, document)
            except pypdfium2.PdfiumError:
                document.add_omission("some pages are damaged and were not read.")
                yield "[This page is damaged.]"
                continue
            has_text = has_text or bool(lines)
            if is_scan:
                scanned_pages.append(page_index + 1)
                lines.append("[This page is a picture with no text layer, which cannot be read.]")
            yield from lines or ["(no text)"]
    finally:
        if scanned_pages:
            page_list = ", ".join(map(str, scanned_pages[:_MAX_LISTED_PAGES]))
            suffix = ", …" if len(scanned_pages) > _MAX_LISTED_PAGES else ""
            document.add_omission(f"no text layer on {format_count(len(scanned_pages), 'page')} ({page_list}{suffix}).")
    if not has_text:
        raise HarkenError("The PDF holds no text. It may be a scan, and pictures cannot be read.")


def _open_pdf(content: bytes) -> pypdfium2.PdfDocument:
    try:
        pdf = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        needs_password = error.err_code == pdfium.FPDF_ERR_PASSWORD
        raise HarkenError("The PDF needs a password." if needs_password else "The PDF is damaged.") from None
    pdf.init_forms()
    return pdf


def _report_unread_content(pdf: pypdfium2.PdfDocument, document: Document) -> None:
    if pdf.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        document.add_omission("it is a dynamic XFA form, whose fields were not read.")
    names = [pdf.get_attachment(index).get_name() for index in range(pdf.count_attachments())]
    if names:
        document.add_omission(f"its embedded files were not read: {truncate_line(', '.join(names), 300)}.")


def _read_page(pdf: pypdfium2.PdfDocument, page_index: int, document: Document) -> tuple[list[str], bool]:
    """Return the lines of a page, and whether it is a scan."""
    page = pdf[page_index]
    text_page = page.get_textpage()
    text = extract_page_text(text_page)
    picture_ratio = _measure_pictures(page)
    is_outline_only = not text and pdfium.FPDFPage_CountObjects(page) > 0 and not _has_text_objects(page)
    is_scan = is_outline_only or (picture_ratio >= _SCAN_AREA_RATIO and len(text) <= _SCAN_MAX_CHARACTERS)
    lines = [text] if text else []
    if picture_ratio >= _PICTURE_AREA_RATIO and not is_scan:
        lines.append(document.mark_picture())
    markers = list(AnnotationReader(pdf, page, text_page).read_annotations())
    lines += markers
    is_flattened = markers and pdfium.FPDFPage_Flatten(page, pdfium.FLAT_NORMALDISPLAY) == pdfium.FLATTEN_SUCCESS
    page.close()
    if is_flattened:
        lines += _read_appearances(pdf, page_index, "\n".join(lines))
    return lines, is_scan


def _read_appearances(pdf: pypdfium2.PdfDocument, page_index: int, known_text: str) -> list[str]:
    """Return the lines of a flattened page that `known_text` lacks, such as the date that a stamp only draws."""
    page = pdf[page_index]
    flattened_lines = extract_page_text(page.get_textpage()).splitlines()
    page.close()
    known_words = set(_WORD.findall(known_text))
    new_lines = [line for line in flattened_lines if not known_words.issuperset(_WORD.findall(line))]
    return [format_marker("Displayed by a field or annotation", line) for line in new_lines]


def _has_text_objects(page: pypdfium2.PdfPage) -> bool:
    return any(True for _ in page.get_objects([pdfium.FPDF_PAGEOBJ_TEXT]))


def _measure_pictures(page: pypdfium2.PdfPage) -> float:
    """Return the area of the pictures on `page` as a ratio of the page's area."""
    # get_objects wraps every object, which is slow on a page with many text objects.
    handles = (pdfium.FPDFPage_GetObject(page.raw, index) for index in range(pdfium.FPDFPage_CountObjects(page)))
    if {pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_FORM}.isdisjoint(map(pdfium.FPDFPageObj_GetType, handles)):
        return 0.0
    area = 0.0
    for picture in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = picture.get_bounds()
        area += (right - left) * (top - bottom)
    width, height = page.get_size()
    return area / max(float(width * height), 1.0)
