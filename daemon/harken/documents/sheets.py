"""Render spreadsheet rows as CSV, with markers for what CSV cannot express."""

import csv
from collections.abc import Iterable

from xlrd import colname

from harken.documents.document import format_authored_marker, format_marker
from harken.documents.run_formats import PLAIN, RunFormat
from harken.documents.symbol_fonts import is_symbol_font

MAX_COLUMNS = 16_384


class _RecordSink:
    """A file for csv.writer, whose writerow returns the result of `write`."""

    write = staticmethod(str)


_CSV_WRITER = csv.writer(_RecordSink())


def build_run_format(position: str, is_struck_out: bool, font: str) -> RunFormat:
    """Return the format of a spreadsheet font. It is the object PLAIN if the font does not change the text."""
    run_format = RunFormat(position, is_struck_out, font if is_symbol_font(font) else "")
    return PLAIN if run_format == PLAIN else run_format


def format_sheet_heading(name: str, *, is_hidden: bool) -> str:
    """Return the marker line that starts the sheet `name`."""
    return f"[Sheet {name}, hidden]" if is_hidden else f"[Sheet {name}]"


def format_hidden_columns(ranges: Iterable[range]) -> str:
    """Return a marker that names the zero-based column `ranges`, or an empty string if there are none."""
    names = [
        colname(columns[0]) if len(columns) == 1 else f"{colname(columns[0])}:{colname(columns[-1])}"
        for columns in ranges
        if columns
    ]
    return format_marker("Hidden columns", ", ".join(names)) if names else ""


def format_row(cells: dict[int, str], *, is_hidden: bool = False) -> str:
    """Return `cells`, keyed by zero-based column, as one CSV record. Return an empty string if all are empty."""
    columns = [column for column, text in cells.items() if text]
    if not columns:
        return ""
    fields = [cells.get(column, "") for column in range(max(columns) + 1)]
    record: str = _CSV_WRITER.writerow(fields).removesuffix("\r\n")
    return f"[Hidden row] {record}" if is_hidden else record


def mark_merged_cell(text: str, row_count: int, column_count: int) -> str:
    """Return `text` followed by the extent of its cell, if that spans several rows or columns."""
    extents = [f"{size} {unit}" for size, unit in ((row_count, "rows"), (column_count, "columns")) if size > 1]
    return f"{text} [merged over {' and '.join(extents)}]" if text and extents else text


def format_uncalculated_formula(formula: str) -> str:
    """Return the cell text for a `formula` that has no stored result."""
    return f"{formula} [not calculated]"


def format_cell_comment(column: int, author: str | None, text: str) -> str:
    """Return the marker for a comment on the cell at the zero-based index `column`."""
    return format_authored_marker(f"Comment on column {colname(column)}", author, text)
