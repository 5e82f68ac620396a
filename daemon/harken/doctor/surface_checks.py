"""The check of a surface."""

import sys

from harken.doctor.check_result import CheckWarning
from harken.integrations.desktop.surface import DesktopSurface
from harken.surfaces import Surface


async def check_surface(surface: Surface) -> str:
    """Run the check of `surface`, and return its description.

    Raise CheckWarning if answers on it are restricted, or if the owner has not confirmed a macOS pop-up.
    """
    status = await surface.check()
    if restriction := await surface.find_answer_restriction():
        raise CheckWarning(f"{status} {restriction.cause}", restriction.remediation)
    if sys.platform == "darwin" and isinstance(surface, DesktopSurface):
        if not surface.is_confirmed:
            cause = f"{status} macOS discards its pop-ups silently unless Script Editor is allowed to notify."
            raise CheckWarning(cause, "Run `harken setup --reach desktop` in a terminal, which shows a test pop-up.")
        return f"{status} You confirmed a test pop-up in setup."
    return status
