"""The entry point of the CLI. Command modules import heavy libraries only when their command runs."""

import argparse
import io
import os
import sys
from importlib import import_module
from typing import NoReturn

from harken import __version__
from harken.cli.commands import CommandGroup
from harken.cli.output import print_warning
from harken.cli.version_check import warn_of_mismatch
from harken.cli.welcome import run_default_command
from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home
from harken.rpc.client import NotRunningError, request_daemon_identity

COMMAND_MODULES = (
    "daemon",
    "inbox",
    "notice_preferences",
    "reminders",
    "routines",
    "runs",
    "why",
    "skills",
    "triage",
    "memory",
    "model",
    "secret",
    "mcp",
    "setup",
    "service",
    "doctor",
    "backup",
    "evals",
    "import_assistant",
)


def print_completion_script(home: Home, arguments: argparse.Namespace) -> None:
    """Print a shell's completion script: eval "$(harken completion bash)"."""
    import shtab

    print(shtab.complete(build_parser(), arguments.shell))


def build_parser(command_name: str | None = None) -> argparse.ArgumentParser:
    """Return the parser of `harken`, with all commands unless `command_name` names one.

    In that case the modules after the one that registers `command_name` are skipped, because registering every command
    takes longer than most commands take to run.
    """
    root = argparse.ArgumentParser(
        prog="harken", description="A personal assistant that wakes on timers, files and mail."
    )
    root.add_argument("--version", action="version", version=f"harken {__version__}")
    root.add_argument("-y", "--yes", action="store_true", help="skip confirmations")
    root.set_defaults(command=run_default_command)
    commands = CommandGroup(root)
    for module_name in COMMAND_MODULES:
        import_module(f"harken.cli.{module_name}").register_commands(commands)
        if command_name in commands:
            return root
    commands.add("completion", print_completion_script).add_argument("shell", choices=("bash", "zsh", "tcsh"))
    return root


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its exit code.

    The code is 1 after a HarkenError or OSError, 3 if the daemon is not running, 130 after Ctrl-C and 141 after a
    broken pipe.
    """
    arguments = build_parser(*sys.argv[1:2]).parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal's encoding may lack a character.
        sys.stdout.reconfigure(errors="replace")
    request_daemon_identity(warn_of_mismatch)
    try:
        exit_code = arguments.command(Home.find(), arguments) or 0
        sys.stdout.flush()
    except HarkenError as error:
        print_warning(str(error))
        exit_code = 3 if isinstance(error, NotRunningError) else 1
    except KeyboardInterrupt:
        exit_code = 130
    except BrokenPipeError:
        os._exit(141)
    except OSError as error:
        print_warning(f"{error.filename}: {describe_error(error)}" if error.filename else describe_error(error))
        exit_code = 1
    sys.exit(exit_code)
