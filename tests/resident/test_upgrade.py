"""Replacing the installed code under a running daemon."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harken import store
from harken.cli.version_check import RESTART_ADVICE, describe_mismatch
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.resident.self_check import verify_migrations, verify_wheel_files
from harken.resident.upgrade import REMEDIATION
from harken.rpc.peer import Peer
from harken.service import installed_code
from harken_memory.database import apply_migrations

STORE_FORMAT = len(list(store.MIGRATIONS_DIRECTORY.glob("*.sql")))


@pytest.fixture
def site_directory(harken):
    """Have `harken` run from a copy of the code, which the test may change."""
    directory = harken.directory / "site"
    for package_directory in installed_code.get_package_directories():
        shutil.copytree(package_directory, directory / Path(package_directory).name)
    harken.env["PYTHONPATH"] = str(directory)
    return directory


def append_source(path, text):
    path.write_text(path.read_text() + text)


def add_migrations(site_directory):
    (site_directory / "harken/store/migrations/900_next.sql").write_text("CREATE TABLE next_version (id);")
    (site_directory / "harken_memory/migrations/900_next.sql").write_text("CREATE TABLE next_version (id);")


def read_formats(harken):
    databases = (harken.home.store, harken.home.memory)
    return [harken.execute_sql("PRAGMA user_version", database=database)[0][0] for database in databases]


def test_restart_keeps_the_pid_and_every_request_in_flight(harken, model, site_directory):
    is_released = threading.Event()
    model.script = lambda _: is_released.wait(120) and "Forty-two."
    harken.write_skill("count", wake={"webhook": "count"}, say="{text}")
    harken.start()
    is_upgraded = threading.Event()

    def send_wakes():
        sent_count = 0
        while not is_upgraded.wait(0.05):
            harken.call("wake", name="count", text=str(sent_count))
            sent_count += 1
        return sent_count

    with ThreadPoolExecutor() as pool:
        try:
            answer = pool.submit(harken.ask, "What is the answer?")
            harken.wait_until(lambda: model.requests)
            sent_count = pool.submit(send_wakes)
            add_migrations(site_directory)
            result = harken.run_cli("memory", "add", "The kayak is green.")
        finally:
            is_upgraded.set()
            is_released.set()

    assert describe_mismatch({"is_outdated": True}) in result.stderr
    assert read_formats(harken) == [STORE_FORMAT + 1, 2]
    assert harken.call("status")["pid"] == harken.process.pid
    assert answer.result()["answer"] == "Forty-two."
    assert len(harken.list_runs()) == 1
    assert [notice["body"] for notice in harken.list_notices()] == list(map(str, range(sent_count.result())))
    assert len(harken.call("memory.list", limit=10)) == 1
    stderr = harken.run_cli("run", exit_code=1).stderr
    assert str(harken.home.root) in stderr and "harken status" in stderr
    assert harken.run_cli("status").stderr == ""


def test_broken_version_is_reported_and_the_repaired_one_is_started(harken, site_directory):
    harken.configure("[worker]\nidle = '1s'")
    harken.start().call("memory.list", limit=1)
    harken.wait_until(lambda: not harken.call("status")["worker_pid"])
    resident_source = site_directory / "harken/resident/resident.py"
    working_source = resident_source.read_text()
    add_migrations(site_directory)
    append_source(resident_source, "\nResident.start = lambda self: 1 / 0\n")

    with pytest.raises(HarkenError, match=f"ZeroDivisionError.*{re.escape(REMEDIATION)}"):
        harken.call("memory.list", limit=1)

    assert "ZeroDivisionError" in harken.wait_for_notice("upgrade", "health")["body"]
    assert describe_mismatch({"is_outdated": True}) in harken.run_cli("status", exit_code=1).stderr
    harken.run_cli("remind", "in 1 second", "Water the ferns")
    harken.wait_for_notice("Water the ferns")
    assert read_formats(harken) == [STORE_FORMAT, 1]

    resident_source.write_text(working_source)
    harken.wait_until(lambda: read_formats(harken)[0] == STORE_FORMAT + 1, 90)
    assert harken.call("memory.list", limit=1) == []
    assert harken.call("status")["state"] == "ok"


def test_missing_installation_that_returns_needs_no_restart(harken, site_directory):
    harken.start().wait_for_heartbeat("worker")
    site_directory.rename(harken.directory / "moved")
    with ThreadPoolExecutor() as pool:
        memories = pool.submit(harken.call, "memory.list", limit=1)
        harken.wait_until(lambda: "restart" in harken.find_heartbeat("worker")["detail"])
        (harken.directory / "moved").rename(site_directory)
        assert memories.result() == []
    assert harken.log.count(f"(pid {harken.process.pid})") == 1  # Each start logs the pid.


GUARDED_PROGRAM = """
import pathlib, subprocess, sys, time
from harken.service import code_guard, installed_code

def reject():
    raise code_guard.CodeChangedError

guard = code_guard.CodeGuard(installed_code.compute_fingerprint())
guard.install_hooks(reject)
pathlib.Path(installed_code.__file__).with_name("added.py").touch()
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print("allowed")
    except code_guard.CodeChangedError:
        print("rejected")
