"""Take screenshots of the dashboard after a fictional day, simulated with the real daemon and a scripted model.

python -m bench.showcase            writes docs/dashboard.svg
python -m bench.showcase DIRECTORY  writes every pane there, in both sizes and themes
"""

import asyncio
import re
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import day
from tests.support.daemon import Harken
from tests.support.dashboard import open_dashboard, press_and_wait
from tests.support.model import ScriptedModel

KEYS_BY_SCREENSHOT = {
    "today": "",
    "inbox": "2",
    "approval": "1 enter",
    "decide": "escape a",
    "chat": "escape / t r i p enter enter",
    "new": "escape escape n",
    "routines": "escape 3",
    "routine": "down down enter",
    "runs": "4",
    "run": "down down down enter",
    "memory": "5",
    "fact": "enter",
    "forget": "x",
    "health": "escape 6",
    "help": "?",
}


async def save_screenshots(harken, output_directory):
    """Write a screenshot of each pane to `output_directory`, or only docs/dashboard.svg if that is None."""
    if output_directory is None:
        async with open_dashboard(harken, (120, 34)) as pilot:
            # A viewer would download the font of each @font-face rule.
            screenshot = re.sub(r"(?s)@font-face \{.*?\}", "", pilot.app.export_screenshot())
        (Path(__file__).parent.parent / "docs/dashboard.svg").write_text(screenshot)
        return
    for size, theme in (((80, 24), "dark"), ((160, 48), "dark"), ((160, 48), "light")):
        harken.call("set_theme", theme=theme)
        async with open_dashboard(harken, size) as pilot:
            for name, keys in KEYS_BY_SCREENSHOT.items():
                await press_and_wait(pilot, *keys.split())
                Path(output_directory, f"{size[0]}-{theme}-{name}.svg").write_text(
                    pilot.app.export_screenshot(title=name)
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory, closing(ScriptedModel()) as model:
        daemon = Harken(temporary_directory, model)
        try:
            day.simulate_day(daemon)
            asyncio.run(save_screenshots(daemon, next(iter(sys.argv[1:]), None)))
        finally:
            daemon.stop()
