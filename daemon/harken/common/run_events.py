"""The progress events that a run emits to subscribers. They are not durable: the store is the source of truth."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class TextDelta:
    """A chunk of the model's streamed response."""

    run_id: int
    text: str


@dataclass(frozen=True)
class TextRetracted:
    """The text streamed for the current response is incomplete or is reasoning, and has been discarded."""

    run_id: int


@dataclass(frozen=True)
class ResponseDelayed:
    """The model's first token will be delayed, for the reason in `text`."""

    run_id: int
    text: str


@dataclass(frozen=True)
class OperationFinished:
    """An operation has finished. `receipt` is built from stored rows, never from the model's output."""

    run_id: int
    operation: str
    status: str
    receipt: str


@dataclass(frozen=True)
class RunReleased:
    """The worker has released a run, which is now finished, waiting or queued again."""

    run_id: int


@dataclass(frozen=True)
class TokenUsage:
    """The token counts and cost of one model call. `dollars` is None if the model has no known price."""

    model: str
    is_remote: bool
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    dollars: float | None


ProgressEvent = TextDelta | TextRetracted | ResponseDelayed | OperationFinished | RunReleased
EventCallback = Callable[[ProgressEvent], None]
