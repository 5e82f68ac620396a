"""The owner's access restrictions, for operations that encounter targets which the gate has not checked."""

from harken.common.errors import HarkenError
from harken.operations.operation import Context
from harken.security.taint import Taint
from harken.security.targets import Target, is_local_only_target

LOCAL_ONLY_MESSAGE = "The owner keeps this on the local model, and this run uses another."


async def enforce_local_only(context: Context, target: Target) -> None:
    """If `target` is local-only, taint the thread as local-only, or raise HarkenError if the model is not local."""
    if is_local_only_target(context.config, target):
        if not context.config.model.is_local:
            raise HarkenError(LOCAL_ONLY_MESSAGE, "Tell the owner to ask again in a message that starts with /local.")
        await context.journal.add_taint(Taint(str(target), local_only=True))


def is_withheld(context: Context, target: Target, *equivalent_operations: str) -> bool:
    """Return whether `[local_only]`, a deny rule or an unapproved ask rule excludes `target` from the current call.

    The rules for the operations named in `equivalent_operations` apply too.
    """
    if not context.is_local_only and is_local_only_target(context.config, target):
        return True
    gate_settings = context.config.gate
    routine_name = context.journal.run.routine
    call = context.current_call
    for rule in (*gate_settings.deny, *gate_settings.ask):
        matches_current_call = rule.matches_call(call.operation_name, routine_name)
        if (
            matches_current_call
            and rule in gate_settings.ask
            and (not rule.target or any(map(rule.matches_target_or_lookalike, call.action.serialized_targets)))
        ):
            continue  # The owner approved this call under this rule.
        is_applicable = matches_current_call or any(
            rule.matches_call(name, routine_name) for name in equivalent_operations
        )
        if is_applicable and (not rule.target or rule.matches_target_or_lookalike(str(target))):
            return True
    return False
