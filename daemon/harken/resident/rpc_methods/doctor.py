"""RPC methods that run the checks of `harken doctor` in the daemon's environment."""

import json
import os

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.processes.module_run import run_module
from harken.resident.resident import Resident
from harken.resident.rpc_methods.registry import register_method
from harken.rpc import methods
from harken.rpc.peer import Peer
from harken.rpc.schemas.status import FindingJson


@register_method(methods.DOCTOR)
async def _run_doctor(resident: Resident, peer: Peer) -> list[FindingJson]:
    return await _run_checks(resident, "harken.doctor")


@register_method(methods.CHECK_DIRECTORIES)
async def _check_directories(resident: Resident, peer: Peer) -> list[FindingJson]:
    return await _run_checks(resident, "harken.doctor.directories")


async def _run_checks(resident: Resident, module_name: str) -> list[FindingJson]:
    """Run `module_name` in a child, which has the resident's environment, limits and privacy grants."""
    await resident.upgrade.require_current_code()
    environment = {**os.environ, "HARKEN_HOME": str(resident.home.root)}
    process = await run_module(module_name, environment=environment, new_session=True)
    if process.returncode:
        last_error_line = truncate_line(process.stderr.decode(errors="replace").strip().rpartition("\n")[2], 300)
        raise HarkenError(f"The checks ended with code {process.returncode}. {last_error_line}")
    findings: list[FindingJson] = json.loads(process.stdout.splitlines()[-1])
    return findings


@register_method(methods.UNSET_VARIABLES)
async def _list_unset_variables(resident: Resident, peer: Peer, names: list[str]) -> list[str]:
    return [name for name in names if not os.environ.get(name)]
