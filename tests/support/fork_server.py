"""Start the resident and the worker by forking a process that has already imported them.

The imports take about 5 CPU seconds, far more than most tests. A forked worker is not a child of its resident, and
both have every module loaded, so tests of the process tree, of memory or of imports must use real processes.
"""

import asyncio
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

PRELOADED_MODULES = (
    "harken.cli.main",
    "harken.resident.main",
    "harken.worker.worker",
    "harken.integrations.mail.smtp",
    "harken.integrations.mcp.connection",
    "pydantic_ai.models.openai",
    "openai.resources.chat.chat",
    "openai.lib.streaming",
    "genai_prices.data",
)
MAX_REQUEST_BYTES = 1 << 17


class ForkedProcess:
    """A forked program, with the members of `subprocess.Popen` that the tests use."""

    def __init__(self, socket_path, program, stdio, env, cwd):
        """`program` is "resident" or "worker", and `stdio` holds its three standard file descriptors."""
        request = {"program": program, "env": {name: str(value) for name, value in env.items()}, "cwd": str(cwd)}
        self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._connection.connect(str(socket_path))
        socket.send_fds(self._connection, [json.dumps(request).encode()], stdio)
        self.pid = int(self._connection.recv(20))
        self.returncode = None

    def poll(self):
        """Return the exit code, or None if the process is still running."""
        if self.returncode is None:
            with suppress(BlockingIOError):
                self.returncode = int(self._connection.recv(20, socket.MSG_DONTWAIT))
                self._connection.close()
        return self.returncode

    def wait(self, timeout=None):
        """Wait for the exit code and return it. Raise TimeoutExpired after `timeout` seconds."""
        if self.returncode is None and not select.select([self._connection], [], [], timeout)[0]:
            raise subprocess.TimeoutExpired(f"pid {self.pid}", timeout)
        return self.poll()

    def send_signal(self, signal_number):
        """Send `signal_number` to the process, unless it has exited."""
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)


class AsyncForkedProcess(ForkedProcess):
    """A forked program, with the members of `asyncio.subprocess.Process` that the resident uses."""

    async def wait(self):
        while self.poll() is None:
            await asyncio.sleep(0.01)
        return self.returncode


@contextmanager
def start_fork_server(*arguments, module=__name__):
    """Run `module` as a fork server, and yield its process and socket path. Requests queue while it imports."""
    with (
        tempfile.TemporaryDirectory(prefix="fork-server-", dir="/tmp") as directory,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        socket_path = Path(directory, "socket")
        listener.bind(str(socket_path))
        listener.listen()
        process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            stdin=listener,
            cwd=Path(__file__).parents[2],
            env={"HOME": directory, "OPENBLAS_NUM_THREADS": "1"},
        )
        listener.close()
        try:
            yield process, socket_path
        finally:
            process.kill()
            process.wait()


def preload_modules():
    """Import PRELOADED_MODULES, so that forked processes inherit them."""
    for module in PRELOADED_MODULES:
        importlib.import_module(module)


def _fork_program(connection):
    """Fork the requested program and return its name in the child. The parent reports the pid and exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    message, stdio, _, _ = socket.recv_fds(connection, MAX_REQUEST_BYTES, 3)
    request = json.loads(message)
    pid = os.fork()
    if pid == 0:
        connection.close()
        if request["program"] == "worker":
            os.setsid()
        for target, descriptor in enumerate(stdio):
            os.dup2(descriptor, target)
            os.close(descriptor)
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["env"])
        time.tzset()
        return request["program"]
    for descriptor in stdio:
        os.close(descriptor)
    connection.send(str(pid).encode())
    connection.send(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])).encode())
    os._exit(0)


def serve_requests():
    """Serve the listening socket on standard input. Return (program, socket_path), only in a forked child."""
    listener = socket.socket(fileno=os.dup(0))
    socket_path = listener.getsockname()
    parent_pid = os.getppid()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while os.getppid() == parent_pid:
        if not select.select([listener], [], [], 5)[0]:
            continue
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                try:
                    return _fork_program(connection), socket_path
                except OSError, ValueError:  # The client was killed.
                    os._exit(1)
    sys.exit()


def run_program(program, socket_path):
    """Run `program` in this process. A resident requests its workers from `socket_path`."""
    if program == "worker":
        runpy.run_module("harken.worker", run_name="__main__")
        return
    create_subprocess_exec = asyncio.create_subprocess_exec

    async def create_process(*command, **options):
        if "harken.worker" in command:
            return AsyncForkedProcess(socket_path, "worker", [options["stdin"], 1, 2], options["env"], os.getcwd())
        return await create_subprocess_exec(*command, **options)

    asyncio.create_subprocess_exec = create_process
    sys.argv = ["harken", "run"]
    runpy.run_module("harken", run_name="__main__")


if __name__ == "__main__":
    preload_modules()
    run_program(*serve_requests())
