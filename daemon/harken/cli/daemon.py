"""The `run` and `status` commands, and helpers that start and reload the daemon."""

import gc
import os
import sys
import time
from argparse import SUPPRESS, Namespace
from contextlib import suppress

from harken import service
from harken.cli.commands import CommandGroup
from harken.cli.output import format_relative_time, print_json, print_line, print_table, print_warning
from harken.common.errors import FatalStartupError, HarkenError
from harken.common.home import Home
from harken.common.text import format_count
from harken.rpc import methods
from harken.rpc.client import NotRunningError, call_method
from harken.service import installed_code, log_files, proxy_settings

EX_CONFIG = 78  # systemd does not restart the service after this exit code.


def register_commands(commands: CommandGroup) -> None:
    """Add `run` and `status` to `commands`."""
    parser = commands.add("run", run_daemon)
    parser.add_argument("--quiet", action="store_true", help="log to the home's files only")
    parser.add_argument("--under", choices=("systemd", "launchd"), help=SUPPRESS)
    commands.add("status", show_status, supports_json=True)


def run_daemon(home: Home, arguments: Namespace) -> int:
    """Run the daemon in the foreground."""
    if arguments.under:
        log_files.capture_stderr(home)  # Before the imports, so that an import error is logged.
        proxy_settings.load_variables(home)
    fingerprint = installed_code.compute_fingerprint()  # Before the imports, so that a change during them counts.
    gc.disable()  # These imports allocate many objects and no garbage.
    from harken.resident import main

    gc.freeze()
    gc.enable()
    if arguments.quiet or arguments.under:
        os.environ["HARKEN_QUIET"] = "1"  # The worker inherits it.
    try:
        main.run_daemon(home, fingerprint)
    except FatalStartupError as error:
        print_warning(str(error))
        return 0 if arguments.under == "launchd" else EX_CONFIG  # launchd restarts after any nonzero code.
    sys.stderr.flush()
    os._exit(0)  # A thread that is blocked on a server must not delay the exit.


def show_status(home: Home, arguments: Namespace) -> int:
    """Show the heartbeats. Exits 0 if healthy, 1 if something is late or failing, 3 if not running."""
    as_json = getattr(arguments, "json", False)  # `harken` without a subcommand has no `--json`.
    try:
        report = call_method(home, methods.STATUS)
    except NotRunningError:
        if as_json:
            print_json({"state": "stopped", "pid": None, "heartbeats": []})
        if service.get_installation(home).is_installed:
            remediation = "`harken service logs` says why, and `harken service start` starts it."
            raise NotRunningError("Harken is not running.", remediation) from None
        raise
    unhealthy_count = sum(heartbeat["state"] != "ok" for heartbeat in report["heartbeats"])
    if as_json:
        print_json(report)
    else:
        state = "paused" if report["paused"] else "running"
        health = f"{format_count(unhealthy_count, 'thing')} to look at" if unhealthy_count else "all is well"
        model = f"Model: {report['model']}." if report["model"] else "No model yet: see `harken model use`."
        print_line(f"Harken is {state} (pid {report['pid']}): {health}. {model}\n")
        rows = [
            (
                heartbeat["name"],
                heartbeat["state"],
                format_relative_time(heartbeat["beat"]),
                format_relative_time(heartbeat["due"]),
                f"{heartbeat['detail']} {heartbeat['fix']}",
            )
            for heartbeat in report["heartbeats"]
        ]
        print_table(("heartbeat", "state", "last", "due", "detail"), rows, "")
        installation = service.get_installation(home)
        if installation.is_installed and (warning := installation.find_warning()):
            print_line(f"\n{warning}")
    return 1 if unhealthy_count else 0


def request_reload(home: Home) -> None:
    """Ask the daemon to reload its config and secrets. Do nothing if it is not running."""
    with suppress(NotRunningError):
        call_method(home, methods.RELOAD)


def start_in_background(home: Home) -> None:
    """Start a detached daemon and wait until it answers. Raise HarkenError with its output if it exits first."""
    import subprocess

    log_path = home.create().logs / "start.log"
    with log_path.open("wb") as log_file:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "harken", "run", "--quiet"],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    while process.poll() is None:
        try:
            call_method(home, methods.STATUS)
        except NotRunningError:
            time.sleep(0.05)
        else:
            print_line("Started Harken in the background. `harken service install` keeps it running for good.")
            return
    raise HarkenError(f"Harken did not start: {log_path.read_text(errors='replace').strip()}")
