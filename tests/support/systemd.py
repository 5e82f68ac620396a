"""A real systemd user manager for an ordinary user, in namespaces of its own, with Harken installed from its wheel."""

import json
import os
import pwd
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from harken.common.home import Home
from tests.support.e2e import require_e2e_marker
from tests.support.waiting import require_dependency, wait_until

PROJECT = Path(__file__).parents[2]
PYTHON = Path(sys.executable).resolve()
SYSTEMD = "/lib/systemd/systemd"
SPECIAL_CHARACTER_NAME = "a b%h${X}"  # A space, a systemd specifier and a variable.

_JOIN_CGROUP_SCRIPT = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
# The manager requires /run/systemd/system, and a cgroup tree that it owns.
_BOOT_SCRIPT = """
mount -t tmpfs none /run
mkdir -p /run/systemd/system /run/user
install -d -m 700 -o "$0" "/run/user/$0"
mount -t tmpfs none /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
cd /sys/fs/cgroup
chown "$0" . cgroup.procs cgroup.threads cgroup.subtree_control
cd /
"$@" &
wait
"""


def _find_cgroup_root():
    rows = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    return next((Path(row[1]) for row in rows if row[2] == "cgroup2" and os.access(row[1], os.W_OK)), None)


class UserSystemd:
    """A systemd user manager for `nobody`. The constructor skips the test, or fails in CI, if it cannot run."""

    def __init__(self):
        require_e2e_marker("systemd")
        require_dependency(
            sys.platform == "linux" and os.geteuid() == 0 and _find_cgroup_root(), "root, and cgroups of version 2"
        )
        require_dependency(all(map(shutil.which, (SYSTEMD, "bwrap", "setpriv"))), "systemd and bubblewrap")
        require_dependency(
            all(parent.stat().st_mode & stat.S_IXOTH for parent in PYTHON.parents), "a Python that any user can run"
        )
        self.account = pwd.getpwnam("nobody")
        self.directory = Path(tempfile.mkdtemp(prefix="harken-systemd-", dir="/tmp"))
        self.user_directory = self.directory / "user"
        self.home = Home(self.user_directory / f'{SPECIAL_CHARACTER_NAME}"\\')
        self.unit = self.user_directory / ".config/systemd/user/harken.service"
        self.python = self.directory / SPECIAL_CHARACTER_NAME / "bin/python"
        self.tools = self.directory / "tools"
        self.session = {"HOME": str(self.user_directory), "XDG_RUNTIME_DIR": f"/run/user/{self.account.pw_uid}"}
        self._cgroup = _find_cgroup_root() / self.directory.name
        self._process = None

    def start(self):
        """Install Harken, start the manager, and wait until it responds."""
        self.user_directory.mkdir()
        self.tools.mkdir()
        self._install()
        for directory, _, _ in os.walk(self.directory):  # Files are skipped: they are hard links into uv's cache.
            os.chown(directory, self.account.pw_uid, self.account.pw_gid)
        self._cgroup.mkdir()
        unshare_command = ["unshare", "--mount", "--cgroup", "--pid", "--mount-proc", "--fork", "--kill-child"]
        boot_command = [
            "sh",
            "-ec",
            _BOOT_SCRIPT,
            str(self.account.pw_uid),
            *self._build_setpriv_command(self.session),
            SYSTEMD,
            "--user",
        ]
        self._process = subprocess.Popen(
            ["sh", "-c", _JOIN_CGROUP_SCRIPT, self._cgroup, *unshare_command, *boot_command], stdin=subprocess.DEVNULL
        )

        def read_init_pid():
            assert self._process.poll() is None, "unshare could not create the namespaces"
            return Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text().strip()

        self._init_pid = wait_until(read_init_pid)
        # Until /run is the private one, systemctl could reach the machine's own manager.
        wait_until(lambda: os.stat(f"/proc/{self._init_pid}/root/run").st_dev != os.stat("/run").st_dev)
        wait_until(lambda: self.run("systemctl", "--user", "show", exit_code=None).returncode == 0)

    def _install(self):
        uv = Path(sys.executable).with_name("uv")
        venv = self.directory / "venv"
        require_dependency(uv.exists(), "the .venv/ that scripts/setup makes")
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
        install_command = [
            uv,
            "pip",
            "install",
            "--quiet",
            "--python",
            venv / "bin/python",
            "--constraint",
            "constraints.txt",
        ]
        subprocess.run([*install_command, "--reinstall-package", "harken", "."], check=True, cwd=PROJECT)
        venv.rename(self.directory / SPECIAL_CHARACTER_NAME)

    def close(self):
        """Kill everything in the namespaces, and delete the cgroup and the directory."""
        if self._process:
            self._process.kill()  # This also kills every process in its namespace.
            self._process.wait()
        if self._cgroup.exists():
            wait_until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
            for directory, _, _ in os.walk(self._cgroup, topdown=False):
                os.rmdir(directory)
        shutil.rmtree(self.directory)

    def _build_setpriv_command(self, environment):
        ids = [f"--reuid={self.account.pw_uid}", f"--regid={self.account.pw_gid}", "--clear-groups"]
        variables = {"PATH": "/usr/bin:/bin", **environment}
        return ["setpriv", *ids, "env", "-i", *(f"{name}={value}" for name, value in variables.items())]

    def run(self, *command, exit_code=0, **variables):
        """Run `command` as the user inside the namespaces, with the environment `variables`.

        Return the CompletedProcess. Assert `exit_code`, unless it is None.
        """
        nsenter_command = [
            "nsenter",
            "--target",
            self._init_pid,
            "--mount",
            "--pid",
            *self._build_setpriv_command(self.session | variables),
        ]
        result = subprocess.run(
            [*nsenter_command, *map(str, command)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert exit_code in (None, result.returncode), (result.returncode, result.stdout, result.stderr)
        return result

    def run_cli(self, *arguments, exit_code=0, **variables):
        """Like `run`, for the installed `harken` with `arguments`."""
        shell_variables = {"HARKEN_HOME": self.home.root, "PATH": f"{self.tools}:.:/usr/bin:/bin"}
        shell_variables["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        return self.run(self.python, "-m", "harken", *arguments, exit_code=exit_code, **shell_variables | variables)

    def run_cli_json(self, *arguments, **variables):
        """Run `harken` with `arguments` and `--json`, and return its parsed output for any exit code."""
        return json.loads(self.run_cli(*arguments, "--json", exit_code=None, **variables).stdout)

    def get_property(self, name):
        """Return the property `name` of harken.service."""
        return self.run("systemctl", "--user", "show", "harken", "--value", f"--property={name}").stdout.strip()

    def send_signal(self, name):
        """Send the signal `name` to the resident, and return its pid inside the namespace."""
        pid = self.get_property("MainPID")
        assert pid != "0"
        self.run("sh", "-c", f"kill -{name} {pid}")
        return pid

    def write_file(self, path, text):
        """Write `text` to `path` as the user, and return `path`."""
        self.run("sh", "-c", 'mkdir -p "${0%/*}" && printf %s "$1" > "$0"', path, text)
        return path

    def write_override(self, settings):
        """Write a drop-in file with the `[Service]` lines `settings`, and return its path."""
        return self.write_file(self.unit.with_suffix(".service.d") / "override.conf", f"[Service]\n{settings}\n")

    def set_linger(self, value):
        """Install a `loginctl` stub that reports `Linger=value`, because no logind runs here."""
        self.write_file(self.tools / "loginctl", f"#!/bin/sh\necho Linger={value}\n").chmod(0o755)
