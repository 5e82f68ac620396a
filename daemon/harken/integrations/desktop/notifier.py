"""Show one desktop notification. This runs as a `ScriptFunction`, so it must import nothing of Harken."""

import asyncio
import html
import subprocess
import sys
from collections.abc import AsyncGenerator, Iterator
from functools import partial
from typing import TypedDict

from desktop_notifier import Button, Capability, DesktopNotifier, ReplyField, Urgency

_APPLESCRIPT = "on run {heading, body}\ndisplay notification body with title heading\nend run"


class PopUpEvent(TypedDict, total=False):
    """A failure or the owner's answer. An empty event means success, or a pop-up that closed unanswered."""

    error: str
    button: str
    text: str


async def _show_on_linux(title: str, body: str, buttons: list[tuple[str, str]]) -> AsyncGenerator[PopUpEvent]:
    notifier = DesktopNotifier("Harken", app_icon=None)
    capabilities = await asyncio.wait_for(notifier.get_capabilities(), 10)  # Raises with no server; `send` only logs.
    if not title:
        yield {}
        return
    dispatched = asyncio.Event()
    answers: asyncio.Queue[PopUpEvent] = asyncio.Queue()
    reply_field = ReplyField(on_replied=lambda text: answers.put_nowait({"text": text}))
    notification_id = await notifier.send(
        title,
        html.escape(body, quote=False),  # a body is read as markup, and a title is not
        Urgency.Critical if buttons else Urgency.Normal,  # so that it stays until it is answered
        buttons=[Button(label, partial(answers.put_nowait, {"button": data})) for label, data in buttons],
        reply_field=reply_field if Capability.REPLY_FIELD in capabilities else None,
        on_dispatched=dispatched.set,
        on_dismissed=lambda: answers.put_nowait({}),
    )
    if not dispatched.is_set():
        raise RuntimeError("the notification server refused")
    yield {}
    if buttons:
        loop = asyncio.get_running_loop()
        loop.add_reader(sys.stdin, lambda: answers.put_nowait({}))
        answer = await answers.get()
        loop.remove_reader(sys.stdin)
        if answer:
            yield answer
        await notifier.clear(notification_id)  # Before the last yield, which fails if the parent is gone.
        yield {}


def _show_on_macos(title: str, body: str) -> None:
    """Show a notification with osascript. Outside a signed app, desktop-notifier fails silently on macOS."""
    arguments = [_APPLESCRIPT, "--", title, body] if title else ["return"]
    subprocess.run(["/usr/bin/osascript", "-e", *arguments], check=True, capture_output=True)


def show_pop_up(title: str, body: str, buttons: list[tuple[str, str]]) -> Iterator[PopUpEvent]:
    """Show a notification, or with an empty `title` only check that one could be shown, and yield the outcome.

    With `buttons`, which are (label, data), wait until it is answered or dismissed, or stdin is closed. Then yield any
    answer, remove the notification, and yield an empty event.
    """
    try:
        if sys.platform == "darwin":
            _show_on_macos(title, body)
            yield {}
        else:
            with asyncio.Runner() as runner:
                events = _show_on_linux(title, body, buttons)
                while (event := runner.run(_get_next_event(events))) is not None:
                    yield event
    except subprocess.CalledProcessError as error:
        yield {"error": f"osascript ended with code {error.returncode}"}
    except Exception as error:
        yield {"error": str(error) or type(error).__name__}


async def _get_next_event(events: AsyncGenerator[PopUpEvent]) -> PopUpEvent | None:
    return await anext(events, None)
