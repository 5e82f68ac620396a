"""Data expires by observed time, whatever the wall clock says."""

import asyncio
import os
import random
import sqlite3
import time
from contextlib import closing

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.schedule import SECONDS_PER_DAY
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.resident.maintenance import Maintenance
from harken.resident.observed_time import ObservedTime
from harken.store import MIGRATIONS_DIRECTORY, file_index, generated_items, notice_replies, notices, open_store
from harken.store.notice_details import ApprovalTerms, NoticeDetails
from harken.triggers.intake import Intake
from tests.support.clock import FakeClock


@pytest.fixture
def clock(monkeypatch):
    return FakeClock(monkeypatch)


def build_maintenance(home, db):
    return Maintenance(Intake(home, db, HealthMonitor(db, lambda: None), lambda: None, Config()))


@pytest.mark.parametrize("seed", range(5))
async def test_cutoff_never_passes_a_timestamp_younger_than_its_age(db, clock, seed):
    generator = random.Random(seed)
    observed_time = await ObservedTime.start(db)
    writes = []
    for _ in range(60):
        event = generator.choice(["run", "run", "run", "jump", "kill"])
        if event != "run":
            clock.wall += generator.choice([-4000, -40, -1, 1, 40, 4000]) * SECONDS_PER_DAY
        if event == "kill":
            observed_time = await ObservedTime.start(db)
        writes.append((clock.monotonic, clock.wall))
        clock.advance(generator.choice([30, SECONDS_PER_DAY, 9 * SECONDS_PER_DAY]))
        cutoff = await observed_time.get_cutoff(30 * SECONDS_PER_DAY)
        assert all(cutoff <= wall for monotonic, wall in writes if clock.monotonic - monotonic < 30 * SECONDS_PER_DAY)
        await observed_time.prune_readings(30 * SECONDS_PER_DAY)
    clock.advance(31 * SECONDS_PER_DAY)
    assert await observed_time.get_cutoff(30 * SECONDS_PER_DAY) == pytest.approx(
        clock.wall - 30 * SECONDS_PER_DAY, abs=1
    )


async def test_ticks_write_once_an_hour_and_a_stop_keeps_the_rest(db, clock):
    observed_time = await ObservedTime.start(db)
    for _ in range(130):
        clock.advance(30)
        await observed_time.update()
    await observed_time.stop()
    assert await db.fetch_column("SELECT observed FROM clock_readings") == [0, 3600, 3900]


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize(("error_before", "error_after"), [(0, 900 * SECONDS_PER_DAY), (-9000 * SECONDS_PER_DAY, 0)])
async def test_data_survives_a_wrong_clock_and_expires_later(
    db, tmp_path, clock, is_restarted, error_before, error_after
):
    home = Home(tmp_path / "home")
    maintenance = build_maintenance(home, db)
    clock.wall += error_before
    observed_time = await ObservedTime.start(db)
    directories = [home.undo / "4", home.work / "4"]
    for directory in directories:
        directory.mkdir(parents=True)
        os.utime(directory, (clock.wall, clock.wall))
    async with db.write() as tx:
        await generated_items.record_items(tx, "draft")
    clock.wall += error_after - error_before
    if is_restarted:
        observed_time = await ObservedTime.start(db)
    for days, is_retained in ((29, True), (62, False)):
        await observed_time.update()
        clock.advance(days * SECONDS_PER_DAY)
        await maintenance._run_daily_tasks(observed_time)
        assert [directory.exists() for directory in directories] == [is_retained] * 2
        assert bool(await generated_items.filter_generated(db, ["draft"])) == is_retained


async def test_clock_jump_does_not_end_the_grace_of_a_file_watch(db, clock):
    observed_time = await ObservedTime.start(db)
    async with db.write() as tx:
        await file_index.ensure_index(tx, "scans", 0)
        await file_index.retain_indexes(tx, [])
    clock.wall += SECONDS_PER_DAY
    await observed_time.update()
    async with db.write() as tx:
        await file_index.retain_indexes(tx, ["scans"])
    assert await db.fetch_column("SELECT key FROM file_watches") == ["scans"]


async def add_approval(db):
    async with db.write() as tx:
        terms = ApprovalTerms(grant=None, is_persistent=False, risk="sensitive", digest="")
        details = NoticeDetails(approval=terms, expires_at=time.time() + SECONDS_PER_DAY)
        return await notices.add_notice(tx, "approval", "Send?", "", details=details)


async def approve_notice(db, notice):
    async with db.write() as tx:
        await notice_replies.approve_request(tx, await notices.get_notice(tx, notice.id))
    return (await notices.get_notice(db, notice.id)).verdict


async def test_approval_survives_a_clock_that_is_ahead_and_expires_in_observed_time(db, tmp_path, clock):
    maintenance = build_maintenance(Home(tmp_path), db)
    observed_time = await ObservedTime.start(db)
    answered = await add_approval(db)
    ignored = await add_approval(db)
    clock.wall += 50 * SECONDS_PER_DAY
    await maintenance._close_expired_notices(observed_time)
    with pytest.raises(HarkenError, match=f"harken deny {answered.id}"):
        await approve_notice(db, answered)
    clock.wall -= 50 * SECONDS_PER_DAY
    await observed_time.update()
    assert await approve_notice(db, answered) == "once"
    clock.advance(SECONDS_PER_DAY + 30)
    await maintenance._close_expired_notices(observed_time)
    assert (await notices.get_notice(db, ignored.id)).verdict == "expired"


async def test_approval_created_on_a_clock_that_is_behind_can_be_given(db, tmp_path, clock):
    await ObservedTime.start(db)
    clock.wall -= 9000 * SECONDS_PER_DAY
    observed_time = await ObservedTime.start(db)
    notice = await add_approval(db)
    clock.wall += 9000 * SECONDS_PER_DAY
    await build_maintenance(Home(tmp_path), db)._close_expired_notices(observed_time)
    assert await approve_notice(db, notice) == "once"


def create_released_store(path):
    with closing(sqlite3.connect(path)) as connection:
        scripts = [script.read_text() for script in sorted(MIGRATIONS_DIRECTORY.glob("*.sql"))[:11]]
        connection.executescript("\n".join([*scripts, "PRAGMA user_version = 11;"]))
        connection.executescript(
            "INSERT INTO threads (title, mark, created) VALUES ('a', NULL, 0), ('b', 'local only: a file', 0)"
        )


async def test_files_in_work_directories_of_format_11_are_copied_once(tmp_path):
    home = Home(tmp_path).create()
    await asyncio.to_thread(create_released_store, home.store)
    for name in ("1/notes/eulogy.md", "1/results/3.0.txt", "1/sent-abcd1234/scan.pdf", "2/health.md"):
        (home.work / name).parent.mkdir(parents=True, exist_ok=True)
        (home.work / name).write_text(name)
    async with open_store(home) as db:
        for _ in range(2):
            await build_maintenance(home, db)._run_daily_tasks(await ObservedTime.start(db))
        assert await db.fetch_column("SELECT title FROM notices") == [
            "Copied 2 files from work folders to a permanent folder"
        ]
    assert {str(path.relative_to(home.files)): path.read_text() for path in home.files.rglob("*.*")} == {
        "thread-1/notes/eulogy.md": "1/notes/eulogy.md",
        "local-only/thread-2/health.md": "2/health.md",
    }
