"""A dry run decides as the real gate does, and executes only reads."""

from harken.gate.dry_run import DryRunGate
from harken.operations.builtin.discovery import execute_operation
from harken.operations.builtin.messaging import ask_human, notify_owner
from harken.operations.operation import Action, Risk
from harken.store import notices
from harken.store.step_types import ResultCode
from tests.gate.context_builder import build_context
from tests.gate.fake_calls import FakeOperation, perform_call


async def test_dry_run_reports_dispatched_calls_and_executes_only_reads(db):
    gate = DryRunGate(may_read_wake_file=False)
    fake = FakeOperation(None)
    context = await build_context(db, operations=[fake.operation, execute_operation], gate=gate)
    for risk in Risk:
        fake.action = Action(risk, risk.name)
        await perform_call(context, "execute_operation", id="fake", args={"text": risk.name})
    assert [call.verdict for call in gate.calls] == ["read", "allow", "ask", "ask", "deny"]
    assert fake.executions == ["READ"]


async def test_dry_run_stores_notices_and_cancels_questions(db):
    context = await build_context(db, operations=[notify_owner, ask_human], gate=DryRunGate(may_read_wake_file=False))
    assert (await perform_call(context, "notify", title="a", body="b")).result.code is ResultCode.NOTICE_SENT
    assert (await perform_call(context, "ask_human", question="Which?")).result.status == "cancelled"
    assert [notice.kind for notice in await notices.list_recent_notices(db, 10)] == ["message"]
