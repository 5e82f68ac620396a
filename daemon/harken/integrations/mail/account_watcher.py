"""Watch one mail account. Each folder has a connection that only idles, and one more connection reads all folders."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from harken.common.errors import HarkenError
from harken.common.text import format_count
from harken.config.mail import MailAccount
from harken.integrations.mail import filters, imap_connection
from harken.integrations.mail.folder_index import update_index
from harken.integrations.mail.folder_sync import WatchedFolder
from harken.net import credentials
from harken.parts.part import Signal
from harken.skills.wake_rules import EventFilter
from harken.store import mail_cursors, mail_index
from harken.store.wake_types import Payload
from harken.store.wakes import Wake
from harken.triggers import routing
from harken.triggers.intake import Intake
from harken.triggers.source import EventSource

IDLE_RENEWAL_SECONDS = 600  # Each renewal is followed by a sync.
LONG_SYNC_SECONDS = 10  # A sync that takes longer records heartbeats as it progresses.
FIRST_INDEXING_SECONDS = 5  # The indexing budget of the first sync on a connection.
INDEXING_SECONDS = 1  # The budget of a later sync. New mail waits this long while the index is incomplete.


class AccountWatcher(EventSource):
    """Watches the folders of one mail account, by IDLE if the server supports it and otherwise by polling."""

    failure_grace_seconds = 10
    uses_network = True

    def __init__(self, intake: Intake, account_name: str, account: MailAccount) -> None:
        super().__init__(f"mail.{account_name}")
        self.settings = self._account = account
        self._intake = intake
        self._account_name = account_name
        self._created_at = time.time()
        self._ticks = Signal()
        self._sync_started_at = 0.0
        self._missing_folders: list[str] = []
        self._folders = [
            WatchedFolder(intake, account_name, account, name, self._report_progress)
            for name in dict.fromkeys(account.watched_folders)
        ]

    def can_serve(self, event_filter: EventFilter) -> bool:
        return event_filter.mail is not None and filters.matches_account(event_filter.mail, self._account_name)

    def tick(self) -> None:
        """Request a liveness probe. With IDLE the server triggers each sync, so a tick does not."""
        self._ticks.set()

    async def run(self) -> None:
        async with self._intake.db.write() as tx:
            await mail_cursors.initialize_cursors(
                tx, [watched_folder.mailbox for watched_folder in self._folders], self._created_at
            )
        try:
            async with AsyncExitStack() as connections, asyncio.TaskGroup() as tasks:
                await self._watch_folders(connections, tasks)
        except ExceptionGroup as error_group:
            raise error_group.exceptions[0] from None

    async def _connect(self) -> AbstractAsyncContextManager[imap_connection.Connection]:
        credential = await credentials.load_credential(self._intake.home, self.name, self._account)
        return imap_connection.connect(self.name, self._account, credential)

    async def _watch_folders(self, connections: AsyncExitStack, tasks: asyncio.TaskGroup) -> None:
        """Sync all folders whenever `signal` is set or the interval ends. This returns only by raising."""
        reader = await connections.enter_async_context(await self._connect())
        supports_idle = await reader.run(lambda client: client.has_capability("IDLE"))
        interval_seconds = IDLE_RENEWAL_SECONDS if supports_idle else self._account.poll
        idling_folders: set[str] = set()
        if supports_idle:
            tasks.create_task(self._run_probe_loop(reader))
        indexing_seconds = FIRST_INDEXING_SECONDS
        while True:
            self._sync_started_at = time.time()
            indexing_deadline = time.monotonic() + indexing_seconds
            indexing_seconds = INDEXING_SECONDS
            for watched_folder in self._folders:
                await watched_folder.sync(reader)
                await self._update_index(reader, watched_folder, indexing_deadline)
            self.last_polled_at = self._sync_started_at
            existing_folders = [watched_folder.name for watched_folder in self._folders if watched_folder.status]
            missing_folders = [watched_folder.name for watched_folder in self._folders if not watched_folder.status]
            self._missing_folders = missing_folders
            removed_folders = idling_folders.intersection(missing_folders)
            if removed_folders:  # Its IDLE connection would never report anything again.
                raise HarkenError(
                    f"The folder {removed_folders.pop()!r} no longer exists on the server.", is_transient=True
                )
            # These open before the heartbeat, or a server that refuses them would seem to recover on each attempt.
            for name in [name for name in existing_folders if supports_idle and name not in idling_folders]:
                connection = await connections.enter_async_context(await self._connect())
                await connection.start_idle(name)
                tasks.create_task(self._run_idle_loop(connection, name))
                idling_folders.add(name)
            if missing_folders:
                remediation = f"Check `folders` under [{self.name}]. Its other folders are still watched."
                await self._intake.health.report_failure(
                    self.name, f"The server has no folder {missing_folders[0]!r}.", remediation
                )
            else:
                mechanism = "by IDLE" if supports_idle else "by polling"
                await self._intake.health.beat(
                    self.name, f"Watching {', '.join(existing_folders)} {mechanism}.", interval_seconds + 90
                )
            await self.signal.wait(interval_seconds + 30 if supports_idle else interval_seconds)

    async def _update_index(
        self, reader: imap_connection.Connection, watched_folder: WatchedFolder, deadline: float
    ) -> None:
        """Report uncertain mail and extend the index of `watched_folder`, which must be open, until `deadline`.

        While the index is incomplete, another sync follows immediately.
        """
        if watched_folder.status is None:
            return
        db = self._intake.db
        if uncertain_count := await mail_index.count_uncertain(db, watched_folder.mailbox):
            text = f"{format_count(uncertain_count, 'mail')} in {watched_folder.name} of {self.name} may be new."
            remark = (
                "The server rebuilt the folder, and Harken cannot tell these from old mail, so no routine ran. "
                "Look in your mail program."
            )
            async with self._intake.write_transaction() as tx:
                await routing.notify_owner(tx, Wake("mail", text, text, Payload(remark=remark)), text)
                await mail_index.resolve_uncertain(tx, watched_folder.mailbox)
        if not await update_index(db, reader, watched_folder.mailbox, watched_folder.status, deadline):
            self.signal.set()

    async def _report_progress(self, folder: str) -> None:
        """Record a heartbeat during a long sync, unless it would clear the failure of a missing folder."""
        if time.time() - self._sync_started_at > LONG_SYNC_SECONDS and not self._missing_folders:
            await self._intake.health.beat(self.name, f"Catching up on {folder}.", IDLE_RENEWAL_SECONDS)

    async def _run_idle_loop(self, connection: imap_connection.Connection, folder: str) -> None:
        """Request a sync on each update, and after each start of IDLE, so that no mail between the two is missed."""
        while True:
            self.signal.set()
            if await connection.wait_for_update(IDLE_RENEWAL_SECONDS):
                self.signal.set()
            await connection.start_idle(folder)

    async def _run_probe_loop(self, reader: imap_connection.Connection) -> None:
        """Check the folders on each tick. A hung server keeps its connections open, and IDLE reports no rename."""
        while True:
            await self._ticks.wait()
            if not await reader.is_unchanged(
                {watched_folder.name: watched_folder.status for watched_folder in self._folders}
            ):
                self.signal.set()
