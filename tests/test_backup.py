import io
import json
import sqlite3
import subprocess
import sys
import tarfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from harken import backup
from harken.common.home import Home
from harken.store import notices, outbox
from harken.store.restore import reconcile_restored_store

MANIFEST = {backup.MANIFEST_NAME: json.dumps({"format": 1, "made": 1e9}).encode()}
CRASH_AFTER_WRITE_SCRIPT = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("UPDATE runs SET outcome = 'late'")
os._exit(0)
"""


def list_member_names(archive):
    with tarfile.open(archive) as tar:
        return set(tar.getnames())


def write_archive(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type = tarfile.SYMTYPE
                member.linkname = str(content)
                content = b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def test_live_backup_is_restored_paused_and_repeats_no_run(harken, model):
    release = threading.Event()

    def respond_after_release(_request):
        release.wait(60)
        return "Done."

    model.script = respond_after_release
    harken.write_skill("letters")
    harken.start()
    harken.run_cli("memory", "add", "The boat is blue.")
    request_thread = threading.Thread(target=harken.ask, args=("Send the letter.",))
    request_thread.start()
    harken.wait_until(lambda: model.requests)

    harken.run_cli("backup")

    (archive,) = backup.get_backup_directory(harken.home).iterdir()
    assert archive.stat().st_mode & 0o777 == 0o600
    release.set()
    request_thread.join()
    harken.ask("A later run.")
    harken.write_skill("later")
    assert "harken service stop" in harken.run_cli("restore", archive, "--yes", exit_code=1).stderr
    harken.stop()
    subprocess.run([sys.executable, "-c", CRASH_AFTER_WRITE_SCRIPT, harken.home.store], check=True)
    assert harken.home.store.with_name("harken.db-wal").stat().st_size
    assert "--yes" in harken.run_cli("restore", archive, exit_code=1).stderr

    assert "harken resume" in harken.run_cli("restore", archive, "--yes").stdout

    (previous_state_directory,) = backup.get_backup_directory(harken.home).glob("before-restore-*")
    assert (
        harken.execute_sql("SELECT state, outcome FROM runs", database=Home(previous_state_directory).store)
        == [("done", "late")] * 2
    )
    assert (previous_state_directory / "skills/later").exists()
    assert [skill.name for skill in harken.home.skills.iterdir()] == ["letters"]
    request_count = len(model.requests)
    harken.start()
    assert harken.call("status")["paused"]
    assert "1 unfinished run" in harken.wait_for_notice("Restored")["body"]
    assert "boat" in harken.run_cli("memory", "list").stdout
    harken.ask("Something new.")
    assert [(run["id"], run["state"]) for run in harken.list_runs()] == [(1, "cancelled"), (3, "queued")]
    assert len(model.requests) == request_count


def test_static_notices_after_the_backup_are_retained_and_not_repeated(harken):
    harken.write_skill("arrivals", wake={"files": "~/Documents/*.txt"}, say="New: {name}")
    harken.start().wait_for_heartbeat("files")
    harken.run_cli("remind", "in 2 hours", "stretch")
    harken.stop()
    harken.execute_sql("UPDATE jobs SET due = 1e9, schedule = json_set(schedule, '$.start', 1e9)")
    harken.run_cli("backup", harken.directory / "before.tar.gz")
    (harken.documents / "told.txt").write_text("x")
    delivered_notices = [harken.start().wait_for_notice("told.txt"), harken.wait_for_notice("stretch")]
    harken.stop()
    (harken.documents / "untold.txt").write_text("x")

    harken.run_cli("restore", harken.directory / "before.tar.gz", "--yes")

    harken.start().wait_for_notice("untold.txt")
    harken.wait_until(lambda: not harken.call("reminders", limit=10))
    assert (
        harken.list_notices("message", "New: told.txt") + harken.list_notices("message", "stretch") == delivered_notices
    )
    assert "second time" not in harken.wait_for_notice("Restored")["body"]


def test_damaged_store_is_not_backed_up_but_can_be_replaced(harken):
    harken.start()
    harken.run_cli("remind", "in 2 hours", "stretch")
    harken.stop()
    harken.run_cli("backup", harken.directory / "good.tar.gz")
    harken.home.store.write_bytes(harken.home.store.read_bytes()[:4096] + b"\xff" * 50_000)
    assert "damaged" in harken.run_cli("backup", harken.directory / "bad.tar.gz", exit_code=1).stderr
    assert not list(harken.directory.glob("*bad*"))

    harken.run_cli("restore", harken.directory / "good.tar.gz", "--yes")

    assert harken.execute_sql("SELECT text FROM jobs") == [("stretch",)]
    ((notice_id, body),) = harken.execute_sql("SELECT id, body FROM notices WHERE title LIKE 'Restored%'")
    assert notice_id > 100_000
    assert "second time" in body


async def test_restore_clears_the_outbox(db, tmp_path):
    async with db.write() as tx:
        await outbox.register_surface(tx, "ntfy", "address", 0)
        await notices.add_notice(tx, "message", "Queued", "")
        await outbox.refresh_outbox(tx, "ntfy", 0)
        await notices.add_notice(tx, "message", "Not yet seen", "")
        restore_notice = await reconcile_restored_store(tx, tmp_path / "gone.db", 1e9, "then")
        await outbox.refresh_outbox(tx, "ntfy", 0)
        assert (await outbox.claim_batch(tx, "ntfy", combine=True)).notices == [restore_notice]


def test_secrets_are_opt_in_and_unsafe_symlinks_are_skipped(harken):
    harken.run_cli("secret", "set", "model", "--file", stdin="hunter2")
    (harken.documents / "run.sh").touch(0o755)
    (harken.documents / "circle").symlink_to(harken.documents)
    (harken.home.skills / "linked").symlink_to(harken.documents)
    (harken.home.skills / "keys").symlink_to(harken.home.secrets)
    default_archive = harken.directory / "plain.tar.gz"
    archive_with_secrets = harken.directory / "whole.tar.gz"

    warnings = harken.run_cli("backup", default_archive).stderr.splitlines()
    assert len(warnings) == 2
    for skipped_path in ("skills/keys", "skills/linked/circle"):
        assert any(skipped_path in warning for warning in warnings)
    harken.run_cli("backup", archive_with_secrets, "--secrets")

    assert list_member_names(default_archive) == {backup.MANIFEST_NAME, "config.toml", "skills/linked/run.sh"}
    assert "--yes" in harken.run_cli("backup", default_archive, exit_code=1).stderr
    assert "backups/" in harken.run_cli("backup", harken.home.config, "--yes", exit_code=1).stderr
    harken.run_cli("restore", default_archive)
    assert (harken.home.secrets / "model").read_text() == "hunter2"
    new_home = harken.directory / "fresh"
    harken.env["HARKEN_HOME"] = new_home
    harken.run_cli("restore", archive_with_secrets)
    assert (new_home / "secrets/model").read_text() == "hunter2"
    assert (new_home / "skills/linked/run.sh").stat().st_mode & 0o777 == 0o700


def build_newer_database():
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("PRAGMA user_version = 999")
        return db.serialize()


@pytest.mark.parametrize(
    ("members", "expected_error"),
    [
        ({"config.toml": b""}, "not a backup"),
        ({backup.MANIFEST_NAME: b'{"format": 2}'}, "newer"),
        (MANIFEST | {"data/memory.db": build_newer_database()}, "newer"),
        (MANIFEST | {"data/harken.db": b"junk" * 500}, "harken.db"),
        (MANIFEST | {"skills/../../config.toml": b""}, "'skills/../../config.toml'"),
        (MANIFEST | {"skills/link": Path("../..")}, "'skills/link'"),
        (MANIFEST | {"data/harken.db-wal": b""}, "'data/harken.db-wal'"),
    ],
)
def test_invalid_archive_changes_nothing(harken, members, expected_error):
    config = harken.home.config.read_text()
    assert (
        expected_error
        in harken.run_cli("restore", write_archive(harken.directory / "bad", members), "--yes", exit_code=1).stderr
    )
    assert harken.home.config.read_text() == config
    assert {path.name for path in harken.home.root.iterdir()} == {"config.toml", "data", "lock", "logs", "skills"}


@pytest.mark.parametrize("corrupt", [lambda data: data[:-20], lambda data: data[:-8] + bytes(4) + data[-4:]])
def test_truncated_or_corrupted_archive_is_rejected(harken, corrupt):
    archive = write_archive(harken.directory / "backup", MANIFEST | {"config.toml": b"# old"})
    archive.write_bytes(corrupt(archive.read_bytes()))
    config = harken.home.config.read_text()
    stderr = harken.run_cli("restore", archive, "--yes", exit_code=1).stderr
    assert str(archive) in stderr and "damaged" in stderr
    assert harken.home.config.read_text() == config


def test_failed_installation_is_rolled_back(tmp_path, monkeypatch):
    home = Home(tmp_path / "home").create()
    staged = Home(tmp_path / "staged").create()
    original_rename = Path.rename
    home.store.write_text("present")

    def rename_or_fail(path, target):
        if path == staged.skills:
            raise OSError("No space left on device")
        return original_rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(OSError, match="No space"):
        backup.install_staged_home(home, staged)
    assert home.store.read_text() == "present"
    assert home.skills.is_dir()


def test_persona_eval_cases_and_skill_versions_are_restored(harken):
    owner_files = {"persona.md": "Be dry.", "evals/a/run-1.yaml": "say: hi", "versions/a/1.md": "Before."}
    harken.start().stop()
    for name, text in owner_files.items():
        (harken.home.root / name).parent.mkdir(parents=True, exist_ok=True)
        (harken.home.root / name).write_text(text)
    archive = harken.directory / "all.tar.gz"
    harken.run_cli("backup", archive)
    for name in owner_files:
        (harken.home.root / name).write_text("Changed.")
    harken.run_cli("restore", archive, "--yes")
    assert {name: (harken.home.root / name).read_text() for name in owner_files} == owner_files
