import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.common.errors import HarkenError
from harken.integrations.mcp import elicitation


def build_form(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


NAME = {"type": "string"}
AGE = {"type": "integer", "minimum": 0, "maximum": 120}
PET = {"type": "string", "oneOf": [{"const": "p1", "title": "Cat"}, {"const": "p2", "title": "Dog"}]}
DAYS = {"type": "array", "items": {"enum": ["Mon", "Tue"]}, "default": ["Mon"]}


@pytest.mark.parametrize(
    ("schema", "answer", "expected"),
    [
        (build_form(name=NAME), "Dr: Who; really", {"name": "Dr: Who; really"}),
        (build_form("name", name=NAME, age=AGE), "Ada", {"name": "Ada"}),
        (build_form("name", name=NAME, age=AGE), "Age = 36\r\nNAME: Ada; or so", {"name": "Ada; or so", "age": 36}),
        (build_form(pet=PET, days=DAYS), "pet: dog", {"pet": "p2", "days": ["Mon"]}),
        (build_form(pet=PET, days=DAYS), "days: tue, mon", {"days": ["Tue", "Mon"]}),
        (build_form(sure={"type": "boolean"}), "No.", {"sure": False}),
        (build_form(name=NAME), "no", None),
        (build_form(sure={"type": "boolean"}), "Decline", None),
        (build_form(), "yes", {}),
    ],
)
def test_valid_answer_is_parsed_into_values(schema, answer, expected):
    assert elicitation.parse_answer(answer, schema) == expected


@pytest.mark.parametrize(
    ("schema", "answer", "expected_values", "corrected_answer"),
    [
        (build_form(age=AGE), "200", ["age", " 0 ", "120"], "120"),
        (build_form(pet=PET), "fish", ["pet", "Cat, Dog"], "cat"),
        (build_form("name", "age", name=NAME, age=AGE), "age: 3", ["name"], "age: 3; name: Ada"),
        (build_form(name=NAME, age=AGE), "Ada", ["field"], "name: Ada"),
        (build_form(), "perhaps", ['"yes"', '"no"'], "yes"),
    ],
)
def test_invalid_answer_raises_with_cause(schema, answer, expected_values, corrected_answer):
    with pytest.raises(HarkenError) as raised:
        elicitation.parse_answer(answer, schema)
    assert all(value in raised.value.cause for value in expected_values)
    assert elicitation.parse_answer(corrected_answer, schema) is not None


@given(st.text())
def test_every_server_line_is_prefixed(text):
    *quoted_lines, blank_line, instruction = elicitation.format_question(
        text, build_form(name={"type": "string", "description": text})
    ).splitlines()
    assert all(line.startswith("│") for line in quoted_lines) and not blank_line
    assert elicitation.DECLINE in instruction and not instruction.startswith("│")
