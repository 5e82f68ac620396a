"""Receive the owner's messages from a surface, route each to a notice or a thread, and check that it is authorized."""

import asyncio
import math
import time
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING

from harken.common.errors import HarkenError
from harken.common.text import sanitize_text, truncate_line
from harken.resident import exact_answers, owner_messages
from harken.resident.run_control import RunController
from harken.skills.wake_rules import EventFilter
from harken.store import (
    DatabaseUnavailableError,
    Sql,
    answer_reminders,
    deliveries,
    notice_replies,
    notices,
    outbox,
    threads,
)
from harken.store.notice_policy import CONVERSATION_WINDOW_SECONDS
from harken.store.notices import Notice
from harken.surfaces import InboundMessage, Message, Surface
from harken.surfaces.message import compose_message
from harken.surfaces.surface import RateLimitError
from harken.triggers.intake import Intake
from harken.triggers.source import EventSource

if TYPE_CHECKING:
    from harken.common.sent_notice import SentNotice


class SurfaceListener(EventSource):
    """The component that listens on `surface`. As an EventSource, it reconnects after a sleep or a new secret."""

    last_polled_at = math.inf
    failure_grace_seconds = 30

    def __init__(self, intake: Intake, run_controller: RunController, surface: Surface, settings: object) -> None:
        super().__init__(f"{surface.name}:answers")
        self.settings = settings
        self.uses_network = surface.uses_network
        self._intake = intake
        self._run_controller = run_controller
        self._surface = surface
        surface.find_sent_notice = self._find_sent_notice
        self._is_connected = False
        self._connected_at = 0.0  # The last time at which the listener is known to have been connected.

    def can_serve(self, event_filter: EventFilter) -> bool:
        return False

    def tick(self) -> None:
        if self._is_connected:
            self._connected_at = time.time()

    async def run(self) -> None:
        db = self._intake.db
        surface_name = self._surface.name
        try:
            async with aclosing(self._surface.listen(await deliveries.get_cursor(db, surface_name))) as stream:
                async for inbound in stream:
                    if not self._is_connected:
                        await self._record_connection()
                    await self._intake.health.beat(self.name, "Listening.", within=None)
                    if inbound.key and not await deliveries.has_inbound_message(db, surface_name, inbound.key):
                        await self._handle_message(inbound)
                    elif inbound.cursor and inbound.cursor != await deliveries.get_cursor(db, surface_name):
                        async with db.write() as tx:
                            await deliveries.record_inbound_message(tx, surface_name, "", inbound.cursor)
        except RateLimitError as error:
            await self._record_disconnection()
            await asyncio.sleep(min(error.retry_after, 3600))
            raise
        finally:
            await self._record_disconnection()

    async def _find_sent_notice(self, token: str) -> SentNotice | None:
        """Compose the message that carried `token` again, so that its quotation can be recognised in a reply."""
        from harken.common.sent_notice import SentNotice  # Only the mail surface needs this module.

        notice_id = await deliveries.find_notice_by_token(self._intake.db, self._surface.name, token)
        if notice_id is None:
            return None
        notice = await notices.get_notice(self._intake.db, notice_id)
        message = await self._surface.add_reply_options(compose_message("", [notice], 1, token))
        is_exact_answer = partial(exact_answers.is_exact_answer, options=notice.options)
        text = message.text(1 << 30) or message.heading
        return SentNotice(message.heading, text, is_exact_answer, is_mutable=notice.kind == "health")

    async def _can_lose_answers(self) -> bool:
        if self._surface.answer_retention_seconds == math.inf:
            return False
        return await answer_reminders.has_open_requests(self._intake.db, self._surface.name)

    async def _record_connection(self) -> None:
        """Schedule a reminder of each open request whose answer the surface may have discarded during the gap."""
        if await self._can_lose_answers():
            retention_seconds = self._surface.answer_retention_seconds
            async with self._intake.write_transaction() as tx:
                await answer_reminders.schedule_reminders(tx, self._surface.name, retention_seconds)
        self._is_connected = True
        self._connected_at = time.time()

    async def _record_disconnection(self) -> None:
        """Store the last known connection time. The current time is not used, since the machine may have slept.

        After a kill nothing is stored, which only overestimates the gap.
        """
        if not self._is_connected:
            return
        self._is_connected = False
        with suppress(DatabaseUnavailableError):  # An error would replace the cancellation of this component.
            if await self._can_lose_answers():
                async with self._intake.db.write() as tx:
                    await answer_reminders.record_listening(tx, self._surface.name, self._connected_at)

    async def _handle_message(self, inbound: InboundMessage) -> None:
        """Process `inbound`. Reply to it unless it was stored as an answer or a message, or its token is invalid."""
        try:
            reply_text = await self._dispatch_message(inbound)
        except HarkenError as error:
            reply_text = str(error)
        if reply_text is not None:
            async with self._intake.db.write() as tx:
                await deliveries.record_inbound_message(tx, self._surface.name, inbound.key, inbound.cursor)
        if reply_text:
            with suppress(HarkenError):  # The OutboxSender reports a failing surface.
                await self._surface.send(Message(outbox.generate_message_id(), "Harken", reply_text))

    async def _dispatch_message(self, inbound: InboundMessage) -> str | None:
        """Store `inbound` and return None, or return the text to reply with. An empty string means no reply."""
        db = self._intake.db
        surface_name = self._surface.name
        text = sanitize_text(inbound.text).strip()
        button_token, _, button_value = inbound.button.partition(":")
        if token := button_token or inbound.token:
            notice_id = await deliveries.find_notice_by_token(db, surface_name, sanitize_text(token))
            if notice_id is None:
                return ""
        elif inbound.button:
            return ""
        elif inbound.ref:
            notice_id = await deliveries.find_notice_by_ref(db, surface_name, inbound.ref)
        else:
            notice_id = await self._infer_notice_id(text)
        if restriction := await self._surface.find_answer_restriction():
            raise restriction
        notice = await notices.get_notice(db, notice_id) if notice_id else None
        if notice and inbound.button:
            text = _resolve_button(notice, button_value)
        elif inbound.read_error:
            return inbound.read_error
        elif not (text or inbound.files):
            return "There was no text or file in that which I can read."
        elif confirmation := await owner_messages.execute_command(self._intake, self._run_controller, text, notice):
            return confirmation
        if notice and notice.is_open and notice.kind == "approval" and notice_replies.is_approving_reply(text):
            await self._require_approval_allowed(notice)
        async with self._intake.write_transaction() as tx:
            thread_id = await self._store_message(tx, notice, text, inbound)
            await deliveries.record_inbound_message(tx, surface_name, inbound.key, inbound.cursor, thread_id)
        return None

    async def _infer_notice_id(self, text: str) -> int | None:
        """Return the id of the notice that `text` answers without an explicit reply, or None.

        Raise HarkenError if `text` is a verdict and its notice is ambiguous.
        """
        db = self._intake.db
        surface_name = self._surface.name
        request_ids = await deliveries.list_open_requests(db, surface_name)
        latest_id, delivered_at = await deliveries.find_latest_delivery(db, surface_name) or (0, 0)
        if notice_replies.is_verdict(text) and request_ids and request_ids != [latest_id]:
            titles = [
                f"{notice_id}: {truncate_line((await notices.get_notice(db, notice_id)).title, 80)}"
                for notice_id in request_ids[-10:]
            ]
            raise HarkenError("Which do you mean? Reply to its message, or press its button.\n" + "\n".join(titles))
        if not latest_id:
            return None
        notice = await notices.get_notice(db, latest_id)
        window_start = time.time() - CONVERSATION_WINDOW_SECONDS
        if notice_replies.is_verdict(text) or owner_messages.is_notice_command(text):
            return latest_id if request_ids or delivered_at > window_start else None
        if notice.kind != "question":
            return None
        active_thread_id = await deliveries.find_active_thread(db, surface_name, window_start)
        return latest_id if notice.is_open and notice.thread_id == active_thread_id else None

    async def _require_approval_allowed(self, notice: Notice) -> None:
        if not await self._surface.can_approve(compose_message("", [notice], 1)):
            raise HarkenError(
                "That cannot be approved from here.", f"Use `harken approve {notice.id}`, or the dashboard."
            )

    async def _store_message(self, tx: Sql, notice: Notice | None, text: str, inbound: InboundMessage) -> int:
        """Store `text` as a reply to `notice`, or else as a message in the active thread. Return the thread's id."""
        if notice:
            thread_id = notice.thread_id
            notice = await notices.get_notice(tx, notice.id)
            if inbound.button and not notice.is_open:
                raise HarkenError(f"Notice {notice.id} is closed already.")
            await owner_messages.submit_reply(tx, self._intake, notice, text, inbound.files)
        else:
            window_start = time.time() - CONVERSATION_WINDOW_SECONDS
            active_thread_id = await deliveries.find_active_thread(tx, self._surface.name, window_start)
            text = text or owner_messages.ATTACHMENT_ONLY_TEXT
            run = await owner_messages.submit_message(tx, self._intake, text, active_thread_id, inbound.files)
            thread_id = run.thread_id
        await threads.set_thread_surface(tx, thread_id, self._surface.name)
        return thread_id


def _resolve_button(notice: Notice, button_value: str) -> str:
    """Return the answer to `notice` that `button_value` selects. Raise HarkenError if it has no such button."""
    answers_by_value = {str(index): option for index, option in enumerate(notice.options)}
    if notice.kind == "approval":
        answers_by_value |= {verdict: verdict for verdict in ("yes", "always", "no")}
    if button_value not in answers_by_value:
        raise HarkenError(f"Notice {notice.id} has no button with that value.")
    return answers_by_value[button_value]
