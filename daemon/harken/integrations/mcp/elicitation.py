"""Format an MCP server's form (elicitation) as a text question, and parse the owner's reply into its values."""

import math
import re
from dataclasses import dataclass
from typing import Any

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.common.validation import normalize_key

DECLINE = "decline"
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_TYPE_DESCRIPTIONS = {"boolean": "yes or no", "integer": "a whole number", "number": "a number"}


@dataclass(frozen=True)
class FormField:
    """One property of a form's JSON Schema. Its string form is its line in the question."""

    name: str
    schema: dict[str, Any]
    is_required: bool

    @property
    def choices(self) -> dict[str, str]:
        """The label of each allowed value. Empty unless the field is an enumeration."""
        field_schema = self.schema.get("items", self.schema)
        if titled_choices := field_schema.get("oneOf") or field_schema.get("anyOf"):
            return {choice["const"]: choice.get("title") or choice["const"] for choice in titled_choices}
        values = field_schema.get("enum", [])
        return dict(zip(values, field_schema.get("enumNames") or values, strict=False))

    @property
    def value_description(self) -> str:
        """The accepted values, as a phrase for the owner."""
        if self.choices:
            quantifier = "any" if self.schema.get("type") == "array" else "one"
            return f"{quantifier} of {', '.join(self.choices.values())}"
        bounds = [
            f"{word} {self.schema[key]}"
            for word, key in (("from", "minimum"), ("up to", "maximum"))
            if key in self.schema
        ]
        return " ".join(
            [_TYPE_DESCRIPTIONS.get(self.schema.get("type", ""), self.schema.get("format", "text")), *bounds]
        )

    def __str__(self) -> str:
        notes = [self.value_description]
        if not self.is_required:
            notes.append("optional")
        if "default" in self.schema:
            notes.append(f"by default {self.schema['default']}")
        line = f"{self.name} ({'; '.join(notes)})"
        if description := self.schema.get("description") or self.schema.get("title"):
            line += f": {description}"
        return truncate_line(line, 400)

    def parse(self, text: str) -> Any:
        """Parse `text` into a value of this field. Raise HarkenError if it is invalid."""
        try:
            if self.schema.get("type") == "array":
                return [self._parse_scalar(part.strip()) for part in text.split(",") if part.strip()]
            return self._parse_scalar(text)
        except KeyError, ValueError:
            raise HarkenError(
                f"{truncate_line(self.name, 60)} takes {truncate_line(self.value_description, 300)}."
            ) from None

    def _parse_scalar(self, text: str) -> Any:
        if self.choices:
            values_by_key = {
                normalize_key(alias): value for value, label in self.choices.items() for alias in (value, label)
            }
            return values_by_key[normalize_key(text)]
        value_type = self.schema.get("type")
        if value_type == "boolean":
            return _BOOLEANS[_normalize_answer(text)]
        if value_type not in _TYPE_DESCRIPTIONS:
            return text
        number = int(text) if value_type == "integer" else float(text)
        if not (
            math.isfinite(number) and self.schema.get("minimum", number) <= number <= self.schema.get("maximum", number)
        ):
            raise ValueError(text)
        return number


def _normalize_answer(text: str) -> str:
    return text.strip().lower().rstrip(".!")


def _list_fields(schema: dict[str, Any]) -> list[FormField]:
    required = schema.get("required") or []
    return [
        FormField(name, field_schema, name in required)
        for name, field_schema in (schema.get("properties") or {}).items()
    ]


def format_question(message: str, schema: dict[str, Any]) -> str:
    """Return the question for a form. The server's lines have a prefix, so that none can imitate Harken's."""
    fields = _list_fields(schema)
    quoted = "\n".join(f"│ {line}" for line in [*message[:4000].splitlines(), *map(str, fields[:50])])
    instruction = {0: '"yes"', 1: "the value"}.get(
        len(fields), '"name: value" for each field, separated by ; or new lines'
    )
    return f'{quoted}\n\nReply with {instruction}, or with "{DECLINE}". Your reply goes to that server.'


def parse_answer(answer: str, schema: dict[str, Any]) -> dict[str, Any] | None:
    """Return the values in `answer` by field name, with the defaults of `schema`, or None if the owner declines.

    Raise HarkenError if a value is invalid or missing.
    """
    fields = {normalize_key(field.name): field for field in _list_fields(schema)}
    normalized_answer = _normalize_answer(answer)
    # A value with no name is for the only field, or else for the only one that is required.
    default_fields = [field for field in fields.values() if field.is_required or len(fields) == 1]
    accepts_no = len(default_fields) == 1 and (
        default_fields[0].schema.get("type") == "boolean" or "no" in map(normalize_key, default_fields[0].choices)
    )
    if normalized_answer in (DECLINE, "cancel") or (normalized_answer == "no" and not accepts_no):
        return None
    if not fields:
        if not _BOOLEANS.get(normalized_answer):
            raise HarkenError('That is neither "yes" nor "no".')
        return {}
    name_pattern = "|".join(re.escape(field.name) for field in fields.values())
    unnamed_text, *pairs = re.split(rf"(?:^|[;\n])\s*({name_pattern})\s*[:=]", answer.strip(), flags=re.I)
    raw_values = {fields[normalize_key(name)].name: text for name, text in zip(pairs[::2], pairs[1::2], strict=True)}
    if unnamed_text.strip():
        if len(default_fields) != 1:
            raise HarkenError("Each value needs the name of its field before it.")
        raw_values[default_fields[0].name] = unnamed_text
    values = {field.name: field.schema["default"] for field in fields.values() if "default" in field.schema}
    values |= {
        field.name: field.parse(raw_values[field.name].strip()) for field in fields.values() if field.name in raw_values
    }
    if missing_names := [field.name for field in fields.values() if field.is_required and field.name not in values]:
        raise HarkenError(f"A value is missing for {truncate_line(', '.join(missing_names), 200)}.")
    return values
