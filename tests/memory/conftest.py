import pytest

from harken_memory import Memories


@pytest.fixture
async def memories(tmp_path):
    """A store with keyword search only."""
    async with Memories.open(tmp_path / "memory.db", None) as store:
        yield store


@pytest.fixture
async def embedded_memories(tmp_path):
    async with Memories.open(tmp_path / "vectors.db") as store:
        assert await store.embedder.load(wait_for_download=True), store.embedder.load_error
        yield store
