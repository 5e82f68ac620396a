"""The results that only the dashboard requests."""

from typing import TypedDict, final

from harken.rpc.schemas.notices import NoticeKind
from harken.rpc.schemas.runs import RunState
from harken.rpc.schemas.skills import SkillRow


class ActivityCounts(TypedDict):
    """The counts of notices that need the owner, of open notices (up to 100), and of queued or running runs."""

    needs: int
    open: int
    working: int


class Overview(ActivityCounts):
    """The header's data. `unwell` counts unhealthy heartbeats, and `failure` describes an unavailable store."""

    zone: str
    model: str | None
    unwell: int
    paused: bool
    theme: str | None
    failure: str | None


@final
class PendingNoticeRow(TypedDict):
    """An open notice that needs the owner."""

    id: int
    thread: int
    kind: NoticeKind
    title: str
    created: float
    routine: str | None


@final
class UpcomingJobRow(TypedDict):
    """A scheduled job. `awaits` is 1 for an expectation, and otherwise 0."""

    id: int
    due: float
    routine: str | None
    text: str
    awaits: int


@final
class ActivityRow(TypedDict):
    """A recent message or run. `id` is unique among both."""

    id: str
    thread: int
    run: int | None
    title: str
    routine: str | None
    time: float
    state: str


class HourlyRunCounts(TypedDict):
    """The counts of the runs that began in one hour."""

    hour: int
    runs: int
    failed: int
    quiet: int


class TodayReport(TypedDict):
    """The lists of the Today pane."""

    needs: list[PendingNoticeRow]
    coming: list[UpcomingJobRow]
    happened: list[ActivityRow]
    hours: list[HourlyRunCounts]


class Page[RowT](TypedDict):
    """A slice of a list that has `total` rows."""

    total: int
    rows: list[RowT]


class ThreadRow(TypedDict):
    """A thread. `state` is that of its newest run, and `kind` that of its most urgent open notice."""

    id: int
    routine: str | None
    last: float
    title: str
    preview: str | None
    state: RunState | None
    kind: NoticeKind | None


class SkillPageRow(SkillRow):
    """A skill file with its heartbeat's state (`beat`) and the display states of its last runs."""

    id: str
    next: float | None
    beat: str | None
    history: list[str]
