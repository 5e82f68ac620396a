"""Detect and repair the format errors in a small model's reply."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

SPEAKER_PREFIX = "You: "  # The model sometimes copies this from the examples in its instructions.
REPEAT_SUFFIX_CHARACTERS = 40  # The length of the suffix whose previous occurrence gives the period.
MIN_REPEATED_CHARACTERS = 200  # After this much repeated text, in three or more periods, it does not recover.


def has_repeating_suffix(text: str) -> bool:
    """Return whether `text` ends with three or more repeats of a passage that span about MIN_REPEATED_CHARACTERS."""
    start = text.rfind(text[-REPEAT_SUFFIX_CHARACTERS:], 0, -1)
    if start < 0:
        return False
    passage = text[start + REPEAT_SUFFIX_CHARACTERS :]
    return bool(passage) and text.endswith(passage * max(3, MIN_REPEATED_CHARACTERS // len(passage)))


def normalize_response(response: ModelResponse) -> ModelResponse:
    """Return `response` without duplicate calls or text beside calls, and with a call in text form converted.

    Text beside calls consists of fragments of the examples, which the model would copy again.
    """
    if not response.tool_calls:
        return _normalize_text_response(response)
    calls = {(call.tool_name, call.args_as_json_str()): call for call in response.tool_calls}
    return replace(response, parts=[*calls.values()])


def _normalize_text_response(response: ModelResponse) -> ModelResponse:
    """Convert a call that was written without its tags or as a sentence, or else remove a leading SPEAKER_PREFIX."""
    text = response.text or ""
    if call_match := re.fullmatch(r'(?s)\s*(?:<\w+>|\[.{1,60}\]|You:)?\s*(\{"name".*\})\s*(?:</\w+>)?\s*', text):
        with suppress(ValueError, TypeError, AttributeError):
            call = json.loads(call_match[1])
            if call.keys() == {"name", "arguments"}:
                return replace(response, parts=[ToolCallPart(str(call["name"]), dict(call["arguments"]))])
    if fact_match := re.fullmatch(r"\s*Remember: (The owner.*)\s*", text):
        return replace(response, parts=[ToolCallPart("remember", {"text": fact_match[1]})])
    if text.startswith(SPEAKER_PREFIX):
        return replace(response, parts=[TextPart(text.removeprefix(SPEAKER_PREFIX))])
    return response
