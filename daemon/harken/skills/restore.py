"""Keep a restore from enabling a skill that the owner has paused, disabled or deleted since the backup."""

import glob
import os

from harken.common.home import Home
from harken.skills import discovery
from harken.skills.enablement import MARKER_DIRECTORY, Enablement


def retain_disabled_skills(home: Home, staged: Home, *, is_same_home: bool) -> list[str]:
    """Disable in `staged` what is disabled in `home`. Return the newly paused paths, relative to skills/.

    A shared skill is disabled by default, so its state in `home` counts only with `is_same_home`.
    """
    current_enablement = Enablement(home)
    staged_enablement = Enablement(staged)
    paused_paths = []
    for path, _ in discovery.scan_directories(staged.skills):
        relative_path = os.path.relpath(path, staged.skills)
        is_disabled = not current_enablement.is_enabled(str(home.skills / relative_path)) or _was_deleted(
            home, relative_path
        )
        if is_disabled and staged_enablement.is_enabled(path):
            staged_enablement.set_enabled(path, is_enabled=False)
            paused_paths.append(relative_path)
    if is_same_home:
        for marker in (staged.skills / MARKER_DIRECTORY).glob("enabled-*"):
            if not (home.skills / MARKER_DIRECTORY / marker.name).exists():
                marker.unlink()
    return paused_paths


def _was_deleted(home: Home, relative_path: str) -> bool:
    """Return whether Harken has moved the skill to removed/, which keeps its file or its directory."""
    if (home.skills / relative_path).exists():
        return False
    directory, file_name = os.path.split(relative_path)
    moved_name = os.path.basename(directory) or file_name
    return any((home.root / "removed").glob(f"*/{glob.escape(moved_name)}"))
