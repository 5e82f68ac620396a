"""The base class of panes that show a list and the details of its selected row."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input

from harken.common.errors import HarkenError
from harken.rpc.schemas.dashboard import Page
from harken.tui.formatting import MUTED, render_hint
from harken.tui.panes.base import Pane
from harken.tui.reloader import Reloader
from harken.tui.timeline import BlockLog
from harken.tui.virtual_list import IdentifiedRow, VirtualList


class ListDetailPane[RowT: IdentifiedRow](Pane):
    """A searchable list beside the details of the selected row. A narrow screen shows one of the two at a time."""

    VIEWS: ClassVar[dict[str, str]]  # The name of each list, and the text to display when it is empty.
    ROW_HEIGHT = 1
    BINDINGS: ClassVar = [
        Binding("slash", "search", "Search", tooltip="Search the list as you type"),
        Binding("v", "view", "View", tooltip="Show the next list named in the title"),
        Binding("escape", "back", "Back"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.view = next(iter(self.VIEWS))
        self.row_list = VirtualList(self._fetch_current_view, self.render_row, row_height=self.ROW_HEIGHT)
        self.search_input = Input(placeholder="Search", compact=True, max_length=200, classes="search")
        self.list_panel = Vertical(self.search_input, self.row_list, classes="panel list")
        self.details_panel = Vertical(classes="panel details")
        self.details_log = BlockLog()
        self.reload_details = Reloader(self, self.load_details, self.show_details_error)
        self.selected_id: object = None  # The id of the row that the details are about, or None.
        self.selected_row: RowT | None = None  # That row, unless only its id was given.
        self._is_selection_pinned = False  # The selection does not follow the cursor.

    async def fetch_page(self, offset: int, limit: int) -> Page[RowT]:
        """Return up to `limit` rows from the index `offset`, for the current view and search text."""
        raise NotImplementedError

    def render_row(self, row: RowT, width: int) -> Sequence[Content]:
        """Return the ROW_HEIGHT lines of `row`, for `width` cells."""
        raise NotImplementedError

    def compose_details(self) -> ComposeResult:
        """Yield the widgets of the details panel."""
        yield self.details_log

    async def load_details(self) -> None:
        """Load and display the details of the selected row."""
        raise NotImplementedError

    def show_details_error(self, error: HarkenError) -> None:
        """Display `error` in place of the details."""
        self.run_worker(self.details_log.show_placeholder(render_hint(str(error))))

    def focus_details(self) -> None:
        """Move the focus to the details panel."""
        self.details_panel.children[0].focus()

    def compose(self) -> ComposeResult:
        yield self.list_panel
        with self.details_panel:
            yield from self.compose_details()

    def on_mount(self) -> None:
        self._update_list_title()

    async def _fetch_current_view(self, offset: int, limit: int) -> Page[RowT]:
        query = self.search_input.value.strip()
        self.row_list.empty_text = (
            f"Nothing here holds “{query}”.\n`Esc` clears the search." if query else self.VIEWS[self.view]
        )
        return await self.fetch_page(offset, limit)

    def reload(self) -> None:
        self.row_list.reload()

    def take_focus(self) -> None:
        if self.has_class("opened"):
            self.focus_details()
        else:
            super().take_focus()

    def _update_list_title(self) -> None:
        view_labels = (
            Content.styled(view, "bold $primary" if view == self.view else f"not bold {MUTED}") for view in self.VIEWS
        )
        self.list_panel.border_title = Content.styled(" · ", "$line").join(view_labels)

    def on_click(self, event: events.Click) -> None:
        """Switch to the view whose name was clicked in the list's title."""
        if event.widget is self.list_panel and event.screen_y == self.list_panel.region.y:
            column = event.screen_x - self.list_panel.region.x - len("╭─ ")
            for view in self.VIEWS:
                if 0 <= column < len(view):
                    self.action_view(view)
                column -= len(f"{view} · ")

    def on_virtual_list_moved(self) -> None:
        self.list_panel.border_subtitle = (
            f"{self.row_list.cursor_index + 1:,} of {self.row_list.row_count:,}" if self.row_list.row_count else ""
        )
        if self._is_selection_pinned:
            self.reload_details()
        elif self.row_list.current_row or not self.row_list.row_count:
            self.select_row(self.row_list.current_row, is_pinned=False)

    def select_row(self, row: RowT | None, *, row_id: object = None, is_pinned: bool = True) -> None:
        """Select `row` or, if it is None, the row with the id `row_id`, and load its details.

        With `is_pinned`, the selection stays when the cursor moves.
        """
        self.selected_row = row
        self.selected_id = row["id"] if row else row_id
        self._is_selection_pinned = is_pinned
        self.reload_details()
        self.refresh_bindings()

    def on_virtual_list_chosen(self, event: VirtualList.Chosen[RowT]) -> None:
        self.select_row(event.row, is_pinned=False)
        if not (event.is_click and self.screen.has_class("wide")):
            self.open_details(event.row)

    def open_details(self, row: RowT | None, *, row_id: object = None) -> None:
        """Select and pin a row as `select_row` does, and focus its details."""
        self.select_row(row, row_id=row_id)
        self.add_class("opened")
        self.focus_details()

    def reveal_row(self, row_id: object) -> None:
        self.view = next(iter(self.VIEWS))
        self._update_list_title()
        with self.prevent(Input.Changed):
            self.search_input.value = ""
        self.remove_class("searching")
        self.row_list.reset(row_id)
        self.open_details(None, row_id=row_id)

    def on_descendant_focus(self) -> None:
        if self.list_panel.has_focus_within and self.has_class("opened"):
            self.remove_class("opened")
            self.select_row(self.row_list.current_row, is_pinned=False)
        elif self.details_panel.has_focus_within and not self.has_class("opened"):
            self.add_class("opened")
            self._is_selection_pinned = True

    def action_back(self) -> None:
        if not self.has_class("opened"):
            self.search_input.value = ""
            self.remove_class("searching")
        self.remove_class("opened")
        self.select_row(self.row_list.current_row, is_pinned=False)
        self.row_list.focus()

    def action_search(self) -> None:
        self.add_class("searching").remove_class("opened")
        self._is_selection_pinned = False
        self.search_input.focus()

    def action_view(self, view: str | None = None) -> None:
        views = [*self.VIEWS]
        self.view = view or views[(views.index(self.view) + 1) % len(views)]
        self._update_list_title()
        self.select_row(None, is_pinned=False)
        self.row_list.reset()

    @on(Input.Changed, ".search")
    def _handle_search_change(self) -> None:
        self.row_list.reset()

    @on(Input.Submitted, ".search")
    def _submit_search(self) -> None:
        self.set_class(bool(self.search_input.value), "searching")
        self.row_list.focus()

    def key_down(self) -> None:
        if self.search_input.has_focus:
            self._submit_search()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "back":
            return self.has_class("opened") or self.has_class("searching")
        return not self.has_class("opened") if action in ("search", "view") else True
