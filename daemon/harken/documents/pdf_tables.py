"""Find the tables among the rows of a PDF page, and assign their text to columns.

Distances are multiples of the font's height.
"""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from harken.documents.document import format_table_row
from harken.documents.pdf_layout import CELL_GAP, EDGE_TOLERANCE, WIDE_GAP, Row, Segment, is_numeric, measure_gap

_MAX_ROW_PITCH = 3
_MAX_WRAPPED_LINE_PITCH = 1.5
_MAX_CELLS_PER_SEGMENT = 10  # Sparser text, such as the labels of a map, would consist mostly of separators.
_LIST_LABEL = re.compile(r"[^\w\s]|o|[(\[]?\w{1,3}[.)\]]")


@dataclass(eq=False)
class _Column:
    left: float
    right: float
    segments: list[Segment]


def find_tables(rows: list[Row]) -> Iterator[list[Row]]:
    """Yield each sequence of `rows` that has cells side by side in at least two rows."""
    table: list[Row] = []
    pending_rows: list[Row] = []  # Single-cell rows since the last row of `table`.
    for row in rows:
        if not _has_cells(row):
            pending_rows.append(row)
        elif table and _is_continuation(table, pending_rows, row):
            table += [*pending_rows, row]
            pending_rows = []
        else:
            yield from _complete_table(table, pending_rows)
            table = [row]
            pending_rows = []
    yield from _complete_table(table, pending_rows)


def format_table(table: list[Row]) -> str:
    """Return a line for each row of `table`, or an empty string if the table is too sparse."""
    columns = _find_columns(table)
    segments = [segment for row in table for segment in row]
    if len(columns) < 2 or len(columns) * len(table) > _MAX_CELLS_PER_SEGMENT * len(segments):
        return ""
    directions = [unicodedata.bidirectional(segment.text[:1] or " ") for segment in segments]
    is_right_to_left = directions.count("R") + directions.count("AL") > directions.count("L")
    right_edges = [column.right for column in columns]
    column_indexes = {segment: _select_column(segment, columns, right_edges) for segment in segments}
    lines = []
    for rows in _group_wrapped_rows(table, column_indexes):
        cells: list[list[str]] = [[] for _ in columns]
        for row in rows:
            ordered_segments = sorted(row, key=lambda segment: (column_indexes[segment], segment.start))
            for index, cell_segments in groupby(ordered_segments, column_indexes.__getitem__):
                cells[index].append(" ".join(segment.text for segment in cell_segments))
        if is_right_to_left:
            cells.reverse()
        while len(rows) == len(rows[0]) == 1 and not cells[-1]:
            cells.pop()
        lines.append(format_table_row(cells).rstrip())
    return "\n".join(lines)


def _group_wrapped_rows(table: list[Row], column_indexes: dict[Segment, int]) -> Iterator[list[Row]]:
    """Yield the lines of each logical row. In a table that is drawn cell by cell, they interleave in drawing order."""
    groups: list[list[Row]] = []
    group_end = 0
    for row in table:
        if not groups or min(segment.start for segment in row) >= group_end:
            groups.append([])
        groups[-1].append(row)
        group_end = max(group_end, *(segment.end for segment in row))
    for group in groups:
        # A table that is drawn column by column is one group, or two with its header.
        if len(groups) > 2 and _is_wrapped_row(group, column_indexes):
            yield group
        else:
            yield from ([row] for row in group)


def _is_wrapped_row(rows: list[Row], column_indexes: dict[Segment, int]) -> bool:
    """Return whether `rows` can be joined without separating a value from its label."""
    cells: defaultdict[int, list[Segment]] = defaultdict(list)
    for row in rows:
        for segment in row:
            cells[column_indexes[segment]].append(segment)
    single_line_cells = {cell[0] for cell in cells.values() if len(cell) == 1}
    if sum(not single_line_cells.isdisjoint(row) for row in rows) > 1:
        return False
    return not any(
        upper.center - lower.center > _MAX_WRAPPED_LINE_PITCH * lower.height
        or (is_numeric([upper]) and is_numeric([lower]))
        for cell in cells.values()
        for upper, lower in pairwise(cell)
    )


def _has_cells(row: Row) -> bool:
    if len(row) == 2 and _LIST_LABEL.fullmatch(row[0].text) and measure_gap(*row) < WIDE_GAP:
        return False
    return any(measure_gap(first, second) >= CELL_GAP for first, second in pairwise(row))


def _is_adjacent(upper_row: Row, lower_row: Row) -> bool:
    return upper_row[0].center - lower_row[0].center < _MAX_ROW_PITCH * lower_row[0].height


def _is_spanning(segment: Segment, row: Row) -> bool:
    return sum(segment.left < other.right and other.left < segment.right for other in row) > 1


def _is_aligned(first: Segment, second: Segment, *, include_right_edge: bool = True) -> bool:
    left_offset = first.left - second.left
    right_offset = first.right - second.right
    offsets = (left_offset, left_offset + right_offset, right_offset if include_right_edge else math.inf)
    return min(map(abs, offsets)) < EDGE_TOLERANCE * first.height


