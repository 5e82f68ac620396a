"""The default command, which runs when `harken` has no subcommand."""

import os
from argparse import Namespace

from harken.cli import daemon
from harken.cli.output import is_interactive, print_line
from harken.common.home import Home
from harken.common.redaction import redact_json
from harken.common.text import replace_control_characters
from harken.rpc import methods
from harken.rpc.client import NotRunningError, call_method

_SUGGESTED_COMMANDS = """
Try:
  harken remind "in 1 minute" "stretch"
  harken ask "what can you do?"
  harken inbox"""


def run_default_command(home: Home, arguments: Namespace) -> int:
    """Run setup on first use, start the daemon if necessary, and open the dashboard. Return the exit code.

    Without a capable terminal, print the status instead.
    """
    # Every command imports this module, and no other needs these.
    from harken.cli import service
    from harken.cli.setup import run_setup, send_welcome_notice

    is_first_use = not home.config.exists()
    if is_first_use:
        run_setup(home, arguments)
    try:
        call_method(home, methods.STATUS)
    except NotRunningError:
        if service.can_start_service(home):
            service.start_service(home, arguments)
        else:
            daemon.start_in_background(home)
    if is_first_use and is_interactive():
        send_welcome_notice(home)
    if is_interactive() and os.environ.get("TERM") != "dumb":
        from harken.tui.app import Dashboard

        overview = call_method(home, methods.OVERVIEW)
        dashboard = Dashboard(home, redact_json(overview, replace_control_characters))
        dashboard.run()
        return dashboard.return_code or 0
    exit_code = daemon.show_status(home, arguments)
    print_line(_SUGGESTED_COMMANDS)
    return exit_code
