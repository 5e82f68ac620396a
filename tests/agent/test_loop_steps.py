"""The order of the loop's steps, the result of every call, and the limits before each model call."""

import asyncio

import pytest
from pydantic_ai.messages import ToolCallPart

from harken.agent.limits import BudgetExceededError, RepeatedCallsError
from harken.agent.review import UnfinishedWorkError
from harken.common.run_events import OperationFinished, TokenUsage
from harken.models.errors import InvalidReplyError
from harken.operations.operation import Action, Result, Risk, Waiting, operation
from harken.store import usage, wakes
from harken.store.step_types import PromptStep, ResultCode, ResultStep, ReviewStep
from tests.agent.harness import (
    append_prompt,
    append_response,
    build_call,
    list_step_kinds,
    list_tool_returns,
)
from tests.gate.context_builder import build_routine

SCHEDULE_CALL = build_call("schedule", when="in 1 hour", text="Tea")
WRITE_CALL = build_call("write_file", path="~/Documents/Harken/a.md", content="x")


@operation()
async def echo(context, text: str) -> Result:
    return Result(text)


@operation()
async def raise_error(context) -> Result:
    raise RuntimeError("broken")


async def assess_sensitive(context):
    return Action(Risk.SENSITIVE, "Publish")


@operation(assess_sensitive)
async def publish(context) -> Result:
    return Result("Published.")


@pytest.fixture(autouse=True)
def add_test_operations(agent):
    agent.add_operations(echo, raise_error, publish)


async def test_intent_precedes_result_and_answer_is_last(agent):
    context = await agent.start_request()
    assert await agent.run_loop(context, SCHEDULE_CALL, "Fine.") == "Fine."
    stored_context = await agent.reload_context(context)
    assert list_step_kinds(stored_context) == ["prompt", "response", "intent", "result", "response"]
    assert sum(isinstance(event, OperationFinished) for event in agent.events) == 1
    assert agent.model.questions == []  # The receipt of `schedule` needs no reviewer.


async def test_every_call_gets_a_result_in_call_order(agent):
    calls = [
        build_call("missing_operation"),
        ToolCallPart("echo", "{not JSON"),
        build_call("raise_error"),
        build_call("echo", text="last"),
    ]
    context = await agent.start_request()
    await agent.run_loop(context, calls, "Fine.")
    results = context.journal.list_steps(ResultStep)
    assert [result.status for result in results] == ["failed", "failed", "failed", "ok"]
    assert results[0].code is ResultCode.UNKNOWN_OPERATION
    tool_returns = list_tool_returns(agent.model.requests[-1].messages)
    assert [part.tool_call_id for part in tool_returns] == [call.tool_call_id for call in calls]


async def test_reads_run_concurrently_and_are_stored_in_call_order(agent):
    second_read_ended = asyncio.Event()

    @operation(timeout=5)
    async def read_first(context) -> Result:
        await second_read_ended.wait()
        return Result("first")

    @operation()
    async def read_second(context) -> Result:
        second_read_ended.set()
        return Result("second")

    agent.add_operations(read_first, read_second)
    context = await agent.start_request()
    await agent.run_loop(context, [build_call("read_first"), build_call("read_second")], "Fine.")
    assert [result.text for result in context.journal.list_steps(ResultStep)] == ["first", "second"]


async def test_call_that_needs_approval_blocks_later_calls(agent):
    context = await agent.start_request()
    with pytest.raises(Waiting):
        await agent.run_loop(context, [build_call("echo", text="a"), build_call("publish"), SCHEDULE_CALL])
    assert [result.tool for result in context.journal.list_steps(ResultStep)] == ["echo"]


async def test_resumed_run_performs_only_unanswered_calls(agent):
    context = await agent.start_request()
    await append_prompt(context)
    response = await append_response(context, [build_call("echo", text="a"), build_call("echo", text="b")])
    await context.journal.append_step(ResultStep(call_key=response.tool_calls[0].key, tool="echo", text="stored"))
    await agent.run_loop(await agent.reload_context(context), "Fine.")
    (request,) = agent.model.requests
    assert [part.content for part in list_tool_returns(request.messages)] == ["stored", "b"]


