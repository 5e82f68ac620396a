"""A wall clock and a monotonic clock that a test sets separately."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace

from harken.resident import observed_time


class FakeClock:
    """Replaces `time.time` everywhere, and `time.monotonic` only for observed time, as asyncio needs the real one."""

    def __init__(self, monkeypatch):
        self.wall = datetime(2027, 3, 1, 12, tzinfo=UTC).timestamp()
        self.monotonic = 1000.0
        monkeypatch.setattr(time, "time", lambda: self.wall)
        monkeypatch.setattr(observed_time, "time", SimpleNamespace(time=time.time, monotonic=lambda: self.monotonic))

    def advance(self, seconds):
        """Advance both clocks by `seconds`."""
        self.wall += seconds
        self.monotonic += seconds
