"""Mail that Harken sent or drafted, looked up by Message-ID when a bounce arrives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from harken.common.text import sanitize_text, truncate_line
from harken.store import Sql, generated_items

EMAIL_SURFACE = "email"


@dataclass(frozen=True)
class OutgoingMail:
    """The defaults describe mail of which only the Message-ID is stored, as after a restore."""

    message_id: str
    thread_id: int | None = None
    account: str = ""
    subject: str = ""
    recipients: tuple[str, ...] = ()


async def record_mail(tx: Sql, mail: OutgoingMail) -> None:
    """Call this before the mail exists on any server."""
    name = generated_items.format_mail_key(mail.message_id)
    await generated_items.record_items(tx, name)
    subject = sanitize_text(truncate_line(mail.subject, 200))
    sql = "REPLACE INTO outgoing_mail (name, thread, account, title, recipients) VALUES (?, ?, ?, ?, ?)"
    await tx.execute(sql, name, mail.thread_id, mail.account, subject, json.dumps(mail.recipients))


async def find_mail(db: Sql, message_ids: Sequence[str]) -> OutgoingMail | None:
    """Return the mail for the first of `message_ids` that is Harken's own."""
    sql = "SELECT thread, account, title, recipients FROM own_work LEFT JOIN outgoing_mail USING (name) WHERE name = ?"
    for message_id in message_ids:
        row = await db.fetch_one(sql, generated_items.format_mail_key(message_id))
        if row is None:
            continue
        if row["account"] is None:
            return OutgoingMail(message_id)
        recipients = tuple(json.loads(row["recipients"]))
        return OutgoingMail(message_id, row["thread"], row["account"], row["title"], recipients)
    return None
