"""A skill's system requirements, parsed from the key spellings that other assistants use."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from harken.common.validation import Table, as_list

_PLATFORM_ALIASES = {"mac": "darwin", "macos": "darwin", "osx": "darwin", "windows": "win32", "win": "win32"}


class Requirements(Table):
    """The programs, environment variables and platforms that a skill needs. One of `any_bins` suffices."""

    bins: tuple[str, ...] = ()
    any_bins: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    os: tuple[str, ...] = ()

    def list_unmet(self) -> list[str]:
        """Return a sentence for each requirement that this process does not meet."""
        reasons = [f"it needs the program {name}." for name in self.bins if not shutil.which(name)]
        if self.any_bins and not any(map(shutil.which, self.any_bins)):
            reasons.append(f"it needs one of the programs {', '.join(self.any_bins)}.")
        reasons += [f"it needs the variable {name}." for name in self.env if not os.environ.get(name)]
        if self.os and sys.platform not in self.os:
            reasons.insert(0, f"it runs only on {', '.join(self.os)}.")
        return reasons


def parse_requirements(
    tables: Iterable[Mapping[str, Any]], requirement_tables: Iterable[Mapping[str, Any]]
) -> Requirements:
    """Return the requirements in `requirement_tables`, with the platforms in `tables`. Keys must be lower-case."""
    requirements = list(requirement_tables)

    def collect_names(source_tables: Iterable[Mapping[str, Any]], *keys: str) -> tuple[str, ...]:
        values = (table.get(key) for table in source_tables for key in keys)
        return tuple(dict.fromkeys(name for value in values for name in _parse_names(value)))

    platforms = [
        _PLATFORM_ALIASES.get(name.lower(), name.lower())
        for name in collect_names([*tables, *requirements], "os", "platforms")
    ]
    return Requirements(
        bins=collect_names(requirements, "bins", "commands"),
        any_bins=collect_names(requirements, "anybins", "any_bins"),
        env=collect_names(requirements, "env"),
        # Some skills list assistants, not operating systems, under `platforms`.
        os=tuple(name for name in platforms if name in ("linux", "darwin", "win32")),
    )


def _parse_names(value: object) -> list[str]:
    """Return the required names in `value`: a list, a string of names, or a mapping from name to details."""
    items = [name for name in value if not _is_optional(value[name])] if isinstance(value, dict) else as_list(value)
    items = [item.get("name") if isinstance(item, dict) else item for item in items if not _is_optional(item)]
    return [
        name for item in items if isinstance(item, str) for name in item.replace(",", " ").split() if "\0" not in name
    ]


def _is_optional(details: object) -> bool:
    return isinstance(details, dict) and (details.get("required") is False or details.get("optional") is True)
