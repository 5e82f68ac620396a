"""The delivery rules, on a real store, with a surface that records its messages."""

import sqlite3
import time

import pytest

from harken.security.taint import Taint
from harken.store import heartbeats, notices, outbox
from harken.surfaces import outbox_sender
from harken.surfaces.surface import MessageRejectedError, RateLimitError
from tests.support.notices import assert_title_names_state
from tests.surfaces.fake_surface import TRANSIENT_ERROR, wait_until_async


async def list_health_notices(db):
    return [notice for notice in await notices.list_recent_notices(db, 100) if notice.kind == "health"]


async def test_outage_preserves_order_skips_closed_notices_and_is_not_sent_to_the_failing_surface(surface, db):
    surface.error = TRANSIENT_ERROR
    first, _, third, _ = await surface.add_notices("a", "b", "c", "d")
    await surface.wait_for_failure()
    async with db.write() as tx:
        await notices.close_notice(tx, first.id)
        await notices.close_notice(tx, third.id, "done")
    await surface.restart()
    surface.error = None
    assert await surface.wait_for_sent_titles() == ["b", "d"]
    failure, recovery = await list_health_notices(db)
    assert_title_names_state(failure.title, "fake", "failed")
    assert recovery.details.recovered_notice_ids == (failure.id,)


async def test_failed_surface_recovers_with_an_empty_outbox(surface, db):
    surface.error = TRANSIENT_ERROR
    (notice,) = await surface.add_notices("a")
    await surface.wait_for_failure()
    async with db.write() as tx:
        await notices.close_notice(tx, notice.id)
    await surface.restart()
    surface.error = None
    assert await surface.wait_for_sent_titles() == []


@pytest.mark.parametrize("error", [MessageRejectedError("Too odd."), TRANSIENT_ERROR])
async def test_rejected_notice_is_sent_without_content_and_blocks_nothing(surface, error):
    surface.get_rejection = lambda message: error if "odd" in message.title + message.body else None
    rejected_notice, _ = await surface.add_notices("odd", "next")
    fallback_title, next_title = await surface.wait_for_sent_titles()
    assert str(rejected_notice.id) in fallback_title and next_title == "next"
    assert surface.messages[0].notice == rejected_notice.id


async def test_surface_that_rejects_everything_loses_no_notice(surface):
    surface.get_rejection = lambda message: MessageRejectedError("No such topic.")
    await surface.add_notices("a")
    await surface.wait_for_failure()
    surface.get_rejection = lambda message: None
    assert await surface.wait_for_sent_titles() == ["a"]


async def test_retry_after_survives_new_notices_and_a_restart(surface):
    surface.get_rejection = lambda message: RateLimitError("Later.", "", 1) if len(surface.attempt_times) == 1 else None
    await surface.add_notices("a")
    await surface.wait_for_failure()
    await surface.restart()
    await surface.add_notices("b")
    assert await surface.wait_for_sent_titles() == ["a", "b"]
    assert surface.attempt_times[1] - surface.attempt_times[0] >= 1


async def test_new_address_gets_the_backlog_without_the_old_retry_after(surface):
    surface.error = RateLimitError("Later.", "", 3600)
    await surface.add_notices("a")
    await surface.wait_for_failure()
    surface.error = None
    surface.address = "elsewhere"
    await surface.restart()
    assert await surface.wait_for_sent_titles() == ["a"]


@pytest.mark.e2e
async def test_burst_is_one_summary_with_requests_first(surface, db):
    await surface.supervisor.stop()
    await surface.add_notices(*(f"file {number}" for number in range(4999)), taint=Taint("a folder"))
    (approval,) = await surface.add_notices("Approve: x", kind="approval")
    await surface.start()
    assert await surface.wait_for_sent_titles() == ["5,000 new notices"]
    lines = surface.messages[0].body.split("\n")
    assert f"`harken approve {approval.id}`" in lines[0]
    assert lines[1].endswith("file 0 (source: a folder)") and lines[-1] == "and 4,990 more"
    assert not await db.fetch_value("SELECT count(*) FROM outbox")


async def test_gradual_burst_is_rate_limited_and_fully_counted(surface, db, monkeypatch):
    monkeypatch.setattr(outbox_sender, "REFILL_INTERVAL_SECONDS", 3600)
    for number in range(outbox_sender.MAX_BURST_MESSAGES):
        await surface.add_notices(f"early {number}")
        await surface.wait_for_sent_titles()
    for number in range(30):
        await surface.add_notices(f"late {number}")
    await wait_until_async(lambda: db.fetch_value("SELECT count(*) = 30 FROM outbox WHERE state = 'queued'"))
    assert len(surface.messages) == outbox_sender.MAX_BURST_MESSAGES
    await surface.restart()
    assert (await surface.wait_for_sent_titles())[outbox_sender.MAX_BURST_MESSAGES :] == ["30 new notices"]


