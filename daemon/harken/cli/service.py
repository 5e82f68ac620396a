"""The `service` commands, which run the daemon under systemd or launchd."""

import os
import re
import signal
import time
from argparse import Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from harken import service
from harken.cli import daemon
from harken.cli.commands import CommandGroup
from harken.cli.output import confirm_action, print_line, print_warning
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path
from harken.rpc import methods
from harken.rpc.client import NotRunningError, call_method, get_daemon_pid
from harken.service import log_files, proxy_settings

if TYPE_CHECKING:
    from harken.service.manager import Installation

START_TIMEOUT_SECONDS = 300  # The same as the systemd unit's start timeout.
STOP_TIMEOUT_SECONDS = 30
_NETWORK_VARIABLE = re.compile(r"(?i)\w+_BASE_URL|HF_ENDPOINT")


def register_commands(commands: CommandGroup) -> None:
    """Add `service` and its subcommands to `commands`."""
    group = commands.add_group("service", "Keep Harken running, with systemd or launchd.")
    group.add("install", install_service)
    group.add("uninstall", uninstall_service)
    group.add("start", start_service)
    group.add("stop", stop_service)
    group.add("restart", restart_service)
    parser = group.add("logs", show_logs)
    parser.add_argument("-n", "--limit", type=int, default=100, help="the most lines (default 100)")
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing new lines")


def install_service(home: Home, arguments: Namespace) -> None:
    """Install the service, or bring it up to date, and start it."""
    installation = service.get_installation(home)
    installation.get_status()  # Raises if the service manager is unreachable, before anything is written.
    other_home = None if installation.is_installed else installation.installed_home
    if other_home:
        question = (
            f"The service now runs the home {abbreviate_path(other_home)}. "
            f"Have it run {abbreviate_path(home.root)} instead?"
        )
        if not confirm_action(question, assume_yes=arguments.yes):
            raise HarkenError("Nothing was changed.")
    home.create()
    if backup_path := installation.write_definition():
        print_warning(f"The file that was there could not be merged. It is kept as {abbreviate_path(backup_path)}.")
    proxy_variables = proxy_settings.save_variables(home)
    installation.enable()
    print_line(f"Installed {abbreviate_path(installation.definition_path)}.")
    if proxy_variables:
        proxy_path = abbreviate_path(proxy_settings.get_path(home))
        print_line(f"It uses this shell's {', '.join(proxy_variables)}, kept in {proxy_path}.")
    installation.stop()
    _start_and_wait(installation)
    for warning in filter(None, [installation.find_warning(), *_check_shell_variables(home)]):
        print_warning(str(warning))
    if installation.kind == "launchd":
        print_line("macOS may now ask whether Python can access your files. Allow it, or file routines cannot run.")
    _warn_of_unreadable_directories(home)


def _warn_of_unreadable_directories(home: Home) -> None:
    """Have the service list its directories now, so that a permission dialog appears while the owner is present."""
    for finding in call_method(home, methods.CHECK_DIRECTORIES, timeout=START_TIMEOUT_SECONDS):
        if finding["state"] != "ok":
            print_warning(f"{finding['detail']} {finding['fix']}")


def uninstall_service(home: Home, arguments: Namespace) -> None:
    """Stop the service and remove it. The home stays."""
    installation = service.get_installation(home)
    if not installation.is_installed:
        print_line(_describe_missing_service(installation))
        return
    installation.stop()
    installation.uninstall()
    print_line(f"The service is removed. Your data stays in {abbreviate_path(home.root)}.")


def start_service(home: Home, arguments: Namespace) -> None:
    """Start the service, and wait for its first heartbeat."""
    installation = _require_installation(home)
    status = installation.get_status()
    if status.state == "running":
        print_line(f"Harken is already running (pid {status.pid}).")
        return
    if status.state == "crashed":
        installation.stop()
    _start_and_wait(installation)


def stop_service(home: Home, arguments: Namespace) -> None:
    """Stop Harken, however it was started."""
    installation = service.get_installation(home)
    was_running = _is_locked(home)
    if installation.is_installed:
        try:
            installation.stop()
        except HarkenError as error:
            if not was_running:
                raise
            print_warning(f"{error.cause} If the service is what runs Harken, it will start it again.")
    _terminate_daemon(home)
    print_line("Harken has stopped." if was_running else "Harken was not running.")


def restart_service(home: Home, arguments: Namespace) -> None:
    """Stop Harken and start it again."""
    installation = service.get_installation(home)
    if installation.is_installed:
        installation.stop()
        _start_and_wait(installation)
        return
    if not _terminate_daemon(home):
        _require_installation(home)
    daemon.start_in_background(home)


def show_logs(home: Home, arguments: Namespace) -> None:
    """Show the newest lines of all of Harken's logs."""
    reader = log_files.LogReader(home)
    lines = reader.read()
    if not (lines or arguments.follow):
        print_line(f"Nothing is logged in {abbreviate_path(home.logs)} yet.")
        return
    del lines[: max(0, len(lines) - arguments.limit)]
    while True:
        if lines:
            print_line("\n".join(lines))
        if not arguments.follow:
            return
        time.sleep(0.25)
        lines = reader.read()


def can_start_service(home: Home) -> bool:
    """Return whether a service is installed for `home` and its service manager is reachable."""
    installation = service.get_installation(home)
    with suppress(HarkenError):
        return installation.is_installed and bool(installation.get_status())
    return False


