"""The help dialog, which is generated from the key bindings."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from harken.tui.dialogs import Dialog
from harken.tui.formatting import join_lines
from harken.tui.panes.base import Pane

_GLOBAL_KEYS = {
    "1 to 6": "Go to a pane",
    "↑ ↓  j k": "Move; also pgup, pgdn, home and end",
    "enter esc": "Open the row, and go back",
    "tab": "Go to the next panel or button",
    "n": "Start a new chat",
    "^p": "Search all commands, such as Pause Harken",
    "^t": "Switch between light and dark",
    "q  ^q": "Close the dashboard; Harken goes on",
}


class HelpDialog(Dialog):
    """List the keys of `pane`, and the global keys."""

    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar = [Binding("question_mark,q,f1", "dismiss", "Close")]

    def __init__(self, pane: Pane | None) -> None:
        super().__init__("Keys")
        self._pane = pane

    def compose(self) -> ComposeResult:
        self.box.border_subtitle = "esc closes"
        with self.box:
            yield VerticalScroll(Static(join_lines([*self._render_sections()][1:])))

    def _render_sections(self) -> Iterator[Content]:
        sections = {}
        if self._pane:
            sections[str(self._pane.id).title()] = self._describe_bindings(type(self._pane).__mro__)
        sections["Everywhere"] = _GLOBAL_KEYS
        for title, descriptions in sections.items():
            yield Content()
            yield Content.styled(title, "bold")
            for key, description in descriptions.items():
                yield Content.assemble((f"  {key:<11}", "$primary"), description)

    def _describe_bindings(self, classes: tuple[type, ...]) -> dict[str, str]:
        """Return the tooltips, by key, of the bindings that Harken's own `classes` declare."""
        harken_classes = [cls for cls in classes if cls.__module__.startswith("harken")]
        bindings = Binding.make_bindings(binding for cls in harken_classes for binding in vars(cls).get("BINDINGS", ()))
        return {self.app.get_key_display(binding): binding.tooltip for binding in bindings if binding.tooltip}
