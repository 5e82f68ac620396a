"""Validate input from the owner and from models with pydantic, and describe the errors."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, create_model, model_validator
from pydantic_core import ErrorDetails


def normalize_key(key: object) -> str:
    """Return `key` as a stripped lowercase string, with underscores for hyphens."""
    return str(key).strip().lower().replace("-", "_")


def as_list(value: object) -> list[object]:
    """Return the items of a list or tuple `value` as a list, and any other `value` as a list of one item."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _coerce_strings(value: object) -> object:
    return [str(item) if isinstance(item, int | float) else item for item in as_list(value)]


Patterns = Annotated[tuple[str, ...], BeforeValidator(_coerce_strings)]


class Table(BaseModel):
    """The base class of immutable settings tables. Keys are case-insensitive, and an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        str_strip_whitespace=True,
        populate_by_name=True,
        defer_build=True,
        regex_engine="python-re",  # The default engine needs megabytes for a counted repetition of \w.
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        normalized_table = {normalize_key(key): value for key, value in table.items()}
        if len(normalized_table) < len(table):
            raise ValueError(
                "two of its keys differ only in letter case, surrounding spaces, or hyphens and underscores"
            )
        return normalized_table


def build_arguments_model(function: Callable[..., object], skip_count: int) -> type[BaseModel]:
    """Return a pydantic model of the parameters of `function`, omitting the first `skip_count`.

    The model rejects unknown arguments, and converts a number where a string is expected.
    """
    hints = get_type_hints(function, include_extras=True)
    parameters = list(inspect.signature(function).parameters.values())[skip_count:]
    fields: dict[str, Any] = {}
    for parameter in parameters:
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[parameter.name] = (hints[parameter.name], default)
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)
    return create_model(function.__name__, __config__=config, **fields)


def describe_validation_error(error: ErrorDetails) -> str:
    """Return `error` as a phrase that follows the name of the invalid key, such as `is missing`."""
    if error["type"] == "extra_forbidden":
        return "is not a known key"
    if error["type"] == "missing":
        return "is missing"
    if error["type"] in ("model_type", "dict_type"):
        return "must be a table of keys"
    input_value: Any = error["input"]
    if error["type"] == "value_error":
        return "is wrong: " + error["msg"].removeprefix("Value error, ")
    return error["msg"].replace("Input should", "should", 1) + f", not {input_value!r:.60}"
