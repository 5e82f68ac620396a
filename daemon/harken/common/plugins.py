"""Load plugins from the entry point groups harken.operations, harken.triggers and harken.surfaces."""

import logging
from functools import cache
from typing import Any

from harken.common.errors import describe_error

log = logging.getLogger(__name__)

load_errors: dict[str, str] = {}  # The error message of each unusable plugin, by `plugin:NAME`.


@cache
def _get_entry_points() -> Any:
    """Return all entry points. The result is cached, because the scan reads the metadata of every package."""
    from importlib.metadata import entry_points

    return entry_points()


@cache
def load_entries(kind: str) -> list[tuple[str, Any]]:
    """Return the name and the object of each entry point of the group `harken.KIND` that loads."""
    entries = []
    for entry in _get_entry_points().select(group=f"harken.{kind}"):
        try:
            entries.append((entry.name, entry.load()))
        except Exception as error:
            report_load_error(entry.name, f"{entry.value} does not load: {describe_error(error)}")
    return entries


def load_plugins(kind: str) -> list[Any]:
    """Return the objects of `load_entries(kind)`."""
    return [plugin for _, plugin in load_entries(kind)]


def report_load_error(entry_name: str, cause: str) -> None:
    """Log `cause` for the plugin `entry_name`, and store it in `load_errors`, which the resident reports."""
    load_errors[f"plugin:{entry_name}"] = cause
    log.warning("%s", cause)
