"""Drive the dashboard with key presses against a real daemon."""

import asyncio
import time
from contextlib import asynccontextmanager

from harken.tui.app import Dashboard
from harken.tui.reloader import WORKER_GROUP


@asynccontextmanager
async def open_dashboard(harken, size=(80, 24)):
    """Run the dashboard of `harken` at `size` (columns, rows), and yield its pilot once it has loaded."""
    async with Dashboard(harken.home, harken.call("overview")).run_test(size=size) as pilot:
        await press_and_wait(pilot)
        yield pilot


async def press_and_wait(pilot, *keys):
    """Press each of `keys` and wait until the dashboard has finished loading. With no keys, only wait."""
    for key in keys or [None]:
        if key:
            await pilot.press(key)
        else:
            await pilot.pause()
        idle_count = 0
        while idle_count < 2:
            await pilot.pause(0.02)
            is_loading = any(worker.group == WORKER_GROUP and not worker.is_finished for worker in pilot.app.workers)
            idle_count = 0 if is_loading else idle_count + 1


def get_screen_text(pilot):
    """Return the text on the screen, without trailing spaces."""
    return "\n".join(strip.text.rstrip() for strip in pilot.app.screen._compositor.render_strips())


async def wait_for_text(pilot, text, *, is_absent=False):
    """Wait until `text` is on the screen, or is not if `is_absent`, and until loading has finished."""
    deadline = time.monotonic() + 30
    while (text in get_screen_text(pilot)) == is_absent:
        assert time.monotonic() < deadline, get_screen_text(pilot)
        await asyncio.sleep(0.05)
    await press_and_wait(pilot)
