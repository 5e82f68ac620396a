"""Which skills are enabled: one in the home unless it is paused, and a shared one only once it is enabled.

A skill that is not in its default state has an empty marker file in the skills directory. A marker can be set before
its skill is installed and without a daemon, is part of every backup, and keeps a routine paused if the store is lost.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from harken.common.home import Home

MARKER_DIRECTORY = ".switches"


class Enablement:
    """The markers of `home` at construction time. `changed_at` is the Unix time of their last change, or 0."""

    def __init__(self, home: Home) -> None:
        self._home_prefix = f"{home.skills}/"
        self._directory = home.skills / MARKER_DIRECTORY
        self._marker_names: frozenset[str] = frozenset()
        self.changed_at = 0.0
        with suppress(FileNotFoundError):
            marker_names = frozenset(os.listdir(self._directory))
            self.changed_at = self._directory.stat().st_ctime
            self._marker_names = marker_names

    def _get_marker_name(self, path: str) -> str:
        kind = "paused" if path.startswith(self._home_prefix) else "enabled"
        return f"{kind}-{hashlib.sha256(os.fsencode(path.removeprefix(self._home_prefix))).hexdigest()[:24]}"

    def is_enabled(self, path: str) -> bool:
        """Return whether the skill file at `path` was enabled when this object was created."""
        return path.startswith(self._home_prefix) != (self._get_marker_name(path) in self._marker_names)

    def set_enabled(self, path: Path | str, *, is_enabled: bool) -> None:
        """Create or delete the marker of the skill file at `path`. Only a new `Enablement` sees the change."""
        marker = self._directory / self._get_marker_name(str(path))
        if is_enabled == str(path).startswith(self._home_prefix):
            marker.unlink(missing_ok=True)
        else:
            self._directory.mkdir(parents=True, exist_ok=True)
            marker.touch()
