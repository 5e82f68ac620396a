"""Undoing the effects of a run, and the file operations that undo relies on."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harken.operations import atomic_io
from harken.store.step_types import ResultStep
from tests.support.dovecot import build_mail
from tests.support.model import call, call_operation
from tests.support.steps import list_stored_steps


def undo_run(environment, run, exit_code=0):
    return [
        (row["state"], row["why"]) for row in environment.harken.run_cli_json("undo", run["id"], exit_code=exit_code)
    ]


def read_tree(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_call_was_rejected(environment, run, path):
    """Assert that the first call of `run` failed with a HarkenError that names `path`."""
    result = list_stored_steps(environment.harken, run["id"], ResultStep)[0]
    assert result.status == "failed"
    assert result.failure in ("arguments", "operation")
    assert f"{path} " in result.text


@pytest.fixture
def writable_root(environment):
    directory = environment.harken.documents / "Harken"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return directory


def test_undo_reverses_file_reminder_and_memory_effects_once(environment, writable_root):
    (writable_root / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo \xe9\r\n")
    (writable_root / "a.txt").chmod(0o640)
    environment.write_file("Documents/Harken/old/b.txt")
    reminder = environment.harken.run_cli_json("remind", "in 2 days", "kept")
    initial_snapshot = read_tree(writable_root)
    run = environment.run_request(
        call_operation("edit_file", path=f"{writable_root}/a.txt", old="one\ntwo", new="1\n2"),
        call_operation("move_file", path=f"{writable_root}/a.txt", to=f"{writable_root}/new/"),
        call_operation("write_file", path=f"{writable_root}/a.txt", content="another"),
        call_operation("trash_file", path=f"{writable_root}/old"),
        call("schedule", when="in 1 hour", text="new"),
        call_operation("cancel_reminder", id=reminder["id"]),
        call("remember", text="The owner keeps bees."),
    )
    assert read_tree(writable_root) == {"new/a.txt": b"\xef\xbb\xbf1\r\n2 \xe9\r\n", "a.txt": b"another"}
    assert {row["state"] for row in environment.harken.run_cli_json("undo", run["id"], "--dry-run")} == {"undoable"}
    assert undo_run(environment, run) == [("undone", "")] * 7
    assert read_tree(writable_root) == initial_snapshot
    assert (writable_root / "a.txt").stat().st_mode & 0o777 == 0o640
    assert [job["text"] for job in environment.harken.run_cli_json("reminders")] == ["kept"]
    assert "bees" not in str(environment.harken.run_cli_json("memory", "list"))
    assert undo_run(environment, run) == [("already undone", "")] * 7


def test_undo_preserves_later_changes_and_lists_irreversible_effects(environment, writable_root):
    (writable_root / "a").write_text("first")
    (writable_root / "b").write_text("trashed")
    run = environment.run_request(
        call_operation("write_file", path=f"{writable_root}/a", content="second"),
        call_operation("trash_file", path=f"{writable_root}/b"),
        call_operation("send_mail", to="anna@example.com", subject="Hi", body="Hello"),
    )
    run, _ = environment.answer_approvals(run, "approve")
    (writable_root / "a").write_text("the owner's own")
    (writable_root / "b").write_text("a new file")
    send_outcome, trash_outcome, write_outcome = undo_run(environment, run, exit_code=1)
    send_state, send_reason = send_outcome
    assert send_state == "kept"
    assert send_reason
    assert read_tree(writable_root) == {"a": b"the owner's own", "b": b"a new file"}
    assert [Path(reason.rstrip(".").split()[-1]).read_text() for _, reason in (write_outcome, trash_outcome)] == [
        "first",
        "trashed",
    ]


def test_undo_restores_mail_flags_folder_and_drafts(environment):
    environment.harken.write_skill("sorter", wake={"mail": "all"})
    environment.model.queue_responses(
        call_operation("flag_mail", flag="read"),
        call_operation("flag_mail", flag="flagged"),
        call_operation("save_draft", to="anna@example.com", subject="Re: Lunch", body="Yes"),
        call_operation("move_mail", to="archive"),
    )
    initial_snapshot = environment.snapshot_mailbox()
    run, _ = environment.answer_approvals(
        environment.trigger_run(lambda: environment.dovecot.deliver(build_mail("Lunch"))), "approve"
    )
    assert environment.snapshot_mailbox()["Archive"] == [("Lunch", ["\\Flagged", "\\Seen"])]
    assert len(environment.snapshot_mailbox()["Drafts"]) == 1
    assert undo_run(environment, run) == [("undone", "")] * 4
    assert environment.snapshot_mailbox() == {**initial_snapshot, "INBOX": [("Lunch", [])]}
    environment.model.queue_responses()
    later_run = environment.trigger_run(lambda: environment.dovecot.deliver(build_mail("Later")))
    assert "Later" in later_run["title"]  # The restored mail caused no wake.


def test_move_never_overwrites_and_trash_does_not_follow_symlink(environment, writable_root):
    target = environment.write_file("elsewhere/precious.txt")
    (writable_root / "link").symlink_to(target)
    (writable_root / "a").write_text("a")
    (writable_root / "b").write_text("b")
    run = environment.run_request(
        call_operation("move_file", path=f"{writable_root}/a", to=f"{writable_root}/b"),
        call_operation("trash_file", path=f"{writable_root}/link"),
    )
    assert_call_was_rejected(environment, run, "~/Documents/Harken/b")
    assert read_tree(writable_root) == {"a": b"a", "b": b"b"}
    assert target.exists()
    assert not os.path.lexists(writable_root / "link")


def test_generated_writes_and_their_undo_cause_no_wake(environment, writable_root):
    environment.harken.write_skill("watcher", wake={"files": "~/Documents/Harken/**/*.md"}, say="Saw {name}")
    environment.harken.wait_for_heartbeat("files")
    run = environment.run_request(
        call_operation("write_file", path=f"{writable_root}/a.md", content="1"),
        call_operation("write_file", path=f"{writable_root}/a.md", content="22"),
        call_operation("move_file", path=f"{writable_root}/a.md", to=f"{writable_root}/deep/b.md"),
    )
    (writable_root / "first.md").write_text("x")
    environment.harken.wait_for_notice("Saw first.md")
    undo_run(environment, run)
    (writable_root / "second.md").write_text("x")
    environment.harken.wait_for_notice("Saw second.md")
    assert len(environment.harken.list_notices(containing="Saw ")) == 2


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a second file system")
def test_directory_moves_completely_across_file_systems(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/c").write_text("c")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_file_system:
        destination = Path(other_file_system).resolve() / "x/a"
        atomic_io.move_path(tmp_path / "a", destination)
        assert read_tree(destination.parent) == {"a/b/c": b"c"}
        assert not (tmp_path / "a").exists()


def test_failed_cross_device_copy_leaves_no_staged_files(tmp_path, monkeypatch):
    def raise_cross_device_error(*_, **__):
        raise OSError(errno.EXDEV, "another disk")

    (tmp_path / "a").mkdir()
    os.mkfifo(tmp_path / "a/pipe")
    monkeypatch.setattr(os, "rename", raise_cross_device_error)
    with pytest.raises(OSError, match="named pipe"):
        atomic_io.move_path(tmp_path / "a", tmp_path / "b")
    assert os.listdir(tmp_path) == ["a"]


def test_move_interrupted_after_copy_has_unknown_outcome(environment, writable_root):
    harken = environment.harken
    (writable_root / "a").write_text("a")
    run = environment.run_request(call_operation("move_file", path=f"{writable_root}/a", to=f"{writable_root}/b"))
    harken.stop()
    (writable_root / "a").write_text("a")
    harken.execute_sql("DELETE FROM steps WHERE id > (SELECT max(id) FROM steps WHERE kind = 'intent')")
    harken.execute_sql("UPDATE runs SET state = 'running' WHERE id = ?", run["id"])
    harken.start()
    assert environment.list_results(environment.wait_for_run(run["id"]))[0].startswith("unknown")
    assert harken.list_notices("question", "Move")


def test_read_only_file_is_not_replaced(environment, writable_root):
    (writable_root / "signed.txt").write_text("final")
    (writable_root / "signed.txt").chmod(0o444)
    write_call = call_operation("write_file", path=f"{writable_root}/signed.txt", content="other")
    assert_call_was_rejected(environment, environment.run_request(write_call), "~/Documents/Harken/signed.txt")
    assert read_tree(writable_root) == {"signed.txt": b"final"}
    (writable_root / "signed.txt").chmod(0o644)
    environment.run_request(write_call)
    assert read_tree(writable_root) == {"signed.txt": b"other"}


def test_scratch_files_have_no_backup_and_do_not_count_as_changes(environment, writable_root):
    scratch_writes = [call_operation("write_file", path="tmp/scratch", content=str(number)) for number in range(26)]
    run = environment.run_request(
        scratch_writes,
        call_operation("trash_file", path="tmp/scratch"),
        call_operation("write_file", path=f"{writable_root}/a", content="result"),
    )
    assert read_tree(writable_root) == {"a": b"result"}
    assert not (environment.harken.home.undo / str(run["id"])).exists()
    assert undo_run(environment, run) == [("undone", "")]


def test_directory_is_not_moved_into_itself(environment, writable_root):
    (writable_root / "a").mkdir()
    run = environment.run_request(call_operation("move_file", path=f"{writable_root}/a", to=f"{writable_root}/a/b/c"))
    assert_call_was_rejected(environment, run, "~/Documents/Harken/a")
    assert not os.listdir(writable_root / "a")
