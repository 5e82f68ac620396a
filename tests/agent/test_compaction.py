"""Long runs in a small window, through a real daemon: compaction, worker kills and provider formats."""

import json
import os
import re
import signal
from contextlib import closing
from itertools import pairwise

import pytest

from harken.store.step_types import CompactionStep, ResultStep
from tests.support import long_run
from tests.support.anthropic import ScriptedAnthropic
from tests.support.model import ErrorResponse, RawResponse, call, call_operation
from tests.support.notices import list_notices_by_key
from tests.support.steps import list_stored_steps


def start_long_run(harken, text=long_run.GOAL):
    """Send the standing instruction as its own message, and then `text` in the same thread without waiting."""
    first_result = harken.ask(long_run.STANDING_INSTRUCTION)
    return harken.run_cli("reply", insert_notice(harken, first_result["thread"]), text, "--no-wait")


def insert_notice(harken, thread_id):
    """Insert a notice in the thread, and return its id."""
    sql = "INSERT INTO notices (thread, kind, title, body, data, created) VALUES (?, 'message', 'x', 'x', '{}', 0)"
    return harken.execute_sql(f"{sql} RETURNING id", thread_id)[0][0]


def build_killing_script(harken, server, step_count, kill_at_counts):
    """Return a model script for the long run that kills the worker at the given request counts."""

    def script(request):
        if len(server.requests) in kill_at_counts:
            os.kill(harken.call("status")["worker_pid"], signal.SIGKILL)
        return long_run.choose_response(request, step_count)

    return script


def test_300_step_run_survives_three_kills_in_a_small_window(harken, model):
    long_run.prepare_home(harken, 16_000, 300)
    model.script = build_killing_script(harken, model, 300, (40, 141, 252))
    start_long_run(harken.start())
    assert harken.wait_for_runs(2, timeout=170)[-1]["answer"] == "All parts are read."
    assert (harken.documents / "Harken/log").read_text().split() == [f"part-{index}" for index in range(9, 300, 10)]
    assert max(len(request.raw) for request in model.requests) < 16_000 * 3.5
    assert not any(request.has_unpaired_call() for request in model.requests)
    for request in model.requests[3:]:
        assert all(text in request.raw for text in (long_run.GOAL, long_run.STANDING_INSTRUCTION, long_run.SKILL_BODY))
    log_receipts = {step.receipt for step in list_stored_steps(harken, 2, ResultStep) if "Harken/log" in step.receipt}
    assert sum(map(model.requests[-1].raw.count, log_receipts)) >= 20
    assert 0 < sum(request.has_answer_field("summary") for request in model.auxiliary_requests) < 15
    assert harken.execute_sql(
        "SELECT count(*) FROM steps WHERE data LIKE '%Text 0 of the archive%' AND kind = 'result'"
    ) == [(1,)]


def test_anthropic_format_stays_valid_across_kills_and_compaction(harken):
    with closing(ScriptedAnthropic()) as server:
        harken.model = server
        long_run.prepare_home(harken, 6000, 50)
        harken.home.config.write_text(harken.home.config.read_text().replace("scripted", "anthropic:claude-sonnet-4-5"))
        server.script = build_killing_script(harken, server, 50, (12,))
        start_long_run(harken.start())
        assert harken.wait_for_runs(2, timeout=90)[-1]["answer"] == "All parts are read."
    assert not server.violations
    summary = list_stored_steps(harken, 2, CompactionStep)[-1].summary
    assert summary
    assert summary in server.requests[-1].raw
    for request in server.requests[1:]:
        assistant_messages = [message for message in request.messages if message["role"] == "assistant"]
        assert all(message["content"][0]["type"] == "thinking" for message in assistant_messages)
        assert "cache_control" in request.raw


