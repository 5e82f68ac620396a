"""Under a real user manager, with a space, % and $ in the paths of the interpreter and the home."""

import shutil

import pytest

from harken.cli.version_check import describe_mismatch
from harken.rpc.client import call_method
from tests.support.systemd import UserSystemd
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def booted_systemd():
    systemd = UserSystemd()
    try:
        systemd.start()
        yield systemd
    finally:
        systemd.close()


@pytest.fixture
def systemd(booted_systemd):
    booted_systemd.set_linger("yes")
    booted_systemd.write_override("RestartSec=100ms")
    yield booted_systemd
    booted_systemd.run_cli("service", "stop")
    booted_systemd.run_cli("service", "uninstall")
    shutil.rmtree(booted_systemd.home.root, ignore_errors=True)


def wait_for_restart(systemd, old_pid):
    wait_until(
        lambda: (
            systemd.get_property("MainPID") not in (old_pid, "0") and systemd.get_property("ActiveState") == "active"
        )
    )


def get_finding(systemd, name):
    report = systemd.run_cli_json("doctor")
    assert report["seen_by"] == "daemon"
    return next(finding for finding in report["checks"] if finding["name"] == name)


def test_install_replaces_daemon_omits_secrets_and_uninstalls(systemd):
    assert "harken service install" in systemd.run_cli().stdout
    assert call_method(systemd.home, "status")["pid"] and not systemd.unit.exists()
    systemd.set_linger("no")
    systemd.write_file(systemd.home.secrets / "mail.stored", "pw")
    secrets = {"HARKEN_SECRET_MAIL_WORK": "hunter2", "HARKEN_SECRET_MAIL_STORED": "hunter2"}

    result = systemd.run_cli("service", "install", HF_HOME="/tmp/50% $models", **secrets)

    status = call_method(systemd.home, "status")  # No wait: `install` returns only when the daemon is ready.
    assert (status["state"], str(status["pid"])) == ("ok", systemd.get_property("MainPID"))
    assert "outside the service" in result.stdout
    assert systemd.get_property("UnitFileState") == "enabled"
    verification = systemd.run("systemd-analyze", "--user", "verify", "--recursive-errors=no", systemd.unit)
    assert "harken.service" not in verification.stderr
    environment = systemd.run("cat", f"/proc/{status['pid']}/environ").stdout
    assert "HF_HOME=/tmp/50% $models\0" in environment
    assert f"PATH={systemd.tools}:/usr/bin:/bin:" in environment
    assert "hunter2" not in environment + systemd.unit.read_text()
    assert "harken secret set mail.work" in result.stderr
    assert "mail.stored" not in result.stderr
    assert "sudo loginctl enable-linger nobody" in result.stderr
    assert "enable-linger" in systemd.run_cli("status").stdout
    assert "enable-linger" in get_finding(systemd, "service")["fix"]
    log_lines = systemd.run_cli("service", "logs").stdout.splitlines()
    assert any(line.startswith("resident") and f"(pid {status['pid']})" in line for line in log_lines)

    other_home_variables = {"HARKEN_HOME": systemd.user_directory / "other"}
    assert "not running" in systemd.run_cli("service", "stop", **other_home_variables).stdout
    assert "--yes" in systemd.run_cli("service", "install", exit_code=1, **other_home_variables).stderr
    assert systemd.get_property("MainPID") == str(status["pid"])

    systemd.run_cli("service", "uninstall")
    assert systemd.get_property("LoadState") == "not-found"
    assert not list(systemd.unit.parent.glob("*.wants/*"))
    assert systemd.home.store.exists()
    systemd.run_cli("status", exit_code=3)


