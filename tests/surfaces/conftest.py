import pytest

from harken.store import notices
from harken.surfaces import outbox_sender
from tests.support.dunst import Dunst
from tests.support.ntfy import Ntfy, ScriptedNtfy
from tests.surfaces.fake_surface import FakeSurface


@pytest.fixture
def ntfy(tmp_path):
    server = Ntfy(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def scripted_ntfy():
    server = ScriptedNtfy()
    yield server
    server.close()


@pytest.fixture
def dunst():
    desktop = Dunst()
    yield desktop
    desktop.close()


@pytest.fixture
async def surface(db, monkeypatch):
    monkeypatch.setattr(outbox_sender, "INITIAL_BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr(outbox_sender, "MAX_BACKOFF_SECONDS", 0.1)
    monkeypatch.setattr(outbox_sender, "REFILL_INTERVAL_SECONDS", 0.05)
    async with db.write() as tx:
        await notices.add_notice(tx, "message", "from before the surface", "")
    surface = FakeSurface(db)
    await surface.start()
    assert await surface.wait_for_sent_titles() == []
    yield surface
    await surface.supervisor.stop()
