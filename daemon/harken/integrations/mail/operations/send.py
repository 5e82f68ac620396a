"""The operations that draft and send mail."""

import logging
from dataclasses import dataclass
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from hashlib import sha256
from typing import Annotated, Any

from pydantic import Field

from harken.common.errors import HarkenError
from harken.integrations.mail import imap_write
from harken.integrations.mail.operations.message_location import connect_imap, resolve_account
from harken.integrations.mail.operations.undo_records import DraftRecord
from harken.net import credentials
from harken.operations.operation import Action, Context, Result, Risk, UndoContext, operation
from harken.operations.recipients import ADDRESS_PATTERN, Recipients, parse_addresses
from harken.security.targets import NamedTarget
from harken.store import effects, outgoing_mail
from harken.store.grants import GrantScope
from harken.store.outgoing_mail import OutgoingMail
from harken.store.result_details import Changes, ChangeType, build_changes
from harken.store.step_types import ResultStep

log = logging.getLogger(__name__)

MAX_MAILS_PER_HOUR = 30  # Beyond this, each mail needs approval even under a rule or a grant.
MAX_THREAD_MAILS_PER_HOUR = 5
# Not derived from `Context.operations`, which a delegation may narrow.
SENDING_OPERATIONS = ["send_mail", "reply_mail"]

# These providers save each sent mail in the Sent folder themselves.
_AUTO_SAVING_DOMAINS = ("gmail.com", "googlemail.com", "office365.com", "outlook.com")

# With the usual 78 columns, a long Message-ID would be encoded, and no mail program would find its conversation.
LONG_LINE_POLICY = SMTP.clone(max_line_length=998)

Body = Annotated[str, Field(max_length=200_000)]


@dataclass(frozen=True)
class OutgoingMessage:
    """A mail to send or to save as a draft. Its string form is the preview that the owner approves."""

    account: str
    to: tuple[str, ...]  # Without display names, which could disguise an address.
    subject: str
    body: str
    cc: tuple[str, ...] = ()
    references: tuple[str, ...] = ()  # the Message-IDs that it follows, oldest first

    def __str__(self) -> str:
        headers = {"To": ", ".join(self.to), "Cc": ", ".join(self.cc), "Subject": self.subject}
        return "\n".join(f"{name}: {value}" for name, value in headers.items() if value) + f"\n\n{self.body}"


def _build_outgoing(
    context: Context, to: list[str], subject: str, body: str, account: str, cc: list[str]
) -> OutgoingMessage:
    account = resolve_account(context, account, require_explicit=True)
    return OutgoingMessage(account, parse_addresses(to), " ".join(subject.split()), body, parse_addresses(cc))


def _get_sender_address(context: Context, outgoing: OutgoingMessage) -> str:
    account = context.config.mail[outgoing.account]
    sender = account.address or account.user
    if not ADDRESS_PATTERN.fullmatch(sender):
        raise HarkenError(f"[mail.{outgoing.account}] in config.toml needs an `address` to write as.")
    return sender


def _build_mime_message(context: Context, outgoing: OutgoingMessage) -> EmailMessage:
    """Return `outgoing` as a MIME message. Within a run, an equal `outgoing` gets the same Message-ID."""
    sender = _get_sender_address(context, outgoing)
    message = EmailMessage(LONG_LINE_POLICY)
    idempotency_key = context.effects.build_idempotency_key(outgoing)
    digest = sha256(f"{context.journal.run.created_at}{idempotency_key}".encode()).hexdigest()[:32]
    headers = {
        "From": sender,
        "To": ", ".join(outgoing.to),
        "Cc": ", ".join(outgoing.cc),
        "Date": formatdate(localtime=True),
        "Message-ID": f"<{digest}@{sender.partition('@')[2]}>",
        "References": " ".join(outgoing.references),
        "In-Reply-To": outgoing.references[-1] if outgoing.references else "",
    }
    for name, value in headers.items():
        if value:
            message[name] = value
    # An encoded word would be decoded, and the subject would not be the one that was shown.
    message["Subject"] = outgoing.subject.replace("=?", "= ?")
    message.set_content(outgoing.body.encode(errors="replace").decode(), cte="quoted-printable")
    return message


