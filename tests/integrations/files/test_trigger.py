"""The file trigger: debouncing, change detection and recovery."""

import errno
import os
import re
import shutil
import time

import pytest

from harken.integrations.files import file_digests
from harken.integrations.files.file_state import read_file_states
from harken.integrations.files.trigger import BATCH_SIZE, DEBOUNCE_SECONDS
from harken.parts.part import Signal
from harken.store import file_index
from harken.triggers import filesystem_events
from tests.support.notices import wait_for_recovery


@pytest.fixture
def list_reported_names(harken):
    """Return a function that lists the file names reported by a `say` routine on ~/Documents/**/*.txt.

    It first writes a sentinel file and waits for its notice, so that all earlier changes have been processed.
    """
    harken.write_skill("seen", wake={"files": "~/Documents/**/*.txt"}, say="Saw {name}")

    def list_names():
        sentinel_name = f"last-{time.time_ns()}.txt"
        time.sleep(DEBOUNCE_SECONDS)
        (harken.documents / sentinel_name).write_text("x")
        harken.wait_for_notice(sentinel_name)
        return [
            notice["title"].removeprefix("Saw ")
            for notice in harken.list_notices("message")
            if "last-" not in notice["title"]
        ]

    return list_names


def test_only_new_matching_files_wake_and_no_worker_starts(harken, list_reported_names, model):
    (harken.documents / "old.txt").write_text("was here")
    harken.start().wait_for_heartbeat("files:")
    (harken.documents / "deep/er").mkdir(parents=True)
    for name in ("deep/er/NEW.TXT", "other.md", ".hidden.txt", "~$lock.txt"):
        (harken.documents / name).write_text("x")
    (harken.documents / "old.txt").read_text()
    (harken.documents / "old.txt").chmod(0o600)
    assert list_reported_names() == ["NEW.TXT"]
    assert harken.call("status")["worker_pid"] is None
    assert not model.requests


def test_slow_write_causes_one_wake(harken, list_reported_names):
    harken.start()
    with (harken.documents / "slow.txt").open("w") as file:
        for delay_seconds in (0.1, 0.1, 3 * DEBOUNCE_SECONDS):
            print("more", file=file, flush=True)
            time.sleep(delay_seconds)
        print("end", file=file)
    assert list_reported_names() == ["slow.txt"]


def test_atomic_save_and_move_each_cause_one_wake(harken, list_reported_names):
    note = harken.documents / "note.txt"
    note.write_text("first")
    (harken.user_directory / "moved.txt").write_text("x")
    harken.start().wait_for_heartbeat("files:")
    note.with_name("note.txt.tmp").write_text("second")
    note.with_name("note.txt.tmp").replace(note)
    shutil.move(harken.user_directory / "moved.txt", harken.documents)
    assert sorted(list_reported_names()) == ["moved.txt", "note.txt"]


def test_changes_during_downtime_are_detected_once(harken, list_reported_names):
    for name in ("same.txt", "edited.txt"):
        (harken.documents / name).write_text("x")
    harken.start().wait_for_heartbeat("files:")
    harken.kill()
    (harken.documents / "edited.txt").write_text("changed")
    (harken.documents / "new.txt").write_text("x")
    harken.start().wait_for_notice("new.txt")
    harken.restart()
    assert sorted(list_reported_names()) == ["edited.txt", "new.txt"]


def test_change_detection_compares_content(harken, list_reported_names):
    paths = {name: harken.documents / f"{name}.txt" for name in ("swapped", "resaved", "touched", "marker", "legacy")}
    for name, path in paths.items():
        path.write_text("" if name == "marker" else "balance 120")
    harken.start().wait_for_heartbeat("files:")
    harken.stop()
    released_version = file_index.format_version(paths["legacy"].stat())
    harken.execute_sql("UPDATE files SET version = ? WHERE path = ?", released_version, bytes(paths["legacy"]))
    status = paths["swapped"].stat()
    paths["swapped"].write_text("balance 210")
    os.utime(paths["swapped"], ns=(status.st_atime_ns, status.st_mtime_ns))
    paths["resaved"].write_text("balance 120")
    paths["touched"].touch()
    paths["marker"].touch()
    harken.start()
    assert sorted(list_reported_names()) == ["marker.txt", "swapped.txt"]
    paths["legacy"].write_text("balance 120")
    assert sorted(list_reported_names()) == ["marker.txt", "swapped.txt"]


