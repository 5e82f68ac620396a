"""Results about notices, reminders, triage and the owner's preferences."""

from typing import Literal, TypedDict

from harken.rpc.schemas.grants import GrantJson

type NoticeKind = Literal["message", "question", "approval", "health"]


class NoticeDataJson(TypedDict, total=False):
    """The data of a notice. Which keys it has depends on the notice's kind and origin."""

    grant: GrantJson | None
    standing: bool
    risk: str
    digest: str | bool  # The digest of an approval's request, or true in a digest notice.
    lapses: float
    parks: bool
    options: list[str]
    answer: bool
    network: bool
    ends: list[int]
    budget: str
    away: float
    bounce: str
    excluded_surface: str
    links: list[str]


class NoticeJson(TypedDict):
    """A notice. `source` is its serialized taint."""

    id: int
    key: str | None
    thread: int
    run: int | None
    kind: NoticeKind
    title: str
    body: str
    source: str | None
    data: NoticeDataJson
    open: bool
    verdict: Literal["once", "always", "denied", "expired"] | None
    answer: str | None
    created: float
    urgency: Literal["low", "normal", "urgent"]


class HeldNoticeRow(TypedDict):
    """A notice whose delivery was deferred or suppressed."""

    id: int
    title: str
    created: float
    reason: str
    fate: Literal["later", "digest", "never"]
    until: float | None


class PreferenceRow(TypedDict):
    """A notification preference, with its description in `text`."""

    id: int
    way: Literal["more", "less", "mute"]
    routine: str
    sender: str
    thread: int
    created: float
    text: str


class TriageRow(TypedDict):
    """The triage result of the wake `id`. `category` and `judge` are None until it is classified."""

    id: int
    routine: str
    sender: str
    summary: str
    category: str | None
    judge: str | None
    reason: str
    outcomes: list[str]
    held: bool
    notice: int | None
    created: float


class CreatedReminder(TypedDict):
    """A new reminder. `id` is None in a dry run."""

    id: int | None
    due: float | None
    text: str
    receipt: str


class ReminderRow(TypedDict):
    """A pending reminder. `unless` describes the event that cancels it."""

    id: int
    due: float | None
    when: str
    text: str
    unless: str | None
