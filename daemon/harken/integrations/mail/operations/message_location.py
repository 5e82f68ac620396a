"""Resolve the `account` and `id` arguments of the mail operations."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from harken.common.errors import HarkenError
from harken.integrations.mail.imap_connection import Connection, connect
from harken.net import credentials
from harken.operations import provenance
from harken.operations.access_rules import enforce_local_only
from harken.operations.operation import Context, UndoContext
from harken.security.targets import MailTarget
from harken.store.wake_types import MailPayload

_MAIL_ID = re.compile(r"(\d{1,10})\.(\d{1,10})/([^/]+)/(.+)")


@dataclass(frozen=True)
class MessageLocation:
    """The account, folder and UID of a mail. Its string form is the id that the operations take."""

    account: str
    folder: str
    validity: int
    uid: int

    def __str__(self) -> str:
        return f"{self.uid}.{self.validity}/{self.account}/{self.folder}"


def get_payload_location(payload: MailPayload) -> MessageLocation:
    """Return the location that the mail of a wake had when it arrived."""
    return MessageLocation(payload.account, payload.folder, payload.uid_validity, payload.uid)


def resolve_account(context: Context | UndoContext, name: str, *, require_explicit: bool = False) -> str:
    """Return the configured name of the account with the name or address `name`. Raise HarkenError if there is none.

    An empty `name` selects the first account. With `require_explicit`, that is an error if there are several.
    """
    accounts = context.config.mail
    if not accounts:
        raise HarkenError("No mail account is set up.", "The owner can add one with `harken setup`.")
    if require_explicit and not name and len(accounts) > 1:
        raise HarkenError(
            f"Say which `account`: {', '.join(accounts)}.", "If the owner has not said, ask with ask_human."
        )
    for account_name, account in accounts.items():
        if name.casefold() in ("", account_name.casefold(), (account.address or account.user).casefold()):
            return account_name
    raise HarkenError(f"There is no mail account {name!r:.60}.", f"There are: {', '.join(accounts)}.")


async def resolve_location(context: Context, mail_id: str) -> MessageLocation:
    """Return the location of `mail_id`, an id from search_mail or a wake's number, and enforce the local-only rules.

    An empty `mail_id` selects the only mail that woke the thread. Raise HarkenError unless exactly one mail matches.
    """
    location = await _find_location(context, mail_id)
    await enforce_local_only(context, MailTarget(location.account, "a mail"))
    return location


async def _find_location(context: Context, mail_id: str) -> MessageLocation:
    if match := _MAIL_ID.fullmatch(mail_id.strip()):
        uid, validity, account_name, folder = match.groups()
        return MessageLocation(resolve_account(context, account_name), folder, int(validity), int(uid))
    locations = [
        get_payload_location(wake.payload)
        for wake in await provenance.list_lineage_wakes(context)
        if isinstance(wake.payload, MailPayload) and mail_id.strip() in ("", str(wake.id))
    ]
    if len(locations) != 1:
        raise HarkenError("Say which mail.", "Its id is the number shown with it, or comes from search_mail.")
    return replace(locations[0], account=resolve_account(context, locations[0].account))


@asynccontextmanager
async def connect_imap(context: Context | UndoContext, account_name: str) -> AsyncIterator[Connection]:
    """Yield an authenticated IMAP connection to the account `account_name`."""
    account = context.config.mail[resolve_account(context, account_name)]
    table = f"mail.{account_name}"
    credential = await credentials.load_credential(context.home, table, account)
    async with connect(table, account, credential) as connection:
        yield connection
