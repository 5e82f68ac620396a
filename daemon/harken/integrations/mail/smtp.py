"""Send mail by SMTP over verified TLS."""

import base64
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from email.message import EmailMessage

import aiosmtplib

from harken.common.errors import HarkenError, UnknownOutcomeError, describe_error
from harken.common.text import truncate_line
from harken.config.mail import MailAccount
from harken.integrations.mail.imap_connection import redact_secret
from harken.net import credentials
from harken.net.credentials import Credential
from harken.net.tls import get_account_tls_context

IMPLICIT_TLS_PORT = 465
TIMEOUT_SECONDS = 30

_BLOCKED_BY_POLICY = "5.7.139"  # Microsoft 365's status code for a login that a setting forbids
# Exchange accepts a mail with "2.0.0 OK <Message-ID> [Hostname=…]".
_ACCEPTED_ID = re.compile(r"(?i)\bOK\s+(<[!-;=?-~]{1,250}@[!-;=?-~]{1,250}>)")


class LoginPolicyError(HarkenError):
    """An administrator's setting forbids the login, whatever the credential."""


@dataclass(frozen=True)
class SendResult:
    """The outcome of a submission that the server accepted for at least one recipient."""

    rejected_recipients: list[str]
    message_id: str  # the one that recipients see, since a server may replace the submitted one


@asynccontextmanager
async def connect(name: str, account: MailAccount, credential: Credential) -> AsyncIterator[aiosmtplib.SMTP]:
    """Yield an authenticated SMTP client for `account`, whose table is `name`. Raise HarkenError if that fails.

    The credential is never sent to a server that offers no TLS.
    """
    if not account.smtp_host:
        raise HarkenError(f"[{name}] in config.toml has no `smtp_host`, so it cannot send.")

    async def get_access_token() -> str:
        return credential.secret

    is_implicit_tls = account.smtp_port == IMPLICIT_TLS_PORT
    server = f"{account.smtp_host}:{account.smtp_port}"
    client = aiosmtplib.SMTP(
        hostname=account.smtp_host,
        port=account.smtp_port,
        username=account.user,
        password=None if credential.is_oauth else credential.secret,
        oauth_token_generator=get_access_token if credential.is_oauth else None,
        local_hostname="localhost",  # finding the machine's own name can block for seconds
        use_tls=is_implicit_tls,
        start_tls=not is_implicit_tls,
        tls_context=get_account_tls_context(account.ca_file),
        timeout=TIMEOUT_SECONDS,
    )
    try:
        try:
            await client.connect()
        except aiosmtplib.SMTPAuthenticationError as error:
            credentials.invalidate_token(name)
            raise _build_login_error(name, account, credential, error) from None
        except (aiosmtplib.SMTPException, OSError) as error:
            remediation = f"Check the network, and `smtp_host` and `smtp_port` under [{name}]."
            raise HarkenError(
                f"{server} cannot be used: {truncate_line(describe_error(error), 300)}", remediation, is_transient=True
            ) from None
        yield client
    finally:
        client.close()


def _build_login_error(
    name: str, account: MailAccount, credential: Credential, error: aiosmtplib.SMTPAuthenticationError
) -> HarkenError:
    reply = error.message
    for login_text in (f"\0{account.user}\0{credential.secret}", credential.secret):  # AUTH PLAIN and AUTH LOGIN
        reply = reply.replace(base64.b64encode(login_text.encode()).decode(), "…")
    server = f"{account.smtp_host}:{account.smtp_port}"
    cause = f"{server} refused the login (code {error.code}): {redact_secret(reply, credential).rstrip('.')}."
    if _BLOCKED_BY_POLICY in error.message:
        remediation = (
            "An administrator has to allow SMTP AUTH for this mailbox: “Authenticated SMTP” under “Manage email apps” "
            "in the Microsoft 365 admin center. Security defaults can block it too."
        )
        return LoginPolicyError(cause, remediation)
    remediation = f"Check `user`, then run `harken secret {'login' if credential.is_oauth else 'set'} {name}`."
    return HarkenError(cause, remediation, is_transient=True)


async def send_message(
    client: aiosmtplib.SMTP, message: EmailMessage, sender: str, recipients: list[str]
) -> SendResult:
    """Submit `message`, and return once the server has accepted it for at least one of `recipients`.

    Raise HarkenError if nothing was sent, and UnknownOutcomeError if the message may have been sent.
    """
    try:
        rejected_recipients, reply = await client.sendmail(
            sender, recipients, message.as_bytes()
        )  # as_bytes keeps its policy
    except aiosmtplib.SMTPRecipientsRefused as error:
        details = "; ".join(f"{refusal.recipient}: {refusal.code} {refusal.message}" for refusal in error.recipients)
        raise HarkenError(f"The server refused every recipient: {truncate_line(details, 400)}") from None
    except (aiosmtplib.SMTPResponseException, aiosmtplib.SMTPNotSupported) as error:
        code = getattr(error, "code", 500)
        if code < 400:  # no answer that could be read
            raise UnknownOutcomeError("The SMTP server's response could not be interpreted.") from None
        raise HarkenError(
            f"The server refused the mail: {truncate_line(error.message, 300)}", is_transient=code < 500
        ) from None
    except (aiosmtplib.SMTPException, OSError) as error:
        raise UnknownOutcomeError(
            f"The connection broke while sending: {truncate_line(describe_error(error), 200)}"
        ) from None
    envelope_addresses = {f"<{address.lower()}>" for address in (sender, *recipients)}
    reported_ids = [value for value in _ACCEPTED_ID.findall(reply) if value.lower() not in envelope_addresses]
    return SendResult(list(rejected_recipients), reported_ids[0] if reported_ids else str(message["Message-ID"]))
