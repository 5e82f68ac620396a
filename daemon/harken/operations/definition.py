"""The definition of an operation: a typed function, its schema, and the properties that other modules read."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.validation import build_arguments_model, describe_validation_error
from harken.config import Config
from harken.operations.action import Action
from harken.operations.result import Result
from harken.store import Database
from harken.store.effects import Effect
from harken_memory import Memories

Scope = Literal["local", "external"]
EffectKind = Literal[
    "read",  # Reads data that is not Harken's own state: files, an account or the web.
    "draft",  # Stores a draft in an account.
    "write",  # Changes an item in an account.
    "send",  # Sends mail.
    "notice",  # Stores a notice for the owner.
    "question",  # Asks the owner and waits for the answer.
    "dispatch",  # Forwards to one other operation.
    "program",  # Makes the calls of a script or a workflow.
    "delegation",  # Hands a task to a child run.
]
ReplayMode = Literal[  # How an evaluation case treats an operation that it does not confine to its temporary home.
    "recorded",  # The result is recorded, and the risk follows from `effect`.
    "assessed",  # The result is recorded, and the real assessment runs, because it needs no account.
    "live",  # The operation runs, unless the case has results for it.
]


@dataclass(frozen=True)
class UndoContext:
    """The argument of an operation's `undo`, which must raise HarkenError rather than overwrite a later change."""

    home: Home
    config: Config
    db: Database
    memories: Memories
    effect: Effect


UndoFunction = Callable[[UndoContext], Awaitable[None]]
AssessFunction = Callable[..., Awaitable[Action]]
OperationFunction = Callable[..., Awaitable[Result]]


@dataclass(frozen=True)
class Operation:
    """A function that the model can call, with its declared properties. `operation` describes the fields."""

    function: OperationFunction
    assess: AssessFunction | None
    name: str
    capability: str
    description: str
    timeout: float | None
    repeatable: bool = True
    is_native_tool: bool = False
    undo: UndoFunction | None = None
    slow: bool = False
    scope: Scope = "external"
    server: str | None = None  # The MCP server that provides the operation.
    effect: EffectKind | None = None
    equivalent_to: str | None = None
    is_auxiliary: bool = False
    is_verified_by_receipt: bool = False
    replay_mode: ReplayMode = "recorded"
    replay_receipt: str = ""

    @property
    def has_nested_calls(self) -> bool:
        """Whether its only effects are those of other calls, each of which passes the gate."""
        return self.effect in ("dispatch", "program", "delegation")

    @property
    def author(self) -> str | None:
        """The author of `description` if it is untrusted text, and otherwise None."""
        return None

    @cached_property
    def _arguments_model(self) -> type[BaseModel]:
        return build_arguments_model(self.function, 1)

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of the arguments, without titles and defaults, which cost tokens and do not help a model."""
        schema = self._arguments_model.model_json_schema()
        properties = {
            name: {key: value for key, value in spec.items() if key not in ("title", "default")}
            for name, spec in schema["properties"].items()
        }
        return {"type": "object", "properties": properties, "required": schema.get("required", [])}

    def validate_arguments(self, raw_arguments: object) -> dict[str, Any]:
        """Return the validated arguments, with defaults. Raise HarkenError if they do not fit the schema.

        `raw_arguments` is a mapping, or the JSON text of one. A null value counts as omitted.
        """
        try:
            arguments = {key: value for key, value in parse_json_object(raw_arguments).items() if value is not None}
            return dict(self._arguments_model.model_validate(arguments))
        except ValidationError as error:
            violations = [
                f"{'.'.join(map(str, detail['loc'])) or 'arguments:'} {describe_validation_error(detail)}"
                for detail in error.errors()[:5]
            ]
            parameter_names = ", ".join(self.schema["properties"]) or "no arguments"
            remediation = f"{self.name} takes: {parameter_names}."
            raise HarkenError(f"Bad arguments: {'; '.join(violations)}.", remediation) from None


_OBJECT_ADAPTER = TypeAdapter(dict[str, Any])


def parse_json_object(raw_value: object) -> dict[str, Any]:
    """Return a mapping or its JSON text as a dict, or {} for an empty value. Otherwise raise ValidationError."""
    if isinstance(raw_value, str):
        return _OBJECT_ADAPTER.validate_json(raw_value or "{}")
    return _OBJECT_ADAPTER.validate_python(raw_value or {})


def resolve_call(operations: Mapping[str, Operation], name: str, arguments: object) -> tuple[Operation, dict[str, Any]]:
    """Return the operation that a call reaches through at most one dispatch, and its validated arguments.

    Raise KeyError for a name that is not in `operations`, and HarkenError for invalid arguments.
    """
    operation = operations[name]
    valid_arguments = operation.validate_arguments(arguments)
    if operation.effect != "dispatch":
        return operation, valid_arguments
    inner_operation = operations[valid_arguments["id"]]
    return inner_operation, inner_operation.validate_arguments(valid_arguments["args"])