async def test_owner_message_cancels_pending_calls_and_joins_the_run(agent):
    @operation()
    async def receive_message(context) -> Result:
        async with agent.db.write() as tx:
            await wakes.enqueue_owner_message(tx, "Stop that.", context.journal.run.thread_id)
        return Result("Received.")

    agent.add_operations(receive_message)
    context = await agent.start_request()
    await agent.run_loop(context, [build_call("receive_message"), SCHEDULE_CALL], "Fine.")
    assert [result.status for result in context.journal.list_steps(ResultStep)] == ["ok", "cancelled"]
    assert context.journal.list_steps(PromptStep)[-1].steering_run_id == context.journal.run.id + 1


async def test_empty_reply_is_not_stored(agent):
    context = await agent.start_request()
    with pytest.raises(InvalidReplyError) as raised:
        await agent.run_loop(context, " ")
    assert raised.value.is_transient
    assert list_step_kinds(context) == ["prompt"]


async def test_step_limit_is_checked_after_results_and_before_the_model_call(agent):
    agent.configure(budget={"steps": 2})
    context = await agent.start_request()
    with pytest.raises(BudgetExceededError):
        await agent.run_loop(context, *(build_call("echo", text=text) for text in "abc"))
    assert len(agent.model.requests) == 2
    assert list_step_kinds(context) == ["prompt", "response", "result", "response", "result"]


async def test_answer_in_the_last_allowed_step_is_returned(agent):
    agent.configure(budget={"steps": 1})
    assert await agent.run_loop(await agent.start_request(), "Fine.") == "Fine."


async def test_skill_step_limit_ignores_synthetic_responses(agent):
    routine = build_routine(before=[{"echo": {"text": "a"}}], terms={"budget": {"steps": 1}})
    with pytest.raises(BudgetExceededError):
        await agent.run_loop(await agent.start_routine(routine), build_call("echo", text="b"), "Fine.")
    assert len(agent.model.requests) == 1


async def test_daily_cap_suspends_the_run_before_the_model_call(agent):
    agent.configure(budget={"tokens": 100})
    async with agent.db.write() as tx:
        await usage.record_usage(tx, agent.config, None, TokenUsage("scripted", True, 100, 1, 0, None))
    with pytest.raises(Waiting):
        await agent.run_loop(await agent.start_request(), "Fine.")
    assert agent.model.requests == []


async def test_repeated_calls_get_one_warning_and_then_end_the_run(agent):
    spellings = ['{"text": "a"}', '{"text":"a"}', {"text": "a"}, {"text": "a"}]
    context = await agent.start_request()
    with pytest.raises(RepeatedCallsError):
        await agent.run_loop(context, *(ToolCallPart("echo", arguments) for arguments in spellings))
    assert list_step_kinds(context) == ["prompt", *["response", "result"] * 3, "prompt", "response", "result"]


@pytest.mark.parametrize(("model_name", "request_count"), [("scripted", 3), ("local", 2)])
async def test_rejected_answer_is_retried_as_often_as_the_profile_allows(agent, model_name, request_count):
    agent.configure(model={"name": model_name})
    context = await agent.start_request()
    with pytest.raises(UnfinishedWorkError) as raised:
        await agent.run_loop(context, *["I've sent the email to Anna."] * 5)
    assert len(agent.model.requests) == request_count
    assert raised.value.violations == context.journal.list_steps(PromptStep)[-1].violations != ()


@pytest.mark.parametrize(
    ("reviews", "verdicts", "expected_answer"),
    [
        ([{"missing": "b.md", "finished": False}, {"missing": "", "finished": True}], ["unfinished", "finished"], "2"),
        ([InvalidReplyError("No JSON.")], ["unusable"], "1"),
    ],
)
async def test_reviewer_verdict_decides_whether_the_run_continues(agent, tmp_path, reviews, verdicts, expected_answer):
    (tmp_path / "Documents/Harken").mkdir(parents=True)
    agent.model.answers += reviews
    context = await agent.start_request()
    assert await agent.run_loop(context, WRITE_CALL, "1", "2") == expected_answer
    async with context.journal.write():  # The last verdict is deferred to the next transaction.
        pass
    assert [step.verdict for step in context.journal.list_steps(ReviewStep)] == verdicts
