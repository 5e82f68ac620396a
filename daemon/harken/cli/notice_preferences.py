"""The commands that control which notices interrupt the owner, and when."""

import re
from argparse import Namespace

from harken.cli.commands import DEFAULT_ROW_LIMIT, CommandGroup
from harken.cli.output import format_relative_time, print_json, print_line, print_table
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.rpc import methods
from harken.rpc.client import call_method

MAX_SNOOZE_CHARACTERS = 60  # The daemon treats a longer reply as an ordinary message.
_DISPOSITION_LABELS = {"later": "sent later", "digest": "in a digest", "never": "not sent"}


def register_commands(commands: CommandGroup) -> None:
    """Add `held`, `snooze`, `more`, `less`, `mute` and `preferences` to `commands`."""
    commands.add("held", list_deferred_notices, default_limit=DEFAULT_ROW_LIMIT)
    parser = commands.add("snooze", snooze_notice)
    parser.add_argument("id", type=int, metavar="ID")
    parser.add_argument("length", nargs="*", metavar="LENGTH", help="a duration or a time; default 1h")
    for name, command in (("more", request_more_notices), ("less", request_fewer_notices), ("mute", mute_notices)):
        parser = commands.add(name, command)
        parser.add_argument("id", type=int, metavar="ID", help="a notice")
        parser.add_argument("--item", action="store_true", help="ID is from `harken triage`")
    parser = commands.add("preferences", list_or_remove_preferences, supports_json=True)
    parser.add_argument("--remove", type=int, metavar="ID")


def list_deferred_notices(home: Home, arguments: Namespace) -> None:
    """Show the notices that did not interrupt you, and why."""
    notices = call_method(home, methods.HELD, limit=arguments.limit)
    rows = [
        (
            notice["id"],
            format_relative_time(notice["created"]),
            f"{_DISPOSITION_LABELS[notice['fate']]} {format_relative_time(notice['until'])}",
            f"{notice['title']} ({notice['reason']})",
        )
        for notice in notices
    ]
    empty_message = "No notice was held back. `harken triage --held` shows the mail that waits for a digest."
    if arguments.json:
        print_json(notices)
    else:
        print_table(("notice", "came", "what became of it", "what, and why"), rows, empty_message)


def snooze_notice(home: Home, arguments: Namespace) -> None:
    """Have a notice come again later."""
    length = " ".join(" ".join(arguments.length).split()) or "1h"
    if len(length) > MAX_SNOOZE_CHARACTERS:
        raise HarkenError(f"{length!r} is longer than {MAX_SNOOZE_CHARACTERS} characters.")
    if not re.match(r"(?i)\d|(for|until|till) ", length):
        length = f"until {length}"
    print_line(str(call_method(home, methods.REPLY, id=arguments.id, text=f"snooze {length}")))


def request_more_notices(home: Home, arguments: Namespace) -> None:
    """Be told at once of things like this."""
    print_line(call_method(home, methods.PREFER, way="more", id=arguments.id, item=arguments.item))


def request_fewer_notices(home: Home, arguments: Namespace) -> None:
    """Have things like this wait for a digest."""
    print_line(call_method(home, methods.PREFER, way="less", id=arguments.id, item=arguments.item))


def mute_notices(home: Home, arguments: Namespace) -> None:
    """Never be interrupted by things like this."""
    print_line(call_method(home, methods.PREFER, way="mute", id=arguments.id, item=arguments.item))


def list_or_remove_preferences(home: Home, arguments: Namespace) -> None:
    """Show what you have asked for more or less of, or take one back."""
    if arguments.remove is not None:
        description = call_method(home, methods.REMOVE_PREFERENCE, id=arguments.remove)
        print_line(f"No longer: {description}")
        return
    preferences = call_method(home, methods.PREFERENCES)
    rows = [(row["id"], format_relative_time(row["created"]), row["text"]) for row in preferences]
    empty_message = 'There are none. Reply "less like this" or "more like this" to a notice.'
    if arguments.json:
        print_json(preferences)
    else:
        print_table(("id", "given", "preference"), rows, empty_message)
