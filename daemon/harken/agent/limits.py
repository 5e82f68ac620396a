"""The budgets and the repetition check that are enforced before each model request."""

import json

from harken.agent.messages import RESPONSE_ADAPTER
from harken.agent.prompt_templates import read_prompt
from harken.agent.transcript import Transcript
from harken.common.errors import HarkenError
from harken.models.usage import compute_usage
from harken.operations.operation import Context, Waiting
from harken.store import runs, usage
from harken.store.step_types import PromptStep, ResponseStep, ResultStep, ToolCall, filter_steps

MAX_CYCLE_REPETITIONS = 3  # The model is warned after this many repetitions of one cycle of calls.
MAX_CYCLE_LENGTH = 3  # The number of calls in the longest cycle that is detected.


class BudgetExceededError(HarkenError):
    """The run has reached its limit of steps, tokens or dollars."""

    code = "OverBudget"


class RepeatedCallsError(HarkenError):
    """The model repeated a cycle of calls again after it was warned."""

    code = "Looping"


async def check_limits(context: Context, transcript: Transcript) -> None:
    """Check that the run may make another model request. The first repeating cycle of calls only adds a warning.

    Raise BudgetExceededError at a limit of the run, an ancestor or the skill, RepeatedCallsError at a cycle after
    the warning, and Waiting at a daily cap.
    """
    for ancestor in context.lineage:  # A child's steps also count toward the budgets of its ancestors.
        _, delegated_step_count = await runs.count_delegated_work(ancestor.journal.db, ancestor.journal.run.id)
        max_steps = ancestor.config.budget.steps
        if len(ancestor.journal.list_steps(ResponseStep)) + delegated_step_count >= max_steps:
            cause = f"The run was ended at its limit of {max_steps} steps."
            raise BudgetExceededError(cause, "`steps` under [budget] raises it.")
    steps = context.journal.steps
    if isinstance(steps[-1], ResultStep):
        calls = transcript.list_recent_calls(MAX_CYCLE_REPETITIONS * MAX_CYCLE_LENGTH)
        if _has_repeating_cycle(calls):
            if any(step.is_repetition_warning for step in filter_steps(steps, PromptStep)):
                raise RepeatedCallsError(f"The run was ended because it kept repeating its calls to {calls[-1].name}.")
            await transcript.add_prompt(PromptStep(text=read_prompt("repeating"), is_repetition_warning=True))
    _check_skill_budget(context, transcript)
    await check_daily_budget(context)


def _check_skill_budget(context: Context, transcript: Transcript) -> None:
    """Raise BudgetExceededError if the run has reached a limit under its skill's `budget`."""
    skill = context.skill
    if not skill or not any(limit for _, limit in skill.terms.budget):
        return
    responses = [step for step in context.journal.list_steps(ResponseStep) if not step.is_synthetic]
    messages = transcript.build_messages()  # For the estimate, if the server reports no usage.
    usage_records = [
        compute_usage(context.config.model, messages, RESPONSE_ADAPTER.validate_python(step.message))
        for step in responses
    ]
    totals = {
        "steps": len(usage_records),
        "tokens": sum(record.input_tokens + record.output_tokens for record in usage_records),
        "dollars": sum(record.dollars or 0 for record in usage_records),
    }
    for unit, limit in skill.terms.budget:
        if limit and totals[unit] >= limit:
            raise BudgetExceededError(
                f"The run was ended at its limit of {limit:,} {unit}.", f"`budget` in {skill.name} sets it."
            )


async def check_daily_budget(context: Context) -> None:
    """Raise Waiting, with the notice that reports the cap, if a daily cap is reached. The embedded model has none."""
    journal = context.journal
    config = context.config
    if config.model.is_embedded:
        return
    routine_name = journal.run.routine if journal.run.is_background else None
    if cap := await usage.find_reached_cap(journal.db, config, routine_name):
        async with journal.write() as tx:
            notice_id = await usage.report_reached_cap(tx, config, cap)
        raise Waiting(notice_id)


def _has_repeating_cycle(calls: list[ToolCall]) -> bool:
    """Return whether `calls` ends with MAX_CYCLE_REPETITIONS repetitions of one sequence of calls."""
    signatures = [(call.name, _normalize_arguments(call.arguments)) for call in calls]
    return any(
        len(signatures) >= MAX_CYCLE_REPETITIONS * length
        and signatures[-MAX_CYCLE_REPETITIONS * length :] == signatures[-length:] * MAX_CYCLE_REPETITIONS
        for length in range(1, MAX_CYCLE_LENGTH + 1)
    )


def _normalize_arguments(arguments: object) -> object:
    """Parse `arguments` if it is valid JSON, so that key order and whitespace do not affect a comparison."""
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError, RecursionError:
        return arguments
