"""Group the positioned text of a PDF page into flows and rows. Distances are multiples of the font's height."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise

CELL_GAP = 0.7  # Wider than a space, also in a monospaced font.
WIDE_GAP = 3  # Wider than the spaces of a justified line, except in a narrow column.
EDGE_TOLERANCE = 0.1

_ROW_TOLERANCE = 0.35
_BASELINE_TOLERANCE = 0.2
_MIN_PROSE_WIDTH = 5
_MAX_NARROW_COLUMN_WIDTH = 16
_MIN_PROSE_RISE = 1.5
_MIN_UNALIGNED_RISE = 3
_MIN_SIDEBAR_RISE = 10  # Taller than a usual wrapped table cell.
_DIGIT = re.compile(r"\d")


@dataclass(eq=False, slots=True)
class Segment:
    """Words on one line with no gap of CELL_GAP between them, in coordinates where most of the page is upright."""

    start: int  # `start` and `end` are character indexes, which follow the drawing order.
    end: int
    left: float
    right: float
    center: float  # Vertical, increasing upward.
    height: float
    is_horizontal: bool
    text: str = ""
    follows_rule: bool = False  # A vertical ruling line separates it from the text on its left.

    @property
    def has_digit(self) -> bool:
        """Whether `text` contains a digit."""
        return bool(_DIGIT.search(self.text))


type Row = list[Segment]


def measure_gap(first: Segment, second: Segment) -> float:
    """Return the horizontal distance between two segments, which is negative if they overlap.

    A ruling line between them counts as at least WIDE_GAP.
    """
    gap = max(second.left - first.right, first.left - second.right) / first.height
    return max(gap, WIDE_GAP) if second.follows_rule and second.left >= first.right else gap


def join_justified_lines(segments: list[Segment]) -> list[Segment]:
    """Return `segments` with one segment for each line whose spaces were stretched to CELL_GAP or more."""
    lines: list[list[Segment]] = []
    for segment in segments:
        if not lines or abs(lines[-1][-1].center - segment.center) > _ROW_TOLERANCE * segment.height:
            lines.append([])
        lines[-1].append(segment)
    joined_segments = []
    for index, line in enumerate(lines):
        neighbors = lines[max(index - 2, 0) : index] + lines[index + 1 : index + 3]
        if len(line) > 1 and _is_justified(line, neighbors):
            left, right = _get_extent(line)
            text = " ".join(segment.text for segment in line)
            joined_segments.append(replace(line[0], end=line[-1].end, left=left, right=right, text=text))
        else:
            joined_segments += line
    return joined_segments


def split_flows(segments: list[Segment]) -> list[list[Segment]]:
    """Split `segments` where an independent column begins, as in an article. A table lies within one flow."""
    blocks: list[list[Segment]] = []  # Within a block the drawing order does not move upward.
    for segment in segments:
        if not segment.is_horizontal:
            continue
        if not blocks or segment.center - blocks[-1][-1].center > segment.height / 2:
            blocks.append([])
        blocks[-1].append(segment)
    flows = [list(block) for block in blocks[:1]]
    for previous_block, block in pairwise(blocks):
        if _is_independent_column(block, previous_block, flows[-1]):
            flows.append([])
        flows[-1] += block
    return flows


def group_rows(flow: list[Segment]) -> list[Row]:
    """Return the rows of `flow` from top to bottom, each ordered from left to right."""
    rows: list[Row] = []
    for segment in sorted(flow, key=lambda segment: -segment.center):
        if not rows or rows[-1][0].center - segment.center > _ROW_TOLERANCE * segment.height:
            rows.append([])
        rows[-1].append(segment)
    return [sorted(row, key=lambda segment: segment.left) for row in rows]


def _get_extent(line: list[Segment]) -> tuple[float, float]:
    return min(segment.left for segment in line), max(segment.right for segment in line)


def _is_justified(line: list[Segment], neighbors: list[list[Segment]]) -> bool:
    """Return whether `line` has evenly spaced single words, and the extent of one of `neighbors` that is like prose."""
    if any(" " in segment.text for segment in line):
        return False
    gaps = [measure_gap(*pair) for pair in pairwise(line)]
    height = line[0].height
    left, right = _get_extent(line)
    is_narrow = right - left < _MAX_NARROW_COLUMN_WIDTH * height
    if max(gaps) - min(gaps) > 2 * EDGE_TOLERANCE or (max(gaps) >= WIDE_GAP and not is_narrow):
        return False
    has_continuation = any(map(_is_mid_sentence, line[1:]))
    return any(
        math.dist(_get_extent(neighbor), (left, right)) < 3 * EDGE_TOLERANCE * height
        for neighbor in neighbors
        if len(neighbor) == 1 or (has_continuation and _is_mid_sentence(neighbor[0]))
    )


def _is_mid_sentence(segment: Segment) -> bool:
    return segment.text[:1].isalpha() and not segment.text[0].isupper()


def _is_independent_column(block: list[Segment], previous_block: list[Segment], flow: list[Segment]) -> bool:
    """Return whether `block` is read after `previous_block`, the end of `flow`, instead of row by row with it."""
    first = block[0]
    bottom = previous_block[-1].center
    rise = (first.center - bottom) / first.height
    if rise < _MIN_PROSE_RISE:
        return False
    previous_band = [segment for segment in previous_block if segment.center < first.center + first.height]
    band = [segment for segment in block if segment.center > bottom - first.height]
    overlap_count = sum(segment.left < first.right and first.left < segment.right for segment in previous_band)
    if 4 * overlap_count > len(previous_band):
        return False
    if rise < _MIN_SIDEBAR_RISE and _is_existing_column(first, previous_band, flow):
        return False
    prose_count = _is_prose(previous_band) + _is_prose(band)
    if prose_count == 2:
        return True
    if prose_count and rise >= _MIN_SIDEBAR_RISE and not is_numeric(band) and not is_numeric(previous_band):
        return True
    if rise < _MIN_UNALIGNED_RISE or len(band) < 3:
        return False
    tolerance = _BASELINE_TOLERANCE * first.height
    centers = {segment.center for segment in flow}
    aligned_count = sum(any(abs(segment.center - center) < tolerance for center in centers) for segment in band)
    return 3 * aligned_count < 2 * len(band)


def _is_existing_column(first: Segment, previous_band: list[Segment], flow: list[Segment]) -> bool:
    """Return whether `flow` has a cell shortly above `first` and beside `previous_band`, as a table's last row does."""
    return any(
        0 < segment.center - first.center < _MIN_SIDEBAR_RISE * first.height
        and measure_gap(first, segment) < 0
        and all(measure_gap(other, segment) > 0 for other in previous_band)
        for segment in flow
    )


def _is_prose(segments: list[Segment]) -> bool:
    """Return whether most of the text is in wide lines, of which some begin in the middle of a sentence."""
    lines = [segment for segment in segments if segment.right - segment.left >= _MIN_PROSE_WIDTH * segment.height]
    if 2 * sum(len(line.text) for line in lines) <= sum(len(segment.text) for segment in segments):
        return False
    continuation_count = sum(map(_is_mid_sentence, lines))
    return 4 * continuation_count >= len(lines)


def is_numeric(segments: list[Segment]) -> bool:
    """Return whether more than a third of the characters in `segments` are digits."""
    text = "".join(segment.text for segment in segments)
    return 3 * len(_DIGIT.findall(text)) > len(text)
