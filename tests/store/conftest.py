import pytest

from harken.common import redaction
from harken.store import runs, wakes
from harken.store.journal import Journal


@pytest.fixture
async def tx(db):
    """One open transaction, for tests of functions that need no more."""
    async with db.write() as transaction:
        yield transaction


@pytest.fixture
async def journal(db):
    """The journal of a claimed run that the owner started."""
    async with db.write() as transaction:
        await wakes.enqueue_owner_message(transaction, "hello")
        run = await runs.claim_next_run(transaction, include_background=True)
    return await Journal.open(db, run)


@pytest.fixture
def secret(monkeypatch):
    """A secret that this process redacts during the test only."""
    monkeypatch.setattr(redaction, "_registered_secrets", frozenset())
    redaction.register_secrets("correct-horse-battery")
    return "correct-horse-battery"
