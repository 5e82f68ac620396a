"""The agent loop. The model chooses the calls; the code decides which are allowed and when the run ends."""

from harken.agent import limits, review, skill_calls, steering, tool_calls
from harken.agent.initial_prompt import build_clock_prompt, build_initial_prompt
from harken.agent.model_request import request_response
from harken.agent.policy import ModelPolicy
from harken.agent.transcript import Transcript, build_instructions
from harken.common.run_events import EventCallback
from harken.models.model import Model
from harken.operations.operation import Context


async def run_loop(context: Context, model: Model, policy: ModelPolicy, emit: EventCallback) -> str:
    """Execute a run from its last stored step, and return its answer. Pass progress events to `emit`.

    Each step is stored before the next begins, so resuming a run is the same as starting it. Raise Waiting if the run
    needs the owner, and HarkenError if the model or a limit ends the attempt.
    """
    tools = policy.select_tools(context)
    instructions = build_instructions(context.home, policy.select_instructions(context))
    transcript = Transcript(context.journal, instructions)
    if not transcript.has_prompt:
        await transcript.add_prompt(await build_initial_prompt(context, policy, [tool.name for tool in tools]))

    while True:
        await tool_calls.execute_pending_calls(context, transcript, emit)
        await steering.merge_steering_messages(context, transcript)

        skill_response = skill_calls.plan_step(context, transcript, policy)
        if response := skill_response or await policy.plan_step(context, transcript, model):
            await transcript.add_response(response)
            continue

        answer = await review.review_answer(context, transcript)
        if answer is not None:
            return answer

        await limits.check_limits(context, transcript)
        if clock_prompt := build_clock_prompt(context):
            await transcript.add_prompt(clock_prompt)
        response = await request_response(context, transcript, model, tools, emit)
        response = review.validate_response(context, response)
        await transcript.add_response(policy.repair_response(context, response))
