import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import pytest

from tests.support.model import call
from tests.support.notices import assert_reported_once, wait_for_recovery


def corrupt_table(path, table):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (page,) = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table]).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.usefixtures("real_processes")
def test_write_failure_is_reported_and_loses_no_event(harken):
    harken.write_skill("seen", wake={"files": "~/Documents/*"}, say="Saw {name}")
    resident = harken.start().get_resident_process()
    harken.wait_for_heartbeat("files:")
    resident.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    (harken.documents / "a").write_text("x")
    assert "space" in harken.wait_for_heartbeat("store", "failed")["fix"]
    assert str(harken.home.store) in harken.run_cli("remind", "in 1 hour", "x", exit_code=1).stderr
    harken.run_cli("status", exit_code=1)
    resident.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    harken.wait_for_notice("Saw a")
    wait_for_recovery(harken, "store")
    assert_reported_once(harken, "store")
    assert [notice["title"] for notice in harken.list_notices() if notice["kind"] != "health"] == ["Saw a"]


@pytest.fixture
def small_disk(harken):
    """Mount the home, with two routines, on a 16 MiB file system. Yield a function that fills it."""
    harken.write_skill("job", wake={"webhook": "go"})
    harken.write_skill("seen", wake={"files": "~/Documents/*"}, say="Saw {name}")
    root = harken.home.root
    content = shutil.copytree(root, harken.directory / "content")
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", root]
    if sys.platform != "linux" or subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs")

    def fill_disk():
        with suppress(OSError), (root / "filler").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        return root / "filler"

    try:
        shutil.copytree(content, root, dirs_exist_ok=True)
        yield fill_disk
        harken.stop()
    finally:
        subprocess.run(["umount", "--lazy", root], check=True)


def test_full_disk_during_a_run_loses_and_repeats_nothing(harken, model, small_disk):
    fillers = []

    def fill_then_call(request):
        if not fillers:
            fillers.append(small_disk())
        return call("notify", title="Second", body="x" * 20_000)

    model.queue_responses(call("notify", title="First", body="x"), fill_then_call)
    harken.start().run_cli("wake", "go")
    assert "disk is full" in harken.wait_for_heartbeat("store", "failed")["detail"]
    (harken.documents / "a").write_text("x")
    harken.run_cli("status", exit_code=1)
    fillers[0].unlink()
    for title in ("Saw a", "Second"):
        harken.wait_for_notice(title)
    wait_for_recovery(harken, "store")
    assert [(run["state"], run["answer"]) for run in harken.wait_for_runs()] == [("done", "Done.")]
    titles = sorted(notice["title"] for notice in harken.list_notices() if notice["kind"] != "health")
    assert titles == ["First", "Saw a", "Second"]
    assert_reported_once(harken, "store")
    assert harken.execute_sql("PRAGMA integrity_check") == [("ok",)]


def test_start_on_a_full_disk_fails_without_data_loss(harken, small_disk):
    harken.start().run_cli("remind", "in 1 hour", "kept")
    harken.stop()
    filler = small_disk()
    assert "space" in harken.run_cli("run", exit_code=1).stderr
    filler.unlink()
    assert [job["text"] for job in harken.start().run_cli_json("reminders")] == ["kept"]


def test_corrupt_store_is_reported_and_never_written(harken):
    harken.start().stop()
    corrupt_table(harken.home.store, "mail_seen")
    assert "harken restore" in harken.start().wait_for_heartbeat("store", "failed")["fix"]
    wal_size = harken.home.store.with_name("harken.db-wal").stat().st_size
    assert str(harken.home.store) in harken.run_cli("ask", "hi", exit_code=1).stderr
    assert harken.home.store.with_name("harken.db-wal").stat().st_size == wal_size
    assert str(harken.home.store) in harken.log and "harken restore" in harken.log


def test_invalid_store_file_aborts_start_and_is_not_modified(harken):
    harken.home.store.write_bytes(b"not a database" * 100)
    stderr = harken.run_cli("run", exit_code=78).stderr
    assert str(harken.home.store) in stderr and "harken restore" in stderr
    assert harken.home.store.read_bytes() == b"not a database" * 100


def test_corrupt_memory_defers_runs_but_not_reminders(harken):
    harken.home.memory.write_bytes(b"not a database" * 100)
    harken.write_skill("reader", wake={"webhook": "go"})
    harken.start().run_cli("wake", "go")
    body = harken.wait_for_notice(kind="health")["body"]
    assert "memory.db" in body and "harken restore" in body
    harken.run_cli("remind", "in 1 second", "still works")
    harken.wait_for_notice("still works")
    assert [run["state"] for run in harken.list_runs()] == ["queued"]
    assert len(harken.list_notices("health")) == 1


def test_external_write_lock_delays_a_run_without_aborting_it(harken, model):
    locked = threading.Event()

    def hold_write_lock():
        with closing(sqlite3.connect(harken.home.store, timeout=30)) as db:
            db.execute("BEGIN IMMEDIATE")
            locked.set()
            time.sleep(5)

    def lock_then_call(request):
        threading.Thread(target=hold_write_lock).start()
        locked.wait()
        assert harken.call("status", timeout=4)["state"] == "ok"
        return call("notify", title="Through", body="x")

    model.queue_responses(lock_then_call)
    assert harken.start().ask("go")["state"] == "done"
    assert [notice["title"] for notice in harken.list_notices()] == ["Through"]


def test_retention_deletes_old_steps_and_work_directories_but_keeps_notices_and_waiting_runs(harken, model):
    harken.start()
    for reply in ("quiet", call("notify", title="Kept", body="x"), call("ask_human", question="Still open?")):
        model.queue_responses(reply)
        directory = harken.home.work / str(harken.ask("go")["thread"])
        directory.mkdir(parents=True)
        os.utime(directory, (0, 0))
    harken.stop()
    harken.execute_sql("UPDATE runs SET changed = 0")
    harken.execute_sql("UPDATE wakes SET created = 0")
    harken.execute_sql("DELETE FROM clock_readings")
    harken.execute_sql("INSERT INTO clock_readings (observed, wall) VALUES (0, ?1 - 1e7), (1e7, ?1)", time.time())
    harken.start().wait_until(lambda: [directory.name for directory in harken.home.work.iterdir()] == ["3"])
    assert harken.execute_sql("SELECT DISTINCT run FROM steps") == [(3,)]
    assert [run["id"] for run in harken.list_runs()] == [2, 3]
    assert harken.run_cli("reply", harken.wait_for_notice("Kept")["id"], "What was this?", "--no-wait")
    harken.wait_until(lambda: "Kept" in model.requests[-1].prompt)
