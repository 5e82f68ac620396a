"""The hooks through which the agent loop adapts to a class of models."""

from collections.abc import Mapping

from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import ToolDefinition

from harken.agent import tool_selection
from harken.agent.prompt_templates import read_prompt
from harken.agent.transcript import Transcript
from harken.common.home import Home
from harken.models.model import Model
from harken.operations.operation import Context, Operation
from harken.store.notices import Notice


class ModelPolicy:
    """The default policy, which uses the standard prompts and tools, adds no step and changes no response.

    A subclass overrides the hooks that its models need. A policy holds no state: each hook derives its result from
    the context and the stored steps, so that a run can resume at any step. The calls that it adds pass the gate.
    """

    async def prepare_model(self, model: Model, home: Home, operations: Mapping[str, Operation]) -> None:
        """Prepare `model` for a conversation that is likely to start soon."""

    def select_instructions(self, context: Context) -> str:
        """Return the run's instructions, without the owner's persona."""
        return read_prompt("instructions-task" if context.parent else "instructions")

    def select_tools(self, context: Context) -> list[ToolDefinition]:
        """Return the native tools. They must not change within a thread, because that voids the provider's cache."""
        common_names = tool_selection.list_common_names(context)
        operations = tool_selection.select_operations(context, common_names)
        return [tool_selection.define_tool(operation) for operation in operations]

    def select_routine_template(self) -> str:
        """Return the template of a routine's initial prompt, for a routine whose `after` calls use no answer."""
        return read_prompt("routine")

    def format_notice(self, context: Context, notice: Notice, notice_text: str) -> str:
        """Return the text that precedes the owner's reply to `notice`, or "" to omit the notice."""
        return f"You told the owner:\n{notice_text}\n\nThe owner replies:"

    def is_wake_read_by_call(self, context: Context) -> bool:
        """Return whether a call reads the routine's only wake, so that the initial prompt needs only its summary."""
        return False

    def list_initial_calls(self, context: Context) -> list[ToolCallPart]:
        """Return the calls that precede a routine's `before` calls in its first response."""
        return []

    def clean_routine_answer(self, answer: str) -> str:
        """Return the model's `answer` as a routine's `after` calls are to receive it."""
        return answer

    async def plan_step(self, context: Context, transcript: Transcript, model: Model) -> ModelResponse | None:
        """Return a synthetic response to store as the next step, or None to leave that step to the loop."""
        return None

    def repair_response(self, context: Context, response: ModelResponse) -> ModelResponse:
        """Return the response to store in place of the model's `response`."""
        return response
