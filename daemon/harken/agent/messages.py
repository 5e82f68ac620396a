"""Group a thread's steps into exchanges, and convert those into the messages of a model request."""

import mimetypes
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    BinaryContent,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from harken.agent.prompt_templates import fence_untrusted
from harken.store.step_types import (
    SYNTHETIC_MODEL_NAME,
    CompactionStep,
    Position,
    PromptStep,
    ResponseStep,
    ResultCode,
    ResultStep,
    Step,
    filter_steps,
)

RESPONSE_ADAPTER = TypeAdapter(ModelResponse)
MESSAGE_OVERHEAD_BYTES = 100  # The size of a message or a call, in addition to its text.
IMAGE_EQUIVALENT_BYTES = 5000  # The amount of text that uses as much of the window as one image.
MAX_UNCLEARED_CHARACTERS = 200  # A result up to this length is never replaced with a placeholder.

_MISSING_RESULT = ResultStep(
    tool="", text="This call has no result: its run was stopped, or is still waiting for the owner.", status="unknown"
)


def count_bytes(text: object) -> int:
    """Return the UTF-8 size of `str(text)`, which tracks tokens across scripts far better than its length does."""
    return len(str(text).encode(errors="replace"))


def is_pinned_result(result: ResultStep) -> bool:
    """Return whether `result` is an untainted skill text or owner's answer, which compaction never shortens."""
    return result.taint is None and result.code in (ResultCode.SKILL_LOADED, ResultCode.OWNER_ANSWER)


@dataclass(frozen=True)
class Exchange:
    """A prompt, or a response with the results of its calls."""

    step: PromptStep | ResponseStep
    results: Sequence[ResultStep | None] = field(default=())  # One for each call, or None if it has no result.

    @property
    def position(self) -> Position:
        """The run id and the step id, which order the exchanges of a thread."""
        return self.step.run_id, self.step.id

    @cached_property
    def _step_bytes(self) -> int:
        if isinstance(self.step, PromptStep):
            return (
                MESSAGE_OVERHEAD_BYTES
                + count_bytes(self.step.text)
                + IMAGE_EQUIVALENT_BYTES * len(self.step.image_paths)
            )
        return MESSAGE_OVERHEAD_BYTES + sum(count_bytes(content) for content in self.step.part_contents)

    def count_bytes(self, view: CompactionStep) -> int:
        """Return the estimated size of the step and its results as `view` presents them."""
        return self._step_bytes + sum(
            2 * MESSAGE_OVERHEAD_BYTES + count_bytes(self._format_result(result, view)) for result in self.results
        )

    def build_response(self, view: CompactionStep) -> ModelResponse | None:
        """Return the response, without reasoning if `view` omits it. Return None for a prompt or if no part is left."""
        if isinstance(self.step, PromptStep):
            return None
        response = RESPONSE_ADAPTER.validate_python(self.step.message)
        if self.position <= view.reasoning_omitted_until:
            response = replace(response, parts=[part for part in response.parts if not isinstance(part, ThinkingPart)])
        return response if response.parts else None

    def build_request_parts(self, view: CompactionStep) -> list[ModelRequestPart]:
        """Return the prompt with its images, or a tool return for every call, including a call with no result."""
        if isinstance(self.step, PromptStep):
            images = _load_images(self.step.image_paths)
            return [UserPromptPart([self.step.text, *images] if images else self.step.text)]
        return [
            ToolReturnPart(call.name, self._format_result(result, view), call.provider_id)
            for call, result in zip(self.step.tool_calls, self.results, strict=True)
        ]

    def _format_result(self, step: ResultStep | None, view: CompactionStep) -> str:
        result = step or _MISSING_RESULT
        text = result.text
        if (
            step
            and self.position <= view.cleared_until
            and len(text) > MAX_UNCLEARED_CHARACTERS
            and not is_pinned_result(step)
        ):
            text = f"[Left out. read_history step={step.id} gives it again.]"
        elif result.taint:
            text = fence_untrusted(text)
        if result.status != "ok":
            retry_hint = " Trying again may help." if result.is_retryable else ""
            text = f"{result.status}: {text}{retry_hint}"
        return text


def _load_images(paths: Sequence[str]) -> list[BinaryContent]:
    images = []
    for path in paths:
        with suppress(OSError):  # Retention or an erasure may have deleted the file.
            images.append(BinaryContent(Path(path).read_bytes(), media_type=mimetypes.guess_type(path)[0] or ""))
    return images


def group_exchanges(steps: Sequence[Step]) -> list[Exchange]:
    """Return an exchange for each prompt and response in `steps`, in order, with results matched by call key."""
    results = {step.call_key: step for step in filter_steps(steps, ResultStep)}
    return [
        Exchange(step, [results.get(call.key) for call in step.tool_calls] if isinstance(step, ResponseStep) else ())
        for step in steps
        if isinstance(step, PromptStep | ResponseStep)
    ]


def build_synthetic_response(*parts: TextPart | ToolCallPart) -> ModelResponse:
    """Return a response of `parts` whose model name marks it as generated by code."""
    return ModelResponse(parts, model_name=SYNTHETIC_MODEL_NAME)