async def build_send_action(context: Context, outgoing: OutgoingMessage) -> Action:
    """Return the action of sending `outgoing`, which is destructive once an hourly limit is reached.

    Raise HarkenError if it has no recipient, if its account cannot send, or if this run has already sent it.
    """
    sender = _get_sender_address(context, outgoing)
    recipients = (*outgoing.to, *outgoing.cc)
    if not outgoing.to:
        raise HarkenError("The mail has no recipient.")
    if not context.config.mail[outgoing.account].smtp_host:
        raise HarkenError(f"[mail.{outgoing.account}] in config.toml has no `smtp_host`.", "Use save_draft instead.")
    if str(_build_mime_message(context, outgoing)["Message-ID"]) in _list_sent_message_ids(context):
        raise HarkenError("An identical mail has been sent already in this run.")
    total_count, thread_count = await effects.count_recent_effects(
        context.journal.db, SENDING_OPERATIONS, 3600, context.journal.run.thread_id
    )
    is_over_limit = total_count >= MAX_MAILS_PER_HOUR or thread_count >= MAX_THREAD_MAILS_PER_HOUR
    return Action(
        Risk.DESTRUCTIVE if is_over_limit else Risk.SENSITIVE,
        f"Send a mail to {', '.join(recipients)}",
        f"From: {sender}\n{outgoing}",
        tuple(map(NamedTarget, recipients)),
        GrantScope("exactly", recipients),
        f"{total_count} mails have gone out in the last hour" if is_over_limit else "a mail cannot be taken back",
        outgoing_text=f"{outgoing.subject}\n{outgoing.body}",
        source="the mail server",
    )


def _list_sent_message_ids(context: Context) -> list[str]:
    all_details = (step.details for step in context.journal.list_steps(ResultStep))
    return [details.message_id for details in all_details if isinstance(details, Changes)]


async def _record_outgoing(context: Context, outgoing: OutgoingMessage, message_id: str) -> None:
    """Store `message_id`, so that a bounce is reported in the root run's thread, which the owner sees."""
    thread_id = context.lineage[0].journal.run.thread_id
    mail = OutgoingMail(message_id, thread_id, outgoing.account, outgoing.subject, (*outgoing.to, *outgoing.cc))
    async with context.journal.write() as tx:
        await outgoing_mail.record_mail(tx, mail)


async def send_message(context: Context, outgoing: OutgoingMessage) -> Result:
    """Send `outgoing` to the targets of the approved action, save a copy in Sent, and return the operation's result."""
    from harken.integrations.mail import smtp

    table = f"mail.{outgoing.account}"
    account = context.config.mail[outgoing.account]
    message = _build_mime_message(context, outgoing)
    if context.journal.run.is_background:  # so that no out-of-office note answers it
        message["Auto-Submitted"] = "auto-replied" if outgoing.references else "auto-generated"
    message_id = str(message["Message-ID"])
    recipients = list(context.action.serialized_targets)
    await _record_outgoing(context, outgoing, message_id)
    credential = await credentials.load_credential(context.home, table, account)
    async with smtp.connect(table, account, credential) as client:
        send_result = await smtp.send_message(client, message, _get_sender_address(context, outgoing), recipients)
    rejected_recipients = send_result.rejected_recipients
    if send_result.message_id != message_id:  # replies and bounces will name the server's ID
        await _record_outgoing(context, outgoing, send_result.message_id)
        message.replace_header("Message-ID", send_result.message_id)
    if not (account.smtp_host or "").lower().endswith(_AUTO_SAVING_DOMAINS):
        try:
            async with connect_imap(context, outgoing.account) as connection:
                await connection.run(
                    imap_write.append_message, "Sent", str(message["Message-ID"]), message.as_bytes(), ["\\Seen"]
                )
        except HarkenError as error:
            log.warning("%s: a mail was sent, but no copy is in Sent. %s", table, error.cause)
    accepted_recipients = ", ".join(address for address in recipients if address not in rejected_recipients)
    rejection_note = f" The server refused {', '.join(rejected_recipients)}." if rejected_recipients else ""
    return Result(
        f"It is sent, as {message_id}.{rejection_note}",
        receipt=f"Sent “{outgoing.subject}” to {accepted_recipients}.{rejection_note}",
        details=Changes(frozenset({ChangeType.MAIL_SENT}), message_id),
    )


