"""RPC methods that stop, pause and resume runs."""

from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import Id, register_method
from harken.rpc import methods
from harken.rpc.peer import Peer


@register_method(methods.STOP)
async def _stop_runs(resident: Resident, peer: Peer, id: Id | None = None) -> list[int]:
    return await resident.run_controller.stop_runs(id)


@register_method(methods.PAUSE)
async def _pause_runs(resident: Resident, peer: Peer) -> None:
    await resident.run_controller.pause_runs()


@register_method(methods.RESUME)
async def _resume_runs(resident: Resident, peer: Peer) -> None:
    await resident.run_controller.resume_runs()
