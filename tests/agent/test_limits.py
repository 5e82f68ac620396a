"""Daily budgets, repeated calls and the circuit breaker, through a real daemon."""

import pytest

from harken.agent.limits import RepeatedCallsError
from harken.agent.prompt_templates import read_prompt
from tests.support.model import call, call_operation
from tests.support.notices import list_notices_by_key
from tests.support.steps import list_error_codes, list_gate_rules


def test_daily_cap_suspends_runs_with_one_notice_until_it_is_raised(harken, model):
    harken.configure("[budget]\ntokens = 200")
    harken.start()
    states = [harken.ask(f"Question {index}")["state"] for index in range(4)]
    assert states == ["done", "done", "waiting", "waiting"]
    assert len(model.requests) == 2
    harken.run_cli("dismiss", harken.wait_for_notice("200 tokens")["id"])
    harken.wait_for_runs(4)
    assert len(list_notices_by_key(harken, "budget:")) == 1
    assert len(model.requests) == 2
    assert "220 of 200" in harken.run_cli("usage").stdout
    assert "no price" in harken.run_cli("usage").stdout
    harken.configure("[budget]\ntokens = 1000")
    harken.wait_until(lambda: len(harken.list_notices("message", "Question")) == 2)
    assert not harken.wait_for_notice("200 tokens")["open"]


def test_dollar_cap_applies_by_default_and_a_routine_gets_half(harken, model):
    harken.configure(name="gpt-4o")
    model.usage = {"prompt_tokens": 100, "completion_tokens": 300_000}
    harken.start().write_skill("spender", wake={"webhook": "spend"})
    for run_count in (1, 2):
        harken.call("wake", name="spend")
        runs = harken.wait_for_runs(run_count)
    assert [run["state"] for run in runs] == ["done", "waiting"]
    assert "$2.50" in harken.wait_for_notice("spender")["body"]
    assert [harken.ask("Mine")["state"] for _ in range(2)] == ["done", "waiting"]
    report = harken.run_cli_json("usage")
    assert report["today"]["dollars"] == pytest.approx(6, abs=0.01)
    assert report["routines"]["spender"]["calls"] == 1


def test_wakes_are_batched_over_budget_and_resume_at_midnight(harken, model):
    harken.configure('[budget.routines."Ticker"]\ntokens = 1')
    harken.start().write_skill("ticker", wake={"every": "1s"})
    batched_run_query = (
        "SELECT run FROM wakes JOIN runs r ON r.id = run WHERE state = 'waiting' GROUP BY 1 HAVING count(*) >= 3"
    )
    harken.wait_until(lambda: harken.execute_sql(batched_run_query))
    states = [run["state"] for run in harken.list_runs()]
    assert (states[:2], states.count("waiting"), len(model.requests)) == (["done", "waiting"], 1, 1)
    harken.stop()
    harken.execute_sql("UPDATE usage SET day = '2001-01-01'")
    harken.execute_sql("UPDATE notices SET key = NULL, data = json_set(data, '$.lapses', 1) WHERE key LIKE 'budget:%'")
    harken.start().wait_until(lambda: harken.list_runs()[1]["state"] == "done")


def test_cap_applies_to_a_server_that_reports_no_usage(harken, model):
    harken.configure("[budget]\ntokens = 100")
    model.usage = {"prompt_tokens": 0, "completion_tokens": 0}
    assert [harken.start().ask("word " * 200)["state"], harken.ask("more")["state"]] == ["done", "waiting"]


@pytest.mark.parametrize("period", [1, 2])
def test_repeated_or_alternating_calls_get_one_warning_and_then_fail_the_run(environment, period):
    environment.model.requests.clear()
    environment.model.script = lambda request: call(
        "search_memory", query=f"x{len(environment.model.requests) % period}"
    )
    run = environment.trigger_run(lambda: environment.harken.ask("Go"))
    assert run["state"] == "failed"
    assert list_error_codes(environment.harken, run["id"]) == [RepeatedCallsError.code]
    assert len(environment.model.requests) == 3 * period + 1
    assert environment.model.requests[-1].text.count(read_prompt("repeating")) == 1


def test_duplicate_notices_and_reminders_in_a_run_are_deduplicated(environment):
    duplicate_calls = [call("notify", title="Twice", body="x"), call("schedule", when="in 1 hour", text="twice")] * 2
    environment.run_request(*duplicate_calls)
    assert len(environment.harken.list_notices(containing="Twice")) == 1
    assert len(environment.harken.run_cli_json("reminders")) == 1


def test_failing_operation_opens_its_circuit_breaker_and_is_reported(environment):
    environment.site.pages["/gone"] = (404, {}, "")
    urls = [f"{environment.site.url}/gone?{index}" for index in range(8)]
    environment.harken.write_skill("checker", " ".join(urls), wake={"webhook": "check"})
    environment.model.queue_responses(*(call_operation("fetch_url", url=url) for url in urls))
    run = environment.trigger_run(lambda: environment.harken.call("wake", name="check"))
    assert len(environment.site.requested_paths) == 5
    assert list_gate_rules(environment.harken, run["id"])[-1] == ("deny", "breaker")
    (notice,) = list_notices_by_key(environment.harken, "breaker:fetch_url:checker:")
    assert "404" in notice["body"]
