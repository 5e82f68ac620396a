"""A home that released commit 5e6e36e wrote (harken.db format 11, memory.db format 1) works under today's code.

tests/data/released-home/generate.py.txt records how it was made. The home is paused, with three queued runs.
"""

import json
import os
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.daemon import Harken
from tests.support.model import ScriptedModel, call, call_operation

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "data/released-home"
MANIFEST = json.loads((FIXTURE_DIRECTORY / "manifest.json").read_text("utf-8"))
RUNS = MANIFEST["runs"]
# Epoch seconds always have a fraction in the dumps. File versions (integer nanoseconds) keep their values.
TIMESTAMP_PATTERN = re.compile(r"\b1[78]\d{8}\.\d+\b")
DAY_SECONDS = 86400


def restore_home(harken, local_model):
    """Write the fixture's files and databases, with timestamps shifted as if the daemon had just stopped."""
    offset_seconds = time.time() - MANIFEST["created"] - 1

    def fill_placeholders(text):
        text = text.replace("@USER_DIRECTORY@", str(harken.user_directory))
        return text.replace("@MODEL_URL@", harken.model.url).replace("@LOCAL_MODEL_URL@", local_model.url)

    for name, file in MANIFEST["files"].items():
        path = harken.user_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(fill_placeholders(file["text"]))
        os.utime(path, ns=(file["mtime_ns"], file["mtime_ns"]))
    for name in ("harken", "memory"):
        dump = (FIXTURE_DIRECTORY / f"{name}.sql").read_text("utf-8")
        dump = TIMESTAMP_PATTERN.sub(lambda match: repr(float(match[0]) + offset_seconds), dump)
        with closing(sqlite3.connect(harken.user_directory / f".harken/data/{name}.db")) as database:
            database.executescript(fill_placeholders(dump))
            database.execute("PRAGMA journal_mode = WAL")


@pytest.fixture(scope="module")
def local_model():
    with closing(ScriptedModel()) as server:
        yield server


@pytest.fixture(scope="module")
def harken(tmp_path_factory, fork_server, local_model):
    """The module's daemon, resumed, after its queued runs have ended."""
    with closing(ScriptedModel()) as model:
        daemon = Harken(tmp_path_factory.mktemp("released"), model, fork_server)
        daemon.env["HARKEN_SECRET_MODELS_PRIVATE"] = "scripted-model-key"
        restore_home(daemon, local_model)
        try:
            daemon.start()
            daemon.initial_states = {run["id"]: run["state"] for run in daemon.list_runs()}
            daemon.run_cli("resume")
            daemon.wait_for_runs()
            yield daemon
        finally:
            daemon.stop()
    assert "Traceback" not in daemon.log, daemon.log


def get_timeline(harken, name):
    return harken.call("timeline", run=RUNS[name]["run"])


def get_call_statuses(timeline):
    return [(entry["operation"], entry["status"]) for entry in timeline["entries"] if entry["kind"] == "call"]


def queue_replies(model, *replies):
    """Reply in this order, then with "Done.", however many steps the run already has."""
    remaining_replies = iter(replies)
    model.script = lambda request: next(remaining_replies, "Done.")


def test_waiting_run_resumes_after_approval_and_stays_tainted(harken):
    timeline = get_timeline(harken, "approval")
    assert timeline["state"] == "waiting"
    assert timeline["mark"]
    assert get_call_statuses(timeline) == [("search_mail", "ok"), ("list_files", "ok"), ("notify", "waiting")]
    queue_replies(harken.model)

    harken.run_cli("approve", RUNS["approval"]["notice"])

    harken.wait_until(lambda: get_timeline(harken, "approval")["state"] == "done")
    (notice,) = harken.list_notices("message", "Approved body")
    assert notice["source"] == timeline["mark"]
    mail_listing, file_listing, *_ = harken.model.requests[-1].results
    assert "Boiler service" in mail_listing
    assert "existing.txt" in file_listing
    assert get_call_statuses(get_timeline(harken, "approval"))[2:] == [("notify", "ok")]

    fact = "The owner owes the plumber money."
    queue_replies(harken.model, call("remember", text=fact))
    harken.ask("Go on", RUNS["approval"]["thread"])
    assert [memory["outside"] for memory in harken.call("memory.list", limit=100) if memory["text"] == fact] == [True]


def test_compacted_run_resumes_with_the_chosen_option(harken):
    assert get_timeline(harken, "question")["state"] == "waiting"
    queue_replies(harken.model, "Painted.")

    harken.run_cli("reply", RUNS["question"]["notice"], "2")

    timeline = get_timeline(harken, "question")
    assert (timeline["state"], timeline["answer"], timeline["mark"]) == ("done", "Painted.", None)
    assert get_call_statuses(timeline) == [("search_memory", "ok"), ("list_reminders", "ok"), ("ask_human", "ok")]
    assert "turquoise" in harken.model.requests[-1].results[-1]
    assert "crimson" not in harken.model.requests[-1].results[-1]


