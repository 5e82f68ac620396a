"""RPC methods for reminders and expectations."""

import uuid

from harken.common.errors import HarkenError
from harken.common.schedule import Schedule
from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Id, Limit, Text, register_method
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.notices import CreatedReminder, ReminderRow
from harken.skills.wake_rules import EventFilter
from harken.store import jobs


@register_method(methods.REMIND)
async def _add_reminder(
    resident: Resident, peer: Peer, schedule: Schedule, text: Text, unless: EventFilter | None = None
) -> CreatedReminder:
    if unless and unless.mail is not None and not resident.intake.config.mail:
        raise HarkenError("No mail account is set up, so mail cannot be waited for.")
    async with resident.db.write() as tx:
        job = await jobs.add_job(tx, f"reminder:{uuid.uuid4()}", schedule, text, event_filter=unless)
    await resident.reconcile_components()
    resident.timer.tick()
    return {"id": job.id, "due": job.due_at, "text": job.text, "receipt": job.receipt}


@register_method(methods.REMINDERS)
async def _list_reminders(resident: Resident, peer: Peer, limit: Limit) -> list[ReminderRow]:
    return [
        {
            "id": job.id,
            "due": job.due_at,
            "when": str(job.schedule),
            "text": job.text,
            "unless": str(job.event_filter) if job.event_filter else None,
        }
        for job in await jobs.list_reminders(resident.db, limit)
    ]


@register_method(methods.CANCEL_REMINDER)
async def _cancel_reminder(resident: Resident, peer: Peer, id: Id) -> str:
    async with resident.intake.write_transaction() as tx:
        return (await jobs.cancel_reminder(tx, id)).text
