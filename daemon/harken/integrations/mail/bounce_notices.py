"""Report a bounce of Harken's own mail as a notice. No routine wakes and no model is called."""

import hashlib
import re
from dataclasses import dataclass

from harken.common.text import truncate_line
from harken.config import Config
from harken.integrations.mail.bounces import Bounce, RecipientStatus, redact_tokens
from harken.integrations.mail.message import Mail
from harken.security.taint import Taint, is_local_only
from harken.security.targets import MailTarget, is_local_only_target
from harken.store import Sql, deliveries, notices, outgoing_mail, threads, wakes
from harken.store.notice_details import NoticeDetails
from harken.store.outgoing_mail import EMAIL_SURFACE
from harken.store.wake_types import BouncePayload
from harken.store.wakes import Wake

# The Message-ID of a mailed notice holds its reply token. That of a summary holds the outbox's message id.
_NOTICE_ID = re.compile(r"<([0-9a-f]{32}|harken-[0-9a-f]{16})\.harken-notice@")


@dataclass(frozen=True)
class _OriginalMail:
    """The mail that bounced."""

    message_id: str
    description: str
    recipients: tuple[str, ...]
    thread_id: int | None = None
    account: str = ""
    is_notice: bool = False


async def report_bounce(tx: Sql, config: Config, account: str, mail: Mail, fingerprint: str) -> None:
    """Raise a notice if `mail` is a bounce of Harken's own mail, once for each `fingerprint`."""
    bounce = mail.bounce
    if bounce is None:
        return
    original = await _find_notice(tx, config, bounce) or await _find_outgoing_mail(tx, bounce)
    if original is None:
        return
    failures = [status for status in bounce.statuses if status.action == "failed"]
    # A server repeats its delay warning, so only the first for these recipients is reported.
    identity = fingerprint if failures else sorted(status.address for status in bounce.statuses)
    key = "bounce:" + hashlib.sha256(repr((original.message_id, identity)).encode()).hexdigest()[:32]
    if await wakes.has_wake(tx, key):
        return

    title = _build_title(original, failures or list(bounce.statuses))
    body = _build_body(original, bounce)
    taint = await _build_taint(tx, config, account, mail, original)
    thread_id = original.thread_id or await threads.create_thread(tx, title)
    payload = BouncePayload(account=account, message_id=mail.message_id, taint=taint)
    await wakes.add_wake(tx, Wake("mail", title, body, payload, is_untrusted=True, key=key), thread_id)
    details = NoticeDetails(
        bounce_status="failed" if failures else "delayed",
        excluded_surface=EMAIL_SURFACE if original.is_notice else None,  # mailing it would cause another bounce
    )
    await notices.add_notice(tx, "message", title, body, key=key, thread_id=thread_id, taint=taint, details=details)


async def _find_outgoing_mail(db: Sql, bounce: Bounce) -> _OriginalMail | None:
    mail = await outgoing_mail.find_mail(db, bounce.original_ids)
    if mail is None:
        return None
    description = f"The mail “{mail.subject}”" if mail.subject else "A mail"
    return _OriginalMail(mail.message_id, description, mail.recipients, mail.thread_id, mail.account)


async def _find_notice(db: Sql, config: Config, bounce: Bounce) -> _OriginalMail | None:
    if config.email is None:
        return None
    recipients = (config.email.to,)
    for message_id in sorted(bounce.original_ids, key=lambda candidate: _NOTICE_ID.match(candidate) is None):
        match = _NOTICE_ID.match(message_id)
        if match:
            notice_id = await deliveries.find_notice_by_token(db, EMAIL_SURFACE, match[1])
        else:  # the server may have replaced the Message-ID
            notice_id = await deliveries.find_notice_by_ref(db, EMAIL_SURFACE, message_id)
        if notice_id is not None:
            notice = await notices.get_notice(db, notice_id)
            return _OriginalMail(message_id, f"Notice {notice.id}", recipients, notice.thread_id, is_notice=True)
        if match and match[1].startswith("harken-"):
            return _OriginalMail(message_id, "A message from Harken", recipients, is_notice=True)
    return None


def _build_title(original: _OriginalMail, statuses: list[RecipientStatus]) -> str:
    """Return the notice's title, with the affected addresses where they are known.

    A bounce that names no recipient in a field may concern only some of the mail's recipients.
    """
    addresses = [status.address for status in statuses if status.address]
    if len(original.recipients) == 1:
        addresses = list(original.recipients)
    outcome = "was not delivered" if statuses[0].action == "failed" else "is delayed"
    if addresses:
        return f"{original.description} {outcome}: {truncate_line(', '.join(addresses), 100)}"
    if original.recipients:
        return f"{original.description} {outcome} for at least one recipient"
    return f"{original.description} {outcome}"


def _build_body(original: _OriginalMail, bounce: Bounce) -> str:
    lines = []
    for status in bounce.statuses:
        outcome = "Not delivered" if status.action == "failed" else "Delayed"
        recipient = f" ({status.address})" if status.address else ""
        lines.append(f"{outcome}{recipient}: {status.reason or 'the server gave no reason.'}")
    if any(status.action == "delayed" for status in bounce.statuses):
        lines.append("The server keeps trying where delivery is delayed, so that needs no resend.")
    if not original.is_notice:
        return "\n".join(lines)
    lines.append("`harken inbox` has the notice. Check `to` under [email].")
    return redact_tokens("\n".join(lines))


async def _build_taint(db: Sql, config: Config, account: str, mail: Mail, original: _OriginalMail) -> Taint:
    """Return the taint of the bounce's text. It is local-only if either account or the thread is."""
    local_only = any(is_local_only_target(config, MailTarget(name)) for name in (account, original.account))
    if original.thread_id and not local_only:
        thread = await threads.get_thread(db, original.thread_id)
        local_only = is_local_only(thread.taint)
    return Taint(f"a bounce from {mail.sender.address or 'a mail server'}", local_only)
