"""Lay out the cells of an HTML table as text: data as rows with separators, page layout as consecutive blocks."""

from dataclasses import dataclass, field

MAX_SPANNED_COLUMNS = 64  # Spans are ignored to the right of this column, which bounds the size of the output.
MAX_REPEATED_LENGTH = 80  # characters of a cell that is repeated in each row that it spans
# In a table with no header cell, a cell of several lines that exceeds either of these is page layout.
MAX_DATA_CELL_LENGTH = 500
MAX_DATA_CELL_LINES = 4


@dataclass(frozen=True)
class Cell:
    """The text and the spans of one table cell."""

    text: str = ""
    column_span: int = 1
    row_span: int = 1
    is_header: bool = False
    contains_grid: bool = False  # it holds a table that is written as rows


@dataclass
class Table:
    """Collect the rows of an HTML table and format them as text."""

    contains_grid: bool = False  # set by `format_text` if the result has a row with separators
    _rows: list[list[Cell]] = field(default_factory=list)

    def start_row(self) -> None:
        """Append an empty row."""
        self._rows.append([])

    def add_cell(self, cell: Cell) -> None:
        """Append `cell` to the last row, starting a row if there is none."""
        if not self._rows:
            self.start_row()
        self._rows[-1].append(cell)

    def format_text(self) -> str:
        """Return one line for each data row, without the rows and columns that are entirely empty."""
        rows = [row for row in self._expand_spans() if any(cell.text for cell in row)]
        has_header = any(cell.is_header for row in rows for cell in row)
        used_columns = {index for row in rows for index, cell in enumerate(row) if cell.text}
        has_columns = any(sum(bool(cell.text) for cell in row) > 1 for row in rows)
        lines = []
        for row in rows:
            if has_columns and not any(_is_layout(cell, has_header) for cell in row):
                texts = [_flatten_text(cell.text) for index, cell in enumerate(row) if index in used_columns]
                lines.append(f"| {' | '.join(texts)} |")
                self.contains_grid = True
            else:
                lines += [cell.text for cell in row if cell.text]
                self.contains_grid |= any(cell.contains_grid for cell in row)
        return "\n".join(lines)

    def _expand_spans(self) -> list[list[Cell]]:
        """Return the rows with one cell for each column, so that a value stays below its header."""
        rows = []
        spans: dict[int, tuple[Cell, int]] = {}  # by column index: the filler, and the index of its last row
        for row_index, cells in enumerate(self._rows):
            fillers = {index: cell for index, (cell, last_row_index) in spans.items() if last_row_index >= row_index}
            row: list[Cell] = []
            for cell in cells:
                while len(row) in fillers:
                    row.append(fillers[len(row)])
                start_index = len(row)
                end_index = min(start_index + max(cell.column_span, 1), MAX_SPANNED_COLUMNS)
                row += [cell, *(Cell() for _ in range(start_index + 1, end_index))]
                last_row_index = len(self._rows) if cell.row_span == 0 else row_index + cell.row_span - 1
                for index in range(start_index, end_index):
                    is_repeated = len(row[index].text) <= MAX_REPEATED_LENGTH and not cell.contains_grid
                    spans[index] = (row[index] if is_repeated else Cell(), last_row_index)
            if any(cell.text for cell in cells):
                row += [fillers.get(index, Cell()) for index in range(len(row), max(fillers, default=-1) + 1)]
                rows.append(row)
        return rows


def _is_layout(cell: Cell, has_header: bool) -> bool:
    if cell.contains_grid:
        return True
    line_count = sum(bool(line) for line in cell.text.split("\n"))
    is_long = line_count > MAX_DATA_CELL_LINES or len(cell.text) > MAX_DATA_CELL_LENGTH
    return not has_header and line_count > 1 and is_long


def _flatten_text(text: str) -> str:
    lines = [line.strip() for line in text.replace("|", r"\|").split("\n")]
    return "; ".join(filter(None, lines))
