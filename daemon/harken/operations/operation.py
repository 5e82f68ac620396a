"""The public API for writing an operation: the `operation` decorator, and the types that its function uses."""

from collections.abc import Callable

from harken.operations.action import Action, Risk
from harken.operations.context import Context
from harken.operations.definition import (
    AssessFunction,
    EffectKind,
    Operation,
    OperationFunction,
    ReplayMode,
    Scope,
    UndoContext,
    UndoFunction,
)
from harken.operations.result import Result, Waiting

__all__ = ["Action", "Context", "Operation", "Result", "Risk", "UndoContext", "Waiting", "operation"]


def operation(
    assess: AssessFunction | None = None,
    *,
    name: str | None = None,
    capability: str | None = None,
    scope: Scope = "external",
    timeout: float | None = 30,
    repeatable: bool = True,
    is_native_tool: bool = False,
    undo: UndoFunction | None = None,
    slow: bool = False,
    effect: EffectKind | None = None,
    equivalent_to: str | None = None,
    is_auxiliary: bool = False,
    is_verified_by_receipt: bool = False,
    replay_mode: ReplayMode = "recorded",
    replay_receipt: str = "",
) -> Callable[[OperationFunction], Operation]:
    """Make an operation of `async def name(context, argument: type, ...)`; its docstring describes it.

    `name` defaults to the function's name, and `capability`, which groups operations, to its module's name.
    `scope` is "local" if the operation reaches only the home and the permitted files, and no account or network.
    `assess` takes the same arguments and gives the call's Action; without one, it is a harmless read.
    `repeatable` promises that a second call with the same `context.call_key` has no second effect.
    `timeout` is in seconds, or None for no limit.
    `is_native_tool` offers the operation to the model as a tool. Others are reached through `execute_operation`.
    `undo` reverses an effect, from what the call gave to `context.effects.record`.
    `slow` lets a call go to the background. It may then outlive its run, so it must not write through the journal.
    `effect` classifies the operation for dry runs and evaluations, if one of the kinds applies. It sets no risk.
    `equivalent_to` names an operation with the same effect, so that a success of one resolves a failure of the other.
    `is_auxiliary` means that a success does not make up for another operation's failure when a run ends.
    `is_verified_by_receipt` means that its effect needs no review by a model.
    `replay_mode` says how an evaluation case treats it, and `replay_receipt` is the receipt of a replayed write.
    """

    def create_operation(function: OperationFunction) -> Operation:
        return Operation(
            function,
            assess,
            name=name or function.__name__,
            capability=capability or function.__module__.rpartition(".")[2],
            description=" ".join((function.__doc__ or "").split()),
            timeout=timeout,
            repeatable=repeatable,
            is_native_tool=is_native_tool,
            undo=undo,
            slow=slow,
            scope=scope,
            effect=effect,
            equivalent_to=equivalent_to,
            is_auxiliary=is_auxiliary,
            is_verified_by_receipt=is_verified_by_receipt,
            replay_mode=replay_mode,
            replay_receipt=replay_receipt,
        )

    return create_operation
