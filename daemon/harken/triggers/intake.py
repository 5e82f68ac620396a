"""What a trigger is given: the daemon's services, the current subscriptions, and transactions for storing wakes."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from harken.common.home import Home
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.skills.skill import Skill
from harken.store import Database, Sql, jobs
from harken.store.wakes import Wake
from harken.triggers import routing
from harken.triggers.group_commit import GroupCommit
from harken.triggers.watch import Watch


@dataclass
class Intake:
    """The resident keeps `config`, `routines` and `watches` current. `routing` decides what a wake becomes."""

    home: Home
    db: Database
    health: HealthMonitor
    on_stored: Callable[[], None]
    config: Config
    routines: dict[str, Skill] = field(default_factory=dict)
    watches: list[Watch] = field(default_factory=list)
    request_replan: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self._group_commit = GroupCommit[tuple[Watch, Wake]](
            self.write_transaction, lambda tx, submission: self.submit_wake(tx, *submission)
        )

    @asynccontextmanager
    async def write_transaction(self) -> AsyncIterator[Sql]:
        """Open a write transaction, after which the resident looks for new runs and notices."""
        try:
            async with self.db.write() as tx:
                yield tx
        finally:  # A cancelled commit may still have succeeded.
            self.on_stored()

    async def submit_wake(self, tx: Sql, watch: Watch, wake: Wake) -> None:
        """Meet the expectation of `watch`, or route `wake` to its routine if that is still active."""
        if watch.job_id is not None:
            await jobs.mark_expectation_met(tx, watch.job_id)
        elif watch.routine_name is not None:
            await self.wake_routine(tx, watch.routine_name, wake)

    async def wake_routine(self, tx: Sql, routine_name: str, wake: Wake) -> None:
        """Route `wake` to the routine `routine_name`, once for each `wake.key`. An inactive routine gets nothing."""
        if routine := self.routines.get(routine_name):
            await routing.route_wake(tx, self.config, routine, wake)

    async def commit_wakes(self, submissions: Iterable[tuple[Watch, Wake]]) -> None:
        """Submit each wake to its watch, and return once that is committed. Concurrent callers share one commit."""
        await self._group_commit.commit_items(submissions)