def test_rejected_reasoning_is_omitted_and_no_request_is_repeated(harken):
    with closing(ScriptedAnthropic()) as server:
        harken.model = server
        harken.configure(name="anthropic:claude-sonnet-4-5")
        first_result = harken.start().ask("One")
        rejection = ErrorResponse(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
        server.script = lambda request: rejection if '"thinking"' in json.dumps(request.blocks) else "Fine."
        assert harken.ask("Two", first_result["thread"])["answer"] == "Fine."
        server.script = lambda request: rejection
        assert harken.ask("Three", first_result["thread"])["state"] == "failed"
    assert len({request.raw for request in server.requests}) == len(server.requests) == 5


def test_provider_specific_fields_are_sent_back_unchanged(harken, model):
    def build_chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        payload = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
        return f"data: {json.dumps(payload)}\n\n"

    function = {"name": "ask_human", "arguments": '{"question": "Go on?"}'}
    tool_call = {"index": 0, "id": "c1", "type": "function", "function": function}
    tool_call["extra_content"] = {"google": {"thought_signature": "c2lnbmVk"}}
    stream = build_chunk({"role": "assistant", "reasoning_content": "Let me see."}) + build_chunk(
        {"tool_calls": [tool_call]}
    )
    model.queue_responses(RawResponse(f"{stream}{build_chunk({}, 'tool_calls')}data: [DONE]\n\n".encode()))
    notice = harken.start().ask("Go")["notice"]
    harken.restart()
    harken.run_cli("reply", notice["id"], "yes")
    (sent_message,) = [message for message in model.requests[-1].messages if message["role"] == "assistant"]
    assert sent_message["reasoning_content"] == "Let me see."
    assert sent_message["tool_calls"][0]["extra_content"] == tool_call["extra_content"]


def test_between_compactions_each_request_extends_the_last(harken, model):
    long_run.prepare_home(harken, 64_000, 40, file_size=6000)
    model.script = lambda request: long_run.choose_response(request, 40)
    harken.start().ask(long_run.GOAL)
    prefix_change_count = sum(
        new.messages[: len(old.messages)] != old.messages for old, new in pairwise(model.requests)
    )
    assert prefix_change_count == 1
    assert not any(request.has_answer_field("summary") for request in model.auxiliary_requests)


@pytest.mark.parametrize("failure", ['{"summary": ""}', ErrorResponse(500)])
def test_history_stays_readable_after_a_failed_summary(harken, model, failure):
    long_run.prepare_home(harken, 4000, 40, file_size=1000)
    model.summary = lambda request: failure
    model.script = lambda request: long_run.choose_response(request, 40)
    result = harken.start().ask(long_run.GOAL)
    assert result["answer"] == "All parts are read."
    assert len(model.auxiliary_requests) > 1

    def read_matching_step(request):
        step_id = int(re.search(r"Step (\d+)", request.results[0])[1])
        return call_operation("read_history", step=step_id)

    model.queue_responses(
        call_operation("read_history", containing="Text 3 of"),
        read_matching_step,
        lambda request: request.results[-1][:200],
    )
    assert "Text 3 of the archive" in harken.ask("What was in the fourth?", result["thread"])["answer"]


def test_large_results_are_offloaded_and_the_request_fits(harken, model):
    harken.configure("window = 8000")
    for index in range(12):
        (harken.documents / f"{index}").write_text("日本語のテキスト" * 900 + "END")
    model.queue_responses([call("read_file", path=f"~/Documents/{index}") for index in range(12)])
    harken.start().ask("Read them")
    assert len(model.requests[-1].text.encode()) < 8000 * 3
    (text,) = harken.execute_sql("SELECT json_extract(data, '$.text') FROM steps WHERE kind = 'result'")[0]
    saved_path = harken.home.work / "1" / re.search(r"results/[\d.]+txt", text)[0]
    assert saved_path.read_text().count("日本語") == 900


@pytest.mark.parametrize("overflow_mode", ["reject", "truncate"])
def test_smaller_actual_window_is_detected_and_reported(harken, model, overflow_mode):
    long_run.prepare_home(harken, 100_000, 8, file_size=40_000)

    def script(request):
        model.usage["prompt_tokens"] = min(len(request.raw) // 4, 4096)
        if overflow_mode == "reject" and len(request.raw) > 4096 * 4:
            error_message = "This model's maximum context length is 4096 tokens. However, you requested 9000 tokens."
            return ErrorResponse(400, error_message, code="context_length_exceeded")
        return long_run.choose_response(request, 8)

    model.script = script
    assert harken.start().ask(long_run.GOAL)["answer"] == "All parts are read."
    (notice,) = list_notices_by_key(harken, "window:")
    assert "4,096" in notice["body"]
    assert len(model.requests[-1].raw) <= 4096 * 4
