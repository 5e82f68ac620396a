"""Named single values that the resident and the worker share."""

import json
from dataclasses import dataclass
from typing import Literal, TypedDict, cast

from harken.store import Sql


@dataclass(frozen=True, slots=True)
class Flag[ValueT]:
    """A row of the table `flags`, whose value is JSON of the type `ValueT`."""

    name: str

    async def get(self, db: Sql) -> ValueT | None:
        """Return the value, or None if the flag is not set."""
        value = await db.fetch_value("SELECT value FROM flags WHERE name = ?", self.name)
        return None if value is None else cast("ValueT", json.loads(value))

    async def put(self, tx: Sql, value: ValueT) -> None:
        """Set the flag to `value`."""
        await tx.execute("REPLACE INTO flags VALUES (?, ?)", self.name, json.dumps(value))

    async def clear(self, tx: Sql) -> None:
        """Unset the flag."""
        await tx.execute("DELETE FROM flags WHERE name = ?", self.name)


class Downtime(TypedDict):
    """A period in which the resident did not run, and that has not been reported yet."""

    since: float
    until: float
    why: Literal["stopped", "died", "asleep"]
    after: int  # The id of the last wake before the period.
    runs: int  # The number of runs that it interrupted.


PAUSED = Flag[bool]("paused")
STOPPED_AT = Flag[float]("stopped")  # The time of a clean shutdown.
DOWNTIME = Flag[Downtime]("away")
THEME = Flag[str]("theme")
TRACED_UNTIL = Flag[float]("traced")  # Runs that ended up to this time have been exported.
WORK_EXPORT_PENDING = Flag[bool]("unsaved work directories")  # Set by a migration.
