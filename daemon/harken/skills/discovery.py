"""Find and load skill files."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harken.common.errors import describe_error
from harken.common.home import Home
from harken.common.text import sanitize_text
from harken.config.trigger_schema import list_plugin_schemas
from harken.skills import parser
from harken.skills.enablement import Enablement
from harken.skills.skill import Skill

MAX_DEPTH = 6
IGNORED_DIRECTORIES = frozenset({"node_modules", "__pycache__", "venv", "site-packages"})
_NON_SKILL_FILES = frozenset({"readme.md", "license.md", "changelog.md", "agents.md", "claude.md", "contributing.md"})
# Relative to the user's home directory. Other assistants read these too.
SHARED_DIRECTORIES = (".agents/skills", ".claude/skills")
_DISABLED_SUFFIX = ":off"


@dataclass(frozen=True)
class SkillFile:
    """The result of loading one skill file. If it did not load, `skill` is None and `errors` has the reason."""

    path: str
    version: str
    name: str
    skill: Skill | None
    errors: tuple[str, ...] = ()
    root_index: int = 0  # The index of its root in `list_roots`.

    @property
    def is_enabled(self) -> bool:
        """Whether the skill was enabled when `scan_skill_files` computed `version`."""
        return not self.version.endswith(_DISABLED_SUFFIX)


def list_roots(home: Home) -> list[Path]:
    """Return the skill directories in order of precedence: that of `home`, then the shared ones."""
    return [home.skills, *(Path.home() / name for name in SHARED_DIRECTORIES)]


def scan_directories(*roots: Path, include_standalone: bool = True) -> Iterator[tuple[str, str]]:
    """Yield the path and version of each SKILL.md up to MAX_DEPTH levels below `roots`.

    With `include_standalone`, also yield each NAME.md directly in a root. A version is built from the file's size and
    timestamps. Hidden entries, IGNORED_DIRECTORIES and unreadable directories are skipped.
    """
    visited_inodes: set[int] = set()

    def scan_directory(directory: str, depth: int) -> Iterator[tuple[str, str]]:
        try:
            status = os.stat(directory)
            inode_key = status.st_ino << 64 | status.st_dev
            if inode_key in visited_inodes:
                return
            visited_inodes.add(inode_key)
            names = sorted(os.listdir(directory))
        except OSError:
            return
        for name in names:
            lowercase_name = name.lower()
            path = os.path.join(directory, name)
            if name[0] == "." or name in IGNORED_DIRECTORIES:
                continue
            if os.path.isdir(path):
                if depth < MAX_DEPTH:
                    yield from scan_directory(path, depth + 1)
            elif lowercase_name == "skill.md" or (
                include_standalone
                and depth == 0
                and lowercase_name.endswith(".md")
                and lowercase_name not in _NON_SKILL_FILES
            ):
                with suppress(OSError):
                    status = os.stat(path)
                    if stat.S_ISREG(status.st_mode):
                        yield sanitize_text(path), f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

    for root in roots:
        yield from scan_directory(str(root), 0)


def scan_skill_files(home: Home) -> Iterator[tuple[str, str]]:
    """Yield the path and version of each of a home's skill files. This scans the entry points.

    A version also changes when its skill is enabled or disabled, and when the plugins' wake keys change.
    """
    enablement = Enablement(home)
    plugin_keys = sorted(schema.name for schema in list_plugin_schemas() if schema.rule_type is not None)
    key_suffix = "".join(f"+{key}" for key in plugin_keys)
    for path, version in scan_directories(*list_roots(home)):
        state_suffix = "" if enablement.is_enabled(path) else _DISABLED_SUFFIX
        yield path, version + key_suffix + state_suffix


def load_skill_file(path: str, version: str = "") -> SkillFile:
    """Parse the skill at `path`. Report any failure in the `errors` of the result instead of raising it."""
    try:
        skill = parser.read_skill(Path(path))
    except Exception as error:  # No error in one file may keep the others from loading.
        return SkillFile(path, version, parser.get_default_name(Path(path)), None, (describe_error(error),))
    return SkillFile(path, version, skill.name, skill)


def load_skill_files(home: Home, files: list[tuple[str, str]]) -> list[SkillFile]:
    """Load each (path, version) of `files`, and set its `root_index`.

    Each skill's `saved` time is raised to the last time that any skill of `home` was enabled or disabled.
    """
    root_prefixes = [f"{root}/" for root in list_roots(home)]
    enablement_changed_at = Enablement(home).changed_at
    skill_files = []
    for path, version in files:
        file = load_skill_file(path, version)
        skill = file.skill
        if skill:
            skill = skill.model_copy(update={"saved": max(skill.saved, enablement_changed_at)})
        root_index = next((index for index, prefix in enumerate(root_prefixes) if path.startswith(prefix)), 0)
        skill_files.append(replace(file, skill=skill, root_index=root_index))
    return skill_files


def compute_digest(skill: Skill) -> str:
    """Return the SHA-256 of the parsed `skill` and of every file that belongs to it. Grants are tied to this digest."""
    path = Path(skill.path)
    hasher = hashlib.sha256(skill.model_dump_json(exclude={"saved"}, exclude_defaults=True).encode())
    files = sorted(path.parent.rglob("*")) if path.name.lower() == "skill.md" else [path]
    for file in files:
        if file.is_file():
            with file.open("rb") as content:
                hasher.update(os.fsencode(file) + b"\0" + hashlib.file_digest(content, "sha256").digest())
    return hasher.hexdigest()
