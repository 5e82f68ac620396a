"""Read Excel workbooks in one streaming pass for each sheet.

python-calamine does not expose number formats. openpyxl exposes hidden rows and merged cells only after loading every
cell, and needs a second load for formulas.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from harken.common.errors import HarkenError
from harken.documents import sheets
from harken.documents.document import Document, format_marker
from harken.documents.drawingml import DrawingReader
from harken.documents.number_formats import GENERAL, format_number, format_string, get_builtin_format
from harken.documents.package import Element, Package, get_attribute, get_local_name, is_true
from harken.documents.run_formats import PLAIN, RunFormat, format_runs

_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3})(\d+):([A-Z]{1,3})(\d+)["']""")
_CHUNK_BYTES = 1 << 20
_ESCAPED_CHARACTER = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
_HEADER_CODE = re.compile(r'&(?:"[^"]*"|K[0-9A-Fa-f+-]{6}|\d+|.)')
_HEADER_FIELDS = {"&&": "&", "&L": " ", "&C": " ", "&R": " "}
_DIGITS = "0123456789"

# Plain text, or the runs of rich text. A run with no format has the font of its cell.
type _String = str | list[tuple[str, RunFormat | None]]


def read_xlsx(package: Package, part: str, document: Document) -> Iterator[str]:
    """Yield each sheet of the workbook `part` as a heading and CSV records."""
    workbook = package.parse_part(part)
    reader = _WorkbookReader(package, part, workbook)
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        yield sheets.format_sheet_heading(sheet.get("name", ""), is_hidden=sheet.get("state", "visible") != "visible")
        sheet_part = package.resolve_reference(part, sheet)
        yield from reader.read_sheet(sheet_part)
        if drawing_part := package.find_related_part(sheet_part, "drawing"):
            for line in DrawingReader(package, drawing_part, document).read_shapes(package.parse_part(drawing_part)):
                yield format_marker("Drawing", line)
        if package.find_related_part(sheet_part, "oleObject") or package.find_related_part(sheet_part, "package"):
            document.add_omission("embedded objects were not read.")


