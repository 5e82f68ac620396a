"""Find the trigger types of Harken and of plugins, and create their components."""

import importlib
import logging
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec

from harken import integrations
from harken.common import plugins
from harken.common.errors import HarkenError, describe_error
from harken.config import Config
from harken.config.trigger_schema import TriggerSchema
from harken.parts.part import Part
from harken.service.code_guard import CodeChangedError
from harken.skills.wake_rules import BUILT_IN_SCHEMAS, WakeRule
from harken.store import runs
from harken.triggers import prechecks
from harken.triggers.intake import Intake
from harken.triggers.trigger import TriggerType

log = logging.getLogger(__name__)

_RUN_TRIGGERS = (
    runs.OWNER_TRIGGER,
    runs.DELEGATED_TRIGGER,
    runs.SUBTASK_TRIGGER,
    runs.TRIAGE_TRIGGER,
    runs.SLOW_CALL_TRIGGER,
)


def load_trigger_types() -> list[TriggerType]:
    """Return the trigger types of the integrations, in the order of their directories, and then those of plugins."""
    return [*_load_built_in_types(), *(trigger_type for _, trigger_type in _load_plugin_types())]


def get_trigger_type(name: str) -> TriggerType:
    """Return the trigger type called `name`. Raise KeyError if there is none."""
    return {trigger_type.name: trigger_type for trigger_type in load_trigger_types()}[name]


def create_trigger_components(intake: Intake) -> list[Part]:
    """Return the components of every trigger type, pre-check and plugin function that should run now.

    A plugin that raises an exception gets one component instead, which reports the failure.
    """
    components = [
        component for trigger_type in _load_built_in_types() for component in trigger_type.create_parts(intake)
    ]
    components += prechecks.create_prechecks(intake)
    for entry_name, trigger_type in _load_plugin_types():
        components += _create_plugin_components(entry_name, trigger_type.create_parts, intake)
    for entry_name, plugin in plugins.load_entries("triggers"):
        if not isinstance(plugin, TriggerType):
            components += _create_plugin_components(entry_name, plugin, intake)
    return components


@cache
def _load_built_in_types() -> list[TriggerType]:
    packages = pkgutil.iter_modules(integrations.__path__, f"{integrations.__name__}.")
    module_names = filter(find_spec, (f"{package.name}.trigger" for package in packages))
    members = (value for name in module_names for value in vars(importlib.import_module(name)).values())
    return [value for value in members if isinstance(value, TriggerType)]


@cache
def _load_plugin_types() -> list[tuple[str, TriggerType]]:
    """Return the plugins' entry point names and trigger types. One whose name is taken is reported as broken."""
    trigger_types = []
    entry_names_by_trigger: dict[str, str] = {}
    for entry_name, plugin in plugins.load_entries("triggers"):
        if not isinstance(plugin, TriggerType):
            continue
        if conflict := _find_conflict(plugin.schema, entry_names_by_trigger):
            plugins.report_load_error(entry_name, f"Its trigger `{plugin.name}` is not used: {conflict}.")
        else:
            trigger_types.append((entry_name, plugin))
        entry_names_by_trigger.setdefault(plugin.name, entry_name)
    return trigger_types


def _find_conflict(schema: TriggerSchema, entry_names_by_trigger: dict[str, str]) -> str | None:
    if schema.name in (*WakeRule.model_fields, *BUILT_IN_SCHEMAS, *_RUN_TRIGGERS):
        return "Harken has a wake key or a trigger of that name"
    if schema.settings_type and schema.name in Config.model_fields:
        return "config.toml has a built-in key of that name"
    if schema.name in entry_names_by_trigger:
        return f"the plugin {entry_names_by_trigger[schema.name]} has a trigger of that name"
    return None


def _create_plugin_components(
    entry_name: str, create_components: Callable[[Intake], Iterable[Part]], intake: Intake
) -> list[Part]:
    try:
        return list(create_components(intake))
    except CodeChangedError:
        raise
    except Exception as error:
        log.warning("The plugin %s cannot create its parts.", entry_name, exc_info=error)
        return [_FailedPlugin(entry_name, f"It cannot create its parts: {describe_error(error)}")]


class _FailedPlugin(Part):
    """Make the supervisor report `cause`, until a later `create_trigger_components` omits this component."""

    def __init__(self, entry_name: str, cause: str) -> None:
        super().__init__(f"plugin:{entry_name}")
        self.settings = cause
        self._cause = cause

    async def run(self) -> None:
        raise HarkenError(self._cause, "Update or uninstall its package, and restart Harken.")
