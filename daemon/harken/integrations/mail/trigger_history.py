"""Find the past mails that would have woken a routine. Nothing is stored, and no mail is marked as read."""

from dataclasses import dataclass
from itertools import batched

from harken.common.errors import HarkenError
from harken.config.mail import MailAccount
from harken.integrations.mail import filters, imap_read
from harken.integrations.mail.folder_resync import BATCH_SIZE
from harken.integrations.mail.folder_sync import build_mail_wake, remove_generated_mails
from harken.integrations.mail.imap_connection import Connection, connect
from harken.integrations.mail.imap_read import Envelope, FolderStatus
from harken.integrations.mail.message import MAX_BYTES
from harken.net import credentials
from harken.skills.skill import Skill
from harken.skills.wake_rules import MailFilter
from harken.store import Sql
from harken.store.mail_cursors import MailCursor
from harken.triggers.intake import Intake
from harken.triggers.trigger import RecentEvents

MAX_EXAMINED_MAILS = 1000  # For each folder.


async def list_recent_mails(intake: Intake, routine: Skill, since: float, limit: int) -> RecentEvents:
    """Return the mails since `since` that match `routine`. Only the newest `limit` of a folder have their bodies."""
    mail_filters = [rule.mail for rule in routine.wakes if rule.mail is not None]
    search = _Search(intake.db, mail_filters, since, limit, RecentEvents())
    accounts = {
        account_name: account
        for account_name, account in intake.config.mail.items()
        if any(filters.matches_account(mail_filter, account_name) for mail_filter in mail_filters)
    }
    if not accounts:
        search.events.notes.append("config.toml has no mail account that it watches.")
    for account_name, account in accounts.items():
        table = f"mail.{account_name}"
        try:
            credential = await credentials.load_credential(intake.home, table, account)
            async with connect(table, account, credential) as reader:
                for folder in dict.fromkeys(account.folders):
                    await search.search_folder(reader, account_name, account, folder)
        except HarkenError as error:
            search.events.notes.append(f"{table} cannot be read: {error}")
    return search.events


@dataclass(frozen=True, slots=True)
class _Search:
    db: Sql
    mail_filters: list[MailFilter]
    since: float
    body_limit: int
    events: RecentEvents

    async def search_folder(self, reader: Connection, account_name: str, account: MailAccount, folder: str) -> None:
        """Add the matching mails of `folder` to `events`, newest first."""
        folder_status = await reader.run(imap_read.try_examine_folder, folder)
        if folder_status is None:
            return
        envelopes = await self._fetch_envelopes(reader, folder, folder_status)
        mails = await remove_generated_mails(
            self.db, {envelope.uid: envelope.mail for envelope in envelopes if envelope.mail}
        )
        matching_envelopes = [
            envelope
            for envelope in reversed(envelopes)
            if envelope.uid in mails
            and any(
                filters.matches_filter(rule, account_name, folder, mails[envelope.uid]) for rule in self.mail_filters
            )
        ]
        body_uids = [envelope.uid for envelope in matching_envelopes[: self.body_limit] if envelope.size <= MAX_BYTES]
        if body_uids:
            mails |= await reader.run(imap_read.fetch_mails, body_uids)
        cursor = MailCursor(account.get_mailbox_key(folder), folder_status.validity, 0, 0, self.since)
        for envelope in matching_envelopes:
            mail = mails[envelope.uid]
            if not mail.is_notice:  # The body of a bounce may hold a reply token.
                wake = build_mail_wake(account_name, folder, cursor, envelope.uid, mail)
                self.events.timed_wakes.append((envelope.arrived_at or self.since, wake))

    async def _fetch_envelopes(self, reader: Connection, folder: str, folder_status: FolderStatus) -> list[Envelope]:
        """Return the headers of the open folder's mails that arrived at `since` or later, oldest first."""
        uids = []
        for first_uid, last_uid in await reader.run(
            imap_read.split_uid_range, folder_status, 1, folder_status.last_uid
        ):
            uids += await reader.run(imap_read.search_uids, first_uid, last_uid, self.since)
        if len(uids) > MAX_EXAMINED_MAILS:
            self.events.notes.append(f"Only the newest {MAX_EXAMINED_MAILS:,} mails in {folder} were looked at.")
        envelopes = []
        for batch in batched(uids[-MAX_EXAMINED_MAILS:], BATCH_SIZE, strict=False):
            envelopes += await reader.run(imap_read.fetch_envelopes, batch)
        recent_envelopes = [envelope for envelope in envelopes if (envelope.arrived_at or self.since) >= self.since]
        return sorted(recent_envelopes, key=lambda envelope: (envelope.arrived_at or 0, envelope.uid))
