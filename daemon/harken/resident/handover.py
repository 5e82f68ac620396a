"""Replace the resident with the installed code, keeping its pid, the home's lock and the control socket."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from harken.common.home import Home
from harken.resident.watchdog import notify_systemd
from harken.rpc.protocol import open_unix_socket

# The next version reads these variables, so their names and formats must stay.
LOCK_VARIABLE = "HARKEN_LOCK_FD"
LISTENER_VARIABLE = "HARKEN_LISTENER_FD"
START_TIMEOUT_SECONDS = 300  # TimeoutStartSec of the systemd unit


def _adopt_descriptor(variable: str) -> int | None:
    """Return the file descriptor that `exec_installed_code` passed in `variable`, hidden from child processes."""
    if variable not in os.environ:
        return None
    descriptor = int(os.environ.pop(variable))
    os.set_inheritable(descriptor, False)
    return descriptor


@contextmanager
def acquire_lock(home: Home) -> Iterator[int]:
    """Yield the descriptor of the home's lock, which is either inherited or acquired now."""
    inherited_descriptor = _adopt_descriptor(LOCK_VARIABLE)
    if inherited_descriptor is not None:
        yield inherited_descriptor
        return
    with home.acquire_lock() as descriptor:
        yield descriptor


def open_listener(home: Home) -> socket.socket:
    """Return the control socket, listening. An inherited one holds the connections made during the restart."""
    inherited_descriptor = _adopt_descriptor(LISTENER_VARIABLE)
    if inherited_descriptor is not None:
        return socket.socket(fileno=inherited_descriptor)
    home.socket.unlink(missing_ok=True)
    listener = open_unix_socket(socket.socket.bind, home.socket)
    home.socket.chmod(0o600)
    listener.listen(128)
    return listener


def exec_installed_code(home: Home, lock_descriptor: int, listener: socket.socket) -> NoReturn:
    """Run this process's command again. Raise OSError, with the process intact, if the interpreter cannot be run."""
    descriptors = {LOCK_VARIABLE: lock_descriptor, LISTENER_VARIABLE: listener.fileno()}
    environment = {**os.environ, "HARKEN_HOME": str(home.root)}
    for variable, descriptor in descriptors.items():
        environment[variable] = str(descriptor)
        os.set_inheritable(descriptor, True)
    if "WATCHDOG_USEC" in os.environ:  # A migration may take longer than WatchdogSec.
        notify_systemd(f"WATCHDOG_USEC={START_TIMEOUT_SECONDS * 1_000_000}")
    try:
        os.execve(sys.executable, [sys.executable, "-P", "-m", "harken", *sys.argv[1:]], environment)
    finally:
        for descriptor in descriptors.values():
            os.set_inheritable(descriptor, False)


def notify_ready() -> None:
    """Tell systemd that the resident is up, and restore the watchdog timeout that a restart extended."""
    notify_systemd("READY=1")
    if watchdog_timeout := os.environ.get("WATCHDOG_USEC"):
        notify_systemd(f"WATCHDOG_USEC={watchdog_timeout}")
