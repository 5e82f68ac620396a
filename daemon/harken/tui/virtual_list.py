"""A list widget of any length that loads only the rows near its viewport."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, ReadOnly, TypedDict

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

from harken.common.errors import HarkenError
from harken.rpc.schemas.dashboard import Page
from harken.tui.formatting import render_hint
from harken.tui.reloader import Reloader

MARGIN_ROWS = 50  # Cached on each side of the viewport.

type PageFetcher[RowT] = Callable[[int, int], Awaitable[Page[RowT]]]  # Takes an offset and a limit.
type RowRenderer[RowT] = Callable[[RowT, int], Sequence[Content]]  # Returns a row's lines for a width.


class IdentifiedRow(TypedDict):
    """A row whose `id` is unique in its list."""

    id: ReadOnly[object]


def slice_page[RowT](rows: list[RowT], offset: int, limit: int) -> Page[RowT]:
    """Return up to `limit` of `rows`, starting at the index `offset`."""
    return {"total": len(rows), "rows": rows[offset : offset + limit]}


class VirtualList[RowT: IdentifiedRow](ScrollView, can_focus=True):
    """A list that loads rows with `fetch_page` and draws each as `row_height` lines with `render_row`.

    The cursor stays on the row with the same `id` across reloads. `empty_text` is displayed if there are no rows.
    """

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar = {"rows--cursor"}
    BINDINGS: ClassVar = [
        Binding("up,k", "move(-1)", "Previous", show=False),
        Binding("down,j", "move(1)", "Next", show=False),
        Binding("pageup", "turn(-1)", "Page up", show=False),
        Binding("pagedown", "turn(1)", "Page down", show=False),
        Binding("home,g", "jump(False)", "First", show=False),
        Binding("end,G", "jump(True)", "Last", show=False),
        Binding("enter", "choose", "Open"),
    ]

    @dataclass
    class Moved(Message):
        """The cursor has moved to another row, or its row has been reloaded."""

    @dataclass
    class Chosen[ChosenRowT](Message):
        """The owner has activated `row`, with Enter or with a click."""

        row: ChosenRowT
        is_click: bool = False

    def __init__(
        self,
        fetch_page: PageFetcher[RowT],
        render_row: RowRenderer[RowT],
        empty_text: str = "",
        *,
        row_height: int = 1,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self.empty_text = empty_text
        self.row_height = row_height
        self.row_count = 0
        self.cursor_index = 0
        self.current_row: RowT | None = None
        self.reload = Reloader(self, self._load_rows, self._show_error)
        self._fetch_page = fetch_page
        self._render_row = render_row
        self._cached_rows: dict[int, RowT] = {}
        self._placeholder = ""  # Displayed while there are no rows.
        self._generation = 0
        self._target_row_id: object = None

    def reset(self, row_id: object = None) -> None:
        """Reload from the top, with the cursor on the row `row_id` if it is in the first page, or else on the first
        row.
        """
        self._generation += 1
        self.cursor_index = 0
        self.current_row = None
        self._target_row_id = row_id
        self.scroll_to(y=0, animate=False, immediate=True)
        self.reload()

    def set_placeholder(self, placeholder: str) -> None:
        """Set the text that is displayed while there are no rows, until the next load."""
        self._placeholder = placeholder
        self.refresh()

    def _get_visible_range(self) -> range:
        first_index = self.scroll_offset.y // self.row_height
        return range(first_index, first_index + self.size.height // self.row_height + 1)

    async def _load_rows(self) -> None:
        generation = self._generation
        offset = max(0, self._get_visible_range().start - MARGIN_ROWS)
        page = await self._fetch_page(offset, 2 * MARGIN_ROWS + max(len(self._get_visible_range()), MARGIN_ROWS))
        if generation != self._generation:
            return
        self.row_count = page["total"]
        self._cached_rows = dict(enumerate(page["rows"], offset))
        self._placeholder = self.empty_text
        self.virtual_size = Size(0, self.row_count * self.row_height)
        was_in_view = self.cursor_index in self._get_visible_range()
        target_id = self._target_row_id
        if not target_id:
            target_id = self.current_row["id"] if self.current_row else None
        self._target_row_id = None
        index = next((index for index, row in self._cached_rows.items() if row["id"] == target_id), self.cursor_index)
        if was_in_view or index in self._cached_rows:
            self._move_cursor(index, should_scroll=was_in_view)
        self.refresh()

    def _show_error(self, error: HarkenError) -> None:
        self.row_count = 0
        self._cached_rows = {}
        self.virtual_size = Size(0, 0)
        self.set_placeholder(str(error))
        self._move_cursor(0)

    def _move_cursor(self, index: int, *, should_scroll: bool = True) -> None:
        self.cursor_index = max(0, min(index, self.row_count - 1))
        self.current_row = self._cached_rows.get(self.cursor_index)
        if should_scroll and self.size.height:
            region = Region(0, self.cursor_index * self.row_height, 1, self.row_height)
            self.scroll_to_region(region, animate=False, immediate=True, force=True, x_axis=False)
        self.post_message(self.Moved())
        self.refresh()

    def _load_missing_rows(self) -> None:
        visible_range = self._get_visible_range()
        edges = (
            max(0, visible_range.start - MARGIN_ROWS // 2),
            min(self.row_count - 1, visible_range.stop + MARGIN_ROWS // 2),
        )
        if self.row_count and any(edge not in self._cached_rows for edge in edges):
            self.reload()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._load_missing_rows()

    def on_resize(self) -> None:
        self._load_missing_rows()

    def action_move(self, row_delta: int) -> None:
        self._move_cursor(self.cursor_index + row_delta)

    def action_turn(self, page_delta: int) -> None:
        self._move_cursor(self.cursor_index + page_delta * max(1, self.size.height // self.row_height - 1))

    def action_jump(self, to_end: bool) -> None:
        self._move_cursor(self.row_count - 1 if to_end else 0)

    def action_choose(self) -> None:
        if self.current_row:
            self.post_message(self.Chosen(self.current_row))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if not offset:
            return
        index = (offset.y + self.scroll_offset.y) // self.row_height
        if index in self._cached_rows:
            self._move_cursor(index)
            self.post_message(self.Chosen(self._cached_rows[index], is_click=True))

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        style = self.visual_style
        index, line_index = divmod(y + self.scroll_offset.y, self.row_height)
        if not self.row_count:
            placeholder_lines = self._render_strips(render_hint(self._placeholder), width - 2, style)
            y -= max(0, (self.size.height - len(placeholder_lines)) // 3)
            margin = (
                (width - max(len(strip.text.rstrip()) for strip in placeholder_lines)) // 2 if placeholder_lines else 0
            )
            strips = (
                [Strip.blank(margin, style.rich_style), placeholder_lines[y]] if 0 <= y < len(placeholder_lines) else []
            )
            return Strip.join(strips).adjust_cell_length(width, style.rich_style)
        if index not in self._cached_rows:
            return Strip.blank(width, style.rich_style)
        if index == self.cursor_index:
            style = self.get_visual_style("rows--cursor")
        row_lines = self._render_row(self._cached_rows[index], max(1, width - 2))
        text = Content.assemble(" ", row_lines[line_index] if line_index < len(row_lines) else "")
        return self._render_strips(text, width + 1, style)[0].adjust_cell_length(width, style.rich_style)

    def _render_strips(self, text: Content, width: int, style: Style) -> list[Strip]:
        return Visual.to_strips(self, text, max(1, width), None, style, apply_selection=False)