class _WorkbookReader:
    def __init__(self, package: Package, part: str, workbook: Element) -> None:
        self._package = package
        self._is_1904 = is_true(get_attribute(workbook.find("{*}workbookPr"), "date1904"))
        self._is_calculated_on_load = is_true(get_attribute(workbook.find("{*}calcPr"), "fullCalcOnLoad"))
        strings_part = package.find_related_part(part, "sharedStrings")
        self._strings = list(map(_read_string, package.stream_part(strings_part, "si"))) if strings_part else []
        styles = package.parse_related_part(part, "styles")
        codes = {code.get("numFmtId"): code.get("formatCode") for code in styles.iterfind("{*}numFmts/{*}numFmt")}
        fonts = {str(index): _parse_font(font) for index, font in enumerate(styles.iterfind("{*}fonts/{*}font"))}
        self._styles: dict[str, tuple[str, RunFormat]] = {}  # The number format code and the font of each style id.
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            format_id = style.get("numFmtId", "0")
            code = codes.get(format_id) or get_builtin_format(int(format_id))
            self._styles[str(index)] = (code, fonts.get(style.get("fontId", "0"), PLAIN))

    def read_sheet(self, part: str) -> Iterator[str]:
        merged_extents = self._find_merged_extents(part)
        comments_by_row = self._read_comments(part)
        row_number = 0
        for element in self._package.stream_part(part, "cols", "row", "headerFooter"):
            match get_local_name(element):
                case "cols":
                    yield sheets.format_hidden_columns(
                        range(int(column.get("min", "1")) - 1, int(column.get("max", "1")))
                        for column in element
                        if is_true(column.get("hidden"))
                    )
                case "row":
                    row_number = int(element.get("r") or row_number + 1)
                    cells = self._read_cells(element)
                    for column, extent in merged_extents.get(row_number, {}).items():
                        cells[column] = sheets.mark_merged_cell(cells.get(column, ""), *extent)
                    yield sheets.format_row(cells, is_hidden=is_true(element.get("hidden")))
                    yield from comments_by_row.pop(row_number, ())
                case _:
                    yield from map(_read_print_margin, element)
        for row_number, comments in comments_by_row.items():
            yield from (f"[Empty row {row_number}] {comment}" for comment in comments)

    def _read_cells(self, row: Element) -> dict[int, str]:
        cells = {}
        column = -1
        for cell in row.iterchildren("{*}c"):
            reference = cell.get("r")
            column = _parse_column(reference.rstrip(_DIGITS)) if reference else column + 1
            if len(cell):
                cells[column] = self._read_cell(cell)
        return cells

    def _read_cell(self, cell: Element) -> str:
        code, font = self._styles.get(cell.get("s", "0"), (GENERAL, PLAIN))
        content = self._read_content(cell, code)
        if isinstance(content, str):
            return content if font is PLAIN else format_runs([(content, font)])
        return format_string(format_runs((text, run_format or font) for text, run_format in content), code)

    def _read_content(self, cell: Element, code: str) -> _String:
        """Return the value of `cell` in the number format `code`, or its unformatted runs if it has rich text."""
        cell_type = cell.get("t", "n")
        first_child = cell[0]
        if len(cell) == 1 and str(first_child.tag).endswith("}v"):  # The usual case.
            return self._format_value(first_child.text, cell_type, code)
        children = {get_local_name(child): child for child in cell}
        if "is" in children:
            return _format_plain_string(_read_string(children["is"]), code)
        value = children["v"].text if "v" in children else None
        if "f" in children:
            is_missing = value is None and not (cell_type == "str" and "v" in children)
            # Libraries that cannot calculate, such as XlsxWriter, store 0 and request a calculation on load.
            if is_missing or (value == "0" and self._is_calculated_on_load):
                return sheets.format_uncalculated_formula(f"={children['f'].text or '(shared formula)'}")
        return self._format_value(value, cell_type, code)

    def _format_value(self, value: str | None, cell_type: str, code: str) -> _String:
        if value is None:
            return ""
        match cell_type:
            case "s":
                return _format_plain_string(self._strings[int(value)], code)
            case "b":
                return "TRUE" if is_true(value) else "FALSE"
            case "n":
                return format_number(float(value), code, is_1904=self._is_1904)
        return _unescape_text(value)

    def _find_merged_extents(self, part: str) -> dict[int, dict[int, tuple[int, int]]]:
        """Return the row and column count of each merged range, by the row number and column of its first cell.

        The ranges follow the rows in the XML. A byte search finds them much faster than a second parse.
        """
        extents: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        stream = self._package.open_part(part)
        window = b""
        while chunk := stream.read(_CHUNK_BYTES):
            window = window[-100:] + chunk
            matches = _MERGED_RANGE.findall(window) if b"mergeCell" in window else ()
            for first_letters, first_row, last_letters, last_row in matches:
                first_column = _parse_column(first_letters.decode())
                row_count = int(last_row) - int(first_row) + 1
                column_count = _parse_column(last_letters.decode()) - first_column + 1
                extents[int(first_row)][first_column] = (row_count, column_count)
        return extents

    def _read_comments(self, part: str) -> dict[int, list[str]]:
        root = self._package.parse_related_part(part, "comments")
        authors = {str(index): author.text or "" for index, author in enumerate(root.iter("{*}author"))}
        comments_by_row = defaultdict(list)
        for comment in root.iter("{*}comment"):
            reference = comment.get("ref", "A1").partition(":")[0]
            letters = reference.rstrip(_DIGITS)
            author = authors.get(comment.get("authorId", ""), "")
            if author.startswith("tc="):  # The copy of a threaded comment has an identifier as its author.
                author = ""
            text = "".join(map(_read_comment_text, comment.iterfind("{*}text")))
            marker = sheets.format_cell_comment(_parse_column(letters), author, text)
            comments_by_row[int(reference.removeprefix(letters))].append(marker)
        return comments_by_row


@lru_cache(sheets.MAX_COLUMNS)
def _parse_column(letters: str) -> int:
    """Return the zero-based index of the column named `letters`."""
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise HarkenError(f"It is damaged: {letters!r:.20} is not a column.")
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def _parse_font(font: Element) -> RunFormat:
    """Return the format that a cell's font or a run's properties define."""
    values = {get_local_name(element): element.get("val", "1") for element in font}
    position = values.get("vertAlign", "").replace("baseline", "")
    return sheets.build_run_format(
        position, is_true(values.get("strike")), values.get("rFont") or values.get("name", "")
    )


def _read_string(item: Element) -> _String:
    """Return a plain or rich string, without its phonetic guides."""
    if len(item) == 1 and get_local_name(item[0]) == "t":  # The usual case, several times as fast.
        return _unescape_text(item[0].text or "")
    runs = []
    for run in item.iterchildren("{*}t", "{*}r"):
        text = "".join(element.text or "" for element in run.iter("{*}t"))
        properties = run.find("{*}rPr")
        runs.append((_unescape_text(text), None if properties is None else _parse_font(properties)))
    return runs


def _format_plain_string(string: _String, code: str) -> _String:
    return format_string(string, code) if isinstance(string, str) else string


def _read_comment_text(item: Element) -> str:
    string = _read_string(item)
    return string if isinstance(string, str) else format_runs((text, font or PLAIN) for text, font in string)


def _unescape_text(text: str) -> str:
    if "_x" in text:
        text = _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)
    return text.replace("\r\n", "\n")


def _read_print_margin(element: Element) -> str:
    """Return a printed header or footer without its formatting codes and computed fields."""
    text = _HEADER_CODE.sub(lambda match: _HEADER_FIELDS.get(match[0], ""), element.text or "").strip()
    label = "Header" if get_local_name(element).endswith("Header") else "Footer"
    return format_marker(label, text) if text and text != "Page" else ""
