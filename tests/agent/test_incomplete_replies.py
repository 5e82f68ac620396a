"""Runs whose model replies are cut off or refused."""

import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.agent.continuation import join_text
from harken.agent.prompt_templates import read_prompt
from harken.models.errors import InvalidReplyError, RefusalError
from harken.models.profile import DEFAULT_PROFILE
from harken.store.step_types import IncompleteReplyStep
from tests.support.daemon import Harken
from tests.support.model import Call
from tests.support.notices import list_notices_by_key
from tests.support.steps import list_error_codes, list_stored_steps
from tests.support.wire_formats import INPUT_TOKENS, ErrorReply, Reply, WireServer

ANSWER = "The deposit is 1,850 EUR, and it is due on 3 March."


@pytest.fixture(scope="module")
def server():
    with closing(WireServer()) as server:
        yield server


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, server, fork_server):
    daemon = Harken(tmp_path_factory.mktemp("daemon"), server, fork_server)
    yield daemon.start()
    daemon.stop()
    assert "Traceback" not in daemon.log, daemon.log


def collect_events(daemon):
    events = []
    daemon.call("ask", text="How much is the deposit?", on_event=events.append, timeout=120)
    return events


def get_incomplete_reason(daemon):
    """Return why the last incomplete reply of the newest run was continued or requested again."""
    return list_stored_steps(daemon, daemon.list_runs()[-1]["id"], IncompleteReplyStep)[-1].reason


@given(st.lists(st.integers(0, 10**6), min_size=6, max_size=40, unique=True), st.data())
def test_join_text_removes_the_overlap(numbers, data):
    text = " ".join(f"item{number}" for number in numbers)
    cut_index = data.draw(st.integers(20, len(text)))
    overlap_start = data.draw(st.integers(0, cut_index - 20))
    assert join_text(text[:cut_index], text[overlap_start:]) == text


@pytest.mark.parametrize("continuation", ["deposit is 1,850 EUR, and it is due on 3 March.", ANSWER[18:], ANSWER])
def test_reply_at_the_token_limit_is_continued_and_shown_once(daemon, server, continuation):
    server.queue_replies(Reply(ANSWER[:18], "length"), Reply(continuation))
    events = collect_events(daemon)
    assert events[-1]["answer"] == ANSWER
    assert "".join(event["text"] for event in events if event["kind"] == "said") == ANSWER
    assert server.requests[1]["messages"][-2] == {"role": "assistant", "content": ANSWER[:18]}


def test_broken_stream_is_retracted_and_retried(daemon, server):
    server.queue_replies(Reply(ANSWER[:18], "reset"), Reply(ANSWER))
    events = collect_events(daemon)
    assert [event["kind"] for event in events][-4:] == ["said", "retracted", "said", "ended"]
    assert events[-1]["answer"] == ANSWER


def test_reasoning_in_the_text_is_retracted_once_and_then_never_streamed(daemon, server):
    reply = Reply(f"They mean the flat in Leeds.\n</think>\n\n{ANSWER}")
    server.queue_replies(reply)
    events = collect_events(daemon)
    assert [event["kind"] for event in events][-4:] == ["said", "retracted", "said", "ended"]
    assert events[-1]["answer"] == ANSWER

    server.queue_replies(Reply("They mean the flat in Leeds, or", "length"), reply)
    events = collect_events(daemon)
    assert "".join(event["text"] for event in events if event["kind"] == "said") == events[-1]["answer"] == ANSWER
    assert "Leeds" not in json.dumps(server.requests)

    server.queue_replies(Reply(ANSWER))
    assert [event["text"] for event in collect_events(daemon) if event["kind"] == "said"] == [ANSWER]


