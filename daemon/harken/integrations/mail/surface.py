"""The email surface. A reply is authenticated by the token in the Message-ID of the notice that it replies to."""

import asyncio
import re
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from itertools import batched
from pathlib import Path
from typing import Any

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.common.home import Home
from harken.config import Config
from harken.config.mail import MailAccount
from harken.config.surfaces import EmailSettings
from harken.integrations.mail import imap_connection, imap_read, reply_parser, smtp
from harken.integrations.mail.message import Mail, parse_headers
from harken.net import credentials
from harken.processes.isolated_call import run_isolated
from harken.surfaces import http
from harken.surfaces.message import InboundMessage, Message
from harken.surfaces.surface import Surface, UnconfirmedError

MESSAGE_ID_SUFFIX = ".harken-notice@"
IDLE_RENEWAL_SECONDS = 300
INBOX = "INBOX"
MAX_BYTES = 30 << 20
HEADER_BATCH_SIZE = 100
MAX_FETCH_ATTEMPTS = 3  # for a message whose headers the server withholds

_TOKEN_ID = re.compile(rf"<([0-9a-f]{{32}}){re.escape(MESSAGE_ID_SUFFIX)}")


def create_surfaces(home: Home, config: Config) -> list[Surface]:
    """Return the email surface if config.toml has [email]."""
    return [EmailSurface(home, config.email, config.mail.get(config.email.account))] if config.email else []


