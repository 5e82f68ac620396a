"""The `routines` commands, which list, edit, pause, run and delete routines."""

import os
import shlex
import time
from argparse import SUPPRESS, Namespace

from harken.cli.commands import CommandGroup
from harken.cli.output import (
    confirm_action,
    format_iso_time,
    format_relative_time,
    is_interactive,
    print_json,
    print_line,
    print_table,
)
from harken.cli.run_stream import follow_run
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path
from harken.common.text import format_count, truncate_line
from harken.rpc import methods
from harken.rpc.client import call_method


def register_commands(commands: CommandGroup) -> None:
    """Add `routines` and its subcommands to `commands`."""
    group = CommandGroup(commands.add("routines", list_routines, supports_json=True))
    group.add("list", list_routines).add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
    edit_parser = group.add("edit", edit_routine)
    edit_parser.add_argument("--when", help='"every friday at 5pm", or a cron expression')
    edit_parser.add_argument("--task", help="what it is to do")
    for parser in (
        edit_parser,
        group.add("pause", pause_routine),
        group.add("resume", resume_routine),
        group.add("run", run_routine, supports_json=True),
        group.add("history", list_routine_runs, default_limit=20),
        group.add("delete", delete_routine),
    ):
        parser.add_argument("name", metavar="NAME")


def list_routines(home: Home, arguments: Namespace) -> None:
    """Show the routines, and when each is next due."""
    routines = call_method(home, methods.ROUTINES, fresh=True)
    if arguments.json:
        print_json([{**routine, "next": format_iso_time(routine["next"])} for routine in routines])
        return
    rows = [
        (
            routine["name"],
            routine["state"],
            format_relative_time(routine["next"]),
            f"{'; '.join(routine['wakes'])}. {' '.join(routine['problems']) or routine['last'] or ''}",
        )
        for routine in routines
    ]
    empty_message = 'There are no routines. Try `harken ask "every friday at five, sum up my notes"`.'
    print_table(("routine", "state", "next", "wakes on, and last result"), rows, empty_message)


def pause_routine(home: Home, arguments: Namespace) -> None:
    """Stop a routine from waking. What comes meanwhile is not made up for."""
    cancelled_run_ids = call_method(home, methods.PAUSE_ROUTINE, name=arguments.name)
    print_line(
        f"{arguments.name} is paused. `harken routines resume {shlex.quote(arguments.name)}` lets it wake again."
    )
    if cancelled_run_ids:
        print_line(
            f"Cancelled {format_count(len(cancelled_run_ids), 'queued run')}. `harken retry RUN` takes one up again."
        )


def resume_routine(home: Home, arguments: Namespace) -> None:
    """Let a paused routine wake again."""
    call_method(home, methods.RESUME_ROUTINE, name=arguments.name)
    print_line(f"{arguments.name} is switched on.")


def edit_routine(home: Home, arguments: Namespace) -> None:
    """Change a routine's time or task. With neither option, open its file in $EDITOR."""
    if arguments.when is None and arguments.task is None:
        skill = call_method(home, methods.SKILL, name=arguments.name)
        _open_in_editor(skill["path"])
        return
    schedule = None
    if arguments.when is not None:
        zone = call_method(home, methods.TIMEZONE)
        from harken.common.time_parser.locale_language import parse_local_schedule

        schedule = parse_local_schedule(arguments.when, zone, time.time()).serialize()
    receipt = call_method(home, methods.EDIT_ROUTINE, name=arguments.name, schedule=schedule, task=arguments.task)
    print_line(receipt or "No change.")


def _open_in_editor(path: str) -> None:
    """Open the skill file `path` in $VISUAL, $EDITOR or vi. Raise HarkenError if it does not load afterwards."""
    from harken.skills import discovery

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor and is_interactive():
        editor = "vi"
    if not editor:
        raise HarkenError(
            "No editor is set in $VISUAL or $EDITOR. Pass --when or --task.", f"Or edit {abbreviate_path(path)}."
        )
    import subprocess

    subprocess.run(["/bin/sh", "-c", f'{editor} "$0"', path], check=False)
    if errors := discovery.load_skill_file(path).errors:
        raise HarkenError(f"{abbreviate_path(path)}, {errors[0]}", "Its last good version keeps running.")


def run_routine(home: Home, arguments: Namespace) -> int:
    """Run a routine now, with the rights that it has when it wakes by itself."""
    run_id = call_method(home, methods.RUN_ROUTINE, name=arguments.name)
    if run_id is not None:
        return follow_run(home, methods.FOLLOW, as_json=arguments.json, run=run_id)
    if arguments.json:
        print_json({"run": None})
    else:
        print_line("Its notice is in `harken inbox`.")
    return 0


def list_routine_runs(home: Home, arguments: Namespace) -> None:
    """Show a routine's last runs."""
    runs = call_method(home, methods.ROUTINE_RUNS, name=arguments.name, limit=arguments.limit)
    if arguments.json:
        print_json(runs)
        return
    rows = [
        (
            run["id"],
            format_relative_time(run["created"]),
            run["outcome"] or run["state"],
            " — ".join(truncate_line(text, 200) for text in (run["woke"], run["answer"]) if text),
        )
        for run in runs
    ]
    print_table(("run", "began", "state", "what woke it, and how it ended"), rows, "It has no runs on record.")


def delete_routine(home: Home, arguments: Namespace) -> None:
    """Delete a routine and its grants. Its files are kept aside."""
    name = call_method(home, methods.SKILL, name=arguments.name)["name"]
    if confirm_action(f"Delete the routine {name}?", assume_yes=arguments.yes or not is_interactive()):
        archive_path = call_method(home, methods.DELETE_ROUTINE, name=name)
        print_line(f"{name} is deleted. Its files are kept in {abbreviate_path(archive_path)}.")
