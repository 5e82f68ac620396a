"""The base class of panes, and a widget that they share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from textual import getters
from textual.containers import Container
from textual.content import Content
from textual.widget import Widget

from harken.tui.base_app import BaseDashboard
from harken.tui.virtual_list import VirtualList


class Pane(Container):
    """One page of the dashboard. Only the active pane receives calls from the application."""

    if TYPE_CHECKING:
        app = getters.app(BaseDashboard)

    def reload(self) -> None:
        """Load the displayed data again, in the background."""
        raise NotImplementedError

    def handle_store_change(self) -> None:
        """Handle a change of the store. The default reloads."""
        self.reload()

    def handle_stream_update(self, run_id: int) -> None:
        """Handle new streamed text or a new wait reason of the run `run_id`. The default does nothing."""

    def take_focus(self) -> None:
        """Focus the pane's main widget, when the pane becomes active."""
        self.query_one(VirtualList).focus()

    def reveal_row(self, row_id: object) -> None:
        """Open the row `row_id`, to which another pane has linked. The default does nothing."""


class SizedText(Widget):
    """A widget that displays `render_text(width, height)`. With a `title`, it is framed as a panel."""

    def __init__(self, render_text: Callable[[int, int], Content], *, id: str | None = None, title: str = "") -> None:
        super().__init__(id=id, classes="panel" if title else None)
        self.border_title = Content(title)
        self._render_text = render_text

    def render(self) -> Content:
        return self._render_text(max(1, self.size.width), max(1, self.size.height))
