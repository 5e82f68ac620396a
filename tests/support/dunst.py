"""An isolated desktop: a headless X server, a session bus without service activation, and dunst."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.e2e import require_e2e_marker
from tests.support.waiting import require_dependency, wait_until

BUS_CONFIG = """<busconfig>
  <type>session</type>
  <listen>unix:dir={directory}</listen>
  <policy context="default">
    <allow own="*"/>
    <allow send_destination="*"/>
    <allow receive_sender="*"/>
  </policy>
</busconfig>"""

DUNST_CONFIG = '[global]\nmarkup = full\nformat = "%s|%b"\nhistory_length = 100\n'


class Dunst:
    """A running X server and session bus, whose addresses are in `env`. dunst itself runs only after `start`."""

    def __init__(self):
        require_e2e_marker("dunst")
        require_dependency(
            all(map(shutil.which, ["dunst", "Xvfb", "dbus-daemon", "dbus-send"])), "dunst, Xvfb and D-Bus"
        )
        self._directory = Path(tempfile.mkdtemp(prefix="dunst"))  # A socket's path must be short.
        self._processes = []
        (self._directory / "bus.conf").write_text(BUS_CONFIG.format(directory=self._directory))
        (self._directory / "dunstrc").write_text(f"{DUNST_CONFIG}dmenu = /bin/sh {self._directory}/menu\n")
        self.env = {"PATH": os.environ["PATH"]}
        x_server = self._spawn("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "640x480x24")
        bus = self._spawn("dbus-daemon", "--config-file", "bus.conf", "--print-address")
        self.env["DISPLAY"] = f":{x_server.stdout.readline().strip()}"
        self.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()

    def _spawn(self, *command):
        process = subprocess.Popen(
            command, cwd=self._directory, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self._processes.append(process)
        return process

    def _run_dunstctl(self, *arguments):
        return subprocess.run(["dunstctl", *arguments], env=self.env, capture_output=True, text=True, timeout=30)

    def start(self):
        """Start dunst, wait until it responds, and return self."""
        self._spawn("dunst", "-config", "dunstrc")
        wait_until(lambda: self._run_dunstctl("count").returncode == 0)
        return self

    def count_displayed(self):
        """Return the number of notifications that are on the screen."""
        return int(self._run_dunstctl("count", "displayed").stdout)

    def press_button(self, label):
        """Invoke the first notification action that has `label`."""
        (self._directory / "menu").write_text(f"grep -m1 '^#{label} '")
        self._run_dunstctl("context")

    def list_notifications(self):
        """Close all notifications, because dunst lists only closed ones, and return its history, oldest first."""
        self._run_dunstctl("close-all")
        (history,) = json.loads(self._run_dunstctl("history").stdout, strict=False)["data"]
        notifications = [{key: value["data"] for key, value in entry.items()} for entry in history]
        return sorted(notifications, key=lambda notification: notification["id"])

    def close(self):
        """Stop all processes, and delete their directory."""
        for process in reversed(self._processes):
            process.terminate()
            process.communicate(timeout=30)
        shutil.rmtree(self._directory)
