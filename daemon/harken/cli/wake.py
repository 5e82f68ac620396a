"""`harken wake`, which spools its call if no daemon takes it."""

import os
import time
from argparse import Namespace

from harken.cli.output import print_line
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import format_count
from harken.rpc import methods
from harken.rpc.client import NotRunningError, call_method
from harken.rpc.protocol import InvalidParamsError


def call_webhook(home: Home, arguments: Namespace) -> None:
    """Call a webhook: wake the routines, and meet the expectations, that listen for NAME."""
    if not arguments.name.strip():
        raise HarkenError("NAME is empty.")
    text = " ".join(arguments.text)
    key = os.urandom(16).hex()
    try:
        listener_count = _send_call(home, arguments.name, text, key)
    except NotRunningError:
        _spool_call(home, arguments.name, text, key)
    else:
        print_line(f"Passed on to {format_count(listener_count, 'listener')}.")


def _send_call(home: Home, name: str, text: str, key: str) -> int:
    """Call the webhook `name` in the daemon, with the idempotency key `key`. Return the number of listeners."""
    try:
        return call_method(home, methods.WAKE, name=name, text=text, key=key)
    except InvalidParamsError:  # A daemon of release 0.1.0 has no parameter `key`.
        return call_method(home, methods.WAKE, name=name, text=text)


def _spool_call(home: Home, name: str, text: str, key: str) -> None:
    """Store the call for the daemon's next start. Raise NotRunningError if it cannot be stored."""
    from harken.rpc.wake_spool import SpooledCall, SpoolFullError, append_call

    if not home.root.is_dir():
        raise NotRunningError(f"Harken is not running, and the call is not kept: {home.root} does not exist.")
    try:
        append_call(home, SpooledCall(key, name, text, time.time()))
    except SpoolFullError as error:
        raise NotRunningError(f"Harken is not running, and the call is not kept: {error}", "Start Harken.") from None
    # A daemon listens before it reads the spool. So it either reads this call at its start or accepts this request.
    try:
        call_method(home, methods.DELIVER_SPOOLED_WAKES)
    except HarkenError:
        print_line("Harken is not running. The call is kept, and is delivered when Harken starts.")
    else:
        print_line("Harken has just started, and has taken the call.")
