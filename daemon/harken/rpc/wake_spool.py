"""Store each call of `harken wake` that reached no daemon in a file, until a daemon has recorded it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.home import Home, sync_directory, write_atomically

MAX_CALL_COUNT = 1000
MAX_TOTAL_BYTES = 16 << 20


class SpoolFullError(HarkenError):
    """Another call would exceed MAX_CALL_COUNT or MAX_TOTAL_BYTES."""


@dataclass(frozen=True)
class SpooledCall:
    """A call of the webhook `name`, which awaits delivery."""

    key: str  # The idempotency key. The call may also have reached a daemon that died before it answered.
    name: str
    text: str
    called_at: float


@contextmanager
def _lock_spool(home: Home) -> Iterator[None]:
    descriptor = os.open(home.wake_spool, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def list_call_files(home: Home) -> list[Path]:
    """Return the spooled files, oldest first. Their names begin with a sequence number, not with a time."""
    return sorted(home.wake_spool.glob("[0-9]" * 12 + "-*.json"))


def append_call(home: Home, call: SpooledCall) -> None:
    """Write `call` durably to the spool of `home`. Raise SpoolFullError if it would exceed a limit."""
    record = {"key": call.key, "name": call.name, "text": call.text, "called_at": call.called_at}
    content = json.dumps(record).encode()
    home.wake_spool.mkdir(mode=0o700, exist_ok=True)
    with _lock_spool(home):
        for partial_file in home.wake_spool.glob(".*.part"):  # Left by a command that was killed.
            partial_file.unlink()
        paths = list_call_files(home)
        total_bytes = len(content) + sum(map(_get_file_size, paths))
        if len(paths) >= MAX_CALL_COUNT or total_bytes > MAX_TOTAL_BYTES:
            raise SpoolFullError(
                f"{home.wake_spool} is at its limit of {MAX_CALL_COUNT:,} calls or {MAX_TOTAL_BYTES >> 20} MiB."
            )
        sequence_number = int(paths[-1].name.partition("-")[0]) + 1 if paths else 1
        write_atomically(home.wake_spool / f"{sequence_number:012d}-{call.key}.json", content)
    sync_directory(home.wake_spool)
    sync_directory(home.root)


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # A daemon has delivered it.
        return 0


def read_call(path: Path) -> SpooledCall:
    """Return the call in the spool file `path`. Raise ValueError if the file is malformed."""
    match json.loads(path.read_bytes()):
        case {"key": str(key), "name": str(name), "text": str(text), "called_at": float(called_at)} if (
            0 <= called_at < 1e11
        ):
            return SpooledCall(key, name, text, called_at)
    raise ValueError("a field is missing or invalid")
