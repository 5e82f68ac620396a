"""The RPC methods of the control socket. Every module in this package is imported automatically."""

import importlib
import pkgutil
from functools import partial

from harken.common.redaction import redact_json
from harken.common.text import sanitize_text
from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import FORWARDED_METHODS, METHODS
from harken.rpc.peer import Method, Peer
from harken.rpc.protocol import RpcMethod

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


async def _forward_to_worker(resident: Resident, method: RpcMethod[object], /, **params: object) -> object:
    return await resident.worker.forward(method, **redact_json(params, sanitize_text))


def bind_methods(resident: Resident, peer: Peer) -> dict[str, Method]:
    """Return all RPC methods by name, bound to `resident` and to the connection `peer`."""
    return {
        **{name: partial(method, resident, peer) for name, method in METHODS.items()},
        **{name: partial(_forward_to_worker, resident, name) for name in FORWARDED_METHODS},
    }
