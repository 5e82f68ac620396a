import asyncio

import pytest

from harken.parts.health import HealthMonitor
from harken.parts.part import Part
from harken.parts.supervisor import Supervisor
from harken.store import heartbeats, notices
from tests.support.notices import assert_title_names_state

LATE_GRACE_SECONDS = 0.05


class FlakyComponent(Part):
    failure_grace_seconds = 0.05

    def __init__(self, health, failure_count):
        super().__init__("flaky")
        self.health = health
        self.failure_count = failure_count
        self.start_times = []

    async def run(self):
        self.start_times.append(asyncio.get_running_loop().time())
        if len(self.start_times) <= self.failure_count:
            raise KeyError("bug")
        await self.health.beat(self.name, "Fine.", 0.01)
        await asyncio.Event().wait()


@pytest.fixture
async def supervision(db, monkeypatch):
    monkeypatch.setattr("harken.parts.supervisor.INITIAL_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr("harken.parts.health.LATE_GRACE_SECONDS", LATE_GRACE_SECONDS)
    health = HealthMonitor(db, lambda: None)
    supervisor = Supervisor(health, pytest.fail)
    yield health, supervisor
    await supervisor.stop()


async def wait_for_notices(db, count):
    async with asyncio.timeout(20):
        while len(recent_notices := await notices.list_recent_notices(db, 100)) < count:
            await asyncio.sleep(0.01)
    return recent_notices


async def test_failing_component_is_restarted_with_backoff_and_reported_once(db, supervision):
    health, supervisor = supervision
    component = FlakyComponent(health, 5)
    await supervisor.reconcile_components([component])
    failure, recovery = await wait_for_notices(db, 2)
    assert_title_names_state(failure.title, "flaky", "failed")
    assert "flaky" in recovery.title and recovery.details.recovered_notice_ids == (failure.id,)
    assert component.start_times[5] - component.start_times[4] >= 0.02 * 2**4


async def test_component_without_heartbeats_is_reported_late(db, supervision):
    health, supervisor = supervision
    await supervisor.reconcile_components([FlakyComponent(health, 0)])
    async with asyncio.timeout(20):
        while not (late := await health.report_late_heartbeats()):
            await asyncio.sleep(0.01)
    assert late == ["flaky"]
    assert await health.report_late_heartbeats() == []
    (notice,) = await wait_for_notices(db, 1)
    assert_title_names_state(notice.title, "flaky", "late")


async def test_simultaneous_failures_share_one_notice(db):
    async with db.write() as tx:
        for number in range(30):
            await heartbeats.record_heartbeat(tx, f"part {number}", "failed", "Broken.")
        await heartbeats.report_health_changes(tx)
    (notice,) = await wait_for_notices(db, 1)
    assert "30" in notice.title
    assert [heartbeat.notice_id for heartbeat in await heartbeats.list_heartbeats(db)] == [notice.id] * 30


async def test_repeatedly_hung_component_gets_longer_timeouts_and_one_notice(db, supervision, monkeypatch):
    monkeypatch.setattr("harken.parts.health.TICK_SECONDS", 0.05)
    health, _ = supervision
    await health.beat("hung", "Fine.", 0.01)
    late_times = []
    async with asyncio.timeout(20):
        while len(late_times) < 4:
            late_times += [asyncio.get_running_loop().time() for _ in await health.report_late_heartbeats()]
            await asyncio.sleep(0.01)
    assert late_times[3] - late_times[2] >= 0.4
    (notice,) = await wait_for_notices(db, 1)
    assert_title_names_state(notice.title, "hung", "late")


async def test_punctual_heartbeats_cause_no_write(db, supervision):
    health, _ = supervision
    await health.beat("steady", "Fine.", -1)
    stored = await heartbeats.find_heartbeat(db, "steady")
    await health.beat("steady", "Fine.", 60)
    await asyncio.sleep(LATE_GRACE_SECONDS)
    assert await health.report_late_heartbeats() == []
    assert await heartbeats.find_heartbeat(db, "steady") == stored
