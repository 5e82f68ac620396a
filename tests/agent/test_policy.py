"""The hooks of `ModelPolicy`, and the skill calls that apply under every policy."""

from dataclasses import replace
from pathlib import Path

import pytest
from pydantic_ai.messages import TextPart

from harken.agent import prompt_versions
from harken.agent.messages import build_synthetic_response
from harken.agent.policy import ModelPolicy
from harken.agent.small_model.policy import SmallModelPolicy
from harken.common.errors import HarkenError
from harken.operations.operation import Result, operation
from harken.store.step_types import PromptStep, ResponseStep, ResultCode, ResultStep
from harken.store.wake_types import FilePayload, WebhookPayload
from harken.store.wakes import Wake
from tests.agent.harness import build_call, build_response
from tests.gate.context_builder import build_routine

POLICIES = pytest.mark.parametrize("policy", [ModelPolicy(), SmallModelPolicy()], ids=["default", "small"])
RESULTS = {
    "empty": Result("", code=ResultCode.EMPTY),
    "failed": Result("unreachable", "failed"),
    "denied": Result("", "denied", code=ResultCode.OWNER_DENIED),
}


@operation()
async def echo(context, text: str) -> Result:
    return RESULTS.get(text, Result(text))


def declare_calls(*texts):
    return [{"echo": {"text": text}} for text in texts]


def list_calls(context):
    """Return the name and arguments of the calls of each response."""
    responses = context.journal.list_steps(ResponseStep)
    return [[(call.name, call.arguments) for call in response.tool_calls] for response in responses]


def list_result_texts(context):
    return [result.text for result in context.journal.list_steps(ResultStep)]


@pytest.fixture
def agent(agent):
    agent.add_operations(echo)
    return agent


async def test_loop_uses_the_conversation_hooks(agent):
    class CustomPolicy(ModelPolicy):
        def select_instructions(self, context):
            return "custom-instructions"

        def select_tools(self, context):
            return [tool for tool in super().select_tools(context) if tool.name == "schedule"]

        async def plan_step(self, context, transcript, model):
            if context.journal.list_steps(ResponseStep):
                return None
            return build_synthetic_response(build_call("echo", text="planned"))

        def repair_response(self, context, response):
            return replace(response, parts=[TextPart("repaired")])

    agent.home.persona.write_text("persona")
    context = await agent.start_request()
    assert await agent.run_loop(context, "original", policy=CustomPolicy()) == "repaired"
    (request,) = agent.model.requests
    assert request.messages[0].instructions == "custom-instructions\n\npersona"
    assert [tool.name for tool in request.tools] == ["schedule"]
    assert list_result_texts(context) == ["planned"]


async def test_loop_uses_the_routine_hooks(agent):
    class CustomPolicy(ModelPolicy):
        def list_initial_calls(self, context):
            return [build_call("echo", text="initial")]

        def clean_routine_answer(self, answer):
            return answer.upper()

    context = await agent.start_routine(build_routine(before=declare_calls("before"), after=declare_calls("{answer}")))
    await agent.run_loop(context, "report", policy=CustomPolicy())
    assert list_result_texts(context) == ["initial", "before", "REPORT"]


async def test_only_the_small_policy_answers_a_listing_request_without_the_model(agent):
    agent.configure(model={"name": "local"})
    context = await agent.start_request("What reminders do I have?")
    await agent.run_loop(context, policy=SmallModelPolicy())
    assert list_calls(context) == [[("list_reminders", {})], []]
    context = await agent.start_request("What reminders do I have?")
    await agent.run_loop(context, "None.")
    assert list_calls(context) == [[]]


async def test_only_the_small_policy_repairs_a_call(agent):
    context = await agent.start_request("Sum up my notes every Friday")
    response = build_response(build_call("schedule", when="every friday", text="Sum up my notes"))
    assert ModelPolicy().repair_response(context, response) is response
    (repaired_call,) = SmallModelPolicy().repair_response(context, response).tool_calls
    assert repaired_call.tool_name == "create_routine"


