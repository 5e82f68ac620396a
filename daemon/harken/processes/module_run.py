"""Run a module as a program, for children whose interface is a command line and an exit code.

`isolated_call` cannot serve these: the child may be another version of Harken, or a public command.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress


async def run_module(
    module_name: str,
    *arguments: str | os.PathLike[str],
    environment: Mapping[str, str],
    new_session: bool = False,
    terminate_seconds: float = 0,
) -> subprocess.CompletedProcess[bytes]:
    """Run `python -m module_name` with no input, and return its exit code and output. Raise OSError if it cannot start.

    On cancellation, such as by `asyncio.timeout`, the child is killed, and with `new_session` its process group too.
    With `terminate_seconds`, it first gets SIGTERM and that much time to exit.
    """
    command = [sys.executable, "-P", "-m", module_name, *arguments]
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        start_new_session=new_session,
    )
    try:
        stdout, stderr = await process.communicate()
    finally:
        if process.returncode is None:
            await _stop_process(process, new_session, terminate_seconds)
    return subprocess.CompletedProcess(command, await process.wait(), stdout, stderr)


async def _stop_process(process: asyncio.subprocess.Process, is_group_leader: bool, terminate_seconds: float) -> None:
    try:
        if terminate_seconds:
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.wait(), terminate_seconds)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            if is_group_leader:
                os.killpg(process.pid, signal.SIGKILL)
            else:
                process.kill()
