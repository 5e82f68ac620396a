"""Poll for conditions, find free ports, and require external dependencies."""

import errno
import os
import random
import socket
import time
from collections import deque

import pytest

# Below the ephemeral ports of Linux and macOS, which the kernel can give to any other socket at any time.
SERVER_PORTS = range(20000, 32768)
MAX_RESERVED_PORTS = 64

_port_reservations = deque()


def wait_until(predicate, timeout=30, describe_state=None):
    """Poll until `predicate()` is true, and return its value.

    After `timeout` seconds, raise AssertionError with the result of `describe_state()`.
    """
    deadline = time.monotonic() + timeout
    poll_interval = 0.02
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Timed out after {timeout} s: {describe_state() if describe_state else predicate}")
        poll_interval = min(poll_interval * 1.1, 0.15)  # Polling competes with the daemon for CPU.
        time.sleep(poll_interval)
    return value


def find_free_port():
    """Return a loopback TCP port that stays unused until the caller's server binds it.

    A UDP socket on the same number reserves it against other test processes, for the next MAX_RESERVED_PORTS calls.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().choice(SERVER_PORTS))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError as error:
            reservation.close()
            if error.errno != errno.EADDRINUSE:
                raise
            continue
        _port_reservations.append(reservation)
        if len(_port_reservations) > MAX_RESERVED_PORTS:
            _port_reservations.popleft().close()
        return address[1]


def require_dependency(is_available, description):
    """Skip the current test unless `is_available`. In CI, fail it instead."""
    if is_available:
        return
    if os.environ.get("CI"):
        pytest.fail(f"needs {description}")
    pytest.skip(f"needs {description}")
