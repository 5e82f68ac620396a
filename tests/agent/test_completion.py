"""A run is shown as done only on recorded evidence."""

import pytest

from tests.support.model import call, call_operation

SET_REMINDER = call("schedule", when="in 3 hours", text="Water the plants")
SET_IMPOSSIBLE_REMINDER = call("schedule", when="whenever", text="Water the plants")
READ_MISSING_FILE = call("read_file", path="~/Documents/missing.txt")
WRITE_FILE = call("write_file", path="a.md", content="x")
READ_FILE = call("read_file", path="~/Documents/plants.txt")


@pytest.mark.parametrize(
    ("replies", "expected_outcome", "expected_display_state"),
    [
        ([SET_REMINDER], "answered", "done"),
        ([SET_IMPOSSIBLE_REMINDER, SET_REMINDER], "answered", "done"),
        ([READ_MISSING_FILE, READ_FILE], "answered", "ended"),
        (["Das kann ich leider nicht."], "answered", "ended"),
        ([call_operation("edit_file", path="a.md", old="", new="x"), WRITE_FILE], "answered", "done"),
        ([call_operation("run_shell", command="exit 3")], "incomplete", "incomplete"),
        ([READ_MISSING_FILE, call("search_memory", query="plants")], "incomplete", "incomplete"),
        ([READ_MISSING_FILE], "incomplete", "incomplete"),
        ([SET_IMPOSSIBLE_REMINDER, READ_FILE], "incomplete", "incomplete"),
        ([SET_REMINDER, call_operation("read_file", path="~/.ssh/id_rsa")], "incomplete", "incomplete"),
        ([READ_MISSING_FILE, call("notify", title="Sorry", body="No such file.")], "incomplete", "incomplete"),
    ],
)
def test_outcome_follows_the_stored_results(environment, replies, expected_outcome, expected_display_state):
    environment.write_file("Documents/plants.txt")
    run = environment.run_request(*replies)
    assert run["outcome"] == expected_outcome
    assert environment.harken.call("runs_page", limit=1)["rows"][0]["display_state"] == expected_display_state


def test_denied_change_is_incomplete(environment):
    run = environment.run_request(SET_REMINDER, call("write_file", path="~/elsewhere.txt", content="x"), READ_FILE)
    run, _ = environment.answer_approvals(run, "deny")
    assert run["outcome"] == "incomplete"


def test_routine_that_ends_silently_after_a_failure_fails_its_heartbeat(environment):
    environment.harken.write_skill("gardener", wake={"webhook": "garden"})
    environment.model.queue_responses(READ_MISSING_FILE, "")
    run = environment.trigger_run(lambda: environment.harken.call("wake", name="garden"))
    assert run["outcome"] == "incomplete"
    assert "missing.txt" in environment.harken.wait_for_notice("routine:gardener", "health")["body"]
    assert environment.harken.find_heartbeat("routine:gardener")["state"] == "failed"
    environment.model.queue_responses("")
    environment.trigger_run(lambda: environment.harken.call("wake", name="garden"))
    assert environment.harken.find_heartbeat("routine:gardener")["state"] == "ok"
