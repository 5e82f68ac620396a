"""Open approvals and questions are pushed again after a gap in which an answer may have been lost."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from harken.config import Config
from harken.store import answer_reminders, notices
from harken.surfaces.outbox_sender import REMINDER_HINT, REMINDER_PREFIX
from tests.support.chats import Slack, Telegram
from tests.surfaces.fake_surface import FakeSurface
from tests.surfaces.test_chats import SENSITIVE_WRITE, wait_until_listening

RETENTION_SECONDS = 90


@pytest.fixture
def clock():
    with time_machine.travel(datetime(2040, 3, 5, 12, tzinfo=UTC)) as traveller:
        yield traveller


@pytest.fixture
async def surface(db, clock):
    surface = FakeSurface(db)
    surface.config = Config(timezone="UTC")
    await surface.start()
    yield surface
    await surface.supervisor.stop()


async def reconnect_after(surface, clock, **gap):
    clock.shift(timedelta(**gap))
    async with surface.db.write() as tx:
        await answer_reminders.schedule_reminders(tx, surface.name, RETENTION_SECONDS)


async def list_reminders_after(surface, clock, **delay):
    clock.shift(timedelta(**delay))
    await surface.add_notices("marker", urgency="urgent")
    return [title for title in await surface.wait_for_sent_titles() if title.startswith(REMINDER_PREFIX)]


async def test_only_long_gap_reminds_and_only_of_open_requests(surface, clock):
    _, answered = await surface.add_notices("Which day?", "Which room?", kind="question")
    await surface.add_notices("Plain message")
    await surface.wait_for_sent_titles()
    await reconnect_after(surface, clock, seconds=60)
    await reconnect_after(surface, clock, seconds=60)
    assert await list_reminders_after(surface, clock, seconds=10) == []
    await reconnect_after(surface, clock, minutes=10)
    async with surface.db.write() as tx:
        await notices.close_notice(tx, answered.id, "an answer that the surface replayed")
    assert await list_reminders_after(surface, clock, seconds=10) == ["Still open: Which day?"]


async def test_reminder_waits_for_minimum_interval_and_end_of_quiet_hours(surface, clock):
    await surface.add_notices("Which day?", kind="question")
    await surface.wait_for_sent_titles()
    await reconnect_after(surface, clock, hours=7)
    assert len(await list_reminders_after(surface, clock, seconds=10)) == 1
    await reconnect_after(surface, clock, hours=1)
    assert len(await list_reminders_after(surface, clock, hours=1)) == 1
    assert len(await list_reminders_after(surface, clock, hours=3)) == 1
    assert len(await list_reminders_after(surface, clock, hours=8)) == 2


def test_button_pressed_while_down_leads_to_reminder_that_can_be_answered(harken, model):
    with closing(Slack()) as slack:
        harken.env |= slack.env
        harken.configure(slack.table)
        model.queue_responses(SENSITIVE_WRITE)
        wait_until_listening(harken.start(), "slack")
        harken.ask("Write it")
        approval = slack.wait_for_message("Approve: Create")
        harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM deliveries WHERE sent"))
        harken.kill()
        slack.press_button(approval["buttons"]["Approve"])
        harken.start()
        assert REMINDER_HINT in slack.wait_for_message(f"{REMINDER_PREFIX} Approve: Create")["all"]
        harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM deliveries WHERE json_array_length(refs) = 4"))
        slack.post_user_message("yes", reply_to=approval)
        harken.wait_until((harken.user_directory / "elsewhere.txt").exists)
        harken.stop()


def test_quick_restart_schedules_no_telegram_reminder_but_long_gap_does(harken, model):
    with closing(Telegram()) as telegram:
        harken.env |= telegram.env
        harken.configure(telegram.table)
        model.queue_responses(SENSITIVE_WRITE)
        wait_until_listening(harken.start(), "telegram")
        harken.ask("Write it")
        harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM deliveries WHERE sent"))
        harken.execute_sql("UPDATE deliveries SET sent = sent - 3600")
        for gap_seconds, is_scheduled in [(0, False), (600, True)]:
            harken.stop()
            harken.execute_sql("UPDATE surfaces SET listened_until = listened_until - ?", gap_seconds)
            listened_until = harken.execute_sql("SELECT listened_until FROM surfaces")[0][0]
            harken.start().wait_until(
                lambda since=listened_until: harken.execute_sql(
                    "SELECT 1 FROM surfaces WHERE listened_until > ?", since
                )
            )
            assert bool(harken.execute_sql("SELECT 1 FROM deliveries WHERE reminder_due OR reminded")) == is_scheduled
        harken.stop()


def test_slack_history_is_read_past_its_first_page(harken, model):
    with closing(Slack()) as slack:
        harken.env |= slack.env
        harken.configure(slack.table)
        model.queue_responses("Noted.")
        wait_until_listening(harken.start(), "slack")
        harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM surfaces WHERE cursor != ''"))
        harken.stop()
        slack.post_user_message("The oldest message")
        for _ in range(200):
            slack.post_user_message("Noise", is_stranger=True)
        harken.start()
        slack.wait_for_message("Re: The oldest message")
        harken.stop()
