"""Declare CLI commands. A command is a function, and its docstring is its `--help` text."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable

from harken.common.home import Home

Command = Callable[[Home, Namespace], int | None]

DEFAULT_ROW_LIMIT = 200


class CommandGroup:
    """The subcommands of the parser `parent`. `name in group` tests whether one has been added."""

    def __init__(self, parent: ArgumentParser) -> None:
        self._subparsers = parent.add_subparsers(title="commands", metavar="COMMAND")

    def __contains__(self, name: object) -> bool:
        return name in self._subparsers.choices

    def add(
        self, name: str, command: Command, *, supports_json: bool = False, default_limit: int | None = None
    ) -> ArgumentParser:
        """Add the subcommand `name`, which runs `command`, and return its parser.

        Every subcommand accepts `--yes`. `supports_json` adds `--json`, and `default_limit` adds `--json` and
        `--limit`.
        """
        parser = self._subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        parser.set_defaults(command=command)
        parser.add_argument("-y", "--yes", action="store_true", default=SUPPRESS, help=SUPPRESS)
        if supports_json or default_limit:
            parser.add_argument("--json", action="store_true", help="print JSON")
        if default_limit:
            parser.add_argument(
                "--limit", type=int, default=default_limit, help=f"the most rows (default {default_limit})"
            )
        return parser

    def add_group(self, name: str, description: str) -> CommandGroup:
        """Add the subcommand `name`, which only prints its help, and return the group of its own subcommands."""
        parser = self._subparsers.add_parser(name, help=description, description=description)
        parser.set_defaults(command=lambda *_: parser.print_help())
        return CommandGroup(parser)
