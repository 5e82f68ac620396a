"""A subscription of a routine or an expectation to the events of a trigger."""

from dataclasses import dataclass, field

from harken.skills.wake_rules import EventFilter


@dataclass(frozen=True)
class Watch:
    """An event filter with its subscriber: the routine `routine_name`, or the expectation `job_id`."""

    key: str
    event_filter: EventFilter
    since: float = field(compare=False)  # Events before this Unix time are ignored.
    routine_name: str | None = None
    job_id: int | None = None
