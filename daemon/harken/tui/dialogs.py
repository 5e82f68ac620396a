"""Modal dialogs that ask the owner for a choice or for text."""

from collections.abc import Mapping
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from harken.tui.formatting import render_hint


def create_button(label: str, name: str, key: str = "", *, classes: str = "") -> Button:
    """Return a compact button that shows `key` in bold, if given, followed by `label`."""
    text = Content.assemble((f"{key} ", "bold") if key else "", label)
    return Button(text, name=name, compact=True, classes=classes)


class Dialog(ModalScreen[str | None]):
    """The base class of modal dialogs. The result is None if the dialog is cancelled."""

    BINDINGS: ClassVar = [Binding("escape", "dismiss", "Cancel")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self.box = VerticalGroup(classes="dialog")
        self.box.border_title = Content(title)


class ChoiceDialog(Dialog):
    """A dialog whose result is the selected key of `choices`, which maps keys to labels.

    With `is_destructive`, the cancel button has the initial focus, so that Enter alone selects no choice.
    """

    BINDINGS: ClassVar = [
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
        Binding("up", "scroll(-1)", show=False),
        Binding("down", "scroll(1)", show=False),
    ]

    def __init__(self, title: str, body: Content, choices: Mapping[str, str], *, is_destructive: bool = False) -> None:
        super().__init__(title)
        self._body = VerticalScroll(Static(body), can_focus=False)
        self._choices = choices
        self._is_destructive = is_destructive

    def compose(self) -> ComposeResult:
        with self.box:
            yield self._body
            with HorizontalGroup(classes="buttons"):
                for key, label in self._choices.items():
                    yield create_button(label, key, key, classes="bad" if self._is_destructive else "")
                yield create_button("Cancel" if self._choices else "Close", "", "esc")

    def on_mount(self) -> None:
        self.query(Button)[-1 if self._is_destructive else 0].focus()

    def on_key(self, event: events.Key) -> None:
        if event.character in self._choices:
            event.stop()
            self.dismiss(event.character)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.name or None)

    def action_scroll(self, line_count: int) -> None:
        self._body.scroll_relative(y=line_count, animate=False)


class InputDialog(Dialog):
    """A dialog whose result is one line of text, initially `value`."""

    AUTO_FOCUS = "Input"

    def __init__(self, title: str, hint: str, value: str = "") -> None:
        super().__init__(title)
        self._hint = hint
        self._value = value

    def compose(self) -> ComposeResult:
        with self.box:
            yield Static(render_hint(self._hint))
            yield Input(self._value, compact=True, select_on_focus=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())
