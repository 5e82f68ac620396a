"""The `triage` command, which lists how each wake was classified."""

from argparse import Namespace
from typing import TYPE_CHECKING

from harken.cli.commands import DEFAULT_ROW_LIMIT, CommandGroup
from harken.cli.output import format_relative_time, print_json, print_table
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.rpc import methods
from harken.rpc.client import call_method

if TYPE_CHECKING:
    from harken.rpc.schemas.notices import TriageRow


def register_commands(commands: CommandGroup) -> None:
    """Add `triage` to `commands`."""
    parser = commands.add("triage", list_verdicts, default_limit=DEFAULT_ROW_LIMIT)
    parser.add_argument("--held", action="store_true", help="only what waits for the next digest")


def list_verdicts(home: Home, arguments: Namespace) -> None:
    """Show how mail and other wakes were sorted, and why."""
    verdicts = call_method(home, methods.VERDICTS, limit=arguments.limit, held=arguments.held)
    if arguments.json:
        print_json(verdicts)
        return
    rows = [
        (
            verdict["id"],
            format_relative_time(verdict["created"]),
            verdict["category"] or "not sorted yet",
            _describe_disposition(verdict),
            truncate_line(verdict["summary"]) + (f" ({verdict['reason']})" if verdict["reason"] else ""),
        )
        for verdict in verdicts
    ]
    empty_message = "Nothing waits for a digest." if arguments.held else "Nothing has been sorted."
    print_table(("id", "came", "category", "now", "what, and why"), rows, empty_message)


def _describe_disposition(row: TriageRow) -> str:
    if row["held"]:
        return "held"
    if row["notice"]:
        return f"notice {row['notice']}"
    return "given a run" if "run" in row["outcomes"] else "ignored"
