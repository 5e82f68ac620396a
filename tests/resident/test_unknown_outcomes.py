"""An interrupted effect that cannot be verified becomes a question to the owner, and is never repeated."""

import os
import signal
import threading

import pytest

from harken.gate.background_calls import build_unknown_result
from tests.support.model import call_operation

SEND_MAIL_CALL = call_operation("send_mail", to="friend@example.com", subject="Hello", body="x")


@pytest.fixture
def release_smtp_response(harken, model, smtp):
    """Start a run whose mail the server has received. Yield a function that releases the server's response."""
    arrived = threading.Event()
    release = threading.Event()

    def delay_response(server):
        arrived.set()
        release.wait(60)

    smtp.on_data = delay_response
    model.queue_responses(SEND_MAIL_CALL)
    harken.configure(f'[[gate.allow]]\noperation = "send_mail"\n{smtp.table()}')
    harken.write_skill("sender", wake={"webhook": "go"})
    harken.start().run_cli("wake", "go")
    harken.wait_until(arrived.is_set)
    yield release.set
    release.set()


def assert_single_question(harken, smtp):
    (question,) = harken.wait_until(lambda: harken.list_notices("question"))
    assert question["open"] and "friend@example.com" in question["title"]
    assert len(smtp.sent) == 1
    return question


@pytest.mark.parametrize("should_kill_resident", [False, True])
def test_kill_creates_one_question_and_the_reply_reaches_the_model(
    harken, model, smtp, release_smtp_response, should_kill_resident
):
    worker_pid = harken.call("status")["worker_pid"]
    os.kill(worker_pid, signal.SIGKILL)
    if should_kill_resident:
        harken.kill()
        harken.start()
    release_smtp_response()
    assert [run["state"] for run in harken.wait_for_runs()] == ["done"]
    unknown_outcome_text = build_unknown_result(summary="", cause="").text.strip()
    assert unknown_outcome_text in model.requests[-1].results[-1]
    harken.restart()
    question = assert_single_question(harken, smtp)
    model.queue_responses("Good.")
    harken.run_cli("reply", question["id"], "It arrived.")
    assert unknown_outcome_text in model.requests[-1].text
    assert len(smtp.sent) == 1


def test_stop_creates_one_question_and_retry_sends_nothing(harken, smtp, release_smtp_response):
    harken.run_cli("stop")
    assert_single_question(harken, smtp)
    release_smtp_response()
    harken.run_cli("retry", 1)
    assert [run["state"] for run in harken.wait_for_runs()] == ["done"]
    assert_single_question(harken, smtp)


def test_repeated_call_by_the_model_sends_no_second_mail(harken, model, smtp, release_smtp_response):
    model.queue_responses(SEND_MAIL_CALL, SEND_MAIL_CALL)
    os.kill(harken.call("status")["worker_pid"], signal.SIGKILL)
    release_smtp_response()
    harken.wait_for_runs()
    assert_single_question(harken, smtp)
