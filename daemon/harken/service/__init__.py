"""Run the daemon as a systemd user unit, or as a launchd agent on macOS."""

import sys
from typing import TYPE_CHECKING

from harken.common.home import Home

if TYPE_CHECKING:
    from harken.service.manager import Installation


def get_installation(home: Home) -> Installation:
    """Return this platform's service for `home`, whether or not it is installed."""
    # Imported here, because every command imports this package and few need these modules.
    from harken.service.launchd import Launchd
    from harken.service.systemd import Systemd

    return Launchd(home) if sys.platform == "darwin" else Systemd(home)
