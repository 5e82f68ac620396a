"""Reply to a mail in its conversation. The recipients come from the mail, never from the model."""

import logging
import re
from dataclasses import replace

from harken.common.errors import HarkenError
from harken.integrations.mail import imap_write
from harken.integrations.mail.message import Mail
from harken.integrations.mail.operations import send
from harken.integrations.mail.operations.message_location import MessageLocation, connect_imap, resolve_location
from harken.integrations.mail.operations.organize import fetch_envelope
from harken.integrations.mail.operations.read import get_owner_addresses
from harken.integrations.mail.operations.send import Body, OutgoingMessage
from harken.integrations.mail.reply_tracking import strip_reply_prefixes
from harken.operations.operation import Action, Context, Result, operation
from harken.operations.recipients import parse_addresses

log = logging.getLogger(__name__)

MAX_REFERENCES = 20
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")


async def _fetch_original(context: Context, mail_id: str) -> tuple[MessageLocation, Mail]:
    location = await resolve_location(context, mail_id)
    async with connect_imap(context, location.account) as connection:
        mail = (await connection.run(fetch_envelope, location)).mail
    assert mail
    return location, mail


def _build_reply(
    context: Context, location: MessageLocation, mail: Mail, body: str, is_reply_all: bool
) -> OutgoingMessage:
    """Return the reply to `mail`. Raise HarkenError if it has no valid recipient.

    A reply to the owner's own mail is a follow-up to that mail's recipients.
    """
    owner_addresses = get_owner_addresses(context)
    reply_to_addresses = [recipient.address for recipient in mail.reply_to if recipient.address]
    recipient_addresses = [recipient.address for recipient in mail.to if recipient.address]
    other_addresses = [address for address in recipient_addresses if address.lower() not in owner_addresses]
    if mail.sender.address.lower() in owner_addresses and other_addresses:
        to_addresses = other_addresses
    else:
        to_addresses = reply_to_addresses or [mail.sender.address]
    try:
        to = parse_addresses(to_addresses)
        cc = tuple(address for address in parse_addresses(other_addresses if is_reply_all else []) if address not in to)
    except HarkenError:  # The error message would quote untrusted text.
        to = ()
    if not to:
        raise HarkenError(
            "That mail has no valid address to reply to.", "Name the recipients in send_mail or save_draft."
        )
    message_ids = [*filter(_MESSAGE_ID.fullmatch, mail.references), *_MESSAGE_ID.findall(mail.message_id)[:1]]
    references = (*message_ids[:1], *message_ids[1:][1 - MAX_REFERENCES :])
    return OutgoingMessage(
        location.account, to, f"Re: {strip_reply_prefixes(mail.subject)}".strip(), body, cc, references
    )


async def _assess_reply_mail(context: Context, body: str, id: str, everyone: bool) -> Action:
    location, mail = await _fetch_original(context, id)
    if mail.is_automatic and context.journal.run.is_background:
        raise HarkenError("That mail is an automatic reply or a bounce, and answering it could start a loop.")
    outgoing = _build_reply(context, location, mail, body, everyone)
    sender = mail.sender.address.lower()
    action = await send.build_send_action(context, outgoing)
    reason = action.reason
    if outgoing.to != (sender,) and sender not in get_owner_addresses(context):
        reason = f"the mail's Reply-To sends this to another address than its sender's, and {reason}"
    return replace(action, summary=f"Reply to {', '.join(action.serialized_targets)}", reason=reason)


@operation(_assess_reply_mail, name="reply_mail", capability="replying", effect="send", timeout=180, repeatable=False)
async def reply_mail(context: Context, body: Body, id: str = "", everyone: bool = False) -> Result:
    """Send a reply to an email, or a follow-up to a sent one. `everyone` replies to all."""
    location, mail = await _fetch_original(context, id)
    result = await send.send_message(context, _build_reply(context, location, mail, body, everyone))
    try:
        async with connect_imap(context, location.account) as connection:
            await connection.run(imap_write.open_folder, location.folder, location.validity)
            await connection.run(imap_write.set_flag, location.uid, "\\Answered", True)
    except HarkenError as error:
        log.warning("A reply was sent, but its mail is not marked as answered. %s", error.cause)
    return result


async def _assess_draft_reply(context: Context, body: str, id: str, everyone: bool) -> Action:
    location, mail = await _fetch_original(context, id)
    return send.build_draft_action(_build_reply(context, location, mail, body, everyone))


@operation(
    _assess_draft_reply,
    name="draft_reply",
    capability="replying",
    effect="draft",
    replay_receipt="Draft saved.",
    timeout=90,
    undo=send.undo_draft,
)
async def draft_reply(context: Context, body: Body, id: str = "", everyone: bool = False) -> Result:
    """Save a reply to an email as a draft, for the owner to send. `everyone` replies to all."""
    location, mail = await _fetch_original(context, id)
    return await send.store_draft(context, _build_reply(context, location, mail, body, everyone))
