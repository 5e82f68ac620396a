"""Exec an MCP server's command, after forking a reaper that kills its process group when Harken disconnects.

The MCP client starts each server in its own session, which would outlive a killed worker. Standard error is a socket,
and the kernel closes Harken's end of it however Harken exits. This script is run by path, and must import only the
standard library.
"""

import os
import select
import signal
import sys
import time

GRACE_SECONDS = 2  # Between SIGTERM and SIGKILL.


def reap_process_group() -> None:
    """Wait until the peer of stderr closes. Then send this process group SIGTERM, and SIGKILL after GRACE_SECONDS."""
    os.close(0)
    os.close(1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    select.select([2], [], [])
    os.killpg(0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    if os.fork() == 0:
        if os.fork() == 0:  # twice, so that the server has no child that it did not start
            reap_process_group()
        os._exit(0)
    os.wait()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    try:
        os.execvp(sys.argv[1], sys.argv[1:])
    except OSError as error:
        sys.exit(f"{sys.argv[1]} cannot be run: {error.strerror}")
