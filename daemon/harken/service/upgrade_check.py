"""Ask the installed code, in a child process, whether it can take over a home."""

import asyncio
import os
import shutil
import sys

from harken.common.errors import describe_error
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.processes.module_run import run_module

# A resident of any earlier version runs this module with one argument, a scratch directory. Keep that interface.
CHECK_MODULE = "harken.resident.self_check"
TIMEOUT_SECONDS = 300


async def check_installed_code(home: Home) -> str | None:
    """Return why the installed code cannot start in `home`, or None if it can. `home` is not modified."""
    scratch_directory = home.data / "upgrade-check"
    environment = {**os.environ, "HARKEN_HOME": str(home.root), "HARKEN_QUIET": "1"}
    environment.pop("NOTIFY_SOCKET", None)
    shutil.rmtree(scratch_directory, ignore_errors=True)
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            process = await run_module(CHECK_MODULE, scratch_directory, environment=environment)
    except TimeoutError:
        return f"Its trial start exceeded the timeout of {TIMEOUT_SECONDS} s."
    except OSError as error:
        return f"{sys.executable} cannot be run: {describe_error(error)}"
    finally:
        shutil.rmtree(scratch_directory, ignore_errors=True)
    if process.returncode == 0:
        return None
    last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    reason = truncate_line(last_line, 400) or f"Its trial start exited with code {process.returncode}"
    return reason.rstrip(".") + "."