def test_service_restarts_after_repeated_kills_and_watchdog_timeout(systemd):
    systemd.run_cli("service", "install")
    pid = None
    for _ in range(8):  # systemd's default start limit is five.
        wait_until(lambda killed_pid=pid: systemd.get_property("MainPID") not in (killed_pid, "0"))
        pid = systemd.send_signal("KILL")
    wait_for_restart(systemd, pid)

    watchdog_timestamp = systemd.get_property("WatchdogTimestampMonotonic")
    call_method(systemd.home, "reload")
    wait_until(lambda: systemd.get_property("WatchdogTimestampMonotonic") != watchdog_timestamp)

    systemd.write_override("RestartSec=100ms\nWatchdogSec=3")
    systemd.run_cli("service", "restart")
    wait_for_restart(systemd, systemd.send_signal("STOP"))
    assert "Fatal Python error: Aborted" in systemd.run_cli("service", "logs", "--limit", 500).stdout


def test_invalid_config_or_database_is_reported_without_restart(systemd):
    systemd.write_file(systemd.home.config, "[model\n")
    assert "TOML" in systemd.run_cli("service", "install", exit_code=1).stderr
    properties = [systemd.get_property(name) for name in ("ActiveState", "ExecMainStatus", "NRestarts")]
    assert properties == ["failed", "78", "0"]

    systemd.write_file(systemd.home.config, "")
    systemd.write_file(systemd.home.store, "not a database" * 100)
    assert "harken restore" in systemd.run_cli("service", "start", exit_code=1).stderr
    assert [systemd.get_property(name) for name in ("ActiveState", "ExecMainStatus")] == ["failed", "78"]

    systemd.home.store.unlink()
    stdout = systemd.run_cli().stdout
    assert systemd.get_property("ActiveState") == "active"
    assert f"(pid {systemd.get_property('MainPID')})" in stdout


def test_sandbox_works_in_unit_and_reinstall_preserves_overrides(systemd):
    systemd.run_cli("service", "install")
    assert "Seccomp:\t2" in systemd.run("cat", f"/proc/{systemd.get_property('MainPID')}/status").stdout
    assert get_finding(systemd, "sandbox")["state"] == "ok"

    systemd.write_override("RestrictNamespaces=yes")
    systemd.write_file(systemd.unit, systemd.unit.read_text().replace("WatchdogSec=90", "WatchdogSec=2min\nNice=7"))
    systemd.run_cli("service", "install", HF_HOME="/tmp/new")

    assert (systemd.get_property("WatchdogUSec"), systemd.get_property("Nice")) == ("2min", "7")
    assert "HF_HOME=/tmp/new" in systemd.get_property("Environment")
    sandbox_finding = get_finding(systemd, "sandbox")  # The same check would pass in the calling shell.
    assert sandbox_finding["state"] == "failed"
    assert "RestrictNamespaces" in sandbox_finding["fix"]


def test_install_without_user_bus_writes_nothing(systemd):
    stderr = systemd.run_cli("service", "install", exit_code=1, XDG_RUNTIME_DIR=systemd.user_directory).stderr
    assert "export XDG_RUNTIME_DIR=" in stderr
    assert "enable-linger nobody" in stderr
    assert not systemd.unit.exists()


def test_upgrade_restarts_in_place_and_keeps_the_watchdog(systemd):
    systemd.run_cli("service", "install")
    pid = systemd.get_property("MainPID")
    restart_count = systemd.get_property("NRestarts")
    (package_directory,) = systemd.python.parent.parent.glob("lib/*/site-packages/harken")
    (package_directory / "added_in_upgrade.py").touch()

    assert describe_mismatch({"is_outdated": True}) in systemd.run_cli("memory", "list").stderr

    log_lines = systemd.run_cli("service", "logs").stdout.splitlines()
    start_lines = [line for line in log_lines if line.startswith("resident") and f"(pid {pid})" in line]
    assert len(start_lines) == 2
    properties = [systemd.get_property(name) for name in ("MainPID", "ActiveState", "NRestarts", "WatchdogUSec")]
    assert properties == [pid, "active", restart_count, "1min 30s"]
