"""The marker `e2e` follows from a test's fixtures, and a daemon does not start without it."""

import pytest

from tests.support.daemon import Harken


def test_unmarked_test_cannot_start_a_daemon(tmp_path):
    daemon = Harken(tmp_path)
    with pytest.raises(pytest.fail.Exception):
        daemon.spawn()
    assert daemon.process is None


def test_daemon_fixture_adds_the_marker(harken, request):
    assert request.node.get_closest_marker("e2e") is not None
