"""The definition files for systemd and launchd, and the `service` commands that need neither."""

import plistlib
import sys

import pytest

from harken.common.home import Home
from harken.rpc.client import get_daemon_pid
from harken.service import launchd, log_files
from harken.service.launchd import Launchd
from harken.service.manager import ServiceStatus
from harken.service.systemd import Systemd

# From launchd.plist(5).
PLIST_KEY_TYPES = {
    "Label": str,
    "ProgramArguments": list,
    "EnvironmentVariables": dict,
    "StandardErrorPath": str,
    "RunAtLoad": bool,
    "KeepAlive": dict,
    "ThrottleInterval": int,
    "ExitTimeOut": int,
    "Umask": int,
    "ProcessType": str,
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return Home(tmp_path / "R&D <home>").create()


def test_plist_has_documented_keys_and_preserves_edits(home, monkeypatch):
    agent = Launchd(home)
    agent.write_definition()
    job = plistlib.loads(agent.definition_path.read_bytes())
    assert {key: type(value) for key, value in job.items()} == PLIST_KEY_TYPES
    assert job["Label"] == agent.definition_path.stem
    assert job["ProgramArguments"][0] == sys.executable
    assert job["EnvironmentVariables"]["HARKEN_HOME"] == str(home.root)

    job["EnvironmentVariables"]["MINE"] = "1"
    del job["ProcessType"]
    agent.definition_path.write_bytes(plistlib.dumps(job | {"Nice": 5}))
    monkeypatch.setenv("HF_HOME", "/moved")
    for _ in range(2):
        assert agent.write_definition() is None
    job["EnvironmentVariables"]["HF_HOME"] = "/moved"
    assert plistlib.loads(agent.definition_path.read_bytes()) == job | {"Nice": 5}


def test_launchd_start_reloads_the_job(home, monkeypatch):
    agent = Launchd(home)
    subcommands = []
    job_description = "\tlast exit code = 0"  # Empty while the job is not loaded.

    def run_fake_launchctl(_, subcommand, target, *arguments):
        nonlocal job_description
        subcommands.append(subcommand)
        if subcommand == "bootout":
            job_description = ""
        elif subcommand == "bootstrap":
            job_description = "\tstate = running\n\tpid = 42"
        elif subcommand == "print" and target.endswith("harken") and not job_description:
            return 113, ""
        return 0, job_description

    monkeypatch.setattr(launchd, "run_command", run_fake_launchctl)
    assert agent.get_status() == ServiceStatus("crashed")
    agent.start()
    assert [subcommand for subcommand in subcommands if subcommand != "print"] == ["bootout", "bootstrap"]
    assert agent.get_status() == ServiceStatus("running", 42)


def test_invalid_config_exits_with_zero_under_launchd(harken):
    harken.home.config.write_text("[model")
    harken.run_cli("run", "--under", "launchd", exit_code=0)
    assert "TOML" in log_files.read_stderr_tail(harken.home)


def test_unmergeable_unit_is_backed_up(home):
    unit = Systemd(home)
    unit.definition_path.parent.mkdir(parents=True)
    unit.definition_path.write_text("[Service]\nExecStart=/mine\n")
    assert unit.write_definition().read_text() == "[Service]\nExecStart=/mine\n"
    assert f"ExecStart={sys.executable} -P -m harken run" in unit.definition_path.read_text()


def test_logs_are_merged_by_time_and_followed_across_rotation(home):
    resident_log = home.logs / "resident.log"
    reader = log_files.LogReader(home)
    resident_log.write_text("2020-01-01 10:00:00 one\n  its trace\n2020-01-01 10:00:02 three\n2020-01-01 10:00:03 fo")
    (home.logs / "worker.log").write_text("2020-01-01 10:00:01 two\n")
    assert [line.split()[-1] for line in reader.read()] == ["one", "trace", "two", "three"]

    with resident_log.open("a") as file:
        file.write("ur\n")
    resident_log.rename(home.logs / "resident.log.1")
    resident_log.write_text("2020-01-01 10:00:04 five\n")
    assert reader.read() == ["resident 2020-01-01 10:00:03 four", "resident 2020-01-01 10:00:04 five"]
    assert reader.read() == []


def test_restart_and_stop_work_without_installed_service(harken):
    assert "harken service install" in harken.run_cli("service", "start", exit_code=1).stderr
    harken.start()
    try:
        harken.run_cli("service", "restart")
        assert harken.process.wait(30) == 0
        assert get_daemon_pid(harken.home) == harken.call("status")["pid"]
    finally:
        assert "stopped" in harken.run_cli("service", "stop").stdout
    harken.run_cli("status", exit_code=3)
