"""A real SMTP server on loopback, with STARTTLS and AUTH. It uses the certificate and the password of a Dovecot."""

import email
import email.policy
import logging
import ssl

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.waiting import find_free_port

logging.getLogger("mail.log").setLevel(logging.ERROR)


class Smtp:
    """A running SMTP server. `sent` lists (recipients, message) pairs.

    A test may set `on_data(server)`, whose result, if any, replaces the reply to DATA.
    """

    def __init__(self, dovecot):
        self.sent = []
        self.on_data = None
        self.login_reply = None  # If set, every login is rejected with this reply.
        self.port = find_free_port()
        self._dovecot = dovecot
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(dovecot.directory / "tls.pem")
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            tls_context=tls,
            require_starttls=True,
            auth_required=True,
            authenticator=self._authenticate,
        )
        self._controller.start()

    def _authenticate(self, server, session, envelope, mechanism, credentials):
        is_accepted = credentials.password == b"pw" and not self.login_reply
        return AuthResult(success=is_accepted, handled=False, message=self.login_reply, auth_data=credentials)

    async def handle_RCPT(self, server, session, envelope, address, options):
        """Accept every recipient except `nobody@`."""
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        """Record the message, after the simulated provider has processed it."""
        content = envelope.content
        reply = "250 OK"
        if provider := self._dovecot.provider:
            content, reply = provider.accept_mail(self._dovecot, session.auth_data.login.decode(), content)
        self.sent.append((envelope.rcpt_tos, email.message_from_bytes(content, policy=email.policy.default)))
        custom_reply = self.on_data(server) if self.on_data else None
        return custom_reply or reply

    def table(self, **options):
        """Return the TOML table of a mail account that reads from Dovecot and sends through this server."""
        extra = f'smtp_host = "localhost"\nsmtp_port = {self.port}\n{options.pop("extra", "")}'
        return self._dovecot.table(extra=extra, **options)

    def close(self):
        """Stop the server."""
        self._controller.stop()
