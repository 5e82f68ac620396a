"""Decisions that read typed fields of steps and wakes, and the defaults of those fields in rows of earlier versions."""

import pytest

from harken.agent import initial_prompt
from harken.agent.pinned_context import build_pinned_context
from harken.agent.policy import ModelPolicy
from harken.agent.prompt_templates import read_prompt
from harken.operations.operation import Action, Result, Risk
from harken.store import wakes
from harken.store.result_details import SimilarItem
from harken.store.step_json import deserialize_step
from harken.store.step_types import IntentStep
from harken.store.wake_types import OwnerPayload
from tests.gate.context_builder import build_context, reclaim_run
from tests.gate.fake_calls import FakeOperation, build_raising_behavior, perform_call

HEADER = {"id": 7, "run_id": 3, "call_key": "5.0", "created_at": 12.5}


class SimulatedKill(BaseException):
    """Ends a call without a result."""


async def test_pinned_goal_omits_a_reworded_plan_instruction(db, monkeypatch):
    monkeypatch.setattr(initial_prompt, "read_prompt", lambda name: "PLAN INSTRUCTION")
    config = {"worker": {"without": ["recall", "suggestions"]}}
    context = await build_context(db, config=config, text="Sort the photos.", payload=OwnerPayload(requests_plan=True))
    prompt = await initial_prompt.build_initial_prompt(context, ModelPolicy(), ())
    prompt = await context.journal.append_step(prompt)

    pinned_text = await build_pinned_context(context, (prompt.run_id, prompt.id), "", 10_000)

    assert "PLAN INSTRUCTION" in prompt.text
    assert "PLAN INSTRUCTION" not in pinned_text
    assert pinned_text.endswith(prompt.text.replace("PLAN INSTRUCTION", ""))


async def test_resumed_call_keeps_the_receipt_of_its_first_assessment(db):
    async def return_receipt(context):
        return Result("done", receipt=context.action.receipt)

    fake = FakeOperation(Action(Risk.WRITE, "Move it", receipt="first"), build_raising_behavior(SimulatedKill()))
    context = await build_context(db, operations=[fake.operation])
    with pytest.raises(SimulatedKill):
        await perform_call(context, key="1.0")
    fake.action = Action(Risk.WRITE, "Move it", receipt="second")
    fake.behavior = return_receipt

    outcome = await perform_call(await reclaim_run(context), key="1.0")

    assert outcome.result.receipt == "first"


def test_prompt_without_flags_gets_them_from_its_text():
    def load_prompt(text):
        return deserialize_step("prompt", {"text": text}, HEADER)

    assert load_prompt(read_prompt("repeating")).is_repetition_warning
    assert load_prompt(read_prompt("output-limit")).is_output_limit_warning
    assert load_prompt(f"[Monday] {read_prompt('plan-first')}Sort.").goal == "[Monday] Sort."
    other_prompt = load_prompt("Sort.")
    assert not (other_prompt.goal or other_prompt.is_repetition_warning or other_prompt.is_output_limit_warning)


def test_released_mail_move_intent_gets_its_receipt_from_its_summary():
    data = {"operation": "move_mail", "summary": "Move the mail “Move” to Archive", "repeatable": True}
    intent = deserialize_step("intent", data, HEADER)
    assert isinstance(intent, IntentStep)
    assert intent.receipt == "Moved the mail “Move” to Archive"


@pytest.mark.parametrize(
    ("text", "expected_item"),
    [
        (
            "There is a note on this already: ~/a. b.md. "
            "Add to it with edit_file. If a second file is wanted, call write_file again.",
            SimilarItem("~/a. b.md"),
        ),
        (
            "The skill tea is much like this: Brew tea. "
            'To improve that one, load it, and save it with name="tea". For a second one, call again.',
            SimilarItem("tea", "Brew tea."),
        ),
    ],
)
def test_released_failure_gets_its_similar_item_from_its_text(text, expected_item):
    step = deserialize_step("result", {"tool": "t", "text": text, "status": "failed"}, HEADER)
    assert step.details == expected_item


@pytest.mark.parametrize(
    ("summary", "payload_json", "expected_text"),
    [
        ("Reminder for Mon 09:00: call Ann: urgent", {}, "call Ann: urgent"),
        ("Reminder for Mon 09:00: call…", {"reminder": "call Ann"}, "call Ann"),
        ("Its time has come: Mon 09:00.", {}, ""),
    ],
)
def test_reminder_text_falls_back_to_the_summary_of_a_released_wake(summary, payload_json, expected_text):
    wake = wakes.deserialize_wake({"trigger": "timer", "summary": summary, "facts": {"job": 1, **payload_json}})
    assert wake.payload.reminder_text == expected_text
