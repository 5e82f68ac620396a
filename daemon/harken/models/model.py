"""Requests to a model. Each is counted, and only a complete reply to the complete prompt is returned."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol

from pydantic import BaseModel
from pydantic_ai import direct, exceptions, models
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
)
from pydantic_ai.settings import ModelSettings as BackendSettings
from pydantic_ai.tools import ToolDefinition

from harken.common.run_events import TokenUsage
from harken.config import ModelSettings
from harken.models import ollama, structured, tokens
from harken.models.completion import check_completion
from harken.models.errors import (
    ContextOverflowError,
    IncompleteReplyError,
    InvalidReplyError,
    ModelUnavailableError,
    RequestRejectedError,
    map_error,
)
from harken.models.providers import get_request_settings
from harken.models.reasoning import ReasoningFilter, remove_reasoning
from harken.models.usage import compute_usage, estimate_failed_usage

__all__ = ["InvalidReplyError", "Model", "ModelUnavailableError", "UsageLedger"]

MAX_DEFAULT_WINDOW_TOKENS = 200_000  # Unless `window` is set. Larger requests are slow and expensive.
MIN_REPLY_TOKENS = 256

_CACHE_SETTINGS: BackendSettings = {"cache": True}  # The library adds markers only where a provider needs them.


class UsageLedger(Protocol):
    """Accounting for requests that no run of the owner's store accounts for."""

    async def check_budget(self, settings: ModelSettings) -> None:
        """Raise HarkenError if the budget forbids a request to the model of `settings`."""

    async def record_usage(self, usage: TokenUsage, /) -> None:
        """Store the `usage` of one request."""


@dataclass
class _Request:
    """The state of one request. `stream` and `response` are set as the reply arrives."""

    stream: models.StreamedResponse | None = None
    response: ModelResponse | None = None


