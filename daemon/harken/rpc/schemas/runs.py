"""Results about runs, their plans and their effects."""

from typing import Literal, TypedDict

type RunState = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]


class RunRow(TypedDict):
    """A run, as `harken runs` lists it."""

    id: int
    state: RunState
    trigger: str
    routine: str | None
    thread: int
    title: str
    outcome: str | None
    answer: str | None
    waits_for: int | None
    created: float
    parent: int | None


class DetailedRunRow(RunRow):
    """A run with all its columns and its cost. `mark` is its thread's serialized taint, and `told` is 0 or 1."""

    generation: int
    crashes: int
    attempts: int
    worked: float
    told: int
    changed: float
    call: str | None
    display_state: str
    mark: str | None
    tokens: int | None
    dollars: float | None


class RoutineRunRow(TypedDict):
    """A run in a routine's history. `woke` is the summary of its first wake."""

    id: int
    thread: int
    trigger: str
    state: RunState
    outcome: str | None
    answer: str | None
    worked: float
    created: float
    display_state: str
    woke: str | None


class TaskJson(TypedDict):
    """A task of a plan. `after` holds the ids of the tasks that it depends on."""

    id: str
    title: str
    state: Literal["open", "doing", "done", "failed", "dropped"]
    after: list[str]


class PlanJson(TypedDict):
    """A thread's plan."""

    goal: str
    tasks: list[TaskJson]
    run: int


class UndoRow(TypedDict):
    """The outcome of undoing one effect. `why` is the reason for "kept"."""

    effect: str
    state: Literal["undoable", "undone", "already undone", "kept"]
    why: str
