"""The risk assessment for changes to files."""

import os
from dataclasses import replace
from pathlib import Path

from harken.operations import path_policy
from harken.operations.operation import Action, Context, Risk
from harken.operations.undo_records import FileWriteRecord
from harken.store import effects
from harken.store.effects import Effect
from harken.store.grants import GrantScope

# Beyond this many changes in a run, or files in a directory, even the owner's own request needs an approval.
BULK_CHANGE_THRESHOLD = 25


async def assess_file_change(context: Context, action: Action) -> Action:
    """Return `action` with the risk, reason, grant scope and `is_safe_unattended` that its target paths imply."""
    targets = action.paths
    for target in targets:
        if reason := path_policy.find_forbidden_reason(context, target, is_write=True):
            return replace(action, risk=Risk.FORBIDDEN, reason=reason)
    owner_paths = [target for target in targets if not target.is_relative_to(context.work_directory)]
    if not owner_paths:
        return replace(action, is_safe_unattended=True)
    writable_roots = [Path(os.path.realpath(root)) for root in (*context.config.files.write, context.home.files)]
    for target in owner_paths:
        root = next((root for root in writable_roots if target.is_relative_to(root)), None)
        if any(name.startswith(".") for name in (target.relative_to(root) if root else target).parts):
            return replace(action, risk=Risk.DESTRUCTIVE, reason="hidden files can change what other programs do")
        if any(
            Path(os.path.realpath(directory)).is_relative_to(target)
            for directory in (*writable_roots, *context.config.files.read)
        ):
            return replace(action, risk=Risk.DESTRUCTIVE, reason="it is one of the folders under [files]")
    if len(action.contained_targets) > BULK_CHANGE_THRESHOLD:
        return replace(action, risk=Risk.DESTRUCTIVE, reason="that is a lot of files")
    scope_directories = [
        next((root for root in writable_roots if target.is_relative_to(root)), target.parent) for target in owner_paths
    ]
    action = replace(action, grant_scope=GrantScope("folder", tuple(dict.fromkeys(map(str, scope_directories)))))
    if not all(path_policy.is_within(target, writable_roots) for target in owner_paths):
        return replace(action, risk=Risk.SENSITIVE, reason="it is outside the folders under `write` in config.toml")
    run_effects = await effects.list_run_effects(context.journal.db, context.journal.run.id)
    if sum(not _is_saved_output(effect) for effect in run_effects) >= BULK_CHANGE_THRESHOLD:
        return replace(action, risk=Risk.SENSITIVE, reason=f"this run has made {BULK_CHANGE_THRESHOLD} changes already")
    if all(path_policy.is_saved(context, target) and not os.path.lexists(target) for target in owner_paths):
        return replace(action, is_safe_unattended=True)
    return action


def _is_saved_output(effect: Effect) -> bool:
    return effect.operation == "write_file" and effect.load_record(FileWriteRecord).is_saved


def drop_scratch_effect(context: Context) -> None:
    """Drop the effect of a finished change within the work directory. A saved file has an effect of its own."""
    if all(path.is_relative_to(context.work_directory) for path in context.action.paths):
        context.journal.defer_write(lambda tx: effects.delete_effect(tx, context.call_key))
