"""Measure how long the resident has run, so that a wrong wall clock cannot make data look old."""

import time
from typing import Self

from harken.store import Database, clock, file_index

READING_INTERVAL_SECONDS = 3600  # Between writes at rest. Also the most observed time that a kill loses.
MAX_DRIFT_SECONDS = 2  # Seconds between the two clocks beyond which the wall clock has jumped.


class ObservedTime:
    """A clock that advances only while a resident runs, with stored readings that map it to wall time."""

    def __init__(self, db: Database, observed: float) -> None:
        self._db = db
        self._origin = time.monotonic() - observed
        self._checked_at = observed
        self._stored_at = observed
        self._wall_offset = time.time() - observed

    @classmethod
    async def start(cls, db: Database) -> Self:
        """Return a clock that continues from the last stored reading."""
        observed_time = cls(db, await clock.get_observed_seconds(db))
        await observed_time._store_reading(observed_time._checked_at)
        return observed_time

    async def update(self) -> None:
        """Store a reading if the wall clock has jumped or READING_INTERVAL_SECONDS have passed."""
        observed = self._get_observed()
        jump = time.time() - observed - self._wall_offset
        if abs(jump) > MAX_DRIFT_SECONDS:
            # The jump happened after the last check. Assume the instant that gives the lower timestamps.
            await self._store_reading(self._checked_at if jump < 0 else observed, jump)
        elif observed - self._stored_at >= READING_INTERVAL_SECONDS:
            await self._store_reading(observed)
        self._checked_at = observed

    async def stop(self) -> None:
        """Store a final reading."""
        await self.update()
        await self._store_reading(self._checked_at)

    async def get_cutoff(self, age: float) -> float:
        """Return the timestamp below which data is `age` seconds old in both observed and wall time."""
        await self.update()
        return await clock.get_cutoff(self._db, age, self._checked_at)

    async def prune_readings(self, max_age: float) -> None:
        """Delete the readings that no cutoff of up to `max_age` seconds needs."""
        async with self._db.write() as tx:
            await clock.prune_readings(tx, self._checked_at - max_age)

    def _get_observed(self) -> float:
        return time.monotonic() - self._origin

    async def _store_reading(self, observed: float, jump: float = 0) -> None:
        wall_offset = time.time() - self._get_observed()
        async with self._db.write() as tx:
            await clock.add_reading(tx, observed, observed + wall_offset)
            if jump:
                await file_index.shift_drop_times(tx, jump)
        self._stored_at = observed
        self._wall_offset = wall_offset
