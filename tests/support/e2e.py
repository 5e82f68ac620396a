"""The marker `e2e`, for tests that start a daemon, the `harken` command, an external server or a real model.

It is also set by hand on tests that drive several layers through HTTP or child processes, and on long simulations.
"""

import pytest

# A test that uses one of these fixtures, directly or through another fixture, gets the marker.
E2E_FIXTURES = frozenset(
    {
        "fork_server",  # Every fixture that provides a daemon requests it.
        "dovecot",
        "connect_as",
        "calendar_servers",
        "radicale_process",
        "ntfy",
        "dunst",
        "booted_systemd",
        "shared_server",
        "gguf_path",
        "embedded_memories",
    }
)

current_test = None  # The pytest item that is being set up, run or torn down. It is None in a benchmark.


def require_e2e_marker(process_name):
    """Fail the current test unless it has the marker `e2e`. Call this before starting `process_name`."""
    if current_test is not None and current_test.get_closest_marker("e2e") is None:
        pytest.fail(
            f"{current_test.nodeid} starts {process_name} without the marker `e2e`. "
            "Add @pytest.mark.e2e to the test, or add its fixture to E2E_FIXTURES in tests/support/e2e.py."
        )
