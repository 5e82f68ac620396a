"""The `skills` commands that create, check, roll back and install skills. They need no daemon."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

from harken.cli.commands import CommandGroup
from harken.cli.output import confirm_action, is_interactive, print_json, print_line, print_warning
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path, write_atomically
from harken.common.text import format_count, truncate_line
from harken.rpc import methods
from harken.rpc.client import NotRunningError, call_method

if TYPE_CHECKING:
    from harken.config import Config
    from harken.skills.skill import Skill

    class SkillReport(TypedDict):
        """The `--json` row of `skills check`, which adds `advice`, and of `skills add`, which adds `paused`."""

        name: str
        state: str
        description: str
        asks: dict[str, str]
        problems: list[str]
        advice: NotRequired[list[str]]
        path: NotRequired[str]
        paused: NotRequired[bool]


MAX_LISTED_FILES = 20

_TEMPLATE_BODY = """Write here what to do, step by step, as you would for a person.
Name the operations to use, and put scripts and long references in files beside this one."""
_SCRIPT_SUFFIXES = (".sh", ".py", ".js", ".mjs", ".ts", ".rb", ".pl")


def register_commands(group: CommandGroup) -> None:
    """Add `new`, `check`, `rollback` and `add` to the `skills` group."""
    parser = group.add("new", create_skill)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--description", help="what it is for, and when to use it")
    parser.add_argument("--when", help='make it a routine, paused until it is written: "every friday at 5pm"')
    parser = group.add("check", check_skills, supports_json=True)
    parser.add_argument("skills", nargs="*", metavar="NAME_OR_PATH", help="default: all in the home")
    group.add("rollback", revert_skill).add_argument("name", metavar="NAME")
    parser = group.add("add", add_skills, supports_json=True)
    parser.add_argument("source", metavar="SOURCE", help="a folder, an archive, a git URL, or a bundled skill's name")
    parser.add_argument("--only", action="append", metavar="NAME", help="of several skills, take this one")
    parser.add_argument("--enable", action="store_true", help="switch a routine on at once")
    parser.add_argument("--replace", action="store_true", help="replace a skill of the same name")


def _load_config(home: Home) -> Config:
    from harken.config import loader

    return loader.load_config(home)


def _request_rescan(home: Home) -> None:
    """Make a running daemon scan the skill files, which it does before it lists them."""
    with suppress(NotRunningError):
        call_method(home, methods.SKILLS, limit=1)


def create_skill(home: Home, arguments: Namespace) -> None:
    """Start a skill of your own."""
    import time

    from harken.skills import install, writer
    from harken.skills.enablement import Enablement

    name = writer.require_slug(arguments.name)
    if existing_path := install.find_installed_path(home.create(), name):
        raise HarkenError(f"{abbreviate_path(existing_path)} exists already.", "Edit that, or pick another name.")
    schedule = None
    if arguments.when is not None:
        from harken.common.time_parser.locale_language import parse_local_schedule

        schedule = parse_local_schedule(arguments.when, _load_config(home).timezone, time.time())
    description = arguments.description or f"What {name} is for, and when to use it."
    path = home.skills / name / "SKILL.md"
    Enablement(home).set_enabled(path, is_enabled=schedule is None)
    path.parent.mkdir()
    text = writer.build_skill_text(name, _TEMPLATE_BODY, description=description, schedule=schedule)
    write_atomically(path, text.encode(errors="replace"))
    _request_rescan(home)
    print_line(f"Made {abbreviate_path(path)}. Edit it, then run `harken skills check {name}`.")
    if schedule:
        print_line(f"It is paused. After `harken skills enable {name}` it wakes {schedule}.")


def revert_skill(home: Home, arguments: Namespace) -> None:
    """Put a skill back as it was before Harken last changed it."""
    from harken.skills import version_history

    path = Path(_find_skill_paths(home, arguments.name)[0])
    backup_path = version_history.restore_previous_version(home, path)
    _request_rescan(home)
    print_line(
        f"{abbreviate_path(path)} is as it was before. What it held until now is in {abbreviate_path(backup_path)}."
    )


def _describe_requirements(skill: Skill) -> dict[str, str]:
    """Return what `skill` requests and requires, as display text by label. Empty entries are omitted."""
    files = [path for path in skill.directory.rglob("*") if path.is_file()] if skill.directory else []
    script_names = sorted(path.name for path in files if path.suffix in _SCRIPT_SUFFIXES or os.access(path, os.X_OK))
    scripts = ", ".join(script_names[:MAX_LISTED_FILES])
    if len(script_names) > MAX_LISTED_FILES:
        scripts += f" and {len(script_names) - MAX_LISTED_FILES} more"

    limits = [f"{value} {key}" for key, value in skill.terms.budget if value]
    if skill.terms.timeout:
        limits.append(f"{skill.terms.timeout:g} s")

    operations = ", ".join(skill.allowed_tools or ())
    if not operations and skill.wakes and not (skill.say or skill.steps):
        operations = "any that the gate allows"

    pre_check = ""
    if skill.check:
        pre_check = f"{skill.check.script} (with the network on)" if skill.check.network else skill.check.script

    steps = [
        f"{step.call.operation} {step.call.arguments}" if step.call else step.title.lower() for step in skill.steps
    ]
    categories = skill.triage.categories if skill.triage else ()
    requires = skill.requires
    dependencies = [*requires.bins, " or ".join(requires.any_bins), *requires.env, " or ".join(requires.os)]
    text_by_label = {
        "wakes on": "; ".join(map(str, skill.wakes)),
        "says": skill.say,
        "operations": operations,
        "pre-check": pre_check,
        "fixed calls": "; ".join(f"{call.operation} {call.arguments}" for call in (*skill.before, *skill.after)),
        "steps": "; ".join(steps),
        "sorts into": ", ".join(f"{category.name} ({' and '.join(category.then)})" for category in categories),
        "model": skill.terms.model,
        "memory": skill.terms.scope,
        "limits a run": ", ".join(limits),
        "needs": ", ".join(filter(None, dependencies)),
        "scripts": scripts,
    }
    return {label: text for label, text in text_by_label.items() if text}


def _build_report(skill: Skill, config: Config) -> SkillReport:
    from harken.skills import run_options

    errors = skill.requires.list_unmet() + run_options.list_option_errors(config, skill)
    state = "unavailable" if errors else "ready"
    return {
        "name": skill.name,
        "state": state,
        "description": skill.description,
        "asks": _describe_requirements(skill),
        "problems": errors,
    }


def _print_report(report: SkillReport) -> None:
    print_line(f"{report['name']} ({report['state']}): {truncate_line(report['description'], 300)}".rstrip(": "))
    for kind, text in report["asks"].items():
        print_line(f"  {kind}: {' '.join(text.split())}")
    for line in (*report["problems"], *report.get("advice", ())):
        print_line(f"  ! {line}")


def _find_skill_paths(home: Home, name_or_path: str) -> list[str]:
    """Return the skill files at the path `name_or_path`, or else the discovered ones with that name.

    Raise HarkenError if there are none.
    """
    from harken.skills import discovery, parser

    path = Path(name_or_path).expanduser().absolute()
    if path.is_file():
        return [str(path)]
    if path.is_dir():
        matches = list(dict(discovery.scan_directories(path, include_standalone=False)))
        if not matches:
            matches = list(dict(discovery.scan_directories(path)))
    else:
        files = list(dict(discovery.scan_directories(*discovery.list_roots(home))))
        slug = parser.slugify_name(name_or_path)
        matches = [file for file in files if parser.slugify_name(parser.get_default_name(Path(file))) == slug]
        if not matches:  # The name in a file can differ from its path, but loading every file is slower.
            matches = [file for file in files if parser.slugify_name(discovery.load_skill_file(file).name) == slug]
    if not matches:
        raise HarkenError(f"There is no skill at or named {name_or_path}.")
    return matches


def check_skills(home: Home, arguments: Namespace) -> int:
    """Say how a skill is read, what it asks for and what is wrong. Exits 1 if one does not load."""
    from harken.skills import discovery, install

    config = _load_config(home)
    paths = [path for name_or_path in arguments.skills for path in _find_skill_paths(home, name_or_path)]
    if not paths:
        paths = list(dict(discovery.scan_directories(home.skills)))
    reports = []
    for file in map(discovery.load_skill_file, paths):
        if file.skill:
            report = _build_report(file.skill, config)
            report["advice"] = install.list_format_warnings(file.skill)
        else:
            errors = [f"{abbreviate_path(file.path)}, {file.errors[0]}"]
            report = {"name": file.name, "state": "broken", "description": "", "asks": {}, "problems": errors}
        report["path"] = file.path
        reports.append(report)
        if not arguments.json:
            _print_report(report)
    if arguments.json:
        print_json(reports)
    elif not reports:
        print_line(f"There are no skills in {abbreviate_path(home.skills)}.")
    return 1 if any(report["state"] == "broken" for report in reports) else 0


def add_skills(home: Home, arguments: Namespace) -> int:
    """Install skills. It shows what they ask for and runs nothing, and a routine arrives paused."""
    from harken.skills import install, parser

    config = _load_config(home)
    requested_slugs = {parser.slugify_name(name) for name in arguments.only or ()}
    with install.stage_source(home, arguments.source) as staged:
        if missing_slugs := requested_slugs - {parser.slugify_name(file.name) for file in staged.files}:
            raise HarkenError(f"{arguments.source} holds no skill named {min(missing_slugs)}.")
        skills_by_slug: dict[str, Skill] = {}
        rejections = []
        for file in staged.files:
            slug = parser.slugify_name(file.name)
            if requested_slugs and slug not in requested_slugs:
                continue
            if file.skill is None:
                rejections.append(f"{file.name} does not load: {file.errors[0]}")
            elif not slug or slug in skills_by_slug:
                rejections.append(f"{file.name} is left out: its name is empty or a duplicate.")
            elif (existing_path := install.find_installed_path(home, slug)) and not arguments.replace:
                rejections.append(
                    f"{abbreviate_path(existing_path)} exists already. --replace sets it aside for the new one."
                )
            else:
                skills_by_slug[slug] = file.skill

        reports = [_build_report(skill, config) for skill in skills_by_slug.values()]
        if not arguments.json:
            for report in reports:
                _print_report(report)
        for rejection in rejections:
            print_warning(rejection)
        for name in staged.skipped_links[:MAX_LISTED_FILES]:
            print_warning(f"{name} is a link or a special file, and is left out.")
        question = f"Install {format_count(len(skills_by_slug), 'skill')}?"
        if not skills_by_slug or not confirm_action(question, assume_yes=arguments.yes or not is_interactive()):
            return 1

        for (slug, skill), report in zip(skills_by_slug.items(), reports, strict=True):
            path = install.install_skill(home, skill, enable=arguments.enable)
            report["path"] = str(path / "SKILL.md")
            report["paused"] = bool(skill.wakes) and not arguments.enable
            if not arguments.json:
                message = f"Installed {abbreviate_path(path)}."
                if report["paused"]:
                    message += f" It is paused: see `harken skills try {slug}`, then `harken skills enable {slug}`."
                print_line(message)
    _request_rescan(home)
    if arguments.json:
        print_json(reports)
    return 1 if rejections else 0
