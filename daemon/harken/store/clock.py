"""Readings of the wall clock against observed time, the seconds that the resident has run on the monotonic clock.

The wall clock runs continuously from one reading until just before the next.
"""

import math
import time

from harken.store import Sql


async def add_reading(tx: Sql, observed_seconds: float, wall_time: float) -> None:
    """Record that the wall clock showed `wall_time` at the observed time `observed_seconds`."""
    await tx.execute("INSERT INTO clock_readings (observed, wall) VALUES (?, ?)", observed_seconds, wall_time)


async def get_observed_seconds(db: Sql) -> float:
    """Return the observed time of the last reading, or 0 if there is no reading."""
    return float(await db.fetch_value("SELECT observed FROM clock_readings ORDER BY id DESC LIMIT 1") or 0)


async def get_cutoff(db: Sql, age_seconds: float, observed_seconds: float | None = None) -> float:
    """Return a timestamp below every one that was written in the last `age_seconds` of observed or wall time.

    `observed_seconds` is the current observed time, by default that of the last reading. The result is negative
    infinity if less than `age_seconds` has been observed.
    """
    if observed_seconds is None:
        observed_seconds = await get_observed_seconds(db)
    observed_start = observed_seconds - age_seconds
    reading = await db.fetch_one(
        "SELECT * FROM clock_readings WHERE observed <= ? ORDER BY id DESC LIMIT 1", observed_start
    )
    if reading is None:
        return -math.inf
    wall_at_start: float = reading["wall"] + observed_start - reading["observed"]
    later_wall_times: list[float] = await db.fetch_column("SELECT wall FROM clock_readings WHERE id > ?", reading["id"])
    return min(wall_at_start, time.time() - age_seconds, *later_wall_times)


async def get_max_lead(db: Sql, since: float) -> float:
    """Return the maximum number of seconds by which the wall clock has outrun observed time since `since`."""
    reading = await db.fetch_one("SELECT * FROM clock_readings WHERE wall <= ? ORDER BY wall DESC LIMIT 1", since)
    if reading is None:
        reading = await db.fetch_one("SELECT * FROM clock_readings ORDER BY id LIMIT 1")
    if reading is None:
        return 0
    max_offset = await db.fetch_value("SELECT max(wall - observed) FROM clock_readings WHERE id >= ?", reading["id"])
    return float(max_offset - (reading["wall"] - reading["observed"]))


async def has_clock_fallen_back(db: Sql, timestamp: float, later_timestamp: float) -> bool:
    """Return whether the wall clock fell back to `timestamp` or earlier after it had passed `later_timestamp`."""
    return bool(
        await db.fetch_value(
            """SELECT (SELECT min(id) FROM clock_readings WHERE wall > ?)
                    < (SELECT max(id) FROM clock_readings WHERE wall <= ?)""",
            later_timestamp,
            timestamp,
        )
    )


async def prune_readings(tx: Sql, observed_seconds: float) -> None:
    """Delete the readings that no cutoff at or after the observed time `observed_seconds` needs."""
    await tx.execute(
        "DELETE FROM clock_readings WHERE id < (SELECT max(id) FROM clock_readings WHERE observed <= ?)",
        observed_seconds,
    )
