"""The logic for macOS, with fakes for osascript and for the privacy checks. None of it needs a Mac."""

import asyncio
import errno
import os
import sys
import threading
from argparse import Namespace
from types import SimpleNamespace

import psutil
import pytest

from harken.cli import desktop_check, service
from harken.common.errors import HarkenError
from harken.config import Config
from harken.doctor import directories, surface_checks
from harken.doctor.check_result import CheckWarning
from harken.integrations.desktop import surface
from harken.processes import sandbox


@pytest.fixture
def home(harken, monkeypatch):
    monkeypatch.setenv("HOME", str(harken.user_directory))
    for module in (surface, desktop_check, directories, surface_checks):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="darwin"))
    return harken.home


@pytest.fixture
def osascript_log(tmp_path, monkeypatch):
    """The arguments given to a fake that, like osascript without permission, shows nothing and exits with 0."""
    program = tmp_path / "osascript"
    program.write_text('#!/bin/sh\necho "$@" >> "$0.log"\n')
    program.chmod(0o755)
    source = surface._NOTIFIER_SOURCE.replace("/usr/bin/osascript", str(program))
    monkeypatch.setattr(surface, "_NOTIFIER_SOURCE", source.replace("sys.platform", "'darwin'"))
    return tmp_path / "osascript.log"


def test_doctor_warns_until_the_owner_has_seen_a_pop_up(home, osascript_log, monkeypatch, capsys):
    def run_setup_step(answer, reach=None):
        monkeypatch.setattr(desktop_check, "is_interactive", lambda: answer is not None)
        monkeypatch.setattr(desktop_check, "confirm_action", lambda *_, **__: answer)
        desktop_check.verify_pop_ups(home, Namespace(reach=reach), reach is None)

    def run_doctor_check():
        return asyncio.run(surface_checks.check_surface(surface.DesktopSurface(home)))

    run_setup_step(None, reach="desktop")
    assert "Script Editor" in capsys.readouterr().out
    with pytest.raises(HarkenError, match="Script Editor"):
        run_setup_step(False)
    with pytest.raises(CheckWarning, match="harken setup --reach desktop"):
        run_doctor_check()
    run_setup_step(True)
    run_setup_step(False)  # A guided setup does not ask again.
    assert surface.DesktopSurface(home).is_confirmed
    run_doctor_check()  # It raises no CheckWarning now.
    assert osascript_log.read_text().count("display notification") == 3


async def test_denied_directory_names_the_program_that_needs_the_grant(home, harken, monkeypatch):
    downloads = harken.user_directory / "Downloads"
    downloads.mkdir()
    harken.write_skill("sorter", wake={"files": "~/Downloads/*.pdf"})
    assert "2 configured or watched paths" in await directories.check_directories(home, Config())

    def deny_downloads(path, scandir=os.scandir):
        if path == downloads:
            raise OSError(errno.EPERM, "Operation not permitted", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_downloads)
    with pytest.raises(HarkenError) as failure:
        await directories.check_directories(home, Config())
    assert "~/Downloads" in failure.value.cause and "Operation not permitted" in failure.value.cause
    assert "~/Documents" not in failure.value.cause
    assert psutil.Process().exe() in failure.value.remediation


async def test_read_that_blocks_on_a_dialog_times_out(home, monkeypatch):
    dialog_closed = threading.Event()
    monkeypatch.setattr(directories, "READ_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(directories, "_read_root", lambda _: dialog_closed.wait(30))
    with pytest.raises(HarkenError, match=r"~/Documents/.*Full Disk Access"):
        await directories.check_directories(home, Config())
    dialog_closed.set()


def test_installation_reports_what_the_daemon_cannot_list(harken, capsys):
    (harken.user_directory / "notes").write_text("A file, not a directory.")
    harken.configure('[files]\nread = ["~/Documents", "~/notes", "~/missing"]')
    service._warn_of_unreadable_directories(harken.start().home)
    stderr = capsys.readouterr().err
    assert "~/notes" in stderr and "Not a directory" in stderr
    assert "~/Documents" not in stderr and "~/missing" not in stderr


def test_sandbox_finds_homebrew_and_can_look_up_users(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    _, _, profile, *command = sandbox.wrap_command(["jq"], tmp_path)
    assert "PATH=/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin" in command
    assert '(allow file-read* (subpath "/opt/homebrew"))' in profile
    mach_rules = [line for line in profile.splitlines() if "mach-lookup" in line]
    assert mach_rules == ['(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))']
