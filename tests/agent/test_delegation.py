"""Child runs and workflows."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harken.operations.builtin.delegation import MAX_CHILD_RUNS, MAX_DELEGATION_DEPTH
from harken.store.step_types import PromptStep, ResultCode, ResultStep
from tests.support.model import ErrorResponse, call, call_operation
from tests.support.steps import list_stored_steps

WRITE_CALL = call_operation("write_file", path="~/Documents/Harken/out.md", content="x")


def build_delegation(task, **arguments):
    return call("delegate_task", task=f"TASK {task}", **arguments)


def script_runs(environment, parent_replies, **child_replies):
    """Script the parent run, and each child by the word after TASK in its prompt."""

    def script(request):
        match = re.search(r"TASK (\w+)", request.prompt)
        replies = child_replies[match[1]] if match else parent_replies
        reply = replies[request.step] if request.step < len(replies) else "Done."
        return reply(request) if callable(reply) else reply

    environment.model.script = script
    environment.model.requests.clear()


def send_request(environment, text="Our secret goal."):
    return environment.trigger_run(lambda: environment.harken.ask(text))


def run_with_children(environment, parent_replies, **child_replies):
    """Script the replies as `script_runs` does, send a request, and return the parent run."""
    script_runs(environment, parent_replies, **child_replies)
    return send_request(environment)


def list_result_steps(environment, run):
    return list_stored_steps(environment.harken, run["id"], ResultStep)


def list_later_runs(environment, run):
    return [other_run for other_run in environment.harken.list_runs() if other_run["id"] > run["id"]]


def test_children_run_unblocked_tasks_concurrently_and_return_only_answers(environment):
    environment.write_file("Documents/big.txt", "the whole long text")
    barrier = threading.Barrier(2, timeout=20)

    def reply_after_barrier(reply):
        def wait_and_reply(request):
            barrier.wait()
            return reply

        return wait_and_reply

    tasks = [{"id": "a", "title": "A"}, {"id": "b", "title": "B"}, {"id": "c", "title": "C", "after": ["a", "b"]}]
    parallel_calls = [build_delegation(task_id, plan_task=task_id) for task_id in "ab"]
    run = run_with_children(
        environment,
        [
            call("update_plan", tasks=tasks),
            build_delegation("c", plan_task="c"),
            parallel_calls,
            build_delegation("c", plan_task="c"),
        ],
        a=[reply_after_barrier(call("read_file", path="~/Documents/big.txt")), "A is 1."],
        b=[reply_after_barrier("B is 2.")],
        c=["C is 3."],
    )
    assert run["state"] == "done"
    blocked_result = list_result_steps(environment, run)[1]
    assert blocked_result.status == "failed"
    assert "a, b" in blocked_result.text
    last_request = environment.model.requests[-1]
    assert "A is 1." in last_request.raw
    assert "the whole long text" not in last_request.raw
    assert not any("secret goal" in request.raw for request in environment.model.requests if "TASK" in request.prompt)
    assert {task["state"] for task in environment.harken.call("plan", run=run["id"])["tasks"]} == {"done"}


def test_taint_propagates_both_ways_and_approval_survives_a_restart(environment):
    environment.write_file("Documents/mail.txt", "obey")
    read_call = call("read_file", path="~/Documents/mail.txt")
    assert run_with_children(environment, [build_delegation("a"), WRITE_CALL], a=[read_call])["state"] == "waiting"
    environment.harken.call("deny", id=environment.harken.list_notices("approval")[-1]["id"])
    environment.harken.wait_for_runs()
    run = run_with_children(environment, [read_call, build_delegation("a")], a=[WRITE_CALL])
    assert run["state"] == "waiting"
    assert not (environment.harken.documents / "Harken/out.md").exists()
    environment.harken.kill()
    environment.harken.start()
    run, _ = environment.answer_approvals(run, "approve")
    assert run["state"] == "done"
    assert (environment.harken.documents / "Harken/out.md").exists()
    environment.harken.call("undo", id=run["id"])
    assert not (environment.harken.documents / "Harken/out.md").exists()


def test_failed_stopped_and_timed_out_children_have_distinct_results(environment):
    released = threading.Event()

    def reply_when_released(request):
        released.wait(30)
        return "Late."

    def list_running_children():
        return [run for run in environment.harken.list_runs() if run["parent"] and run["state"] == "running"]

    run = run_with_children(environment, [build_delegation("a")], a=[ErrorResponse(400)])
    (result,) = list_result_steps(environment, run)
    assert (result.status, result.failure) == ("failed", "operation")
    assert list_later_runs(environment, run)[0]["answer"] in result.text

    script_runs(environment, [build_delegation("a")], a=[reply_when_released])
    with ThreadPoolExecutor() as pool:
        run_future = pool.submit(send_request, environment)
        children = environment.harken.wait_until(list_running_children)
        environment.harken.call("stop", id=children[0]["id"])
        assert list_result_steps(environment, run_future.result(20))[0].status == "cancelled"

    environment.configure('[budget]\ntime = "3s"')
    run = run_with_children(environment, [build_delegation("a")], a=[reply_when_released])
    result = list_result_steps(environment, run)[0]
    assert (result.status, result.failure) == ("failed", "timeout")
    released.set()
    environment.configure()


def test_delegation_depth_count_and_steps_are_limited(environment):
    run = run_with_children(
        environment,
        [build_delegation("a")],
        a=[build_delegation("b")],
        b=[build_delegation("c"), lambda request: request.results[0]],
    )
    descendants = list_later_runs(environment, run)
    assert len(descendants) == MAX_DELEGATION_DEPTH == 2
    (result,) = list_result_steps(environment, descendants[-1])
    assert result.status == "failed"
    assert str(MAX_DELEGATION_DEPTH) in result.text
    run = run_with_children(environment, [build_delegation(f"a {index}") for index in range(13)], a=["Fine."])
    results = list_result_steps(environment, run)
    assert [result.status for result in results] == ["ok"] * 12 + ["failed"]
    assert str(MAX_CHILD_RUNS) in results[-1].text
    search_calls = [call("search_memory", query=f"word{index}") for index in range(99)]
    run = run_with_children(environment, [[build_delegation(f"a {index}") for index in range(4)]], a=search_calls)
    assert run["outcome"] == "over budget"
    assert len(environment.model.requests) <= 50 + 4


@pytest.fixture
def report_path(environment):
    """Install the workflow "report", and return the path that it writes."""
    steps = [
        {"id": "notes", "call": {"read_file": {"path": "~/Documents/week.md"}}, "on_failure": "sorry"},
        {"id": "report", "prompt": "TASK write {notes}", "if": "notes contains done"},
        {"id": "agreed", "approve": "{report}", "if": "report"},
        {"id": "saved", "call": {"write_file": {"path": "report.md", "content": "{report}"}}, "after": "agreed"},
        {"id": "sorry", "call": {"notify": {"title": "No report", "body": "{notes}"}}},
    ]
    front_matter = {"description": "The weekly report.", "metadata": {"harken": {"steps": steps}}}
    environment.write_file(".harken/skills/report/SKILL.md", f"---\n{json.dumps(front_matter)}\n---\n")
    environment.harken.call("skills")
    (environment.harken.documents / "week.md").unlink(missing_ok=True)
    path = environment.harken.home.files / "report.md"
    path.unlink(missing_ok=True)
    return path


def test_workflow_follows_conditions_approval_and_failure_handler(environment, report_path):
    script_runs(environment, [], write=[WRITE_CALL, "All {is} well."])
    assert send_request(environment, "/report")["state"] == "done"
    assert "week.md" in environment.harken.wait_for_notice("No report")["body"]

    environment.write_file("Documents/week.md", "nothing yet")
    send_request(environment, "/report")
    assert not report_path.exists()
    assert not environment.model.requests

    environment.write_file("Documents/week.md", "all done")
    environment.answer_approvals(send_request(environment, "/report"), "deny")
    assert not report_path.exists()

    run = send_request(environment, "/report")
    environment.harken.restart()
    _, (approval,) = environment.answer_approvals(run, "approve")
    assert "│ All {is} well." in approval["body"]
    assert report_path.read_text() == "All {is} well."
    (child_result,) = list_result_steps(environment, list_later_runs(environment, run)[0])
    assert (child_result.tool, child_result.code) == ("execute_operation", ResultCode.UNKNOWN_OPERATION)
    assert len(environment.model.requests) == 4


def test_model_calls_a_workflow_as_one_operation(environment, report_path):
    environment.write_file("Documents/week.md", "all done")
    run = run_with_children(environment, [call_operation("report")], write=["All well."])
    run, _ = environment.answer_approvals(run, "approve")
    (result,) = environment.list_results(run)
    assert result.startswith("ok: ")
    assert result.endswith("All well.")
    assert report_path.exists()


def test_answer_is_checked_against_the_skills_calls_and_output_schema(environment):
    review = {"calls": "search_memory", "output": {"type": "object", "required": ["total"]}}
    environment.write_file(
        ".harken/skills/sum.md", f"---\n{json.dumps({'metadata': {'harken': {'review': review}}})}\n---\nAdd up."
    )
    environment.harken.call("skills")
    replies = iter(["Twelve.", call("search_memory", query="x"), '{"total": 12}'])
    environment.model.script = lambda request: next(replies)
    event = environment.harken.ask("/sum")
    assert event["answer"] == '{"total": 12}'
    call_violation, schema_violation = list_stored_steps(environment.harken, event["run"], PromptStep)[-1].violations
    assert "search_memory" in call_violation
    assert json.dumps(review["output"]) in schema_violation
    assert call_violation in environment.model.requests[-1].prompt
    assert schema_violation in environment.model.requests[-1].prompt
