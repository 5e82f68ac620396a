"""The header bar: the tabs of the panes, the model's name and the daemon's state."""

from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Static

from harken.rpc.schemas.dashboard import Overview
from harken.tui.formatting import MUTED, get_status_icon

PANE_NAMES = ("today", "inbox", "routines", "runs", "memory", "health")


class PaneTab(Static):
    """The clickable tab of the pane `pane_name`."""

    ALLOW_SELECT = False

    def __init__(self, pane_name: str) -> None:
        super().__init__(name=pane_name)
        self.pane_name = pane_name
        self.update_label()

    def update_label(self, badge: tuple[str, str] = ("", "")) -> None:
        """Show the pane's number and title, followed by `badge`, a pair of text and style."""
        number = (f"{PANE_NAMES.index(self.pane_name) + 1} ", f"not bold {MUTED}")
        self.update(Content.assemble(number, self.pane_name.title(), badge))

    async def on_click(self) -> None:
        await self.run_action(f"app.show('{self.pane_name}')")


class HeaderBar(HorizontalGroup):
    """The dashboard's top line."""

    def compose(self) -> ComposeResult:
        yield Static("harken", id="name")
        yield from map(PaneTab, PANE_NAMES)
        yield Static(id="model")
        yield Static(id="state")

    def select_tab(self, pane_name: str) -> None:
        """Highlight the tab of `pane_name`, and no other."""
        for tab in self.query(PaneTab):
            tab.set_class(tab.pane_name == pane_name, "chosen")

    def update_overview(self, overview: Overview, *, is_connected: bool) -> None:
        """Show the inbox badge, the model and the state from `overview`.

        The state is "stopped" unless `is_connected`.
        """
        badge_count = overview["needs"] or overview["open"]
        badge_color = "$warning" if overview["needs"] else "$primary"
        count_text = str(badge_count) if badge_count < 100 else "99+"
        badge = f" •{count_text}" if badge_count else ""
        self.query(PaneTab)[PANE_NAMES.index("inbox")].update_label((badge, badge_color))
        state, label = _summarize_state(overview) if is_connected else ("failed", "stopped")
        glyph, color = get_status_icon(state)
        self.query_one("#model", Static).update(Content(overview["model"] or "no model"))
        self.query_one("#state", Static).update(Content.styled(f"{glyph} {label}", color))


def _summarize_state(overview: Overview) -> tuple[str, str]:
    """Return the state that selects the icon, and its label."""
    if overview["paused"]:
        return "paused", "paused"
    if overview["unwell"]:
        return "health", f"{overview['unwell']} failing"
    return ("running", "working") if overview["working"] else ("active", "all well")
