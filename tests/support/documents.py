"""Build small documents in real file formats."""

import io
import zipfile

import docx
import openpyxl

from harken.documents.extraction import extract_document

SCAN_WITH_STAMP = "q 612 0 0 792 0 0 cm BI /W 1/H 1/BPC 8/CS/G ID x EI Q BT /F1 8 Tf 9 9 Td (Scanned) Tj ET"


def build_pdf(*pages):
    """Return a PDF with one page for each text in `pages`."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for text in pages:
        stream = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
        resources = "/Resources<</Font<</F1 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects)} 0 R{resources}>>")
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()


def build_annotated_pdf(page_content, annotations, *, has_form=True, appearance=""):
    """Return a one-page PDF. Each of `annotations` is the inside of an annotation dictionary.

    `appearance` is the content of a form XObject, which is object 6.
    """
    references = " ".join(f"{7 + index} 0 R" for index in range(len(annotations)))
    form = f"/AcroForm<</Fields[{references}]>>" if has_form else ""
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R"
        f"/Resources<</Font<</F1 5 0 R>>>>/Annots[{references}]>>",
        f"<</Length {len(page_content)}>>\nstream\n{page_content}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        f"<</Subtype/Form/BBox[0 0 200 20]/Resources<</Font<</F1 5 0 R>>>>/Length {len(appearance)}>>"
        f"\nstream\n{appearance}\nendstream",
        *(f"<</Type/Annot{annotation}>>" for annotation in annotations),
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()


def build_zip(parts):
    """Return a ZIP file of `parts`, which maps names to contents."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def extract_lines(content):
    """Return the lines of the document `content`, parsed in this process."""
    return extract_document(content).text.split("\n")


def serialize_document(document):
    """Return the bytes that `document.save` writes."""
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def build_word_document(*paragraphs):
    """Return a python-docx document with the texts `paragraphs`."""
    document = docx.Document()
    for text in paragraphs:
        document.add_paragraph(text)
    return document


def build_workbook(**sheets):
    """Return an openpyxl workbook. Each keyword names a sheet, and its value lists the rows."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book