def test_finished_run_is_undone(harken):
    def read_state():
        files = {path.name: path.read_text() for path in (harken.documents / "Harken").iterdir()}
        has_reminder = "Undone reminder" in [job["text"] for job in harken.call("reminders", limit=100)]
        has_memory = "The owner keeps bees." in [memory["text"] for memory in harken.call("memory.list", limit=100)]
        return files, has_reminder, has_memory

    assert read_state() == ({"plan.txt": "Second version.", "new.txt": "New.", "final.txt": "A draft."}, True, True)
    assert [effect["state"] for effect in harken.run_cli_json("undo", RUNS["undo"]["run"])] == ["undone"] * 5
    assert read_state() == ({"plan.txt": "First version.", "draft.txt": "A draft."}, False, False)


@pytest.mark.parametrize(
    ("name", "expected_category"),
    [
        ("provider", "provider"),
        ("bad_arguments", "bad arguments"),
        ("empty_memory_search", "retrieval miss"),
        ("empty_mail_search", "retrieval miss"),
        ("empty_file_search", "retrieval miss"),
        ("missing_file", "context missing"),
        ("blocked", "blocked"),
    ],
)
def test_failed_run_keeps_its_category(harken, name, expected_category):
    timeline = get_timeline(harken, name)
    assert (timeline["state"], timeline["category"]) == ("failed", expected_category)


def test_recalled_memories_are_listed(harken):
    (entry,) = [entry for entry in get_timeline(harken, "undo")["entries"] if entry["kind"] == "recalled"]
    assert entry["count"] == 1
    assert "green tea" in entry["memories"][0]


def test_local_only_thread_stays_on_the_local_model(harken, local_model):
    queue_replies(local_model, "Local answer.")
    assert harken.ask("And then?", RUNS["local"]["thread"])["answer"] == "Local answer."
    assert "otitis" in local_model.requests[-1].text
    assert not any("otitis" in request.raw for request in harken.model.requests + harken.model.auxiliary_requests)


@pytest.mark.parametrize(
    ("trigger", "is_tainted"), [("timer", False), ("files", True), ("mail", True), ("webhook", True)]
)
def test_finished_wake_is_read(harken, trigger, is_tainted):
    timeline = get_timeline(harken, f"finished_{trigger}")
    assert (timeline["state"], bool(timeline["mark"])) == ("done", is_tainted)
    assert [entry["trigger"] for entry in timeline["entries"] if entry["kind"] == "wake"] == [trigger]


@pytest.mark.parametrize(
    ("trigger", "payload"), [("files", "queued.txt"), ("mail", "queued-body"), ("webhook", "queued-payload")]
)
def test_queued_wake_runs_once(harken, trigger, payload):
    name = f"queued_{trigger}"
    timeline = get_timeline(harken, name)
    assert (harken.initial_states[RUNS[name]["run"]], timeline["state"]) == ("queued", "done")
    assert timeline["mark"]
    assert sum(payload in request.prompt for request in harken.model.requests if request.step == 0) == 1
    assert sum(run["trigger"] == trigger for run in harken.list_runs()) == 2


def test_wakes_are_found_by_path_and_message_id(harken):
    (file_report,) = harken.call("why_file", path=str(harken.documents / "Inbox/finished.txt"))
    (mail_report,) = harken.call("why_mail", id="finished@example.com")
    assert [wake["run"] for wake in file_report["wakes"]] == [RUNS["finished_files"]["run"]]
    assert [wake["run"] for wake in mail_report["wakes"]] == [RUNS["finished_mail"]["run"]]


def test_grant_allows_a_read_outside_the_roots(harken):
    assert [grant["operation"] for grant in harken.run_cli_json("grants")] == ["read_file"]
    queue_replies(harken.model, call_operation("read_file", path="~/private/diary.txt"))
    assert harken.ask("Read the diary")["state"] == "done"
    assert "Dear diary." in harken.model.requests[-1].results[0]


def test_reminder_is_pending_and_a_webhook_meets_the_expectation(harken):
    def get_pending_days():
        jobs = [job for job in harken.call("reminders", limit=100) if job["text"].startswith("Pending")]
        return {job["text"]: round((job["due"] - time.time()) / DAY_SECONDS) for job in jobs}

    assert get_pending_days() == {"Pending reminder": 5, "Pending expectation": 6}
    harken.call("wake", name="backup", text="")
    harken.wait_until(lambda: get_pending_days() == {"Pending reminder": 5})
