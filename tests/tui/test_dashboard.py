"""Each pane, driven by keys against a real daemon. HARKEN_SNAPSHOTS=write updates the snapshots."""

import asyncio
import os
import re
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.rpc.result_validation import load_result_types, validate_result
from tests.support import day
from tests.support.daemon import Harken
from tests.support.dashboard import get_screen_text, open_dashboard, press_and_wait, wait_for_text
from tests.support.model import ScriptedModel, call

# Matches the text that depends on the current date and time.
_TIME_PATTERN = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?(?:\d\d? \w{3}(?: \d{4})? ?)?\d\d:\d\d"
_TIME_PATTERN += r"|\bin \d+[mhd]\b|\b\d+[mhd] ago|\bnow\b|\bsoon\b"


@pytest.fixture(scope="module")
def harken(tmp_path_factory, fork_server):
    with closing(ScriptedModel()) as model:
        daemon = Harken(tmp_path_factory.mktemp("day"), model, fork_server)
        try:
            day.simulate_day(daemon)
            yield daemon
        finally:
            daemon.stop()
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize(
    ("name", "keys", "lines"),
    [
        ("today", "", slice(5, 10)),
        ("inbox", "2", slice(None)),
        ("approval", "enter", slice(None)),
        ("routines", "3", slice(None)),
        ("runs", "4", slice(None)),
        ("memory", "5", slice(None)),
        ("health", "6", slice(0, 13)),
        ("help", "2 ?", slice(None)),
    ],
)
async def test_pane_matches_snapshot(harken, name, keys, lines):
    async with open_dashboard(harken) as pilot:
        await press_and_wait(pilot, *keys.split())
        screen_lines = [
            " ".join(re.sub(_TIME_PATTERN, "", line).split()) for line in get_screen_text(pilot).splitlines()[lines]
        ]
    text = re.sub("─+", "─", "\n".join(screen_lines)) + "\n"
    snapshot_path = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.environ.get("HARKEN_SNAPSHOTS") == "write":
        snapshot_path.write_text(text, "utf-8")
    assert text == snapshot_path.read_text("utf-8")


def test_results_match_their_declared_types(harken):
    """mypy cannot check the rows that come from SQL, so this validates those of the populated home."""
    paged_methods = "inbox held verdicts reminders runs threads_page runs_page skills_page memory.list"
    calls = [(name, {"limit": 100}) for name in paged_methods.split()]
    calls += [(name, {}) for name in ("status", "overview", "today", "usage", "skills", "routines", "grants")]
    for run in harken.list_runs():
        calls.append(("timeline", {"run": run["id"]}))
        calls.append(("conversation", {"thread": run["thread"], "limit": 100}))
    calls += [("why_notice", {"id": notice["id"]}) for notice in harken.list_notices()]
    calls += [("skill_details", {"name": skill["name"]}) for skill in harken.call("skills")]
    for memory in harken.call("memory.list", limit=100):
        calls.append(("memory.show", {"id": memory["id"]}))
        calls.append(("memory.forget", {"ids": [memory["id"]], "dry": True}))
    result_types = load_result_types()
    for name, params in calls:
        validate_result(result_types[name], harken.call(name, **params))


async def test_approval_shows_full_preview_and_approved_run_can_be_undone(harken):
    bills = harken.documents / "Harken/bills.md"
    harken.model.queue_responses()
    async with open_dashboard(harken) as pilot:
        await press_and_wait(pilot, "2", "a", "a")
        assert "City Water, 84.20 EUR" in get_screen_text(pilot) and not bills.exists()
        await press_and_wait(pilot, "y")
        await asyncio.to_thread(harken.wait_until, bills.exists)
        await press_and_wait(pilot, "4", "enter")
        await wait_for_text(pilot, "answered")
        await press_and_wait(pilot, "u")
        await wait_for_text(pilot, "undoable: Create")
        await press_and_wait(pilot, "y")
        await wait_for_text(pilot, "undone: Create")
    assert not bills.exists()


async def test_question_is_answered_with_the_mouse(harken):
    harken.model.queue_responses("-", lambda request: request.results[0])
    async with open_dashboard(harken, (160, 48)) as pilot:
        await press_and_wait(pilot, "enter")
        await pilot.click(pilot.app.screen.query("Button").last())
        await wait_for_text(pilot, "The owner answers: Saturday")


async def test_chat_shows_steps_accepts_steering_and_renders_untrusted_text_literally(harken):
    release = threading.Event()

    def script(request):
        if "while you work" in request.prompt:
            return "[bold red]x[/] \x1b]0;title\x07[here](https://far.example) Steered."
        if not request.step:
            return call("search_memory", query="seats")
        return release.wait(30) and "Never seen."

    harken.model.script = script
    async with open_dashboard(harken) as pilot:
        await press_and_wait(pilot, "n")
        await pilot.press(*"go", "enter")
        await wait_for_text(pilot, "✓ search_memory")
        run_count = len(harken.list_runs())
        await pilot.press(*"no", "enter")
        await asyncio.to_thread(harken.wait_until, lambda: len(harken.list_runs()) > run_count)
        release.set()
        await wait_for_text(pilot, "Steered.")
        screen_text = get_screen_text(pilot)
        assert "[bold red]x[/]" in screen_text
        assert "(https://far.example)" in screen_text
        assert "\x1b" not in screen_text


async def test_routine_can_be_paused_tried_and_run(harken):
    harken.model.queue_responses(call("notify", title="Water the basil", body="It is dry."))
    async with open_dashboard(harken) as pilot:
        await press_and_wait(pilot, "3", "/", *"plant", "enter", "p")
        await wait_for_text(pilot, "‖ plant-care")
        await press_and_wait(pilot, "t")
        await wait_for_text(pilot, "would tell you: It is dry.")
        assert not harken.list_notices(containing="basil")
        await press_and_wait(pilot, "escape", "r", "1")
        await wait_for_text(pilot, "Water the basil")


async def test_memory_can_be_found_pinned_corrected_and_forgotten(harken):
    async with open_dashboard(harken) as pilot:
        await press_and_wait(pilot, "5", "/", *"aisle", "enter", "p")
        await wait_for_text(pilot, "★ I prefer aisle")
        await press_and_wait(pilot, "e")
        await pilot.press("ctrl+u", *"I fly standby", "enter")
        await wait_for_text(pilot, "I fly standby")
        await press_and_wait(pilot, "home", "x")
        await wait_for_text(pilot, "This is erased everywhere")
        await press_and_wait(pilot, "y")
        await wait_for_text(pilot, "I fly standby", is_absent=True)
    assert "standby" not in harken.run_cli("memory", "list").stdout


async def test_dashboard_reports_a_stopped_daemon_and_reconnects(harken):
    async with open_dashboard(harken) as pilot:
        await press_and_wait(pilot, "6", "c")
        assert "$" in get_screen_text(pilot)
        await asyncio.to_thread(harken.stop)
        await wait_for_text(pilot, "harken service start")
        await asyncio.to_thread(lambda: harken.start().call("pause"))
        await wait_for_text(pilot, "paused")
        await pilot.press("ctrl+p", *"resume")
        await wait_for_text(pilot, "Resume Harken")
        await pilot.press("enter")
        await wait_for_text(pilot, "‖ paused", is_absent=True)
        assert "harken service start" not in get_screen_text(pilot)
