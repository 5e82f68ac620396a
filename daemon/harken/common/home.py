"""The home: the directory that holds all of Harken's configuration and state."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from harken.common.errors import HarkenError


class Home:
    """The paths inside the home directory `root`. The constructor creates nothing."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.config = self.root / "config.toml"
        self.skills = self.root / "skills"
        self.persona = self.root / "persona.md"
        self.eval_cases = self.root / "evals"
        self.versions = self.root / "versions"
        self.secrets = self.root / "secrets"
        self.work = self.root / "work"
        self.files = self.root / "files"  # Files saved for the owner. Retention never deletes them.
        self.logs = self.root / "logs"
        self.cache = self.root / "cache"
        self.wake_spool = self.root / "spool"  # Calls of `harken wake` made while no daemon ran.
        self.revocations = self.root / "revocations"  # Outside data/, which a restore replaces.
        self.socket = self.root / "control.sock"
        # The databases are in a subdirectory, so that their writes raise no events for the watcher of config.toml.
        self.data = self.root / "data"
        self.store = self.data / "harken.db"
        self.memory = self.data / "memory.db"
        self.undo = self.data / "undo"
        self.last_good_config = self.data / "last-good-config.toml"

    @classmethod
    def find(cls) -> Self:
        """Return the home that HARKEN_HOME names, or `~/.harken` by default."""
        return cls(Path(os.environ.get("HARKEN_HOME") or "~/.harken"))

    @property
    def private_paths(self) -> list[Path]:
        """The paths of Harken's own state. Each is listed, because it may be a symbolic link out of `root`."""
        return [self.root, self.config, self.skills, self.data, self.secrets]

    def create(self) -> Self:
        """Create `root` and its required subdirectories, set the mode of `root` to 0700, and return self."""
        for directory in (self.root, self.skills, self.data, self.logs):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.chmod(0o700)
        return self

    @contextmanager
    def acquire_lock(self) -> Iterator[int]:
        """Hold the exclusive daemon lock of this home, and yield its file descriptor.

        Raise HarkenError if the lock is already held. The kernel releases it when the process exits.
        """
        with (self.root / "lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HarkenError(f"Harken is already running in {self.root}.", "See `harken status`.") from None
            yield file.fileno()


def write_atomically(path: Path, content: bytes) -> None:
    """Atomically replace `path`, or the target of that link, with a file of mode 0600 that holds `content`."""
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    with open(temporary_path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.replace(temporary_path, path)


def sync_directory(directory: Path) -> None:
    """Make the entries of `directory` survive a power failure."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def abbreviate_path(path: Path | str) -> str:
    """Return `path` with the user's home directory replaced by `~`."""
    text = str(path)
    user_directory = os.path.expanduser("~")
    return f"~{text.removeprefix(user_directory)}" if f"{text}/".startswith(f"{user_directory}/") else text
