"""The verdict for each risk, against the kind of run, grants and the owner's rules."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from harken.operations.builtin.discovery import execute_operation
from harken.operations.builtin.plans import update_plan
from harken.operations.operation import Action, Risk
from harken.security.taint import Taint
from harken.security.targets import MailTarget, NamedTarget
from harken.skills.discovery import compute_digest
from harken.store.grants import GrantScope
from harken.store.step_types import GateRule, ResultCode
from harken.store.wake_types import OwnerPayload
from tests.gate.context_builder import build_context, build_routine
from tests.gate.fake_calls import FakeOperation, add_grant, approve_notice, perform_call

ROUTINE = build_routine()
TAINT = Taint("a web page")
GRANT_SCOPE = GrantScope("exactly", ("anna@example.org",))
SEND = Action(Risk.SENSITIVE, "Send", targets=(NamedTarget("anna@example.org"),), grant_scope=GRANT_SCOPE)

READ = ("allow", "read")
CLEAN = ("allow", "the owner asked in a clean run")
GRANT = ("allow", "grant")
ASK_WRITE = ("ask", "write")
ASK_SENSITIVE = ("ask", "sensitive")
ASK_DESTRUCTIVE = ("ask", "destructive")
FORBIDDEN = ("deny", "forbidden")


@pytest.mark.parametrize(
    ("has_grant", "expected_if_clean", "expected_if_unattended"),
    [
        (
            False,
            [READ, CLEAN, ASK_SENSITIVE, ASK_DESTRUCTIVE, FORBIDDEN],
            [READ, ASK_WRITE, ASK_SENSITIVE, ASK_DESTRUCTIVE, FORBIDDEN],
        ),
        (True, [READ, CLEAN, GRANT, ASK_DESTRUCTIVE, FORBIDDEN], [READ, GRANT, GRANT, ASK_DESTRUCTIVE, FORBIDDEN]),
    ],
)
async def test_verdict_follows_risk_run_kind_and_grant(db, has_grant, expected_if_clean, expected_if_unattended):
    if has_grant:
        await add_grant(db, GRANT_SCOPE)
        await add_grant(db, GRANT_SCOPE, routine_name=ROUTINE.name, digest=compute_digest(ROUTINE))
    for routine, taint in [(None, None), (None, TAINT), (ROUTINE, None), (ROUTINE, TAINT)]:
        fake = FakeOperation(SEND)
        context = await build_context(db, operations=[fake.operation], routine=routine, taint=taint)
        decisions = []
        for risk in Risk:
            fake.action = replace(SEND, risk=risk)
            outcome = await perform_call(context, text=risk.name)
            decisions.append((outcome.verdict, outcome.rule.name))
            assert (risk.name in fake.executions) == (outcome.verdict == "allow")
        assert decisions == (expected_if_unattended if routine or taint else expected_if_clean)


async def test_unattended_flag_allows_only_writes(db):
    fake = FakeOperation(replace(SEND, risk=Risk.WRITE, is_safe_unattended=True))
    context = await build_context(db, operations=[fake.operation], routine=ROUTINE, taint=TAINT)
    assert (await perform_call(context)).rule == GateRule("safe unattended")
    fake.action = replace(SEND, is_safe_unattended=True)
    assert (await perform_call(context)).verdict == "ask"


async def test_grant_is_bound_to_routine_version_operation_and_targets(db):
    await add_grant(db, GRANT_SCOPE, routine_name=ROUTINE.name, digest=compute_digest(ROUTINE))
    extra_recipient = replace(SEND, targets=(*SEND.targets, NamedTarget("bob@example.org")))
    cases = [
        (ROUTINE, "fake", SEND, "allow"),
        (ROUTINE, "fake", replace(SEND, targets=("anna@example.org",)), "allow"),
        (None, "fake", SEND, "ask"),
        (build_routine("other"), "fake", SEND, "ask"),
        (build_routine(body="An edited task."), "fake", SEND, "ask"),
        (ROUTINE, "other", SEND, "ask"),
        (ROUTINE, "fake", extra_recipient, "ask"),
        (ROUTINE, "fake", replace(SEND, grant_scope=None), "ask"),
    ]
    for routine, name, action, expected_verdict in cases:
        context = await build_context(db, operations=[FakeOperation(action, name=name).operation], routine=routine)
        assert (await perform_call(context, name)).verdict == expected_verdict, (routine, name, action)


async def test_stored_grant_matches_typed_mail_target(db):
    grant_scope = GrantScope("exactly", ("Archive in work",))
    await add_grant(db, grant_scope)
    fake = FakeOperation(
        Action(Risk.SENSITIVE, "Move", targets=(MailTarget("work", "Archive"),), grant_scope=grant_scope)
    )
    context = await build_context(db, operations=[fake.operation])
    assert (await perform_call(context)).verdict == "allow"
    fake.action = replace(fake.action, targets=(MailTarget("home", "Archive"),))
    assert (await perform_call(context)).verdict == "ask"


async def test_daily_grant_limit_counts_each_contained_file(db):
    grant_scope = GrantScope("folder", ("/data",))
    await add_grant(db, grant_scope, daily_limit=3)
    contained_paths = (Path("/data/old/a"), Path("/data/old/b"))
    action = Action(
        Risk.SENSITIVE, "Move", targets=(Path("/data/old"),), grant_scope=grant_scope, contained_targets=contained_paths
    )
    fake = FakeOperation(action)
    context = await build_context(db, operations=[fake.operation])
    assert [(await perform_call(context)).verdict for _ in range(2)] == ["allow", "ask"]
    fake.action = replace(action, contained_targets=())
    assert [(await perform_call(context)).verdict for _ in range(2)] == ["allow", "ask"]


async def test_card_number_overrides_grant_and_allow_rule(db):
    await add_grant(db, GRANT_SCOPE)
    fake = FakeOperation(replace(SEND, outgoing_text="Card 4111 1111 1111 1111"))
    context = await build_context(db, operations=[fake.operation], config={"gate": {"allow": [{}]}})
    outcome = await perform_call(context)
    assert outcome.rule == GateRule("personal number")
    assert outcome.notice.details.approval.grant is None


async def test_rule_precedence_is_deny_ask_allow(db):
    rule = {"target": "*@example.org"}
    for tables, expected_table in [("allow", "allow"), ("allow ask", "ask"), ("allow ask deny", "deny")]:
        config = {"gate": {table: [{"operation": "other"}, rule] for table in tables.split()}}
        context = await build_context(db, operations=[FakeOperation(SEND).operation], config=config)
        outcome = await perform_call(context)
        assert outcome.verdict == expected_table
        assert outcome.rule == GateRule(f"gate.{expected_table}", 2)


async def test_allow_rule_must_name_targets_in_tainted_run(db):
    for rule, expected_verdict in [({"operation": "fake"}, "ask"), ({"target": "anna@example.org"}, "allow")]:
        config = {"gate": {"allow": [rule]}}
        context = await build_context(db, operations=[FakeOperation(SEND).operation], config=config, taint=TAINT)
        assert (await perform_call(context)).verdict == expected_verdict


async def test_deny_rule_matches_contained_file_through_dispatch(db):
    fake = FakeOperation(
        Action(Risk.WRITE, "Move", targets=(Path("/data"),), contained_targets=(Path("/data/tax/2026.txt"),))
    )
    config = {"gate": {"deny": [{"target": "/data/tax"}]}}
    context = await build_context(db, operations=[fake.operation, execute_operation], config=config)
    outcome = await perform_call(context, "execute_operation", id="fake")
    assert outcome.rule == GateRule("gate.deny", 1)
    assert outcome.result.operation == "fake"
    assert fake.executions == []


async def test_allowed_tools_restricts_background_run(db):
    fake = FakeOperation(Action(Risk.READ, "Read"))
    context = await build_context(db, operations=[fake.operation], routine=build_routine(allowed_tools=("other",)))
    assert (await perform_call(context)).rule == GateRule("allowed-tools")
    fake.action = replace(fake.action, is_intrinsic=True)
    assert (await perform_call(context)).verdict == "allow"


async def test_writes_are_denied_until_requested_plan_is_approved(db):
    fake = FakeOperation(Action(Risk.WRITE, "Write"))
    payload = OwnerPayload(requests_plan=True)
    context = await build_context(db, operations=[fake.operation, update_plan], payload=payload)
    assert (await perform_call(context)).rule == GateRule("plan first")
    tasks = [{"id": "1", "title": "Write"}]
    await approve_notice(db, (await perform_call(context, "update_plan", key="plan", tasks=tasks)).notice)
    outcome = await perform_call(context, "update_plan", key="plan", tasks=tasks)
    assert outcome.result.code is ResultCode.PLAN_APPROVED
    assert (await perform_call(context)).verdict == "allow"


async def test_no_setting_allows_forbidden_or_destructive_call(db):
    generator = random.Random(16)
    await add_grant(db, GRANT_SCOPE)
    await add_grant(db, GRANT_SCOPE, routine_name=ROUTINE.name, digest=compute_digest(ROUTINE))
    fake = FakeOperation(SEND)
    for _ in range(20):
        context = await build_context(
            db,
            operations=[fake.operation],
            config={"gate": {"allow": generator.choice([[], [{}], [{"target": "*"}]])}},
            routine=generator.choice([None, ROUTINE]),
            taint=generator.choice([None, TAINT]),
        )
        flag_names = ("is_safe_unattended", "is_side_effect_free", "is_persistent", "is_intrinsic")
        flags = {name: generator.random() < 0.5 for name in flag_names}
        fake.action = replace(SEND, risk=Risk.FORBIDDEN, **flags)
        assert (await perform_call(context)).rule == GateRule("forbidden")
        fake.action = replace(SEND, risk=Risk.DESTRUCTIVE, **flags)
        assert (await perform_call(context)).notice.details.approval.grant is None
    assert fake.executions == []
