import time

import pytest

from harken.common.errors import HarkenError
from harken.security.taint import Taint
from harken.store import grants, heartbeats, notice_replies, notices, outbox, runs, threads, wakes
from harken.store.grants import Grant, GrantScope
from harken.store.notice_details import (
    ApprovalTerms,
    NoticeDetails,
    deserialize_notice_details,
    serialize_notice_details,
)

GRANT = Grant("send_mail", GrantScope("exactly", ("a@example.org",)), 5, None, None)
GRANT_JSON = {
    "operation": "send_mail",
    "reach": {"kind": "exactly", "values": ["a@example.org"]},
    "per_day": 5,
    "routine": None,
    "digest": None,
    "id": 0,
    "created": 0,
}


async def add_approval(tx, *, grant=GRANT, lifetime=600):
    """Return an approval for which a new run waits."""
    run = await wakes.enqueue_owner_message(tx, "hello")
    terms = ApprovalTerms(grant=grant, is_persistent=False, risk="sensitive", digest="digest")
    details = NoticeDetails(approval=terms, expires_at=time.time() + lifetime)
    notice = await notices.add_notice(
        tx, "approval", "title", "body", thread_id=run.thread_id, run_id=run.id, details=details
    )
    await runs.suspend_run(tx, run.id, notice.id)
    return notice


async def send_due(tx, surface):
    """Send everything that is due on `surface`, and return the ids of the notices."""
    notice_ids = []
    while (await outbox.refresh_outbox(tx, surface, 0)).due_count:
        batch = await outbox.claim_batch(tx, surface, combine=False)
        await outbox.mark_sent(tx, surface, batch.message_id)
        notice_ids += [notice.id for notice in batch.notices]
    return notice_ids


async def set_health(tx, name, state, *, network=False):
    await heartbeats.record_heartbeat(tx, name, state, "detail", is_network_failure=network)
    await heartbeats.report_health_changes(tx)


@pytest.mark.parametrize(
    ("data", "details"),
    [
        ({}, NoticeDetails()),
        (
            {"grant": GRANT_JSON, "standing": True, "risk": "write", "lapses": 9.5, "digest": "d"},
            NoticeDetails(
                approval=ApprovalTerms(grant=GRANT, is_persistent=True, risk="write", digest="d"), expires_at=9.5
            ),
        ),
        (
            {"grant": None, "standing": False, "risk": "destructive", "digest": "d"},
            NoticeDetails(approval=ApprovalTerms(grant=None, is_persistent=False, risk="destructive", digest="d")),
        ),
        ({"options": [], "parks": True}, NoticeDetails(options=(), resumes_run=True)),
        ({"answer": True, "links": ["a.example/b"]}, NoticeDetails(is_answer=True, live_links=("a.example/b",))),
        ({"digest": True}, NoticeDetails(is_digest=True)),
        ({"network": False}, NoticeDetails(is_network_failure=False)),
        ({"ends": [1, 2]}, NoticeDetails(recovered_notice_ids=(1, 2))),
        ({"lapses": 1.0, "budget": "{}"}, NoticeDetails(expires_at=1.0, budget_json="{}")),
        ({"away": 0.0}, NoticeDetails(downtime_seconds=0.0)),
        ({"bounce": "failed", "excluded_surface": "e"}, NoticeDetails(bounce_status="failed", excluded_surface="e")),
    ],
)
def test_details_keep_their_stored_form(data, details):
    assert deserialize_notice_details(data) == details
    assert serialize_notice_details(details) == data


async def test_notice_is_added_once_for_a_key_and_taints_its_new_thread(tx):
    taint = Taint("a mail", local_only=True)
    notice = await notices.add_notice(tx, "message", "first", "body", key="key", taint=taint)
    assert await notices.add_notice(tx, "message", "second", "body", key="key") == notice
    assert await threads.list_taints(tx) == {notice.thread_id: taint}
    assert notices.serialize_notice(notice)["source"] == "local only: a mail"


async def test_tainted_run_keeps_only_links_that_it_did_not_compose(tx):
    run = await wakes.enqueue_owner_message(tx, "Read https://known.example/page")
    await threads.add_taint(tx, run.thread_id, Taint("a page"))
    body = "https://known.example/page and https://other.example/private"
    notice = await notices.add_notice(tx, "message", "title", body, thread_id=run.thread_id, run_id=run.id)
    assert notice.taint == Taint("a page")
    assert notice.details.live_links == ("known.example/page",)
    assert "https://known.example/page" in notice.body
    assert "https://other.example" not in notice.body