def _is_continuation(table: list[Row], pending_rows: list[Row], row: Row) -> bool:
    """Return whether `row` belongs to `table`, from which `pending_rows` separate it."""
    is_contiguous = all(_is_adjacent(*pair) for pair in pairwise([table[-1], *pending_rows, row]))
    spanning_count = sum(_is_spanning(pending_row[-1], table[-1]) for pending_row in pending_rows)
    if is_contiguous and not spanning_count:
        return True
    # Two cells, as in a page header, align by chance too often to continue a table across prose.
    if spanning_count > 2 or (spanning_count and len(table[0]) < 3):
        return False
    # After a subheading or a blank, each cell must lie below a single cell of one row, or share an edge with a cell.
    segments = [segment for table_row in table for segment in table_row]
    if all(any(_is_aligned(segment, other) for other in segments) for segment in row):
        return True
    header = table[0]
    return len(table) == 1 and len(header) >= max(len(row), 3) and not any(_is_spanning(cell, header) for cell in row)


def _complete_table(table: list[Row], following_rows: list[Row]) -> Iterator[list[Row]]:
    """Yield `table` with the wrapped lines of its last row, unless its gaps are those of justified or vertical text."""
    cell_rows = list(filter(_has_cells, table))
    if len(cell_rows) < 2:
        return
    regular_count = sum(_is_regular_pair(*pair) for pair in pairwise(cell_rows))
    texts = [segment.text for row in table for segment in row]
    ideograph_count = sum(len(text) == 1 and unicodedata.east_asian_width(text) == "W" for text in texts)
    if 2 * regular_count < len(cell_rows) - 1 or 5 * ideograph_count > 4 * len(texts):
        return
    left_edge = min(row[0].right for row in cell_rows)
    for row in following_rows:
        if row[0].left < left_edge or not _is_adjacent(table[-1], row) or _is_spanning(row[0], cell_rows[-1]):
            break
        table.append(row)
    yield table


def _is_regular_pair(upper_row: Row, lower_row: Row) -> bool:
    """Return whether both rows have a wide gap, or they have aligned cells after their first."""
    if all(any(measure_gap(*pair) >= WIDE_GAP for pair in pairwise(row)) for row in (upper_row, lower_row)):
        return True
    # Justified lines share their right edge, so that edge counts only for numbers.
    return any(
        _is_aligned(lower, upper, include_right_edge=lower.has_digit)
        for lower in lower_row[1:]
        for upper in upper_row[1:]
    )


def _find_columns(table: list[Row]) -> list[_Column]:
    """Return the horizontal ranges that hold text, ignoring segments that cover a gap between two cells."""
    gaps = sorted(
        (first.right, second.left)
        for row in table
        for first, second in pairwise(row)
        if measure_gap(first, second) >= CELL_GAP
    )
    gap_starts = [start for start, _ in gaps]
    # The element at an index is the smallest end among the gaps from that index on.
    nearest_ends = list(accumulate((end for _, end in reversed(gaps)), min, initial=math.inf))[::-1]
    columns: list[_Column] = []
    for segment in sorted((segment for row in table for segment in row), key=lambda segment: segment.left):
        if nearest_ends[bisect_right(gap_starts, segment.left)] < segment.right:
            continue
        if not columns or segment.left > columns[-1].right:
            columns.append(_Column(segment.left, segment.right, []))
        columns[-1].right = max(columns[-1].right, segment.right)
        columns[-1].segments.append(segment)
    return _merge_headers(columns)


def _merge_headers(columns: list[_Column]) -> list[_Column]:
    """Merge each column of values with a header that does not overlap it because the two are aligned differently."""
    for column in list(columns):
        if column not in columns:
            continue
        index = columns.index(column)
        neighbors = columns[max(index - 1, 0) : index] + columns[index + 1 : index + 2]
        headers = [neighbor for neighbor in neighbors if _is_header(neighbor, column)]
        if not headers:
            continue
        left_spread = max(segment.left for segment in column.segments) - column.left
        right_spread = column.right - min(segment.right for segment in column.segments)
        is_left_aligned = right_spread - left_spread > column.segments[0].height / 4
        header = headers[-1] if is_left_aligned else headers[0]
        columns.remove(header)
        column.left = min(column.left, header.left)
        column.right = max(column.right, header.right)
        column.segments += header.segments
    return columns


def _is_header(candidate: _Column, values: _Column) -> bool:
    """Return whether `candidate` holds only a few words, all of them above `values`."""
    if len(candidate.segments) > 3:
        return False
    top = max(segment.center + segment.height / 2 for segment in values.segments)
    return all(
        segment.center > top and len(segment.text) > 1 and not segment.has_digit for segment in candidate.segments
    )


def _select_column(segment: Segment, columns: list[_Column], right_edges: list[float]) -> int:
    """Return the index of the first column that `segment` overlaps, or of the last if it is aligned with only that."""
    first_index = min(bisect_left(right_edges, segment.left), len(columns) - 1)
    tolerance = EDGE_TOLERANCE * segment.height
    if abs(columns[first_index].left - segment.left) > tolerance:
        last_index = bisect_left(right_edges, segment.right - tolerance)
        if first_index < last_index < len(columns) and right_edges[last_index] < segment.right + tolerance:
            return last_index
    return first_index
