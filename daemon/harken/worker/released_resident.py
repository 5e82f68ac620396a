"""Act as the worker of a resident of release 0.1.0, which cannot restart itself and must not get a migration."""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.rpc.peer import Method, Peer
from harken.rpc.protocol import MAX_REQUEST_BYTES
from harken.rpc.schemas.worker import WorkerState
from harken.service.upgrade_check import check_installed_code
from harken.store.upgrade import report_to_released_resident

log = logging.getLogger(__name__)

CAUSE = "Harken was upgraded, and the daemon still runs the previous version. Runs and some notices wait."
MANUAL_RESTART = "Run `harken service restart`."
AUTOMATIC_RESTART = "It is being restarted, so try again shortly. If this stays, see `harken status`."


class _RejectingMethods(dict[str, Method]):
    """Answer `ping`, and reject every other method with `remediation`."""

    def __init__(self, remediation: str) -> None:
        super().__init__(ping=_answer_ping)
        self._remediation = remediation

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Method:
        return self._reject_call

    async def _reject_call(self, /, **_: object) -> None:
        raise HarkenError(CAUSE, self._remediation)


async def _answer_ping(may_leave: bool) -> WorkerState:
    return {"leaving": may_leave, "stuck": 0}


async def serve_released_resident(home: Home, connection: socket.socket) -> None:
    """Report the upgrade and do no work. Restart the resident, unless only its terminal can start it again."""
    resident_process = psutil.Process(os.getppid())
    command = resident_process.cmdline()
    service_manager = command[command.index("--under") + 1] if "--under" in command[:-1] else None
    is_restartable = service_manager is not None or _was_started_in_background(home)
    remediation = AUTOMATIC_RESTART if is_restartable else MANUAL_RESTART
    # Before the first ping is answered: the resident's next heartbeat then announces this one.
    report_to_released_resident(home.store, CAUSE, remediation)
    reader, writer = await asyncio.open_unix_connection(sock=connection, limit=2 * MAX_REQUEST_BYTES)
    resident = Peer(reader, writer)
    serve_task = asyncio.create_task(resident.serve(_RejectingMethods(remediation)))
    if is_restartable:
        await _restart_resident(home, resident_process, service_manager)
    await serve_task


async def _restart_resident(home: Home, resident_process: psutil.Process, service_manager: str | None) -> None:
    if reason := await check_installed_code(home):
        cause = f"The newly installed Harken cannot start, so the previous one keeps running: {reason}"
        report_to_released_resident(home.store, cause, "Install a working version, then run `harken service restart`.")
        return
    if os.getppid() != resident_process.pid:  # It was stopped during the check.
        return
    log.info("Restarting the resident (pid %s) on the installed code.", resident_process.pid)
    if service_manager == "systemd":
        resident_process.send_signal(signal.SIGTERM)  # The unit has Restart=always.
    elif service_manager == "launchd":
        resident_process.kill()  # launchd restarts it only after an unsuccessful exit.
    else:
        subprocess.Popen([sys.executable, "-P", "-m", "harken", "service", "restart"], start_new_session=True)


def _was_started_in_background(home: Home) -> bool:
    """Return whether stderr, inherited from the resident, is the file that `start_in_background` opens."""
    with suppress(OSError):
        return os.path.samestat(os.fstat(sys.stderr.fileno()), os.stat(home.logs / "start.log"))
    return False
