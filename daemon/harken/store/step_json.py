"""The stored JSON of steps. Its keys are fixed, and a key that an earlier version did not write has a default."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from harken.common.redaction import redact_json
from harken.common.text import sanitize_text
from harken.security.taint import deserialize_taint, serialize_taint
from harken.store.recorded_results import derive_code, derive_details, derive_similar_item
from harken.store.result_details import ResultDetails, deserialize_details, serialize_details
from harken.store.step_types import (
    BackgroundCallStep,
    BackgroundIntentStep,
    CompactionStep,
    DecisionStep,
    GateDecisionStep,
    GateRule,
    IncompleteReplyStep,
    IntentStep,
    LessonStep,
    ModelFallbackStep,
    NotifyConditionStep,
    Position,
    PromptStep,
    ResponseStep,
    ResultCode,
    ResultStep,
    RetryStep,
    ReviewStep,
    RunFailureStep,
    SkillCasesStep,
    Step,
    StepKind,
    SummaryFailureStep,
    TriageStep,
)

_NUMBERED_RULE = re.compile(r"(.+) ([1-9][0-9]*)")

# Rows of earlier versions have no `recalled_texts`. This pattern recovers them from the text of that time.
_RECALLED_SECTION = re.compile(r"^What you remember:\n((?:- .*\n?)+)", re.M)

# Rows of earlier versions identify these prompts only by their text, which is frozen here.
_PLAN_INSTRUCTION = (
    "The owner wants to approve a plan before anything is done. Read what you need to, then call update_plan with the "
    "goal and the tasks. Put into them all that you will need: once it is approved, you start afresh from the plan."
)
_REPETITION_WARNING = (
    "You keep making the same calls, and they will give the same results. Do something else, or answer now. "
    "If you repeat them again, the run is ended."
)
_OUTPUT_LIMIT_WARNING = (
    "Your last reply reached the output limit and was discarded. None of its tool calls was made. "
    "Think briefly and write less. Split a long text over several smaller tool calls."
)


class StepHeader(TypedDict):
    """The fields of a step that have their own columns, as keyword arguments of `Step`."""

    id: int
    run_id: int
    call_key: str | None
    created_at: float


@dataclass(frozen=True, slots=True)
class DecisionLabels:
    """What the timeline displays of any decision. A value that the decision lacks is empty."""

    operation: str
    verdict: str
    rule: str
    reason: str


def serialize_step(step: Step) -> dict[str, Any]:
    """Return the JSON object for the `data` column of `step`. Raise TypeError for an instance of a base class."""
    match step:
        case PromptStep():
            return _serialize_prompt(step)
        case ResponseStep():
            return dict(step.message)
        case IntentStep():
            return _serialize_intent(step)
        case ResultStep():
            return _serialize_result(step)
        case CompactionStep():
            return _serialize_compaction(step)
        case DecisionStep():
            return _serialize_decision(step)
    raise TypeError(f"{type(step).__name__} is not a concrete step type.")


def deserialize_step(kind: StepKind, data: Mapping[str, Any], header: StepHeader) -> Step:
    """Return the step that a row of this or any earlier version represents."""
    match kind:
        case "prompt":
            return _deserialize_prompt(data, header)
        case "response":
            return ResponseStep(**header, message=data)
        case "intent":
            return _deserialize_intent(data, header)
        case "result":
            return _deserialize_result(data, header)
        case "compaction":
            return _deserialize_compaction(data, header)
        case "decision":
            return _deserialize_decision(data, header)


def get_decision_labels(step: DecisionStep) -> DecisionLabels:
    """Return the operation, verdict, rule and reason under which `step` is stored and displayed."""
    data = _serialize_decision(step)
    return DecisionLabels(data["operation"], data.get("verdict", ""), data["rule"], data.get("reason", ""))


def _serialize_prompt(step: PromptStep) -> dict[str, Any]:
    is_initial = step.versions is not None
    is_steering = step.steering_run_id is not None
    data: dict[str, Any] = {"text": step.text}
    if is_initial or step.recalled_ids:
        data["recalled"] = list(step.recalled_ids)
    if is_steering:
        data["steers"] = step.steering_run_id
    if is_initial or is_steering or step.image_paths:
        data["pictures"] = list(step.image_paths)
    if step.versions is not None:
        data["versions"] = dict(step.versions)
    if step.recalled_texts:
        data["recalled_texts"] = [sanitize_text(text) for text in step.recalled_texts]
    if step.recalled_links:
        data["recalled_links"] = list(step.recalled_links)
    if step.violations:
        data["faults"] = list(step.violations)
    if step.workflow is not None:
        data["skill"] = dict(step.workflow)
    if step.goal:
        data["goal"] = step.goal
    if step.is_repetition_warning:
        data["repetition_warning"] = True
    if step.is_output_limit_warning:
        data["output_limit_warning"] = True
    return data


def _deserialize_prompt(data: Mapping[str, Any], header: StepHeader) -> PromptStep:
    return PromptStep(
        **header,
        text=data["text"],
        image_paths=tuple(data.get("pictures", ())),
        versions=data.get("versions"),
        recalled_ids=tuple(data.get("recalled", ())),
        recalled_texts=tuple(data.get("recalled_texts") or _derive_recalled_texts(data)),
        recalled_links=tuple(data.get("recalled_links", ())),
        steering_run_id=data.get("steers"),
        violations=tuple(data.get("faults", ())),
        workflow=data.get("skill"),
        goal=data.get("goal") or _derive_goal(data["text"]),
        is_repetition_warning=data.get("repetition_warning") or data["text"] == _REPETITION_WARNING,
        is_output_limit_warning=data.get("output_limit_warning") or data["text"] == _OUTPUT_LIMIT_WARNING,
    )


def _derive_goal(text: str) -> str:
    return text.replace(_PLAN_INSTRUCTION, "") if _PLAN_INSTRUCTION in text else ""


def _derive_recalled_texts(data: Mapping[str, Any]) -> list[str]:
    section = _RECALLED_SECTION.search(data["text"]) if data.get("recalled") else None
    return [line.removeprefix("- ") for line in section[1].splitlines()] if section else []


def _serialize_intent(step: IntentStep) -> dict[str, Any]:
    data = {"operation": step.operation, "summary": step.summary, "repeatable": step.is_repeatable}
    if step.receipt:
        data["receipt"] = step.receipt
    if isinstance(step, BackgroundIntentStep):
        return {**data, "of": step.origin_call_key, "run": step.origin_run_id}
    return {**data, "risk": int(step.risk), "targets": list(step.targets), "source": step.source}


def _deserialize_intent(data: Mapping[str, Any], header: StepHeader) -> IntentStep:
    if "of" in data:
        return BackgroundIntentStep(
            **header,
            operation=data["operation"],
            summary=data["summary"],
            is_repeatable=data["repeatable"],
            receipt=data.get("receipt", ""),
            origin_call_key=data["of"],
            origin_run_id=data["run"],
        )
    return IntentStep(
        **header,
        operation=data["operation"],
        summary=data["summary"],
        is_repeatable=data["repeatable"],
        risk=data.get("risk", 0),
        targets=tuple(data.get("targets", ())),
        source=data.get("source"),
        receipt=data.get("receipt") or _derive_intent_receipt(data),
    )


def _derive_intent_receipt(data: Mapping[str, Any]) -> str:
    """Return the receipt of an intent of an earlier version. Only `move_mail` reads it when a call is resumed."""
    summary: str = data["summary"]
    return summary.replace("Move", "Moved", 1) if data["operation"] == "move_mail" else ""


def _serialize_result(step: ResultStep) -> dict[str, Any]:
    data: dict[str, Any] = {
        "tool": step.tool,
        "text": step.text,
        "status": step.status,
        "receipt": step.receipt,
        "outside": serialize_taint(step.taint),
        "failure": step.failure,
        "retry": step.is_retryable,
        "public": step.is_public,
        "echo": step.is_echo,
        "skill": step.skill,
        "exit_code": step.exit_code,
        "operation": step.operation,
        "code": step.code,  # Also if None, since a row without this key has its code derived from its text.
    }
    if step.details is not None:
        data["details"] = redact_json(serialize_details(step.details), sanitize_text)  # Sanitized like the text.
    if step.script_call_key is not None:
        data["script"] = step.script_call_key
    if step.call_digest is not None:
        data["digest"] = step.call_digest
    return data


def _deserialize_result(data: Mapping[str, Any], header: StepHeader) -> ResultStep:
    return ResultStep(
        **header,
        tool=data["tool"],
        text=data["text"],
        status=data["status"],
        receipt=data.get("receipt", ""),
        taint=deserialize_taint(data.get("outside")),
        failure=data.get("failure"),
        is_retryable=data.get("retry", False),
        is_public=data.get("public", False),
        is_echo=data.get("echo", False),
        skill=data.get("skill"),
        exit_code=data.get("exit_code", 0),
        operation=data.get("operation", ""),
        code=_read_code(data),
        details=_read_details(data),
        script_call_key=data.get("script"),
        call_digest=data.get("digest"),
    )


def _read_code(data: Mapping[str, Any]) -> ResultCode | None:
    if "code" in data:
        return ResultCode(data["code"]) if data["code"] in ResultCode else None
    return derive_code(data["text"], data["status"], data.get("receipt", ""), is_untrusted=bool(data.get("outside")))


def _read_details(data: Mapping[str, Any]) -> ResultDetails | None:
    if data.get("details"):
        return deserialize_details(data["details"])
    if "code" in data:
        return None
    if data["status"] != "ok":
        return derive_similar_item(data["text"])
    return derive_details(data.get("operation") or data["tool"], data["text"], data.get("receipt", ""))


def _serialize_compaction(step: CompactionStep) -> dict[str, Any]:
    return {
        "cut": list(step.omitted_until),
        "cleared": list(step.cleared_until),
        "plain": list(step.reasoning_omitted_until),
        "summary": step.summary,
        "pinned": step.pinned_text,
        "unsummed": step.has_summary_failed,
    }


def _deserialize_compaction(data: Mapping[str, Any], header: StepHeader) -> CompactionStep:
    return CompactionStep(
        **header,
        omitted_until=_read_position(data, "cut"),
        cleared_until=_read_position(data, "cleared"),
        reasoning_omitted_until=_read_position(data, "plain"),
        summary=data.get("summary", ""),
        pinned_text=data.get("pinned", ""),
        has_summary_failed=data.get("unsummed", False),
    )


def _read_position(data: Mapping[str, Any], key: str) -> Position:
    run_id, step_id = data.get(key, (0, 0))
    return run_id, step_id


def _serialize_decision(step: DecisionStep) -> dict[str, Any]:
    match step:
        case GateDecisionStep():
            return _serialize_gate_decision(step)
        case BackgroundCallStep():
            rule = "sent to the background"
            return {"operation": step.operation, "rule": rule, "run": step.background_run_id, "summary": step.summary}
        case NotifyConditionStep():
            judgment = {"condition": step.condition, "reason": step.reason, "met": step.is_met}
            return {"operation": "notify", "rule": "worth telling", **judgment}
        case TriageStep():
            return _build_decision("triage", step.category, step.classifier, wake=step.wake_id, reason=step.reason)
        case ReviewStep():
            return _build_decision("review", step.verdict, "reviewer", reason=step.reason)
        case IncompleteReplyStep():
            verdict = "continued" if step.is_continued else "retried"
            return _build_decision("reply", verdict, "incomplete", reason=step.reason)
        case SummaryFailureStep():
            return _build_decision("summary", "unusable", step.cause)
        case ModelFallbackStep():
            return _build_decision("model", step.table, "fallback", reason=step.reason, table=step.table)
        case LessonStep():
            return _build_decision("lesson", "proposed", "lesson", reason=step.reason)
        case SkillCasesStep():
            return _build_decision("cases", "passed" if step.has_passed else "failed", "cases", reason=step.reason)
        case RetryStep():
            return _build_decision("retry", "allow", "retry")
        case RunFailureStep():
            return _build_decision("end", "failed", step.error_code)
    raise TypeError(f"{type(step).__name__} is not a concrete decision type.")


def _build_decision(operation: str, verdict: str, rule: str, **other_keys: object) -> dict[str, Any]:
    return {"operation": operation, "verdict": verdict, "rule": rule, **other_keys}


def _serialize_gate_decision(step: GateDecisionStep) -> dict[str, Any]:
    data = _build_decision(
        step.operation, step.verdict, str(step.rule), reason=step.reason, grantable=step.is_grantable
    )
    if step.notice_id is not None:
        data["notice"] = step.notice_id
    if step.digest is not None:
        data["digest"] = step.digest
    return data


def _deserialize_decision(data: Mapping[str, Any], header: StepHeader) -> DecisionStep:
    # A plugin's operation can have any name, so the decisions about calls are recognized first, by their keys.
    if "grantable" in data:
        return _deserialize_gate_decision(data, header)
    if "run" in data:
        return BackgroundCallStep(
            **header, operation=data["operation"], background_run_id=data["run"], summary=data["summary"]
        )
    reason = data.get("reason", "")
    if "met" in data:
        return NotifyConditionStep(**header, condition=data["condition"], reason=reason, is_met=data["met"])
    match data["operation"]:
        case "triage":
            return TriageStep(
                **header, wake_id=data["wake"], category=data["verdict"], classifier=data["rule"], reason=reason
            )
        case "review":
            return ReviewStep(**header, verdict=data["verdict"], reason=reason)
        case "reply":
            return IncompleteReplyStep(**header, is_continued=data["verdict"] == "continued", reason=reason)
        case "summary":
            return SummaryFailureStep(**header, cause=data["rule"])
        case "model":
            return ModelFallbackStep(**header, table=data["table"], reason=reason)
        case "lesson":
            return LessonStep(**header, reason=reason)
        case "cases":
            return SkillCasesStep(**header, has_passed=data["verdict"] != "failed", reason=reason)
        case "retry":
            return RetryStep(**header)
        case "end":
            return RunFailureStep(**header, error_code=data["rule"])
    return _deserialize_gate_decision(data, header)


def _deserialize_gate_decision(data: Mapping[str, Any], header: StepHeader) -> GateDecisionStep:
    match = _NUMBERED_RULE.fullmatch(data["rule"])
    return GateDecisionStep(
        **header,
        operation=data["operation"],
        verdict=data["verdict"],
        rule=GateRule(match[1], int(match[2])) if match else GateRule(data["rule"]),
        reason=data.get("reason", ""),
        is_grantable=data.get("grantable", True),
        notice_id=data.get("notice"),
        digest=data.get("digest"),
    )
