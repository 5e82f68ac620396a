"""Webhooks over HTTP: `POST /NAME` on loopback, with a bearer token. Off unless [webhook] names a port."""

import asyncio
import hmac
import json
import math
import re
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote

from harken.common.errors import HarkenError, describe_error
from harken.security import secrets
from harken.skills.wake_rules import BUILT_IN_SCHEMAS, EventFilter
from harken.store import DatabaseUnavailableError
from harken.store.wake_types import WebhookPayload
from harken.triggers import webhook
from harken.triggers.intake import Intake
from harken.triggers.source import EventSource
from harken.triggers.trigger import TriggerType

HOST = "127.0.0.1"
MAX_BODY_BYTES = 1 << 20
MAX_CONNECTIONS = 100
REQUEST_TIMEOUT_SECONDS = 10  # for a whole request
MIN_TOKEN_LENGTH = 16


def _create_components(intake: Intake) -> list[Listener]:
    port = intake.config.webhook.port
    return [Listener(intake, port)] if port else []


class _RequestError(Exception):
    """Rejects a request with the HTTP `status`. `reason` is sent to the client."""

    def __init__(self, status: int, reason: str) -> None:
        self.status = status
        self.reason = reason


class Listener(EventSource):
    """Serves webhook requests on the loopback `port`.

    It is an EventSource so that it restarts when its secret changes. It never has a backlog, because a request that it
    cannot accept is refused.
    """

    last_polled_at = math.inf

    def __init__(self, intake: Intake, port: int) -> None:
        super().__init__("webhook")
        self.settings = self._port = port
        self._intake = intake
        self._token = b""
        self._connection_count = 0

    def can_serve(self, event_filter: EventFilter) -> bool:
        return False

    async def run(self) -> None:
        token = (await asyncio.to_thread(secrets.require_secret, self._intake.home, self.name)).strip()
        if len(token) < MIN_TOKEN_LENGTH:
            cause = f"The secret webhook is shorter than {MIN_TOKEN_LENGTH} characters."
            raise HarkenError(cause, "Run `harken secret set webhook` with a longer one.")
        self._token = token.encode()
        try:
            server = await asyncio.start_server(self._handle_connection, HOST, self._port)
        except OSError as error:
            remediation = "Choose another `port` under [webhook]."
            raise HarkenError(
                f"Port {self._port} cannot be used: {describe_error(error)}", remediation, is_transient=True
            ) from None
        try:
            while True:
                await self._intake.health.beat(self.name, f"Listening on {HOST}:{self._port}.")
                await self.signal.wait()
        finally:
            server.close()

    async def _handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connection_count += 1
        try:
            with suppress(OSError):  # This includes TimeoutError.
                try:
                    response_body: dict[str, object] = {"woken": await self._handle_request(reader, writer)}
                    status = 202
                except _RequestError as error:
                    response_body = {"error": error.reason}
                    status = error.status
                writer.write(_build_response(status, json.dumps(response_body).encode()))
                writer.write_eof()
                # Closing with unread input would reset the connection, and the client would lose the response.
                async with asyncio.timeout(1):
                    while await reader.read(1 << 16):
                        pass
        finally:
            self._connection_count -= 1
            writer.close()

    async def _handle_request(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> int:
        """Read one request, and return the number of wakes that it caused. Raise _RequestError to reject it."""
        if self._connection_count > MAX_CONNECTIONS:
            raise _RequestError(503, f"There are more than {MAX_CONNECTIONS} open connections.")
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            name, idempotency_key, body = await self._read_request(reader, writer)
        try:
            return await webhook.receive(self._intake, name, body.decode("utf-8-sig", "replace"), idempotency_key)
        except DatabaseUnavailableError:
            raise _RequestError(503, "The call cannot be stored. See `harken status`.") from None
        except HarkenError as error:
            raise _RequestError(404, str(error)) from None

    async def _read_request(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, str, bytes]:
        """Return the webhook name, the idempotency key and the body. The body is read only after authentication."""
        import h11

        connection = h11.Connection(h11.SERVER)
        name = ""
        idempotency_key = ""
        body = bytearray()
        try:
            while True:
                event = connection.next_event()
                if isinstance(event, h11.EndOfMessage):
                    break
                if event is h11.NEED_DATA:
                    connection.receive_data(await reader.read(1 << 16))
                elif isinstance(event, h11.Request):
                    headers = dict(event.headers)
                    self._validate_request(event.method, headers)
                    name = unquote(event.target.decode("latin-1").partition("?")[0].strip("/"))
                    idempotency_key = headers.get(b"idempotency-key", b"").decode("latin-1")
                    if connection.they_are_waiting_for_100_continue:
                        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                elif isinstance(event, h11.Data):
                    body += event.data
                    _check_size(len(body))
                else:
                    raise ConnectionError
        except h11.RemoteProtocolError as error:
            raise _RequestError(error.error_status_hint, "This is not a valid HTTP request.") from None
        return name, idempotency_key, bytes(body)

    def _validate_request(self, method: bytes, headers: dict[bytes, bytes]) -> None:
        bearer_match = re.fullmatch(rb"(?i)bearer +(.+)", headers.get(b"authorization", b""))
        if not (bearer_match and hmac.compare_digest(bearer_match[1], self._token)):
            raise _RequestError(401, "Send the secret webhook as `Authorization: Bearer TOKEN`.")
        if method != b"POST":
            raise _RequestError(405, "Use POST.")
        _check_size(int(headers.get(b"content-length", 0)))


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _RequestError(413, f"The body is larger than {MAX_BODY_BYTES >> 20} MiB.")


def _build_response(status: int, body: bytes) -> bytes:
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", "Content-Type: application/json", "Connection: close"]
    lines += {401: ["WWW-Authenticate: Bearer"], 405: ["Allow: POST"]}.get(status, [])
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode() + body


WEBHOOK_TRIGGER = TriggerType(
    schema=BUILT_IN_SCHEMAS["webhook"], create_parts=_create_components, payload_type=WebhookPayload
)