@pytest.mark.parametrize("ending", ["length", "eof"])
def test_tool_call_of_an_incomplete_reply_is_never_executed(daemon, server, ending):
    tool_call = Call("schedule", json.dumps({"when": "in 1 hour", "text": "Pay 1"}))
    server.queue_replies(Reply(ending=ending, call=tool_call), Reply(ANSWER))
    result = daemon.ask("How much is the deposit?")
    assert (result["answer"], result["receipts"]) == (ANSWER, [])
    assert "Pay 1" not in json.dumps(server.requests)
    assert (read_prompt("output-limit") in json.dumps(server.requests[1]["messages"][-1])) == (ending == "length")


@pytest.mark.parametrize(
    ("ending", "request_count", "error_type"),
    [("length", DEFAULT_PROFILE.max_incomplete_replies, InvalidReplyError), ("refusal", 1, RefusalError)],
)
def test_failure_is_reported_without_the_partial_text(daemon, server, ending, request_count, error_type):
    server.queue_replies(Reply(ANSWER[:18], ending))
    process = daemon.run_cli("ask", "How much is the deposit?", exit_code=1)
    assert process.stdout == ""
    run = daemon.list_runs()[-1]
    assert run["answer"] in process.stderr
    assert list_error_codes(daemon, run["id"]) == [error_type.code]
    assert len(list_stored_steps(daemon, run["id"], IncompleteReplyStep)) == request_count - 1
    assert len(server.requests) == request_count
    assert daemon.execute_sql("SELECT tokens > ? FROM costs ORDER BY run DESC", request_count * INPUT_TOKENS)[0] == (1,)


def test_routine_that_is_cut_off_in_its_reasoning_fails(daemon, server):
    server.queue_replies(Reply(ending="length", reasoning="The freezer is warm, so"))
    daemon.write_skill("freezer", wake={"webhook": "freezer"})
    daemon.run_cli("wake", "freezer", "It is at 4 degrees.")
    notice = daemon.wait_for_notice("routine:freezer", "health")
    assert get_incomplete_reason(daemon) in notice["body"]


def test_incomplete_reply_of_a_delegated_task_is_a_failed_result(daemon, server):
    delegation = Call("execute_operation", json.dumps({"id": "delegate_task", "args": {"task": "Find the deposit."}}))
    incomplete_replies = [Reply(ANSWER[:18], "eof")] * DEFAULT_PROFILE.max_incomplete_replies
    server.queue_replies(Reply(call=delegation), *incomplete_replies, Reply("That failed."))
    daemon.ask("Delegate the search.")
    result = server.requests[DEFAULT_PROFILE.max_incomplete_replies + 1]["messages"][-1]["content"]
    assert result.startswith("failed")
    assert get_incomplete_reason(daemon) in result
    assert ANSWER[:18] not in result


def test_one_oversized_message_does_not_shrink_the_window(daemon, server):
    error = {"type": "exceed_context_size_error", "message": "request exceeds the context", "n_ctx": 32_768}
    server.queue_replies(ErrorReply(400, {"error": error}))
    result = daemon.ask("Proofread: " + "a long clause " * 7000)
    assert list_error_codes(daemon, result["run"]) == [InvalidReplyError.code]
    assert error["message"] in result["answer"]
    assert len(server.requests) == 1
    assert not list_notices_by_key(daemon, "window:")


def test_workflow_stops_at_a_step_whose_reply_is_incomplete(daemon, server):
    steps = [{"id": "draft", "prompt": "Write the letter."}, {"id": "check", "prompt": "Proofread {draft}"}]
    front_matter = {"name": "letter", "description": "Writes a letter.", "metadata": {"harken": {"steps": steps}}}
    (daemon.home.skills / "letter.md").write_text(f"---\n{json.dumps(front_matter)}\n---\n")
    daemon.call("skills")
    server.queue_replies(Reply("Dear Ms", "eof"))
    result = daemon.ask("/letter")
    assert result["state"] == "failed"
    assert get_incomplete_reason(daemon) in result["answer"]
    assert "Proofread" not in json.dumps(server.requests)
