"""RPC methods for deferred notices and the owner's notice preferences."""

from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Id, Limit, register_method
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.notices import HeldNoticeRow, PreferenceRow
from harken.store import notice_policy, preferences
from harken.store.preferences import PreferenceKind


@register_method(methods.HELD)
async def _list_held_notices(resident: Resident, peer: Peer, limit: Limit) -> list[HeldNoticeRow]:
    return await notice_policy.list_deferred_notices(resident.db, limit)


@register_method(methods.PREFER)
async def _add_preference(resident: Resident, peer: Peer, way: PreferenceKind, id: Id, item: bool = False) -> str:
    """Store the preference `way` and return its receipt. `id` identifies a notice or, with `item`, a triaged wake."""
    set_preference = preferences.set_wake_preference if item else preferences.set_notice_preference
    async with resident.intake.write_transaction() as tx:
        preference = await set_preference(tx, way, id)
    return preference.receipt


@register_method(methods.PREFERENCES)
async def _list_preferences(resident: Resident, peer: Peer) -> list[PreferenceRow]:
    return [
        preferences.serialize_preference(preference) for preference in await preferences.list_preferences(resident.db)
    ]


@register_method(methods.REMOVE_PREFERENCE)
async def _remove_preference(resident: Resident, peer: Peer, id: Id) -> str:
    async with resident.intake.write_transaction() as tx:
        return str(await preferences.delete_preference(tx, id))
