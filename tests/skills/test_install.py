"""`harken skills new`, `check` and `add`, which need no daemon."""

import io
import subprocess
import tarfile
import tracemalloc
import zipfile
from compression import zstd

import pytest

from harken.common.errors import HarkenError
from harken.skills import discovery, download, install

ROUTINE_TEMPLATE = (
    "---\nname: {}\ndescription: Ticks.\nmetadata:\n  harken:\n    wake: {{every: 1s}}\n    say: tick\n---\n"
)


def create_source(tmp_path):
    source_directory = tmp_path / "source/ticker"
    (source_directory / "scripts").mkdir(parents=True)
    (source_directory / "SKILL.md").write_text(ROUTINE_TEMPLATE.format("ticker"))
    (source_directory / "scripts/setup.sh").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (source_directory / "scripts/setup.sh").chmod(0o755)
    (tmp_path / "private").write_text("private")
    (source_directory / "link").symlink_to(tmp_path / "private")
    return source_directory


def package_source(source_directory, kind):
    if kind == "git":
        for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm a"):
            subprocess.run(["git", *command.split()], cwd=source_directory, check=True)
        return f"file://{source_directory}"
    if kind == "tar":
        archive = source_directory.parent / "ticker.tar.gz"
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(source_directory, "pack-main/skills/ticker")
        return archive
    if kind == "zip":
        archive = source_directory.parent / "ticker.skill"
        with zipfile.ZipFile(archive, "w") as zip_file:
            for name in ("SKILL.md", "scripts/setup.sh"):
                zip_file.write(source_directory / name, name)
        return archive
    return source_directory


@pytest.mark.parametrize("kind", ["folder", "tar", "zip", "git"])
def test_add_lists_permissions_and_executes_nothing(harken, tmp_path, kind):
    output = harken.run_cli("skills", "add", package_source(create_source(tmp_path), kind)).stdout
    assert "wakes on: every 1" in output and "scripts: setup.sh" in output and "harken skills enable ticker" in output
    installed = harken.home.skills / "ticker"
    assert sorted(path.name for path in installed.rglob("*")) == ["SKILL.md", "scripts", "setup.sh"]
    assert (installed / "scripts/setup.sh").stat().st_mode & 0o100
    assert not (tmp_path / "ran").exists()
    assert [path.name for path in harken.home.root.rglob(".adding-*")] == []


def test_added_routines_are_paused_and_nested_ones_installed_separately(harken, tmp_path):
    source_directory = create_source(tmp_path)
    (source_directory / "scripts/deep").mkdir()
    (source_directory / "scripts/deep/skill.md").write_text(ROUTINE_TEMPLATE.format("hidden"))
    harken.start().run_cli("skills", "add", source_directory)
    assert [(routine["name"], routine["state"]) for routine in harken.run_cli_json("routines")] == [
        ("hidden", "paused"),
        ("ticker", "paused"),
    ]
    assert harken.execute_sql("SELECT * FROM jobs") == []
    assert "--replace" in harken.run_cli("skills", "add", source_directory, "--only", "ticker", exit_code=1).stderr
    harken.run_cli("skills", "enable", "ticker")
    harken.wait_for_notice("tick")
    harken.run_cli("skills", "add", source_directory, "--only", "ticker", "--replace")
    assert {routine["state"] for routine in harken.call("routines")} == {"paused"}
    assert list(harken.home.root.glob("removed/*/ticker/SKILL.md"))


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [("../../../out", 1, "/out'"), ("/tmp/out", 1, "/out'"), ("big", 2 << 20, " 1 MiB")],
)
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_rejected_archive_leaves_no_files(harken, tmp_path, monkeypatch, kind, name, size, message):
    monkeypatch.setattr(download, "MAX_UNPACKED_BYTES", 1 << 20)
    archive = tmp_path / "bad"
    members = {"SKILL.md": b"Text.", name.replace("/tmp", str(tmp_path)): bytes(size)}
    with zipfile.ZipFile(archive, "w") if kind == "zip" else tarfile.open(archive, "w:gz") as archive_file:
        for member, content in members.items():
            if kind == "zip":
                archive_file.writestr(member, content)
            else:
                info = tarfile.TarInfo(member)
                info.size = len(content)
                archive_file.addfile(info, io.BytesIO(content))
    original_paths = set(tmp_path.rglob("*"))
    with pytest.raises(HarkenError, match=message), install.stage_source(harken.home, str(archive)):
        pass
    assert set(tmp_path.rglob("*")) == original_paths


@pytest.mark.parametrize(
    ("kind", "message"), [(tarfile.REGTYPE, f" {download.MAX_UNPACKED_BYTES >> 20} MiB"), (tarfile.XHDTYPE, " 1 MiB")]
)
def test_oversized_archive_is_rejected_with_bounded_memory(harken, tmp_path, kind, message):
    info = tarfile.TarInfo("big")
    info.type = kind
    info.size = 300 << 20
    archive = tmp_path / "small.tar.zst"
    with zstd.open(archive, "wb") as archive_file:
        archive_file.write(info.tobuf())
        archive_file.writelines([bytes(1 << 20)] * 300)
    tracemalloc.start()
    try:
        with pytest.raises(HarkenError, match=message), install.stage_source(harken.home, str(archive)):
            pass
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_invalid_source_is_rejected_with_its_cause(harken, tmp_path):
    (tmp_path / "junk.zip").write_text("junk")
    (tmp_path / "empty").mkdir()
    expected_terms = {"junk.zip": " tar ", "empty": "SKILL.md", "absent": "inbox-triage"}
    for name, expected_term in expected_terms.items():
        error_output = harken.run_cli("skills", "add", tmp_path / name, exit_code=1).stderr
        assert str(tmp_path / name) in error_output
        assert expected_term in error_output
    git_error = "does not appear to be a git repository"  # Git's own message.
    assert git_error in harken.run_cli("skills", "add", f"file://{tmp_path}/absent", exit_code=1).stderr


def test_bundled_skill_is_installed_by_name(harken, tmp_path, monkeypatch):
    source_directory = create_source(tmp_path)
    monkeypatch.setattr(download, "list_bundled_skills", lambda: {"ticker": source_directory})
    with install.stage_source(harken.home, "ticker") as staged_source:
        install.install_skill(harken.home, staged_source.files[0].skill, enable=True)
    (file,) = [
        file
        for file in discovery.load_skill_files(harken.home, [*discovery.scan_skill_files(harken.home)])
        if file.root_index == 0
    ]
    assert (file.name, file.is_enabled) == ("ticker", True)


def test_new_creates_valid_skill_and_check_reports_errors(harken):
    harken.run_cli("skills", "new", "Weekly Report", "--when", "every friday at five")
    (report,) = harken.run_cli_json("skills", "check", "weekly-report")
    assert (report["state"], report["advice"], report["asks"]["wakes on"]) == ("ready", [], "at 17:00 on Friday")
    assert "skills/weekly-report" in harken.run_cli("skills", "new", "weekly-report", exit_code=1).stderr
    (harken.home.skills / "bad.md").write_text(ROUTINE_TEMPLATE.format("bad").replace("1s", "often"))
    assert "bad.md, line 6" in harken.run_cli("skills", "check", exit_code=1).stdout
