"""RPC methods for the daemon's status and config."""

import os

from harken import __version__
from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import register_method
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.status import DaemonStatus
from harken.store import flags, heartbeats


@register_method(methods.STATUS)
async def _get_status(resident: Resident, peer: Peer) -> DaemonStatus:
    failure = resident.store_monitor.build_heartbeat()
    if failure:  # The stored heartbeats may be stale or unreadable.
        current_heartbeats = [failure]
        is_paused = False
    else:
        current_heartbeats = await resident.health.list_heartbeats(resident.intake.config)
        is_paused = bool(await flags.PAUSED.get(resident.db))
    return {
        "state": "ok" if all(heartbeat.state == "ok" for heartbeat in current_heartbeats) else "degraded",
        "pid": os.getpid(),
        "worker_pid": resident.worker.pid,
        "version": __version__,
        "model": resident.intake.config.model.name,
        "paused": is_paused,
        "heartbeats": [heartbeats.serialize_heartbeat(heartbeat) for heartbeat in current_heartbeats],
    }


@register_method(methods.TIMEZONE)
async def _get_timezone(resident: Resident, peer: Peer) -> str:
    return resident.intake.config.timezone


@register_method(methods.RELOAD)
async def _reload_config(resident: Resident, peer: Peer) -> None:
    """Apply a new config or secret now, and retry the model and the event sources."""
    await resident.config_watcher.refresh()
    resident.worker.send_config(recreate_model=True)
    await resident.reconcile_components()
    await resident.reconnect_sources()
