"""Running a script in Monty, a child process with no files, network or environment, and dispatching its calls."""

import asyncio
import json
import os
import signal
from collections.abc import Awaitable, Callable, Container
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

COMPUTE_TIMEOUT_SECONDS = 20  # Excludes the time spent in its calls.
MAX_MEMORY_BYTES = 256 << 20
MAX_OUTPUT_CHARACTERS = 1_000_000  # Applies to its printed output, and to each value that it passes out.
MAX_SUSPENSIONS = 20_000  # Calls, name lookups and rejected OS functions each suspend the script.


@dataclass(frozen=True)
class ScriptCall:
    """A script's call of an external function, with JSON-compatible arguments."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]


def _convert_to_json_type(value: object) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    return list(value) if isinstance(value, set | frozenset) else str(value)


def _encode_json(value: object) -> str:
    """Return `value` as JSON, or raise ValueError as soon as that exceeds MAX_OUTPUT_CHARACTERS.

    It is encoded incrementally, because a small value can reference one large string many times.
    """
    chunks = []
    character_count = 0
    for chunk in json.JSONEncoder(ensure_ascii=False, default=_convert_to_json_type).iterencode(value):
        chunks.append(chunk)
        character_count += len(chunk)
        if character_count > MAX_OUTPUT_CHARACTERS:
            raise ValueError(f"it is longer than {MAX_OUTPUT_CHARACTERS:,} characters")
    return "".join(chunks)


def _create_placeholder_function(name: str) -> Callable[[], None]:
    """Return an empty function called `name`. Monty uses only its name, and suspends at each call of it."""

    def placeholder() -> None: ...

    placeholder.__name__ = placeholder.__qualname__ = name
    return placeholder


async def run_script(
    code: str,
    handle_call: Callable[[ScriptCall], Awaitable[str | Exception]],
    function_names: Container[str],
    *,
    now: datetime,
    timezone: str,
    seed: str,
) -> tuple[str, bool]:
    """Run `code`, and return its output followed by its value or its error, and whether it ran to completion.

    `handle_call` returns the value of each external call, or an exception to raise in the script. `function_names` can
    also be referenced without a call. The clock is fixed at `now` in `timezone`, and `seed` seeds `random`.
    """
    import pydantic_monty as monty

    stdout = monty.CollectString(max_bytes=MAX_OUTPUT_CHARACTERS)
    limits = monty.ResourceLimits(
        max_feed_duration_secs=COMPUTE_TIMEOUT_SECONDS, max_memory=MAX_MEMORY_BYTES, max_suspensions=MAX_SUSPENSIONS
    )
    policy = monty.OSPolicy(datetime=now, timezone=timezone, sleep="call_host", random_start={"seed": seed})
    with ExitStack() as stack:
        # The asynchronous API can abort the interpreter at exit.
        pool = stack.enter_context(monty.Monty(min_processes=0, max_processes=1))
        session = stack.enter_context(pool.checkout(script_name="script", limits=limits, os_policy=policy))
        child_pid = session.worker_pid

        async def advance_script(
            function: Callable[..., monty.SyncSnapshot], *args: Any, **kwargs: Any
        ) -> monty.SyncSnapshot:
            try:
                return await asyncio.to_thread(function, *args, **kwargs)
            except asyncio.CancelledError:  # The thread cannot be cancelled, but killing the child ends it.
                assert child_pid
                with suppress(ProcessLookupError):
                    os.kill(child_pid, signal.SIGKILL)
                raise

        try:
            snapshot = await advance_script(session.feed_start, code, print_callback=stdout)
            while not isinstance(snapshot, monty.MontyComplete):
                if isinstance(snapshot, monty.NameLookupSnapshot):
                    name = snapshot.variable_name
                    binding = {"value": _create_placeholder_function(name)} if name in function_names else {}
                    snapshot = await advance_script(snapshot.resume, **binding)
                elif isinstance(snapshot, monty.FutureSnapshot):
                    return f"{stdout.output}It waits for something that never comes. Use no `await`.", False
                elif snapshot.is_os_function:
                    snapshot = await advance_script(snapshot.resume_not_handled)
                else:
                    reply = await _dispatch_call(
                        handle_call, str(snapshot.function_name), snapshot.args, snapshot.kwargs
                    )
                    reply_key = "exception" if isinstance(reply, Exception) else "return_value"
                    snapshot = await advance_script(snapshot.resume, {reply_key: reply})
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            return stdout.output + error.display(), False
        except monty.MontyError as error:
            return f"{stdout.output}{error}", False
    if snapshot.output is None:
        return stdout.output, True
    try:
        value = snapshot.output if isinstance(snapshot.output, str) else _encode_json(snapshot.output)
    except (TypeError, ValueError, RecursionError) as error:
        return f"{stdout.output}It came to its end, but its value cannot be shown: {error}.", False
    return stdout.output + value, True


async def _dispatch_call(
    handle_call: Callable[[ScriptCall], Awaitable[str | Exception]], name: str, args: object, kwargs: object
) -> str | Exception:
    try:
        call = ScriptCall(name, *json.loads(_encode_json([args, kwargs])))
    except (TypeError, ValueError, RecursionError) as error:
        return ValueError(f"What is given to {name} cannot be passed on: {error}.")
    return await handle_call(call)