"""


def test_guard_rejects_only_imports_and_children_of_harken(harken, site_directory):
    outcomes = {
        "import harken.common.globs": "rejected",
        "subprocess.run([sys.executable, '-P', '-m', 'harken.processes.isolated_call', '1'])": "rejected",
        "import wave": "allowed",
        "subprocess.run([sys.executable, '-c', 'pass'])": "allowed",
    }
    output = subprocess.check_output([sys.executable, "-c", GUARDED_PROGRAM, *outcomes], env=harken.env, text=True)
    assert output.split() == list(outcomes.values())


def test_directory_poll_sees_a_replaced_file_and_the_fingerprint_ignores_bytecode(tmp_path, monkeypatch):
    source = tmp_path / "package/sub/module.py"
    (source.parent / "__pycache__").mkdir(parents=True)
    source.write_text("x = 1")
    os.utime(source, (0, 0))
    os.utime(source.parent, (0, 0))
    monkeypatch.setattr(installed_code, "get_package_directories", lambda: [str(tmp_path / "package")])
    directories = installed_code.list_code_directories()
    fingerprint = installed_code.compute_fingerprint()
    directories_checksum = installed_code.hash_metadata(directories)

    (source.parent / "__pycache__/module.pyc").touch()
    os.link(source, tmp_path / "link")
    assert installed_code.compute_fingerprint() == fingerprint

    replacement = tmp_path / "replacement"
    replacement.write_text("x = 2")
    os.utime(replacement, (0, 0))
    replacement.replace(source)
    assert installed_code.compute_fingerprint() != fingerprint
    assert installed_code.hash_metadata(directories) != directories_checksum


def create_store_of_previous_format(home, tmp_path):
    migrations = shutil.copytree(store.MIGRATIONS_DIRECTORY, tmp_path / "previous")
    max(migrations.glob("*.sql")).unlink()
    apply_migrations(home.store, migrations)
    return migrations


async def test_command_does_not_migrate_under_a_resident(harken, tmp_path):
    create_store_of_previous_format(harken.home, tmp_path)
    with harken.home.acquire_lock(), pytest.raises(HarkenError, match="harken service restart"):
        async with store.open_store(harken.home):
            pass
    assert harken.execute_sql("PRAGMA user_version") == [(STORE_FORMAT - 1,)]


@pytest.mark.parametrize("fingerprint", [None, "of-other-code"])
async def test_worker_does_not_migrate_under_a_resident_of_other_code(harken, tmp_path, fingerprint):
    create_store_of_previous_format(harken.home, tmp_path)
    environment = harken.env | ({installed_code.FINGERPRINT_VARIABLE: fingerprint} if fingerprint else {})
    resident_socket, worker_socket = socket.socketpair()
    with worker_socket:
        worker = subprocess.Popen([sys.executable, "-m", "harken.worker"], stdin=worker_socket, env=environment)
    peer = Peer(*await asyncio.open_unix_connection(sock=resident_socket))
    serving = asyncio.create_task(peer.serve({}))

    if fingerprint is None:  # A resident of release 0.1.0 passes none.
        assert await peer.call("ping", may_leave=False) == {"leaving": False, "stuck": 0}
        with pytest.raises(HarkenError, match="harken service restart"):
            await peer.call("memory.list", limit=1)
        assert harken.execute_sql("SELECT name, state FROM heartbeats") == [("upgrade", "failed")]
        peer.close()
    await serving

    assert worker.wait(60) == 0
    assert harken.execute_sql("PRAGMA user_version") == [(STORE_FORMAT - 1,)]
    assert not harken.home.memory.exists()


def test_check_rejects_a_downgrade_and_a_failing_migration(tmp_path):
    home = Home(tmp_path / "home").create()
    apply_migrations(home.store, store.MIGRATIONS_DIRECTORY)
    migrations = create_store_of_previous_format(Home(tmp_path / "other").create(), tmp_path)
    with pytest.raises(HarkenError, match=rf"format {STORE_FORMAT}\b.*\b{STORE_FORMAT - 1}\b"):
        verify_migrations(home.store, tmp_path / "copy.db", migrations)
    (migrations / "900_placeholder.sql").touch()
    (migrations / "901_conflict.sql").write_text("CREATE TABLE notices (id);")
    with pytest.raises(Exception, match="notices already exists"):
        verify_migrations(home.store, tmp_path / "copy.db", migrations)


def test_check_rejects_a_partly_installed_wheel(tmp_path):
    with pytest.raises(HarkenError, match="RECORD"):
        verify_wheel_files(tmp_path)
    (tmp_path / "harken-9.dist-info").mkdir()
    (tmp_path / "harken-9.dist-info/RECORD").write_text("harken/012_next.sql,sha256=x,9\n")
    with pytest.raises(HarkenError, match=r"012_next\.sql"):
        verify_wheel_files(tmp_path)


def test_client_compares_another_installation_by_content(site_directory):
    directories = [str(site_directory / package) for package in installed_code.PACKAGES]
    daemon_code = {"version": "0.1.0", "directories": directories, "is_outdated": False}
    assert describe_mismatch(daemon_code) is None
    append_source(site_directory / "harken/common/text.py", "# changed\n")
    assert directories[0] in describe_mismatch(daemon_code)
    assert RESTART_ADVICE in describe_mismatch(None)
