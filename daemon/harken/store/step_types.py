"""The typed steps of a run. `step_json` converts them to and from their stored form."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Literal

from harken.security.taint import Taint
from harken.store.result_details import ResultDetails

StepKind = Literal["prompt", "response", "decision", "intent", "result", "compaction"]
ResultStatus = Literal["ok", "failed", "denied", "cancelled", "unknown"]
GateVerdict = Literal["allow", "ask", "deny"]
Position = tuple[int, int]  # A run id and a step id. A thread is shown run by run, though their steps may interleave.

SYNTHETIC_MODEL_NAME = "harken"  # The model name of a synthetic response.
APPROVAL_RULE = "approval"  # The rule name of an approval's verdict. Its number is the notice id.
REFUSED_BEFORE_RULE = "refused before"  # The rule name of a call that the owner has already denied.

# A tool call's key is "STEP.INDEX". Scripts, workflows and background calls derive longer keys from that or a step id.
_TOOL_CALL_KEY = re.compile(r"\d+\.\d+")
_LEADING_STEP_ID = re.compile(r"\d+")


class ResultCode(StrEnum):
    """What a result means to code, beyond its status.

    The values are stored. They have at most 20 characters, so that erasure treats them as names and not as text.
    """

    NO_MATCHES = "no_matches"
    UNKNOWN_OPERATION = "unknown_operation"
    SKILL_LOADED = "skill_loaded"
    OWNER_ANSWER = "owner_answer"
    PLAN_APPROVED = "plan_approved"
    NOTICE_SENT = "notice_sent"
    EMPTY = "empty"  # The call succeeded, and what it read has no content.
    OWNER_DENIED = "owner_denied"
    OWNER_DENIED_WITH_REASON = "denied_with_reason"
    HISTORY = "history"  # The text quotes earlier steps of the thread.


@dataclass(frozen=True, kw_only=True)
class Step:
    """The base of all steps. The store assigns `id`, `run_id` and `created_at`. `call_key` is the related call."""

    kind: ClassVar[StepKind]

    id: int = 0
    run_id: int = 0
    call_key: str | None = None
    created_at: float = 0


def filter_steps[StepT: Step](steps: Iterable[Step], step_type: type[StepT]) -> list[StepT]:
    """Return those of `steps` that are instances of `step_type`, in order."""
    return [step for step in steps if isinstance(step, step_type)]


@dataclass(frozen=True, kw_only=True)
class PromptStep(Step):
    """A user message to the model."""

    kind = "prompt"

    text: str
    image_paths: tuple[str, ...] = ()  # Paths of attached images.
    versions: Mapping[str, str] | None = None  # Only in a run's initial prompt.
    recalled_ids: tuple[int, ...] = ()  # The memories that `text` includes.
    recalled_texts: tuple[str, ...] = ()  # The recalled entries as the timeline lists them, without list bullets.
    recalled_links: tuple[str, ...] = ()  # The keys of the links in those memories.
    steering_run_id: int | None = None  # The run of an owner's message that joined this run.
    violations: tuple[str, ...] = ()  # Why the previous answer was rejected.
    workflow: Mapping[str, object] | None = None  # The JSON of the workflow's skill when the run began.
    goal: str = ""  # `text` without the instruction to plan first. Empty if `text` has no such instruction.
    is_repetition_warning: bool = False  # It warns the model about a repeating cycle of calls.
    is_output_limit_warning: bool = False  # It reports that the previous reply exceeded the output limit.

    @property
    def undated_recalled_texts(self) -> list[str]:
        """`recalled_texts` without the "(DATE) " prefix, from which the stored form does not separate them."""
        return [text.partition(") ")[2] for text in self.recalled_texts]


@dataclass(frozen=True)
class ToolCall:
    """One tool call of a response. `key` is unique in the store, whereas `provider_id` can repeat."""

    key: str
    name: str
    arguments: object  # As the model sent them: an object, JSON text, or neither.
    provider_id: str


@dataclass(frozen=True, kw_only=True)
class ResponseStep(Step):
    """A model response. `message` is the model library's JSON, kept whole so that providers get it back unchanged."""

    kind = "response"

    message: Mapping[str, Any]

    @property
    def model_name(self) -> str | None:
        """The name that the provider reported."""
        return self.message.get("model_name")

    @property
    def is_synthetic(self) -> bool:
        """Whether code produced the response, without a model."""
        return self.model_name == SYNTHETIC_MODEL_NAME

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tool calls, in order. Their keys are valid once the step is stored."""
        return [
            ToolCall(f"{self.id}.{index}", part["tool_name"], part["args"], part.get("tool_call_id", ""))
            for index, part in enumerate(self._list_parts("tool-call"))
        ]

    @property
    def texts(self) -> list[str]:
        """The content of each text part."""
        return [part["content"] for part in self._list_parts("text")]

    @property
    def text(self) -> str:
        """The text parts, joined as paragraphs and stripped."""
        return "\n\n".join(self.texts).strip()

    @property
    def part_contents(self) -> list[object]:
        """The content of every part, or the arguments of a tool call."""
        return [part.get("content") or part.get("args") for part in self.message["parts"]]

    @property
    def has_thinking(self) -> bool:
        """Whether the response has a reasoning part."""
        return bool(self._list_parts("thinking"))

    @property
    def input_tokens(self) -> int:
        """The reported input token count, or 0."""
        return int(self.message.get("usage", {}).get("input_tokens", 0))

    @property
    def output_tokens(self) -> int:
        """The reported output token count, or 0."""
        return int(self.message.get("usage", {}).get("output_tokens", 0))

    @property
    def requested_at(self) -> float:
        """When the model was called, or `created_at` if that was not recorded."""
        metadata = self.message.get("metadata") or {}
        return float(metadata.get("asked", self.created_at))

    def _list_parts(self, part_kind: str) -> list[Mapping[str, Any]]:
        return [part for part in self.message["parts"] if part["part_kind"] == part_kind]


@dataclass(frozen=True, kw_only=True)
class IntentStep(Step):
    """A call that the gate allowed and that is about to have an effect."""

    kind = "intent"

    operation: str
    summary: str
    is_repeatable: bool
    risk: int = 0  # The value of its `Risk`.
    targets: tuple[str, ...] = ()  # In serialized form.
    source: str | None = None  # The origin of untrusted text in its errors.
    receipt: str = ""  # The `receipt` of its action.


@dataclass(frozen=True, kw_only=True)
class BackgroundIntentStep(IntentStep):
    """The first step of the run that continues a slow call. It stores no `risk`, `targets` or `source`."""

    origin_call_key: str
    origin_run_id: int


@dataclass(frozen=True, kw_only=True)
class ResultStep(Step):
    """The result of a call. `tool` is the name that the caller used; `operation` is what the gate ran."""

    kind = "result"

    tool: str
    text: str
    status: ResultStatus = "ok"
    receipt: str = ""
    taint: Taint | None = None
    failure: str | None = None
    is_retryable: bool = False
    is_public: bool = False
    is_echo: bool = False
    skill: str | None = None
    exit_code: int = 0
    operation: str = ""
    code: ResultCode | None = None
    details: ResultDetails | None = None
    script_call_key: str | None = None  # The key of the script that made the call.
    call_digest: str | None = None  # Of that call's name and arguments, to detect a script that diverges on resume.

    @property
    def origin_step_id(self) -> int | None:
        """The id of the response, or of a workflow's prompt, that the call originates from."""
        match = _LEADING_STEP_ID.match(self.call_key or "")
        return int(match[0]) if match else None

    @property
    def is_tool_call_result(self) -> bool:
        """Whether a response made the call directly, rather than a script or a workflow."""
        return _TOOL_CALL_KEY.fullmatch(self.call_key or "") is not None


