"""Format rows, status icons, numbers and times. Text is assembled from spans, and never parsed as markup."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from textual.content import Content

from harken.common import schedule
from harken.common.schedule import SECONDS_PER_DAY
from harken.common.text import truncate_line

MUTED = "$muted"

# States differ in glyph as well as in color.
_ICON_GROUPS = {
    "✓": ("$success", "done ok"),
    "◦": (MUTED, "ended"),
    "!": ("$warning", "incomplete"),
    "●": ("$success", "active ready"),
    "◐": ("$primary", "running"),
    "○": (MUTED, "queued shadowed"),
    "◆": ("$warning", "waiting approval"),
    "?": ("$warning", "question unknown"),
    "▲": ("$error", "health late stuck"),
    "✗": ("$error", "failed broken denied"),
    "■": (MUTED, "cancelled"),
    "‖": ("$warning", "paused unavailable"),
    "•": ("$primary", "unread"),
}
_ICONS_BY_STATE = {state: (glyph, color) for glyph, (color, states) in _ICON_GROUPS.items() for state in states.split()}


def get_status_icon(state: str | None) -> tuple[str, str]:
    """Return the glyph and the style for `state`, or a muted dot for an unknown state."""
    return _ICONS_BY_STATE.get(state or "", ("·", MUTED))


class Cell(NamedTuple):
    """One column of a row. A `width` of None fits the text, and FILL takes the remaining width."""

    text: str | Content
    style: str = ""
    width: int | None = None
    is_right_aligned: bool = False


FILL = -1


def render_columns(width: int, *cells: Cell | None) -> Content:
    """Return `cells` as one line of at most `width`, separated by spaces. A cell that is None is skipped."""
    visible_cells = [cell for cell in cells if cell]
    texts = [
        cell.text if isinstance(cell.text, Content) else Content.styled(truncate_line(cell.text, 400), cell.style)
        for cell in visible_cells
    ]
    cell_widths = [
        text.cell_length if cell.width is None else cell.width for cell, text in zip(visible_cells, texts, strict=True)
    ]
    remaining_width = max(
        0, width - sum(cell_width for cell_width in cell_widths if cell_width != FILL) - len(visible_cells) + 1
    )
    columns = []
    for cell, text, requested_width in zip(visible_cells, texts, cell_widths, strict=True):
        cell_width = remaining_width if requested_width == FILL else requested_width
        truncated_text = text.truncate(cell_width, ellipsis=True) if cell_width else Content()
        padding = cell_width - truncated_text.cell_length
        columns.append(truncated_text.pad_left(padding) if cell.is_right_aligned else truncated_text.pad_right(padding))
    return Content(" ").join(columns).truncate(width)


def join_lines(lines: Iterable[Content | str]) -> Content:
    """Join `lines` with newlines. Strings are taken literally."""
    return Content("\n").join(Content(line) if isinstance(line, str) else line for line in lines)


def join_with_dots(*values: object) -> str:
    """Join the truthy `values` with " · "."""
    return " · ".join(str(value) for value in values if value)


def render_hint(text: str, text_style: str = MUTED, code_style: str = "$primary") -> Content:
    """Style `text` with `text_style`, and its `backquoted spans` with `code_style`, dropping the backquotes."""
    spans = [(span, code_style if index % 2 else text_style) for index, span in enumerate(text.split("`"))]
    return Content.assemble(*spans)


def format_compact_number(number: float) -> str:
    """Return `number` with at most three significant digits and a suffix, such as "950", "1.2k" or "3M"."""
    for scale, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= scale * 0.9995:
            return f"{number / scale:.3g}{unit}"
    return f"{number:.0f}"


def format_dollars(dollars: float | None) -> str:
    """Return `dollars` as "$1,234.50", or "<$0.01" if a positive amount rounds to zero, or "" for None."""
    if dollars is None:
        return ""
    return "<$0.01" if 0 < dollars < 0.005 else f"${dollars:,.2f}"


def format_duration(seconds: float) -> str:
    """Return a short text for `seconds`, with one decimal below ten seconds."""
    return f"{seconds:.1f}s" if seconds < 10 else schedule.format_duration(seconds)


def format_relative_time(timestamp: float | None) -> str:
    """Return `timestamp` relative to now, such as "in 5m" or "2d ago", or "" for None.

    Within a minute of now, return "soon" or "now".
    """
    if timestamp is None:
        return ""
    delta = timestamp - time.time()
    if abs(delta) < 60:
        return "soon" if delta > 0 else "now"
    distance = abs(delta)
    if distance >= 1.5 * SECONDS_PER_DAY:
        length = f"{distance / SECONDS_PER_DAY:.0f}d"
    elif distance >= 1.5 * 3600:
        length = f"{distance / 3600:.0f}h"
    else:
        length = f"{distance / 60:.0f}m"
    return f"in {length}" if delta > 0 else f"{length} ago"


def to_local_datetime(timestamp: float, timezone: str) -> datetime:
    """Return `timestamp` as an aware datetime in the IANA zone `timezone`."""
    return datetime.fromtimestamp(timestamp, ZoneInfo(timezone))


def format_short_time(timestamp: float, timezone: str) -> str:
    """Return `timestamp` as a time today, a weekday and time within six days, a date this year, or else a month."""
    local_time = to_local_datetime(timestamp, timezone)
    now = to_local_datetime(time.time(), timezone)
    if local_time.date() == now.date():
        return f"{local_time:%H:%M}"
    if abs(timestamp - now.timestamp()) < 6 * SECONDS_PER_DAY:
        return f"{local_time:%a %H:%M}"
    return f"{local_time.day} {local_time:%b}" if local_time.year == now.year else f"{local_time:%b %Y}"
