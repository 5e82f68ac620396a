"""Read the form fields and annotations of a PDF page, which are not part of its text layer."""

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from harken.common.text import truncate_line
from harken.documents.document import format_authored_marker, format_marker

_LABEL_WIDTH_POINTS = 250
_LABEL_HEIGHT_POINTS = 14
_PASSWORD_FIELD_FLAG = 1 << 13
_INVISIBLE_FLAGS = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_TEXT_MARKUP_LABELS = {
    pdfium.FPDF_ANNOT_HIGHLIGHT: "Highlight",
    pdfium.FPDF_ANNOT_UNDERLINE: "Underline",
    pdfium.FPDF_ANNOT_SQUIGGLY: "Underline",
    pdfium.FPDF_ANNOT_STRIKEOUT: "Strikeout",
}
_GRAPHIC_LABELS = {
    pdfium.FPDF_ANNOT_FREETEXT: "Text box",
    pdfium.FPDF_ANNOT_STAMP: "Stamp",
    pdfium.FPDF_ANNOT_INK: "Handwriting",
    pdfium.FPDF_ANNOT_FILEATTACHMENT: "Attached file, not read",
}

type Bounds = tuple[float, float, float, float]  # Left, bottom, right and top.


class AnnotationReader:
    """Read the form fields and annotations of one PDF page."""

    def __init__(self, pdf: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, text_page: pypdfium2.PdfTextPage) -> None:
        self._form = pdf.formenv
        self._page = page
        self._text_page = text_page

    def read_annotations(self) -> Iterator[str]:
        """Yield a marker for each visible form field and annotation."""
        for index in range(pdfium.FPDFPage_GetAnnotCount(self._page)):
            annotation = pdfium.FPDFPage_GetAnnot(self._page, index)
            is_visible = annotation and not pdfium.FPDFAnnot_GetFlags(annotation) & _INVISIBLE_FLAGS
            marker = self._read_annotation(annotation) if is_visible else ""
            pdfium.FPDFPage_CloseAnnot(annotation)
            if marker:
                yield marker

    def _read_annotation(self, annotation: Any) -> str:
        subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
        if subtype == pdfium.FPDF_ANNOT_WIDGET:
            return self._read_field(annotation)
        if subtype in (pdfium.FPDF_ANNOT_LINK, pdfium.FPDF_ANNOT_POPUP):
            return ""
        text = _get_entry(annotation, b"Contents")
        if not text and (rich_text := _get_entry(annotation, b"RC")):
            from harken.common.html_text import convert_html

            text = convert_html(rich_text)
        if subtype in _TEXT_MARKUP_LABELS:
            label = f'{_TEXT_MARKUP_LABELS[subtype]} of "{self._read_marked_text(annotation)}"'
        elif subtype in _GRAPHIC_LABELS:
            label = _GRAPHIC_LABELS[subtype]
            if subtype == pdfium.FPDF_ANNOT_STAMP:
                text = text or _get_entry(annotation, b"Name")
        elif text:
            label = "Comment"
        else:
            return ""
        return format_authored_marker(label, _get_entry(annotation, b"T"), text)

    def _read_marked_text(self, annotation: Any) -> str:
        texts = []
        for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
            points = pdfium.FS_QUADPOINTSF()
            pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, points)
            x_values = (points.x1, points.x2, points.x3, points.x4)
            y_values = (points.y1, points.y2, points.y3, points.y4)
            texts.append(self._read_area((min(x_values), min(y_values), max(x_values), max(y_values))))
        return " ".join(texts) or self._read_area(_get_bounds(annotation))

    def _read_field(self, widget: Any) -> str:
        field_type = pdfium.FPDFAnnot_GetFormFieldType(self._form, widget) if self._form else -1
        if field_type == pdfium.FPDF_FORMFIELD_PUSHBUTTON:
            return ""
        is_toggle = field_type in (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)
        if field_type < 0:  # The widget belongs to no form, as after pages were merged from another file.
            name = _get_entry(widget, b"TU") or _get_entry(widget, b"T")
            value = _get_entry(widget, b"V")
        else:
            name = _get_string(pdfium.FPDFAnnot_GetFormFieldAlternateName, self._form, widget)
            name = name or _get_string(pdfium.FPDFAnnot_GetFormFieldName, self._form, widget)
            value = self._read_toggle(widget, field_type) if is_toggle else self._read_value(widget, field_type)
        label = f'Field "{truncate_line(name, 200)}"'
        if printed_label := self._find_printed_label(_get_bounds(widget), is_toggle=is_toggle):
            label += f' beside "{printed_label}"'
        return format_marker(label, value or "(empty)")

    def _read_toggle(self, widget: Any, field_type: int) -> str:
        state = "checked" if pdfium.FPDFAnnot_IsChecked(self._form, widget) else "not checked"
        if field_type == pdfium.FPDF_FORMFIELD_CHECKBOX:
            return state
        return f"option {_get_string(pdfium.FPDFAnnot_GetFormFieldExportValue, self._form, widget)} {state}"

    def _read_value(self, widget: Any, field_type: int) -> str:
        if field_type == pdfium.FPDF_FORMFIELD_SIGNATURE:
            return "signed, not verified" if pdfium.FPDFAnnot_HasKey(widget, b"V") else ""
        value = _get_string(pdfium.FPDFAnnot_GetFormFieldValue, self._form, widget)
        if field_type == pdfium.FPDF_FORMFIELD_TEXTFIELD:
            is_password = pdfium.FPDFAnnot_GetFormFieldFlags(self._form, widget) & _PASSWORD_FIELD_FLAG
            return "(masked)" if is_password and value else value
        # A choice field stores an export value and displays the option's label.
        labels = [
            _get_string(pdfium.FPDFAnnot_GetOptionLabel, self._form, widget, index)
            for index in range(pdfium.FPDFAnnot_GetOptionCount(self._form, widget))
            if pdfium.FPDFAnnot_IsOptionSelected(self._form, widget, index)
        ]
        return ", ".join(labels) or value

    def _find_printed_label(self, bounds: Bounds, *, is_toggle: bool) -> str:
        """Return the page text nearest to a field, since field names are often generated, such as f1_07."""
        left, bottom, right, top = bounds
        left_area = (left - _LABEL_WIDTH_POINTS, bottom, left, top)
        right_area = (right, bottom, right + _LABEL_WIDTH_POINTS, top)
        upper_area = (left, top, right, top + _LABEL_HEIGHT_POINTS)
        areas = (right_area, left_area) if is_toggle else (left_area, upper_area)
        texts = (re.sub(r"[_. ]{3,}", " ", self._read_area(area)).strip() for area in areas)
        return truncate_line(next(filter(None, texts), ""), 100)

    def _read_area(self, bounds: Bounds) -> str:
        return " ".join(self._text_page.get_text_bounded(*bounds).replace("\x02", "- ").split())


def _get_bounds(annotation: Any) -> Bounds:
    rectangle = pdfium.FS_RECTF()
    pdfium.FPDFAnnot_GetRect(annotation, rectangle)
    left, right = sorted((rectangle.left, rectangle.right))
    bottom, top = sorted((rectangle.bottom, rectangle.top))
    return left, bottom, right, top


def _get_entry(annotation: Any, key: bytes) -> str:
    return _get_string(pdfium.FPDFAnnot_GetStringValue, annotation, key)


def _get_string(function: Callable[..., int], *arguments: object) -> str:
    """Call a PDFium `function` that fills a UTF-16 buffer: once for the size, and once for the content."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    text = buffer.raw.decode("utf-16-le", "replace").rstrip("\0")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()