def test_baseline_digests_stop_at_the_byte_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(file_digests, "MAX_BASELINE_BYTES", 25)
    paths = [tmp_path / name for name in "abc"]
    for path in paths:
        path.write_bytes(b"0123456789")
    entries = file_digests.BaselineReader().read_entries(read_file_states(map(str, paths)))
    assert [bool(entry.digest) for entry in entries.values()] == [True, True, False]
    assert all(file_index.FileEntry.load(entry.dump()) == entry for entry in entries.values())


def test_index_tracks_added_renamed_and_removed_directories(harken, tmp_path):
    harken.write_skill("deep", wake={"files": "~/Documents/**/*.txt"}, say="{path}")
    harken.start().wait_for_heartbeat("files")
    documents = harken.documents
    names = [f"b/{number}.txt" for number in range(BATCH_SIZE + 5)]

    def list_indexed_paths():
        return {
            os.path.relpath(os.fsdecode(path), documents) for (path,) in harken.execute_sql("SELECT path FROM files")
        }

    for name in [*names, ".hidden/1.txt", "node_modules/1.txt"]:
        (tmp_path / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a" / name).touch()
    (documents / "a0.txt").touch()
    (tmp_path / "a").rename(documents / "a")
    harken.wait_until(lambda: list_indexed_paths() == {"a0.txt", *(f"a/{name}" for name in names)})
    (documents / "a").rename(documents / "c")
    harken.wait_until(lambda: list_indexed_paths() == {"a0.txt", *(f"c/{name}" for name in names)})
    harken.stop()
    (documents / "c/b/7.txt").unlink()
    harken.start().wait_until(lambda: len(list_indexed_paths()) == len(names))
    (documents / "c").rename(tmp_path / "away")
    harken.wait_until(lambda: list_indexed_paths() == {"a0.txt"})
    assert len(harken.list_notices("message", ".txt")) == 2 * len(names) + 1


def test_overlapping_globs_of_one_routine_cause_one_wake(harken):
    harken.write_skill("twice", wake=[{"files": "~/Documents/*.txt"}, {"files": "~/Documents/"}], say="Saw {path}")
    harken.start()
    (harken.documents / "a.txt").write_text("x")
    harken.wait_for_notice("a.txt")
    (harken.documents / "b.md").write_text("x")
    harken.wait_for_notice("b.md")
    assert len(harken.list_notices()) == 2


def test_special_characters_in_file_names_are_not_interpreted(harken, list_reported_names):
    harken.start()
    for name in (b"{path}\x1b[2J.txt", b"caf\xe9.txt"):
        with open(os.fsencode(harken.documents) + b"/" + name, "w") as file:
            file.write("x")
    assert sorted(list_reported_names()) == ["caf?.txt", "{path}\x1b[2J.txt"]
    assert "\x1b" not in harken.run_cli("inbox").stdout


def test_removed_root_causes_one_failure_notice_and_one_recovery_notice(harken, list_reported_names):
    harken.start().wait_for_heartbeat("files:")
    shutil.rmtree(harken.documents)
    failure = harken.wait_for_notice(kind="health")
    assert str(harken.documents) in failure["body"] and re.search(r"\bseen\b", failure["body"])  # The routine's name.
    harken.run_cli("status", exit_code=1)
    harken.documents.mkdir()
    (harken.documents / "back.txt").write_text("x")
    assert wait_for_recovery(harken, "files:")["data"]["ends"] == [failure["id"]]
    assert list_reported_names() == ["back.txt"]
    assert [notice["open"] for notice in harken.list_notices("health")] == [False, False]


async def test_directory_is_polled_at_inotify_watch_limit(tmp_path, monkeypatch):
    def raise_watch_limit_error(*_, **__):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(filesystem_events.Observer, "schedule", raise_watch_limit_error)
    async with filesystem_events.DirectoryWatcher(tmp_path, Signal(), recursive=True) as watcher:
        watcher.pop_changed_paths()
        await watcher.wait()
        assert watcher.pop_changed_paths() is None
        assert "watch limit" in watcher.polling_reason


def test_path_that_becomes_directory_is_watched_as_directory(harken):
    harken.start().write_skill("inbox", wake={"files": "~/Inbox"}, say="Saw {name}")
    (harken.user_directory / "Inbox").mkdir()
    (harken.user_directory / "Inbox/a").write_text("x")
    harken.wait_for_notice("Saw a")


def test_empty_download_placeholder_causes_no_wake(harken, list_reported_names):
    harken.start()
    for name, content in (("report.Xy12.txt.part", "content"), ("report.txt", "")):
        (harken.documents / name).write_text(content)
    assert list_reported_names() == []
    (harken.documents / "report.Xy12.txt.part").replace(harken.documents / "report.txt")
    assert list_reported_names() == ["report.txt"]
