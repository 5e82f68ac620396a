"""Execute the tool calls of one response. Consecutive reads run concurrently, and results are stored in order."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from harken.agent.compaction import offload_large_result
from harken.agent.transcript import Transcript
from harken.common.errors import HarkenError
from harken.common.run_events import EventCallback, OperationFinished
from harken.operations.definition import resolve_call
from harken.operations.operation import Context, Result, Risk, Waiting
from harken.store import runs
from harken.store.step_types import ToolCall

MAX_CONCURRENT_CALLS = 8

_SUPERSEDED_RESULT = Result("It was not done, because the owner has written since.", "cancelled")


async def execute_pending_calls(context: Context, transcript: Transcript, emit: EventCallback) -> None:
    """Execute the last response's calls that have no result, store each result, and report it to `emit`.

    Raise Waiting if a call needs the owner. Later batches then stay pending.
    """
    calls = transcript.list_pending_calls()
    while calls:
        read_count = 0
        if len(calls) > 1:
            max_count = min(len(calls), MAX_CONCURRENT_CALLS)
            while read_count < max_count and await _is_read_only(context, calls[read_count]):
                read_count += 1
        batch_size = max(read_count, 1)
        await _execute_batch(context, transcript, emit, calls[:batch_size])
        calls = calls[batch_size:]


async def _execute_batch(
    context: Context, transcript: Transcript, emit: EventCallback, calls: Sequence[ToolCall]
) -> None:
    """Execute `calls` concurrently. If one needs the owner, store the other results before raising Waiting."""
    tasks = [asyncio.create_task(_execute_call(context, call)) for call in calls]
    waiting = None
    try:
        for call, task in zip(calls, tasks, strict=True):
            result = await task
            if isinstance(result, Waiting):
                waiting = waiting or result
            else:
                await transcript.add_result(call, await offload_large_result(context, call, result))
                emit(OperationFinished(context.journal.run.id, call.name, result.status, result.receipt))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if waiting:
        raise waiting


async def _execute_call(context: Context, call: ToolCall) -> Result | Waiting:
    """Return the result of `call`, or the Waiting that it raised. A steering message cancels a new call."""
    journal = context.journal
    if await runs.list_steering_run_ids(journal.db, journal.run) and not _is_resumed_call(context, call):
        return _SUPERSEDED_RESULT
    try:
        return await context.services.perform_call(context.with_call(call.key), call.name, call.arguments)
    except Waiting as waiting:
        return waiting


def _is_resumed_call(context: Context, call: ToolCall) -> bool:
    """Return whether an earlier attempt stored `call`, which may therefore be approved or partly executed."""
    return not context.journal.is_new_step(int(call.key.partition(".")[0]))


async def _is_read_only(context: Context, call: ToolCall) -> bool:
    """Estimate whether `call` only reads. This affects only batching; the gate assesses each call again."""
    with suppress(KeyError, HarkenError, OSError, ValueError):
        operation, arguments = resolve_call(context.operations, call.name, call.arguments)
        if operation.repeatable and operation.effect not in ("dispatch", "program"):
            context = context.with_call(call.key, operation_name=operation.name)
            if not operation.assess:
                return True
            action = await operation.assess(context, **arguments)
            return action.risk is Risk.READ
    return False
