"""The parsed form of a skill."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from harken.common.validation import Table
from harken.config.field_types import Duration, Scope
from harken.skills.hooks import Check, FixedCalls
from harken.skills.requirements import Requirements
from harken.skills.triage import Triage
from harken.skills.wake_rules import WakeRule
from harken.skills.workflow import Review, Workflow


class RunBudget(Table):
    """The limits of one run of a skill. They can only lower the owner's limits."""

    steps: int | None = Field(None, ge=1)
    tokens: int | None = Field(None, ge=1)
    dollars: float | None = Field(None, gt=0)


class RunOptions(Table):
    """The model, timeout, memory scope and budget that a skill selects for its runs."""

    model: str | None = None
    timeout: Annotated[Duration, Field(gt=0)] | None = None
    scope: Literal["skill"] | Scope | None = None
    budget: RunBudget = Field(default_factory=RunBudget)


class Skill(Table):
    """A parsed skill. Its field names are stored keys, and part of the digest that grants are tied to."""

    name: str
    description: str
    path: str
    body: str
    allowed_tools: tuple[str, ...] | None = None
    wakes: tuple[WakeRule, ...] = ()
    say: str | None = None
    triage: Triage | None = None
    check: Check | None = None
    before: FixedCalls = ()
    after: FixedCalls = ()
    steps: Workflow = ()
    review: Review = Field(default_factory=Review)
    terms: RunOptions = Field(default_factory=RunOptions)
    requires: Requirements = Field(default_factory=Requirements)
    for_model: bool = True  # The model may load it on its own initiative.
    for_owner: bool = True  # The owner can start it with `/name`.
    saved: float = 0  # The Unix time at which its file or the enablement markers last changed.
    enabled: bool = Field(True, exclude=True)  # False if paused, or shared and not yet enabled.

    @property
    def directory(self) -> Path | None:
        """The resolved directory of the skill's files, or None for a standalone NAME.md."""
        return get_skill_directory(self.path)


def get_skill_directory(skill_path: str) -> Path | None:
    """Return the resolved parent directory of `skill_path`, or None if it is a standalone NAME.md."""
    path = Path(skill_path)
    return Path(os.path.realpath(path.parent)) if path.name.lower() == "skill.md" else None
