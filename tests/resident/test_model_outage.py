import re
import threading
import time

import pytest

from tests.support.model import ErrorResponse, ScriptedModel, call
from tests.support.notices import assert_reported_once, wait_for_failure, wait_for_recovery


def create_documents(harken, *names):
    for name in names:
        (harken.documents / name).write_text("x")


@pytest.fixture
def reader_routine(harken):
    harken.write_skill("reader", wake={"files": "~/Documents/*"})


@pytest.mark.parametrize(
    ("error_response", "expected_values"),
    [
        (ErrorResponse(401, "bad key"), ["bad key", "harken secret set model"]),
        (ErrorResponse(404, "no such model"), ["no such model", "`base_url`"]),
        (
            ErrorResponse(429, "You exceeded your current quota", code="insufficient_quota"),
            ["your current quota", "credit", "harken resume"],
        ),
        (ErrorResponse(503, "overloaded"), ["overloaded", "down"]),
    ],
    ids=["401", "404", "quota", "503"],
)
def test_model_outage_defers_runs_and_reports_failure_and_recovery_once(
    harken, model, reader_routine, error_response, expected_values
):
    model.script = lambda request: error_response
    create_documents(harken.start(), "a", "b")
    failure = wait_for_failure(harken, "model", timeout=60)
    for value in expected_values:
        assert value in failure["body"]
    harken.restart()
    assert {run["state"] for run in harken.list_runs()} <= {"queued", "running"}
    model.queue_responses(call("notify", title="Worked", body="x"))
    harken.wait_for_runs(2, 60)
    assert_reported_once(harken, "model")
    assert len(harken.list_notices("message")) == 2


def test_retry_after_also_applies_to_owner_messages(harken, model):
    model.script = lambda request: (
        ErrorResponse(429, "slow down", {"Retry-After": 6}) if len(model.requests) == 1 else "Hi."
    )
    assert "rate-limited" in harken.start().ask("first")["notice"]["body"]
    harken.ask("second")
    harken.wait_for_runs(2)
    assert min(request.time for request in model.requests[1:]) - model.requests[0].time >= 6


def test_brief_model_failure_is_retried_without_a_notice(harken, model):
    model.script = lambda request: ErrorResponse(500) if len(model.requests) < 3 else "Hi."
    assert harken.start().ask("hi")["answer"] == "Hi."
    assert not harken.list_notices()


def test_refused_connections_lose_no_wake(harken, model, reader_routine):
    model.close()
    create_documents(harken.start(), "a")
    assert wait_for_failure(harken, "model", timeout=60)["data"]["network"]
    restarted_model = ScriptedModel(model.port)
    try:
        assert harken.wait_for_runs(timeout=60)[0]["state"] == "done"
    finally:
        restarted_model.close()


def test_hung_model_call_times_out_without_blocking_other_runs(harken, model, reader_routine):
    harken.configure('[budget]\ntime = "4s"')
    release = threading.Event()
    model.script = lambda request: "Hi." if "reader" not in request.prompt or release.wait(30) else ""
    create_documents(harken.start(), "a")
    harken.wait_until(lambda: model.requests)
    assert harken.ask("hi")["answer"] == "Hi."
    assert re.search(r"\b4s\b", wait_for_failure(harken, "routine:reader")["body"])
    release.set()
    assert harken.list_runs()[0]["outcome"] == "over budget"


def test_repeated_routine_failure_is_reported_once_across_a_restart(harken, model):
    model.script = lambda request: ErrorResponse(400, "nonsense")
    harken.write_skill("ticker", wake={"every": "1s"})
    harken.start().wait_until(lambda: len(model.requests) >= 6)
    harken.restart()
    model.queue_responses("Fine.")
    recovery = wait_for_recovery(harken, "routine:ticker")
    assert len(harken.list_notices(containing="routine:ticker")) == 2
    assert "1, 2, 3, 4, 5" in recovery["body"]
    assert any("ended: failed" in request.prompt for request in model.requests)


def test_due_times_during_a_pause_are_coalesced_into_one_run(harken, model):
    harken.start().run_cli("pause")
    harken.write_skill("ticker", wake={"every": "1s"})
    harken.write_skill("strict", wake={"every": "2s", "late": "1s"})
    harken.wait_until(lambda: harken.execute_sql("SELECT count(*) FROM wakes")[0][0] >= 6)
    harken.write_skill("strict", wake={"every": "1h"})
    time.sleep(1)  # Exceeds the lateness that `strict` allows.
    assert len(harken.list_runs()) == 2
    assert not model.requests
    harken.run_cli("resume")
    harken.wait_until(lambda: "skipped" in [run["outcome"] for run in harken.list_runs()] and model.requests)
    assert "Late:" in model.requests[0].prompt
    assert not any("strict" in request.prompt for request in model.requests)


def test_owner_run_has_priority_over_background_runs(harken, model):
    for number in range(8):
        harken.write_skill(f"reader-{number}", wake={"webhook": "go"})
    harken.start().run_cli("pause")
    harken.run_cli("wake", "go")
    harken.ask("urgent")
    harken.run_cli("resume")
    harken.wait_for_runs(9)
    assert harken.execute_sql("SELECT run FROM steps ORDER BY id LIMIT 4").count((9,)) >= 1


def test_runs_on_one_file_do_not_interleave(harken, model):
    for name in ("first", "second"):
        harken.write_skill(name, wake={"files": "~/Documents/*"})
    model.queue_responses(lambda request: time.sleep(0.3) or call("search_memory", query="x"))
    create_documents(harken.start(), "shared")
    harken.wait_for_runs(2)
    order = [run for (run,) in harken.execute_sql("SELECT run FROM steps ORDER BY id")]
    assert order in (sorted(order), sorted(order, reverse=True))


def test_file_burst_is_batched_without_losing_a_file(harken, model, reader_routine):
    names = [f"scan-{number:04}.txt" for number in range(5000)]
    with model.withhold_responses():  # Runs that finish during the burst would make smaller batches.
        create_documents(harken.start(), *names)
        harken.wait_until(lambda: harken.execute_sql("SELECT count(*) FROM wakes") == [(5000,)], 120)
    assert len(harken.wait_for_runs(timeout=120)) <= 50
    prompted_names = [
        line.rpartition("/")[2]
        for request in model.requests
        for line in request.prompt.splitlines()
        if "New file" in line
    ]
    assert sorted(prompted_names) == names
