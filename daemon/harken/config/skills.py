"""The owner's settings for one skill."""

from typing import Annotated

from pydantic import BeforeValidator

from harken.common.validation import Table, as_list
from harken.config.field_types import Scope


class SkillSettings(Table):
    """A [skills.NAME] table."""

    scopes: Annotated[tuple[Scope, ...], BeforeValidator(as_list)] = ()  # The memory scopes that it may select.
