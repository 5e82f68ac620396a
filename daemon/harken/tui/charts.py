"""Gauges and bar charts made of block characters."""

import math
from collections.abc import Sequence

from textual.content import Content

from harken.tui.formatting import MUTED

_BAR_GLYPHS = " ▁▂▃▄▅▆▇█"


def _get_gauge_color(ratio: float) -> str:
    if ratio >= 1:
        return "$error"
    return "$warning" if ratio >= 0.8 else "$primary"


def render_gauge(ratio: float, width: int, color: str | None = None) -> Content:
    """Return a gauge `width` cells wide, filled to `ratio`.

    Without `color`, it warns from 0.8 and shows an error from 1.
    """
    if not color:
        color = _get_gauge_color(ratio)
    filled_width = min(width, math.ceil(ratio * width))
    return Content.assemble(("━" * filled_width, color), ("━" * (width - filled_width), "$line"))


def render_bars(values: Sequence[float], colors: Sequence[str], width: int, height: int) -> list[Content]:
    """Return the `height` lines, top first, of a chart with one bar for each of `values`.

    Bars are scaled to the largest value and rounded up to an eighth of a cell, so every positive value is visible.
    """
    slot_width = max(1, width // len(values))
    bar_width = slot_width - 1 if slot_width > 1 else slot_width
    max_value = max(values) or 1
    bar_heights = [math.ceil(value / max_value * height * 8) for value in values]

    def render_cell(eighth_count: int, color: str, line_index: int) -> tuple[str, str]:
        if not eighth_count and not line_index:
            return ("▁" * bar_width).ljust(slot_width), "$line"
        return (_BAR_GLYPHS[max(0, min(8, eighth_count - 8 * line_index))] * bar_width).ljust(slot_width), color

    return [
        Content.assemble(
            *(
                render_cell(eighth_count, color, line_index)
                for eighth_count, color in zip(bar_heights, colors, strict=True)
            )
        )
        for line_index in reversed(range(height))
    ]


def render_axis(labels: Sequence[str], width: int) -> Content:
    """Return an axis for `render_bars`, with as many evenly spaced `labels` as fit in `width`."""
    slot_width = max(1, width // len(labels))
    stride = math.ceil((max(map(len, labels)) + 1) / slot_width)
    text = "".join(label.ljust(slot_width * stride) for label in labels[::stride]).rstrip()
    return Content.styled(text if len(text) <= width else text[:width].rpartition("  ")[0].rstrip(), MUTED)
