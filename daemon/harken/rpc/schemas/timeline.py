"""The timelines of runs and threads, and the explanations of `harken why`."""

from typing import Literal, TypedDict

from harken.rpc.schemas.notices import NoticeJson
from harken.rpc.schemas.runs import DetailedRunRow, PlanJson, RunState


class BaseEntry(TypedDict):
    """The common keys of timeline entries. `key` stays the same as the timeline grows."""

    key: str
    time: float


class RunEntry(BaseEntry):
    """An entry that belongs to a run."""

    run: int


class WakeEntry(RunEntry):
    """A message from the owner, or the summary of any other wake."""

    kind: Literal["owner", "wake"]
    trigger: str
    text: str


class RecallEntry(RunEntry):
    """The memories that a prompt included."""

    kind: Literal["recalled"]
    memories: list[str]
    count: int


class TextEntry(RunEntry):
    """A note about the run, or the text that the model wrote beside its tool calls ("words")."""

    kind: Literal["note", "words"]
    text: str


class ModelEntry(RunEntry):
    """A model call, with its token counts and duration."""

    kind: Literal["model"]
    name: str | None
    input: int
    output: int
    seconds: float


class DecisionJson(TypedDict):
    """A decision about a call."""

    verdict: str
    rule: str
    reason: str


class CallEntry(RunEntry):
    """An operation call. `about` summarizes its arguments, and `ended` is None until it has a result."""

    kind: Literal["call"]
    operation: str
    about: str
    status: str
    ended: float | None
    receipt: str
    result: str
    decisions: list[DecisionJson]


class EndEntry(RunEntry):
    """The end of a run."""

    kind: Literal["end"]
    state: RunState
    outcome: str | None
    text: str


class NoticeEntry(BaseEntry):
    """A notice. `held` is the reason why its delivery was deferred."""

    kind: Literal["notice"]
    notice: NoticeJson
    held: str | None


type TimelineEntry = WakeEntry | RecallEntry | TextEntry | ModelEntry | CallEntry | EndEntry | NoticeEntry


class EffectSummary(TypedDict):
    """An effect of a run."""

    summary: str
    undone: bool


class RunDurations(TypedDict):
    """The seconds that a run spent in each phase."""

    queue: float
    model: float
    operations: float
    owner: float


class RunAnalysis(TypedDict):
    """What follows from a run's steps. `category` is None unless the run failed."""

    seconds: RunDurations
    versions: dict[str, str]
    category: str | None


class RunTimeline(DetailedRunRow, RunAnalysis):
    """A run with its entries in chronological order."""

    children: list[int]
    plan: PlanJson | None
    entries: list[TimelineEntry]
    effects: list[EffectSummary]


class ConversationRun(TypedDict):
    """A run whose entries a conversation includes."""

    id: int
    state: RunState
    trigger: str


class Conversation(TypedDict):
    """The newest entries of a thread. `earlier` is true if older ones were omitted."""

    id: int
    title: str
    routine: str | None
    scope: str
    mark: str | None
    created: float
    surface: str | None
    entries: list[TimelineEntry]
    earlier: bool
    plan: PlanJson | None
    runs: list[ConversationRun]


class NoticeCauseEntry(TypedDict):
    """A wake that led to a notice without a run."""

    kind: Literal["wake"]
    time: float
    text: str


class NoticeTimeline(TypedDict):
    """The timeline of a notice that no run created. `id` is None, where a `RunTimeline` has the run's id."""

    id: None
    entries: list[NoticeCauseEntry | NoticeEntry]


class WakeOutcome(TypedDict):
    """The triage result, run and notice of a wake, each None if it has none. `held` is 0 or 1."""

    summary: str
    created: float
    routine: str | None
    run: int | None
    state: RunState | None
    outcome: str | None
    category: str | None
    reason: str | None
    held: int | None
    notice: int | None


class WakeExplanation(TypedDict):
    """The wakes of the file or mail `about`, and the reasons why other routines did not wake."""

    about: str
    wakes: list[WakeOutcome]
    reasons: list[str]
