"""Review the model's proposed answer: first with rules, and then, if the run had effects, with a model."""

from collections.abc import Sequence

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse

from harken.agent import claim_checks
from harken.agent.prompt_templates import read_prompt
from harken.agent.transcript import Transcript
from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.models.model import InvalidReplyError, ModelUnavailableError
from harken.operations.operation import Context
from harken.operations.provenance import sanitize_links
from harken.store import effects, plans, steps
from harken.store.step_types import PromptStep, ResponseStep, ResultStep, ReviewStep

MAX_REVIEWED_CALLS = 30


class UnfinishedWorkError(HarkenError):
    """The work is unfinished and a retry would not help. The message lists what is done, what is not, and why."""

    code = "HandedBack"

    def __init__(self, cause: str, violations: Sequence[str]) -> None:
        """`violations` has one entry for each unfinished item that `cause` lists."""
        super().__init__(cause)
        self.violations = tuple(violations)


# A docstring or another class name would change the JSON schema that the reviewer receives.
class Review(BaseModel):
    missing: str
    finished: bool


def validate_response(context: Context, response: ModelResponse) -> ModelResponse:
    """Return `response`, or raise a transient InvalidReplyError if it has neither text nor calls.

    An empty response is accepted in a background run, and in a run that has a receipt to show the owner.
    """
    if response.tool_calls or (response.text or "").strip() or context.journal.run.is_background:
        return response
    if any(result.receipt for result in context.journal.list_steps(ResultStep)):
        return response
    raise InvalidReplyError("The model gave an empty reply.", "Try again, or try another model.", is_transient=True)


async def review_answer(context: Context, transcript: Transcript) -> str | None:
    """Return the model's answer with its links sanitized if it passes the review. Return None if there is no answer.

    If it does not pass, add a prompt with the violations and return None, or raise UnfinishedWorkError once the
    profile's `max_answer_retries` are used.
    """
    answer = transcript.get_final_text()
    if answer is None:
        return None
    violations = []
    if "review" not in context.config.worker.without:
        violations = [violation async for violation in claim_checks.find_violations(context, answer)]
        if not violations:
            violations = await _request_model_review(context, answer)
    if not violations:
        return await sanitize_links(context, answer)

    journal = context.journal
    retry_count = sum(journal.is_new_step(step.id) for step in journal.list_steps(PromptStep) if step.violations)
    if retry_count < context.profile.max_answer_retries:
        text = read_prompt("not-done").format(faults="\n".join(violations))
        await transcript.add_prompt(PromptStep(text=text, violations=tuple(violations)))
        return None
    receipts = await steps.list_receipts(journal.db, journal.run.id)
    lines = [
        "This is not finished.",
        *(f"- {violation}" for violation in violations),
        f"Done: {'; '.join(receipts) or 'nothing that changes anything'}.",
        f"The model's last words: {answer}",
    ]
    raise UnfinishedWorkError(await sanitize_links(context, "\n".join(lines)), violations)


async def _request_model_review(context: Context, answer: str) -> list[str]:
    """Return the reviewer's objection as a violation, or nothing if the run needs no review or passes it.

    The reviewer sees the goal and the results, but no reasoning. A review that fails causes no retry.
    """
    journal = context.journal
    run = journal.run
    results = {step.call_key: step for step in journal.list_steps(ResultStep)}
    if not results or run.parent_id or any(result.status in ("denied", "unknown") for result in results.values()):
        return []  # The model must not be prompted to retry a call that the owner or the gate stopped.
    plan = await plans.find_plan(journal.db, run.thread_id)
    run_effects = await effects.list_run_effects(journal.db, run.id)
    operations = [context.operations.get(effect.operation) for effect in run_effects]
    needs_review = any(not (operation and operation.is_verified_by_receipt) for operation in operations)
    if not (needs_review or (plan and plan.run_id == run.id)):
        return []

    calls = [call for step in journal.list_steps(ResponseStep) for call in step.tool_calls if call.key in results]
    line_count = 2 * min(len(calls), MAX_REVIEWED_CALLS)
    max_line_length = context.page_size // context.profile.review_page_divisor // (line_count or 1)
    older_receipts = [results[call.key].receipt for call in calls[:-MAX_REVIEWED_CALLS]]
    lines = [f"- {receipt}" for receipt in older_receipts if receipt][-100:]
    for call in calls[-MAX_REVIEWED_CALLS:]:
        result = results[call.key]
        lines.append(f"- {call.name} {truncate_line(str(call.arguments), max_line_length)}")
        lines.append(f"  {result.status}: {truncate_line(result.receipt or result.text, max_line_length)}")
    requests = [context.routine.body] if run.is_background and context.routine else [context.wakes[-1].text]
    requests += [step.text for step in journal.list_steps(PromptStep) if step.steering_run_id]
    goal = "\n".join([*requests, str(plan or "")]).strip()[: context.page_size // 2]
    question = read_prompt("review").format(goal=goal, results="\n".join(lines), words=answer[: context.page_size // 4])

    try:
        model = await context.services.get_model(context, "review")
        review = await model.request_structured_answer(question, Review, context.usage.record)
        verdict = "finished" if review.finished or not review.missing.strip() else "unfinished"
        reason = review.missing
    except (InvalidReplyError, ModelUnavailableError) as error:
        verdict = "unusable"
        reason = error.cause
    journal.defer_step(ReviewStep(verdict=verdict, reason=reason))
    return [f"A reviewer finds this missing: {truncate_line(reason, 500)}"] if verdict == "unfinished" else []
