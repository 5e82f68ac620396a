"""The base class of triggers, surface senders and every other long-running component of the resident."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress

TICK_SECONDS = 30  # The interval of the resident's periodic check.


class Signal:
    """An auto-resetting event. Any number of `set` calls wake one `wait`, including one that starts later."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        """Wake the current or the next `wait`."""
        self._event.set()

    async def wait(self, seconds: float | None = None) -> bool:
        """Wait for `set`, then reset the signal. Return False if `seconds` elapse first; None waits indefinitely."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        was_set = self._event.is_set()
        self._event.clear()
        return was_set


class Part(ABC):
    """A supervised component. Its `name` is also the name of its heartbeat."""

    failure_grace_seconds: float = 2  # How long a transient failure may last before the owner is notified.
    uses_network = False  # Its transient failures count as network failures, which seldom interrupt the owner.
    settings: object = None  # A running component is replaced by one with the same name and different settings.

    def __init__(self, name: str) -> None:
        self.name = name
        self.signal = Signal()

    @abstractmethod
    async def run(self) -> None:
        """Run until cancelled, and record a heartbeat after each complete pass.

        The supervisor calls it again, with backoff, if it raises or returns.
        """

    def tick(self) -> None:
        """Handle the resident's periodic tick. The default sets `signal`."""
        self.signal.set()

    def on_store_changed(self) -> None:  # noqa: B027 - an optional hook
        """Handle a commit that may have added a notice or changed a heartbeat. The default does nothing."""
