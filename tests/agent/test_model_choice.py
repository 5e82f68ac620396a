"""Model roles, the fallback model and local-only data."""

from contextlib import closing

import pytest

from tests.support.anthropic import ScriptedAnthropic
from tests.support.dovecot import build_mail
from tests.support.model import ErrorResponse, ScriptedModel, call, call_operation
from tests.support.notices import find_recovery_notice
from tests.support.steps import list_gate_rules

SECRET = "diagnosis-4711"


@pytest.fixture
def other_model():
    with closing(ScriptedModel()) as server:
        server.table = f'[models.other]\nname = "other"\nbase_url = "{server.url}"\n'
        yield server


def test_routines_and_reviews_use_their_role_models(harken, model, other_model):
    harken.configure(f'{other_model.table}[roles]\nbackground = "other"\nreview = "other"')
    harken.write_skill("nightly", wake={"cron": "0 3 29 2 *"})
    model.queue_responses(call_operation("write_file", path="~/Documents/Harken/a", content="x"))
    harken.start().ask("Write it")
    harken.call("run_routine", name="nightly")
    harken.wait_for_runs(2)
    assert [
        len(requests)
        for requests in (model.requests, model.auxiliary_requests, other_model.requests, other_model.auxiliary_requests)
    ] == [2, 0, 1, 1]


def test_run_falls_back_only_on_failure_and_sends_no_foreign_reasoning(harken, other_model):
    with closing(ScriptedAnthropic()) as main_model:
        table = f'[model]\nname = "anthropic:main"\nbase_url = "{main_model.url}"\n'
        harken.configure(f'{table}{other_model.table}[roles]\nfallback = "other"', model=False)
        replies = iter(
            [call("remember", text="I row."), call("schedule", when="in 1 hour", text="row"), ErrorResponse(529)]
        )
        main_model.script = lambda request: next(replies, "Back.")
        first_result = harken.start().ask("Go")
        assert first_result["answer"] == "Hello."
        assert len(first_result["receipts"]) == 2
        assert "Thought" not in other_model.requests[0].raw
        failure_notice = harken.wait_for_notice(kind="health")
        assert "[models.other]" in failure_notice["body"]
        harken.call("reload")
        assert harken.ask("And now?", first_result["thread"])["answer"] == "Back."
        assert not main_model.violations
        assert "Thought 1" in main_model.requests[-1].raw
        assert harken.wait_until(lambda: find_recovery_notice(harken, failure_notice))


def test_run_stays_queued_when_every_model_is_unavailable(harken, model, other_model):
    harken.configure(f'{other_model.table}[roles]\nfallback = "other"')
    model.script = other_model.script = lambda request: ErrorResponse(401)
    assert harken.start().ask("Go")["state"] == "queued"
    assert harken.find_heartbeat("model")["state"] == "failed"


def test_local_only_data_never_reaches_a_remote_model(environment, other_model):
    harken = environment.harken
    remote_model = environment.model
    local_only_config = '[local_only]\nmail = "personal"\nfiles = "~/Documents/Health"\n[roles]\nfallback = "other"\n'
    environment.configure(f"{other_model.table}local = true\n{local_only_config}")
    environment.write_file("Documents/Health/letter.txt", SECRET)
    harken.write_skill("post", wake={"mail": "all"})
    other_model.queue_responses(
        call("remember", text=f"It is {SECRET}."),
        call("schedule", when="in 1 hour", text=SECRET),
        call_operation("write_file", path="~/Documents/Harken/copy.txt", content=SECRET),
        call("notify", title="News", body=SECRET),
    )
    routine_run = environment.trigger_run(lambda: environment.dovecot.deliver(build_mail(SECRET, SECRET)))
    assert SECRET in other_model.requests[0].raw
    assert environment.list_results(routine_run)[2].startswith("denied")
    assert ("deny", "local only") in list_gate_rules(harken, routine_run["id"])
    other_model.queue_responses(call("search_memory", query="diagnosis"))
    harken.run_cli("reply", harken.wait_for_notice("News")["id"], "What was that?")
    assert SECRET in other_model.requests[-1].results[0]

    access_calls = [
        call("read_file", path="~/Documents/Health/letter.txt"),
        call_operation("search_files", query="diagnosis"),
        call_operation("run_shell", command="cat ~/Documents/Health/*"),
        call_operation("search_mail", text="diagnosis"),
        call_operation("read_mail", id="1.1/personal/INBOX"),
        call("search_memory", query="diagnosis"),
        call_operation("list_reminders"),
        call_operation("cancel_reminder", id=harken.execute_sql("SELECT max(id) FROM jobs")[0][0]),
        call_operation("move_file", path="~/Documents/Health/letter.txt", to="~/Documents/Harken/letter.txt"),
    ]
    assert environment.run_request(*access_calls, text="What is my diagnosis?")["state"] == "done"
    other_model.queue_responses(access_calls[0])
    harken.ask("/local Read my letter")
    assert SECRET in other_model.requests[-1].results[0]
    other_model.script = lambda request: ErrorResponse(401)
    assert harken.ask("Again", routine_run["thread"])["state"] == "failed"
    assert remote_model.requests
    assert not any(SECRET in request.raw for request in remote_model.requests + remote_model.auxiliary_requests)
