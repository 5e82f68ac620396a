"""The examples in the documentation of released commit 5e6e36e still run unchanged.

tests/data/released-examples/PAGE-N.SUFFIX.txt is the Nth code block of its language in that page, verbatim.
"""

import ast
import json
import tomllib
from pathlib import Path

import pytest

from harken.config import loader
from harken.skills import parser
from tests.support.model import call, call_operation

EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "data/released-examples"
ENTRY_POINTS_PATH = EXAMPLES_DIRECTORY / "extending-1.toml.txt"
CONFIG_PATHS = sorted(set(EXAMPLES_DIRECTORY.glob("*.toml.txt")) - {ENTRY_POINTS_PATH})
SKILL_PATHS = sorted(EXAMPLES_DIRECTORY.glob("*.md.txt"))


def read_example(name):
    return (EXAMPLES_DIRECTORY / f"{name}.txt").read_text("utf-8")


def install_package(harken, name, source, entry_points):
    """Put module `name` on the daemon's path, with `entry_points` as {group: {name: target}}."""
    site_directory = harken.directory / "site"
    metadata_directory = site_directory / f"{name}-1.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    lines = []
    for group, targets in entry_points.items():
        lines.append(f"[{group}]")
        lines.extend(f"{key} = {target}" for key, target in targets.items())
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))
    (site_directory / f"{name}.py").write_text(source)
    harken.env["PYTHONPATH"] = str(site_directory)


def wait_for_message(harken, text):
    def find_message():
        messages = (json.loads(path.read_text()) for path in harken.user_directory.glob("sent/*.json"))
        return next((message for message in messages if text in message["body"]), None)

    return harken.wait_until(find_message)


def test_plugins_add_a_trigger_operations_and_a_surface(harken, model):
    entry_points = tomllib.loads(ENTRY_POINTS_PATH.read_text())["project"]["entry-points"]
    install_package(harken, "my_package", read_example("extending-1.py"), entry_points)
    prose_entry_points = {
        "harken.operations": {"track_parcel": "prose_plugin:track_parcel"},
        "harken.surfaces": {"file": "prose_plugin:create_surfaces"},
    }
    install_package(harken, "prose_plugin", read_example("prose_plugin.py"), prose_entry_points)
    (harken.user_directory / "sent").mkdir()
    (harken.user_directory / "received").mkdir()
    harken.write_skill("hello", wake={"webhook": "started"})
    model.queue_responses(
        call_operation("count_words", text="a b c"),
        lambda request: call("notify", title="Counted", body=request.results[0]),
    )

    assert harken.start().wait_for_notice("Counted")["body"] == "3"
    assert [run["trigger"] for run in harken.wait_for_runs()] == ["webhook"]
    harken.wait_for_heartbeat("started")
    harken.wait_for_heartbeat("file")

    model.queue_responses(call_operation("track_parcel", number="42"))
    event = harken.ask("Where is the parcel?")
    assert event["state"] == "waiting"
    approval = wait_for_message(harken, "parcel-preview-42")
    (harken.user_directory / "answer").write_text(json.dumps({"text": "yes", "token": approval["token"]}))
    (harken.user_directory / "answer").replace(harken.user_directory / "received/1.json")

    harken.wait_until(lambda: harken.call("timeline", run=event["run"])["state"] == "done")
    assert harken.call("timeline", run=event["run"])["mark"] == "the carrier"
    assert "parcel-42-delivered" in model.requests[-1].results[0]
    assert harken.list_notices("health") == []


async def test_memory_library_example_finds_its_fact(tmp_path):
    namespace = {"path": tmp_path / "memory.db"}
    code = compile(read_example("memory-1.py"), "memory-1.py", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await eval(code, namespace)
    assert [memory.text for memory in namespace["found"]] == ["Prefers window seats"]


@pytest.mark.parametrize("path", CONFIG_PATHS, ids=lambda path: path.name)
def test_config_example_is_valid(path):
    text = path.read_text("utf-8")
    if text.startswith("[mail.personal.oauth]"):  # This block continues the page's previous one.
        text = read_example("mail-1.toml") + text
    assert loader.parse_config(text).model_fields_set >= set(tomllib.loads(text))


@pytest.mark.parametrize("path", SKILL_PATHS, ids=lambda path: path.name)
def test_skill_example_is_valid(path):
    text = path.read_text("utf-8")
    skill = parser.parse_skill(text, path)
    assert f"\nname: {skill.name}\n" in text
    assert bool(skill.wakes) == ("wake:" in text)
