"""Which notices interrupt the owner, and when deferred ones are sent."""

import time
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from harken.config import Config
from harken.store import notice_policy, notices, preferences, threads
from tests.skills.test_bundled import build_triage_script
from tests.support.dovecot import build_mail
from tests.surfaces.fake_surface import FakeSurface


@pytest.fixture
def clock():
    with time_machine.travel(datetime(2040, 3, 5, 23, tzinfo=UTC)) as traveller:
        yield traveller


@pytest.fixture
async def surface(db, clock):
    surface = FakeSurface(db)
    surface.config = Config(timezone="UTC", notices={"allowance": 2})
    await surface.start()
    yield surface
    await surface.supervisor.stop()


async def list_titles_after(surface, clock, hours):
    clock.shift(timedelta(hours=hours))
    async with surface.db.write() as tx:
        await notice_policy.screen_notices(tx, surface.config)
    await surface.add_notices(f"marker {hours}", urgency="urgent")
    return [title for title in await surface.wait_for_sent_titles() if not title.startswith("marker")]


async def test_quiet_hours_defer_all_but_urgent_notices(surface, clock):
    await surface.add_notices("One", "Two")
    await surface.add_notices("May I?", kind="question")
    await surface.add_notices("Fire", urgency="urgent")
    assert await surface.wait_for_sent_titles() == ["Fire"] == await list_titles_after(surface, clock, 7)
    assert {row["reason"] for row in await notice_policy.list_deferred_notices(surface.db, 9)} == {"quiet hours"}
    assert await list_titles_after(surface, clock, 1.1) == ["Fire", "May I?", "2 notices were held back"]


async def test_notices_over_the_allowance_and_low_urgency_notices_share_a_digest(surface, clock):
    clock.shift(timedelta(hours=10))
    await surface.add_notices("One")
    await surface.add_notices("Aside", urgency="low")
    await surface.add_notices("Two", "Three")
    assert await surface.wait_for_sent_titles() == ["One", "Two"]
    assert await list_titles_after(surface, clock, 9.1) == ["One", "Two", "2 notices were held back"]
    assert [line.split()[1] for line in surface.messages[2].body.splitlines()] == ["Three", "Aside"]


async def test_snoozed_notice_is_resent_and_muted_routine_is_not_sent(surface, clock):
    clock.shift(timedelta(hours=10))
    async with surface.db.write() as tx:
        thread_id = await threads.create_thread(tx, "Scans", "scans")
    (first,) = await surface.add_notices("Scan", thread_id=thread_id)
    await surface.wait_for_sent_titles()
    async with surface.db.write() as tx:
        await notice_policy.snooze_notice(tx, await notices.get_notice(tx, first.id), time.time() + 3600)
        await preferences.set_notice_preference(tx, "mute", first.id)
    await surface.add_notices("Another scan", thread_id=thread_id)
    assert await list_titles_after(surface, clock, 0.5) == ["Scan"]
    assert await list_titles_after(surface, clock, 0.6) == ["Scan", "Scan"]


def test_less_and_more_preferences_change_triage_and_can_be_removed(environment):
    harken = environment.harken
    environment.model.script = build_triage_script(Alarm="urgent", Note="information")
    harken.run_cli("skills", "add", "inbox-triage", "--enable")

    def deliver_and_triage(subject):
        environment.dovecot.deliver(build_mail(subject))
        return harken.wait_until(
            lambda: [row for row in harken.run_cli_json("triage") if subject in row["summary"] and row["category"]]
        )[0]

    output = harken.run_cli("reply", deliver_and_triage("Alarm 1")["notice"], "Less like this").stdout
    assert "from sender@example.com waits for a digest" in output
    row = deliver_and_triage("Alarm 2")
    assert row["held"] and "preference 1" in row["reason"]
    harken.run_cli("more", "--item", row["id"])
    assert deliver_and_triage("Note 1")["notice"]
    harken.run_cli("preferences", "--remove", harken.run_cli_json("preferences")[0]["id"])
    assert deliver_and_triage("Note 2")["held"]
