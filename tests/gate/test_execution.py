"""Intents, crashes, timeouts and failures of an allowed call."""

import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.operations.operation import Action, Result, Risk
from harken.security.taint import Taint
from harken.security.targets import MailTarget
from harken.store import effects, notices, steps
from harken.store.step_types import GateRule, IntentStep, ResultCode, filter_steps
from tests.gate.context_builder import build_context, reclaim_run
from tests.gate.fake_calls import FakeOperation, build_raising_behavior, perform_call

READ = Action(Risk.READ, "Read")
WRITE = Action(Risk.WRITE, "Write", targets=(Path("/data/a"), MailTarget("work", "INBOX")))


class SimulatedCrash(BaseException):
    """Ends a call where a kill would: the gate handles nothing and stores nothing more."""


async def list_stored_intents(context):
    return filter_steps(await steps.list_run_steps(context.journal.db, context.journal.run.id), IntentStep)


async def crash_during_call(db, fake):
    """Crash in a call with the key "call", and return the context of the next worker."""
    fake.behavior = build_raising_behavior(SimulatedCrash())
    context = await build_context(db, operations=[fake.operation])
    with pytest.raises(SimulatedCrash):
        await perform_call(context, key="call")
    fake.behavior = None
    return await reclaim_run(context)


async def test_intent_is_committed_before_effect(db):
    intents_during_call = []

    async def read_intents(context):
        intents_during_call.append(await list_stored_intents(context))
        return Result("done")

    fake = FakeOperation(READ, read_intents)
    context = await build_context(db, operations=[fake.operation])
    await perform_call(context)
    fake.action = WRITE
    await perform_call(context, key="write")
    during_read, (intent,) = intents_during_call
    assert during_read == []
    assert intent.call_key == "write"
    assert intent.risk == Risk.WRITE
    assert intent.targets == ("/data/a", "INBOX in work")


async def test_crashed_nonrepeatable_call_is_unknown_and_not_repeated(db):
    fake = FakeOperation(WRITE, repeatable=False)
    context = await crash_during_call(db, fake)
    assert (await perform_call(context, key="call")).result.status == "unknown"
    assert [notice.key for notice in await notices.list_recent_notices(db, 10)] == ["unknown:call"]
    next_context = await build_context(db, operations=[fake.operation], thread_id=context.journal.run.thread_id)
    for retry_context in (context, next_context):
        retry = await perform_call(retry_context)
        assert retry.verdict == "ask"
        assert retry.rule == GateRule("unknown outcome")
    assert len(fake.executions) == 1


async def test_crashed_repeatable_call_resumes_with_stored_targets(db):
    resumed_paths = []

    async def read_paths(context):
        resumed_paths.extend(context.action.paths)
        return Result("done")

    fake = FakeOperation(WRITE)
    context = await crash_during_call(db, fake)
    fake.action = replace(WRITE, risk=Risk.SENSITIVE, targets=(Path("/data/b"),))
    fake.behavior = read_paths
    assert (await perform_call(context, key="call")).result.status == "ok"
    assert resumed_paths == [Path("/data/a")]
    assert len(await list_stored_intents(context)) == 1


async def test_error_fails_read_and_leaves_write_unknown(db):
    async def wait_forever(context):
        await asyncio.Event().wait()

    cases = [
        (wait_forever, "timeout", True),
        (build_raising_behavior(UnknownOutcomeError("The connection closed.")), "interrupted", True),
        (build_raising_behavior(KeyError("bug")), "internal", False),
    ]
    for behavior, expected_failure, is_retryable in cases:
        fake = FakeOperation(READ, behavior, timeout=0.01)
        context = await build_context(db, operations=[fake.operation])
        result = (await perform_call(context)).result
        assert result.status == "failed"
        assert result.failure == expected_failure
        assert result.retry is is_retryable
        fake.action = WRITE
        assert (await perform_call(context)).result.status == "unknown"


async def test_harken_error_removes_effect_and_keeps_error_source(db):
    fake = FakeOperation(replace(WRITE, source="a server"), repeatable=False)
    context = await build_context(db, operations=[fake.operation])
    await perform_call(context, key="accepted")
    fake.behavior = build_raising_behavior(HarkenError("Rejected."))
    result = (await perform_call(context, key="rejected")).result
    assert result.failure == "operation"
    assert context.journal.taint == Taint("a server")
    assert [effect.call_key for effect in await effects.list_run_effects(db, context.journal.run.id)] == ["accepted"]


async def test_invalid_call_fails_before_any_decision(db):
    fake = FakeOperation(WRITE)
    context = await build_context(db, operations=[fake.operation])
    for name, expected_code in [("missing", ResultCode.UNKNOWN_OPERATION), ("fake", None)]:
        outcome = await perform_call(context, name, text=["not", "text"])
        assert outcome.verdict is None
        assert outcome.result.failure == "arguments"
        assert outcome.result.code is expected_code
        assert outcome.result.public
    assert fake.executions == []
