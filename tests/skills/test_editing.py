"""A change to a routine takes effect or is rejected before any approval."""

import json
import re
from pathlib import Path

import pytest

from harken.common.errors import HarkenError
from harken.common.schedule import Schedule
from harken.skills import editing, parser
from tests.support.model import call, call_operation

PATH = Path("/skills/plants/SKILL.md")
LEAP_DAY = {"cron": "0 8 29 2 *"}
NOON = Schedule("UTC", cron="0 12 * * *")
STEPS = [{"id": "advice", "prompt": "Name a plant to water."}]
EXPECTATION = {"missing": {"webhook": "pump", "by": "0 9 * * *"}}


def build_triage(outcome):
    return {"categories": [{"name": "dry", "means": "The soil is dry.", "then": outcome}]}


def build_skill(body="", **settings):
    return f"---\n{json.dumps({'description': 'Plant care.', 'metadata': {'harken': settings}})}\n---\n{body}\n"


def install_skill(environment, text):
    path = environment.write_file(".harken/skills/plants/SKILL.md", text)
    environment.harken.call("skills")
    return path


@pytest.mark.parametrize(
    ("key", "value"), [("steps", STEPS), ("say", "Water them."), ("triage", build_triage("digest"))]
)
def test_unused_task_is_rejected_and_schedule_still_changes(key, value):
    text = build_skill(wake=[LEAP_DAY, {"webhook": "soil"}], **{key: value})
    with pytest.raises(HarkenError, match=f"`{key}`.*harken routines edit plants"):
        editing.edit_skill(text, PATH, body="Feed them too.", schedule=NOON)
    for body in ("", "Plant care."):
        skill = parser.parse_skill(editing.edit_skill(text, PATH, body=body, schedule=NOON), PATH)
        assert (skill.body, editing.describe_wakes(skill)) == ("", "at 12:00 every day; webhook soil")


def test_one_schedule_does_not_replace_several():
    text = build_skill("Water.", wake=[{"cron": "0 12 * * *"}, {"cron": "30 19 * * *"}])
    with pytest.raises(HarkenError, match=r"12:00.*19:30"):
        editing.edit_skill(text, PATH, schedule=Schedule("UTC", cron="0 6 * * *"))
    skill = parser.parse_skill(editing.edit_skill(text, PATH, body="Feed.", schedule=NOON), PATH)
    assert (skill.body, [rule.cron for rule in skill.wakes]) == ("Feed.", ["0 12 * * *", "30 19 * * *"])


def test_schedule_moves_the_deadline_of_an_expectation():
    text = build_skill("Warn me.", wake=[EXPECTATION])
    (rule,) = parser.parse_skill(editing.edit_skill(text, PATH, schedule=NOON), PATH).wakes
    assert rule.missing.by == "0 12 * * *"
    with pytest.raises(HarkenError, match="harken routines edit plants"):
        editing.edit_skill(text, PATH, schedule=Schedule("UTC", every=60))


def test_schedule_is_rejected_for_triage_without_digest():
    text = build_skill(wake=[{"webhook": "soil"}], triage=build_triage("tell"))
    with pytest.raises(HarkenError, match="harken routines edit plants"):
        editing.edit_skill(text, PATH, schedule=NOON)
    text = build_skill(wake=[LEAP_DAY, {"webhook": "soil"}], triage=build_triage("digest"))
    skill = parser.parse_skill(editing.edit_skill(text, PATH, schedule=NOON), PATH)
    assert NOON.cron in [rule.cron for rule in skill.wakes]


def test_rejection_precedes_approval_on_every_route(environment):
    text = build_skill(wake=[LEAP_DAY], steps=STEPS)
    path = install_skill(environment, text)
    run = environment.run_request(
        call("read_file", path=str(environment.write_file("Documents/taint.txt"))),
        call("create_routine", name="plants", when="every day at 7am", task="Feed them too."),
        call_operation("save_skill", name="plants", description="Plant care.", instructions="Feed them too."),
    )
    assert ["`steps`" in result for result in environment.list_results(run)] == [False, True, True]
    assert "`steps`" in environment.harken.run_cli("routines", "edit", "plants", "--task", "Feed.", exit_code=1).stderr
    assert path.read_text() == text and not environment.harken.list_notices("approval")
    environment.run_request(call("create_routine", name="plants", when="every day at 7am", task=""))
    assert environment.harken.call("routines", fresh=True)[0]["wakes"] == ["at 07:00 every day"]


def test_task_for_triage_is_rejected_and_instructions_state_their_scope(environment):
    install_skill(environment, build_skill("Start the pump.", wake=[{"webhook": "soil"}], triage=build_triage("run")))
    run = environment.run_request(
        call("create_routine", name="plants", when="", task="Treat ferns as urgent."),
        call_operation("save_skill", name="plants", description="Plant care.", instructions="Start both pumps."),
    )
    run, _ = environment.answer_approvals(run, "approve")
    rejected, saved = environment.list_results(run)
    assert rejected.startswith("failed")
    assert "`triage`" in rejected
    assert saved.startswith("ok")
    assert re.search(r"\bdry\b", saved)


def test_task_reaches_the_model_between_fixed_calls(environment):
    log = environment.write_file("Documents/soil.txt", "dry")
    before = [{"read_file": {"path": str(log)}}]
    after = [{"notify": {"title": "Soil", "body": "{answer}"}}]
    install_skill(environment, build_skill(wake=[LEAP_DAY], before=before, after=after))
    (result,) = environment.list_results(
        environment.run_request(call("create_routine", name="plants", when="", task="Rate the moisture."))
    )
    assert re.findall(r"read_file|notify", result) == ["read_file", "notify"]
    environment.harken.call("skills")
    environment.model.queue_responses()
    environment.trigger_run(lambda: environment.harken.call("run_routine", name="plants"))
    assert "Rate the moisture." in environment.model.requests[-1].text
