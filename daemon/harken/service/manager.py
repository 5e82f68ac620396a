"""The interface that systemd and launchd share: one definition file, which the owner may edit."""

import json
import os
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from harken.common.errors import HarkenError
from harken.common.home import Home, write_atomically

# Variables of the shell that the daemon needs too. None of them can hold a secret.
_INHERITED_PATH_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR")
_INHERITED_VARIABLES = ("TZ", "LANG", "PYTHON_KEYRING_BACKEND")
_STANDARD_BIN_DIRECTORIES = (
    "~/.local/bin",
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/usr/sbin",
    "/sbin",
)


class ServiceStatus(NamedTuple):
    """The state that the service manager reports, with the main process's pid if it has one."""

    state: Literal["running", "starting", "crashed", "stopped"]
    pid: int | None = None


class Installation(ABC):
    """The current user's service, as it relates to `home`. A user has one service, which runs one home."""

    kind: str

    def __init__(self, home: Home, definition_path: Path) -> None:
        self.home = home
        self.definition_path = definition_path
        # Records the home and the unedited definition, which is the base for merging the owner's edits.
        self._record_path = definition_path.with_name(f".{definition_path.name}.json")

    def _read_record(self) -> dict[str, str]:
        """Return the recorded `home` and `text`, or {} if the record or the definition is missing or unreadable."""
        with suppress(OSError, ValueError):
            return dict(json.loads(self._record_path.read_bytes())) if self.definition_path.exists() else {}
        return {}

    @property
    def installed_home(self) -> Path | None:
        """The root of the home that the installed service runs, or None if no service is installed."""
        root = self._read_record().get("home")
        return Path(root) if root else None

    @property
    def is_installed(self) -> bool:
        """Whether the service is installed for `home`."""
        return self.installed_home == self.home.root

    @property
    def command(self) -> list[str]:
        """The command line that the service manager runs."""
        # Symlinks are not resolved, because the interpreter locates its virtual environment from this path.
        return [os.path.abspath(sys.executable), "-P", "-m", "harken", "run", "--under", self.kind]

    @property
    def environment(self) -> dict[str, str]:
        """The service's variables: HARKEN_HOME, PATH, and those inherited from this shell."""
        shell_directories = filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
        standard_directories = filter(os.path.isdir, map(os.path.expanduser, _STANDARD_BIN_DIRECTORIES))
        path_directories = [*shell_directories, *standard_directories, os.path.dirname(self.command[0])]
        variables = {"HARKEN_HOME": str(self.home.root), "PATH": os.pathsep.join(dict.fromkeys(path_directories))}
        for name in _INHERITED_PATH_VARIABLES:
            if value := os.environ.get(name):
                variables[name] = os.path.abspath(os.path.expanduser(value))
        for name in _INHERITED_VARIABLES:
            if value := os.environ.get(name):
                variables[name] = value
        return variables

    def write_definition(self) -> Path | None:
        """Write the definition file, preserving the owner's edits.

        If the existing file cannot be merged, copy it first and return the copy's path. Otherwise return None.
        """
        generated_text = self.render()
        text = generated_text
        backup_path = None
        if self.definition_path.exists():
            try:
                text = self.merge(self._read_record()["text"], self.definition_path.read_text("utf-8"), generated_text)
            except KeyError, ValueError:
                backup_path = self.definition_path.with_name(f"{self.definition_path.name}.before")
                write_atomically(backup_path, self.definition_path.read_bytes())
        if self.definition_path.is_symlink() and not self.definition_path.is_file():
            raise HarkenError(
                f"{self.definition_path} is a link to {self.definition_path.readlink()}.",
                "Remove it, and install again.",
            )
        self.definition_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.definition_path, text.encode())
        write_atomically(self._record_path, json.dumps({"home": str(self.home.root), "text": generated_text}).encode())
        return backup_path

    def remove_definition(self) -> None:
        """Delete the definition file and its record, if they exist."""
        self.definition_path.unlink(missing_ok=True)
        self._record_path.unlink(missing_ok=True)

    def find_warning(self) -> HarkenError | None:
        """Return the reason why the service will not run at all times, or None if there is none."""
        return None

    @abstractmethod
    def render(self) -> str:
        """Return the text of the definition file, without the owner's edits."""

    @abstractmethod
    def merge(self, base: str, edited: str, updated: str) -> str:
        """Return the definition `updated`, with the changes from `base` to `edited` applied to it."""

    @abstractmethod
    def get_status(self) -> ServiceStatus:
        """Return the service's status. Raise HarkenError if the service manager is unreachable."""

    @abstractmethod
    def enable(self) -> None:
        """Make the service start at login."""

    @abstractmethod
    def uninstall(self) -> None:
        """Unregister the stopped service and delete its definition."""

    @abstractmethod
    def start(self) -> None:
        """Request a start of the service, without waiting until it is ready."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the service, and wait until it has stopped."""


def read_template(name: str) -> str:
    """Return the text of the bundled service definition template `name`."""
    from importlib.resources import files

    return (files("harken_data") / "systemd" / name).read_text("utf-8")


def merge_edits(base: dict[Any, Any], edited: dict[Any, Any], updated: dict[Any, Any]) -> dict[Any, Any]:
    """Return the recursive three-way merge of `edited` and `updated`, which derive from `base`.

    In a conflict, `edited` has priority.
    """
    merged = {}
    for key in updated | edited:
        base_value = base.get(key)
        edited_value = edited.get(key)
        updated_value = updated.get(key)
        if isinstance(base_value, dict) and isinstance(edited_value, dict) and isinstance(updated_value, dict):
            merged[key] = merge_edits(base_value, edited_value, updated_value)
            continue
        value = updated_value if edited_value == base_value else edited_value
        if value is not None:
            merged[key] = value
    return merged


def run_command(*command: str, timeout: float = 60) -> tuple[int, str]:
    """Run `command`, and return its exit code and its standard output, or after a failure any standard error.

    The exit code is 127 if the program is not installed, and 124 if it exceeds `timeout` seconds.
    """
    import subprocess

    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except FileNotFoundError:
        return 127, f"{command[0]} is not installed"
    except subprocess.TimeoutExpired:
        return 124, f"{command[0]} did not answer in {timeout} s"
    output = process.stderr if process.returncode and process.stderr else process.stdout
    return process.returncode, output.strip()
