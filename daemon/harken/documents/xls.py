"""Read Excel 97-2003 workbooks."""

import io
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import xlrd
from xlrd.compdoc import CompDocError
from xlrd.formatting import std_format_strings

from harken.common.errors import HarkenError
from harken.documents import sheets
from harken.documents.document import SUPPORTED_FORMATS, Document
from harken.documents.number_formats import GENERAL, format_number, format_string, get_builtin_format
from harken.documents.run_formats import PLAIN, RunFormat, format_runs

_POSITIONS = {1: "superscript", 2: "subscript"}


def read_xls(content: bytes, document: Document) -> Iterator[str]:
    """Yield each sheet of the OLE container `content` as a heading and CSV records."""
    try:
        workbook = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError, CompDocError:
        cause = "It is of a kind that cannot be read, such as .doc, .ppt or .msg, or it needs a password."
        raise HarkenError(cause, SUPPORTED_FORMATS) from None
    document.add_note("In an .xls file, drawings, print headers and formulas with no stored result are not read.")
    fonts = {
        index: sheets.build_run_format(_POSITIONS.get(font.escapement, ""), bool(font.struck_out), font.name)
        for index, font in enumerate(workbook.font_list)
    }
    for sheet_index in range(workbook.nsheets):
        sheet = workbook.sheet_by_index(sheet_index)
        yield sheets.format_sheet_heading(sheet.name, is_hidden=bool(sheet.visibility))
        yield from _read_sheet(workbook, sheet, fonts)
        workbook.unload_sheet(sheet_index)


def _read_sheet(workbook: xlrd.Book, sheet: xlrd.sheet.Sheet, fonts: dict[int, RunFormat]) -> Iterator[str]:
    hidden_columns = sorted(column for column, info in sheet.colinfo_map.items() if info.hidden)
    yield sheets.format_hidden_columns(range(column, column + 1) for column in hidden_columns if column < sheet.ncols)
    merged_extents = {(top, left): (bottom - top, right - left) for top, bottom, left, right in sheet.merged_cells}
    comments_by_row = defaultdict(list)
    for (row, column), note in sorted(sheet.cell_note_map.items()):
        comments_by_row[row].append(sheets.format_cell_comment(column, note.author, note.text))
    for row in range(sheet.nrows):
        cells = {}
        for column, cell in enumerate(sheet.row(row)):
            text = _read_cell(workbook, cell, fonts, sheet.rich_text_runlist_map.get((row, column), []))
            cells[column] = sheets.mark_merged_cell(text, *merged_extents.get((row, column), (1, 1)))
        yield sheets.format_row(cells, is_hidden=row in sheet.rowinfo_map and bool(sheet.rowinfo_map[row].hidden))
        yield from comments_by_row.pop(row, ())
    for row, comments in comments_by_row.items():
        yield from (f"[Empty row {row + 1}] {comment}" for comment in comments)


def _read_cell(
    workbook: xlrd.Book, cell: xlrd.sheet.Cell, fonts: dict[int, RunFormat], run_starts: list[tuple[int, int]]
) -> str:
    """Return the text of `cell`. `run_starts` holds the UTF-16 offset and the font index of each rich text run."""
    match cell.ctype:
        case xlrd.XL_CELL_EMPTY | xlrd.XL_CELL_BLANK:
            return ""
        case xlrd.XL_CELL_BOOLEAN:
            return "TRUE" if cell.value else "FALSE"
        case xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    style = workbook.xf_list[cell.xf_index]
    code = workbook.format_map[style.format_key].format_str if style.format_key in workbook.format_map else GENERAL
    if code == std_format_strings.get(style.format_key):
        code = get_builtin_format(style.format_key)
    if cell.ctype != xlrd.XL_CELL_TEXT:
        text = format_number(cell.value, code, is_1904=bool(workbook.datemode))
    elif run_starts:
        encoded = cell.value.encode("utf-16-le")
        boundaries = [(0, style.font_index), *run_starts, (len(encoded), 0)]
        runs = [
            (encoded[2 * start : 2 * end].decode("utf-16-le", "replace"), fonts.get(font_index, PLAIN))
            for (start, font_index), (end, _) in pairwise(boundaries)
        ]
        return format_string(format_runs(runs), code)
    else:
        text = format_string(cell.value, code)
    font = fonts.get(style.font_index, PLAIN)
    return text if font is PLAIN else format_runs([(text, font)])
