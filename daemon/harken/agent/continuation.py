"""Joining a reply that was cut off at the token limit with its continuation."""

from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart

from harken.agent.prompt_templates import read_prompt

MIN_OVERLAP_CHARACTERS = 8
MAX_OVERLAP_CHARACTERS = 1000


def build_continuation_messages(partial_text: str, instructions: str) -> list[ModelMessage]:
    """Return the messages that ask for the rest of `partial_text`. They are sent, but never stored."""
    request = ModelRequest([UserPromptPart(read_prompt("continue"))], instructions=instructions)
    return [ModelResponse([TextPart(partial_text)]), request]


def join_text(partial_text: str, continuation: str) -> str:
    """Return `partial_text` followed by the part of `continuation` that does not repeat it.

    The model is asked to repeat its last words, because the overlap fixes the whitespace at the boundary.
    """
    prefix = partial_text.rstrip()
    suffix = continuation.lstrip()
    if suffix.startswith(prefix.lstrip()):  # The model started again.
        return prefix + suffix.removeprefix(prefix.lstrip())
    for length in range(min(len(prefix), len(suffix), MAX_OVERLAP_CHARACTERS), MIN_OVERLAP_CHARACTERS - 1, -1):
        if prefix.endswith(suffix[:length]):
            return prefix + suffix[length:]
    return partial_text + continuation


def join_response(partial_text: str, continuation: ModelResponse) -> ModelResponse:
    """Return one response with the joined text and the tool calls of `continuation`.

    The reasoning of `continuation` is dropped, because it is signed for messages that are not stored.
    """
    text = join_text(partial_text, continuation.text or "")
    return replace(continuation, parts=[TextPart(text), *continuation.tool_calls])
