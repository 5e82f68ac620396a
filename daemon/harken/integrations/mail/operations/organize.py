"""The operations that flag and move mail. No operation deletes mail."""

from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.integrations.mail import imap_read, imap_write
from harken.integrations.mail.imap_connection import Connection
from harken.integrations.mail.message import Mail
from harken.integrations.mail.operations.message_location import MessageLocation, connect_imap, resolve_location
from harken.integrations.mail.operations.undo_records import FlagRecord, MoveRecord
from harken.operations.operation import Action, Context, Result, Risk, UndoContext, operation
from harken.security.targets import MailTarget
from harken.store import generated_items
from harken.store.grants import GrantScope
from harken.store.result_details import ChangeType, build_changes

if TYPE_CHECKING:
    from imapclient import IMAPClient

MAX_CHANGES_PER_DAY = 200
Flag = Literal["flagged", "unflagged", "read", "unread"]


def fetch_envelope(client: IMAPClient, location: MessageLocation) -> imap_read.Envelope:
    """Open the folder of `location` read-only, and return the mail's envelope. Raise HarkenError if it is missing."""
    imap_write.open_folder(client, location.folder, location.validity, readonly=True)
    for envelope in imap_read.fetch_envelopes(client, [location.uid]):
        if envelope.mail:
            return envelope
    raise HarkenError("That mail is no longer in its folder.")


def _describe_mail(mail: Mail) -> str:
    return f"the mail “{mail.subject[:60]}”"


async def _build_action(
    context: Context, mail_id: str, verb: str, past_verb: str, preposition: str, target: str
) -> Action:
    """Return the action of changing the mail `mail_id`, summarized as "`verb` MAIL `preposition` `target`".

    Its receipt has `past_verb` in place of `verb`.
    """
    location = await resolve_location(context, mail_id)
    async with connect_imap(context, location.account) as connection:
        mail = (await connection.run(fetch_envelope, location)).mail
    assert mail
    preview = f"From: {mail.sender}\nSubject: {mail.subject}"
    mail_target = MailTarget(location.account, target)
    grant_scope = GrantScope("exactly", (str(mail_target),))
    description = f"{_describe_mail(mail)} {preposition} {target}"
    return Action(
        Risk.WRITE,
        f"{verb} {description}",
        preview,
        (mail_target,),
        grant_scope,
        daily_limit=MAX_CHANGES_PER_DAY,
        source="the mail server",
        receipt=f"{past_verb} {description}",
    )


def _parse_flag(flag: Flag) -> tuple[str, bool]:
    """Return the IMAP flag for `flag`, and whether to set it."""
    imap_flag = "\\Seen" if flag in ("read", "unread") else "\\Flagged"
    return imap_flag, flag in ("read", "flagged")


async def _assess_flag_mail(context: Context, flag: Flag, id: str) -> Action:
    return await _build_action(context, id, "Mark", "Marked", "as", flag)


async def _undo_flag_mail(undo_context: UndoContext) -> None:
    record = undo_context.effect.load_record(FlagRecord)
    location = record.location
    async with connect_imap(undo_context, location.account) as connection:
        await connection.run(imap_write.open_folder, location.folder, location.validity)
        uid = await _find_current_uid(connection, record)
        await connection.run(imap_write.set_flag, uid, record.flag, record.was_set)


async def _find_current_uid(connection: Connection, record: FlagRecord) -> int:
    """Return the UID of the flagged mail, which has changed if the mail was moved and moved back."""
    location = record.location
    if await connection.run(imap_read.find_existing_uids, [location.uid]):
        return location.uid
    previous_status = imap_read.FolderStatus(location.validity, record.last_uid, 0)
    uid = await connection.run(imap_write.find_new_message, location.folder, previous_status, record.fingerprint)
    if uid is None:
        raise HarkenError("That mail is no longer in its folder.")
    await connection.run(imap_write.open_folder, location.folder, location.validity)
    return uid


@operation(
    _assess_flag_mail,
    name="flag_mail",
    capability="sorting",
    effect="write",
    replay_receipt="Marked.",
    timeout=90,
    undo=_undo_flag_mail,
)
async def flag_mail(context: Context, flag: Flag, id: str = "") -> Result:
    """Mark a mail as flagged (starred), unflagged, read or unread."""
    location = await resolve_location(context, id)
    imap_flag, should_set = _parse_flag(flag)
    async with connect_imap(context, location.account) as connection:
        envelope = await connection.run(fetch_envelope, location)
        status = await connection.run(imap_read.examine_folder, location.folder)
        await connection.run(imap_write.open_folder, location.folder, location.validity)
        was_set = imap_flag in await connection.run(imap_write.fetch_flags, location.uid)
        if was_set != should_set:
            record = FlagRecord(location, imap_flag, was_set, envelope.fingerprint, status.last_uid)
            async with context.journal.write() as tx:
                await context.effects.record(tx, record)
            await connection.run(imap_write.set_flag, location.uid, imap_flag, should_set)
    assert envelope.mail
    return Result(f"It is marked as {flag}.", receipt=f"Marked {_describe_mail(envelope.mail)} as {flag}")


