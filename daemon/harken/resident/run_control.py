"""Stop, pause and resume runs. These commands bypass the queue, and need no model and no worker."""

from collections.abc import Callable

from harken.common.errors import HarkenError
from harken.common.text import format_count
from harken.store import flags, model_outage, run_lifecycle, runs
from harken.triggers.intake import Intake


class RunController:
    """Execute the owner's stop, pause and resume commands against the store."""

    def __init__(self, intake: Intake, on_runs_revoked: Callable[[], None]) -> None:
        """`on_runs_revoked` is called after each commit that may have ended the worker's claim on a run."""
        self._intake = intake
        self._on_runs_revoked = on_runs_revoked

    async def stop_runs(self, run_id: int | None = None) -> list[int]:
        """Cancel the run `run_id`, or else all queued and running runs, and return the ids of those cancelled.

        The store drops their writes from the commit on. Raise HarkenError if the run `run_id` has already ended.
        """
        async with self._intake.write_transaction() as tx:
            if run_id is None:
                active_runs = [
                    *await runs.list_runs_in_state(tx, "running"),
                    *await runs.list_runs_in_state(tx, "queued"),
                ]
                selected_runs = [run for run in active_runs if not run.parent_id]  # A child run ends with its parent.
            else:
                run = await runs.get_run(tx, run_id)
                if not run.is_open:
                    raise HarkenError(f"Run {run_id} is {run.state} already.")
                selected_runs = [run]
            for run in selected_runs:
                await run_lifecycle.end_run(tx, run, "cancelled", "cancelled", "The run was stopped.")
        self._on_runs_revoked()
        return [run.id for run in selected_runs]

    async def pause_runs(self) -> None:
        """Return the running runs to the queue, and start none until `resume_runs` is called."""
        async with self._intake.write_transaction() as tx:
            await flags.PAUSED.put(tx, True)
            await run_lifecycle.recover_runs(tx, has_crashed=False)
        self._on_runs_revoked()

    async def resume_runs(self) -> None:
        """End a pause, and any backoff after a model failure."""
        async with self._intake.write_transaction() as tx:
            await flags.PAUSED.clear(tx)
            await model_outage.clear_backoff(tx, ignore_retry_after=True)

    async def execute_command(self, text: str, notice_run_id: int | None = None) -> str | None:
        """Execute `text` if it is exactly `stop`, `pause` or `resume`, and return the confirmation. Else return None.

        `notice_run_id` is the run whose notice `text` replies to. `stop` cancels that run even if it is waiting.
        """
        match text.strip().lower().strip("/.!"):
            case "stop":
                notice_run = None if notice_run_id is None else await runs.get_run(self._intake.db, notice_run_id)
                stopped_ids = await self.stop_runs()
                if notice_run and notice_run.state == "waiting":
                    stopped_ids += await self.stop_runs(notice_run.id)
                if not stopped_ids:
                    return "No run is queued or running."
                return f"Stopped {format_count(len(stopped_ids), 'run')}."
            case "pause":
                await self.pause_runs()
                return 'Paused. Wakes are kept and reminders still arrive. Say "resume" to go on.'
            case "resume":
                await self.resume_runs()
                return "Harken is at work again."
        return None
