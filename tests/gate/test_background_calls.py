"""A slow call goes to the background, and its result comes back as a wake."""

import signal

import pytest

from harken.store.step_types import ResultStep
from tests.support import mcp
from tests.support.model import call_operation
from tests.support.notices import list_notices_by_key
from tests.support.steps import list_stored_steps
from tests.support.waiting import wait_until

CONFIG_TEMPLATE = '[worker]\nbackground_after = "0.2s"\nidle = "{}"\n[[gate.allow]]\ntarget = "mcp.odd"\n'


@pytest.fixture(autouse=True)
def configure_mcp_server(environment):
    environment.configure(
        CONFIG_TEMPLATE.format("5m") + mcp.build_misbehaving_server_table(environment.harken.directory)
    )


def start_background_call(environment, tool_call, trigger=None):
    """Have the model make `tool_call`, and return the calling run and the run of the detached call."""
    replies = iter([tool_call, "It is under way."])
    environment.model.script = lambda request: next(replies, "It is over.")
    run = environment.trigger_run(trigger or (lambda: environment.harken.ask("Please.")))
    background_run = environment.harken.list_runs()[-1]
    assert run["answer"] == "It is under way."
    assert (background_run["trigger"], background_run["thread"]) == ("slow", run["thread"])
    return run, background_run


def wait_for_result_prompt(environment, run):
    """Wait for the only final answer in the thread of `run`, and return the prompt that delivered the result."""

    def list_answers():
        notices = environment.harken.list_notices("message", "It is over.")
        return [notice for notice in notices if notice["thread"] == run["thread"]]

    assert len(environment.harken.wait_until(list_answers)) == 1
    return environment.model.requests[-1].prompt


def list_unknown_outcome_notices(environment, run):
    return [notice for notice in list_notices_by_key(environment.harken, "unknown:") if notice["run"] == run["id"]]


def count_server_calls(environment, line):
    path = environment.harken.directory / "calls"
    return path.read_text().splitlines().count(line) if path.exists() else 0


def test_thread_stays_responsive_and_result_arrives_as_untrusted_text(environment):
    run, background_run = start_background_call(environment, call_operation("mcp__odd__work", name="a"))
    environment.model.queue_responses("Still here.")
    assert environment.harken.ask("Are you there?", run["thread"])["answer"] == "Still here."
    environment.model.queue_responses("It is over.")
    (environment.harken.directory / "a").touch()
    prompt = wait_for_result_prompt(environment, run)
    assert "<outside>" in prompt
    assert "work gave a" in prompt
    assert environment.wait_for_run(background_run["id"])["state"] == "done"
    assert environment.harken.execute_sql("SELECT mark FROM threads WHERE id = ?", run["thread"]) == [
        ("the MCP server odd",)
    ]
    assert "work gave" not in environment.harken.run_cli("memory", "search", "work gave a", "--json").stdout


def test_result_of_routine_command_wakes_that_routine(environment):
    environment.harken.write_skill("builder", wake={"webhook": "build"})
    command = call_operation("run_shell", command="until [ -e go ]; do sleep 0.05; done; echo built")
    run, background_run = start_background_call(
        environment, command, lambda: environment.harken.run_cli("wake", "build")
    )
    wait_until((environment.harken.home.work / str(run["thread"])).exists)
    (environment.harken.home.work / str(run["thread"]) / "go").touch()
    result_run = environment.wait_for_run(background_run["id"] + 1)
    assert (result_run["routine"], result_run["thread"], result_run["outcome"]) == ("builder", run["thread"], "quiet")
    assert "built" in environment.model.requests[-1].prompt


def test_question_during_pause_is_answered_after_resume(environment):
    run, background_run = start_background_call(environment, call_operation("mcp__odd__confirm", name="b"))
    environment.harken.call("pause")
    (environment.harken.directory / "b").touch()
    question = environment.harken.wait_for_notice("How many?")
    environment.harken.call("resume")
    environment.harken.wait_until(lambda: environment.wait_for_run(background_run["id"])["waits_for"] == question["id"])
    environment.harken.run_cli("reply", question["id"], "3")
    assert '"count": 3' in wait_for_result_prompt(environment, run)


def test_call_lost_with_worker_is_unknown_and_not_repeated(environment):
    run, background_run = start_background_call(environment, call_operation("mcp__odd__work", name="c"))
    wait_until(lambda: count_server_calls(environment, "work c"))
    environment.harken.get_worker_process().send_signal(signal.SIGKILL)
    assert "unknown" in wait_for_result_prompt(environment, run)
    assert [result.status for result in list_stored_steps(environment.harken, background_run["id"], ResultStep)] == [
        "unknown"
    ]
    assert len(list_unknown_outcome_notices(environment, background_run)) == 1
    assert count_server_calls(environment, "work c") == 1


def test_stop_cancels_call_without_follow_up_run(environment):
    _, background_run = start_background_call(environment, call_operation("mcp__odd__work", name="d"))
    wait_until(lambda: count_server_calls(environment, "work d"))
    environment.harken.run_cli("stop")
    wait_until(lambda: not mcp.list_processes(environment.harken, "mcp_server.py"))
    environment.harken.wait_until(lambda: list_unknown_outcome_notices(environment, background_run))
    last_run = environment.harken.list_runs()[-1]
    assert (last_run["id"], last_run["state"]) == (background_run["id"], "cancelled")


def test_question_closes_when_call_times_out(environment):
    environment.configure(
        '[[gate.allow]]\ntarget = "mcp.odd"\n'
        + mcp.build_misbehaving_server_table(environment.harken.directory, 'timeout = "3s"')
    )
    environment.run_request(call_operation("mcp__odd"))
    (environment.harken.directory / "e").touch()
    run = environment.run_request(call_operation("mcp__odd__confirm", name="e"))
    environment.harken.wait_until(lambda: environment.wait_for_run(run["id"])["state"] == "done", 20)
    (result,) = list_stored_steps(environment.harken, run["id"], ResultStep)
    assert result.status == "unknown"
    assert "in time" in result.text  # No field distinguishes a timeout from another interruption.
    assert not environment.harken.list_notices("question", "How many?")[-1]["open"]


def test_idle_worker_exits_only_after_call_ends(environment):
    environment.configure(
        CONFIG_TEMPLATE.format("0.1s") + mcp.build_misbehaving_server_table(environment.harken.directory)
    )
    run, _ = start_background_call(environment, call_operation("run_shell", command="sleep 2; echo rested"))
    assert "rested" in wait_for_result_prompt(environment, run)
    wait_until(lambda: environment.harken.call("status")["worker_pid"] is None)
