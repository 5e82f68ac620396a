"""The `skills` commands that need the daemon. The others are in `skill_authoring`."""

import itertools
import os
import shlex
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli import skill_authoring
from harken.cli.commands import CommandGroup
from harken.cli.output import print_json, print_line, print_table
from harken.cli.run_stream import follow_run
from harken.cli.search_queries import run_queries
from harken.common.home import Home, abbreviate_path
from harken.common.text import format_count, truncate_line
from harken.rpc import methods
from harken.rpc.client import call_method

if TYPE_CHECKING:
    from harken.rpc.schemas.events import TrialEvent
    from harken.rpc.schemas.skills import SkillRow

PAGE_SIZE = 500  # Rows per call, which bounds the daemon's memory use.
PREFETCH_PAGE_COUNT = 2
MAX_LISTED_WAKES = 20

_VERDICT_LABELS = {"read": "did", "allow": "would", "ask": "would ask", "deny": "may not", "failed": "failed"}


def register_commands(commands: CommandGroup) -> None:
    """Add `skills` and its subcommands to `commands`."""
    group = commands.add_group("skills", "See, make, add and try skills.")
    group.add("list", list_skills, supports_json=True)
    group.add("search", search_skills, default_limit=10).add_argument("query", nargs="+", metavar="QUERY")
    skill_authoring.register_commands(group)
    group.add("enable", enable_skill).add_argument("name", metavar="NAME")
    group.add("disable", disable_skill).add_argument("name", metavar="NAME")
    group.add("draft", draft_skill).add_argument("run", type=int, metavar="RUN")
    parser = group.add("try", try_skill, supports_json=True)
    parser.add_argument("name", metavar="NAME", help="or the path of a skill that is not installed")
    parser.add_argument("--days", type=float, default=7, help="how far to look back (default 7)")
    parser.add_argument("--limit", type=int, default=3, help="the most wakes to run it on (default 3)")
    parser.add_argument("--read", action="store_true", help="let it read the files that wake it, where it would ask")


def list_skills(home: Home, arguments: Namespace) -> None:
    """Show every skill file, and what is wrong with any."""
    skills = _iter_skills(home)
    if arguments.json:
        print_json(list(skills))
        return
    home_prefix = f"{home.skills}/"
    rows = ((truncate_line(skill["name"], 40), skill["state"], _describe_skill(skill, home_prefix)) for skill in skills)
    print_table(("skill", "state", "about"), rows, "There are no skills. See `harken skills new` and `add`.")


def _describe_skill(skill: SkillRow, home_prefix: str) -> str:
    """Return the path and errors of an unusable `skill`, or else its description. `home_prefix` ends in skills/."""
    is_in_home = skill["path"].startswith(home_prefix)
    if skill["problems"] or skill["state"] == "shadowed":
        path = skill["path"].removeprefix(home_prefix) if is_in_home else abbreviate_path(skill["path"])
        return f"{path}, {' '.join(skill['problems']) or 'another file has its name.'}"
    description = truncate_line(skill["description"])
    if skill["enabled"]:
        return description
    return f"(paused) {description}" if is_in_home else f"(not enabled) {description}"


def _iter_skills(home: Home) -> Iterator[SkillRow]:
    """Yield every skill row. The next PREFETCH_PAGE_COUNT pages are requested while one is consumed."""
    from concurrent.futures import ThreadPoolExecutor

    def fetch_page(page_index: int) -> list[SkillRow]:
        return call_method(home, methods.SKILLS, offset=page_index * PAGE_SIZE, limit=PAGE_SIZE)

    rows = fetch_page(0)
    prefetch_count = PREFETCH_PAGE_COUNT if len(rows) == PAGE_SIZE else 0
    with ThreadPoolExecutor(PREFETCH_PAGE_COUNT) as pool:
        pending_pages = deque(pool.submit(fetch_page, page_index) for page_index in range(1, prefetch_count + 1))
        for page_index in itertools.count(PREFETCH_PAGE_COUNT + 1):
            yield from rows
            if len(rows) < PAGE_SIZE:
                return
            pending_pages.append(pool.submit(fetch_page, page_index))
            rows = pending_pages.popleft().result()


