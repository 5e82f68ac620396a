"""The confinement of a command by the sandbox."""

import shutil
import socket
import subprocess
import sys

import pytest

from harken.processes import sandbox
from tests.support.waiting import require_dependency


@pytest.fixture
def run_sandboxed(tmp_path):
    require_dependency(shutil.which("bwrap"), "bubblewrap")
    for name in ("home/work/note", "home/password", "docs/letter", "docs/keys/deep/key", "docs/token", "other/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)

    def run_script(script, *, network=False, **access):
        paths = {kind: [tmp_path / name for name in names] for kind, names in access.items()}
        command = sandbox.wrap_command(
            ["bash", "-c", script, str(tmp_path)], tmp_path / "home/work", network=network, **paths
        )
        process = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert not process.stderr.startswith("bwrap:"), process.stderr
        return None if process.returncode else process.stdout

    return run_script


def test_only_mounted_paths_are_accessible(run_sandboxed, tmp_path):
    assert run_sandboxed("cat note; echo made > new") == "home/work/note"
    assert (tmp_path / "home/work/new").read_text() == "made\n"
    assert run_sandboxed('cat "$0/docs/letter"') is None
    assert run_sandboxed('cat "$0/docs/letter"', read=["docs", "missing"]) == "docs/letter"
    assert run_sandboxed('echo > "$0/docs/letter"', read=["docs"]) is None
    assert run_sandboxed('echo new > "$0/docs/letter"', read=["."], write=["docs"]) == ""
    assert (tmp_path / "docs/letter").read_text() == "new\n"
    assert run_sandboxed("touch /usr/new || touch /new") is None


def test_hidden_paths_are_inaccessible_inside_mounted_paths(run_sandboxed, tmp_path):
    access = {"write": ["."], "hide": ["home", "docs/token", "docs/keys/deep"]}
    assert (
        run_sandboxed('cat note "$0"/home/password "$0"/docs/{token,keys/deep/key}; true', **access) == "home/work/note"
    )
    assert run_sandboxed('echo > "$0/home/password"', **access) is None
    assert run_sandboxed('mv "$0/docs/keys" "$0/docs/moved"', **access) is None
    assert (tmp_path / "home/password").read_text() == "home/password"


def test_environment_variables_are_not_inherited(run_sandboxed, monkeypatch):
    monkeypatch.setenv("HARKEN_SECRET_MODEL", "hunter2")
    output = run_sandboxed("env; cat /proc/[0-9]*/environ; true")
    assert "PATH=" in output
    assert "hunter2" not in output


def test_network_is_available_only_when_enabled(run_sandboxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert run_sandboxed(script) is None
        assert run_sandboxed(script, network=True) == ""


def test_probe_reports_cause_and_remediation(run_sandboxed, tmp_path, monkeypatch):
    assert sandbox.probe_sandbox() is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install bubblewrap" in sandbox.probe_sandbox().remediation
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: Unknown option --clearenv' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    error = sandbox.probe_sandbox()
    assert "Unknown option --clearenv" in error.cause
    assert "bubblewrap 0.5" in error.remediation


def test_macos_profile_orders_inner_rules_last(tmp_path, monkeypatch):
    work_directory = tmp_path / 'a "b"'
    work_directory.mkdir()
    monkeypatch.setattr(sys, "platform", "darwin")
    program, _, profile, *_ = sandbox.wrap_command(["ls"], work_directory, hide=[tmp_path])
    assert program == "/usr/bin/sandbox-exec"
    assert "network" not in profile
    deny_index = profile.index(f'(deny file-read* (subpath "{tmp_path}"))')
    assert deny_index < profile.index(f'(allow file-write* (subpath "{tmp_path}/a \\"b\\""))')
