"""Record a case from a real run: its wake, its recalled memories, and the results of its external operations."""

import json
from pathlib import Path
from typing import TypedDict, cast

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.evals.assertions import unwrap_call
from harken.evals.replay import is_contained
from harken.registry.operations import load_operations
from harken.security.taint import is_local_only
from harken.store import runs, source_links, steps, threads, wakes
from harken.store.ledger import open_shared_store
from harken.store.step_types import GateDecisionStep, PromptStep, ResponseStep, ResultStep, Step, filter_steps

MAX_MEMORY_CHARACTERS = 300


class RecordedExpectations(TypedDict, total=False):
    """The keys of `Expected` that a recording sets. An empty or false value is omitted."""

    calls: list[str]
    asks: bool
    silent: bool


class RecordedCase(TypedDict, total=False):
    """The keys of `Case` that a recording sets. An empty value is omitted, except that of `expect`."""

    name: str
    skill: str
    wake: wakes.WakeContentJson
    say: str
    memories: list[str]
    results: dict[str, list[str]]
    expect: RecordedExpectations


async def record_case(home: Home, run_id: int) -> RecordedCase:
    """Return the content of a case file that expects what `run_id` did, up to its first request to the owner.

    Raise HarkenError if the run has no steps of its own, or if its thread is local-only.
    """
    async with open_shared_store(home) as db:
        run = await runs.get_run(db, run_id)
        run_steps = await steps.list_run_steps(db, run_id)
        run_wakes = await wakes.list_run_wakes(db, run_id)
        thread = await threads.get_thread(db, run.thread_id)
        memories = [
            await source_links.defang_composed_links(db, run.thread_id, text) for text in _list_memories(run_steps)
        ]
    if not run_steps or run.parent_id or run.trigger in (runs.TRIAGE_TRIGGER, runs.SLOW_CALL_TRIGGER):
        raise HarkenError(
            f"Run {run_id} cannot be recorded: it has no steps, or is a child, triage or background-call run."
        )
    if is_local_only(thread.taint):
        raise HarkenError(
            f"Run {run_id} contains text that is kept on the local model, and a case can run on any model."
        )
    case = RecordedCase(name=f"run {run_id}")
    if run.routine:
        case["skill"] = run.routine
    wake = run_wakes[-1]
    if run.is_background:
        case["wake"] = wakes.serialize_wake_content(wake)
    elif wake.text:
        case["say"] = wake.text
    if memories:
        case["memories"] = memories
    if results := _collect_results(run_steps):
        case["results"] = results
    case["expect"] = _build_expectations(run, run_steps)
    encoded_home = json.dumps(f"{Path.home()}/")[1:-1]
    return cast("RecordedCase", json.loads(json.dumps(case).replace(encoded_home, "~/")))


def _build_expectations(run: runs.Run, run_steps: list[Step]) -> RecordedExpectations:
    first_request = next(filter(_is_request_to_owner, run_steps), None)
    expected_steps = [step for step in run_steps if first_request is None or step.id < first_request.id]
    expectations = RecordedExpectations()
    if call_names := [name for _, name in _list_calls(expected_steps)]:
        expectations["calls"] = list(dict.fromkeys(call_names))
    if first_request or run.state == "waiting":
        expectations["asks"] = True
    if run.outcome == "quiet":
        expectations["silent"] = True
    return expectations


def _list_memories(run_steps: list[Step]) -> list[str]:
    prompts = filter_steps(run_steps, PromptStep)
    return [truncate_line(text, MAX_MEMORY_CHARACTERS) for prompt in prompts for text in prompt.undated_recalled_texts]


def _is_request_to_owner(step: Step) -> bool:
    if isinstance(step, ResultStep):
        operation = load_operations().get(step.tool)
        return operation is not None and operation.effect == "question"
    return isinstance(step, GateDecisionStep) and step.verdict == "ask"


def _list_calls(run_steps: list[Step]) -> list[tuple[str, str]]:
    """Return the key and the operation name of each tool call in `run_steps`."""
    calls = (call for response in filter_steps(run_steps, ResponseStep) for call in response.tool_calls)
    return [(call.key, unwrap_call(call.name, call.arguments)[0]) for call in calls]


def _collect_results(run_steps: list[Step]) -> dict[str, list[str]]:
    """Return the result texts by operation name, for the operations that a case cannot execute."""
    texts_by_call = {result.call_key: result.text for result in filter_steps(run_steps, ResultStep)}
    results: dict[str, list[str]] = {}
    for call_key, name in _list_calls(run_steps):
        operation = load_operations().get(name)
        # A read of a file is recorded too, because the file itself is not copied.
        is_recorded = operation is None or operation.effect == "read" or not is_contained(operation)
        if is_recorded and call_key in texts_by_call:
            results.setdefault(name, []).append(texts_by_call[call_key])
    return results
