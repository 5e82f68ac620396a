import time
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.support.model import call, call_operation


def test_reminder_is_set_and_fires_without_model(harken):
    harken.configure(model=False)
    harken.start().run_cli("remind", "in 1 second", "water the plants")
    assert "Fri" in harken.run_cli("remind", "friday at noon", "pay rent").stdout
    assert harken.wait_for_notice("water the plants")["open"]
    assert [job["text"] for job in harken.run_cli_json("reminders")] == ["pay rent"]
    assert harken.run_cli_json("status")["worker_pid"] is None
    harken.run_cli("reminders", "--cancel", 2)
    assert harken.run_cli_json("reminders") == []


def test_reminder_due_during_downtime_fires_once_as_late(harken):
    harken.start().run_cli("remind", "in 1 hour", "call back")
    harken.kill()
    harken.execute_sql("UPDATE jobs SET due = due - 7200")
    assert "Late" in harken.start().wait_for_notice("call back", "message")["body"]
    harken.restart()
    assert len(harken.list_notices("message", "call back")) == 1


def test_reply_to_reminder_has_reminder_in_prompt(harken, model):
    harken.start().run_cli("remind", "in 1 second", "feed the cat")
    harken.run_cli("reply", harken.wait_for_notice("feed the cat")["id"], "again in an hour")
    assert "feed the cat" in model.requests[0].prompt


def test_interval_wake_repeats_in_new_threads(harken, model):
    model.queue_responses(call("notify", title="Tick", body="tock"))
    harken.write_skill("ticker", wake={"every": "1s"})
    harken.start().wait_until(lambda: len(harken.list_notices(containing="Tick")) >= 3)
    assert len({notice["thread"] for notice in harken.list_notices()[:3]}) == 3
    assert any("Its last run" in request.prompt and "ended: notified" in request.prompt for request in model.requests)


def test_cron_uses_rule_timezone_or_config_default(harken):
    harken.write_skill("home", wake={"cron": "0 8 * * *"}, say="x")
    harken.write_skill("away", wake={"cron": "0 8 * * *", "timezone": "Asia/Tokyo"}, say="x")
    due = {row["name"]: datetime.fromisoformat(row["next"]) for row in harken.start().run_cli_json("routines")}
    assert due["home"].astimezone(ZoneInfo("Europe/Berlin")).hour == 8
    assert due["away"].astimezone(ZoneInfo("Asia/Tokyo")).hour == 8
    assert harken.find_heartbeat("routine:home")["due"] == due["home"].timestamp()


def test_rrule_of_an_operation_fires_and_is_rescheduled(harken, model):
    rule = "DTSTART:20260105T070000 RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=MO"
    model.queue_responses(call_operation("schedule", when=rule, text="put the paper bin out"), "Done.")
    assert "07:00" in harken.start().ask("Alle zwei Wochen montags um 7: Papiertonne")["receipts"][0]
    due = harken.call("reminders", limit=1)[0]["due"]
    local_due = datetime.fromtimestamp(due, ZoneInfo("Europe/Berlin"))
    assert (local_due.hour, (local_due.date() - date(2026, 1, 5)).days % 14) == (7, 0)
    harken.stop()
    harken.execute_sql("UPDATE jobs SET due = ?", (local_due - timedelta(days=14)).timestamp())
    harken.start().wait_for_notice("put the paper bin out", "message")
    assert harken.call("reminders", limit=1)[0]["due"] == due


def test_snooze_takes_a_duration_or_a_time(harken):
    harken.start().run_cli("remind", "in 1 second", "renew the permit")
    notice_id = harken.wait_for_notice("renew the permit")["id"]
    assert harken.run_cli("snooze", notice_id, "tomorrow", "9.30pm").stdout.endswith(" 21:30.\n")
    assert "'ish'" in harken.run_cli("snooze", notice_id, "friday", "ish", exit_code=1).stderr
    harken.call("reply", id=notice_id, text="Snooze for half an hour")
    assert 1700 < harken.execute_sql("SELECT until FROM holds")[0][0] - time.time() <= 1800
    assert not harken.list_runs()


def test_editing_routine_text_preserves_due_time(harken):
    harken.start().write_skill("hourly", wake={"every": "1h"}, say="before")
    due = harken.call("routines")[0]["next"]
    harken.write_skill("hourly", wake={"every": "1h"}, say="after")
    assert harken.call("routines")[0]["next"] == due
