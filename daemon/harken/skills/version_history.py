"""Previous versions of the skill files that Harken has changed."""

import time
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.home import Home, write_atomically
from harken.skills import parser

MAX_RETAINED_VERSIONS = 20


def _get_history_directory(home: Home, path: Path) -> Path:
    return home.versions / (parser.slugify_name(parser.get_default_name(path)) or "skill")


def write_version(home: Home, path: Path, text: str) -> None:
    """Write `text` to the skill file `path`, first saving its content. The last MAX_RETAINED_VERSIONS are retained."""
    if path.exists():
        directory = _get_history_directory(home, path)
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(directory / f"{time.time_ns()}.md", path.read_bytes())
        for expired_path in sorted(directory.glob("*.md"))[:-MAX_RETAINED_VERSIONS]:
            expired_path.unlink()
    write_atomically(path, text.encode())


def restore_previous_version(home: Home, path: Path) -> Path:
    """Restore the last saved version of `path`, and return the path of a copy of the content that it replaces.

    Raise HarkenError if no version is saved.
    """
    version_paths = sorted(_get_history_directory(home, path).glob("*.md"))
    if not version_paths:
        raise HarkenError(f"Harken has kept no earlier version of {parser.get_default_name(path)}.")
    backup_path = version_paths[-1].with_suffix(".undone")
    write_atomically(backup_path, path.read_bytes())
    write_atomically(path, version_paths[-1].read_bytes())
    version_paths[-1].unlink()
    return backup_path
