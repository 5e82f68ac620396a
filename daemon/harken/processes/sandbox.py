"""Running a command so that it sees only the system's programs and the paths it is given."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line

PROBE_TIMEOUT_SECONDS = 10
PATH = "/usr/local/bin:/usr/bin:/bin"
MAC_PATH = f"/opt/homebrew/bin:{PATH}"  # Homebrew's prefix on Apple silicon. On Intel it is /usr/local.

Access = Literal["read", "write", "hide"]

_SYSTEM_DIRECTORIES = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Not all of /etc, which holds other programs' passwords.
_SYSTEM_CONFIG_PATHS = (
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/passwd",
    "/etc/group",
    "/etc/fonts",
)
_NETWORK_CONFIG_PATHS = (
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    "/etc/ca-certificates",
)
_MAC_SYSTEM_DIRECTORIES = (
    "/usr",
    "/bin",
    "/sbin",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Developer",
    "/opt/homebrew",
    "/private/var/select",
    "/private/var/db/timezone",
    "/private/etc/ssl",
)
# getpwuid() and getgrgid() call the Mach service opendirectoryd.libinfo.
_MAC_BASE_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata)
(allow signal (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""
_MAC_NETWORK_PROFILE = """(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))"""

# Each entry has a sysctl path, the value at which it blocks the sandbox, and the remediation.
_KERNEL_RESTRICTIONS = (
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor limits user namespaces. Give bwrap a profile with `userns,`: see docs/service.md.",
    ),
    ("kernel/unprivileged_userns_clone", "0", "Run `sudo sysctl kernel.unprivileged_userns_clone=1`."),
    ("user/max_user_namespaces", "0", "Run `sudo sysctl user.max_user_namespaces=10000`."),
)


def wrap_command(
    command: Sequence[str],
    work_directory: Path,
    *,
    read: Iterable[Path] = (),
    write: Iterable[Path] = (),
    hide: Iterable[Path] = (),
    network: bool = False,
    home: Path | None = None,
) -> list[str]:
    """Return the command line that runs `command` in a sandbox, in the writable `work_directory`.

    The environment is minimal, and `home` is its HOME. Paths are resolved, and those that do not exist are omitted. For
    nested paths the innermost rule applies, so a work directory can be inside a hidden home. For the same path, `hide`
    overrides `write`, which overrides `read`. A Unix socket in a visible directory accepts connections even without
    `network`, so the caller must hide it.
    """
    work_directory = work_directory.resolve()
    paths_by_access: list[tuple[Iterable[Path], Access]] = [
        (read, "read"),
        ([*write, work_directory], "write"),
        (hide, "hide"),
    ]
    rules = {
        Path(os.path.realpath(path)): access
        for paths, access in paths_by_access
        for path in paths
        if os.path.exists(path)
    }
    # Renaming an ancestor of a protected path would let the next command bypass that path's rule.
    pinned_directories = {
        directory
        for path, access in rules.items()
        for directory in path.parents
        if access != "write" and _get_inherited_access(directory, rules) == "write" and directory not in rules
    }
    environment = {"PATH": PATH, "HOME": str(home or work_directory), "LANG": "C.UTF-8"}
    if sys.platform == "darwin":
        profile = _build_mac_profile(rules, pinned_directories, network)
        variables = [
            f"{name}={value}" for name, value in {**environment, "PATH": MAC_PATH, "TMPDIR": work_directory}.items()
        ]
        chdir_command = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(work_directory)]
        return ["/usr/bin/sandbox-exec", "-p", profile, "/usr/bin/env", "-i", *variables, *chdir_command, *command]
    bwrap_command = [shutil.which("bwrap") or "bwrap", "--unshare-all"]
    if network:
        bwrap_command.append("--share-net")
    bwrap_command += ["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--clearenv"]
    bwrap_command += [argument for pair in environment.items() for argument in ("--setenv", *pair)]
    bwrap_command += _build_mount_arguments(rules | dict.fromkeys(pinned_directories, "write"), network)
    # bwrap's own process is visible inside, and with it the environment that it was started with.
    return ["/usr/bin/env", "-i", *bwrap_command, "--chdir", str(work_directory), "--", *command]


def _get_inherited_access(path: Path, rules: dict[Path, Access]) -> Access | None:
    """Return the access of the nearest ancestor of `path` that has a rule, or None."""
    return next((rules[directory] for directory in path.parents if directory in rules), None)


def _build_mount_arguments(rules: dict[Path, Access], network: bool) -> list[str]:
    """Return the bwrap arguments that mount the system directories and apply `rules`."""
    arguments = []
    if Path("/") in rules and rules[Path("/")] != "hide":
        arguments += ["--bind" if rules[Path("/")] == "write" else "--ro-bind", "/", "/", "--tmpfs", "/run"]
    else:
        for system_path in _SYSTEM_DIRECTORIES:
            arguments += (
                ["--symlink", os.readlink(system_path), system_path]
                if os.path.islink(system_path)
                else ["--ro-bind-try", system_path, system_path]
            )
        config_paths = _SYSTEM_CONFIG_PATHS + _NETWORK_CONFIG_PATHS if network else _SYSTEM_CONFIG_PATHS
        for system_path in config_paths:
            arguments += ["--ro-bind-try", system_path, system_path]
    arguments += ["--tmpfs", "/tmp", "--proc", "/proc", "--dev", "/dev"]
    read_only_mounts = ["/"]
    for path in sorted(rules.keys() - {Path("/")}):  # A directory sorts before its contents.
        if rules[path] != "hide":
            arguments += ["--bind" if rules[path] == "write" else "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            arguments += ["--tmpfs", str(path)]
            read_only_mounts.append(str(path))
        else:
            arguments += ["--ro-bind", os.devnull, str(path)]
    return arguments + [argument for directory in read_only_mounts for argument in ("--remount-ro", directory)]


def _build_mac_profile(rules: dict[Path, Access], pinned_directories: set[Path], network: bool) -> str:
    """Return the sandbox-exec profile for `rules`. In a profile, the last matching rule applies."""

    def quote_path(path: Path | str) -> str:
        return json.dumps(str(path), ensure_ascii=False)

    lines = [_MAC_BASE_PROFILE]
    if network:
        lines.append(_MAC_NETWORK_PROFILE)
    lines += [f"(allow file-read* (subpath {quote_path(directory)}))" for directory in _MAC_SYSTEM_DIRECTORIES]
    for path, access in sorted(rules.items()):
        lines.append(f"({'deny' if access == 'hide' else 'allow'} file-read* (subpath {quote_path(path)}))")
        lines.append(f"({'allow' if access == 'write' else 'deny'} file-write* (subpath {quote_path(path)}))")
    lines += [f"(deny file-write-unlink (literal {quote_path(directory)}))" for directory in sorted(pinned_directories)]
    lines.append("(allow file-read-metadata)")  # Path lookup must traverse hidden directories.
    return "\n".join(lines)


def probe_sandbox() -> HarkenError | None:
    """Run a test command in the sandbox. Return None if it ran and was confined, and otherwise the error."""
    if sys.platform != "darwin" and not shutil.which("bwrap"):
        return HarkenError("bubblewrap is not installed.", "Install it, as with `sudo apt install bubblewrap`.")
    with tempfile.TemporaryDirectory(prefix="harken-") as temporary_directory:
        work_directory = Path(temporary_directory, "work")
        unmounted_file = Path(temporary_directory, "outside").resolve()
        work_directory.mkdir()
        unmounted_file.write_text("seen")
        command = wrap_command(
            ["/bin/sh", "-c", 'echo ran > proof; cat "$0" 2>/dev/null; true', str(unmounted_file)], work_directory
        )
        try:
            process = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_TIMEOUT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            error_text = (
                describe_error(error) if isinstance(error, OSError) else f"it did not end in {PROBE_TIMEOUT_SECONDS} s"
            )
        else:
            if process.stdout:
                return HarkenError("The sandbox does not confine its command.", "Install the system's own bubblewrap.")
            if not process.returncode and (work_directory / "proof").exists():
                return None
            error_text = (
                truncate_line(process.stderr.decode(errors="replace"), 300) or f"exit code {process.returncode}"
            )
    return HarkenError(f"The sandbox does not start: {error_text.rstrip('.')}.", _suggest_remediation(error_text))


def _suggest_remediation(error_text: str) -> str:
    if sys.platform == "darwin":
        return "Sandboxes do not nest on macOS: start Harken outside any other."
    if "Unknown option" in error_text:
        return "Install bubblewrap 0.5 or newer."
    for sysctl_path, blocking_value, remediation in _KERNEL_RESTRICTIONS:
        with suppress(OSError):
            if Path("/proc/sys", sysctl_path).read_text().strip() == blocking_value:
                return remediation
    if "INVOCATION_ID" in os.environ:  # systemd sets it.
        return (
            "Remove what limits namespaces or mounts, such as RestrictNamespaces=, from the unit: "
            "`systemctl --user cat harken` shows it."
        )
    return "It needs user namespaces. In a container, allow them, and a fresh /proc."
