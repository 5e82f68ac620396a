"""RPC methods that explain why a notice was sent, or why an event did or did not cause a wake."""

from harken.registry.triggers import get_trigger_type
from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Id, Text, register_method
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.timeline import NoticeTimeline, RunTimeline, WakeExplanation
from harken.store import notices, timeline


@register_method(methods.WHY_NOTICE)
async def _explain_notice(resident: Resident, peer: Peer, id: Id) -> RunTimeline | NoticeTimeline:
    notice = await notices.get_notice(resident.db, id)
    if notice.run_id:
        return await timeline.build_run_timeline(resident.db, notice.run_id)
    return {"id": None, "entries": await timeline.build_notice_timeline(resident.db, notice)}


@register_method(methods.WHY_FILE)
async def _explain_file(resident: Resident, peer: Peer, path: Text) -> list[WakeExplanation]:
    return await _explain_event(resident, "files", path)


@register_method(methods.WHY_MAIL)
async def _explain_mail(resident: Resident, peer: Peer, id: Text) -> list[WakeExplanation]:
    return await _explain_event(resident, "mail", id)


async def _explain_event(resident: Resident, trigger_name: str, identifier: str) -> list[WakeExplanation]:
    explain_miss = get_trigger_type(trigger_name).explain_miss
    assert explain_miss
    return await explain_miss(resident.intake, identifier)
