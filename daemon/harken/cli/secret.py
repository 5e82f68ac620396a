"""The `secret` commands, which store and delete passwords, keys and refresh tokens."""

import os
import sys
from argparse import Namespace

from harken.cli import daemon
from harken.cli.commands import CommandGroup
from harken.cli.output import confirm_action, is_interactive, print_line, print_warning
from harken.common.errors import HarkenError
from harken.common.home import Home


def register_commands(commands: CommandGroup) -> None:
    """Add `secret` and its subcommands to `commands`."""
    group = commands.add_group("secret", "Store passwords and keys.")
    set_parser = group.add("set", set_secret)
    login_parser = group.add("login", log_in)
    login_parser.add_argument("--no-browser", action="store_true", help="only print the address to open")
    for parser in (set_parser, login_parser):
        parser.add_argument("--file", action="store_true", help="keep it in a private file instead of the keyring")
    for parser in (set_parser, login_parser, group.add("delete", delete_secret)):
        parser.add_argument("name", metavar="NAME", help="its table in config.toml: model, mail.personal")


def set_secret(home: Home, arguments: Namespace) -> None:
    """Store a secret, typed at a prompt or piped in."""
    from getpass import getpass

    value = getpass(f"Secret for {arguments.name}: ") if sys.stdin.isatty() else sys.stdin.read().rstrip("\r\n")
    save_secret(home, arguments.name, value, in_file=arguments.file)


def log_in(home: Home, arguments: Namespace) -> None:
    """Sign in to an Outlook, Gmail or Google Calendar account, and store its refresh token."""
    from harken.config import loader
    from harken.net import oauth_login
    from harken.security import secrets

    name = arguments.name
    config = loader.load_config(home)
    section, _, key = name.partition(".")
    if section == "mcp":
        raise HarkenError(f"[{name}] is an MCP server.", f"Run `harken mcp login {key}`.")
    accounts = config.mail if section == "mail" else config.calendar
    account = accounts.get(key) if section in ("mail", "calendar") else None
    if account is None:
        remediation = "Give its table's name, such as mail.personal or calendar.google."
        raise HarkenError(f"config.toml has no mail account or calendar [{name}].", remediation)
    if account.oauth is None:
        remediation = f"Add it with `provider` and `client_id`, or store a password with `harken secret set {name}`."
        raise HarkenError(f"config.toml has no table [{name}.oauth].", remediation)
    if secrets.is_externally_provided(name):
        remediation = f"Unset {secrets.get_variable_name(name)}, or remove the systemd credential."
        raise HarkenError(f"The secret {name} is set externally, which would override the stored token.", remediation)
    # With no display, `webbrowser` would start a text browser on this terminal.
    has_display = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    open_browser = has_display and not arguments.no_browser
    token = oauth_login.obtain_refresh_token(
        name, account.user or "", account.oauth, _print_and_flush, open_browser=open_browser
    )
    save_secret(
        home,
        name,
        token,
        in_file=arguments.file or (home.secrets / name).is_file(),
        retry_command=f"secret login {name} --file",
    )


def _print_and_flush(text: str) -> None:
    print_line(text)
    sys.stdout.flush()


def save_secret(home: Home, name: str, value: str, *, in_file: bool = False, retry_command: str = "") -> None:
    """Store `value` as the secret `name`, in the keyring or with `in_file` in a private file, and reload the daemon.

    If there is no keyring, offer a file on a terminal, and otherwise raise HarkenError. Its remediation names
    `retry_command`, the command that would use a file, which defaults to `secret set NAME --file`.
    """
    from harken.security import secrets

    try:
        secrets.store_secret(home, name, value, in_file=in_file)
    except secrets.KeyringUnavailableError as error:
        retry_command = retry_command or f"secret set {name} --file"
        remediation = f"Use `harken {retry_command}` for a private file, or set {secrets.get_variable_name(name)}."
        if not is_interactive():
            raise HarkenError(error.cause, remediation) from None
        print_warning(error.cause)
        if not confirm_action("Keep it unencrypted in a file that only you can read?", assume_yes=False):
            raise HarkenError("Nothing was stored.", remediation) from None
        save_secret(home, name, value, in_file=True)
        return
    location = home.secrets / name if in_file else "the keyring"
    print_line(f"The secret {name} is in {location}.")
    daemon.request_reload(home)


def delete_secret(home: Home, arguments: Namespace) -> None:
    """Remove a stored secret."""
    from harken.security import secrets

    secrets.remove_secret(home, arguments.name)
    print_line(f"The secret {arguments.name} is not stored any more.")
    daemon.request_reload(home)
