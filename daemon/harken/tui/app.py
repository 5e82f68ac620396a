"""The dashboard application: it maintains the subscription to the daemon, and keeps the active pane current."""

import asyncio
import os
import pkgutil
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Footer, Static

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import format_count
from harken.rpc import methods
from harken.rpc.schemas.dashboard import Overview
from harken.rpc.schemas.events import WatchEvent
from harken.tui import themes
from harken.tui.base_app import BaseDashboard
from harken.tui.formatting import render_hint
from harken.tui.header import PANE_NAMES, HeaderBar
from harken.tui.panes.base import Pane
from harken.tui.reloader import Reloader

RECONNECT_DELAY_SECONDS = 0.5
MIN_RELOAD_INTERVAL_SECONDS = 0.1  # The minimum time between two reloads during a stream of changes.
PERIODIC_RELOAD_SECONDS = 30  # Relative times such as "5m ago" go stale without any change.
OVERVIEW_TIMEOUT_SECONDS = 10

_DISCONNECTED_TEXT = "Harken is not running, so this may be out of date. `harken service start` starts it."


# A pane is imported when it is first shown, which shortens the start.
_PANE_CLASSES = {
    "today": "harken.tui.panes.today:TodayPane",
    "inbox": "harken.tui.panes.inbox:InboxPane",
    "routines": "harken.tui.panes.routines:RoutinesPane",
    "runs": "harken.tui.panes.runs:RunsPane",
    "memory": "harken.tui.panes.memory:MemoryPane",
    "health": "harken.tui.panes.health:HealthPane",
}


class MainScreen(Screen[None]):
    """The default screen. Its breakpoints set the CSS classes for the terminal's size."""

    HORIZONTAL_BREAKPOINTS: ClassVar = [(0, "narrow"), (110, "wide")]  # type: ignore[misc]
    VERTICAL_BREAKPOINTS: ClassVar = [(0, "low"), (34, "high")]  # type: ignore[misc]