async def _assess_send_mail(context: Context, **arguments: Any) -> Action:
    return await build_send_action(context, _build_outgoing(context, **arguments))


@operation(_assess_send_mail, name="send_mail", capability="sending", effect="send", timeout=180, repeatable=False)
async def send_mail(
    context: Context,
    to: Recipients,
    subject: str,
    body: Body,
    account: str = "",
    cc: Recipients = [],  # noqa: B006 - pydantic copies it
) -> Result:
    """Send an email."""
    return await send_message(context, _build_outgoing(context, to, subject, body, account, cc))


def build_draft_action(outgoing: OutgoingMessage) -> Action:
    """Return the action of saving `outgoing` as a draft, which is safe in an unattended run."""
    return Action(
        Risk.WRITE, f"Save a draft to {', '.join(outgoing.to) or 'nobody yet'}", str(outgoing), is_safe_unattended=True
    )


async def store_draft(context: Context, outgoing: OutgoingMessage) -> Result:
    """Append `outgoing` to Drafts unless it is there, store the undo record, and return the operation's result."""
    message = _build_mime_message(context, outgoing)
    if context.is_local_only and outgoing.account not in context.config.local_only.mail:
        raise HarkenError(
            "This thread holds text that is kept on the local model, so its drafts go only to such accounts."
        )
    message_id = str(message["Message-ID"])
    await _record_outgoing(context, outgoing, message_id)
    async with connect_imap(context, outgoing.account) as connection:
        drafts_folder = await connection.run(
            imap_write.append_message, "Drafts", message_id, message.as_bytes(), ["\\Draft", "\\Seen"]
        )
        uids = await connection.run(imap_write.find_by_message_id, drafts_folder, message_id)
    async with context.journal.write() as tx:
        await context.effects.record(tx, DraftRecord(outgoing.account, message_id, min(uids, default=None)))
    return Result(
        "The draft is saved. It is not sent.",
        receipt=f"Draft saved: “{outgoing.subject}” to {', '.join(outgoing.to)}",
        details=build_changes(ChangeType.DRAFT_SAVED),
    )


async def undo_draft(undo_context: UndoContext) -> None:
    """Delete the recorded draft. Raise HarkenError if it is missing or has another UID, as it has after an edit."""
    record = undo_context.effect.load_record(DraftRecord)
    async with connect_imap(undo_context, record.account) as connection:
        drafts_folder = await connection.run(imap_write.find_folder, "Drafts")
        uids = await connection.run(imap_write.find_by_message_id, drafts_folder, record.message_id, readonly=False)
        if uids != [record.uid]:
            raise HarkenError("The draft was edited, sent or deleted since.")
        await connection.run(imap_write.delete_message, uids[0])


async def _assess_save_draft(context: Context, **arguments: Any) -> Action:
    return build_draft_action(_build_outgoing(context, **arguments))


@operation(
    _assess_save_draft,
    name="save_draft",
    capability="sending",
    effect="draft",
    replay_receipt="Draft saved.",
    timeout=90,
    undo=undo_draft,
)
async def save_draft(
    context: Context,
    to: Recipients,
    subject: str,
    body: Body,
    account: str = "",
    cc: Recipients = [],  # noqa: B006 - pydantic copies it
) -> Result:
    """Save an email as a draft, for the owner to send."""
    return await store_draft(context, _build_outgoing(context, to, subject, body, account, cc))
