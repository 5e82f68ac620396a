"""Find the vertical ruling lines of a PDF page, which separate cells that are too close for a gap to show."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice

import pypdfium2
import pypdfium2.raw as pdfium

MAX_PATH_COUNT = 5_000  # A page with more is a drawing.
_MAX_WIDTH_POINTS = 3
_MIN_HEIGHT_POINTS = 5

type Box = tuple[float, float, float, float]  # Left, bottom, right and top.


def iterate_path_boxes(page: pypdfium2.PdfPage) -> Iterator[Box]:
    """Return an iterator over the bounding boxes of up to MAX_PATH_COUNT top-level paths of `page`."""
    paths = page.get_objects(filter=[pdfium.FPDF_PAGEOBJ_PATH], max_depth=1)
    return (path.get_bounds() for path in islice(paths, MAX_PATH_COUNT))


class VerticalRules:
    """The vertical ruling lines among `path_boxes`. An instance is false if there are none."""

    def __init__(self, path_boxes: Iterable[Box] = ()) -> None:
        self._rules = sorted(
            ((left + right) / 2, bottom, top)
            for left, bottom, right, top in path_boxes
            if right - left < _MAX_WIDTH_POINTS and top - bottom > _MIN_HEIGHT_POINTS
        )
        self._positions = [position for position, _, _ in self._rules]

    def __bool__(self) -> bool:
        return bool(self._rules)

    def has_rule_between(self, left: float, right: float, y: float) -> bool:
        """Return whether a rule crosses the horizontal line from `left` to `right` at `y`."""
        candidates = self._rules[bisect_left(self._positions, left) : bisect_right(self._positions, right)]
        return any(bottom < y < top for _, bottom, top in candidates)
