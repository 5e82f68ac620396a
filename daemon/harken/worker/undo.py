"""Reverse the effects of a run."""

from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home
from harken.config import Config
from harken.operations.operation import UndoContext
from harken.registry.operations import load_operations
from harken.rpc.schemas.runs import UndoRow
from harken.store import Database, effects, runs
from harken_memory import Memories


async def undo_run(
    home: Home, config: Config, db: Database, memories: Memories, run_id: int, *, is_dry_run: bool
) -> list[UndoRow]:
    """Undo the effects of `run_id`, newest first, and return a row for each. `is_dry_run` changes nothing.

    A row's state is "undone", "already undone", "kept" with a reason or, in a dry run, "undoable". Raise HarkenError if
    the run is queued or running.
    """
    run = await runs.get_run(db, run_id)
    if run.state in ("queued", "running"):
        raise HarkenError(f"Run {run_id} is {run.state}.", f"`harken stop {run_id}` ends it first.")
    newest_first = reversed(await effects.list_run_effects(db, run_id))
    return [
        await _undo_effect(UndoContext(home, config, db, memories, effect), is_dry_run=is_dry_run)
        for effect in newest_first
    ]


async def _undo_effect(undo_context: UndoContext, *, is_dry_run: bool) -> UndoRow:
    effect = undo_context.effect
    operation = load_operations().get(effect.operation)
    if effect.undone_at:
        return UndoRow(effect=effect.summary, state="already undone", why="")
    if not (operation and operation.undo):
        return UndoRow(effect=effect.summary, state="kept", why="This cannot be undone.")
    if is_dry_run:
        return UndoRow(effect=effect.summary, state="undoable", why="")
    try:
        await operation.undo(undo_context)
        async with undo_context.db.write() as tx:
            await effects.mark_undone(tx, effect.id)
    except (HarkenError, OSError) as error:
        return UndoRow(effect=effect.summary, state="kept", why=describe_error(error))
    return UndoRow(effect=effect.summary, state="undone", why="")
