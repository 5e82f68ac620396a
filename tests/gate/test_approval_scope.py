"""What an answer to an approval covers."""

import hashlib
from dataclasses import replace
from pathlib import Path

from harken.gate.approvals import MAX_DENIALS_PER_RUN
from harken.operations.operation import Action, Risk
from harken.security.targets import MailTarget, NamedTarget
from harken.store import grants, notice_replies
from harken.store.grants import GrantScope
from harken.store.step_types import APPROVAL_RULE, REFUSED_BEFORE_RULE, GateRule, ResultCode
from tests.gate.context_builder import build_context, build_routine, reclaim_run
from tests.gate.fake_calls import FakeOperation, approve_notice, deny_notice, perform_call

GRANT_SCOPE = GrantScope("exactly", ("example.org",))
POST = Action(Risk.SENSITIVE, "Post", "preview", (NamedTarget("example.org"),), GRANT_SCOPE)


async def test_approval_survives_restart_and_covers_one_call(db):
    fake = FakeOperation(POST)
    context = await build_context(db, operations=[fake.operation])
    notice = (await perform_call(context, key="first", text="a")).notice
    assert (await perform_call(context, key="first", text="a")).notice.id == notice.id
    assert fake.executions == []
    await approve_notice(db, notice)
    context = await reclaim_run(context)
    assert (await perform_call(context, key="first", text="a")).rule == GateRule(APPROVAL_RULE, notice.id)
    assert (await perform_call(context, key="second", text="a")).notice.id != notice.id
    assert fake.executions == ["a"]


async def test_approval_does_not_cover_changed_call(db):
    changed_calls = [
        (POST, "b"),
        (replace(POST, targets=(NamedTarget("example.net"),)), "a"),
        (replace(POST, preview="another preview"), "a"),
        (replace(POST, contained_targets=(Path("/data/new"),)), "a"),
    ]
    for index, (action, text) in enumerate(changed_calls):
        fake = FakeOperation(POST)
        context = await build_context(db, operations=[fake.operation])
        notice = (await perform_call(context, key=f"call{index}", text="a")).notice
        await approve_notice(db, notice)
        fake.action = action
        assert (await perform_call(context, key=f"call{index}", text=text)).notice.id != notice.id
        assert fake.executions == []


async def test_approval_does_not_override_forbidden(db):
    fake = FakeOperation(POST)
    context = await build_context(db, operations=[fake.operation])
    await approve_notice(db, (await perform_call(context, key="call")).notice, always=True)
    fake.action = replace(POST, risk=Risk.FORBIDDEN)
    assert (await perform_call(context, key="call")).rule == GateRule("forbidden")
    assert fake.executions == []


async def test_digest_of_typed_targets_matches_stored_approvals(db):
    action = replace(POST, targets=(Path("/data"), MailTarget("work", "INBOX")), contained_targets=(Path("/data/a"),))
    context = await build_context(db, operations=[FakeOperation(action).operation])
    notice = (await perform_call(context, text="a")).notice
    released_form = b'["fake", {"text": "a"}, ["/data", "INBOX in work"], "preview", ["/data/a"]]'
    assert notice.details.approval.digest == hashlib.sha256(released_form).hexdigest()[:32]


async def test_always_creates_limited_grant(db):
    context = await build_context(db, operations=[FakeOperation(replace(POST, daily_limit=7)).operation])
    await approve_notice(db, (await perform_call(context)).notice, always=True)
    (grant,) = await grants.list_grants(db)
    assert grant.scope == GRANT_SCOPE
    assert grant.daily_limit == 7
    assert (await perform_call(context, text="other")).rule == GateRule("grant", grant.id)


async def test_denials_have_codes_and_end_further_requests(db):
    fake = FakeOperation(POST)
    context = await build_context(db, operations=[fake.operation])
    for index in range(MAX_DENIALS_PER_RUN):
        reason = "Too late." if index else ""
        key = f"call{index}"
        await deny_notice(db, (await perform_call(context, key=key, text=key)).notice, reason)
        result = (await perform_call(context, key=key, text=key)).result
        assert result.status == "denied"
        assert result.code is (ResultCode.OWNER_DENIED_WITH_REASON if reason else ResultCode.OWNER_DENIED)
        assert (await perform_call(context, text=key)).rule == GateRule(REFUSED_BEFORE_RULE)
    assert (await perform_call(context, text="new")).rule == GateRule(REFUSED_BEFORE_RULE)
    assert fake.executions == []


async def test_expired_approval_denies_call(db):
    context = await build_context(db, operations=[FakeOperation(POST).operation])
    notice = (await perform_call(context, key="call")).notice
    async with db.write() as tx:
        await notice_replies.expire_notice(tx, notice)
    result = (await perform_call(context, key="call")).result
    assert result.status == "denied"
    assert result.code is None


async def test_persistent_approval_is_shared_only_for_same_permission(db):
    async def request_approval(routine_name, grant_scope, text):
        fake = FakeOperation(replace(POST, is_persistent=True, grant_scope=grant_scope))
        context = await build_context(db, operations=[fake.operation], routine=build_routine(routine_name))
        return (await perform_call(context, text=text)).notice.id

    notice_id = await request_approval("nightly", GRANT_SCOPE, "a")
    assert await request_approval("nightly", GRANT_SCOPE, "b") == notice_id
    assert await request_approval("weekly", GRANT_SCOPE, "a") != notice_id
    assert await request_approval("nightly", GrantScope("exactly", ("example.net",)), "a") != notice_id
