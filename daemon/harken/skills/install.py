"""Install skills in the home and remove them. No daemon is needed."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path
from harken.skills import discovery, parser, writer
from harken.skills.discovery import SkillFile
from harken.skills.enablement import Enablement
from harken.skills.skill import Skill


@dataclass(frozen=True)
class StagedSource:
    """The skills of a source that is staged but not installed, and the links in it that were not copied."""

    files: list[SkillFile]
    skipped_links: list[str]


@contextmanager
def stage_source(home: Home, source: str) -> Iterator[StagedSource]:
    """Copy `source` to a temporary directory, which is deleted on exit, and yield its skills.

    `source` is as for `StagingArea.fetch`. If it has no SKILL.md, each top-level Markdown file becomes a skill. Raise
    HarkenError if it has neither.
    """
    from harken.skills.download import StagingArea  # The resident must not load the archive libraries.

    with tempfile.TemporaryDirectory(prefix=".adding-", dir=home.create().root) as temporary_directory:
        staging = StagingArea(Path(temporary_directory))
        staging.fetch(source)
        skill_paths = [path for path, _ in discovery.scan_directories(staging.directory)]
        if not skill_paths:
            standalone_paths = [
                path for root in staging.directory.iterdir() for path, _ in discovery.scan_directories(root)
            ]
            for standalone_path in map(Path, standalone_paths):
                skill_directory = staging.directory / ".lone" / standalone_path.stem
                skill_directory.mkdir(parents=True, exist_ok=True)
                skill_paths.append(str(standalone_path.rename(skill_directory / "SKILL.md")))
        if not skill_paths:
            raise HarkenError(f"{source} holds no SKILL.md.")
        yield StagedSource([discovery.load_skill_file(path) for path in skill_paths], staging.skipped_links)


def get_install_path(home: Home, skill: Skill) -> Path:
    """Return the directory in `home` that `skill` is installed to. Raise HarkenError if its name has no slug."""
    return home.skills / writer.require_slug(skill.name)


def find_installed_path(home: Home, name: str) -> Path | None:
    """Return the directory or standalone file in `home` that has the slug of `name`, or None."""
    slug = writer.require_slug(name)
    return next((path for path in (home.skills / slug, home.skills / f"{slug}.md") if os.path.lexists(path)), None)


def install_skill(home: Home, skill: Skill, *, enable: bool = False) -> Path:
    """Install the staged `skill` in `home` with one rename, and return its directory.

    An existing skill of that name is moved to removed/. A routine is installed paused unless `enable` is set.
    """
    source = Path(skill.path)
    target = get_install_path(home, skill)
    temporary_directory = Path(tempfile.mkdtemp(prefix=".adding-", dir=home.skills))
    try:
        shutil.copytree(source.parent, temporary_directory / "skill", ignore=_list_nested_skills)
        for skill_file in (temporary_directory / "skill").glob("[sS][kK][iI][lL][lL].[mM][dD]"):
            skill_file.unlink()
        shutil.copy(source, temporary_directory / "skill/SKILL.md")
        Enablement(home).set_enabled(target / "SKILL.md", is_enabled=enable or not skill.wakes)
        if existing_path := find_installed_path(home, skill.name):
            _move_to_removed(home, existing_path)
        (temporary_directory / "skill").rename(target)
    finally:
        shutil.rmtree(temporary_directory)
    return target


def _list_nested_skills(directory: str, names: list[str]) -> list[str]:
    """Return the `names` in `directory` that are skills themselves, for `copytree` to ignore.

    A nested skill is shown and installed separately. Otherwise a routine could be installed without review.
    """
    subdirectories = (name for name in names if os.path.isdir(os.path.join(directory, name)))
    return [name for name in subdirectories if "skill.md" in map(str.lower, os.listdir(os.path.join(directory, name)))]


def remove_skill(home: Home, skill: Skill) -> Path:
    """Move `skill` to removed/, clear its paused state, and return its new path.

    Its directory is moved too, unless that holds other skills. Raise HarkenError if it is outside the skills directory
    of `home`.
    """
    path = Path(skill.path)
    is_only_skill = (
        skill.directory
        and path.parent != home.skills
        and len(dict(discovery.scan_directories(path.parent, include_standalone=False))) == 1
    )
    removed_path = path.parent if is_only_skill else path
    if not Path(os.path.realpath(removed_path.parent)).is_relative_to(os.path.realpath(home.skills)):
        raise HarkenError(
            f"{abbreviate_path(path)} is not Harken's to delete.", f"`harken routines pause {skill.name}` stops it."
        )
    backup_path = _move_to_removed(home, removed_path)
    Enablement(home).set_enabled(path, is_enabled=True)
    return backup_path


def _move_to_removed(home: Home, path: Path) -> Path:
    removed_directory = home.root / "removed"
    removed_directory.mkdir(exist_ok=True)
    return Path(shutil.move(path, tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-"), dir=removed_directory)))


def list_format_warnings(skill: Skill) -> list[str]:
    """Return a warning for each deviation from the skill format that Harken accepts but other readers may not."""
    warnings = []
    if skill.name != parser.slugify_name(skill.name):
        warnings.append(
            f"The format wants the name as {parser.slugify_name(skill.name) or 'letters, digits and hyphens'}."
        )
    elif skill.name != parser.get_default_name(Path(skill.path)):
        warnings.append("The format wants the name to be that of its folder.")
    if len(skill.description) > 1024:
        warnings.append("The format wants a description of at most 1,024 characters.")
    return warnings
