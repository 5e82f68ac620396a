"""The setup steps that add a mail account and a surface. Each is verified before it is saved."""

import os
import re
import sys
import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harken.cli import secret
from harken.cli.output import is_interactive, print_line, prompt_text
from harken.common.errors import HarkenError
from harken.common.home import Home

if TYPE_CHECKING:
    from harken.config.mail import MailAccount
    from harken.config.surfaces import TelegramSettings

FLAGS = ("mail", "imap", "smtp", "ca_file", "reach", "file_secrets")
SURFACE_NAMES = ("desktop", "ntfy", "telegram", "slack", "email")
PAIRING_TIMEOUT_SECONDS = 300
DEFAULT_NTFY_URL = "https://ntfy.sh/"


def add_flags(parser: ArgumentParser) -> None:
    """Add the flags of the mail and surface steps, which FLAGS lists, to the `setup` parser."""
    parser.add_argument("--mail", metavar="ADDRESS", help="add a mailbox; its password is asked for, or piped in")
    parser.add_argument("--imap", metavar="HOST[:PORT]", help="for a provider that Harken does not know")
    parser.add_argument("--smtp", metavar="HOST[:PORT]")
    parser.add_argument("--ca-file", metavar="PATH", help="a private authority's certificate")
    reach_help = "desktop, ntfy, an ntfy server's or topic's URL, telegram, slack:MEMBER_ID, email, or email:ADDRESS"
    parser.add_argument("--reach", metavar="WAY", help=reach_help)
    parser.add_argument("--file-secrets", action="store_true", help="keep secrets in private files, not the keyring")


def _read_secret(name: str, description: str) -> str:
    """Return the secret `name` from its variable, a prompt for `description`, or standard input. It cannot be empty."""
    from getpass import getpass

    from harken.security import secrets

    value = os.environ.get(secrets.get_variable_name(name))
    if not value:
        value = getpass(f"Enter {description}: ") if sys.stdin.isatty() else sys.stdin.readline()
    if not value.strip():
        raise HarkenError(f"The secret for {name} is empty, so it is not set up.")
    return value.strip()


def _save_secret(home: Home, arguments: Namespace, name: str, value: str) -> None:
    """Store the secret `name`, unless an environment variable or a systemd credential provides it."""
    from harken.security import secrets

    if not secrets.is_externally_provided(name):
        secret.save_secret(
            home, name, value, in_file=bool(arguments.file_secrets), retry_command="setup … --file-secrets"
        )


def _parse_server(address: str, host_key: str, port_key: str) -> dict[str, str | int]:
    """Parse `address` as HOST[:PORT], and return the host under `host_key` and any port under `port_key`."""
    match = re.fullmatch(r"([^:\s]+)(?::(\d+))?", address.strip())
    if not match:
        raise HarkenError(f"{address!r} is not a server address.", "Write HOST or HOST:PORT.")
    values: dict[str, str | int] = {host_key: match[1]}
    if match[2]:
        values[port_key] = int(match[2])
    return values


def configure_mail(home: Home, arguments: Namespace, is_guided: bool) -> None:
    """Add the mail account of `--mail`, or of a prompt if `is_guided`. Do nothing without an address.

    The password and the table are saved only after a login succeeds. Raise HarkenError otherwise.
    """
    address = arguments.mail
    if not address and is_guided:
        address = prompt_text("\nThe address of a mailbox to watch: ")
    if not address:
        return
    import asyncio

    from harken.config import loader
    from harken.config.mail import MailAccount
    from harken.integrations.mail import imap_connection, providers, smtp

    if not re.fullmatch(r"[^@\s]+@[^@\s]+", address):
        raise HarkenError(f"{address!r} is not a mail address.")
    provider = providers.find_provider(address)
    domain = address.partition("@")[2]
    accounts = loader.load_config(home).mail
    if provider and provider.requires_oauth:
        raise HarkenError(f"{domain} does not accept password logins.", "docs/mail.md shows how to sign in with OAuth.")

    values: dict[str, object] = {"user": address}
    if arguments.imap:
        values |= _parse_server(arguments.imap, "host", "port")
    elif provider:
        values |= {"host": provider.host, "smtp_host": provider.smtp_host, "smtp_port": provider.smtp_port}
        if provider.port:
            values["port"] = provider.port
    elif is_guided:
        imap_server = prompt_text(f"Its IMAP server [imap.{domain}]: ") or f"imap.{domain}"
        values |= _parse_server(imap_server, "host", "port")
    else:
        raise HarkenError(f"Harken does not know the servers of {domain}.", "Give --imap and --smtp.")
    smtp_server = arguments.smtp
    if not smtp_server and is_guided and "smtp_host" not in values:
        smtp_server = prompt_text("Its SMTP server, to send with: ")
    if smtp_server:
        values |= _parse_server(smtp_server, "smtp_host", "smtp_port")
    if arguments.ca_file:
        values["ca_file"] = os.path.abspath(arguments.ca_file)

    existing_names = (name for name, account in accounts.items() if account.user == address)
    new_name = re.sub(r"\W+", "-", address) if accounts else "personal"
    table_name = "mail." + next(existing_names, new_name)
    password = _read_secret(table_name, provider.password_description if provider else "its password")
    try:
        try:
            asyncio.run(_verify_mail_account(table_name, MailAccount(**values), password))
        except imap_connection.PlaintextPortError:
            values["tls"] = "starttls"
            asyncio.run(_verify_mail_account(table_name, MailAccount(**values), password))
    except smtp.LoginPolicyError as error:
        raise HarkenError(error.cause, f"The mailbox was not added. {error.remediation}") from None
    except HarkenError as error:  # `error.remediation` refers to a table that does not exist yet.
        remediation = (
            "The mailbox was not added. Check its servers and password; `--ca-file` names a private authority."
        )
        raise HarkenError(error.cause, providers.append_setup_hint(remediation, address)) from None
    _save_secret(home, arguments, table_name, password)
    loader.update_table(home, table_name, values)


