"""Results that describe the daemon, its health and its model usage."""

from typing import Literal, TypedDict

type CheckState = Literal["ok", "warning", "failed"]


class HeartbeatJson(TypedDict):
    """A component's last reported state. `beat` is the time of that report, and `fix` is the remediation."""

    name: str
    state: Literal["ok", "late", "failed", "stuck"]
    detail: str
    fix: str
    network: bool | int  # A stored heartbeat has 0 or 1.
    beat: float
    due: float | None
    since: float
    notice: int | None


class DaemonStatus(TypedDict):
    """The daemon's processes and heartbeats."""

    state: Literal["ok", "degraded"]
    pid: int
    worker_pid: int | None
    version: str
    model: str | None
    paused: bool
    heartbeats: list[HeartbeatJson]


class CodeIdentity(TypedDict):
    """The code that the daemon runs, which the `identity` notification carries."""

    version: str
    directories: list[str]
    is_outdated: bool


class FindingJson(TypedDict):
    """The result of one `harken doctor` check."""

    name: str
    state: CheckState
    detail: str
    fix: str


class UsageRow(TypedDict):
    """One day's usage of one model by one routine. `routine` is empty for the owner's conversations."""

    day: str
    routine: str
    model: str
    calls: int
    input: int
    output: int
    cached: int
    tokens: int
    dollars: float | None


class RunOutcomeCounts(TypedDict):
    """How the runs of a period ended, and their total cost."""

    finished: int
    failed: int
    runs: int
    needed_you: int
    tokens: int
    dollars: float | None


class BudgetUsage(TypedDict):
    """Today's usage, with its daily limits."""

    calls: int
    tokens: int
    dollars: float
    most_tokens: int
    most_dollars: float


class RunLimits(TypedDict):
    """The default limits of one run."""

    steps: int
    seconds: float


class UsageReport(TypedDict):
    """The usage of a period. A ratio is None if its denominator is 0 or its numerator is unknown."""

    outcomes: RunOutcomeCounts
    success_rate: float | None
    dollars_a_task: float | None
    tokens_a_task: float | None
    needed_you: float | None
    cache_share: float | None
    today: BudgetUsage
    routines: dict[str, BudgetUsage]
    run: RunLimits
    days: list[UsageRow]
