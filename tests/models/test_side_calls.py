"""Side calls on models and servers without native JSON schemas."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart

from harken.common.home import Home
from harken.config import ModelSettings
from harken.doctor import connection_checks
from harken.doctor.check_result import run_check
from harken.models import structured
from harken.models.errors import InvalidReplyError
from harken.models.model import Model
from harken.models.providers import create_backend
from harken.models.reasoning import remove_reasoning
from tests.support.model import ErrorResponse, call

pytestmark = pytest.mark.e2e

ANSWER = '{"carrier": "DHL", "days": 3}'


class Parcel(BaseModel):
    carrier: str
    days: int


def get_mode(request):
    if "response_format" in request.json:
        return "native"
    return "tool" if request.tools else "prompted"


def create_client(server, name="scripted"):
    return Model(ModelSettings(name=name, base_url=server.url), create_backend(name, server.url, None))


def parse_text(text):
    return structured.parse_answer(
        remove_reasoning(ModelResponse([TextPart(text)]), expects_reasoning=False), Parcel, "scripted"
    )


@pytest.mark.parametrize(
    "name", ["deepseek:deepseek-chat", "openrouter:qwen/qwen3-32b", "ollama:gpt-oss:120b-cloud", "ollama:glm-4.6:cloud"]
)
def test_model_without_native_schemas_starts_with_a_tool_call(name):
    assert structured.list_output_modes(create_backend(name, None, "key")) == ["tool", "prompted"]


@pytest.mark.parametrize(
    ("replies", "expected_modes"),
    [
        ({"native": ANSWER}, ["native"]),
        (
            {"native": ErrorResponse(400, "unknown field"), "tool": call("answer", carrier="DHL", days=3)},
            ["native", "tool"],
        ),
        ({"native": '{"courier": "DHL"}', "tool": ANSWER}, ["native", "tool"]),
        (
            {"native": "DHL, I think.", "tool": ErrorResponse(500, "tools param requires --jinja flag")},
            ["native", "tool", "prompted"],
        ),
    ],
)
async def test_next_output_mode_is_tried_and_remembered(model, replies, expected_modes):
    model.script = lambda request: replies.get(get_mode(request), f"Here it is:\n```json\n{ANSWER}\n```")
    client = create_client(model)
    usage_records = []
    for _ in range(2):
        assert await client.request_structured_answer("Who delivers?", Parcel, usage_records.append) == Parcel(
            carrier="DHL", days=3
        )
    assert [get_mode(request) for request in model.requests] == [*expected_modes, expected_modes[-1]]
    assert all(request.has_answer_field("carrier") for request in model.requests)
    assert len(usage_records) == len(model.requests)


@pytest.mark.parametrize(("reply", "request_count"), [("No idea.", 3), ('{"carrier": "DHL", "days": "few"}', 1)])
async def test_retries_of_invalid_answers_are_bounded(model, reply, request_count):
    model.script = lambda request: reply
    with pytest.raises(InvalidReplyError, match="scripted"):
        await create_client(model).request_structured_answer("Who delivers?", Parcel, lambda _: None)
    assert len(model.requests) == request_count


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="<")),
    st.integers(0, 10**6),
    st.sampled_from(
        ["%s", "```json\n%s\n```", "Sure {as asked}: %s Bye.", 'Is it {"carrier": "", "days": -1}?</think>%s']
    ),
)
def test_answer_is_found_in_surrounding_text(carrier, days, template):
    parcel = Parcel(carrier=carrier, days=days)
    assert parse_text(template % parcel.model_dump_json()) == parcel


@pytest.mark.parametrize("text", ["", ANSWER[:-1], f'The mail says {{"carrier": "UPS", "days": 1}}, so {ANSWER}'])
def test_missing_partial_or_ambiguous_answer_is_rejected(text):
    with pytest.raises(structured.SchemaIgnoredError):
        parse_text(text)


@pytest.mark.parametrize(
    ("tool_reply", "review_reply", "expected_state", "expected_text"),
    [
        (call("get_time", city="Lisbon"), "All is well.", "failed", "JSON"),
        (ErrorResponse(400, "gemma:2b does not support tools"), None, "failed", "does not support tools"),
        ("It is noon.", json.dumps({"missing": "", "finished": True}), "warning", "tool"),
    ],
)
async def test_doctor_probes_tools_and_side_calls(
    model, tmp_path, monkeypatch, tool_reply, review_reply, expected_state, expected_text
):
    monkeypatch.setenv("HARKEN_SECRET_MODEL", "key")
    model.script = lambda request: tool_reply
    model.review = lambda request: review_reply
    finding = await run_check(
        "model", connection_checks.check_model(Home(tmp_path), ModelSettings(name="m", base_url=model.url))
    )
    assert finding.state == expected_state
    assert expected_text in finding.detail
