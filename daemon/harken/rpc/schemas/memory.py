"""The results of the `memory.*` methods."""

from typing import Literal, TypedDict

from harken.rpc.schemas.runs import RunState, UndoRow


class MemoryJson(TypedDict):
    """A fact or a turn. It is `over` once `until` has passed, and `outside` while it is untrusted."""

    text: str
    scope: str
    source: str
    kind: Literal["fact", "turn"]
    thread: str | None
    speaker: str | None
    time: float
    until: float | None
    successor: int | None
    outside: bool
    pinned: bool
    confidence: float
    id: int
    score: float
    over: bool


class MemoryRunRow(TypedDict):
    """A run that produced a memory ("source"), was shown it ("used"), or continued such a thread ("later")."""

    id: int
    thread: int
    state: RunState
    created: float
    title: str
    role: Literal["source", "used", "later"]


class MemoryDetails(MemoryJson):
    """A memory with its source turns, the facts derived from it, its versions and the runs that used it."""

    origins: list[MemoryJson]
    learnt: list[MemoryJson]
    versions: list[MemoryJson]
    runs: list[MemoryRunRow]


class ThreadPlacement(TypedDict):
    """A thread's new scope, and the number of memories that moved with it."""

    thread: int
    scope: str
    moved: int


class IndexProgress(TypedDict):
    """The number of memories that await embedding, and the embedder's failure if it has one."""

    waiting: int
    failure: str | None


class ErasureRunRow(MemoryRunRow):
    """A run that an erasure touches. `remembered` counts the erased memories that its effects created."""

    effects: list[UndoRow]
    remembered: int


class ErasureReport(TypedDict):
    """What an erasure touches. `copies`, `left` and `backups` may still contain the text afterwards."""

    memories: list[MemoryJson]
    copies: list[MemoryJson]
    runs: list[ErasureRunRow]
    files: list[str]
    left: list[str]
    backups: list[str]
    stopped: list[int]
