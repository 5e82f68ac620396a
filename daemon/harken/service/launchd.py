"""The service as a launchd agent."""

import os
import re
import time
from pathlib import Path
from typing import Any

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.service import log_files
from harken.service.manager import Installation, ServiceStatus, merge_edits, read_template, run_command

LABEL = "local.harken"
UNLOAD_TIMEOUT_SECONDS = 45


class Launchd(Installation):
    """The launchd agent LABEL in the current user's GUI domain."""

    kind = "launchd"

    def __init__(self, home: Home) -> None:
        super().__init__(home, Path.home() / f"Library/LaunchAgents/{LABEL}.plist")
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{LABEL}"

    def render(self) -> str:
        generated_keys = {
            "ProgramArguments": self.command,
            "EnvironmentVariables": self.environment,
            "StandardErrorPath": str(log_files.get_stderr_log_path(self.home)),
        }
        return _serialize_plist(_parse_plist(read_template("harken.plist")) | generated_keys)

    def merge(self, base: str, edited: str, updated: str) -> str:
        return _serialize_plist(merge_edits(_parse_plist(base), _parse_plist(edited), _parse_plist(updated)))

    def get_status(self) -> ServiceStatus:
        exit_code, output = run_command("launchctl", "print", self._target)
        if exit_code:
            domain_exit_code, _ = run_command("launchctl", "print", self._domain)
            if domain_exit_code:
                raise HarkenError("launchd has no login session for you.", "Log in at the Mac's screen, and try again.")
            return ServiceStatus("stopped")
        if pid_match := re.search(r"^\s*pid = (\d+)", output, re.MULTILINE):
            return ServiceStatus("running", int(pid_match[1]))
        has_exited = re.search(r"last (exit code = \d|terminating signal)", output)
        return ServiceStatus("crashed" if has_exited else "starting")

    def enable(self) -> None:
        _run_launchctl("enable", self._target)

    def uninstall(self) -> None:
        self.remove_definition()

    def start(self) -> None:
        self.stop()  # launchd reads the definition only when it loads the job.
        _run_launchctl("bootstrap", self._domain, str(self.definition_path))

    def stop(self) -> None:
        _, output = run_command("launchctl", "bootout", self._target)  # It may return before the job has exited.
        deadline = time.monotonic() + UNLOAD_TIMEOUT_SECONDS
        while self.get_status().state != "stopped":
            if time.monotonic() > deadline:
                raise HarkenError(f"launchd did not unload Harken. {output}", f"See `launchctl print {self._target}`.")
            time.sleep(0.1)


def _run_launchctl(*arguments: str) -> None:
    exit_code, output = run_command("launchctl", *arguments)
    if exit_code:
        raise HarkenError(f"`launchctl {' '.join(arguments)}` failed: {truncate_line(output, 300).rstrip('.')}.")


def _parse_plist(text: str) -> dict[str, Any]:
    import plistlib
    from xml.parsers.expat import ExpatError

    try:
        return dict(plistlib.loads(text.encode()))
    except ExpatError as error:
        raise ValueError(error) from None


def _serialize_plist(job: dict[str, object]) -> str:
    import plistlib

    return plistlib.dumps(job).decode()
