"""Find the operations of Harken and of plugins."""

import importlib
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, wraps
from importlib.util import find_spec
from types import ModuleType

from harken import integrations
from harken.common import plugins
from harken.operations.operation import Context, Operation, Result
from harken.store.recorded_results import derive_details


@cache
def load_operations() -> dict[str, Operation]:
    """Return all operations by name. A built-in operation replaces a plugin's of the same name.

    The order is stable, since it is part of the cached prompt prefix: plugins, then built-in operations by capability.
    """
    members = (value for module in _import_operation_modules() for value in vars(module).values())
    built_in = sorted((value for value in members if isinstance(value, Operation)), key=lambda value: value.capability)
    from_plugins = [
        _add_derived_details(value) for value in plugins.load_plugins("operations") if isinstance(value, Operation)
    ]
    return {operation.name: operation for operation in [*from_plugins, *built_in]}


def _add_derived_details(operation: Operation) -> Operation:
    """Return a plugin's `operation`, changed to derive details from the receipt of a success that has none.

    The model's claims are checked against details. Without them a true claim is rejected, and may cause a second call.
    """

    @wraps(operation.function)
    async def call_function(context: Context, /, **arguments: object) -> Result:
        result = await operation.function(context, **arguments)
        if result.details or result.status != "ok" or not result.receipt:
            return result
        return replace(result, details=derive_details(operation.name, result.text, result.receipt))

    return replace(operation, function=call_function)


def _import_operation_modules() -> Iterator[ModuleType]:
    """Yield the modules of `operations.builtin`, and each integration's `operations` with its submodules."""
    integration_packages = pkgutil.iter_modules(integrations.__path__, f"{integrations.__name__}.")
    entry_names = ["harken.operations.builtin", *(f"{package.name}.operations" for package in integration_packages)]
    for entry_name in filter(find_spec, entry_names):
        entry_module = importlib.import_module(entry_name)
        yield entry_module
        for submodule in pkgutil.iter_modules(getattr(entry_module, "__path__", []), f"{entry_name}."):
            yield importlib.import_module(submodule.name)
