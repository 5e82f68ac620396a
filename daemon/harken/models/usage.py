"""Compute the token counts and the cost of a model request."""

import json
from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai import exceptions, models
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from harken.common.run_events import TokenUsage
from harken.config import ModelSettings

CHARACTERS_PER_TOKEN = 3

_unpriced_models: set[object] = set()  # Cached because a failed lookup scans the whole price list.


def compute_usage(
    settings: ModelSettings,
    messages: Sequence[ModelMessage],
    response: ModelResponse,
    tools: Sequence[ToolDefinition] = (),
) -> TokenUsage:
    """Return the tokens and the cost of the request that produced `response`. `dollars` is None if it is unknown.

    Counts that the server omits are estimated from `messages`, `tools` and `response`, so that budgets still apply.
    """
    usage = response.usage
    if not (usage.input_tokens and usage.output_tokens):
        usage = RequestUsage(
            input_tokens=usage.input_tokens or _estimate_input_tokens(messages, tools),
            output_tokens=usage.output_tokens or _estimate_message_tokens([response]),
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
    dollars = None
    model_key = (response.model_name, response.provider_url)
    if settings.is_embedded:
        dollars = 0.0
    elif response.usage.cost is not None:
        dollars = float(response.usage.cost)
    elif model_key not in _unpriced_models:
        try:
            dollars = float(replace(response, usage=usage).cost().total_price)
        except LookupError:
            _unpriced_models.add(model_key)
        except ValueError:  # The token counts are inconsistent.
            pass
    return TokenUsage(
        settings.name or "",
        not settings.is_embedded,
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        dollars,
    )


def estimate_failed_usage(
    settings: ModelSettings,
    backend: models.Model,
    messages: Sequence[ModelMessage],
    tools: Sequence[ToolDefinition],
    partial_response: ModelResponse | None,
    error: BaseException,
) -> TokenUsage:
    """Return the usage of a request that ended with `error`, after `partial_response` was received.

    A request that the server rejected or never received has no tokens, so that an outage cannot use up the budget.
    """
    if not (partial_response and partial_response.parts) and _is_unbilled(error):
        return TokenUsage(settings.name or "", not settings.is_embedded, 0, 0, 0, None)
    response = partial_response or ModelResponse(
        [], model_name=backend.model_name, provider_name=backend.system, provider_url=backend.base_url
    )
    # Anthropic reports a provisional output count at the start of a stream, and the real one only at its end.
    usage = RequestUsage(
        input_tokens=response.usage.input_tokens,
        output_tokens=max(response.usage.output_tokens, _estimate_message_tokens([response])),
        cache_read_tokens=response.usage.cache_read_tokens,
        cache_write_tokens=response.usage.cache_write_tokens,
    )
    return compute_usage(settings, messages, replace(response, usage=usage), tools)


def _is_unbilled(error: BaseException) -> bool:
    if isinstance(error, exceptions.ModelHTTPError | exceptions.UserError):
        return True
    if isinstance(error, exceptions.ModelConnectionError):
        # A connection that closes with no response is an outage. After a read timeout the server may still be working.
        return not (isinstance(error, exceptions.ModelTimeoutError) and error.phase == "read")
    return isinstance(error, exceptions.ModelAPIError)


def _estimate_input_tokens(messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]) -> int:
    instructions = next((message.instructions for message in messages if isinstance(message, ModelRequest)), None)
    definitions = "".join(json.dumps([tool.name, tool.description, tool.parameters_json_schema]) for tool in tools)
    return _estimate_message_tokens(messages) + (len(instructions or "") + len(definitions)) // CHARACTERS_PER_TOKEN


def _estimate_message_tokens(messages: Sequence[ModelMessage]) -> int:
    parts = [part for message in messages for part in message.parts]
    contents = [getattr(part, "content", None) or getattr(part, "args", "") for part in parts]
    return sum(len(str(content)) for content in contents) // CHARACTERS_PER_TOKEN