class EmailSurface(Surface):
    """Sends notices to the owner by SMTP, and reads their replies from the account's INBOX."""

    name = "email"
    uses_network = listens = True
    answer_hint = 'Reply with just "yes" or "no".'

    def __init__(self, home: Home, settings: EmailSettings, account: MailAccount | None) -> None:
        self.address = f"{settings!r} {account!r}"
        self._home = home
        self._owner_address = settings.to
        self._table = f"mail.{settings.account}"
        self._optional_account = account
        self._fetch_attempts: Counter[int] = Counter()

    @property
    def _account(self) -> MailAccount:
        if self._optional_account is None:
            raise HarkenError(f"config.toml has no [{self._table}].", "Check `account` under [email].")
        return self._optional_account

    async def can_approve(self, message: Message) -> bool:
        return not message.destructive and await super().can_approve(message)

    async def add_reply_options(self, message: Message) -> Message:
        with_options = replace(await super().add_reply_options(message), buttons=())
        if message.approval or not message.token:
            return with_options
        return replace(with_options, hint="Reply to answer.")

    async def send(self, message: Message) -> list[str]:
        account = self._account
        mail = EmailMessage(SMTP.clone(max_line_length=998))
        sender = account.address or account.user
        domain = sender.partition("@")[2] or "localhost"
        message_id = f"<{message.token or message.id}{MESSAGE_ID_SUFFIX}{domain}>"
        headers = {
            "From": f"Harken <{sender}>",
            "To": self._owner_address,
            "Subject": message.heading.replace("=?", "= ?"),
            "Message-ID": message_id,
            "References": message_id,  # A reply repeats this even if the server replaces the Message-ID.
            "Date": formatdate(localtime=True),
            "X-Harken-Notice": "1",
            "Auto-Submitted": "auto-generated",
        }
        for name, value in headers.items():
            mail[name] = value
        mail.set_content(message.text(1 << 30) or message.heading, cte="quoted-printable")
        credential = await credentials.load_credential(self._home, self._table, account)
        async with smtp.connect(self._table, account, credential) as client:
            try:
                send_result = await smtp.send_message(client, mail, sender, [self._owner_address])
            except UnknownOutcomeError as error:  # The next attempt has the same Message-ID.
                raise UnconfirmedError(str(error)) from None
        is_id_replaced = send_result.message_id != message_id
        return [send_result.message_id if is_id_replaced else message.id]

    async def check(self) -> str:
        credential = await credentials.load_credential(self._home, self._table, self._account)
        async with smtp.connect(self._table, self._account, credential):
            return f"{self._account.smtp_host} takes mail."

    async def listen(self, cursor: str) -> AsyncGenerator[InboundMessage]:
        """Yield the replies after `cursor`. A separate connection idles, so no arrival during a fetch is missed."""
        async with await self._connect_imap() as idle_connection:
            supports_idle = await idle_connection.run(lambda client: client.has_capability("IDLE"))
            while True:
                if supports_idle:
                    await idle_connection.start_idle(INBOX)
                async with await self._connect_imap() as reader:
                    status = await reader.run(imap_read.examine_folder, INBOX)
                    validity, _, last_uid = (cursor or f"{status.validity} {status.last_uid}").partition(" ")
                    first_uid = int(last_uid) + 1 if int(validity) == status.validity else 1
                    for uid in await self._find_replies(reader, status, first_uid):
                        with tempfile.TemporaryDirectory(prefix="harken-") as directory:
                            yield await self._parse_inbound(await reader.run(_fetch_raw_message, uid), Path(directory))
                cursor = f"{status.validity} {status.last_uid}"
                yield InboundMessage(cursor=cursor)
                if supports_idle:
                    await idle_connection.wait_for_update(IDLE_RENEWAL_SECONDS)
                else:
                    await asyncio.sleep(self._account.poll)

    async def _connect_imap(self) -> AbstractAsyncContextManager[imap_connection.Connection]:
        """Return a connection's context manager with a current credential, since access tokens expire."""
        credential = await credentials.load_credential(self._home, self._table, self._account)
        return imap_connection.connect(self._table, self._account, credential)

    async def _find_replies(
        self, reader: imap_connection.Connection, status: imap_read.FolderStatus, first_uid: int
    ) -> list[int]:
        """Return the UIDs from `first_uid` on that carry a token. Yahoo and Gmail cannot search for them."""
        reply_uids = []
        for low_uid, high_uid in await reader.run(imap_read.split_uid_range, status, first_uid, status.last_uid):
            range_uids = await reader.run(imap_read.search_uids, low_uid, high_uid)
            for uids in batched(range_uids, HEADER_BATCH_SIZE, strict=False):
                mails = await reader.run(imap_read.fetch_headers, uids)
                missing_uids = [uid for uid in uids if uid not in mails]
                withheld_uids = await reader.run(imap_read.find_existing_uids, missing_uids)
                self._fetch_attempts.update(withheld_uids)
                if any(self._fetch_attempts[uid] < MAX_FETCH_ATTEMPTS for uid in withheld_uids):
                    cause = f"The server sent no headers for message {min(withheld_uids)} in {INBOX}."
                    raise HarkenError(cause, "Harken keeps trying.", is_transient=True)
                reply_uids += [uid for uid, mail in mails.items() if find_reply_token(mail)]
        self._fetch_attempts.clear()
        return sorted(reply_uids)

    async def _parse_inbound(self, raw: bytes, directory: Path) -> InboundMessage:
        """Convert the reply `raw`, and save its files in `directory`. The result is empty unless the owner wrote it."""
        mail = parse_headers(raw)
        header_block = raw.partition(b"\r\n\r\n")[0]
        token = find_reply_token(mail)
        is_automated = (
            mail.is_automatic
            or mail.is_bulk
            or re.search(rb"(?im)^(x-harken-notice:|auto-submitted:\s*auto)", header_block)
        )
        if is_automated or not token or mail.sender.address.lower() != self._owner_address.lower():
            return InboundMessage()
        try:
            text, attachments = await run_isolated(reply_parser.parse_reply, raw, await self.find_sent_notice(token))
        except HarkenError as error:
            return InboundMessage(mail.fingerprint, token=token, read_error=f"Your reply was not read. {error}")
        saved_paths = tuple(http.save_file(directory, name, content) for name, content in attachments)
        return InboundMessage(mail.fingerprint, text, token=token, files=saved_paths)


def find_reply_token(mail: Mail) -> str | None:
    """Return the token of the notice that `mail` directly replies to.

    If the server replaced the notice's Message-ID, References holds exactly the token and then the server's ID.
    That ID may be guessable, so it never counts by itself. A longer chain is a later mail of the conversation.
    """
    match = _TOKEN_ID.search(mail.in_reply_to)
    if match is None and mail.in_reply_to and len(mail.references) == 2:
        match = _TOKEN_ID.match(mail.references[0])
    return match[1] if match else None


def _fetch_raw_message(client: Any, uid: int) -> bytes:
    items = client.fetch([uid], [f"BODY.PEEK[]<0.{MAX_BYTES}>"]).get(uid, {})
    return bytes(items.get(b"BODY[]<0>") or b"")
