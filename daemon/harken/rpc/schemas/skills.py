"""Results about skills, routines and their dry runs."""

from typing import Literal, TypedDict

from harken.rpc.schemas.runs import RoutineRunRow


class SkillRow(TypedDict):
    """A skill file and its load state."""

    name: str
    path: str
    problems: list[str]
    routine: bool
    enabled: bool
    description: str
    state: Literal["broken", "shadowed", "unavailable", "ready"]


class SkillDetails(SkillRow):
    """A skill file with its wake rules and recent runs. `last` is the detail of its heartbeat."""

    skill: None
    wakes: list[str]
    task: str
    next: float | None
    last: str | None
    runs: list[RoutineRunRow]


class SkillLocation(TypedDict):
    """The skill that a name resolves to."""

    name: str
    path: str
    enabled: bool


class SkillMatch(TypedDict):
    """A result of a skill search."""

    name: str
    score: float
    description: str


class SkillDraftRequest(TypedDict):
    """The parameters of the `ask` call that drafts a skill from a run."""

    text: str
    thread: int


class RoutineRow(TypedDict):
    """A routine, as `harken routines` lists it."""

    name: str
    state: str
    next: float | None
    wakes: list[str]
    last: str | None
    problems: list[str]
    task: str
    path: str


class DryRunCall(TypedDict):
    """A call in a dry run. `verdict` is "read", "allow", "ask", "deny" or "failed"."""

    operation: str
    verdict: str
    summary: str
    preview: str
    why: str


class DryRunNotice(TypedDict):
    """A message that a dry run would have sent."""

    title: str
    body: str


class DryRunResult(TypedDict):
    """What a routine would have done for one wake."""

    calls: list[DryRunCall]
    notices: list[DryRunNotice]
    answer: str
    failure: str | None


class WakeTrial(DryRunResult):
    """A dry run, with the summary of its wake."""

    wake: str


class SkillTrial(TypedDict):
    """The summaries of a routine's recent wakes (`woken`), and the dry runs of the newest."""

    name: str
    woken: list[str]
    notes: list[str]
    tries: list[WakeTrial]