def _describe_missing_service(installation: Installation) -> str:
    other_home = installation.installed_home
    return (
        f"The service runs another home, {abbreviate_path(other_home)}."
        if other_home
        else "The service is not installed."
    )


def _require_installation(home: Home) -> Installation:
    """Return the service's installation. Raise HarkenError if it is not installed for `home`."""
    installation = service.get_installation(home)
    if not installation.is_installed:
        raise HarkenError(_describe_missing_service(installation), "Run `harken service install`.")
    return installation


def _start_and_wait(installation: Installation) -> None:
    """Start the service in place of any other daemon, and wait for the resident's first healthy heartbeat.

    Raise HarkenError if it crashes, or after START_TIMEOUT_SECONDS.
    """
    home = installation.home
    requested_at = time.time()
    if installation.get_status().state != "starting" and _terminate_daemon(home):
        print_line("Stopped the Harken that ran outside the service.")
    installation.start()
    while time.time() < requested_at + START_TIMEOUT_SECONDS:
        status = installation.get_status()
        if status.state == "crashed":
            log_path = log_files.get_stderr_log_path(home)
            is_log_current = log_path.exists() and log_path.stat().st_mtime >= requested_at - 1
            stderr_tail = log_files.read_stderr_tail(home) if is_log_current else ""
            reason = stderr_tail or f"It logged no error; see the logs of {installation.kind}."
            raise HarkenError(f"Harken did not start. {reason}", "\nFix the cause, then run `harken service start`.")
        if status.state == "running":
            with suppress(NotRunningError):
                report = call_method(home, methods.STATUS, timeout=START_TIMEOUT_SECONDS)
                heartbeats = report["heartbeats"]
                if any(heartbeat["name"] == "resident" and heartbeat["state"] == "ok" for heartbeat in heartbeats):
                    hint = "" if report["state"] == "ok" else " `harken status` has something for you to look at."
                    print_line(f"Harken is running as a service (pid {report['pid']}).{hint}")
                    return
        time.sleep(0.1)
    raise HarkenError(f"Harken recorded no heartbeat within {START_TIMEOUT_SECONDS} s.", "See `harken service logs`.")


def _is_locked(home: Home) -> bool:
    """Return whether another process holds the lock of `home`."""
    try:
        with suppress(FileNotFoundError), home.acquire_lock():
            pass
    except HarkenError:
        return True
    return False


def _terminate_daemon(home: Home) -> bool:
    """Stop the daemon that holds the lock of `home`, and wait for the lock's release. Return whether there was one.

    SIGKILL follows SIGTERM after STOP_TIMEOUT_SECONDS. Raise HarkenError if the lock is still held 5 s later.
    """
    started_at = time.monotonic()
    pid = None
    was_killed = False
    if not _is_locked(home):
        return False
    while _is_locked(home):
        elapsed_seconds = time.monotonic() - started_at
        with suppress(ProcessLookupError):
            if pid is None:
                pid = get_daemon_pid(home)  # None while the daemon is starting and does not listen yet.
                if pid:
                    os.kill(pid, signal.SIGTERM)
            elif elapsed_seconds > STOP_TIMEOUT_SECONDS and not was_killed:
                was_killed = True
                os.kill(pid, signal.SIGKILL)
        if elapsed_seconds > STOP_TIMEOUT_SECONDS + 5:
            raise HarkenError(f"A process still holds {home.root / 'lock'}.", "Terminate it, and try again.")
        time.sleep(0.05)
    return True


def _check_shell_variables(home: Home) -> list[HarkenError]:
    """Return warnings for the secret and network variables that this shell has and the service lacks.

    Their values can be secrets, so they are never written into the service definition.
    """
    from harken.config import loader
    from harken.security import secrets

    prefix = secrets.get_variable_name("")
    secret_names = {
        variable: variable.removeprefix(prefix).lower().replace("_", ".", 1)
        for variable in os.environ
        if variable.startswith(prefix)
    }
    with suppress(loader.ConfigError):
        config = loader.load_config(home)
        secret_names |= {secrets.get_variable_name(f"mail.{name}"): f"mail.{name}" for name in config.mail}
        if not config.model.base_url:
            provider = (config.model.name or "").partition(":")[0]
            secret_names[f"{provider.upper()}_API_KEY"] = "model"
    network_variables = [variable for variable in os.environ if _NETWORK_VARIABLE.fullmatch(variable)]
    secret_variables = [variable for variable in secret_names if os.environ.get(variable)]

    warnings = []
    for variable in call_method(home, methods.UNSET_VARIABLES, names=secret_variables):
        secret_name = secret_names[variable]
        os.environ.pop(secrets.get_variable_name(secret_name), None)  # So that `find_secret` sees only a stored value.
        with suppress(HarkenError):
            if secrets.find_secret(home, secret_name):
                continue
        cause = f"{variable} is set only in this shell, so the service does not have it."
        warnings.append(HarkenError(cause, f"Run `harken secret set {secret_name}`."))
    if missing_variables := call_method(home, methods.UNSET_VARIABLES, names=network_variables):
        definition_path = abbreviate_path(service.get_installation(home).definition_path)
        cause = f"The service does not have these variables of your shell: {', '.join(missing_variables)}."
        remediation = f"If it needs them, add them to {definition_path} and run `harken service restart`."
        warnings.append(HarkenError(cause, remediation))
    return warnings
