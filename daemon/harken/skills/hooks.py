"""The hooks that a skill declares around a run: a pre-check, and fixed calls before and after the model."""

import re
from pathlib import PurePath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from harken.common.validation import Table, as_list
from harken.config.field_types import Duration

PLACEHOLDER = re.compile(r"\{(\w+)\}")
ANSWER_PLACEHOLDER = "answer"  # The placeholder for the model's final answer.
LITERAL_ARGUMENTS = ("command", "code")  # These are executed, so untrusted text must never be substituted into them.


class FixedCall(Table):
    """An operation call in a skill, written as `name` or as `name: {argument: value}`."""

    operation: str
    arguments: dict[str, JsonValue]

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_value: object) -> object:
        if isinstance(raw_value, str):
            return {"operation": raw_value, "arguments": {}}
        if isinstance(raw_value, dict) and len(raw_value) == 1:
            ((name, arguments),) = raw_value.items()
            return {"operation": name, "arguments": arguments or {}}
        return raw_value

    @property
    def templates(self) -> dict[str, str]:
        """The string arguments in which placeholders are filled."""
        return {
            name: value
            for name, value in self.arguments.items()
            if isinstance(value, str) and name not in LITERAL_ARGUMENTS
        }

    @property
    def placeholders(self) -> set[str]:
        """The lower-case names of the placeholders in `templates`."""
        return set(PLACEHOLDER.findall(" ".join(self.templates.values()).lower()))


FixedCalls = Annotated[tuple[FixedCall, ...], BeforeValidator(as_list), Field(max_length=10)]


def _validate_script_path(path: str) -> str:
    if not path or PurePath(path).is_absolute() or ".." in PurePath(path).parts:
        raise ValueError("give a path inside the skill's folder, such as scripts/check.sh")
    return path


class Check(Table):
    """A pre-check, written as a table or as only the script's path."""

    script: Annotated[str, AfterValidator(_validate_script_path)]
    network: bool = False
    timeout: Duration = Field(30, ge=1, le=300)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_value: object) -> object:
        return {"script": raw_value} if isinstance(raw_value, str) else raw_value
