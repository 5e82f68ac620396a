"""An IMAP connection over verified TLS. imapclient blocks, so each connection has its own thread."""

import asyncio
import re
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Concatenate

from imapclient import IMAPClient, imap_utf7
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from harken import __version__
from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line
from harken.config.mail import MailAccount
from harken.integrations.mail import imap_read, providers
from harken.integrations.mail.imap_read import FolderStatus
from harken.net import credentials
from harken.net.credentials import Credential
from harken.net.tls import get_account_tls_context

COMMAND_TIMEOUT_SECONDS = 30
# A tick, a probe and one reconnection attempt fit in a minute, so a hung server is reported within that time.
PROBE_TIMEOUT_SECONDS = 10
CONNECT_TIMEOUT_SECONDS = 15
STARTTLS_PORT = 143
# TCP keepalive detects a dead network within a minute, without waking the process.
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 25, "TCP_KEEPALIVE": 25, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_TRANSIENT_LOGIN_ERRORS = ("UNAVAILABLE", "socket error", "Too many simultaneous", "authenticated but not connected")


_PLAINTEXT_REASONS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # by OpenSSL version


class PlaintextPortError(HarkenError):
    """The port answered a TLS handshake in plain text, as a port for STARTTLS does."""


def redact_secret(server_text: str, credential: Credential) -> str:
    """Return `server_text` on one line, without the secret, which a server may repeat as it is or in base64."""
    redacted_text = re.sub(rf"(?<!\w){re.escape(credential.secret)}(?!\w)", "…", server_text)
    return truncate_line(re.sub(r"[\w+/=-]{40,}", "…", redacted_text), 500)


