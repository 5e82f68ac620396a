"""One step of the model: make the request fit, send it, and recover from an overflow or an incomplete reply."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.tools import ToolDefinition

from harken.agent import continuation
from harken.agent.compaction import compact_transcript, compute_capacity
from harken.agent.limits import check_daily_budget
from harken.agent.messages import count_bytes
from harken.agent.prompt_templates import read_prompt
from harken.agent.transcript import Transcript
from harken.common.run_events import EventCallback, ResponseDelayed, TextDelta, TextRetracted
from harken.models import ollama
from harken.models.errors import (
    MIN_WINDOW_TOKENS,
    ContextOverflowError,
    IncompleteReplyError,
    InvalidReplyError,
    StaleReasoningError,
)
from harken.models.model import MIN_REPLY_TOKENS, Model
from harken.models.usage import CHARACTERS_PER_TOKEN
from harken.operations.operation import Context
from harken.store import context_windows, inline_reasoning, notices
from harken.store.step_types import IncompleteReplyStep, PromptStep, ResponseStep

MAX_OVERFLOWS = 4
SHRINK_RATIO = 2 / 3


async def request_response(
    context: Context,
    transcript: Transcript,
    model: Model,
    tools: Sequence[ToolDefinition],
    emit: EventCallback,
) -> ModelResponse:
    """Compact `transcript` if necessary, stream a reply to `emit`, and return the complete response.

    A reply that is cut off is continued or requested again. Any error retracts the streamed text. A transient
    InvalidReplyError means that the run should be requeued, for example after a smaller window has been stored.
    """
    step = _ModelStep(context, transcript, model, tools, emit)
    try:
        return await step.get_response()
    except BaseException:
        step.retract_text()
        raise


class _ModelStep:
    """Nothing of an incomplete reply is stored, so a run that is killed here only repeats its request."""

    def __init__(
        self,
        context: Context,
        transcript: Transcript,
        model: Model,
        tools: Sequence[ToolDefinition],
        emit: EventCallback,
    ) -> None:
        self._context = context
        self._transcript = transcript
        self._model = model
        self._tools = tools
        self._emit = emit
        tool_bytes = sum(count_bytes((tool.name, tool.description, tool.parameters_json_schema)) for tool in tools)
        self._fixed_bytes = count_bytes(transcript.instructions) + tool_bytes
        self._capacity_bytes = compute_capacity(context, self._fixed_bytes)
        self._window = context.config.model.window_tokens
        self._partial_text = ""  # The text of the reply that is being continued.
        self._emitted_text = ""
        self._is_reasoning_new = False  # The last reply was the first to show that reasoning arrives as text.
        self._incomplete_count = 0
        self._overflow_count = 0

    async def get_response(self) -> ModelResponse:
        """Send requests until a reply is complete, and return it with the time of the first request in its metadata."""
        await self._report_small_context()
        await compact_transcript(self._context, self._transcript, self._model, self._capacity_bytes)
        requested_at = time.time()
        if not self._model.is_prepared(self._transcript.instructions, self._tools):
            text = "The model is reading its instructions. That can take a few minutes, this one time."
            self._emit(ResponseDelayed(self._context.journal.run.id, text))
        while True:
            try:
                response = await self._send_request()
            except IncompleteReplyError as error:
                await self._recover_incomplete_reply(error)
            except ContextOverflowError as error:
                await self._recover_overflow(error)
            except StaleReasoningError as error:
                await self._drop_reasoning(error)
                raise
            else:
                return replace(response, metadata={**(response.metadata or {}), "asked": requested_at})
            await check_daily_budget(self._context)

    async def _send_request(self) -> ModelResponse:
        messages = self._transcript.build_messages()
        if not self._partial_text:
            response = await self._request_response(messages, self._emit_text)
            if self._model.has_inline_reasoning and self._emitted_text.strip() != (response.text or "").strip():
                self.retract_text()
            if not self._emitted_text:
                self._emit_remainder(response.text or "")
            return response
        messages += continuation.build_continuation_messages(self._partial_text, self._transcript.instructions)
        # A continuation is not streamed, because its first words repeat text that is already shown.
        response = await self._request_response(messages, lambda _: None)
        if self._is_reasoning_new:
            raise IncompleteReplyError(f"The model {self._model.settings.name} was cut off in its reasoning.", response)
        if not (response.tool_calls or (response.text or "").strip()):
            raise IncompleteReplyError(f"The model {self._model.settings.name} did not continue its reply.", response)
        response = continuation.join_response(self._partial_text, response)
        self._emit_remainder(response.text or "")
        return response

    async def _request_response(self, messages: list[ModelMessage], on_text: Callable[[str], None]) -> ModelResponse:
        """Send one request, and store whether the model sends its reasoning as text."""
        journal = self._context.journal
        model = self._model
        had_inline_reasoning = await inline_reasoning.is_recorded(journal.db, model.settings)
        model.has_inline_reasoning = had_inline_reasoning
        response = await model.stream_response(messages, self._tools, on_text, self._context.usage.record)
        self._is_reasoning_new = model.has_inline_reasoning and not had_inline_reasoning
        if model.has_inline_reasoning != had_inline_reasoning:
            async with journal.write() as tx:
                await inline_reasoning.record_observation(tx, model.settings, model.has_inline_reasoning)
        return response

    def _emit_text(self, text: str) -> None:
        self._emitted_text += text
        self._emit(TextDelta(self._context.journal.run.id, text))

    def _emit_remainder(self, full_text: str) -> None:
        remainder = full_text[len(self._emitted_text) :]
        if remainder:
            self._emit_text(remainder)

    def retract_text(self) -> None:
        """Discard the partial reply, and tell the clients that show it."""
        if self._emitted_text.strip():
            self._emit(TextRetracted(self._context.journal.run.id))
        self._emitted_text = ""
        self._partial_text = ""

    async def _recover_incomplete_reply(self, error: IncompleteReplyError) -> None:
        """Prepare to continue or to repeat the reply in `error`. Raise InvalidReplyError after too many."""
        self._incomplete_count += 1
        profile = self._context.profile
        if self._incomplete_count >= profile.max_incomplete_replies:
            cause = f"{error.cause} {self._incomplete_count} requests gave no complete reply."
            if error.reached_token_limit:
                raise InvalidReplyError(cause, "Ask for less at a time, or raise the server's output limit.") from error
            raise InvalidReplyError(cause, "Check the model's server and the network.") from error
        response = error.response
        has_only_text = bool((response.text or "").strip()) and not response.tool_calls
        is_window_full = response.usage.total_tokens + MIN_REPLY_TOKENS > self._window
        can_continue = error.reached_token_limit and has_only_text and not is_window_full and profile.can_continue_reply
        await self._context.journal.append_step(IncompleteReplyStep(is_continued=can_continue, reason=error.cause))
        if can_continue:
            self._partial_text = continuation.join_text(self._partial_text, response.text or "")
            self._emit_remainder(self._partial_text)
            return
        self.retract_text()
        if error.reached_token_limit:
            await self._request_shorter_reply()
            if is_window_full:
                await self._shrink_transcript()

    async def _request_shorter_reply(self) -> None:
        last_step = self._transcript.visible_exchanges[-1].step
        if not (isinstance(last_step, PromptStep) and last_step.is_output_limit_warning):
            await self._transcript.add_prompt(
                PromptStep(text=read_prompt("output-limit"), is_output_limit_warning=True)
            )

    async def _recover_overflow(self, error: ContextOverflowError) -> None:
        """Shorten the next request, or raise. A transient error requeues the run with a smaller window."""
        was_continuation = bool(self._partial_text)
        self.retract_text()
        if was_continuation:
            await self._request_shorter_reply()
            return
        context_length = self._model.context_length
        if context_length and context_length < self._window:
            raise error
        smaller_limits = [limit for limit in error.token_limits if limit < self._window]
        if smaller_limits and not context_length:
            await self._store_window(min(smaller_limits))
            raise error
        if context_length or self._window in error.token_limits:
            # The window is right, and this text takes more tokens a byte than most.
            self._overflow_count += 1
            if self._overflow_count < MAX_OVERFLOWS and await self._shrink_transcript():
                return
        elif self._transcript.count_bytes() <= self._capacity_bytes:
            sent_tokens = (self._fixed_bytes + self._transcript.count_bytes()) // CHARACTERS_PER_TOKEN
            await self._store_window(int(min(self._window, sent_tokens) * SHRINK_RATIO))
            raise error
        remediation = (
            error.remediation if context_length else "Send less text at a time, or use a model with a larger window."
        )
        raise InvalidReplyError(f"{error.cause} The request cannot be shortened further.", remediation) from error

    async def _shrink_transcript(self) -> bool:
        """Compact the transcript to a fraction of its size, and return whether it became smaller."""
        previous_bytes = self._transcript.count_bytes()
        await compact_transcript(self._context, self._transcript, self._model, int(previous_bytes * SHRINK_RATIO))
        return self._transcript.count_bytes() < previous_bytes

    async def _store_window(self, window: int) -> None:
        async with self._context.journal.write() as tx:
            await context_windows.record_observed_window(tx, self._model.settings, max(window, MIN_WINDOW_TOKENS))

    async def _drop_reasoning(self, error: StaleReasoningError) -> None:
        """Omit the stored reasoning from later requests. Raise InvalidReplyError if there is none left to omit."""
        transcript = self._transcript
        positions = [
            exchange.position
            for exchange in transcript.visible_exchanges
            if isinstance(exchange.step, ResponseStep) and exchange.step.has_thinking
        ]
        if not positions or positions[-1] <= transcript.view.reasoning_omitted_until:
            raise InvalidReplyError(error.cause) from None  # The same request would be rejected again.
        await transcript.set_view(replace(transcript.view, reasoning_omitted_until=positions[-1]))

    async def _report_small_context(self) -> None:
        """Tell the owner once how to raise Ollama's context, when a conversation first comes near it."""
        context_length = self._model.context_length
        if context_length is None or context_length >= ollama.RECOMMENDED_CONTEXT_TOKENS:
            return
        if self._transcript.count_bytes() < self._capacity_bytes / 2:
            return
        name = self._model.settings.name
        body = f"{ollama.describe_small_context(name, context_length)} {ollama.CONTEXT_REMEDIATION}"
        async with self._context.journal.write() as tx:
            key = f"ollama-context:{name}:{context_length}"
            await notices.add_notice(tx, "message", f"The model {name} has a small window", body, key=key)