class Dashboard(BaseDashboard):
    """The header bar, an error banner, the active pane and the footer, with the global keys and commands."""

    TITLE = "harken"
    CSS_PATH = "dashboard.tcss"
    AUTO_FOCUS = None
    BINDINGS: ClassVar = [
        *(
            Binding(str(number), f"show('{pane}')", pane.title(), show=False)
            for number, pane in enumerate(PANE_NAMES, 1)
        ),
        Binding("n", "converse", "New chat", show=False),
        Binding("question_mark,f1", "help", "Help", key_display="?"),
        Binding("ctrl+t", "switch_theme", "Light or dark", show=False),
        Binding("ctrl+p", "command_palette", "Commands", show=False, priority=True),
        Binding("q", "quit", "Quit", show=False),
    ]

    def __init__(self, home: Home, overview: Overview) -> None:
        super().__init__(home, overview)
        self.is_connected = True
        self.pane: Pane | None = None
        self._header_bar = HeaderBar()
        self._banner = Static(id="banner")
        self._panes = Container(id="panes")
        self._switch_lock = asyncio.Lock()
        self.reload = Reloader(self, self._load_overview, lambda error: self._set_banner(str(error)))
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.ansi_theme_dark = themes.build_terminal_theme(themes.DARK)
        self.ansi_theme_light = themes.build_terminal_theme(themes.LIGHT)
        self.console.push_theme(themes.MARKDOWN)
        is_light_terminal = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
        self.theme = overview["theme"] or ("light" if is_light_terminal else "dark")

    def get_default_screen(self) -> Screen[None]:
        return MainScreen(id="_default")

    def compose(self) -> ComposeResult:
        yield self._header_bar
        yield self._banner
        yield self._panes
        yield Footer(compact=True, show_command_palette=False)

    async def on_mount(self) -> None:
        self._header_bar.update_overview(self.overview, is_connected=True)
        await self.show_pane("today")
        self.set_interval(PERIODIC_RELOAD_SECONDS, self.reload)
        # The subscription starts the daemon's worker, which must not delay the first frame.
        self.call_after_refresh(self.run_worker, self._watch_daemon_events)

    async def _watch_daemon_events(self) -> None:
        while True:
            with suppress(HarkenError):
                await self.call(methods.WATCH, on_event=self._handle_watch_event, timeout=None)
            self.is_connected = False
            self.streamed_texts.clear()
            self._header_bar.update_overview(self.overview, is_connected=False)
            self._set_banner(_DISCONNECTED_TEXT)
            await asyncio.sleep(RECONNECT_DELAY_SECONDS)

    def _handle_watch_event(self, event: WatchEvent) -> None:
        if event["kind"] == "changed":
            self.is_connected = True
            self.is_worker_running = event["worker"]
            self.reload()
        elif event["kind"] == "said" or event["kind"] == "waits":
            texts = self.streamed_texts if event["kind"] == "said" else self.wait_reasons
            texts[event["run"]] = texts.get(event["run"], "") + event["text"]
            if self.pane:
                self.pane.handle_stream_update(event["run"])
        else:
            self.streamed_texts.pop(event["run"], None)
            self.wait_reasons.pop(event["run"], None)

    async def _load_overview(self) -> None:
        started_at = time.monotonic()
        if self.pane:
            self.pane.handle_store_change()
        self.overview = await self.call(methods.OVERVIEW, timeout=OVERVIEW_TIMEOUT_SECONDS)
        self._header_bar.update_overview(self.overview, is_connected=self.is_connected)
        self._set_banner((self.overview["failure"] or "") if self.is_connected else _DISCONNECTED_TEXT)
        await asyncio.sleep(started_at + MIN_RELOAD_INTERVAL_SECONDS - time.monotonic())

    def _set_banner(self, text: str) -> None:
        self._banner.update(render_hint(text, text_style="$error", code_style="bold $error"))
        self._banner.display = bool(text)

    async def show_pane(self, name: str, row_id: object = None) -> Pane:
        """Activate and return the pane `name`, importing it on first use. Open its row `row_id` if one is given."""
        async with self._switch_lock:
            pane = next((pane for pane in self._panes.query_children(Pane) if pane.id == name), None)
            with self.batch_update():
                if self.pane:
                    self.pane.display = False
                if pane is None:
                    pane = pkgutil.resolve_name(_PANE_CLASSES[name])(id=name)
                    await self._panes.mount(pane)
                self.pane = pane
                pane.display = True
                self._header_bar.select_tab(name)
            pane.reload()
            pane.take_focus()
            if row_id is not None:
                pane.reveal_row(row_id)
            return pane

    async def action_show(self, name: str) -> None:
        await self.show_pane(name)

    async def action_converse(self) -> None:
        inbox_pane = await self.show_pane("inbox")
        await inbox_pane.run_action("new")

    def action_help(self) -> None:
        from harken.tui.help import HelpDialog

        self.push_screen(HelpDialog(self.pane))

    def action_switch_theme(self) -> None:
        self.theme = "light" if self.theme == "dark" else "dark"
        self.call_in_background("", methods.SET_THEME, theme=self.theme)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is not self.screen_stack[0]:
            return
        for node, binding, _, tooltip in screen.active_bindings.values():
            if tooltip and node is not self:
                yield SystemCommand(binding.description, tooltip, partial(self.run_action, binding.action, node))
        for number, pane_name in enumerate(PANE_NAMES, 1):
            yield SystemCommand(f"Go to {pane_name.title()}", f"Key {number}", partial(self.show_pane, pane_name))
        yield SystemCommand("New chat", "Ask Harken something in a new thread", self.action_converse)
        yield from self._list_control_commands()
        yield SystemCommand("Light or dark", "Switch the theme", self.action_switch_theme)
        yield SystemCommand("Help", "List the keys", self.action_help)
        yield SystemCommand("Quit", "Close the dashboard; Harken goes on", self.action_quit)

    def _list_control_commands(self) -> Iterable[SystemCommand]:
        if self.overview["paused"]:
            yield SystemCommand(
                "Resume Harken",
                "Let the runs go on",
                lambda: self.call_in_background("Harken is at work again.", methods.RESUME),
            )
        else:
            description = "Halt all runs; wakes are kept and reminders still arrive"
            yield SystemCommand("Pause Harken", description, lambda: self.call_in_background("Paused.", methods.PAUSE))
        yield SystemCommand("Stop all runs", "Cancel what is queued or running", self._stop_all_runs)
        yield SystemCommand("Mark all as read", "Questions and approvals stay open", self._mark_all_read)

    def _stop_all_runs(self) -> None:
        self.call_in_background(lambda run_ids: f"Stopped {format_count(len(run_ids), 'run')}.", methods.STOP)

    def _mark_all_read(self) -> None:
        self.call_in_background(
            lambda message_count: f"{format_count(message_count, 'message')} read.", methods.MARK_READ
        )