async def _assess_move_mail(context: Context, to: str, id: str) -> Action:
    location = await resolve_location(context, id)
    async with connect_imap(context, location.account) as connection:
        target_folder = await connection.run(imap_write.find_folder, to)
    return await _build_action(context, id, "Move", "Moved", "to", target_folder)


async def _find_new_copy(connection: Connection, record: MoveRecord) -> int | None:
    """Return the UID of the moved mail in the target folder, if it arrived there after `record` was stored."""
    return await connection.run(
        imap_write.find_new_message, record.target_folder, record.target_status, record.fingerprint
    )


async def _find_existing_copy(connection: Connection, record: MoveRecord) -> int | None:
    """Return the UID of the moved mail in the target folder, if it was there before the move.

    Where folders are labels, as in Gmail, a move to All Mail or to a label that the mail has only removes a label.
    """
    if record.arrived_at is None:
        return None
    return await connection.run(imap_write.find_by_arrival, record.target_folder, record.arrived_at, record.fingerprint)


async def _undo_move_mail(undo_context: UndoContext) -> None:
    record = undo_context.effect.load_record(MoveRecord)
    async with connect_imap(undo_context, record.source.account) as connection:
        if uid := await _find_new_copy(connection, record):
            await connection.run(imap_write.open_folder, record.target_folder, record.target_status.validity)
            await connection.run(imap_write.move_message, uid, record.source.folder)
        elif uid := await _find_existing_copy(connection, record):
            await connection.run(imap_write.open_folder, record.target_folder, record.target_status.validity)
            await connection.run(imap_write.copy_message, uid, record.source.folder)
        else:
            raise HarkenError(f"That mail is no longer in {record.target_folder}.")


async def _find_moved_location(context: Context, connection: Connection) -> MessageLocation | None:
    """Return the new location of the mail that this call moved, or None if it cannot be found there."""
    effect = await context.effects.find_recorded()
    assert effect
    record = effect.load_record(MoveRecord)
    with suppress(HarkenError):
        if uid := await _find_new_copy(connection, record) or await _find_existing_copy(connection, record):
            return MessageLocation(record.source.account, record.target_folder, record.target_status.validity, uid)
    return None


@operation(
    _assess_move_mail,
    name="move_mail",
    capability="sorting",
    effect="write",
    replay_receipt="Moved.",
    timeout=90,
    undo=_undo_move_mail,
)
async def move_mail(context: Context, to: str, id: str = "") -> Result:
    """Move or archive a mail. `to` is a mail folder, such as Archive, Junk or Trash."""
    location = await resolve_location(context, id)
    previous_effect = await context.effects.find_recorded()
    previous_record = previous_effect.load_record(MoveRecord) if previous_effect else None
    async with connect_imap(context, location.account) as connection:
        target_folder = await connection.run(imap_write.find_folder, to)
        is_same_folder = target_folder == location.folder
        is_copied = False
        if previous_record:
            copy_uid = await connection.run(
                imap_write.find_new_message, target_folder, previous_record.target_status, previous_record.fingerprint
            )
            is_copied = bool(copy_uid)
        elif not is_same_folder:
            envelope = await connection.run(fetch_envelope, location)
            target_status = await connection.run(imap_read.examine_folder, target_folder)
            assert envelope.mail
            item_keys = [generated_items.format_mail_key(envelope.mail.message_id)] if envelope.mail.message_id else []
            record = MoveRecord(location, target_folder, target_status, envelope.fingerprint, envelope.arrived_at)
            async with context.journal.write() as tx:
                await generated_items.record_items(tx, *item_keys)
                await context.effects.record(tx, record)
        await connection.run(imap_write.open_folder, location.folder, location.validity)
        is_in_source = bool(await connection.run(imap_read.find_existing_uids, [location.uid]))
        if not (
            is_in_source or is_copied or (previous_record and await _find_existing_copy(connection, previous_record))
        ):
            raise HarkenError("That mail is no longer in its folder.")
        try:
            if is_in_source and not is_same_folder:
                await connection.run(imap_write.move_message, location.uid, target_folder, is_copied=is_copied)
        except HarkenError as error:
            raise UnknownOutcomeError(error.cause) from None
        new_location = location if is_same_folder else await _find_moved_location(context, connection)
    text = f"It is moved. Its id is now {new_location}." if new_location else "It is moved."
    return Result(text, receipt=context.action.receipt, details=build_changes(ChangeType.MOVED))
