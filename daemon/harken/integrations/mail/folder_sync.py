"""Convert the new mail of one folder into wakes."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from itertools import batched

from harken.common.errors import HarkenError
from harken.common.text import format_count
from harken.config.mail import MailAccount
from harken.integrations.mail import bounce_notices, filters, folder_resync, imap_read
from harken.integrations.mail.folder_resync import BATCH_SIZE, ResyncFilter
from harken.integrations.mail.imap_connection import Connection
from harken.integrations.mail.imap_read import Envelope, FolderStatus
from harken.integrations.mail.message import MAX_BYTES, Mail
from harken.security.taint import Taint
from harken.skills.wake_rules import MailFilter
from harken.store import Sql, generated_items, mail_cursors
from harken.store.mail_cursors import MailCursor
from harken.store.wake_types import MailPayload, Payload
from harken.store.wakes import Wake
from harken.triggers import display_names, routing
from harken.triggers.intake import Intake
from harken.triggers.watch import Watch

MAX_BATCH_BYTES = 1 << 20
MAX_LISTED_RECIPIENTS = 10  # of To and of Cc in a wake; `read_mail` lists all
MAX_FETCH_ATTEMPTS = 3  # for a message whose content the server withholds
WITHHELD_WARNING = "The server would not send its content."


class WatchedFolder:
    """One IMAP folder and its stored cursor. `report_progress` is called with its name after each batch."""

    def __init__(
        self,
        intake: Intake,
        account_name: str,
        account: MailAccount,
        name: str,
        report_progress: Callable[[str], Awaitable[None]],
    ) -> None:
        self.name = name
        self.mailbox = account.get_mailbox_key(name)
        self.status: FolderStatus | None = None  # From the last sync. None if the folder did not exist.
        self._intake = intake
        self._account_name = account_name
        self._is_bounce_only = name not in account.folders
        self._report_progress = report_progress
        self._fetch_attempts: Counter[tuple[str, int]] = Counter()

    async def sync(self, reader: Connection) -> None:
        """Open the folder on `reader`, update `status`, and store the wakes of the mail after the cursor."""
        db = self._intake.db
        status = await reader.run(imap_read.try_examine_folder, self.name)
        self.status = status
        if status is None:
            return
        cursor = await mail_cursors.find_cursor(db, self.mailbox)
        assert cursor
        if cursor.uid_validity == mail_cursors.UNKNOWN_UID_VALIDITY:
            cursor = await folder_resync.initialize_cursor(db, reader, cursor, status)
        # UIDs decrease if the server was restored from a backup.
        elif cursor.uid_validity != status.validity or status.last_uid < max(cursor.uid, cursor.max_renumbered_uid):
            cursor = await folder_resync.reset_cursor(db, cursor, status)
        if cursor.uid == status.last_uid:
            return
        resync_filter = await folder_resync.build_resync_filter(
            db, reader, cursor, status, lambda: self._report_progress(self.name)
        )
        uid_ranges = await reader.run(imap_read.split_uid_range, status, cursor.uid + 1, status.last_uid)
        for first_uid, last_uid in uid_ranges:
            await self._sync_range(reader, cursor, first_uid, last_uid, resync_filter)

    async def _sync_range(
        self, reader: Connection, cursor: MailCursor, first_uid: int, last_uid: int, resync_filter: ResyncFilter | None
    ) -> None:
        since = cursor.since if resync_filter else None
        uids = await reader.run(imap_read.search_uids, first_uid, last_uid, since)
        for batch in batched(uids, BATCH_SIZE, strict=False):
            batch_envelopes = await reader.run(imap_read.fetch_envelopes, batch, include_bounces=True)
            for envelopes in _group_by_size(batch_envelopes):
                cursor = replace(cursor, uid=envelopes[-1].uid)
                await self._process_batch(reader, cursor, envelopes, resync_filter)
                await self._report_progress(self.name)
        if cursor.uid != last_uid:
            async with self._intake.db.write() as tx:
                await mail_cursors.save_cursor(tx, replace(cursor, uid=last_uid))

    async def _process_batch(
        self, reader: Connection, cursor: MailCursor, envelopes: list[Envelope], resync_filter: ResyncFilter | None
    ) -> None:
        """Store the wakes of `envelopes` and save `cursor`, which is past them, in one transaction."""
        fingerprints = [envelope.fingerprint for envelope in envelopes]
        if resync_filter:
            envelopes = await resync_filter.select_new(self._intake.db, envelopes)
        unreadable_uids = [envelope.uid for envelope in envelopes if envelope.mail is None]
        self._record_failed_fetch("headers", unreadable_uids)
        mails = {envelope.uid: envelope.mail or Mail().with_warning(WITHHELD_WARNING) for envelope in envelopes}
        foreign_mails = await remove_generated_mails(self._intake.db, mails)
        incomplete_envelopes = [
            envelope for envelope in envelopes if self._needs_body(envelope, is_foreign=envelope.uid in foreign_mails)
        ]
        if incomplete_envelopes:  # a bounce may name the mail that it returns only in its body
            mails |= await self._fetch_bodies(reader, incomplete_envelopes)
            foreign_mails = await remove_generated_mails(self._intake.db, mails)
        async with self._intake.write_transaction() as tx:
            for envelope in envelopes:
                mail = mails[envelope.uid]
                await bounce_notices.report_bounce(
                    tx, self._intake.config, self._account_name, mail, envelope.fingerprint
                )
                if envelope.uid in foreign_mails:
                    await self._submit_mail(tx, cursor, envelope.uid, mail)
            if unreadable_uids:  # no filter can match these, so no routine may ever mention them
                mail_count = format_count(len(unreadable_uids), "mail")
                text = f"{mail_count} in {self.name} of mail.{self._account_name} could not be read."
                payload = Payload(remark=f"{WITHHELD_WARNING} Look in your mail program.")
                await routing.notify_owner(tx, Wake("mail", text, text, payload), text)
            await mail_cursors.save_cursor(tx, cursor, fingerprints)
        self._fetch_attempts = Counter(
            {(section, uid): count for (section, uid), count in self._fetch_attempts.items() if uid > cursor.uid}
        )

    def _needs_body(self, envelope: Envelope, *, is_foreign: bool) -> bool:
        if envelope.mail is None:
            return False
        if envelope.mail.bounce_headers:
            return True
        if envelope.mail.has_undeclared_charset and is_foreign:  # The filters need the decoded subject and names.
            return any(watch.event_filter.mail is not None for watch in self._intake.watches)
        return is_foreign and any(watch.job_id is None for watch in self._find_matching_watches(envelope.mail))

    async def _submit_mail(self, tx: Sql, cursor: MailCursor, uid: int, mail: Mail) -> None:
        for watch in self._find_matching_watches(mail):
            if (
                watch.job_id
                and watch.event_filter.mail
                and not filters.matches_sender_address(watch.event_filter.mail, mail)
            ):
                await display_names.record_mail(
                    tx, self._intake.config, watch.job_id, self._account_name, mail.sender.address
                )
            else:
                await self._intake.submit_wake(tx, watch, self._build_wake(cursor, uid, mail))

    async def _fetch_bodies(self, reader: Connection, envelopes: list[Envelope]) -> dict[int, Mail]:
        """Return the mails of `envelopes` by UID. One whose body is unavailable has a warning with the reason."""
        requested_uids = [envelope.uid for envelope in envelopes if envelope.size <= MAX_BYTES]
        mails = await reader.run(imap_read.fetch_mails, requested_uids)
        missing_uids = [uid for uid in requested_uids if uid not in mails]
        withheld_uids = await reader.run(imap_read.find_existing_uids, missing_uids) if missing_uids else set()
        self._record_failed_fetch("body", sorted(withheld_uids))
        for envelope in envelopes:
            if envelope.mail and envelope.uid not in mails:
                if envelope.size > MAX_BYTES:
                    warning = f"It is larger than {MAX_BYTES >> 20} MiB."
                elif envelope.uid in withheld_uids:
                    warning = WITHHELD_WARNING
                else:
                    warning = "It was moved or deleted before it could be read."
                mails[envelope.uid] = envelope.mail.with_warning(warning)
        return mails

    def _record_failed_fetch(self, section: str, uids: list[int]) -> None:
        """Count a failed fetch of `section` for `uids`. Raise HarkenError, to reconnect, if any has attempts left."""
        self._fetch_attempts.update((section, uid) for uid in uids)
        retry_uids = [uid for uid in uids if self._fetch_attempts[section, uid] < MAX_FETCH_ATTEMPTS]
        if retry_uids:
            cause = f"The server sent no {section} for message {retry_uids[0]} in {self.name}."
            raise HarkenError(cause, "Harken keeps trying.", is_transient=True)

    def _find_matching_watches(self, mail: Mail) -> list[Watch]:
        if self._is_bounce_only:
            return []
        return [
            watch
            for watch in self._intake.watches
            if watch.event_filter.mail is not None
            and self._matches_filter(watch, watch.event_filter.mail, mail)
            and not (watch.job_id and mail.is_automatic)  # an out-of-office note is not the awaited answer
        ]

    def _matches_filter(self, watch: Watch, mail_filter: MailFilter, mail: Mail) -> bool:
        """Return whether `mail` matches. For an expectation, `from` may match the display name: see `_submit_mail`."""
        sender_checks = (filters.matches_sender_address, filters.matches_display_name)
        if watch.job_id and any(is_match(mail_filter, mail) for is_match in sender_checks):
            mail_filter = mail_filter.model_copy(update={"sender": ()})
        return filters.matches_filter(mail_filter, self._account_name, self.name, mail)

    def _build_wake(self, cursor: MailCursor, uid: int, mail: Mail) -> Wake:
        return build_mail_wake(self._account_name, self.name, cursor, uid, mail)


async def remove_generated_mails(db: Sql, mails: dict[int, Mail]) -> dict[int, Mail]:
    """Return `mails`, by UID, without Harken's notices and the mails that Harken sent, moved or caused."""
    item_keys = {
        uid: {generated_items.format_mail_key(message_id) for message_id in mail.causal_ids}
        for uid, mail in mails.items()
    }
    generated_keys = await generated_items.filter_generated(db, set().union(*item_keys.values()))
    return {uid: mail for uid, mail in mails.items() if not (mail.is_notice or item_keys[uid] & generated_keys)}


