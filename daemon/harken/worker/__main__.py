"""The worker's entry point. The resident starts it with their socket as standard input."""

import asyncio
import gc
import os
import socket
import warnings
from contextlib import suppress

from harken.common.home import Home
from harken.service import log_setup
from harken.service.code_guard import CodeGuard
from harken.service.installed_code import FINGERPRINT_VARIABLE


def main() -> None:
    """Serve the resident until it disconnects. Exit early if the installed code has changed."""
    home = Home.find()
    log_setup.configure_logging(home, "worker")
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    warnings.simplefilter("ignore")
    if FINGERPRINT_VARIABLE not in os.environ:
        from harken.worker.released_resident import serve_released_resident

        asyncio.run(serve_released_resident(home, connection))
        return
    code_guard = CodeGuard(os.environ.pop(FINGERPRINT_VARIABLE))
    gc.disable()  # The import creates many objects and no garbage.
    from harken.worker.worker import serve_resident

    if code_guard.has_changed():  # The resident detects the same change when this process exits.
        return
    gc.freeze()
    gc.enable()
    gc.set_threshold(20_000)

    async def serve_and_exit() -> None:
        with suppress(asyncio.CancelledError):  # The installed code changed while the databases were opened.
            await serve_resident(home, connection, code_guard)
        os._exit(0)  # A thread that is blocked on a server must not keep the process alive.

    asyncio.run(serve_and_exit())


main()
