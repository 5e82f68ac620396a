"""The base class of components that read external events. They are restarted after a suspend or a new secret."""

from harken.parts.part import Part
from harken.skills.wake_rules import EventFilter


class EventSource(Part):
    """A trigger component that can lag. The timer waits for it to poll before it reports a missed deadline."""

    last_polled_at: float = 0  # The Unix time at which the last complete poll started.

    def can_serve(self, event_filter: EventFilter) -> bool:
        """Return whether this source reports the events that `event_filter` matches."""
        raise NotImplementedError

    def request_poll(self) -> None:
        """Make the source poll as soon as possible, without waiting for it."""
        self.signal.set()
