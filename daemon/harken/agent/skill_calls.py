"""A skill's synthetic calls, for any model: loading it for `/name`, and a routine's `before` and `after`."""

from collections.abc import Sequence

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from harken.agent.messages import build_synthetic_response
from harken.agent.policy import ModelPolicy
from harken.agent.transcript import Transcript
from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.operations.operation import Context
from harken.skills.hooks import ANSWER_PLACEHOLDER, PLACEHOLDER, FixedCall
from harken.skills.skill import Skill
from harken.store.step_types import ResponseStep, ResultCode, ResultStep
from harken.store.wakes import Wake

_OWNER_DENIALS = (ResultCode.OWNER_DENIED, ResultCode.OWNER_DENIED_WITH_REASON)


def plan_step(context: Context, transcript: Transcript, policy: ModelPolicy) -> ModelResponse | None:
    """Return the synthetic response that the run's skill requires next, or None.

    It depends only on the stored steps, so a run can resume anywhere. Raise HarkenError if a call has failed and no
    step of the model follows it.
    """
    journal = context.journal
    responses = journal.list_steps(ResponseStep)
    if context.invoked_skill and not responses:
        return build_synthetic_response(ToolCallPart("load_operation", {"id": f"skill:{context.invoked_skill.name}"}))
    routine = get_running_routine(context)
    if routine is None:
        return None
    if not responses:
        calls = [*policy.list_initial_calls(context), *_fill_calls(context, routine.before)]
        return build_synthetic_response(*calls) if calls else None
    answer = transcript.get_final_text()
    if responses[-1].is_synthetic:
        if answer is not None:
            return None
        results = journal.list_results(responses[-1])
        return _conclude_run(results) if len(responses) > 1 else _conclude_if_no_work(routine, results)
    if answer is None or not routine.after:
        return None
    report = build_report(context, routine, policy.clean_routine_answer(answer))
    calls = _fill_calls(context, routine.after, report)
    return build_synthetic_response(*calls) if calls else None


def get_running_routine(context: Context) -> Skill | None:
    """Return the routine that this background run executes. Return None for a delegated task or an owner's request."""
    return context.routine if context.journal.run.is_background and not context.parent else None


def is_answer_used(context: Context) -> bool:
    """Return whether the model's answer goes into a call under `after`, so that the model need not act itself."""
    routine = context.routine if context.journal.run.is_background else None
    return bool(routine and any(ANSWER_PLACEHOLDER in call.placeholders for call in routine.after))


def build_report(context: Context, routine: Skill, answer: str) -> str:
    """Return `answer` and a line for each failed `before` call of `routine`. An empty `answer` stays empty."""
    if not (answer and routine.before):
        return answer
    first_response = context.journal.list_steps(ResponseStep)[0]
    failures = _describe_failures(context.journal.list_results(first_response))
    return "\n".join([answer, *(f"Not checked, {failure}" for failure in failures)])


def _conclude_if_no_work(routine: Skill, results: Sequence[ResultStep]) -> ModelResponse | None:
    """Return the final response, unless `routine` has a task for the model and its `before` calls gave it input."""
    if not routine.before:
        return None
    if not routine.body or all(result.status != "ok" for result in results):
        return _conclude_run(results)
    if all(result.code is ResultCode.EMPTY for result in results):
        return build_synthetic_response(TextPart("There was nothing to work on."))
    return None


def _conclude_run(results: Sequence[ResultStep]) -> ModelResponse:
    """Return a final response that lists the receipts of `results`. Raise HarkenError if one of them failed."""
    if failures := _describe_failures(results):
        raise HarkenError(" ".join(dict.fromkeys(failures)))
    receipts = [result.receipt for result in results if result.receipt]
    return build_synthetic_response(TextPart("\n".join(receipts) or "Done."))


def _fill_calls(context: Context, calls: Sequence[FixedCall], answer: str = "") -> list[ToolCallPart]:
    """Return `calls` with their placeholders filled.

    A call that uses wake placeholders is made for each wake that has them all, and any other call once. A call that
    uses the answer is omitted if `answer` is empty.
    """
    filled_calls = []
    for call in calls:
        wake_keys = call.placeholders - {ANSWER_PLACEHOLDER}
        if answer or ANSWER_PLACEHOLDER not in call.placeholders:
            wakes = [wake for wake in context.wakes if wake_keys <= wake.payload.serialize().keys()]
            filled_calls += [_fill_call(call, wake, answer) for wake in (wakes if wake_keys else wakes[:1])]
    return filled_calls


def _fill_call(call: FixedCall, wake: Wake, answer: str) -> ToolCallPart:
    values = {**wake.payload.serialize(), ANSWER_PLACEHOLDER: answer}
    texts = {
        name: PLACEHOLDER.sub(lambda match: str(values[match[1].lower()]), template)
        for name, template in call.templates.items()
    }
    return ToolCallPart(call.operation, {**call.arguments, **texts})


def _describe_failures(results: Sequence[ResultStep]) -> list[str]:
    """Return a line for each unsuccessful result, except a denial by the owner."""
    return [
        f"{result.tool}: {truncate_line(result.text, 300)}"
        for result in results
        if result.status != "ok" and result.code not in _OWNER_DENIALS
    ]
