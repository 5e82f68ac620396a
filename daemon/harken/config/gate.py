"""The [gate] and [budget] tables."""

import os
import time
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from harken.common.file_names import match_configured_path, normalize_name
from harken.common.globs import Glob
from harken.common.schedule import SECONDS_PER_DAY
from harken.common.validation import Table, as_list
from harken.config.field_types import Duration


def _is_path(text: str) -> bool:
    return text.startswith(("/", "~", "$HOME"))


def _validate_target(text: str) -> str:
    if "://" in text:
        raise ValueError("give the host alone, such as example.org or *.example.org")
    if "/" in text and not _is_path(text):
        raise ValueError(f"the path {text!r} must start with / or ~")
    return text


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Targets = Annotated[tuple[Annotated[str, AfterValidator(_validate_target)], ...], BeforeValidator(as_list)]


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    """Return whether `name` matches any of the shell-style `patterns`, ignoring case."""
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)


def _matches_file_name(path: str, patterns: tuple[str, ...]) -> bool:
    return _matches_any(normalize_name(os.path.basename(path)), tuple(map(normalize_name, patterns)))


class RuleSettings(Table):
    """One `allow`, `ask` or `deny` rule. Every key that is set must match. Each takes one pattern or a list."""

    operation: Names = ()
    target: Targets = ()  # Paths, recipients, hosts or IMAP folders.
    routine: Names = ()

    def matches_call(self, operation: str, routine: str | None) -> bool:
        """Return whether the rule's `operation` and `routine` keys match. `routine` is None outside a routine."""
        if self.operation and not _matches_any(operation, self.operation):
            return False
        if not self.routine:
            return True
        return routine is not None and _matches_any(routine, self.routine)

    def matches_target_or_lookalike(self, target: str) -> bool:
        """Return whether the rule restricts `target`: it matches it, or a path that looks the same."""
        if not target.startswith("/"):
            return self.matches_target(target)
        names, directories = _resolve_targets(self.target, int(time.monotonic()))
        return _matches_file_name(target, names) or any(
            normalize_name(f"{target}/").startswith(normalize_name(prefix)) or glob.encloses_lookalike(target)
            for prefix, glob in directories
        )

    def matches_target(self, target: str) -> bool:
        """Return whether the rule matches `target`. A path stands for all that is below it."""
        names, directories = _resolve_targets(self.target, int(time.monotonic()))
        if not target.startswith("/"):
            return _matches_any(target, names)
        return _matches_file_name(target, names) or any(
            f"{target}/".startswith(prefix) or glob.encloses(target) for prefix, glob in directories
        )


@lru_cache
def _resolve_targets(targets: tuple[str, ...], _cache_second: int) -> tuple[tuple[str, ...], list[tuple[str, Glob]]]:
    """Split `targets` into name patterns and paths. Each path becomes its resolved directory prefix and its glob.

    A directory walk calls this for every file, but symlinks can change, so `_cache_second` expires the cached result.
    """
    name_patterns = tuple(target for target in targets if not _is_path(target))
    paths = [os.path.expanduser(os.path.expandvars(target)) for target in targets if _is_path(target)]
    directories = []
    for path in paths:
        real_path = os.path.realpath(match_configured_path(Path(path)))
        directories.append((os.path.join(real_path, ""), Glob(path)))
    return name_patterns, directories


class GateSettings(Table):
    """The [gate] table."""

    expire: Duration = Field(3 * SECONDS_PER_DAY, ge=1)  # The lifetime of an unanswered approval.
    allow: Annotated[tuple[RuleSettings, ...], BeforeValidator(as_list)] = ()
    ask: Annotated[tuple[RuleSettings, ...], BeforeValidator(as_list)] = ()
    deny: Annotated[tuple[RuleSettings, ...], BeforeValidator(as_list)] = ()


class RoutineBudget(Table):
    """A [budget.routines.NAME] table: the daily limits of one routine."""

    tokens: int | None = Field(None, ge=0)
    dollars: float | None = Field(None, ge=0)


class BudgetSettings(Table):
    """The [budget] table. `steps` and `time` limit one run, and `tokens` and `dollars` limit one day."""

    steps: int = Field(50, ge=1)
    time: Duration = Field(900, gt=0)
    tokens: int = Field(2_000_000, ge=0)
    dollars: float = Field(5, ge=0)
    routines: dict[str, RoutineBudget] = Field(default_factory=dict)

    def get_daily_limits(self, routine: str | None) -> tuple[int, float]:
        """Return the daily token and dollar limits of `routine`, or the overall limits if it is None.

        A routine's limits default to half of the overall ones.
        """
        if routine is None:
            return self.tokens, self.dollars
        matching_budgets = (budget for name, budget in self.routines.items() if name.casefold() == routine.casefold())
        routine_budget = next(matching_budgets, RoutineBudget())
        max_tokens = self.tokens // 2 if routine_budget.tokens is None else routine_budget.tokens
        max_dollars = self.dollars / 2 if routine_budget.dollars is None else routine_budget.dollars
        return max_tokens, max_dollars
