"""Store a run's steps, and build the messages of a model request from them."""

from dataclasses import replace
from itertools import islice

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelRequestPart, ModelResponse, UserPromptPart

from harken.agent import messages
from harken.agent.messages import RESPONSE_ADAPTER, Exchange
from harken.common.home import Home
from harken.common.text import sanitize_text
from harken.operations.operation import Result
from harken.store.journal import Journal
from harken.store.step_types import CompactionStep, PromptStep, ResponseStep, ResultStep, ToolCall, filter_steps

MAX_PERSONA_CHARACTERS = 8000


class Transcript:
    """The model's view of a thread, built incrementally from the steps in a journal.

    Between two compactions each request extends the previous one, so the cost of a step does not grow with the thread.
    `view` and `visible_exchanges` are refreshed by `build_messages` and `count_bytes`.
    """

    def __init__(self, journal: Journal, instructions: str) -> None:
        self._journal = journal
        self.instructions = instructions
        self.view = CompactionStep()  # The thread's newest compaction, which defines what is visible.
        self.visible_exchanges: list[Exchange] = []
        self._byte_count = 0
        self._messages: list[ModelMessage] = []
        self._processed_step_count: int | None = None  # The number of this run's steps that `_messages` covers.

    @property
    def has_prompt(self) -> bool:
        """Whether this run has stored a prompt."""
        return any(isinstance(step, PromptStep) for step in self._journal.steps)

    async def add_prompt(self, step: PromptStep) -> None:
        """Store `step` as the run's next step."""
        await self._journal.append_step(step)

    async def add_response(self, response: ModelResponse) -> None:
        """Store `response` completely, so that a provider gets its reasoning blocks and signatures back unchanged."""
        await self._journal.append_step(ResponseStep(message=RESPONSE_ADAPTER.dump_python(response, mode="json")))

    async def add_result(self, call: ToolCall, result: Result) -> None:
        """Store `result` as the result of `call`."""
        await self._journal.append_step(result.to_step(call.key, call.name))

    async def set_view(self, view: CompactionStep) -> None:
        """Store `view`, which applies to all later requests of the thread."""
        await self._journal.append_step(view)

    def list_recent_calls(self, max_count: int) -> list[ToolCall]:
        """Return up to `max_count` of the last calls in this run's last `max_count` responses, oldest first."""
        newest_first = (step for step in reversed(self._journal.steps) if isinstance(step, ResponseStep))
        responses = list(islice(newest_first, max_count))
        calls = [call for response in reversed(responses) for call in response.tool_calls]
        return calls[-max_count:]

    def list_pending_calls(self) -> list[ToolCall]:
        """Return the calls of this run's last response that have no result yet."""
        completed_keys = set()
        for step in reversed(self._journal.steps):
            if isinstance(step, ResponseStep):
                return [call for call in step.tool_calls if call.key not in completed_keys]
            if isinstance(step, ResultStep):
                completed_keys.add(step.call_key)
        return []

    def get_final_text(self) -> str | None:
        """Return the text of the run's last exchange if that is a response without calls, and otherwise None."""
        step = next(step for step in reversed(self._journal.steps) if isinstance(step, PromptStep | ResponseStep))
        return step.text if isinstance(step, ResponseStep) and not step.tool_calls else None

    def build_messages(self) -> list[ModelMessage]:
        """Return the messages of the next request. Call this only when every call of the run has its result."""
        self._process_new_steps()
        return list(self._messages)

    def count_bytes(self) -> int:
        """Return the estimated size of the messages, without the instructions and the tools."""
        self._process_new_steps()
        return self._byte_count

    def _process_new_steps(self) -> None:
        """Extend the messages with the steps stored since the last call, or rebuild them after a compaction."""
        journal = self._journal
        new_steps = journal.steps[self._processed_step_count :]
        if self._processed_step_count is None or any(isinstance(step, CompactionStep) for step in new_steps):
            new_steps = [*journal.previous_steps, *journal.steps]
            compactions = filter_steps(new_steps, CompactionStep)
            self.view = compactions[-1] if compactions else CompactionStep()
            self.visible_exchanges = []
            self._messages = []
            self._byte_count = messages.count_bytes(self.view.pinned_text)
            if self.view.pinned_text:
                self._append_request_parts([UserPromptPart(self.view.pinned_text)])
        self._processed_step_count = len(journal.steps)
        for exchange in messages.group_exchanges(new_steps):
            if exchange.position > self.view.omitted_until:
                self.visible_exchanges.append(exchange)
                self._byte_count += exchange.count_bytes(self.view)
                if response := exchange.build_response(self.view):
                    self._messages.append(response)
                self._append_request_parts(exchange.build_request_parts(self.view))

    def _append_request_parts(self, parts: list[ModelRequestPart]) -> None:
        """Add `parts` to the last message if it is a request, or else as a new request."""
        if not parts:
            return
        last_message = self._messages[-1] if self._messages else None
        if isinstance(last_message, ModelRequest):
            self._messages[-1] = replace(last_message, parts=[*last_message.parts, *parts])
        else:
            self._messages.append(ModelRequest(parts, instructions=self.instructions))


def build_instructions(home: Home, base_instructions: str) -> str:
    """Return `base_instructions` followed by at most MAX_PERSONA_CHARACTERS of the owner's persona file."""
    persona = home.persona.read_text("utf-8-sig", "replace")[:MAX_PERSONA_CHARACTERS] if home.persona.exists() else ""
    return f"{base_instructions}\n\n{sanitize_text(persona)}".strip()