@dataclass
class Model:
    """A client for one configured model, which sends its requests through the pydantic-ai `backend`."""

    settings: ModelSettings
    backend: models.Model
    probe: ollama.OllamaProbe | None = field(default=None, kw_only=True)  # Set if the server may be Ollama.
    ledger: UsageLedger | None = field(default=None, kw_only=True)
    context_length: int | None = field(default=None, init=False)  # As last reported by Ollama.
    has_inline_reasoning: bool = field(default=False, init=False)  # As observed in the last reply with text.
    _output_mode: structured.OutputMode | None = field(default=None, init=False)  # Of the last valid side call.

    async def stream_response(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition],
        on_text: Callable[[str], None],
        on_usage: Callable[[TokenUsage], None] = lambda _: None,
    ) -> ModelResponse:
        """Stream the text of a reply to `on_text`, pass its usage to `on_usage`, and return the complete response.

        Raise InvalidReplyError or ModelUnavailableError if there is no complete reply. The streamed text can differ
        from the returned text, if the model sends reasoning as text.
        """
        parameters = models.ModelRequestParameters(function_tools=list(tools))
        request_settings = get_request_settings(self.backend, self.settings.base_url) | _CACHE_SETTINGS
        loop = asyncio.get_running_loop()
        messages = [self._remove_foreign_reasoning(message) for message in messages]
        text_filter = ReasoningFilter(on_text, expects_reasoning=self.has_inline_reasoning)
        async with (
            self._track_request(messages, tools, on_usage) as request,
            asyncio.timeout(self.timeout) as idle_timeout,
            direct.model_request_stream(
                self.backend, messages, model_settings=request_settings, model_request_parameters=parameters
            ) as stream,
        ):
            request.stream = stream
            async for event in stream:
                idle_timeout.reschedule(loop.time() + self.timeout)
                if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    text_filter.add_text(event.part.content)
                elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    text_filter.add_text(event.delta.content_delta)
            request.response = stream.get()
        response = request.response
        if self.probe:
            response.metadata = {**(response.metadata or {}), tokens.PROMPT_SIZE_KEY: tokens.measure_prompt(messages)}
        return response

    def _remove_foreign_reasoning(self, message: ModelMessage) -> ModelMessage:
        """Return `message` without reasoning that came from another server, which the library would reword."""
        if message.kind == "request" or not any(isinstance(part, ThinkingPart) for part in message.parts):
            return message
        if (message.provider_name, message.provider_url) == (self.backend.system, self.backend.base_url):
            return message
        return replace(message, parts=[part for part in message.parts if not isinstance(part, ThinkingPart)])

    async def prepare_conversation(self, instructions: str, tools: Sequence[ToolDefinition]) -> None:
        """Hint that requests with these `instructions` and `tools` will follow. By default this does nothing."""

    def is_prepared(self, instructions: str, tools: Sequence[ToolDefinition]) -> bool:
        """Return False if the next request with `instructions` and `tools` will take far longer than later ones."""
        return True

    async def prepare_question(self, prefix: str) -> None:
        """Hint that side calls that start with `prefix` will follow. By default this does nothing.

        `prefix` may be cached on disk, so it must hold no text from a conversation or a result.
        """

    async def request_structured_answer[Answer: BaseModel](
        self, question: str, output_type: type[Answer], on_usage: Callable[[TokenUsage], None]
    ) -> Answer:
        """Make a side call: ask `question`, pass each request's usage to `on_usage`, and return an `output_type`.

        If the server rejects or ignores one output mode, the next is tried. The mode that works is used first from then
        on. Raise InvalidReplyError or ModelUnavailableError if there is no valid answer.
        """
        await self.refresh_context_length()
        modes = structured.list_output_modes(self.backend)
        if self.settings.is_embedded:  # llama.cpp enforces the schema with a grammar, so no other mode can do better.
            modes = modes[:1]
        modes.sort(key=lambda mode: mode != self._output_mode)
        for mode in modes:
            try:
                answer = await self._request_answer(question, output_type, mode, on_usage)
            except RequestRejectedError, structured.SchemaIgnoredError:
                if mode == modes[-1]:
                    raise
            else:
                self._output_mode = mode
                break
        return answer

    async def _request_answer[Answer: BaseModel](
        self,
        question: str,
        output_type: type[Answer],
        mode: structured.OutputMode,
        on_usage: Callable[[TokenUsage], None],
    ) -> Answer:
        """Send one side call in `mode`. A reply that is cut off is requested once more."""
        messages, parameters = structured.build_request(question, output_type.model_json_schema(), mode)

        async def send_request() -> ModelResponse:
            async with (
                self._track_request(messages, parameters.output_tools, on_usage) as request,
                asyncio.timeout(self.timeout),
            ):
                request.response = await direct.model_request(
                    self.backend,
                    messages,
                    model_settings=get_request_settings(self.backend, self.settings.base_url),
                    model_request_parameters=parameters,
                )
            return request.response

        try:
            response = await send_request()
        except IncompleteReplyError:
            if self.settings.is_embedded:  # At its low temperature a retry takes minutes and ends the same way.
                raise
            response = await send_request()
        return structured.parse_answer(response, output_type, self.settings.name or "")

    @asynccontextmanager
    async def _track_request(
        self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition], on_usage: Callable[[TokenUsage], None]
    ) -> AsyncIterator[_Request]:
        """Wrap one request: pass its usage to `on_usage` however it ends, map its errors and validate its reply."""
        name = self.settings.name or ""
        self._check_prompt_size(messages, tools)
        if self.ledger:
            await self.ledger.check_budget(self.settings)
        request = _Request()
        try:
            yield request
        except BaseException as error:
            partial_response = request.stream.get() if request.stream else None
            usage = estimate_failed_usage(self.settings, self.backend, messages, tools, partial_response, error)
            await self._record_usage(usage, on_usage)
            if not isinstance(error, Exception) or isinstance(error, InvalidReplyError):
                raise  # The request was cancelled, or `on_text` rejected the reply.
            is_timeout = isinstance(error, exceptions.ModelTimeoutError)
            if partial_response and isinstance(error, exceptions.ModelConnectionError) and not is_timeout:
                cause = f"The reply of the model {name} was cut off: the stream ended with no finish reason."
                raise IncompleteReplyError(cause, partial_response) from error
            raise map_error(error, name, self.timeout) from error
        assert request.response
        await self._record_usage(compute_usage(self.settings, messages, request.response, tools), on_usage)
        request.response = self._remove_reasoning(request.response, is_side_call=request.stream is None)
        await self._check_prompt_complete(messages, tools, request.response)
        check_completion(request.response, name)

    def _remove_reasoning(self, response: ModelResponse, *, is_side_call: bool) -> ModelResponse:
        """Return `response` without reasoning in its text, and update `has_inline_reasoning`."""
        answer = response
        if not response.thinking:  # Otherwise the server has separated it.
            answer = remove_reasoning(response, expects_reasoning=self.has_inline_reasoning)
        if response.text and not is_side_call:
            self.has_inline_reasoning = answer is not response
        return answer

    async def _record_usage(self, usage: TokenUsage, on_usage: Callable[[TokenUsage], None]) -> None:
        on_usage(usage)
        if self.ledger:
            await asyncio.shield(self.ledger.record_usage(usage))

    async def refresh_context_length(self) -> None:
        """Update `context_length` if the server is Ollama, which has to load the model to report it."""
        if self.probe:
            self.context_length = await self.probe.fetch_context_length(self.timeout) or self.context_length

    def _check_prompt_size(self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]) -> None:
        """Raise ContextOverflowError for a prompt that Ollama would truncate without an error."""
        if self.context_length is None:
            return
        prompt_tokens = tokens.estimate_prompt_tokens(messages, tools)
        if prompt_tokens + MIN_REPLY_TOKENS > self.context_length:
            cause = (
                f"The request of about {prompt_tokens:,} tokens and its reply do not fit the context of "
                f"{self.context_length:,} tokens that Ollama gives {self.settings.name}."
            )
            raise ContextOverflowError(cause, [self.context_length], ollama.CONTEXT_REMEDIATION)

    async def _check_prompt_complete(
        self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition], response: ModelResponse
    ) -> None:
        """Raise ContextOverflowError if the server wrote `response` without the whole prompt in its context."""
        if self.probe is None:
            return
        # Ollama may have been restarted, or may have reloaded the model with another context size.
        previous_length = self.context_length
        self.context_length = await self.probe.fetch_context_length() or previous_length
        if self.context_length != previous_length:
            self._check_prompt_size(messages, tools)
        usage = response.usage
        is_truncated = tokens.is_prompt_truncated(messages, response)
        cause = f"The model {self.settings.name} read only {usage.input_tokens:,} tokens of the request."
        if self.context_length is None:
            if is_truncated:
                next_power_of_two = 1 << (usage.input_tokens - 1).bit_length()
                raise ContextOverflowError(cause, [next_power_of_two])
        elif is_truncated:
            raise ContextOverflowError(cause, [self.context_length], ollama.CONTEXT_REMEDIATION)
        elif usage.total_tokens > self.context_length and response.finish_reason != "length":
            # Ollama discards the start of the prompt to fit a long reply.
            cause = f"The reply of {self.settings.name} overflowed its context of {self.context_length:,} tokens."
            raise IncompleteReplyError(f"{cause} {ollama.CONTEXT_REMEDIATION}", response, reached_token_limit=True)

    @property
    def window(self) -> int:
        """The window in tokens: the configured one, or else the model's default. It never exceeds Ollama's context."""
        if self.context_length:
            return min(self.settings.window or MAX_DEFAULT_WINDOW_TOKENS, self.context_length)
        published_window = None if self.settings.base_url or self.settings.is_embedded else self.backend.context_window
        return self.settings.window or min(published_window or self.settings.window_tokens, MAX_DEFAULT_WINDOW_TOKENS)

    @property
    def timeout(self) -> float:
        """The seconds that a side call may take, and that a stream may go without an event."""
        return self.settings.timeout

    async def close(self) -> None:
        """Release the model's resources. By default there are none."""
