"""Scripts that call operations. Each call is a stored step, so a script resumes by being replayed from its start.

A call that has a stored result gets that result and is not repeated. The clock is fixed and `random` is seeded, so the
replay takes the same path. If it diverges, the script is aborted.
"""

import hashlib
import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from harken.common.errors import HarkenError
from harken.common.text import format_count, truncate_line
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.operations.time_arguments import get_response_time
from harken.store.step_types import ResultStatus, ResultStep

if TYPE_CHECKING:
    from harken.operations.script_interpreter import ScriptCall

MAX_CODE_CHARACTERS = 50_000
MAX_CALLS = 2_000
MAX_TRAFFIC_CHARACTERS = 20_000_000  # The total of all arguments and results.
MAX_LISTED_RECEIPTS = 10


class _ScriptAbortedError(Exception):
    """Aborts the script, which cannot catch it."""


@dataclass
class _ScriptCalls:
    """The calls of one script: `stored_results` from previous attempts by call key, and `results` of this one."""

    context: Context
    stored_results: dict[str | None, ResultStep]
    results: list[ResultStep] = field(default_factory=list)
    traffic_characters: int = 0

    async def replay_or_perform(self, call: ScriptCall) -> ResultStep:
        """Return the result step of the script's next call, and perform and store the call if it has none yet.

        Raise _ScriptAbortedError at a limit, if the replay diverges, or if the call's outcome is unknown.
        """
        call_key = f"{self.context.call_key}-{len(self.results) + 1}"
        encoded_call = json.dumps({"name": call.name, "args": call.args, "kwargs": call.kwargs})
        digest = hashlib.sha256(encoded_call.encode()).hexdigest()[:32]
        self.traffic_characters += len(encoded_call)
        if len(self.results) >= MAX_CALLS:
            raise _ScriptAbortedError(f"It was ended at its limit of {MAX_CALLS:,} calls.")
        if self.traffic_characters > MAX_TRAFFIC_CHARACTERS:
            raise _ScriptAbortedError(
                f"It was ended at its limit of {MAX_TRAFFIC_CHARACTERS:,} characters of arguments and results."
            )
        step = self.stored_results.get(call_key)
        if step is None:
            result = await self._perform_call(call_key, call)
            step = replace(
                result.to_step(call_key, call.name), script_call_key=self.context.call_key, call_digest=digest
            )
            step = await self.context.journal.append_step(step)
        elif step.call_digest != digest:
            self.results = list(self.stored_results.values())
            raise _ScriptAbortedError("It was resumed and took another path than before, so it was ended.")
        self.results.append(step)
        self.traffic_characters += len(step.text)
        if step.status == "unknown":
            raise _ScriptAbortedError(f"It was ended at its call of {call.name}: {step.text}")
        return step

    async def _perform_call(self, call_key: str, call: ScriptCall) -> Result:
        definition = self.context.operations.get(call.name)
        parameter_names = list(definition.schema["properties"]) if definition else []
        arguments = dict(zip(parameter_names, call.args, strict=False))
        if len(call.args) > len(parameter_names) or arguments.keys() & call.kwargs.keys():
            return Result(f"Give the arguments of {call.name} by name, each once.", "failed", failure="arguments")
        call_context = self.context.with_call(call_key, in_script=True)
        return await self.context.services.perform_call(call_context, call.name, arguments | call.kwargs)


async def _assess_run_code(context: Context, code: str) -> Action:
    if context.current_call.in_script:
        raise HarkenError("A script cannot run another script.")
    return Action(Risk.READ, "Run a script", code, is_intrinsic=True)  # The gate checks each call.


@operation(
    _assess_run_code,
    name="run_code",
    capability="code",
    scope="local",
    timeout=None,
    is_native_tool=True,
    effect="program",
)
async def run_code(context: Context, code: Annotated[str, Field(max_length=MAX_CODE_CHARACTERS)]) -> Result:
    """Run Python, to calculate or to make many calls at once. Every operation is a plain function that returns text
    or raises: read_file(path="…"). You get only what it prints and its last expression. It can import json, re, csv,
    math, datetime and collections, and has no files or network of its own."""
    from harken.config.mcp import MCP_OPERATION_PREFIX
    from harken.operations import script_interpreter

    journal = context.journal
    timezone = context.config.timezone
    stored_steps = [step for step in journal.list_steps(ResultStep) if step.script_call_key == context.call_key]
    calls = _ScriptCalls(context, {step.call_key: step for step in stored_steps})
    called_names = {step.tool for step in stored_steps}

    async def handle_call(call: script_interpreter.ScriptCall) -> str | Exception:
        if not (
            call.name in context.operations or call.name in called_names or call.name.startswith(MCP_OPERATION_PREFIX)
        ):
            return NameError(f"name {call.name!r} is not defined")
        step = await calls.replay_or_perform(call)
        if step.status == "ok":
            return step.text
        error_type = PermissionError if step.status == "denied" else RuntimeError
        return error_type(step.text)

    try:
        now = datetime.fromtimestamp(get_response_time(context), ZoneInfo(timezone))
        text, is_complete = await script_interpreter.run_script(
            code, handle_call, context.operations, now=now, timezone=timezone, seed=context.call_key
        )
    except _ScriptAbortedError as error:
        text = str(error)
        is_complete = False
    return _build_script_result(context, calls.results, text, is_complete=is_complete)


def _build_script_result(context: Context, results: list[ResultStep], text: str, *, is_complete: bool) -> Result:
    """Return the result of a script with the output `text` and the call results `results`.

    It starts with Harken's own text, so that a script cannot imitate an answer from the owner or a skill.
    """
    failure_count = sum(result.status != "ok" for result in results)
    call_summary = format_count(len(results), "call") + (
        f", of which {failure_count} did not succeed" if failure_count else ""
    )
    taint = next((result.taint for result in results if result.taint), None)
    if is_complete:
        # The results of its calls record whether it read private data. Links in `text` are the model's own.
        return Result(f"The script made {call_summary}.\n{text}".strip(), outside=taint, public=not taint, echo=True)
    receipts = [truncate_line(result.receipt, 200) for result in results if result.receipt]
    lines = [f"The script stopped after {call_summary}."]
    if receipts:
        lines.append(f"Done, and not to be done again ({len(receipts)}), ending with:")
        lines += receipts[-MAX_LISTED_RECEIPTS:]
    lines.append(text[-context.page_size // 2 :])
    status: ResultStatus = "unknown" if results and results[-1].status == "unknown" else "failed"
    return Result("\n".join(lines), status, outside=taint, failure="operation", echo=True)
