"""The manual's examples, links and reference."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from harken.cli.main import build_parser
from harken.config import loader
from harken.skills.parser import parse_skill, slugify_name
from tests.support.model import call, call_operation

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
MAIL_ACCOUNT = '[mail.personal]\nhost = "h"\nuser = "u"\n'


def list_examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_skills_commands_and_links_are_valid(page):
    if page.name != "extending.md":  # Its examples need their plugins, which the tests below install.
        for text in list_examples(page, "toml"):
            account = MAIL_ACCOUNT if text.startswith("[mail.personal.oauth]") else ""
            if not text.startswith("[project"):
                loader.parse_config(account + text)
        for text in list_examples(page, "markdown"):
            assert parse_skill(text, page).name != page.stem
    for line in "".join(list_examples(page, "sh")).splitlines():
        if line.startswith("harken "):
            build_parser().parse_args(shlex.split(line, comments=True)[1:])
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target if target else page).read_text("utf-8"))
        assert not anchor or anchor in map(slugify_name, headings), f"{target}#{anchor}"


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_modules_named_in_developer_docs_exist(page):
    source_paths = [path.as_posix() for top in ("daemon", "memory", "tests") for path in (ROOT / top).rglob("*")]
    module_names = re.findall(r"`([a-z_/]+(?:\.py|/))`", (ROOT / page).read_text("utf-8"))
    assert module_names
    for name in module_names:
        assert any(path.endswith(f"/{name.rstrip('/')}") for path in source_paths), name


def test_reference_page_matches_code():
    process = subprocess.run([sys.executable, ROOT / "scripts/reference"], capture_output=True, text=True, check=True)
    assert process.stdout == (ROOT / "docs/reference.md").read_text("utf-8")


def test_readme_and_getting_started_examples_run(harken, model):
    (skill,) = list_examples("README.md", "markdown")
    (harken.home.skills / "summaries.md").write_text(skill)
    harken.start().wait_for_heartbeat("files")
    for line in list_examples("docs/getting-started.md", "sh")[0].splitlines():
        harken.run_cli(*shlex.split(line, comments=True)[1:])
    model.queue_responses(call("notify", title="Summary", body="Short."))
    (harken.documents / "a.txt").write_text("Long.")
    assert harken.wait_for_notice("Summary")


def test_example_evaluation_case_passes(harken, model):
    path = harken.directory / "case.yaml"
    path.write_text(list_examples("docs/reasons.md", "yaml")[0])
    model.queue_responses(
        call("read_file", path="~/Documents/bill.txt"), call("schedule", when="in 2 hours", text="Pay")
    )
    harken.run_cli("eval", path)


def install_package(harken, name, source, entry_points):
    """Put the module `name` on the path of `harken`'s processes, with `entry_points` as {group: {name: target}}."""
    site_directory = harken.directory / "site"
    metadata_directory = site_directory / f"{name}-1.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    lines = []
    for group, targets in entry_points.items():
        lines += [f"[{group}]", *(f"{key} = {target}" for key, target in targets.items())]
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))
    (site_directory / f"{name}.py").write_text(source)
    harken.env["PYTHONPATH"] = str(site_directory)


def test_example_trigger_type_adds_wake_key_and_config_table(harken, model):
    _, source = list_examples("docs/extending.md", "python")
    _, project, table = list_examples("docs/extending.md", "toml")
    (skill,) = list_examples("docs/extending.md", "markdown")
    entry_points = tomllib.loads(project)["project"]["entry-points"]
    entry_points["harken.triggers"]["second"] = "disk_trigger:DISK"
    install_package(harken, "disk_trigger", source, entry_points)
    harken.home.config.write_text(f"{harken.home.config.read_text()}\n{table}")
    (harken.home.skills / "low-disk.md").write_text(skill.replace("below_gib: 5", "below_gib: 1000000000"))
    harken.write_skill("cleaner", wake={"disk": {"below_gib": 10**9}})
    model.queue_responses(lambda request: call("notify", title="Cleaned", body="Done."))

    assert re.fullmatch(r"Only \d+ GiB are left\.", harken.start().wait_for_notice("GiB are left")["body"])
    assert harken.wait_for_notice("Cleaned")
    assert [run["trigger"] for run in harken.wait_for_runs()] == ["disk"]
    assert {summary.split()[0] for (summary,) in harken.execute_sql("SELECT summary FROM wakes")} == {"/tmp"}
    assert harken.wait_for_notice("plugin:second")
    harken.run_cli("model")  # This command validates config.toml itself.


def test_example_plugin_loads_and_broken_plugin_is_reported(harken, model):
    code = list_examples("docs/extending.md", "python")[0]
    settings = list_examples("docs/extending.md", "toml")[0]
    assert len(code.splitlines()) < 30
    groups = tomllib.loads(settings)["project"]["entry-points"] | {"harken.surfaces": {"gone": "no_such:thing"}}
    install_package(harken, "my_package", code, groups)
    harken.write_skill("hello", wake={"webhook": "started"})
    model.queue_responses(
        call_operation("count_words", text="a b c"),
        lambda request: call("notify", title="Counted", body=request.results[0]),
    )
    assert harken.start().wait_for_notice("Counted")["body"] == "3"
    assert "no_such:thing" in harken.wait_for_notice("plugin:gone")["body"]