async def _verify_mail_account(table_name: str, account: MailAccount, password: str) -> None:
    """Log in to the IMAP server of `account` and to any SMTP server, and print each success. Send nothing."""
    from harken.integrations.mail import imap_connection, imap_read, smtp
    from harken.net.credentials import Credential

    async with imap_connection.connect(table_name, account, Credential(password)) as connection:
        inbox_status = await connection.run(imap_read.examine_folder, "INBOX")
        print_line(f"Signed in. The inbox holds {inbox_status.message_count:,} mails.")
    if account.smtp_host:
        async with smtp.connect(table_name, account, Credential(password)):
            print_line("Sending works too. Nothing was sent.")


def configure_surface(home: Home, arguments: Namespace, is_guided: bool) -> None:
    """Add the surface of `--reach`, or of a prompt if `is_guided`. Do nothing if none is named.

    Its secrets are saved first, and its table only after its check succeeds. Raise HarkenError otherwise.
    """
    selection = arguments.reach
    if not selection and is_guided:
        selection = prompt_text(f"\nHow should Harken reach you? ({', '.join(SURFACE_NAMES)}) ")
    if not selection:
        return
    import asyncio

    from harken.config import loader
    from harken.registry.surfaces import create_surfaces

    if selection.startswith("http"):
        surface_name = "ntfy"
        detail = selection
    else:
        raw_name, _, detail = selection.partition(":")
        surface_name = raw_name.lower()
    config = loader.load_config(home)
    values: dict[str, object]
    match surface_name:
        case "desktop":
            values = {"enabled": True}
        case "ntfy":
            values = {"url": _build_ntfy_url(detail, config.ntfy.url if config.ntfy else DEFAULT_NTFY_URL)}
            print_line(f"Subscribe to this in the ntfy app, and keep it to yourself: {values['url']}")
        case "telegram":
            token = _read_secret(surface_name, "the token that @BotFather gave you for a new bot")
            _save_secret(home, arguments, surface_name, token)
            values = {"owner": asyncio.run(_pair_telegram(home, config.telegram))}
        case "slack":
            values = {"owner": detail or False}  # Validation reports a missing member ID.
            if not detail and is_interactive():
                values["owner"] = prompt_text("Your Slack member ID, such as U012AB3CD: ")
            for secret_name, description in (
                ("slack", "the app's bot token (xoxb-…)"),
                ("slack.app", "its app-level token (xapp-…)"),
            ):
                _save_secret(home, arguments, secret_name, _read_secret(secret_name, description))
        case "email":
            smtp_accounts = [(name, account) for name, account in config.mail.items() if account.smtp_host]
            if not smtp_accounts:
                raise HarkenError(
                    "Notices by mail need a mailbox that can send.", "Run `harken setup --mail ADDRESS` first."
                )
            account_name, account = smtp_accounts[0]
            values = {"account": account_name, "to": detail or account.address or account.user}
        case _:
            raise HarkenError(f"{selection!r} is not one of: {', '.join(SURFACE_NAMES)}.")

    current_settings = getattr(config, surface_name)
    current_values = current_settings.model_dump() if current_settings else {}
    new_settings = loader.parse_table(surface_name, current_values | values)
    new_config = config.model_copy(update={surface_name: new_settings})
    (surface,) = [candidate for candidate in create_surfaces(home, new_config) if candidate.name == surface_name]
    print_line(asyncio.run(surface.check()))
    if restriction := asyncio.run(surface.find_answer_restriction()):
        print_line(str(restriction))
    loader.update_table(home, surface_name, values)


def _build_ntfy_url(requested_url: str, current_url: str) -> str:
    """Return `requested_url` if it names a topic. Otherwise generate one, on its server or that of `current_url`."""
    from urllib.parse import urlsplit

    from harken.integrations.ntfy.topics import generate_topic

    try:
        url = urlsplit(requested_url or current_url)
    except ValueError:  # The validation of [ntfy] reports the invalid URL.
        return requested_url
    if requested_url and url.path.strip("/"):
        return requested_url
    base_path = url.path.rpartition("/")[0]
    return url._replace(path=f"{base_path}/{generate_topic()}").geturl()


async def _pair_telegram(home: Home, current_settings: TelegramSettings | None) -> int:
    """Print a random code, and return the id of the Telegram user who sends it to the bot in a private chat.

    Raise HarkenError after PAIRING_TIMEOUT_SECONDS.
    """
    from harken.config.surfaces import TelegramSettings
    from harken.integrations.telegram.surface import TelegramSurface

    bot = TelegramSurface(home, current_settings or TelegramSettings(owner=0))
    code = os.urandom(6).hex()
    offset = 0
    bot_name = (await bot.call_api("getMe"))["username"]
    print_line(f"Open https://t.me/{bot_name}?start={code} and press Start, or send the bot: {code}")
    deadline = time.monotonic() + PAIRING_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        for update in await bot.call_api("getUpdates", offset=offset, timeout=20):
            offset = update["update_id"] + 1
            message = update.get("message", {})
            if code in message.get("text", "") and message["chat"]["type"] == "private":
                # Acknowledge the update, or the daemon would receive the code as a message.
                await bot.call_api("getUpdates", offset=offset, timeout=0)
                return int(message["from"]["id"])
    raise HarkenError(
        f"The bot did not receive the code within {PAIRING_TIMEOUT_SECONDS} s, so Telegram is not set up."
    )