def build_mail_wake(account: str, folder: str, cursor: MailCursor, uid: int, mail: Mail) -> Wake:
    """Return the wake for `mail`, with a key that deduplicates it by its location and fingerprint."""
    payload = MailPayload(
        account=account,
        folder=folder,
        uid=uid,
        uid_validity=cursor.uid_validity,
        message_id=mail.message_id,
        from_header=str(mail.sender),
        to_header=", ".join(map(str, mail.to)),
        subject=mail.subject,
        sender=mail.sender.address,
        recipients=tuple(recipient.address for recipient in mail.to),
        is_bulk=mail.is_bulk,
        is_automatic=mail.is_automatic,
        taint=Taint(f"mail from {mail.sender.address or 'an unknown sender'}"),
        remark=" ".join(mail.warnings),
    )
    key = f"mail:{cursor.mailbox}:{cursor.uid_validity}:{uid}:{mail.fingerprint}"
    summary = f"Mail from {mail.sender}: {mail.subject}"
    return Wake("mail", summary, mail.format_text(MAX_LISTED_RECIPIENTS), payload, is_untrusted=True, key=key)


def _group_by_size(envelopes: list[Envelope]) -> Iterator[list[Envelope]]:
    group: list[Envelope] = []
    for envelope in envelopes:
        if group and sum(member.size for member in group) + envelope.size > MAX_BATCH_BYTES:
            yield group
            group = []
        group.append(envelope)
    if group:
        yield group
