"""The memory scopes that a run may read and write."""

from harken.operations.context import Context
from harken.security import taint
from harken.skills import run_options


def list_readable_scopes(context: Context) -> list[str]:
    """Return the scopes that the run may read. The last is the one that it writes to."""
    scopes = _list_shared_scopes(context)
    return [*scopes, taint.LOCAL_ONLY_SCOPE] if context.is_local_only else scopes


def get_writable_scope(context: Context) -> str:
    """Return the scope of the memories that the run stores."""
    return list_readable_scopes(context)[-1]


def _list_shared_scopes(context: Context) -> list[str]:
    if configured_scopes := run_options.resolve_scopes(context.config, context.skill):
        return configured_scopes
    if context.parent:
        return _list_shared_scopes(context.parent)
    run = context.journal.run
    routine_scopes = [f"skill:{run.routine}"] if run.routine else []
    owner_scopes = ["user", context.journal.thread.scope]
    return [*owner_scopes, *routine_scopes] if run.is_background else [*routine_scopes, *owner_scopes]