@dataclass(frozen=True, kw_only=True)
class CompactionStep(Step):
    """How much of the thread the model is shown from here on."""

    kind = "compaction"

    omitted_until: Position = (0, 0)  # Exchanges up to here are omitted, and `pinned_text` replaces them.
    cleared_until: Position = (0, 0)  # Up to here, long results are placeholders.
    reasoning_omitted_until: Position = (0, 0)  # Up to here, reasoning is omitted, because the provider rejected it.
    summary: str = ""
    pinned_text: str = ""
    has_summary_failed: bool = False


@dataclass(frozen=True, kw_only=True)
class DecisionStep(Step):
    """The base of the steps that record a decision. The model is never shown one."""

    kind = "decision"


@dataclass(frozen=True)
class GateRule:
    """The rule behind a gate decision. `number` identifies the approval, grant or configured rule, if there is one."""

    name: str
    number: int | None = None

    def __str__(self) -> str:
        """Return the stored and displayed form, such as "grant 3"."""
        return self.name if self.number is None else f"{self.name} {self.number}"

    @property
    def is_owner_decision(self) -> bool:
        """Whether the decision follows from an approval request for this call or an identical one."""
        return self.name in (APPROVAL_RULE, REFUSED_BEFORE_RULE)


@dataclass(frozen=True, kw_only=True)
class GateDecisionStep(DecisionStep):
    """The gate's verdict on a call. An "ask" has the approval's `notice_id` and the request's `digest`."""

    operation: str
    verdict: GateVerdict
    rule: GateRule
    reason: str = ""
    is_grantable: bool = True
    notice_id: int | None = None
    digest: str | None = None


@dataclass(frozen=True, kw_only=True)
class BackgroundCallStep(DecisionStep):
    """A slow call continues as the run `background_run_id`."""

    operation: str
    background_run_id: int
    summary: str


@dataclass(frozen=True, kw_only=True)
class NotifyConditionStep(DecisionStep):
    """The model's judgment of whether a routine's condition for a notice is met."""

    call_key: str | None = "tell"
    condition: str
    reason: str
    is_met: bool


@dataclass(frozen=True, kw_only=True)
class TriageStep(DecisionStep):
    """The category of a wake. `classifier` is "rule", "model" or "default"; `call_key` is "wake:ID"."""

    wake_id: int
    category: str
    classifier: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ReviewStep(DecisionStep):
    """A reviewer's verdict on the answer: "finished", "unfinished" or "unusable"."""

    call_key: str | None = "review"
    verdict: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class IncompleteReplyStep(DecisionStep):
    """An incomplete reply was continued, or else requested again."""

    call_key: str | None = "reply"
    is_continued: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class SummaryFailureStep(DecisionStep):
    """The model produced no usable summary during compaction."""

    call_key: str | None = "summary"
    cause: str


@dataclass(frozen=True, kw_only=True)
class ModelFallbackStep(DecisionStep):
    """The run moved to the model of the configuration table `table`."""

    call_key: str | None = "model"
    table: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class LessonStep(DecisionStep):
    """A lesson was proposed for the run's skill."""

    call_key: str | None = "lesson"
    reason: str


@dataclass(frozen=True, kw_only=True)
class SkillCasesStep(DecisionStep):
    """The outcome of running a skill's evaluation cases against a new version of it."""

    has_passed: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class RetryStep(DecisionStep):
    """The owner retried the run after it had ended."""

    call_key: str | None = "retry"


@dataclass(frozen=True, kw_only=True)
class RunFailureStep(DecisionStep):
    """The run failed with the error that `error_code` identifies."""

    call_key: str | None = "end"
    error_code: str
