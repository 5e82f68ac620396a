"""Snapshots of the operation definitions and of the keys that users write in files."""

import json

import pytest

from harken.config import Config
from harken.evals.case import Case
from harken.registry.operations import load_operations
from harken.skills.parser import _Settings
from tests.public.snapshot import assert_snapshot


def list_key_paths(schema, definitions, path="", ancestors=()):
    """Yield the dotted path of each key in a JSON schema. `*` is a user-chosen key, and `[]` a list element."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name not in ancestors:
            yield from list_key_paths(definitions[name], definitions, path, (*ancestors, name))
        return
    children = [(f"{path}.{key}", child) for key, child in schema.get("properties", {}).items()]
    yield from (child_path.removeprefix(".") for child_path, _ in children)
    children += [(path, child) for keyword in ("anyOf", "oneOf", "allOf") for child in schema.get(keyword, [])]
    children += [(f"{path}.*", child) for child in schema.get("patternProperties", {}).values()]
    children += [(f"{path}.*", schema.get("additionalProperties")), (f"{path}[]", schema.get("items"))]
    for child_path, child in children:
        yield from list_key_paths(child, definitions, child_path, ancestors)


def test_operation_definitions_match_snapshot():
    lines = []
    for name, operation in sorted(load_operations().items()):
        lines.append(f"{name}.name: {operation.name}")
        lines.append(f"{name}.capability: {operation.capability}")
        lines.append(f"{name}.everyday: {operation.is_native_tool}")
        lines.append(f"{name}.description: {operation.description}")
        lines.append(f"{name}.schema: {json.dumps(operation.schema)}")
    assert_snapshot("operations", lines)


def test_operation_order_matches_snapshot():
    assert_snapshot("operation_order", list(load_operations()))


@pytest.mark.parametrize(
    ("snapshot_name", "model_class"), [("config_keys", Config), ("skill_keys", _Settings), ("case_keys", Case)]
)
def test_file_keys_match_snapshot(snapshot_name, model_class):
    schema = model_class.model_json_schema(by_alias=True)
    assert_snapshot(snapshot_name, sorted(set(list_key_paths(schema, schema.get("$defs", {})))))
