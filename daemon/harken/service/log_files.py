"""Read the home's log files as one stream, and capture the service's standard error."""

import faulthandler
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harken.common.home import Home

MAX_STDERR_LOG_BYTES = 1 << 20
TIMESTAMP_FORMAT = "%Y-%m-%d %H:%M:%S"
_TIMESTAMP_PATTERN = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


def get_stderr_log_path(home: Home) -> Path:
    """Return the path of the file that receives the service's standard error."""
    return home.logs / "service.log"


def capture_stderr(home: Home) -> None:
    """Redirect this process's standard error to the service's log, write a start marker, and enable faulthandler.

    This records what bypasses logging: startup errors, crashes, and the traceback of a watchdog abort. A log larger
    than MAX_STDERR_LOG_BYTES is rotated first.
    """
    path = get_stderr_log_path(home.create())
    if path.exists() and path.stat().st_size > MAX_STDERR_LOG_BYTES:
        path.replace(path.with_name(f"{path.name}.1"))
    with path.open("ab") as file:
        os.dup2(file.fileno(), 2)
    os.write(2, f"{time.strftime(TIMESTAMP_FORMAT)} INFO Starting (pid {os.getpid()}).\n".encode())
    faulthandler.enable()


def read_stderr_tail(home: Home) -> str:
    """Return the last 12 lines that the service wrote to standard error since its latest start."""
    path = get_stderr_log_path(home)
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    latest_output = re.split(r"(?m)^.* INFO Starting \(pid \d+\)\.$", text)[-1]
    return "\n".join(latest_output.strip().splitlines()[-12:])


class LogReader:
    """Read all log files of a home incrementally, across rotations."""

    def __init__(self, home: Home) -> None:
        self._directory = home.logs
        self._offsets: dict[int, int] = {}  # By inode, which rotation does not change.

    def read(self) -> list[str]:
        """Return the complete lines written since the last call, oldest first, each prefixed with its log's name."""
        offsets: dict[int, int] = {}
        files = [*sorted(self._directory.glob("*.log.1")), *sorted(self._directory.glob("*.log"))]
        entries = [entry for path in files for entry in self._read_new_lines(path, offsets)]
        self._offsets = offsets
        return [line for _, line in sorted(entries, key=lambda entry: entry[0])]

    def _read_new_lines(self, path: Path, offsets: dict[int, int]) -> Iterator[tuple[str, str]]:
        """Yield the timestamp and display text of each new line in `path`, and store its new offset in `offsets`."""
        try:
            file = path.open("rb")
        except FileNotFoundError:
            return
        with file:
            status = os.fstat(file.fileno())
            start = self._offsets.get(status.st_ino, 0)
            start = file.seek(start if start <= status.st_size else 0)
            content = file.read()
        complete_lines = content[: content.rfind(b"\n") + 1]
        offsets[status.st_ino] = start + len(complete_lines)
        timestamp = time.strftime(TIMESTAMP_FORMAT, time.localtime(status.st_mtime))
        for line in complete_lines.decode("utf-8", "replace").split("\n")[:-1]:
            with suppress(ValueError, KeyError, TypeError):  # The service's and the model's logs are not JSON.
                entry = json.loads(line)
                line = f"{entry['time'][:19].replace('T', ' ')} {entry['level']} {entry['message']}"
            # A line without a timestamp, as in a traceback, inherits that of the previous line.
            if timestamp_match := _TIMESTAMP_PATTERN.match(line):
                timestamp = timestamp_match[0]
            yield timestamp, f"{path.name.partition('.')[0]:<8} {line}"