@pytest.mark.parametrize(
    ("reply", "verdict", "grant_count"), [("Yes!", "once", 0), ("always", "always", 1), ("not now", "denied", 0)]
)
async def test_reply_decides_an_approval_once_and_resumes_its_run(tx, reply, verdict, grant_count):
    notice = await add_approval(tx)
    assert await notice_replies.reply_to_notice(tx, notice, reply) == notice.run_id
    closed_notice = await notices.get_notice(tx, notice.id)
    assert closed_notice.verdict == verdict
    assert (await runs.get_run(tx, notice.run_id)).state == "queued"
    assert len(await grants.list_grants(tx)) == grant_count
    with pytest.raises(HarkenError):
        await notice_replies.reply_to_notice(tx, closed_notice, "yes")


async def test_invalid_reply_leaves_an_approval_open(tx):
    cases = [({}, "yes please"), ({"grant": None}, "always"), ({"lifetime": -1}, "yes")]
    for options, reply in cases:
        notice = await add_approval(tx, **options)
        with pytest.raises(HarkenError):
            await notice_replies.reply_to_notice(tx, notice, reply)
    assert len(await notices.list_open_approvals(tx)) == len(cases)


async def test_number_selects_an_option_and_starts_a_run(tx):
    notice = await notices.add_notice(tx, "question", "title", "body", details=NoticeDetails(options=("red", "blue")))
    (wake,) = await wakes.list_run_wakes(tx, await notice_replies.reply_to_notice(tx, notice, "2"))
    assert (wake.text, wake.notice_id) == ("blue", notice.id)


async def test_each_surface_sends_each_open_notice_once(tx):
    await outbox.register_surface(tx, "desktop", "address", 0)
    await outbox.register_surface(tx, "email", "address", 0)
    notice = await notices.add_notice(tx, "message", "title", "body")
    bounce = await notices.add_notice(tx, "message", "title", "body", details=NoticeDetails(excluded_surface="email"))
    await notices.close_notice(tx, (await notices.add_notice(tx, "message", "closed", "body")).id)
    assert await send_due(tx, "desktop") == [notice.id, bounce.id]
    assert await send_due(tx, "email") == [notice.id]
    assert await send_due(tx, "desktop") == []


async def test_interrupted_send_is_repeated_under_the_same_message_id(tx):
    await outbox.register_surface(tx, "phone", "address", 0)
    await notices.add_notice(tx, "message", "title", "body")
    await outbox.refresh_outbox(tx, "phone", 0)
    first_batch = await outbox.claim_batch(tx, "phone", combine=False)
    second_batch = await outbox.claim_batch(tx, "phone", combine=False)
    assert second_batch.message_id == first_batch.message_id
    assert (first_batch.is_possible_duplicate, second_batch.is_possible_duplicate) == (False, True)


async def test_fallback_surface_sends_only_while_the_primary_fails(tx):
    await outbox.register_surface(tx, "primary", "address", 0, [])
    await outbox.register_surface(tx, "fallback", "address", 0, ["primary"])
    notice = await notices.add_notice(tx, "message", "title", "body")
    assert await send_due(tx, "fallback") == []
    await heartbeats.record_heartbeat(tx, "primary", "failed", "detail")
    assert await send_due(tx, "fallback") == [notice.id]
    assert await send_due(tx, "primary") == []


async def test_network_failure_and_its_recovery_are_sent_only_after_the_grace_period(tx):
    await outbox.register_surface(tx, "phone", "address", 0)
    await set_health(tx, "mail", "failed", network=True)
    assert await send_due(tx, "phone") == []
    await set_health(tx, "mail", "ok")
    assert await send_due(tx, "phone") == []

    await set_health(tx, "mail", "failed", network=True)
    assert (await outbox.refresh_outbox(tx, "phone", 0)).deferred_count == 1
    await outbox.refresh_outbox(tx, "phone", outbox.NETWORK_GRACE_SECONDS)
    (failure_id,) = await send_due(tx, "phone")
    await set_health(tx, "mail", "ok")
    (recovery_id,) = await send_due(tx, "phone")
    assert (await notices.get_notice(tx, recovery_id)).details.recovered_notice_ids == (failure_id,)
