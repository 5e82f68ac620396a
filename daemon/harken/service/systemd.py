"""The service as a systemd user unit."""

import os
import pwd
import re
from pathlib import Path
from string import Template

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import truncate_line
from harken.service.manager import Installation, ServiceStatus, merge_edits, read_template, run_command

UNIT_NAME = "harken.service"
LINGER_DIRECTORY = Path("/var/lib/systemd/linger")


class Systemd(Installation):
    """The systemd user unit UNIT_NAME."""

    kind = "systemd"

    def __init__(self, home: Home) -> None:
        config_directory = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        super().__init__(home, Path(config_directory, "systemd/user", UNIT_NAME))

    def render(self) -> str:
        command = self.command
        # systemd accepts these characters in arguments, but not in the program's path.
        if re.search(r"""[$'"\\\x00-\x1f\x7f]""", command[0]):
            command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
        assignments = [_quote_word(f"{name}={value}") for name, value in self.environment.items()]
        return Template(read_template(UNIT_NAME)).substitute(
            command=" ".join(_quote_word(word).replace("$", "$$") for word in command),
            environment="\n".join(f"Environment={assignment}" for assignment in assignments),
        )

    def merge(self, base: str, edited: str, updated: str) -> str:
        if edited == base:
            return updated
        sections = merge_edits(_parse_sections(base), _parse_sections(edited), _parse_sections(updated))
        blocks = []
        for header, lines_by_key in sections.items():
            section_lines = [line for lines in lines_by_key.values() for line in lines]
            blocks.append("\n".join([header, *section_lines]))
        return "\n\n".join(blocks).lstrip() + "\n"

    def get_status(self) -> ServiceStatus:
        output = _run_systemctl("show", UNIT_NAME, "--property=ActiveState,SubState,MainPID")
        properties = dict(line.partition("=")[::2] for line in output.splitlines())
        pid = int(properties.get("MainPID") or 0) or None
        if properties.get("ActiveState") == "failed" or properties.get("SubState", "").startswith("auto-restart"):
            return ServiceStatus("crashed")
        if properties.get("ActiveState") == "active":
            return ServiceStatus("running", pid)
        return ServiceStatus("stopped" if properties.get("ActiveState") == "inactive" else "starting", pid)

    def enable(self) -> None:
        _run_systemctl("daemon-reload")
        _run_systemctl("enable", UNIT_NAME)

    def uninstall(self) -> None:
        _run_systemctl("disable", UNIT_NAME)
        self.remove_definition()
        _run_systemctl("daemon-reload")

    def start(self) -> None:
        _run_systemctl("daemon-reload")  # The owner may have edited the unit.
        _run_systemctl("start", "--no-block", UNIT_NAME)

    def stop(self) -> None:
        _run_systemctl("stop", UNIT_NAME)
        run_command("systemctl", "--user", "reset-failed", UNIT_NAME)  # Fails if there is nothing to reset.

    def find_warning(self) -> HarkenError | None:
        exit_code, output = run_command("loginctl", "show-user", str(os.getuid()), "--property=Linger", timeout=2)
        is_lingering = output.endswith("yes") if exit_code == 0 else (LINGER_DIRECTORY / _get_user_name()).exists()
        if is_lingering:
            return None
        cause = "Lingering is off, so Harken stops when you log out and does not start at boot."
        return HarkenError(cause, _describe_linger_command())


def _get_user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _describe_linger_command() -> str:
    return f"Run `sudo loginctl enable-linger {_get_user_name()}`."


def _run_systemctl(*arguments: str) -> str:
    """Run `systemctl --user` with `arguments`, and return its output. Raise HarkenError if it fails."""
    exit_code, output = run_command("systemctl", "--user", *arguments)
    summary = truncate_line(output, 300).rstrip(".")
    if exit_code == 127:
        raise HarkenError("This system has no systemd.", "Have your init system or container run `harken run`.")
    if exit_code and re.search(r"connect to .*bus|not been booted", output):
        export_command = f"export XDG_RUNTIME_DIR=/run/user/{os.getuid()}"
        raise HarkenError(
            f"Your systemd user manager cannot be reached ({summary}).",
            f"Log in directly, not through su or sudo. Or: {_describe_linger_command()} "
            f"Then `{export_command}`, and try again. In a container, run `harken run` instead.",
        )
    if exit_code:
        raise HarkenError(f"`systemctl --user {' '.join(arguments)}` failed: {summary}.")
    return output


def _quote_word(word: str) -> str:
    """Return `word` quoted for a unit file, in which % begins a specifier and a backslash an escape."""
    if re.fullmatch(r"[\w/.:=+-]+", word):
        return word
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%")
    return '"' + re.sub("[\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", escaped) + '"'


def _parse_sections(unit: str) -> dict[str, dict[str, list[str]]]:
    """Return the lines of `unit` by section header and key. Each variable and each comment is its own key."""
    sections: dict[str, dict[str, list[str]]] = {}
    section = ""
    for line in filter(None, map(str.strip, re.split(r"(?<!\\)\n", unit))):
        if line.startswith("["):
            section = line
        else:
            key_match = re.match(r'Environment="?\w+|\w+|.*', line)
            key = key_match[0].replace('"', "") if key_match else line
            sections.setdefault(section, {}).setdefault(key, []).append(line)
    return sections
