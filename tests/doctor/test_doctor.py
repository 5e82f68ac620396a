"""`harken doctor`, with and without a daemon."""

from pathlib import Path

import pytest

from harken.common.home import Home
from harken.doctor import system_checks
from harken.doctor.check_result import CheckWarning
from tests.support.model import ErrorResponse, call
from tests.support.waiting import find_free_port


def run_doctor(harken, exit_code):
    """Run `harken doctor`, which must exit with `exit_code`. Return `seen_by` and the findings by name."""
    report = harken.run_cli_json("doctor", exit_code=exit_code)
    return report["seen_by"], {finding["name"]: finding for finding in report["checks"]}


def test_checks_use_environment_of_running_daemon(harken, model, dovecot):
    harken.configure(dovecot.table())
    model.queue_responses(call("get_time", city="Lisbon"))
    harken.env["HARKEN_SECRET_MODEL"] = "the daemon's"
    harken.start()
    harken.env |= {"HARKEN_SECRET_MODEL": "the shell's", "HARKEN_SECRET_MAIL_PERSONAL": "wrong"}

    seen_by, checks = run_doctor(harken, 0)

    assert seen_by == "daemon"
    assert {checks[name]["state"] for name in ("config", "model", "mail.personal", "databases")} == {"ok"}
    assert [request.headers["Authorization"] for request in model.requests] == ["Bearer the daemon's"]
    assert checks["keyring"]["state"] == checks["service"]["state"] == "warning"
    assert harken.execute_sql("SELECT routine, calls FROM usage") == [("(doctor)", 2)]


def test_failures_have_remediations_without_daemon(harken, model, dovecot):
    model.script = lambda _: ErrorResponse(401)
    accounts = dovecot.table() + dovecot.table("work", extra='folders = ["Nowhere"]')
    harken.configure(f'[worker]\nidel = 5\n[ntfy]\nurl = "http://127.0.0.1:{find_free_port()}/topic"\n{accounts}')
    harken.env |= {"HARKEN_SECRET_MAIL_PERSONAL": "wrong", "HARKEN_SECRET_MAIL_WORK": "pw"}
    harken.home.memory.write_text("not a database" * 100)

    seen_by, checks = run_doctor(harken, 1)

    assert seen_by == "shell"
    remediations = {name: finding["fix"] for name, finding in checks.items() if finding["state"] == "failed"}
    assert "worker.idel" in checks["config"]["detail"]
    assert "config.toml" in remediations["config"]
    assert "harken secret set model" in remediations["model"]
    assert "harken secret set mail.personal" in remediations["mail.personal"]
    assert "`folders`" in remediations["mail.work"]
    assert "[ntfy]" in remediations["ntfy"]
    assert "harken restore" in remediations["databases"]


def test_smtp_is_checked_separately_and_sends_nothing(harken, dovecot, smtp):
    unreachable_account = dovecot.table("work", extra=f'smtp_host = "localhost"\nsmtp_port = {find_free_port()}')
    harken.configure(smtp.table() + unreachable_account, model=False)
    harken.env["HARKEN_SECRET_MAIL_WORK"] = "pw"

    _, checks = run_doctor(harken, 1)

    assert [name for name, finding in checks.items() if finding["state"] == "failed"] == ["mail.work.smtp"]
    assert "`smtp_port`" in checks["mail.work.smtp"]["fix"]
    assert checks["mail.personal.smtp"]["state"] == "ok"
    assert not smtp.sent


def test_missing_weights_are_not_downloaded(harken):
    harken.configure('[model]\nname = "local"', model=False)
    harken.env["HF_ENDPOINT"] = f"http://127.0.0.1:{find_free_port()}"
    assert "not downloaded. Run `harken model use local`" in harken.run_cli("doctor", exit_code=1).stdout


def test_missing_home_is_healthy_and_is_not_created(harken):
    harken.env["HARKEN_HOME"] = str(harken.directory / "new")
    assert "Nothing failed" in harken.run_cli("doctor").stdout
    assert not (harken.directory / "new").exists()


def test_shared_file_system_is_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(system_checks, "_read_mounts", lambda: {Path("/"): "ext4", tmp_path: "virtiofs"})
    with pytest.raises(CheckWarning, match="virtiofs"):
        system_checks.check_disk(Home(tmp_path / "home"))
    assert "ext4" in system_checks.check_disk(Home(tmp_path.parent / "home"))
