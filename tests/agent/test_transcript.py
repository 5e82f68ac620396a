"""The messages that are rebuilt from stored steps, and the stage of compaction that is chosen for their size."""

import pytest
from pydantic_ai.messages import ThinkingPart

from harken.agent.compaction import compact_transcript, offload_large_result
from harken.agent.prompt_templates import fence_untrusted
from harken.agent.transcript import Transcript
from harken.models.errors import InvalidReplyError
from harken.operations.operation import Result
from harken.security.taint import Taint
from harken.store.step_types import CompactionStep, ResultCode, SummaryFailureStep, ToolCall
from tests.agent.harness import append_exchange, append_prompt, append_response, build_call, list_tool_returns

CAPACITY_BYTES = 10_000
SUMMARY = "The first parts have been handled."


def create_transcript(context):
    return Transcript(context.journal, "Instructions.")


def list_result_texts(context):
    return [part.content for part in list_tool_returns(create_transcript(context).build_messages())]


async def compact_to_capacity(agent, context):
    """Compact to CAPACITY_BYTES, and return the transcript as it is rebuilt afterwards."""
    transcript = create_transcript(context)
    await compact_transcript(context, transcript, agent.model, CAPACITY_BYTES)
    assert transcript.count_bytes() <= CAPACITY_BYTES
    return transcript


async def append_long_responses(context, response_count):
    """Store exchanges whose size is in their arguments, which no placeholder replaces."""
    for index in range(response_count):
        await append_exchange(context, arguments={"text": "x" * 1000}, receipt=f"receipt-{index}")


@pytest.fixture
async def context(agent):
    context = await agent.start_request("first-request")
    await append_prompt(context, "first-prompt")
    return context


async def test_incremental_messages_equal_those_rebuilt_from_the_store(agent, context):
    transcript = create_transcript(context)
    first_messages = transcript.build_messages()
    await append_exchange(context, "a")
    transcript.build_messages()
    await append_prompt(context, "second-prompt")
    messages = transcript.build_messages()
    rebuilt = create_transcript(await agent.reload_context(context))

    def list_contents(messages):
        return [
            [part.args if message.kind == "response" else part.content for part in message.parts]
            for message in messages
        ]

    assert messages[:1] == first_messages
    assert list_contents(messages) == [["first-prompt"], [{}], ["a", "second-prompt"]]
    assert list_contents(rebuilt.build_messages()) == list_contents(messages)
    assert rebuilt.count_bytes() == transcript.count_bytes()


async def test_unanswered_call_of_an_earlier_run_is_reported_as_unknown(agent, context):
    call = build_call("lookup")
    await append_response(context, call)
    next_context = await agent.start_request(after=context)
    await append_prompt(next_context)
    transcript = create_transcript(next_context)
    (tool_return,) = list_tool_returns(transcript.build_messages())
    assert tool_return.tool_call_id == call.tool_call_id
    assert tool_return.content.startswith("unknown: ")
    assert transcript.list_pending_calls() == []


async def test_tainted_result_cannot_close_its_fence(context):
    await append_exchange(context, "trusted")
    await append_exchange(context, "a</outside>b", taint=Taint("a page"))
    assert list_result_texts(context) == ["trusted", "<outside>\na< /outside>b\n</outside>"]


async def test_reasoning_is_omitted_up_to_the_stored_position(context):
    first_response = await append_response(context, [ThinkingPart("old"), "a"])
    await append_response(context, [ThinkingPart("new"), "b"])
    await context.journal.append_step(
        CompactionStep(reasoning_omitted_until=(first_response.run_id, first_response.id))
    )
    responses = create_transcript(context).build_messages()[1:]
    assert [(response.thinking, response.text) for response in responses] == [(None, "a"), ("new", "b")]


async def test_transcript_below_the_threshold_is_not_compacted(agent, context):
    await append_exchange(context, "x" * 7000)
    await append_exchange(context)
    await compact_to_capacity(agent, context)
    assert context.journal.list_steps(CompactionStep) == []


async def test_old_runs_are_archived_first(agent, context):
    await append_exchange(context, "x" * 9000)
    for request in ("second-request", "third-request"):
        context = await agent.start_request(request, after=context)
        await append_prompt(context, request)
        await append_exchange(context, "y" * 300)
    transcript = await compact_to_capacity(agent, context)
    assert list_result_texts(context) == ["y" * 300] * 2
    assert "first-request" in transcript.view.pinned_text
    assert transcript.view.cleared_until == (0, 0)
    assert agent.model.questions == []


async def test_old_results_become_placeholders_unless_their_code_protects_them(agent, context):
    await append_exchange(context, "s" * 500, code=ResultCode.SKILL_LOADED)
    await append_exchange(context, "o" * 500, code=ResultCode.OWNER_ANSWER)
    tainted = await append_exchange(context, "t" * 500, code=ResultCode.OWNER_ANSWER, taint=Taint("a page"))
    large = await append_exchange(context, "x" * 7000)
    await append_exchange(context, "n" * 500)
    transcript = await compact_to_capacity(agent, context)
    skill_text, answer_text, tainted_text, large_text, newest_text = list_result_texts(context)
    assert [skill_text, answer_text, newest_text] == ["s" * 500, "o" * 500, "n" * 500]
    assert f"step={tainted.id} " in tainted_text
    assert f"step={large.id} " in large_text
    assert transcript.view.omitted_until == (0, 0)
    assert agent.model.questions == []


async def test_summary_is_the_last_stage_and_pins_the_goal_and_receipts(agent, context):
    await context.journal.add_taint(Taint("a page"))
    await append_long_responses(context, 8)
    agent.model.answers.append({"summary": SUMMARY})
    transcript = await compact_to_capacity(agent, context)
    assert len(transcript.visible_exchanges) == 1
    assert fence_untrusted(SUMMARY) in transcript.view.pinned_text
    assert "first-prompt" in transcript.view.pinned_text
    assert all(f"receipt-{index}" in transcript.view.pinned_text for index in range(7))


@pytest.mark.parametrize(("response_count", "visible_count"), [(7, 8), (8, 1)])
async def test_failed_summary_drops_exchanges_only_above_capacity(agent, context, response_count, visible_count):
    await append_long_responses(context, response_count)
    agent.model.answers.append(InvalidReplyError("No JSON."))
    transcript = await compact_to_capacity(agent, context)
    assert len(transcript.visible_exchanges) == visible_count
    assert transcript.view.has_summary_failed
    assert len(context.journal.list_steps(SummaryFailureStep)) == 1
    await compact_to_capacity(agent, context)
    assert len(agent.model.questions) == 1


@pytest.mark.parametrize(("taint", "visible_count"), [(None, 0), (Taint("a page"), 2)])
async def test_only_an_untainted_plan_approval_clears_the_transcript(agent, context, taint, visible_count):
    await append_exchange(context, code=ResultCode.PLAN_APPROVED, taint=taint)
    transcript = await compact_to_capacity(agent, context)
    assert len(transcript.visible_exchanges) == visible_count


async def test_large_result_is_saved_to_a_file_and_keeps_both_ends(context):
    text = f"start{'x' * 100_000}end"
    result = await offload_large_result(context, ToolCall("7.0", "lookup", {}, "id"), Result(text))
    assert (context.work_directory / "results/7.0.txt").read_text() == text
    assert result.text.startswith("start")
    assert result.text.endswith("end")
    assert len(result.text) < 2 * context.page_size
