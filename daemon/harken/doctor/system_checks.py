"""The checks of this machine: the keyring, the sandbox, the service, the databases and their disk."""

import os
import re
import shutil
import sys
from pathlib import Path

from harken import backup, service, store
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path
from harken.doctor.check_result import CheckWarning
from harken.processes import sandbox
from harken.rpc.client import get_daemon_pid
from harken.security import secrets
from harken.service import log_files
from harken.service.manager import run_command
from harken_memory import memory

MIN_FREE_BYTES = 200 << 20
# SQLite's locks and shared memory cannot be relied on across these.
_SHARED_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb\w*|afpfs|webdav|9p|virtiofs|vboxsf|prl_fs|drvfs|ceph|afs|lustre|fuse(\..*)?"
)


def check_keyring(home: Home) -> str:
    """Store and delete a temporary secret, and return a description. Raise CheckWarning if there is no keyring."""
    name = f"doctor.{os.getpid()}"
    try:
        secrets.store_secret(home, name, "a trial")
        secrets.remove_secret(home, name)
    except secrets.KeyringUnavailableError as error:
        remediation = "Unlock or install one, or keep secrets in private files: `harken secret set NAME --file`."
        raise CheckWarning(error.cause, remediation) from None
    return "It stored a value and gave it back."


def check_sandbox() -> str:
    """Run a command in the sandbox, and return a description. Raise HarkenError if that fails."""
    if error := sandbox.probe_sandbox():
        raise error
    return "It runs a command and confines it."


def check_service(home: Home) -> str:
    """Return a description of the service's state.

    Raise HarkenError if it has crashed or is stopped. Raise CheckWarning if it is not installed, if the daemon runs
    outside it, or if it will not run at all times.
    """
    installation = service.get_installation(home)
    if not installation.is_installed:
        cause = "It is not installed for this home, so nothing starts Harken after a crash or a reboot."
        raise CheckWarning(cause, "Run `harken service install`.")
    status = installation.get_status()
    pid = get_daemon_pid(home)
    if pid and status.state != "running":
        raise CheckWarning(f"Harken runs outside its service (pid {pid}).", "Run `harken service restart`.")
    if status.state == "crashed":
        last_line = log_files.read_stderr_tail(home).rpartition("\n")[2]
        raise HarkenError(f"It has failed. {last_line}", "See `harken service logs`, then run `harken service start`.")
    if status.state == "stopped":
        raise HarkenError("It is installed, but stopped.", "Run `harken service start`.")
    if warning := installation.find_warning():
        raise CheckWarning(warning.cause, warning.remediation)
    return f"It is {status.state} under {installation.kind}."


def check_databases(home: Home) -> str:
    """Check the integrity of the store and the memory database, where they exist, and return a description.

    Raise HarkenError if one is not writable, is corrupt, or has a newer format than this version supports.
    """
    databases = [(home.store, store.MIGRATIONS_DIRECTORY), (home.memory, memory.MIGRATIONS)]
    migrations_by_path = {path: migrations for path, migrations in databases if path.exists()}
    if not migrations_by_path:
        return "There are none yet."
    for path, migrations in migrations_by_path.items():
        display_path = abbreviate_path(path)
        if not os.access(path, os.R_OK | os.W_OK):
            raise HarkenError(f"{display_path} cannot be written.", "Check its owner and its mode.")
        if integrity_error := backup.find_database_damage(path, quick=True):
            backup_directory = abbreviate_path(backup.get_backup_directory(home))
            remediation = f"Run `harken service stop`, then `harken restore FILE`. See {backup_directory}."
            raise HarkenError(f"{display_path} is damaged: {integrity_error}.", remediation)
        if store.read_format_version(path) > len(list(migrations.glob("*.sql"))):
            raise HarkenError(f"{display_path} was written by a newer Harken.", "Upgrade, or restore an older backup.")
    return f"No damage in {' or '.join(path.name for path in migrations_by_path)}."


def check_disk(home: Home) -> str:
    """Return a description of the free space and the file system under the databases of `home`.

    Raise HarkenError below MIN_FREE_BYTES, and CheckWarning on a network or shared file system.
    """
    directory = next(path for path in (home.data, *home.data.parents) if path.exists()).resolve()
    free_bytes = shutil.disk_usage(directory).free
    file_system_type = get_file_system_type(directory, _read_mounts())
    display_path = abbreviate_path(directory)
    if free_bytes < MIN_FREE_BYTES:
        cause = f"Only {free_bytes >> 20} MiB are free for {display_path}."
        raise HarkenError(cause, f"Free at least {MIN_FREE_BYTES >> 20} MiB: a full disk stops Harken.")
    if _SHARED_FILE_SYSTEMS.fullmatch(file_system_type):
        cause = (
            f"{display_path} is on a network or shared file system ({file_system_type}), where databases get damaged."
        )
        raise CheckWarning(cause, "Move the home to a local disk, set HARKEN_HOME, and run `harken service install`.")
    suffix = f", on {file_system_type}" if file_system_type else ""
    return f"{free_bytes / 1e9:.1f} GB free{suffix}."


def get_file_system_type(path: Path, mounts: dict[Path, str]) -> str:
    """Return the type in `mounts` of the innermost mount point that contains `path`, or "" if none does."""
    return next((mounts[directory] for directory in (path, *path.parents) if directory in mounts), "")


def _read_mounts() -> dict[Path, str]:
    """Return the file system type of each mount point."""
    if sys.platform == "darwin":
        _, output = run_command("/sbin/mount")
        return {Path(mount_point): type_name for mount_point, type_name in re.findall(r" on (/.*) \((\w+)", output)}
    mounts = {}
    for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines():
        fields = line.split(" ")
        mount_point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[1])  # Octal escapes.
        mounts[Path(mount_point)] = fields[2]
    return mounts
