"""Which operations a thread offers as native tools. The rest are behind `execute_operation`."""

from collections.abc import Iterable

from pydantic_ai.tools import ToolDefinition

from harken.operations.operation import Context, Operation
from harken.store.wake_types import DelegationPayload


def list_common_names(context: Context) -> list[str]:
    """Return the names of the operations that declare themselves native tools."""
    return [name for name, operation in context.operations.items() if operation.is_native_tool]


def select_operations(context: Context, common_names: Iterable[str]) -> list[Operation]:
    """Return the available operations among `common_names` and the routine's `allowed-tools`, once each, in order.

    A delegated task that is restricted to certain operations gets exactly those.
    """
    payload = context.wakes[-1].payload if context.parent else None
    if isinstance(payload, DelegationPayload) and payload.allowed_operations is not None:
        return list(context.operations.values())
    routine_names = context.routine.allowed_tools if context.routine else None
    names = dict.fromkeys([*common_names, *(routine_names or ())])
    return [context.operations[name] for name in names if name in context.operations]


def define_tool(operation: Operation) -> ToolDefinition:
    """Return the tool definition with the full description and schema of `operation`."""
    return ToolDefinition(
        name=operation.name, description=operation.description, parameters_json_schema=operation.schema, strict=False
    )
