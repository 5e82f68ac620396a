"""The parameters of the `event` notification, distinguished by `kind`."""

from typing import Literal, TypedDict

from harken.rpc.schemas.notices import NoticeJson
from harken.rpc.schemas.runs import RunState
from harken.rpc.schemas.skills import WakeTrial


class TextDeltaEvent(TypedDict):
    """A chunk of the model's answer."""

    kind: Literal["said"]
    run: int
    text: str


class RetractedEvent(TypedDict):
    """The text streamed for the current response has been discarded."""

    kind: Literal["retracted"]
    run: int


class DelayEvent(TypedDict):
    """The reason why the first token is delayed."""

    kind: Literal["waits"]
    run: int
    text: str


class CallEndedEvent(TypedDict):
    """An operation call has a result."""

    kind: Literal["did"]
    run: int
    operation: str
    status: str
    receipt: str


class RunReleasedEvent(TypedDict):
    """The worker has released a run, which is now finished, waiting or queued again."""

    kind: Literal["stopped"]
    run: int


class FollowingEvent(TypedDict):
    """The run whose events follow on this connection."""

    kind: Literal["following"]
    run: int
    thread: int


class EndedEvent(TypedDict):
    """The followed run has finished or is blocked. `run` is None for a command such as "stop", which has no run."""

    kind: Literal["ended"]
    run: int | None
    thread: int | None
    state: RunState
    answer: str
    receipts: list[str]
    notice: NoticeJson | None


class StoreChangedEvent(TypedDict):
    """The store or the worker process has changed. `worker` is true while there is one."""

    kind: Literal["changed"]
    worker: bool


class WakesFoundEvent(TypedDict):
    """The summaries of the recent wakes that a skill trial found."""

    kind: Literal["found"]
    woken: list[str]
    notes: list[str]


class WakeTriedEvent(WakeTrial):
    """One dry run of a skill trial has finished."""

    kind: Literal["tried"]


type RunEvent = TextDeltaEvent | RetractedEvent | DelayEvent | CallEndedEvent | RunReleasedEvent  # From the worker.
type FollowEvent = RunEvent | FollowingEvent | EndedEvent
type WatchEvent = RunEvent | StoreChangedEvent
type TrialEvent = WakesFoundEvent | WakeTriedEvent
type Event = FollowEvent | WatchEvent | TrialEvent
