"""The RPC method that lists triage results."""

from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Limit, register_method
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.notices import TriageRow
from harken.store import triage_results


@register_method(methods.VERDICTS)
async def _list_verdicts(resident: Resident, peer: Peer, limit: Limit, held: bool = False) -> list[TriageRow]:
    return await triage_results.list_triage_results(resident.db, limit, only_deferred=held)