def search_skills(home: Home, arguments: Namespace) -> None:
    """Find skills by their names and descriptions."""
    run_queries(
        arguments,
        lambda query: call_method(home, methods.SEARCH_SKILLS, query=query, limit=arguments.limit),
        lambda matches: print_table(
            ("skill", "about"),
            [(match["name"], truncate_line(match["description"])) for match in matches],
            "None matches.",
        ),
    )


def enable_skill(home: Home, arguments: Namespace) -> None:
    """Switch on a skill that is paused or in a shared folder: it may wake, and counts as your own words."""
    call_method(home, methods.ENABLE_SKILL, name=arguments.name)
    print_line(f"{arguments.name} is switched on.")


def disable_skill(home: Home, arguments: Namespace) -> None:
    """Switch a skill off: it does not wake, and counts as outside text."""
    call_method(home, methods.ENABLE_SKILL, name=arguments.name, on=False)
    print_line(f"{arguments.name} is switched off. `harken skills enable {shlex.quote(arguments.name)}` undoes that.")


def draft_skill(home: Home, arguments: Namespace) -> int:
    """Have a skill drafted from a finished run. It is saved only if you approve the diff."""
    request = call_method(home, methods.SKILL_REQUEST, run=arguments.run)
    return follow_run(home, methods.ASK, text=request["text"], thread=request["thread"])


def try_skill(home: Home, arguments: Namespace) -> int:
    """Show what would have woken a routine lately and what it would have done, with no effect."""
    name = arguments.name
    path = Path(name).expanduser()
    if "/" in name or name == "." or (name.lower().endswith(".md") and path.exists()):
        name = os.path.abspath(path / "SKILL.md" if path.is_dir() else path)
    options = {"days": arguments.days, "limit": arguments.limit, "read": arguments.read}
    report = call_method(
        home,
        methods.TRY_SKILL,
        on_event=None if arguments.json else _print_trial_event,
        timeout=None,
        name=name,
        **options,
    )
    if arguments.json:
        print_json(report)
    else:
        print_line("\nThis was a dry run: nothing was changed, sent or remembered.")
    return 1 if any(dry_run["failure"] for dry_run in report["tries"]) else 0


def _print_trial_event(event: TrialEvent) -> None:
    """Print the wakes that a trial found, or the calls, notices and outcome of one dry run."""
    if event["kind"] == "found":
        summaries = event["woken"]
        lines = [f"It would have woken {format_count(len(summaries), 'time')}:"] if summaries else []
        lines += [f"  {truncate_line(summary, 200)}" for summary in summaries[:MAX_LISTED_WAKES]]
        if len(summaries) > MAX_LISTED_WAKES:
            lines.append(f"  and {len(summaries) - MAX_LISTED_WAKES:,} more")
        print_line("\n".join([*lines, *event["notes"]]))
        return
    print_line(f"\n{truncate_line(event['wake'], 200)}")
    for call in event["calls"]:
        reason = f" ({call['why']})" if call["why"] else ""
        print_line(f"  {_VERDICT_LABELS[call['verdict']]}: {truncate_line(call['summary'] + reason, 400)}")
        for line in call["preview"].splitlines()[:20]:
            print_line(f"    │ {line}")
    for notice in event["notices"]:
        print_line(f"  would tell you: {notice['title']}")
        for line in notice["body"].removeprefix(notice["title"]).strip().splitlines()[:20]:
            print_line(f"    │ {line}")
    for label, text in (("ended with", event["answer"]), ("failed", event["failure"])):
        if text:
            print_line(f"  {label}: {truncate_line(text, 600)}")
