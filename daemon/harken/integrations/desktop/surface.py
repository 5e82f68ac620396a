"""Pop-ups on the desktop of the machine that Harken runs on."""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.config import Config
from harken.processes.isolated_call import ChildError, ChildTimeoutError, IsolatedProcess, ScriptFunction
from harken.surfaces import script_child
from harken.surfaces.message import InboundMessage, Message
from harken.surfaces.surface import Surface, UnconfirmedError

if TYPE_CHECKING:
    from harken.integrations.desktop.notifier import PopUpEvent

_NOTIFIER_SOURCE = Path(__file__).with_name("notifier.py").read_text("utf-8")
MAX_TEXT_BYTES = 1500
MAX_PENDING_POP_UPS = 3
DESKTOP_SESSION_DIRECTORIES = (Path("/usr/share/xsessions"), Path("/usr/share/wayland-sessions"))
MACOS_PERMISSION_STEPS = (
    'Open Script Editor, run `display notification "test"` there, and accept its request. '
    "Check Script Editor under System Settings > Notifications, and that no Focus is on. "
    "Then run `harken setup --reach desktop` in a terminal."
)


def create_surfaces(home: Home, config: Config) -> list[Surface]:
    """Return the desktop surface if it is enabled, or if `enabled` is unset and the machine has a desktop."""
    is_enabled = config.desktop.enabled
    if is_enabled is None:
        is_enabled = _has_desktop_session()
    return [DesktopSurface(home)] if is_enabled else []


def _has_desktop_session() -> bool:
    if sys.platform == "darwin":
        return True
    # A service that starts before the login is never given a display, so an installed desktop counts too.
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    is_desktop_installed = any(any(directory.glob("*.desktop")) for directory in DESKTOP_SESSION_DIRECTORIES)
    return bool(os.environ.get("DBUS_SESSION_BUS_ADDRESS") and (display or is_desktop_installed))


class DesktopSurface(Surface):
    """Shows desktop notifications. One with buttons keeps a child process until it is answered or closed."""

    name = "desktop"
    listens = has_ephemeral_buttons = sys.platform != "darwin"

    def __init__(self, home: Home) -> None:
        self._confirmation_path = home.data / "desktop-confirmed"
        self._answers: asyncio.Queue[InboundMessage] = asyncio.Queue()
        self._answer_tasks: dict[str, asyncio.Task[None]] = {}

    async def can_approve(self, message: Message) -> bool:
        return self.listens and message.is_complete_within(MAX_TEXT_BYTES)

    async def add_reply_options(self, message: Message) -> Message:
        buttons = (await super().add_reply_options(message)).buttons
        return replace(message, buttons=buttons if len(self._answer_tasks) < MAX_PENDING_POP_UPS else ())

    async def send(self, message: Message) -> list[str]:
        buttons = [(button.label, button.data) for button in message.buttons]
        async with AsyncExitStack() as stack:
            process = await stack.enter_async_context(script_child.create_process())
            await _show_pop_up(process, message.heading, message.text(MAX_TEXT_BYTES), buttons)
            if buttons:
                self._answer_tasks[message.id] = asyncio.create_task(self._wait_for_answer(message, process))
                stack.pop_all()
        return [message.id]

    async def _wait_for_answer(self, message: Message, process: IsolatedProcess) -> None:
        async with process:
            try:
                event = cast("PopUpEvent", await process.receive_result())
            except ChildError:  # The notice can still be answered in the inbox.
                return
            finally:
                self._answer_tasks.pop(message.id, None)
            if event and "error" not in event:
                answer = InboundMessage(message.id, event.get("text", ""), event.get("button", ""), message.token)
                self._answers.put_nowait(answer)

    async def listen(self, cursor: str) -> AsyncGenerator[InboundMessage]:
        yield InboundMessage()
        while True:
            yield await self._answers.get()

    async def remove_buttons(self, refs: list[str]) -> None:
        if answer_task := self._answer_tasks.get(refs[-1]):
            answer_task.cancel()

    async def check(self) -> str:
        async with script_child.create_process() as process:
            await _show_pop_up(process, "", "", [])
        if sys.platform == "darwin":
            return "osascript runs."
        return "The desktop takes notifications."

    @property
    def is_confirmed(self) -> bool:
        """Whether the owner has seen a test pop-up. osascript exits with 0 even if macOS discards its pop-up."""
        return self._confirmation_path.exists()

    def save_confirmation(self, is_visible: bool) -> None:
        """Record whether the owner saw the test pop-up."""
        if is_visible:
            self._confirmation_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._confirmation_path.touch()
        else:
            self._confirmation_path.unlink(missing_ok=True)

    async def send_test_pop_up(self) -> None:
        """Show a sample notification. Raise HarkenError if that fails."""
        async with script_child.create_process() as process:
            await _show_pop_up(process, "Harken", "Reminders will look like this.", [])


async def _show_pop_up(process: IsolatedProcess, title: str, body: str, buttons: list[tuple[str, str]]) -> None:
    """Call `notifier.show_pop_up` in `process`. Raise UnconfirmedError or a transient HarkenError if it fails."""
    remediation = "Log in to a desktop that has a notification server, or set `enabled = false` under [desktop]."
    function = ScriptFunction(_NOTIFIER_SOURCE, "show_pop_up")
    try:
        event = cast("PopUpEvent", await script_child.call_sender(process, function, title, body, buttons))
    except ChildTimeoutError as error:
        raise UnconfirmedError(_format_cause(str(error)), remediation) from None
    if "error" in event:
        raise HarkenError(_format_cause(event["error"]), remediation, is_transient=True)


def _format_cause(reason: str) -> str:
    return f"The desktop notification failed: {truncate_line(reason, 200).rstrip('.')}."