async def test_small_policy_prepares_the_prefix_that_it_later_sends(agent, monkeypatch):
    prefixes = []

    async def record_prefix(instructions, tools):
        prefixes.append((instructions, tools))

    monkeypatch.setattr(agent.model, "prepare_conversation", record_prefix)
    await SmallModelPolicy().prepare_model(agent.model, agent.home, agent.operations)
    await agent.run_loop(await agent.start_request("Hello"), "Hello.", policy=SmallModelPolicy())
    (request,) = agent.model.requests
    assert prefixes == [(request.messages[0].instructions, request.tools)]


async def test_small_policy_reads_the_wake_and_turns_the_answer_into_a_notice(agent, tmp_path):
    path = tmp_path / "Documents/bill.txt"
    path.parent.mkdir()
    path.write_text("84 EUR")
    wake = Wake("files", "wake-summary", "wake-text", FilePayload(path=str(path), name="bill.txt"), is_untrusted=True)
    context = await agent.start_routine(build_routine(body="Tell me the sum."), wake)
    await agent.run_loop(context, "It is 84 EUR.", policy=SmallModelPolicy())
    notify_arguments = {"title": "nightly: bill.txt", "body": "It is 84 EUR."}
    assert list_calls(context) == [[("read_file", {"path": str(path)})], [], [("notify", notify_arguments)], []]
    (initial_prompt,) = context.journal.list_steps(PromptStep)
    assert "wake-summary" in initial_prompt.text
    assert "wake-text" not in initial_prompt.text


async def test_small_policy_adds_no_second_notice(agent):
    context = await agent.start_routine(build_routine(body="Tell me a joke."))
    await agent.run_loop(context, build_call("notify", title="Joke", body="Ha"), "Ha", policy=SmallModelPolicy())
    assert [result.code for result in context.journal.list_steps(ResultStep)] == [ResultCode.NOTICE_SENT]


@POLICIES
async def test_after_call_receives_the_answer_and_the_failed_before_calls(agent, policy):
    routine = build_routine(before=declare_calls("data", "failed", "denied"), after=declare_calls("{answer}"))
    context = await agent.start_routine(routine)
    await agent.run_loop(context, "report", policy=policy)
    answer_line, failure_line = list_result_texts(context)[-1].splitlines()
    assert answer_line == "report"
    assert "unreachable" in failure_line


@POLICIES
async def test_empty_before_results_end_the_run_without_the_model(agent, policy):
    context = await agent.start_routine(build_routine(before=declare_calls("empty", "empty")))
    await agent.run_loop(context, policy=policy)
    assert [step.is_synthetic for step in context.journal.list_steps(ResponseStep)] == [True, True]


async def test_failed_before_calls_fail_the_run_unless_the_owner_denied_them(agent):
    routine = build_routine(before=declare_calls("denied"))
    await agent.run_loop(await agent.start_routine(routine))
    routine = build_routine(name="other", before=declare_calls("failed"))
    with pytest.raises(HarkenError, match="unreachable"):
        await agent.run_loop(await agent.start_routine(routine))
    assert agent.model.requests == []


async def test_call_with_a_wake_placeholder_is_made_for_each_wake(agent):
    webhook_wakes = [Wake("webhook", "Call", "Call", WebhookPayload(text=text)) for text in ("a", "b")]
    context = await agent.start_routine(build_routine(body="", before=declare_calls("{text}", "once")), *webhook_wakes)
    await agent.run_loop(context)
    assert list_result_texts(context) == ["a", "b", "once"]


def test_prompt_digest_covers_the_small_model_prompts(monkeypatch, tmp_path):
    package_directory = Path(prompt_versions.__file__).parent
    copy_directory = package_directory.copy(tmp_path / "agent")
    monkeypatch.setattr(prompt_versions, "__file__", str(copy_directory / "prompt_versions.py"))
    compute_digest = prompt_versions._compute_prompts_digest.__wrapped__
    original_digest = compute_digest()
    (copy_directory / "small_model/prompts/tell.md").write_text("changed")
    assert compute_digest() != original_digest
