"""RPC methods for the owner's requests, notices and answers."""

from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.text import sanitize_text
from harken.resident import owner_messages
from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Id, Limit, Text, register_method
from harken.resident.run_subscribers import Subscriber
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.events import EndedEvent
from harken.rpc.schemas.notices import NoticeJson
from harken.rpc.schemas.runs import PlanJson
from harken.store import notice_replies, notices, plans, runs

MAX_QUERY_CHARS = 2000  # The length of the message prefix that the worker searches for in advance.


@register_method(methods.ASK)
async def _submit_request(
    resident: Resident, peer: Peer, text: Text, thread: Id | None = None, files: tuple[Path, ...] = ()
) -> None:
    if confirmation := await resident.run_controller.execute_command(text):
        event: EndedEvent = {
            "kind": "ended",
            "run": None,
            "thread": thread,
            "state": "done",
            "answer": confirmation,
            "receipts": [],
            "notice": None,
        }
        peer.send_event(event)
        return
    resident.worker.notify("expect", text=sanitize_text(text[:MAX_QUERY_CHARS]))
    with resident.subscribers.register_follower(Subscriber(peer)) as follower:
        async with resident.intake.write_transaction() as tx:
            follower.run_id = (await owner_messages.submit_message(tx, resident.intake, text, thread, files)).id
        await resident.subscribers.follow_run(follower)


@register_method(methods.FOLLOW)
async def _follow_run(resident: Resident, peer: Peer, run: Id, takes_answer: bool = False) -> None:
    with resident.subscribers.register_follower(Subscriber(peer, run, takes_answer)) as follower:
        await resident.subscribers.follow_run(follower)


@register_method(methods.REPLY)
async def _reply_to_notice(
    resident: Resident, peer: Peer, id: Id, text: Text, files: tuple[Path, ...] = ()
) -> int | str | None:
    """Return the id of the run that continues from the reply, or the confirmation of a command such as `snooze`."""
    notice = await notices.get_notice(resident.db, id)
    if confirmation := await owner_messages.execute_command(resident.intake, resident.run_controller, text, notice):
        return confirmation
    async with resident.intake.write_transaction() as tx:
        return await owner_messages.submit_reply(tx, resident.intake, await notices.get_notice(tx, id), text, files)


@register_method(methods.APPROVE)
async def _approve_notice(resident: Resident, peer: Peer, id: Id, always: bool = False) -> int | None:
    async with resident.intake.write_transaction() as tx:
        return await notice_replies.approve_request(tx, await notices.get_notice(tx, id), always=always)


@register_method(methods.DENY)
async def _deny_notice(resident: Resident, peer: Peer, id: Id, reason: str = "") -> int | None:
    async with resident.intake.write_transaction() as tx:
        return await notice_replies.deny_request(tx, await notices.get_notice(tx, id), reason)


@register_method(methods.DISMISS)
async def _dismiss_notice(resident: Resident, peer: Peer, id: Id) -> None:
    async with resident.intake.write_transaction() as tx:
        notice = await notices.get_notice(tx, id)
        if notice.is_open and notice.kind == "approval":
            raise HarkenError(f"Notice {id} is an approval.", f"Use `harken approve {id}` or `harken deny {id}`.")
        await notices.close_notice(tx, id)
        await runs.resume_waiting_runs(tx, id)


@register_method(methods.INBOX)
async def _list_notices(resident: Resident, peer: Peer, limit: Limit, only_open: bool = False) -> list[NoticeJson]:
    newest_notices = await notices.list_recent_notices(resident.db, limit, only_open=only_open)
    return [notices.serialize_notice(notice) for notice in newest_notices]


@register_method(methods.PLAN)
async def _get_plan(resident: Resident, peer: Peer, run: Id) -> PlanJson | None:
    plan = await plans.find_plan(resident.db, (await runs.get_run(resident.db, run)).thread_id)
    return plans.serialize_plan(plan) if plan else None


@register_method(methods.WELCOME)
async def _send_welcome_notice(resident: Resident, peer: Peer, text: Text) -> None:
    async with resident.intake.write_transaction() as tx:
        await notices.add_notice(tx, "message", "Harken is running", text, key="welcome", urgency="urgent")
