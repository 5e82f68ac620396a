"""The commands that list, control and undo runs, and that show usage and grants."""

from argparse import Namespace

from harken.cli.commands import DEFAULT_ROW_LIMIT, CommandGroup
from harken.cli.output import format_relative_time, print_json, print_line, print_table
from harken.cli.wake import call_webhook
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import format_count
from harken.rpc import methods
from harken.rpc.client import call_method


def register_commands(commands: CommandGroup) -> None:
    """Add `runs`, `retry`, `stop`, `undo`, `usage`, `pause`, `resume`, `wake` and `grants` to `commands`."""
    commands.add("runs", list_runs, default_limit=DEFAULT_ROW_LIMIT)
    commands.add("retry", retry_run).add_argument("id", type=int, metavar="RUN")
    commands.add("stop", stop_runs).add_argument("id", type=int, nargs="?", metavar="RUN")
    parser = commands.add("undo", undo_run, supports_json=True)
    parser.add_argument("id", type=int, metavar="RUN")
    parser.add_argument("--dry-run", action="store_true", help="only list what it did")
    commands.add("usage", show_usage, supports_json=True).add_argument("--days", type=int, default=7, help="default 7")
    commands.add("pause", pause_runs)
    commands.add("resume", resume_runs)
    parser = commands.add("wake", call_webhook)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("text", nargs="*", metavar="TEXT")
    parser = commands.add("grants", list_or_revoke_grants, supports_json=True)
    parser.add_argument("action", nargs="?", choices=("list", "revoke"), default="list")
    parser.add_argument("id", type=int, nargs="?", metavar="ID")


def list_runs(home: Home, arguments: Namespace) -> None:
    """Show the runs."""
    runs = call_method(home, methods.RUNS, limit=arguments.limit)
    if arguments.json:
        print_json(runs)
        return
    rows = [
        (
            run["id"],
            run["thread"],
            format_relative_time(run["created"]),
            run["trigger"],
            run["outcome"] or run["state"],
            run["title"] + (f" — {run['answer']}" if run["state"] == "failed" else ""),
        )
        for run in runs
    ]
    print_table(("run", "thread", "began", "trigger", "state", "about"), rows, "There are no runs yet.")


def retry_run(home: Home, arguments: Namespace) -> None:
    """Let a failed or cancelled run go on from its last step."""
    call_method(home, methods.RETRY, id=arguments.id)
    print_line(f"Run {arguments.id} is queued again.")


def stop_runs(home: Home, arguments: Namespace) -> None:
    """Cancel one run, or all that are queued or running."""
    stopped_run_ids = call_method(home, methods.STOP, id=arguments.id)
    print_line(
        f"Stopped {format_count(len(stopped_run_ids), 'run')}." if stopped_run_ids else "No run is queued or running."
    )


def undo_run(home: Home, arguments: Namespace) -> int:
    """Reverse what a run did. Exits 1 if something had to be kept."""
    outcomes = call_method(home, methods.UNDO, id=arguments.id, dry=arguments.dry_run, timeout=None)
    if arguments.json:
        print_json(outcomes)
    else:
        rows = [(outcome["state"], f"{outcome['effect']}. {outcome['why']}") for outcome in outcomes]
        print_table(
            ("state", "effect"), rows, f"Run {arguments.id} has no effect on record. Effects are kept for 30 days."
        )
    has_remaining_effect = any(outcome["state"] == "kept" for outcome in outcomes)
    return 1 if has_remaining_effect and not arguments.dry_run else 0


def show_usage(home: Home, arguments: Namespace) -> None:
    """Show the tokens and money spent, and the caps on them."""
    report = call_method(home, methods.USAGE, days=arguments.days)
    if arguments.json:
        print_json(report)
        return
    budget_rows = [
        (
            label,
            f"{budget['tokens']:,} of {budget['most_tokens']:,}",
            f"${budget['dollars']:.2f} of ${budget['most_dollars']:.2f}",
        )
        for label, budget in {"everything": report["today"], **report["routines"]}.items()
    ]
    print_table(("today", "remote tokens", "cost"), budget_rows, "")
    print_line(f"A run may take {report['run']['steps']} steps and {report['run']['seconds'] / 60:g} minutes.\n")
    metrics = [
        (report["success_rate"], "{:.0%} of the runs that ended were finished"),
        (report["dollars_a_task"], "${:.4f} for each finished task"),
        (report["tokens_a_task"], "{:,.0f} tokens for each finished task"),
        (report["cache_share"], "{:.0%} of the input came from a cache"),
        (report["needed_you"], "{:.0%} of the runs needed you"),
    ]
    if metric_lines := [f"  {template.format(value)}" for value, template in metrics if value is not None]:
        print_line("\n".join([f"In the last {format_count(arguments.days, 'day')}:", *metric_lines, ""]))
    rows = [
        (
            row["day"],
            row["routine"] or "(you)",
            f"{row['calls']:,}",
            f"{row['input']:,}",
            f"{row['output']:,}",
            "no price" if row["dollars"] is None else f"${row['dollars']:.2f}",
            row["model"],
        )
        for row in report["days"]
    ]
    empty_message = f"No model was called in the last {format_count(arguments.days, 'day')}."
    print_table(("day", "for", "calls", "in", "out", "cost", "model"), rows, empty_message)


def pause_runs(home: Home, arguments: Namespace) -> None:
    """Halt all runs until `harken resume`. Wakes are kept, and reminders still arrive."""
    call_method(home, methods.PAUSE)
    print_line("Paused. Wakes are kept and reminders still arrive. `harken resume` lets the work go on.")


def resume_runs(home: Home, arguments: Namespace) -> None:
    """Go on after a pause, and try a failing model again now."""
    call_method(home, methods.RESUME)
    print_line("Harken is at work again.")


def list_or_revoke_grants(home: Home, arguments: Namespace) -> None:
    """Show the standing permissions, or revoke one."""
    if arguments.action == "revoke":
        if arguments.id is None:
            raise HarkenError("`harken grants revoke` requires the ID of a grant.", "`harken grants` lists the IDs.")
        description = call_method(home, methods.REVOKE, id=arguments.id)
        print_line(f"Revoked: {description}")
        return
    grants = call_method(home, methods.GRANTS)
    if arguments.json:
        print_json(grants)
        return
    rows = [
        (
            grant["id"],
            format_relative_time(grant["created"]),
            f"{grant['text']} (lapsed: the skill has changed)" if grant["lapsed"] else grant["text"],
        )
        for grant in grants
    ]
    print_table(("id", "given", "allows"), rows, "There are no grants. `harken approve ID --always` gives one.")
