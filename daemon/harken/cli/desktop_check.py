"""The setup step in which the owner confirms that macOS shows Harken's pop-ups."""

import sys
from argparse import Namespace

from harken.cli.output import confirm_action, is_interactive, print_line
from harken.common.errors import HarkenError
from harken.common.home import Home


def verify_pop_ups(home: Home, arguments: Namespace, is_guided: bool) -> None:
    """Show a test pop-up on macOS, for `--reach desktop` or in a guided setup that has no confirmation yet."""
    is_requested = (arguments.reach or "").lower() == "desktop"
    if sys.platform != "darwin" or not (is_requested or is_guided):
        return
    import asyncio

    from harken.config import loader
    from harken.integrations.desktop.surface import MACOS_PERMISSION_STEPS, DesktopSurface

    surface = DesktopSurface(home)
    if loader.load_config(home).desktop.enabled is False or (surface.is_confirmed and not is_requested):
        return
    asyncio.run(surface.send_test_pop_up())
    if not is_interactive():
        print_line(f"A test pop-up was sent. If it did not appear: {MACOS_PERMISSION_STEPS}")
        return
    is_visible = confirm_action('\nDid a pop-up titled "Harken" just appear?', assume_yes=False)
    surface.save_confirmation(is_visible)
    if not is_visible:
        raise HarkenError("macOS discards Harken's pop-ups until they are allowed.", MACOS_PERMISSION_STEPS)
