"""Per-path locks, so that runs on the same file do not interleave. A run holds a lock until it ends or waits."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from harken.common.errors import HarkenError


class FileLocks:
    """The in-memory path locks of one worker, each held by a run."""

    def __init__(self) -> None:
        self._holders_by_path: dict[str, int] = {}
        self._awaited_paths: dict[int, str] = {}
        self._release_event = asyncio.Event()

    async def acquire(self, run_id: int, paths: Iterable[Path]) -> bool:
        """Lock `paths` for `run_id`, and return whether that required a wait. Raise HarkenError on a deadlock."""
        has_waited = False
        for path in sorted(map(str, paths)):
            while self._holders_by_path.setdefault(path, run_id) != run_id:
                if self._is_deadlock(run_id, path):
                    raise HarkenError(f"{path} is in use by a run that is waiting for this one.", "Go on without it.")
                has_waited = True
                self._awaited_paths[run_id] = path
                try:
                    await self._release_event.wait()
                finally:
                    self._awaited_paths.pop(run_id, None)
        return has_waited

    def release(self, run_id: int) -> None:
        """Release all locks of `run_id`, and wake the runs that wait for a lock."""
        self._holders_by_path = {
            path: holder_id for path, holder_id in self._holders_by_path.items() if holder_id != run_id
        }
        self._release_event.set()
        self._release_event = asyncio.Event()

    def _is_deadlock(self, run_id: int, path: str) -> bool:
        """Return whether the holder of `path` waits, directly or through other runs, for `run_id`."""
        holder_id = self._holders_by_path.get(path)
        for _ in self._awaited_paths:
            holder_id = self._holders_by_path.get(self._awaited_paths.get(holder_id or 0, ""))
            if holder_id == run_id:
                return True
        return False
