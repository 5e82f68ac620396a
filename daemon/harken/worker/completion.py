"""Detect unfinished work in a run that the model has ended. This reads stored results, never the model's text."""

from dataclasses import dataclass

from harken.common.text import truncate_line
from harken.operations.operation import Context, Operation
from harken.store.step_types import ResultStep


@dataclass(frozen=True)
class UnresolvedCall:
    """An unsuccessful call of `operation` that no later call made up for. `text` is its result."""

    operation: str
    text: str
    is_error: bool  # False for a denial, and for exit code 1, with which commands such as grep only answer no

    def __str__(self) -> str:
        return f"{self.operation} failed: {truncate_line(self.text, 300)}"


def find_unresolved_call(context: Context) -> UnresolvedCall | None:
    """Return the run's last call if it did not succeed, or else a call for an effect that was not achieved later."""
    missed_effects: dict[str, UnresolvedCall] = {}
    last_failure = None
    for result in context.journal.list_steps(ResultStep):
        if result.status == "cancelled":
            continue
        name = result.operation or result.tool
        operation = context.operations.get(name)
        effect_name = operation.equivalent_to if operation and operation.equivalent_to else name
        if result.status != "ok" or result.exit_code:
            is_error = result.status == "failed" or result.exit_code not in (0, 1)
            last_failure = UnresolvedCall(name, result.text, is_error)
            if _is_meant_to_have_effect(operation, result):
                missed_effects[effect_name] = last_failure
            continue
        missed_effects.pop(effect_name, None)
        # A model also calls auxiliary operations after it has given up, so their success resolves no other failure.
        is_auxiliary = operation is not None and operation.is_auxiliary
        if not is_auxiliary or (last_failure and last_failure.operation == name):
            last_failure = None
    return last_failure or next(iter(missed_effects.values()), None)


def _is_meant_to_have_effect(operation: Operation | None, result: ResultStep) -> bool:
    if result.exit_code:  # A command in the sandbox that changed nothing has no receipt.
        return bool(result.receipt)
    return operation is not None and (operation.undo is not None or not operation.repeatable)
