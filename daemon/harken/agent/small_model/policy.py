"""The `ModelPolicy` of a small model. It is the only entry point of this package."""

from collections.abc import Mapping
from typing import override

from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import ToolDefinition

from harken.agent import skill_calls, tool_selection
from harken.agent.policy import ModelPolicy
from harken.agent.small_model import call_repair, routine_calls, source_intents
from harken.agent.small_model.prompt_templates import read_prompt
from harken.agent.small_model.tools import CONVERSATION_TOOLS, ROUTINE_TOOLS, define_brief_tool
from harken.agent.transcript import Transcript, build_instructions
from harken.common.home import Home
from harken.models.model import Model
from harken.operations.operation import Context, Operation
from harken.store.notices import Notice


class SmallModelPolicy(ModelPolicy):
    """Gives a small model shorter tools and its own prompts, and makes the calls that it would omit or get wrong."""

    @override
    async def prepare_model(self, model: Model, home: Home, operations: Mapping[str, Operation]) -> None:
        """Have `model` cache the instructions and tools that a new conversation starts with."""
        instructions = build_instructions(home, read_prompt("instructions-small"))
        tools = [define_brief_tool(operations[name]) for name in CONVERSATION_TOOLS]
        await model.prepare_conversation(instructions, tools)

    @override
    def select_instructions(self, context: Context) -> str:
        if context.parent:
            return super().select_instructions(context)
        return read_prompt("instructions-small-routine" if context.journal.run.is_background else "instructions-small")

    @override
    def select_tools(self, context: Context) -> list[ToolDefinition]:
        if not context.journal.run.is_background:
            operations = tool_selection.select_operations(context, CONVERSATION_TOOLS)
            return [define_brief_tool(operation) for operation in operations]
        if not context.parent and skill_calls.is_answer_used(context):
            return []
        operations = tool_selection.select_operations(context, ROUTINE_TOOLS)
        return [tool_selection.define_tool(operation) for operation in operations]

    @override
    def select_routine_template(self) -> str:
        return read_prompt("routine-small")

    @override
    def format_notice(self, context: Context, notice: Notice, notice_text: str) -> str:
        # A small model adopts the third person, and repeats a text that it reads twice.
        is_in_transcript = notice.kind == "message" and context.journal.previous_steps
        return "" if is_in_transcript else f"You told me:\n{notice_text}\n"

    @override
    def is_wake_read_by_call(self, context: Context) -> bool:
        return routine_calls.build_wake_read(context) is not None

    @override
    def list_initial_calls(self, context: Context) -> list[ToolCallPart]:
        routine = context.routine
        assert routine
        wake_read = routine_calls.build_wake_read(context) if routine.body or not routine.before else None
        source_reads = source_intents.build_source_reads(context)
        return [wake_read, *source_reads] if wake_read else source_reads

    @override
    def clean_routine_answer(self, answer: str) -> str:
        return routine_calls.remove_prompt_echo(answer)

    @override
    async def plan_step(self, context: Context, transcript: Transcript, model: Model) -> ModelResponse | None:
        if routine := skill_calls.get_running_routine(context):
            return await routine_calls.plan_final_calls(context, routine, transcript, model)
        return await call_repair.plan_response(context, transcript, model)

    @override
    def repair_response(self, context: Context, response: ModelResponse) -> ModelResponse:
        return call_repair.repair_response(context, response)
