"""`harken wake` while the daemon is down."""

import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harken.common.home import Home
from harken.common.schedule import SECONDS_PER_DAY, Schedule
from harken.rpc import wake_spool
from harken.rpc.wake_spool import SpooledCall, SpoolFullError
from harken.store import jobs
from harken.triggers import webhook
from tests.support.daemon import COMMAND


def list_message_bodies(harken):
    return [notice["body"] for notice in harken.list_notices("message")]


def test_calls_are_delivered_in_order_and_once(harken):
    harken.write_skill("door", wake={"webhook": "door"}, say="Door: {text}")
    for text in ("opened", "geöffnet", "opened"):
        assert "kept" in harken.run_cli("wake", "door", text).stdout
    assert len(wake_spool.list_call_files(harken.home)) == 3
    harken.run_cli("wake", "dor")
    (harken.home.wake_spool / "000000000009-torn.json").write_text('{"key"')
    spool_copy = shutil.copytree(harken.home.wake_spool, harken.directory / "spool")

    bodies = list_message_bodies(harken.start())

    assert bodies[:3] == ["Door: opened", "Door: geöffnet", "Door: opened"]
    assert "'dor'" in bodies[3] and "1 call" in bodies[3]
    assert "torn.json" in bodies[3]
    assert wake_spool.list_call_files(harken.home) == []
    harken.kill()
    shutil.copytree(spool_copy, harken.home.wake_spool, dirs_exist_ok=True)  # A kill between commit and unlink.
    assert list_message_bodies(harken.start()) == bodies


def test_call_that_was_stored_but_not_answered_is_not_repeated(harken):
    harken.start().run_cli("remind", "in 1 hour", "No export", "--unless-webhook", "export")
    harken.call("wake", name="export", key="k1")
    harken.kill()
    wake_spool.append_call(harken.home, SpooledCall("k1", "export", "", time.time()))
    assert list_message_bodies(harken.start()) == []


def test_calls_that_race_with_the_start_are_all_delivered(harken):
    harken.write_skill("door", wake={"webhook": "door"}, say="{text}")
    harken.spawn()
    commands = [subprocess.Popen([COMMAND, "wake", "door", str(number)], env=harken.env) for number in range(8)]
    assert [command.wait(60) for command in commands] == [0] * 8
    harken.wait_until(lambda: harken.home.socket.exists() and not wake_spool.list_call_files(harken.home))
    assert sorted(list_message_bodies(harken)) == list("01234567")


def test_call_meets_an_expectation_whose_deadline_has_passed_since(harken):
    harken.start()
    for name in ("sync", "dump"):
        harken.run_cli("remind", "in 1 hour", f"No {name}", "--unless-webhook", name)
    harken.stop()
    harken.run_cli("wake", "sync")
    harken.execute_sql("UPDATE jobs SET due = ?1, schedule = json_set(schedule, '$.start', ?1)", time.time())
    harken.start().wait_for_notice("No dump")
    assert len(list_message_bodies(harken)) == 1


@pytest.mark.parametrize(
    ("call_days", "expected_due_day", "expected_met", "expected_late_count"),
    [
        ([-3], -1.5, False, 0),  # The later days are still reported as missed.
        ([-3, -2.9, -2, -1], 0.5, False, 0),
        ([-3, -2, -1, -0.1], 0.5, True, 0),
        ([-3, -1], 0.5, False, 1),
    ],
)
async def test_each_call_meets_only_its_own_period(db, call_days, expected_due_day, expected_met, expected_late_count):
    now = round(time.time())
    schedule = Schedule("UTC", now - 2.5 * SECONDS_PER_DAY, SECONDS_PER_DAY, None)
    async with db.write() as tx:
        job = await jobs.add_job(tx, "daily", schedule, event_filter=jobs.EventFilter(webhook="dump"))
        await jobs.reschedule_job(tx, job.id, schedule, schedule.start)
        missed_deadlines = [
            await webhook._meet_expectation(tx, job.id, now + day * SECONDS_PER_DAY) for day in call_days
        ]
    job = await jobs.find_job(db, "daily")
    assert (job.due_at, job.is_met) == (now + expected_due_day * SECONDS_PER_DAY, expected_met)
    assert len(list(filter(None, missed_deadlines))) == expected_late_count


def test_concurrent_writers_respect_the_count_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(wake_spool, "MAX_CALL_COUNT", 12)
    home = Home(tmp_path).create()
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(wake_spool.append_call, home, SpooledCall(f"k{n}", "a", "", 1.0)) for n in range(20)]
    assert sum(isinstance(future.exception(), SpoolFullError) for future in futures) == 8
    assert [int(path.name[:12]) for path in wake_spool.list_call_files(home)] == list(range(1, 13))


def test_exit_code_is_3_if_the_call_is_not_kept(harken):
    harken.home.wake_spool.mkdir()
    (harken.home.wake_spool / "000000000001-large.json").write_text(json.dumps("x" * wake_spool.MAX_TOTAL_BYTES))
    stderr = harken.run_cli("wake", "door", exit_code=3).stderr
    assert "1,000" in stderr and "16 MiB" in stderr
    harken.env["HARKEN_HOME"] = str(harken.directory / "mistyped")
    assert harken.env["HARKEN_HOME"] in harken.run_cli("wake", "door", exit_code=3).stderr
    assert not (harken.directory / "mistyped").exists()
