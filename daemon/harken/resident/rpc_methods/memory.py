"""The memory RPC methods. The worker implements them, and `MemoryCalls` declares their parameters."""

from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import FORWARDED_METHODS, METHODS
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.memory import ErasureReport

FORWARDED_METHODS += [
    methods.MEMORY_ADD,
    methods.MEMORY_SEARCH,
    methods.MEMORY_LIST,
    methods.MEMORY_SCOPES,
    methods.MEMORY_SHOW,
    methods.MEMORY_EDIT,
    methods.MEMORY_PIN,
    methods.MEMORY_CONFIRM,
    methods.MEMORY_MOVE,
    methods.MEMORY_PLACE,
    methods.MEMORY_IMPORT,
    methods.MEMORY_LINK,
    methods.MEMORY_INDEX,
    methods.MEMORY_EXPORT,
]


async def _forget_memories(resident: Resident, peer: Peer, /, **params: object) -> ErasureReport:
    try:
        return await resident.worker.forward(methods.MEMORY_FORGET, **params)
    finally:
        resident.halt_revoked_runs()  # Forgetting may have cancelled runs.
        resident.on_stored()


METHODS[methods.MEMORY_FORGET] = _forget_memories
