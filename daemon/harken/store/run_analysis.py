"""The time breakdown and the failure category of a run, both derived from its stored steps."""

from collections.abc import Sequence
from typing import Literal

from harken.rpc.schemas.runs import RunRow
from harken.rpc.schemas.timeline import RunAnalysis, RunDurations
from harken.store.step_types import (
    CompactionStep,
    DecisionStep,
    GateDecisionStep,
    IncompleteReplyStep,
    PromptStep,
    ResponseStep,
    ResultCode,
    ResultStep,
    RetryStep,
    ReviewStep,
    RunFailureStep,
    Step,
    SummaryFailureStep,
    TriageStep,
    filter_steps,
)

type Phase = Literal["queue", "model", "operations", "owner"]

_PROVIDER_ERRORS = ("BadReply", "TooLong", "StaleReasoning", "RefusalError", "RequestRejectedError")


def analyze_run(run: RunRow, steps: Sequence[Step]) -> RunAnalysis:
    """Return the durations, the versions and, if `run` failed, the failure category that follow from `steps`."""
    prompts = filter_steps(steps, PromptStep)
    return {
        "seconds": _compute_durations(run["created"], steps),
        "versions": next((dict(prompt.versions) for prompt in prompts if prompt.versions is not None), {}),
        "category": classify_failure(run["outcome"], steps) if run["state"] == "failed" else None,
    }


def _compute_durations(created_at: float, steps: Sequence[Step]) -> RunDurations:
    """Attribute the interval before each step to that step's phase."""
    durations: RunDurations = {"queue": 0.0, "model": 0.0, "operations": 0.0, "owner": 0.0}
    previous_step: Step | None = None
    for step in steps:
        started_at = previous_step.created_at if previous_step else created_at
        durations[_get_phase(step, previous_step)] += max(0, step.created_at - started_at)
        previous_step = step
    return {
        "queue": round(durations["queue"], 3),
        "model": round(durations["model"], 3),
        "operations": round(durations["operations"], 3),
        "owner": round(durations["owner"], 3),
    }


def _get_phase(step: Step, previous_step: Step | None) -> Phase:
    if previous_step is None:
        return "queue"
    if isinstance(previous_step, GateDecisionStep) and previous_step.verdict == "ask":
        return "owner"
    match step:
        case RetryStep() | ResultStep(tool="ask_human"):
            return "owner"
        case ResponseStep(is_synthetic=False):
            return "model"
        case TriageStep() | ReviewStep() | SummaryFailureStep() | IncompleteReplyStep():
            return "model"
    return "operations"


def classify_failure(outcome: str | None, steps: Sequence[Step]) -> str:
    """Return the category of a failure. How the run ended takes precedence over its last unsuccessful call."""
    failures = filter_steps(steps, RunFailureStep)
    error_code = failures[-1].error_code if failures else ""
    if outcome in ("over budget", "timed out"):
        return "budget"
    if error_code == "Looping":
        return "loop"
    if error_code in _PROVIDER_ERRORS:
        return "provider"
    last_decisions = {step.call_key: step for step in filter_steps(steps, DecisionStep)}
    for result in reversed(filter_steps(steps, ResultStep)):
        if result.status == "denied":
            decision = last_decisions.get(result.call_key)
            is_owner_decision = isinstance(decision, GateDecisionStep) and decision.rule.is_owner_decision
            return "refused by the owner" if is_owner_decision else "blocked"
        if result.failure == "arguments":
            return "wrong operation" if result.code == ResultCode.UNKNOWN_OPERATION else "bad arguments"
        if result.status != "ok":
            return "context missing" if result.failure == "operation" and not result.is_retryable else "blocked"
        if result.code == ResultCode.NO_MATCHES:
            return "retrieval miss"
    if error_code not in ("", "HandedBack") or (outcome == "failed" and not error_code):
        return "internal"
    return "context missing" if filter_steps(steps, CompactionStep) else "wrong operation"