class Connection:
    """An asynchronous wrapper of one IMAPClient, which runs one command at a time. Create it with `connect`."""

    def __init__(self, name: str, account: MailAccount, credential: Credential) -> None:
        self._name = name
        self._account = account
        self._executor = ThreadPoolExecutor(1, name)
        self._credential = credential
        self._client: Any = None
        self._command_lock = asyncio.Lock()
        self._is_idling = False

    async def run[T, **P](
        self, function: Callable[Concatenate[IMAPClient, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `function(client, *args, **kwargs)`, called in the connection's thread.

        IMAP, TLS and socket errors are raised as HarkenError.
        """
        async with self._command_lock:
            with self._translate_errors():
                return await asyncio.get_running_loop().run_in_executor(
                    self._executor, lambda: function(self._client, *args, **kwargs)
                )

    async def start_idle(self, folder: str) -> None:
        """Start IDLE on `folder`, or renew it."""

        def renew_idle(client: IMAPClient) -> None:
            if self._is_idling:
                client.idle_done()  # This raises if the server has disconnected.
            imap_read.examine_folder(client, folder)  # also drops the responses that imaplib has been keeping
            client.idle()
            self._is_idling = True

        await self.run(renew_idle)

    async def wait_for_update(self, timeout: float) -> bool:
        """During IDLE, wait for a response other than a keepalive. Return False if `timeout` seconds pass first."""
        deadline = time.monotonic() + timeout
        while await self._wait_until_readable(deadline):
            with self._translate_errors():
                try:
                    responses = self._client.idle_check(0)  # This does not block, and raises after a disconnect.
                finally:
                    self._client.socket().settimeout(COMMAND_TIMEOUT_SECONDS)
            if not responses or any(response[0] != b"OK" for response in responses):
                return True
        return False

    async def is_unchanged(self, statuses: Mapping[str, FolderStatus | None]) -> bool:
        """Return whether the folders still have the UIDVALIDITY and last UID in `statuses`, where None means absent.

        Return True without a check while another command runs. Raise HarkenError if the server does not respond. This
        is called on every tick, so it uses the socket directly: the executor would cause far more process wakeups.
        """
        if self._command_lock.locked():  # The running command has its own timeout.
            return True
        quoted_names = [re.sub(rb'(["\\])', rb"\\\1", imap_utf7.encode(name)) for name in statuses]
        commands = b"".join(
            b'probe%d STATUS "%s" (UIDVALIDITY UIDNEXT)\r\n' % (index, name) for index, name in enumerate(quoted_names)
        )
        async with self._command_lock:
            with self._translate_errors():
                response = await self._send_probe(commands, len(statuses))
        validities = re.findall(rb"(?i)[( ]UIDVALIDITY (\d+)", response)
        next_uids = re.findall(rb"(?i)[( ]UIDNEXT (\d+)", response)
        actual = [(int(validity), int(uid) - 1) for validity, uid in zip(validities, next_uids, strict=False)]
        expected = [(status.validity, status.last_uid) for status in statuses.values() if status]
        return sorted(actual) == sorted(expected)

    async def _send_probe(self, commands: bytes, command_count: int) -> bytes:
        """Write `commands` to the socket, and return the response up to the last of `command_count` tagged lines."""
        tls_socket = self._client.socket()
        deadline = time.monotonic() + PROBE_TIMEOUT_SECONDS
        response = b""
        tls_socket.setblocking(False)
        try:
            tls_socket.sendall(commands)
            while len(re.findall(rb"(?m)^probe\d+ .*\n", response)) < command_count:
                if not await self._wait_until_readable(deadline) or time.monotonic() > deadline + PROBE_TIMEOUT_SECONDS:
                    raise TimeoutError(f"No response to STATUS within {PROBE_TIMEOUT_SECONDS} s")
                with suppress(ssl.SSLWantReadError):
                    chunk = tls_socket.recv(1 << 16)
                    response += chunk
                    if not chunk:
                        raise ConnectionError("The server closed the connection")
        finally:
            tls_socket.settimeout(COMMAND_TIMEOUT_SECONDS)
        return response

    async def _wait_until_readable(self, deadline: float) -> bool:
        """Return whether the socket became readable before `deadline`, on the monotonic clock."""
        loop = asyncio.get_running_loop()
        descriptor = self._client.socket().fileno()
        ready = asyncio.Event()
        loop.add_reader(descriptor, ready.set)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await ready.wait()
        finally:
            loop.remove_reader(descriptor)
        return ready.is_set()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert TLS, login, socket and IMAP errors into a HarkenError that contains no secret."""
        host = f"{self._account.host}:{self._account.port}"
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            remediation = f"Check `host` under [{self._name}], or name the server's authority in `ca_file`."
            raise HarkenError(
                f"The certificate of {host} is not trusted: {error.verify_message}.", remediation
            ) from None
        except LoginError as error:
            remediation = (
                f"Check `user`, then run `harken secret set {self._name}`. Many providers need an app password."
            )
            remediation = providers.append_setup_hint(remediation, self._account.user)
            is_server_busy = any(marker in str(error) for marker in _TRANSIENT_LOGIN_ERRORS)
            if self._credential.is_oauth and not is_server_busy:
                credentials.invalidate_token(self._name)
                remediation = (
                    f"Check `user` and that IMAP is on, then sign in again with `harken secret login {self._name}`."
                )
            is_transient = is_server_busy or self._credential.is_cached
            raise HarkenError(
                f"{host} refused the login: {self._format_error(error)}", remediation, is_transient=is_transient
            ) from None
        except (OSError, IMAPClientAbortError) as error:
            remediation = f"Check the network, and `host` and `port` under [{self._name}]. Harken keeps trying."
            cause = f"The mail server {host} cannot be reached: {self._format_error(error)}"
            raise HarkenError(cause, remediation, is_transient=True) from None
        except IMAPClientError as error:
            cause = f"{host} refused a command: {self._format_error(error)}"
            raise HarkenError(cause, "Harken keeps trying.", is_transient=True) from None

    def _format_error(self, error: Exception) -> str:
        return redact_secret(describe_error(error), self._credential)

    def _open(self) -> None:
        """Connect, negotiate TLS and log in. This blocks."""
        account = self._account
        credential = self._credential
        tls_context = get_account_tls_context(account.ca_file)
        is_implicit_tls = account.tls == "implicit" if account.tls else account.port != STARTTLS_PORT
        try:
            client = IMAPClient(
                account.host,
                account.port,
                ssl=is_implicit_tls,
                ssl_context=tls_context,
                timeout=CONNECT_TIMEOUT_SECONDS,
            )
        except ssl.SSLError as error:
            if error.reason not in _PLAINTEXT_REASONS:
                raise
            cause = f"{account.host}:{account.port} answered the TLS handshake in plain text."
            remediation = f'Set `tls = "starttls"` under [{self._name}], or check `port`.'
            raise PlaintextPortError(cause, remediation, is_transient=True) from None
        self._client = client
        if not is_implicit_tls:
            client.starttls(tls_context)
        client.socket().settimeout(COMMAND_TIMEOUT_SECONDS)
        client.normalise_times = False
        client.socket().setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE_OPTIONS.items():
            if hasattr(socket, option):
                client.socket().setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        if credential.is_oauth:
            # A rejection arrives as a second challenge, which needs an empty response and not the token again.
            sasl_responses = iter([f"user={account.user}\1auth=Bearer {credential.secret}\1\1"])
            try:
                client.sasl_login("XOAUTH2", lambda _: next(sasl_responses, ""))
            except IMAPClientError as error:
                raise LoginError(str(error)) from None
        elif (account.user + credential.secret).isascii():
            client.login(account.user, credential.secret)
        else:
            client.plain_login(account.user, credential.secret)
        if client.has_capability("ID"):  # 163.com serves nothing without it
            client.id_({"name": "Harken", "version": __version__})

    def _close(self) -> None:
        if self._client:
            with suppress(OSError):  # unblocks a call that is still waiting in the thread
                socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)
        self._executor.submit(lambda: self._client and self._client.shutdown())
        self._executor.shutdown(wait=False)


@asynccontextmanager
async def connect(name: str, account: MailAccount, credential: Credential) -> AsyncIterator[Connection]:
    """Yield an authenticated connection to `account`, whose table is `name`. Raise HarkenError if the login fails."""
    connection = Connection(name, account, credential)
    try:
        await connection.run(lambda _: connection._open())
        yield connection
    finally:
        connection._close()
