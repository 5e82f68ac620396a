"""Validate a value against a JSON schema that may come from an untrusted source."""

import json
from contextlib import suppress
from itertools import islice
from typing import Any


def find_schema_violations(schema: dict[str, Any], arguments: object) -> list[str]:
    """Return messages for up to 5 violations of `schema` by `arguments`.

    The keyword `pattern` is ignored. Return an empty list if `schema` is invalid or contains `patternProperties`.
    """
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    # An untrusted regular expression could run indefinitely. The empty registry prevents fetching a `$ref`.
    validator_class = validators.validator_for(schema, Draft202012Validator)
    if '"patternProperties"' in json.dumps(schema):
        return []
    validator_class = validators.extend(validator_class, {"pattern": lambda *_: None})  # type: ignore[no-untyped-call]
    with suppress(Exception):  # If `schema` is invalid, only the server validates `arguments`.
        errors = islice(validator_class(schema, registry=Registry()).iter_errors(arguments), 5)
        violations = [(".".join(map(str, error.absolute_path)) or "the whole", error.validator) for error in errors]
        return [f"{location} does not meet the schema's `{keyword}`" for location, keyword in dict.fromkeys(violations)]
    return []
