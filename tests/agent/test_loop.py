"""The agent loop through a real daemon and a scripted HTTP model."""

from harken.agent.review import UnfinishedWorkError
from harken.models.errors import InvalidReplyError, RequestRejectedError
from harken.store.result_details import ReminderListing
from harken.store.step_types import PromptStep, ResultCode, ResultStep
from tests.support.model import Call, ErrorResponse, RawResponse, call, call_operation
from tests.support.steps import list_error_codes, list_stored_steps


def test_answer_is_streamed(harken):
    events = []
    harken.start().call("ask", text="hi", on_event=events.append)
    assert [event["text"] for event in events if event["kind"] == "said"] == ["Hel", "lo."]


def test_each_request_extends_the_previous_and_the_prefix_is_constant(harken, model):
    model.queue_responses(call("search_memory", query="x"), "One.")
    thread_id = harken.start().ask("first")["thread"]
    harken.restart()
    harken.run_cli("ask", "second", "--thread", thread_id)
    harken.ask("another thread")
    for previous_request, next_request in zip(model.requests[:3], model.requests[1:4], strict=True):
        assert next_request.messages[: len(previous_request.messages)] == previous_request.messages
    assert len({str((request.messages[0], request.json["tools"])) for request in model.requests}) == 1
    assert "(Europe/Berlin)" in model.requests[0].prompt
    assert not {"temperature", "max_tokens", "max_completion_tokens"} & model.requests[0].json.keys()


def test_common_operations_are_native_and_any_can_be_executed(harken, model):
    model.queue_responses(call_operation("notify", title="Through", body="execute"), call_operation("list_reminders"))
    harken.start().ask("go")
    native_names = {"notify", "schedule", "remember", "search_memory", "read_file", "ask_human", "execute_operation"}
    assert native_names <= set(model.requests[0].tools)
    assert len(harken.list_notices(containing="Through")) == 1
    listing_result = list_stored_steps(harken, 1, ResultStep)[-1]
    assert listing_result.details == ReminderListing(())
    assert model.requests[-1].results[1] == listing_result.text


def test_every_invalid_call_gets_an_actionable_result(harken, model):
    calls = [
        Call("notify", '{"title": '),
        call("notfy"),
        call("notify", title="x"),
        call("schedule", when="2023-01-01", text="x"),
    ]
    model.queue_responses(calls)
    assert harken.start().ask("go")["state"] == "done"
    truncated_result, misspelled_result, incomplete_result, past_time_result = model.requests[-1].results
    results = list_stored_steps(harken, 1, ResultStep)
    assert [(result.status, result.failure) for result in results] == [("failed", "arguments")] * 4
    assert [result.code for result in results] == [None, ResultCode.UNKNOWN_OPERATION, None, None]
    assert truncated_result.startswith("failed: ")
    assert "notify" in misspelled_result
    assert incomplete_result.count("body") > truncated_result.count("body")  # Both list the parameters.
    assert "1 Jan 2023" in past_time_result
    assert not harken.list_notices()


def test_run_ends_at_its_step_limit(harken, model):
    harken.configure("[budget]\nsteps = 4")
    model.script = lambda request: call("search_memory", query=str(request.step))
    error_output = harken.start().run_cli("ask", "go", exit_code=1).stderr
    assert "4 steps" in error_output
    assert "[budget]" in error_output
    assert len(model.requests) == 4
    assert harken.list_runs()[0]["outcome"] == "over budget"


def test_invalid_reply_fails_only_its_run_and_can_be_retried(harken, model):
    harken.start()
    for reply, error_type, server_text in (
        (RawResponse(b"data: {nonsense\n\n"), InvalidReplyError, "line 1 column 2"),  # From the JSON decoder.
        (ErrorResponse(400, "no such parameter"), RequestRejectedError, "no such parameter"),
        ("", InvalidReplyError, None),
    ):
        model.script = lambda request, reply=reply: "Fine." if request.prompt.endswith("good") else reply
        failed_result = harken.ask("bad")
        assert failed_result["state"] == "failed"
        assert list_error_codes(harken, failed_result["run"]) == [error_type.code]
        assert server_text is None or server_text in failed_result["answer"]
        assert harken.ask("good")["answer"] == "Fine."
        retry_answer = f"Second answer of run {failed_result['run']}."
        model.queue_responses(retry_answer, retry_answer)
        harken.run_cli("retry", failed_result["run"])
        harken.wait_for_notice(retry_answer)


def test_background_run_is_quiet_unless_it_notifies(harken, model):
    harken.start().write_skill("reader", wake={"files": "~/Documents/*"})
    for run_count, reply in enumerate(["**HEARTBEAT_OK**", "Nothing new. NO_REPLY", ""], 1):
        model.queue_responses(reply)
        (harken.documents / str(run_count)).write_text("x")
        assert harken.wait_for_runs(run_count)[-1]["outcome"] == "quiet"
    assert not harken.list_notices()


def test_unsupported_reminder_claim_is_retried_and_then_reported(harken, model):
    model.script = lambda request: "Your reminder is set for 5pm."
    result = harken.start().ask("remind me at 5pm")
    assert list_error_codes(harken, result["run"]) == [UnfinishedWorkError.code]
    (violation,) = list_stored_steps(harken, result["run"], PromptStep)[-1].violations
    assert "schedule" in violation
    assert violation in model.requests[1].prompt
    assert violation in result["answer"]
    assert len(model.requests) == 3


def test_reply_resumes_the_run_that_asked_the_question(harken, model):
    model.queue_responses(
        lambda request: call("ask_human", question=f"About {request.prompt[-1]}?", options=["red", "blue"]),
        lambda request: f"{request.prompt[-1]}: {request.results[0]}",
    )
    older_result = harken.start().ask("topic A")
    newer_result = harken.ask("topic B")
    harken.restart()
    output = harken.run_cli("reply", older_result["notice"]["id"], "2").stdout
    assert output.startswith("A: ")
    assert output.endswith(" blue\n")
    assert [run["state"] for run in harken.list_runs() if run["id"] == newer_result["run"]] == ["waiting"]


def test_waiting_run_does_not_block_its_thread(harken, model):
    model.queue_responses(call("ask_human", question="Which?"))
    waiting_result = harken.start().ask("first")
    model.queue_responses("Meanwhile.", "Resumed.")
    assert harken.ask("second", waiting_result["thread"])["answer"] == "Meanwhile."
    assert harken.run_cli("reply", waiting_result["notice"]["id"], "that one").stdout == "Resumed.\n"


def test_provider_key_is_not_sent_to_another_server(harken, model):
    del harken.env["HARKEN_SECRET_MODEL"]
    harken.env["OPENAI_API_KEY"] = "sk-for-openai-only"
    harken.start().ask("hi")
    assert "sk-for" not in model.requests[0].headers["Authorization"]
    harken.run_cli("secret", "set", "model", "--file", stdin="for-this-server")
    harken.ask("hi")
    assert model.requests[1].headers["Authorization"] == "Bearer for-this-server"
