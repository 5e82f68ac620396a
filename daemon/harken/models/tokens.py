"""Token counts without a tokenizer, to prevent and to detect a server's silent truncation of a prompt."""

import json
import re
from collections.abc import Iterator, Sequence

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ThinkingPart, UserPromptPart
from pydantic_ai.tools import ToolDefinition

TEMPLATE_TOKENS_PER_MESSAGE = 8
MIN_TRUNCATED_TOKENS = 1000  # No usable context is smaller, so a lower count is a placeholder.
MIN_GROWTH_TOKENS = 200
MIN_BYTES_PER_WORD = 5
MAX_BYTES_PER_TOKEN = 8
PROMPT_SIZE_KEY = "prompt_characters"

# One match a token: a short run of letters, a digit, up to two ASCII symbols, a line break or any other character.
_TOKEN_PATTERN = re.compile(r"[A-Z]?[a-z]{1,6}|[A-Z]{1,2}|[а-яё]{1,3}|[!-/:-@\[-`{-~]{1,2}|\S|\n")


def estimate_prompt_tokens(messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]) -> int:
    """Estimate the prompt's size from its character classes, since digits and identifiers cost more than prose."""
    instructions = next((message.instructions for message in messages if isinstance(message, ModelRequest)), None)
    texts = [instructions or "", *_iterate_texts(messages)]
    for tool in tools:
        texts.append(json.dumps([tool.name, tool.description, tool.parameters_json_schema], ensure_ascii=False))
    return sum(len(_TOKEN_PATTERN.findall(text)) + TEMPLATE_TOKENS_PER_MESSAGE for text in texts)


def count_minimum_tokens(messages: Sequence[ModelMessage]) -> int:
    """Return a lower bound on the tokens in `messages`: a word takes at least one, and so do 8 non-ASCII bytes."""
    token_count = 0
    for text in _iterate_texts(messages):
        byte_count = len(text.encode(errors="replace"))
        non_ascii_byte_count = byte_count - len(text.encode("ascii", errors="ignore"))
        word_count = min(len(text.split()), byte_count // MIN_BYTES_PER_WORD)
        token_count += max(word_count, non_ascii_byte_count // MAX_BYTES_PER_TOKEN)
    return token_count


def is_prompt_truncated(messages: Sequence[ModelMessage], response: ModelResponse) -> bool:
    """Return whether the input token count of `response` is too low for the whole of `messages`."""
    input_tokens = response.usage.input_tokens
    if input_tokens <= MIN_TRUNCATED_TOKENS:
        return False
    if input_tokens < count_minimum_tokens(messages):
        return True
    # A server that cuts the prompt by tokens keeps a whole context or half of one: nearly always a power of two.
    byte_count = sum(len(text.encode(errors="replace")) for text in _iterate_texts(messages))
    is_context_size = any(abs(input_tokens - 2**exponent) <= 8 for exponent in range(10, 21))
    if is_context_size and input_tokens < byte_count // MAX_BYTES_PER_TOKEN:
        return True
    return _has_dropped_messages(messages, response)


def _has_dropped_messages(messages: Sequence[ModelMessage], response: ModelResponse) -> bool:
    """Return whether the input count grew less than the prompt did since the previous reply of the same server."""
    reply_indexes = [index for index, message in enumerate(messages) if isinstance(message, ModelResponse)]
    if not reply_indexes:
        return False
    index = reply_indexes[-1]
    previous = messages[index]
    assert isinstance(previous, ModelResponse)
    if (previous.model_name, previous.provider_url) != (response.model_name, response.provider_url):
        return False
    if (previous.metadata or {}).get(PROMPT_SIZE_KEY) != measure_prompt(messages[:index]):
        return False  # Compaction or new instructions have changed the prefix.
    has_reasoning = any(isinstance(part, ThinkingPart) for message in messages for part in message.parts)
    if has_reasoning and any(isinstance(part, UserPromptPart) for part in messages[-1].parts):
        return False  # Chat templates drop the reasoning that precedes the newest user message.
    minimum_growth = count_minimum_tokens(messages[index:]) // 2
    growth = response.usage.input_tokens - previous.usage.input_tokens
    # An unchanged count is a placeholder of a server that does not count.
    return minimum_growth >= MIN_GROWTH_TOKENS and growth != 0 and growth < minimum_growth


def measure_prompt(messages: Sequence[ModelMessage]) -> int:
    """Return the characters in `messages` and their instructions. A reply stores this under PROMPT_SIZE_KEY."""
    instructions = next((message.instructions for message in messages if isinstance(message, ModelRequest)), None)
    return len(instructions or "") + sum(map(len, _iterate_texts(messages)))


def _iterate_texts(messages: Sequence[ModelMessage]) -> Iterator[str]:
    """Yield the text of each part except reasoning and images, which a chat template may omit."""
    for message in messages:
        for part in message.parts:
            if isinstance(part, ThinkingPart):
                continue
            content = getattr(part, "content", None) or getattr(part, "args", None) or ""
            if isinstance(content, list):
                yield from (item for item in content if isinstance(item, str))
            else:
                yield str(content)
