"""The keys that a trigger adds to skills and to config.toml, and the validation of those that plugins add."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from harken.common import plugins
from harken.common.validation import normalize_key


@dataclass(frozen=True, slots=True)
class TriggerSchema:
    """The part of a trigger that is needed to validate skills and config.toml, in any process.

    `name` is the `Wake.trigger` of its wakes. For a plugin it also becomes a wake key if `rule_type` is given, and a
    table of config.toml if `settings_type` is. The types of built-in keys are fields of `WakeRule` and `Config`.
    """

    name: str
    placeholders: tuple[str, ...] = ()  # The keys of its payload that `say`, `before` and `after` can use.
    rule_type: Any = None  # Any type that pydantic validates.
    settings_type: type[BaseModel] | None = None
    urgency: Literal["normal", "urgent"] = "normal"  # Of the notice for a routine's `say`.

    def __post_init__(self) -> None:
        for key in (self.name, *self.placeholders):
            if not re.fullmatch(r"[a-z][a-z0-9_]*", key):
                raise ValueError(f"The key {key!r} must start with a-z, and contain only a-z, 0-9 and _.")


def list_plugin_schemas() -> list[TriggerSchema]:
    """Return the schemas of the plugins' trigger types. The first call scans the entry points, which is slow."""
    schemas = (getattr(plugin, "schema", None) for plugin in plugins.load_plugins("triggers"))
    return [schema for schema in schemas if isinstance(schema, TriggerSchema)]


def find_plugin_schema(name: str) -> TriggerSchema | None:
    """Return the first plugin's schema called `name`. This scans the entry points, so try built-in names first."""
    return next((schema for schema in list_plugin_schemas() if schema.name == name), None)


@cache
def get_type_adapter(value_type: Any) -> TypeAdapter[Any]:
    """Return the validator for `value_type`, which is built once."""
    return TypeAdapter(value_type)


def validate_with_plugin_keys[Model: BaseModel](
    model_type: type[Model],
    table: object,
    validate_fields: Callable[[object], Model],
    get_value_type: Callable[[TriggerSchema], Any],
) -> Model:
    """Return `validate_fields(table)`, after checking each key of `table` that is not a field of `model_type`.

    A plugin must have that key as its name, and the value must be valid for `get_value_type(schema)`. The model keeps
    the value as it was written, in `model_extra`. One ValidationError holds the errors of all keys. The entry points
    are scanned only if there is such a key.
    """
    errors: list[ErrorDetails] = []
    items = table.items() if isinstance(table, dict) else ()
    for raw_key, value in items:
        key = normalize_key(raw_key)
        if key not in model_type.model_fields:
            schema = find_plugin_schema(key)
            value_type = get_value_type(schema) if schema else None
            errors += _find_errors(key, value, value_type)
    if not errors:
        return validate_fields(table)
    try:
        validate_fields(table)
    except ValidationError as validation_error:
        errors = [*validation_error.errors(), *errors]
    raise ValidationError.from_exception_data(model_type.__name__, [_copy_error(error) for error in errors])


def _find_errors(key: str, value: object, value_type: Any) -> list[ErrorDetails]:
    """Return the errors of `value`, located under `key`. Without a `value_type`, `key` is unknown."""
    if value_type is None:
        return [ErrorDetails(type="extra_forbidden", loc=(key,), msg="Extra inputs are not permitted", input=value)]
    try:
        get_type_adapter(value_type).validate_python(value)
    except ValidationError as validation_error:
        return [{**error, "loc": (key, *error["loc"])} for error in validation_error.errors()]
    except Exception as error:  # A defect in a plugin's validator must not stop the process that reads the file.
        message = f"its plugin failed with {type(error).__name__}: {error}"
        return [ErrorDetails(type="value_error", loc=(key,), msg=message, input=value)]
    return []


def _copy_error(error: ErrorDetails) -> InitErrorDetails:
    error_type = PydanticCustomError(error["type"], error["msg"])
    return InitErrorDetails(type=error_type, loc=error["loc"], input=error["input"])
