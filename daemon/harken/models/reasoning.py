"""Reasoning that a server sends as reply text, which must not reach the owner.

Some chat templates put the opening tag in the prompt, so only the closing tag shows where the answer starts.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from pydantic_ai.messages import ModelResponse, TextPart

MAX_TAG_COUNT = 20

_OPENING_TAGS = ("<think>", "<thinking>", "<seed:think>", "[THINK]", "◁think▷")
_CLOSING_TAGS = ("</think>", "</thinking>", "</seed:think>", "[/THINK]", "◁/think▷")
_OPENING_TAG = re.compile("|".join(map(re.escape, _OPENING_TAGS)))
_CLOSING_TAG = re.compile("|".join(map(re.escape, _CLOSING_TAGS)))
_MAX_TAG_LENGTH = max(map(len, _CLOSING_TAGS))


def find_reasoning_end(text: str) -> int | None:
    """Return the index after the tag that closes the reasoning at the start of `text`, or None if there is none.

    A tag that the answer only mentions, in code, in quotes or as a word of a sentence, closes nothing.
    """
    has_opening_tag = bool(_OPENING_TAG.match(text.lstrip()))
    for tag in islice(_CLOSING_TAG.finditer(text), MAX_TAG_COUNT):
        if has_opening_tag or not _is_mention(text[: tag.start()], text[tag.end() :]):
            return tag.end()
    return None


def _is_mention(prefix: str, suffix: str) -> bool:
    """Return whether a closing tag between `prefix` and `suffix` is part of the answer's own text."""
    line = prefix.rpartition("\n")[2]
    next_character = suffix[:1]
    is_in_fence = prefix.count("```") % 2 == 1 and suffix.count("```") % 2 == 1
    is_in_code = is_in_fence or line.replace("```", "").count("`") % 2 == 1
    is_in_json = prefix.lstrip().startswith('{"') and bool(line)
    is_quoted = line.endswith(tuple("\"'“‘")) and next_character in tuple("\"'”’")
    is_in_sentence = bool(re.search(r"[^.!?。\s] +$|\($", line[-20:])) and next_character != "\n"
    return is_in_code or is_in_json or is_quoted or is_in_sentence or bool(_OPENING_TAG.search(prefix))


def remove_reasoning(response: ModelResponse, *, expects_reasoning: bool) -> ModelResponse:
    """Return `response` without the reasoning at the start of its text, or `response` itself if there is none.

    With `expects_reasoning`, a text that reached the token limit before any closing tag is all reasoning.
    """
    text = response.text or ""
    end = find_reasoning_end(text)
    if end is None:
        is_cut_off = expects_reasoning and response.finish_reason == "length"
        if not (text and (is_cut_off or _OPENING_TAG.match(text.lstrip()))):
            return response
        end = len(text)
    answer = text[end:].lstrip()
    other_parts = [part for part in response.parts if not isinstance(part, TextPart)]
    return replace(response, parts=[TextPart(answer), *other_parts] if answer else other_parts)


class ReasoningFilter:
    """Pass streamed text to `on_text`, except reasoning that is announced by a tag or by `expects_reasoning`."""

    def __init__(self, on_text: Callable[[str], None], *, expects_reasoning: bool) -> None:
        self._on_text = on_text
        self._expects_reasoning = expects_reasoning
        self._buffer = ""
        self._is_streaming = False
        self._has_output = False

    def add_text(self, chunk: str) -> None:
        """Process the next `chunk` of the stream. Text is buffered for as long as it may be reasoning."""
        if self._is_streaming:
            self._emit_text(chunk)
            return
        self._buffer += chunk
        prefix = self._buffer[:200].lstrip()
        could_be_reasoning = any(tag.startswith(prefix) or prefix.startswith(tag) for tag in _OPENING_TAGS)
        if not (self._expects_reasoning or could_be_reasoning):
            self._start_streaming(0)
        elif _CLOSING_TAG.search(self._buffer[-len(chunk) - _MAX_TAG_LENGTH - 1 :]):
            end = find_reasoning_end(self._buffer)
            if end is not None:
                self._start_streaming(end)

    def _start_streaming(self, index: int) -> None:
        self._is_streaming = True
        self._has_output = index == 0
        self._emit_text(self._buffer[index:])

    def _emit_text(self, text: str) -> None:
        text = text if self._has_output else text.lstrip()
        if text:
            self._has_output = True
            self._on_text(text)
