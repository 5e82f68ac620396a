"""Claim checks and the model review, through a real daemon."""

import json

import pytest

from harken.agent.review import UnfinishedWorkError
from harken.store.step_types import PromptStep, ResultStep
from tests.support.model import ErrorResponse, call, call_operation
from tests.support.steps import list_error_codes, list_stored_steps

WRITE_CALL = call_operation("write_file", path="~/Documents/Harken/a.md", content="x")


@pytest.fixture(autouse=True)
def reset_model(environment):
    original_review = environment.model.review
    environment.model.requests.clear()
    environment.model.auxiliary_requests.clear()
    yield
    environment.model.review = original_review


def run_with_replies(environment, *replies, text="Please."):
    """Send `text` and return its run. The model gives `replies` in order, and then repeats the last one."""
    environment.model.script = lambda _: replies[min(len(environment.model.requests), len(replies)) - 1]
    return environment.trigger_run(lambda: environment.harken.ask(text))


def get_reported_violation(environment, run_id):
    """Return the only violation that the model was told of, after asserting that it failed the run `run_id`."""
    assert list_error_codes(environment.harken, run_id) == [UnfinishedWorkError.code]
    (violation,) = list_stored_steps(environment.harken, run_id, PromptStep)[-1].violations
    assert violation in environment.wait_for_run(run_id)["answer"]
    return violation


@pytest.mark.parametrize(
    ("answer", "expected_term"),
    [
        ("Reminder set for 5 pm.", "schedule"),
        ("I have added a reminder for the evening before.", "schedule"),
        ("The visit has been added to your calendar.", "add_event"),
        ("Sure. I'll remind you to call her if you like tea.", "schedule"),
        ("I've sent the email to Anna.", "send_mail"),
        ("I will send the mail to Anna.", "send_mail"),
        ("Forwarding to Anna.", "send_mail"),
        ("The summary is ready, and I saved it to ~/Documents/Harken/s.md.", "write_file"),
        ("I have deleted those files.", "delete"),
        ("According to budget.xlsx, you spent 40 euros.", "budget.xlsx"),
        ("I checked your inbox, and all is quiet.", "mail"),
    ],
)
def test_claim_without_a_receipt_is_retried_and_then_fails_the_run(environment, answer, expected_term):
    run = run_with_replies(environment, answer)
    assert run["state"] == "failed"
    assert expected_term in get_reported_violation(environment, run["id"])
    assert len(environment.model.requests) == 3


@pytest.mark.parametrize(
    "answer",
    [
        "Hello!",
        "Shall I set a reminder?",
        "I have not sent the email.",
        "No reminder is set.",
        "I will send the mail once you give me her address.",
        'She wrote: "I have sent the email".',
        "Once the file has been saved, close it.",
    ],
)
def test_answer_without_claims_needs_one_request(environment, answer):
    assert run_with_replies(environment, answer)["answer"] == answer
    assert len(environment.model.requests) + len(environment.model.auxiliary_requests) == 1


def test_rejected_claim_leads_to_the_call_and_needs_no_reviewer(environment):
    run = run_with_replies(
        environment, "Reminder set.", call("schedule", when="in 1 hour", text="tea"), "Reminder set."
    )
    assert run["state"] == "done"
    assert len(environment.harken.run_cli_json("reminders")) == 1
    assert not environment.model.auxiliary_requests


def test_answer_with_open_plan_tasks_is_rejected(environment):
    plan_call = call(
        "update_plan", goal="Both", tasks=[{"id": "1", "title": "Write"}, {"id": "2", "title": "File", "after": "1"}]
    )
    run = run_with_replies(
        environment, plan_call, WRITE_CALL, call("update_plan", tasks=[{"id": 1, "state": "done"}]), "All done."
    )
    violation = get_reported_violation(environment, run["id"])
    assert "File" in violation
    assert "Write" not in violation
    assert "~/Documents/Harken/a.md" in run["answer"]
    assert [task["state"] for task in environment.harken.call("plan", run=run["id"])["tasks"]] == ["done", "open"]


def test_reviewer_sees_the_goal_and_results_and_can_reject_the_answer(environment):
    second_write_call = call_operation("write_file", path="~/Documents/Harken/b.md", content="y")
    environment.model.review = lambda request: json.dumps({"missing": "b.md", "finished": "Harken/b.md" in request.raw})
    run = run_with_replies(
        environment, WRITE_CALL, "Done, by my own cunning.", second_write_call, "Done.", text="Write both notes."
    )
    first_review, last_review = environment.model.auxiliary_requests
    assert run["state"] == "done"
    assert "Write both notes." in first_review.prompt
    assert list_stored_steps(environment.harken, run["id"], ResultStep)[-1].receipt in last_review.prompt
    assert not first_review.tools
    assert "cunning" not in last_review.raw


@pytest.mark.parametrize("invalid_review", ["no JSON", ErrorResponse(500)])
def test_invalid_review_is_recorded_and_causes_no_retry(environment, invalid_review):
    environment.model.review = lambda _: invalid_review
    run = run_with_replies(environment, WRITE_CALL, "Done.")
    assert run["answer"] == "Done."
    assert len(environment.model.requests) == 2
    assert environment.harken.execute_sql(
        "SELECT count(*) FROM steps WHERE run = ? AND data LIKE '%unusable%'", run["id"]
    ) == [(1,)]


def test_appointment_without_a_lookup_is_rejected(environment):
    environment.model.script = lambda request: "You have a team meeting at 9."
    run = environment.harken.ask("What is on tomorrow?")
    assert run["state"] == "failed"
    assert "list_events" in get_reported_violation(environment, run["run"])
