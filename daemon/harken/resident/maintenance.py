"""Close expired notices and, once a day, check both databases and delete data that is past its retention."""

import asyncio
import shutil
import time
from contextlib import suppress
from pathlib import Path

from harken.common.schedule import SECONDS_PER_DAY
from harken.parts.part import Part
from harken.resident.observed_time import ObservedTime
from harken.resident.work_export import export_work_directories
from harken.store import DatabaseUnavailableError, check_integrity, effects, notice_replies, notices, retention
from harken.store.notices import Notice
from harken.triggers.intake import Intake

START_DELAY_SECONDS = 1  # Lets the start-up work run first.


class Maintenance(Part):
    """The component that expires notices at each tick, and runs the integrity checks and the pruning daily."""

    def __init__(self, intake: Intake) -> None:
        super().__init__("upkeep")
        self.settings = self._budget_json = intake.config.budget.model_dump_json()
        self._intake = intake
        self._last_run_at = 0.0

    async def run(self) -> None:
        observed_time = await ObservedTime.start(self._intake.db)
        try:
            while True:
                await observed_time.update()
                await self._intake.health.beat(self.name, "Checking the databases and clearing old data daily.", 3600)
                await self._close_expired_notices(observed_time)
                if abs(time.time() - self._last_run_at) >= SECONDS_PER_DAY:
                    await asyncio.sleep(START_DELAY_SECONDS)
                    await self._run_daily_tasks(observed_time)
                    self._last_run_at = time.time()
                await self.signal.wait()
        finally:
            with suppress(DatabaseUnavailableError):  # Losing observed time only delays deletion.
                await observed_time.stop()

    async def _close_expired_notices(self, observed_time: ObservedTime) -> None:
        for notice in await notices.list_expiring_notices(self._intake.db):
            has_budget_changed = notice.details.budget_json not in (None, self._budget_json)
            if await _has_expired(notice, observed_time) or has_budget_changed:
                async with self._intake.write_transaction() as tx:
                    await notice_replies.expire_notice(tx, notice)

    async def _run_daily_tasks(self, observed_time: ObservedTime) -> None:
        home = self._intake.home
        db = self._intake.db
        settings = self._intake.config.retention
        await asyncio.to_thread(check_integrity, home.store)
        await export_work_directories(self._intake)  # If it raises, nothing is deleted.
        await retention.prune_store(db, await observed_time.get_cutoff(settings.steps))
        cutoff = await observed_time.get_cutoff(settings.work)
        async with db.write() as tx:
            undoable_ids = await effects.prune_effects(tx, cutoff)
        await asyncio.to_thread(_delete_old_directories, home.undo, undoable_ids, cutoff)
        active_thread_ids = await retention.list_active_thread_ids(db, cutoff)
        await asyncio.to_thread(_delete_old_directories, home.work, active_thread_ids, cutoff)
        await observed_time.prune_readings(max(settings.steps, settings.work, self._intake.config.gate.expire))
        if home.memory.exists():
            await asyncio.to_thread(check_integrity, home.memory)


async def _has_expired(notice: Notice, observed_time: ObservedTime) -> bool:
    """Return whether `notice` is past its time and, for an approval, its lifetime has been observed."""
    expires_at = notice.details.expires_at
    if expires_at is None or expires_at > time.time():
        return False
    lifetime = expires_at - notice.created_at
    return notice.kind != "approval" or notice.created_at <= await observed_time.get_cutoff(lifetime)


def _delete_old_directories(root: Path, retained_ids: list[int], cutoff: float) -> None:
    """Delete the subdirectories of `root` last modified before `cutoff`, except those named by `retained_ids`."""
    retained_names = set(map(str, retained_ids))
    for directory in root.glob("*"):
        if directory.name not in retained_names and directory.lstat().st_mtime < cutoff:
            shutil.rmtree(directory, ignore_errors=True)