async def test_short_network_failure_and_its_recovery_are_not_sent(surface):
    await surface.health.report_failure("mail", "No route.", "", is_network_failure=True)
    assert await surface.wait_for_sent_titles() == []
    await surface.advance_wait_time(800)
    assert await surface.wait_for_sent_titles() == []
    await surface.health.beat("mail", "Connected.")
    assert await surface.wait_for_sent_titles() == []


async def test_network_failures_are_sent_together_after_15_minutes_and_recovery_follows(surface):
    await surface.health.report_failure("mail", "No route.", "", is_network_failure=True)
    await surface.wait_for_sent_titles()
    await surface.advance_wait_time(500)
    await surface.restart()
    await surface.health.report_failure("ping", "No route.", "", is_network_failure=True)
    assert await surface.wait_for_sent_titles() == []
    await surface.advance_wait_time(400)
    assert await surface.wait_for_sent_titles() == ["2 things cannot be reached"]
    await surface.health.beat("mail", "Connected.")
    mail_failure, _, recovery = await list_health_notices(surface.db)
    assert recovery.details.recovered_notice_ids == (mail_failure.id,)
    assert (await surface.wait_for_sent_titles())[1:] == [recovery.title]


async def test_system_sleep_does_not_count_toward_the_network_failure_delay(surface, db, monkeypatch):
    await surface.health.report_failure("mail", "No route.", "", is_network_failure=True)
    await surface.wait_for_sent_titles()
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 8 * 3600)
    await surface.add_notices("morning")
    assert await surface.wait_for_sent_titles() == ["morning"]
    assert 0 < await db.fetch_value("SELECT waited FROM outbox") < 100


async def test_non_network_failure_is_sent_immediately(surface):
    await surface.health.report_failure("mail", "Wrong password.", "")
    (failure,) = await list_health_notices(surface.db)
    assert await surface.wait_for_sent_titles() == [failure.title]
    await surface.health.beat("mail", "Connected.")
    _, recovery = await list_health_notices(surface.db)
    assert await surface.wait_for_sent_titles() == [failure.title, recovery.title]


async def test_recovery_is_sent_if_its_failure_may_have_arrived_before_a_kill(surface, db):
    await surface.supervisor.stop()
    async with db.write() as tx:
        await heartbeats.record_heartbeat(tx, "mail", "failed", "Wrong password.")
        await heartbeats.report_health_changes(tx)
        await outbox.refresh_outbox(tx, "fake", 0)
        await outbox.claim_batch(tx, "fake", combine=False)
    await surface.health.beat("mail", "Connected.")
    await surface.start()
    _, recovery = await list_health_notices(db)
    assert await surface.wait_for_sent_titles() == [recovery.title]


async def test_store_failure_after_a_send_does_not_repeat_the_message(surface, monkeypatch):
    mark_sent = outbox.mark_sent

    async def fail_once(*_):
        monkeypatch.setattr(outbox, "mark_sent", mark_sent)
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(outbox, "mark_sent", fail_once)
    await surface.add_notices("a")
    assert await surface.wait_for_sent_titles() == ["a"]


async def test_tick_does_not_wake_an_idle_sender(surface, db):
    await surface.add_notices("a")
    await surface.wait_for_sent_titles()
    await surface.sender.signal.wait(0)
    surface.sender.tick()
    assert not await surface.sender.signal.wait(0)
    assert surface.health.merge_unsaved_times(await heartbeats.find_heartbeat(db, "fake")).due_at is None


async def test_shared_recovery_is_sent_if_any_of_its_failures_was_sent(surface, db):
    names = "abcde"
    for name in names:  # Only the last is not a network failure, so only it interrupts.
        await surface.health.report_failure(name, "Down.", "", is_network_failure=name != "e")
    failures = await list_health_notices(db)
    assert await surface.wait_for_sent_titles() == [failures[-1].title]
    async with db.write() as tx:
        for name in names:
            await heartbeats.record_heartbeat(tx, name, "ok", "Up.")
        await heartbeats.report_health_changes(tx)
    recovery = (await list_health_notices(db))[-1]
    assert recovery.details.recovered_notice_ids == tuple(failure.id for failure in failures)
    assert await surface.wait_for_sent_titles() == [failures[-1].title, recovery.title]
