"""When repeated failures stop further calls."""

import time
from dataclasses import replace
from types import SimpleNamespace

from harken.common.errors import HarkenError
from harken.gate import circuit_breaker
from harken.gate.circuit_breaker import COOLDOWN_SECONDS, FAILURE_THRESHOLD
from harken.gate.gate import Gate
from harken.operations.operation import Action, Risk
from harken.security.targets import NamedTarget
from harken.store import notices
from harken.store.step_types import GateRule
from tests.gate.context_builder import build_context, build_routine
from tests.gate.fake_calls import FakeOperation, build_raising_behavior, perform_call

FETCH = Action(Risk.READ, "Fetch", targets=(NamedTarget("example.org"),))
TRANSIENT_FAILURE = build_raising_behavior(HarkenError("Unavailable.", is_transient=True))
PERMANENT_FAILURE = build_raising_behavior(HarkenError("Not found."))


async def perform_failing_calls(context, call_count):
    for _ in range(call_count):
        assert (await perform_call(context)).result.status == "failed"


async def test_breaker_opens_after_consecutive_failures_and_closes_after_delay(db, monkeypatch):
    fake = FakeOperation(FETCH, PERMANENT_FAILURE)
    context = await build_context(db, operations=[fake.operation])
    await perform_failing_calls(context, FAILURE_THRESHOLD - 1)
    fake.behavior = None
    await perform_call(context)
    fake.behavior = PERMANENT_FAILURE
    await perform_failing_calls(context, FAILURE_THRESHOLD)
    fake.behavior = None
    assert (await perform_call(context)).rule == GateRule("breaker")
    assert await notices.list_recent_notices(db, 10) == []
    monkeypatch.setattr(circuit_breaker, "time", SimpleNamespace(time=lambda: time.time() + COOLDOWN_SECONDS + 1))
    assert (await perform_call(context)).result.status == "ok"


async def test_only_transient_failures_block_target_for_other_runs(db):
    for behavior, expected_verdict in [(TRANSIENT_FAILURE, "deny"), (PERMANENT_FAILURE, "allow")]:
        gate = Gate(lambda event: None)
        fake = FakeOperation(FETCH, behavior)
        await perform_failing_calls(await build_context(db, operations=[fake.operation], gate=gate), FAILURE_THRESHOLD)
        other_context = await build_context(db, operations=[fake.operation], gate=gate)
        assert (await perform_call(other_context)).verdict == expected_verdict
        fake.action = replace(FETCH, targets=(NamedTarget("example.net"),))
        assert (await perform_call(other_context)).verdict == "allow"


async def test_open_breaker_notifies_once_for_background_run(db):
    fake = FakeOperation(FETCH, TRANSIENT_FAILURE)
    context = await build_context(db, operations=[fake.operation], routine=build_routine())
    await perform_failing_calls(context, FAILURE_THRESHOLD)
    for _ in range(2):
        assert (await perform_call(context)).verdict == "deny"
    (notice,) = await notices.list_recent_notices(db, 10)
    assert notice.taint is not None
