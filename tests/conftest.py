import asyncio
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from harken.common.home import Home
from harken.store import open_store
from tests.support import e2e
from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot
from tests.support.environment import start_environment
from tests.support.fork_server import start_fork_server
from tests.support.model import ScriptedModel
from tests.support.site import Site
from tests.support.smtp import Smtp

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "e2e: starts a daemon, the harken command, an external server or a real model")


def pytest_itemcollected(item):
    if e2e.E2E_FIXTURES.intersection(item.fixturenames):
        item.add_marker("e2e")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    e2e.current_test = item
    try:
        return (yield)
    finally:
        e2e.current_test = None


@pytest.fixture
def model():
    server = ScriptedModel()
    yield server
    server.close()


@pytest.fixture(scope="session")
def fork_server():
    """The socket path of a fork server, or None where the daemon must be executed."""
    if sys.platform != "linux" or os.environ.get("HARKEN_UNDER_TEST"):
        yield None
        return
    with start_fork_server() as (_, socket_path):
        yield socket_path


@pytest.fixture
def real_processes(harken):
    """Execute the daemon as a user does, for tests of its start, process tree or memory."""
    harken.fork_server = None


@pytest.fixture
def harken(tmp_path, model, fork_server):
    """A home that uses the scripted model. The test starts the daemon."""
    daemon = Harken(tmp_path, model, fork_server)
    yield daemon
    daemon.stop()
    assert "Traceback" not in daemon.log or getattr(daemon, "expects_traceback", False), daemon.log


@pytest.fixture
def dovecot():
    server = Dovecot()
    yield server
    server.close()


@pytest.fixture
def smtp(dovecot):
    server = Smtp(dovecot)
    yield server
    server.close()


@pytest.fixture
def site():
    server = Site()
    yield server
    server.close()


@pytest.fixture(scope="module")
def environment(tmp_path_factory, fork_server):
    """One running daemon and its servers, shared by a module's tests to save start-up time."""
    with start_environment(tmp_path_factory.mktemp("environment"), fork_server) as environment:
        yield environment


@pytest.fixture(scope="session")
def migrated_store_path(tmp_path_factory):
    """An empty store with the current schema."""
    home = Home(tmp_path_factory.mktemp("template")).create()

    async def migrate_store():
        async with open_store(home):
            pass

    asyncio.run(migrate_store())
    return home.store


@pytest.fixture
async def db(tmp_path, migrated_store_path):
    """A copy of the empty store, which opens much faster than running the migrations for each test."""
    home = Home(tmp_path / "home").create()
    shutil.copy(migrated_store_path, home.store)
    async with open_store(home) as store:
        yield store


@pytest.fixture
def datasets():
    if not os.environ.get("HARKEN_DATASETS"):
        pytest.skip("HARKEN_DATASETS is not set to the directory of the public data sets")
    return Path(os.environ["HARKEN_DATASETS"])
