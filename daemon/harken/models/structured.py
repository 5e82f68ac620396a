"""The three ways to request an answer that follows a JSON schema, and the parser for the reply."""

import json
import re
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from pydantic_ai import models
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from harken.models.errors import InvalidReplyError

OutputMode = Literal["native", "tool", "prompted"]

MAX_JSON_CANDIDATES = 200
_SCHEMA_INSTRUCTION = "Reply with one JSON object that follows this JSON schema, and with nothing else:"


class SchemaIgnoredError(InvalidReplyError):
    """The reply holds no JSON object with the schema's required properties."""


def list_output_modes(backend: models.Model) -> list[OutputMode]:
    """Return the modes that the profile of `backend` supports, most reliable first."""
    modes: list[OutputMode] = []
    # Ollama's cloud accepts a schema without enforcing it. The library knows only the `-cloud` suffix.
    if backend.profile.get("supports_json_schema_output", False) and not backend.model_name.endswith(":cloud"):
        modes.append("native")
    if backend.profile.get("supports_tools", True):
        modes.append("tool")
    return [*modes, "prompted"]


def build_request(
    question: str, schema: dict[str, Any], mode: OutputMode
) -> tuple[list[ModelMessage], models.ModelRequestParameters]:
    """Return the messages and the parameters that ask `question` with `schema` in `mode`."""
    if mode == "native":
        output_object = OutputObjectDefinition(schema, name="answer")
        parameters = models.ModelRequestParameters(output_mode="native", output_object=output_object)
    elif mode == "tool":
        tool = ToolDefinition(
            name="answer", description="Give your answer.", parameters_json_schema=schema, kind="output", strict=False
        )
        parameters = models.ModelRequestParameters(output_mode="tool", output_tools=[tool], allow_text_output=False)
    else:
        # The library's own prompted mode sends `response_format`, which the server may have just rejected.
        question = f"{question}\n\n{_SCHEMA_INSTRUCTION}\n{json.dumps(schema, ensure_ascii=False)}"
        parameters = models.ModelRequestParameters()
    return [ModelRequest([UserPromptPart(question)])], parameters


def parse_answer[Answer: BaseModel](response: ModelResponse, output_type: type[Answer], model_name: str) -> Answer:
    """Return the one instance of `output_type` in the tool calls or the text of `response`.

    Raise SchemaIgnoredError if there is none or they differ, and InvalidReplyError if its values are invalid.
    """
    texts = [call.args_as_json_str() for call in response.tool_calls] or [response.text or ""]
    required_keys = {name for name, field in output_type.model_fields.items() if field.is_required()}
    candidates = [value for text in texts for value in find_json_objects(text) if required_keys <= value.keys()]
    cause = f"The model {model_name} sent a reply that cannot be used"
    if not candidates or any(candidate != candidates[0] for candidate in candidates):
        raise SchemaIgnoredError(f"{cause}: it is not one JSON object of the requested schema.", is_transient=True)
    try:
        return output_type.model_validate_json(json.dumps(candidates[0]))
    except ValidationError as error:
        raise InvalidReplyError(f"{cause}: {error.errors()[0]['msg']}.", is_transient=True) from error


def find_json_objects(text: str) -> list[dict[str, Any]]:
    """Return the outermost JSON objects in `text`, which may surround them with prose or a code fence."""
    decoder = json.JSONDecoder(strict=False)  # Unconstrained models write literal newlines in strings.
    objects = []
    end = 0
    position_matches = (match for match in re.finditer(r'\{\s*["}]', text) if match.start() >= end)
    for match in islice(position_matches, MAX_JSON_CANDIDATES):
        try:
            value, end = decoder.raw_decode(text, match.start())
        except ValueError, RecursionError:
            continue
        objects.append(value)
    return objects
