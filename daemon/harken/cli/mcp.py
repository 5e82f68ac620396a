"""The `mcp` commands, which sign in to and out of remote MCP servers with OAuth."""

import os
import sys
from argparse import Namespace

from harken.cli import daemon
from harken.cli.commands import CommandGroup
from harken.cli.output import confirm_action, is_interactive, print_line, print_warning
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path


def register_commands(commands: CommandGroup) -> None:
    """Add `mcp` and its subcommands to `commands`."""
    group = commands.add_group("mcp", "Sign in to remote MCP servers.")
    login_parser = group.add("login", log_in)
    logout_parser = group.add("logout", log_out)
    for parser in (login_parser, logout_parser):
        parser.add_argument("name", metavar="NAME", type=_strip_table_prefix, help="the NAME of its [mcp.NAME]")
    login_parser.add_argument("--no-browser", action="store_true", help="only print the address to open")
    login_parser.add_argument("--file", action="store_true", help="keep the tokens in a private file, not the keyring")
    login_parser.add_argument("--scope", action="append", default=[], help="also request this scope; repeatable")


def _strip_table_prefix(name: str) -> str:
    return name.removeprefix("mcp.")


def log_in(home: Home, arguments: Namespace) -> None:
    """Sign in to a remote MCP server with OAuth, and store its tokens."""
    import asyncio

    from harken.config import loader
    from harken.config.mcp import get_server_table_name, split_scopes
    from harken.doctor import mcp_checks
    from harken.doctor.check_result import CheckWarning
    from harken.integrations.mcp import oauth_login
    from harken.integrations.mcp.token_store import TokenStore

    name = arguments.name
    table_name = get_server_table_name(name)
    settings = loader.load_config(home).mcp.get(name)
    if settings is None or settings.url is None:
        raise HarkenError(f"config.toml has no table [{table_name}] with a `url`.", "Only remote servers use OAuth.")
    if settings.has_authorization_header:
        raise HarkenError(
            f"[{table_name}] sets `headers.Authorization`, which would replace the sign-in.", "Remove it."
        )
    if settings.is_cleartext:
        raise HarkenError(f"The `url` of [{table_name}] must start with https://, since tokens are sent to it.")
    try:
        extra_scopes = split_scopes(arguments.scope) or []
    except ValueError as error:
        raise HarkenError(f"--scope is invalid: {error}.") from None
    store = TokenStore(home.create(), name, in_file=arguments.file)
    if not store.in_file and not _is_keyring_usable(home, name):
        store = TokenStore(home, name, in_file=True)
    # With no display, `webbrowser` would start a text browser on this terminal.
    has_display = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    flow = oauth_login.sign_in(
        home,
        name,
        settings,
        store,
        extra_scopes=extra_scopes,
        open_browser=has_display and not arguments.no_browser,
        print_line=print_line,
    )
    is_refreshable = asyncio.run(flow)
    location = abbreviate_path(home.secrets / store.secret_name) if store.in_file else "the keyring"
    print_line(f"Signed in. The tokens are in {location}.")
    if not is_refreshable:
        print_warning(
            "The server issued no refresh token, so you will have to sign in again when the access token expires."
        )
    try:
        status = asyncio.run(mcp_checks.check_mcp_server(home, name, settings))
        asyncio.run(_record_recovery(home, table_name, status))
        print_line(status)
    except CheckWarning as warning:
        print_warning(str(warning))
    finally:
        daemon.request_reload(home)


def _is_keyring_usable(home: Home, server_name: str) -> bool:
    """Probe the keyring before the browser opens. Return False if the owner accepts a file, or raise HarkenError."""
    from harken.doctor import system_checks
    from harken.doctor.check_result import CheckWarning

    try:
        system_checks.check_keyring(home)
    except CheckWarning as warning:
        question = f"{warning.cause} Keep the tokens unencrypted in a file that only you can read?"
        if is_interactive() and confirm_action(question, assume_yes=False):
            return False
        raise HarkenError(warning.cause, f"Use `harken mcp login {server_name} --file` for a private file.") from None
    return True


async def _record_recovery(home: Home, heartbeat_name: str, status: str) -> None:
    """Close the server's failure notice now. The worker would do so only when a run next uses the server."""
    from harken.store import heartbeats
    from harken.store.ledger import has_current_format, open_shared_store

    if not has_current_format(home):
        return
    async with open_shared_store(home) as db, db.write() as tx:
        if await heartbeats.find_heartbeat(tx, heartbeat_name):
            await heartbeats.record_heartbeat(tx, heartbeat_name, "ok", status)
            await heartbeats.report_health_changes(tx)


def log_out(home: Home, arguments: Namespace) -> None:
    """Revoke the tokens of a remote MCP server, and delete them."""
    import asyncio

    from harken.config import loader
    from harken.config.mcp import get_server_table_name
    from harken.integrations.mcp import oauth_login
    from harken.integrations.mcp.token_store import TokenStore

    name = arguments.name
    table_name = get_server_table_name(name)
    store = TokenStore(home, name)
    record = store.read_record()
    if record is None:
        raise HarkenError(f"No sign-in to {table_name} is stored.")
    settings = loader.load_config(home).mcp.get(name)  # The owner may have removed the table already.
    is_revoked = asyncio.run(oauth_login.sign_out(home, name, settings, store, record.context.server_url))
    daemon.request_reload(home)
    if is_revoked:
        print_line(f"The tokens of {table_name} are revoked and deleted.")
    else:
        print_line(
            f"The tokens of {table_name} are deleted, but were not revoked. Remove Harken from your account there."
        )
