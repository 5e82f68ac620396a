"""Terminal output and prompts. Control characters are replaced, so printed text cannot contain escape codes."""

import json
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import datetime

from harken.common.errors import HarkenError
from harken.common.text import replace_control_characters, truncate_line

_TIME_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))


def print_line(text: str = "", end: str = "\n") -> None:
    """Print `text` and `end` to standard output, with control characters replaced, and flush."""
    print(replace_control_characters(text), end=end, flush=True)


def print_warning(text: str) -> None:
    """Print `text` to standard error, with control characters replaced."""
    print(replace_control_characters(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Print `value` to standard output as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty_message: str) -> None:
    """Print `rows` in aligned columns below `headings`, or `empty_message` if there are no rows.

    On a terminal, the last column wraps within the remaining width.
    """
    import textwrap

    text_rows = [[truncate_line("" if cell is None else str(cell), 2000) for cell in row] for row in rows]
    if not text_rows:
        print_line(empty_message)
        return
    widths = [max(len(row[column]) for row in [headings, *text_rows]) for column in range(len(headings) - 1)]
    last_width = 10_000
    if sys.stdout.isatty():
        last_width = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), 24)
    heading_row = [heading.upper() for heading in headings]
    lines = []
    for *leading_cells, last_cell in [heading_row, *text_rows]:
        prefix = "".join(cell.ljust(width + 2) for cell, width in zip(leading_cells, widths, strict=True))
        wrapped_lines = textwrap.wrap(last_cell, last_width) if len(last_cell) > last_width else [last_cell]
        line_break = "\n" + " " * len(prefix)
        lines.append((prefix + line_break.join(wrapped_lines)).rstrip())
    print_line("\n".join(lines))


def format_relative_time(timestamp: float | None) -> str:
    """Return `timestamp` relative to now, such as "in 5m" or "2d ago", or "" for None."""
    if timestamp is None:
        return ""
    distance_seconds = abs(timestamp - time.time())
    fitting_units = ((seconds, suffix) for seconds, suffix in _TIME_UNITS if distance_seconds >= 1.5 * seconds)
    unit_seconds, suffix = next(fitting_units, (1, "s"))
    distance = f"{distance_seconds / unit_seconds:.0f}{suffix}"
    return f"in {distance}" if timestamp > time.time() else f"{distance} ago"


def format_iso_time(timestamp: float | None) -> str | None:
    """Return `timestamp` in ISO 8601, in the local time zone and to the second, or None for None."""
    return None if timestamp is None else datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="seconds")


def is_interactive() -> bool:
    """Return whether standard input and standard output are both terminals."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def prompt_text(question: str) -> str:
    """Print `question`, and return the stripped line of input. Raise KeyboardInterrupt at end of file."""
    try:
        return input(replace_control_characters(question)).strip()
    except EOFError:
        raise KeyboardInterrupt from None


def confirm_action(question: str, *, assume_yes: bool, default: bool = False) -> bool:
    """Ask the yes-or-no `question`, and return the answer, or `default` for an empty one.

    Return True without asking if `assume_yes`. Otherwise raise HarkenError if there is no terminal.
    """
    if assume_yes:
        return True
    if not is_interactive():
        raise HarkenError(question, "Pass --yes to confirm.")
    answer = prompt_text(f"{question} [{'Y/n' if default else 'y/N'}] ").lower()
    return answer.startswith("y") if answer else default
