import asyncio
import shutil

import pytest

from harken.common.home import Home
from harken.store import open_store
from harken_memory import Memories
from tests.agent.harness import AgentHarness


@pytest.fixture(scope="session")
def migrated_home_directory(tmp_path_factory):
    """A home with migrated, empty databases. Copying it is faster than migrating for each test."""
    home_directory = tmp_path_factory.mktemp("migrated") / "home"
    home = Home(home_directory).create()

    async def migrate_databases():
        async with open_store(home), Memories.open(home.memory, None):
            pass

    asyncio.run(migrate_databases())
    return home_directory


@pytest.fixture
async def agent(migrated_home_directory, tmp_path, monkeypatch):
    """A harness on a new home. The default file roots are under `tmp_path`."""
    monkeypatch.setenv("HOME", str(tmp_path))
    home = Home(shutil.copytree(migrated_home_directory, tmp_path / "home"))
    async with open_store(home) as db, Memories.open(home.memory, None) as memories:
        yield AgentHarness(home, db, memories)
