"""The ntfy surface. Anyone who knows the topic name can read the topic, so no error message includes the name."""

import asyncio
import base64
import json
import tempfile
import time
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config
from harken.integrations.ntfy import topics
from harken.security import secrets
from harken.surfaces import http
from harken.surfaces.message import InboundMessage, Message
from harken.surfaces.surface import MessageRejectedError, RateLimitError, Surface, UnconfirmedError

if TYPE_CHECKING:
    import httpx

MAX_BUTTONS = 3
READ_TIMEOUT_SECONDS = 150  # The server sends a keepalive event every 45 s.
MAX_TEXT_BYTES = 2500  # At 4,096 bytes a text becomes an attachment, and push services also count the title.
DEFAULT_RETRY_SECONDS = 10  # ntfy's 429 has no Retry-After. By default it allows one more request every 5 s.
INVALID_PRIORITY_CODE = 40007

_DRY_RUN_HEADERS = {"X-Priority": "none"}  # ntfy checks the topic and write access before it rejects this priority.
_CHECK_URL = "Check `url` under [ntfy]."


def create_surfaces(home: Home, config: Config) -> list[Surface]:
    """Return the ntfy surface if config.toml has [ntfy]."""
    return [NtfySurface(home, config.ntfy.url, listens=config.ntfy.answers)] if config.ntfy else []


class NtfySurface(Surface):
    """Publishes messages to an ntfy topic.

    Buttons post their token to a reply topic. Text replies are accepted only from an access-controlled topic.
    """

    name = "ntfy"
    uses_network = True
    answer_hint = ""
    answer_retention_seconds = 12 * 3600 - READ_TIMEOUT_SECONDS  # the server's default cache-duration

    def __init__(self, home: Home, url: str, *, listens: bool) -> None:
        self.address = url
        self.listens = listens
        self._home = home
        self._host = urlsplit(url).hostname
        self._auth_headers: dict[str, str] | None = None
        self._keyring_error = ""
        self._unconfirmed_id: str | None = None  # The message whose publish request got no response.

    def _build_url(self, topic_template: str = "{}", suffix: str = "") -> str:
        """Return the server's URL for `topic_template` plus `suffix`. {0} is the topic, and {1} is the reply topic."""
        url = urlsplit(self.address)
        base_path, _, topic = url.path.rpartition("/")
        topic_segment = topic_template.format(topic, f"{topic[:58]}-reply")
        return url._replace(path=f"{base_path}/{topic_segment}{suffix}").geturl()

    async def find_answer_restriction(self) -> HarkenError | None:
        topic = urlsplit(self.address).path.rpartition("/")[2]
        if not self.listens or not topics.is_guessable(topic) or await self._is_access_controlled():
            return None
        return HarkenError(
            "Answers through ntfy are off, because anyone can use this topic and its name could be guessed.",
            "Run `harken setup --reach ntfy` for a random name, and subscribe to it.",
        )

    async def add_reply_options(self, message: Message) -> Message:
        if message.buttons and (restriction := await self.find_answer_restriction()):
            return replace(message, buttons=(), hint=f"{message.hint} {restriction}")
        with_options = await super().add_reply_options(message)
        buttons = with_options.buttons if len(with_options.buttons) <= MAX_BUTTONS else ()
        return replace(with_options, buttons=buttons, hint=message.hint)

    async def send(self, message: Message) -> list[str]:
        is_unconfirmed = message.interrupted or message.id == self._unconfirmed_id
        reply_url = self._build_url("{1}").partition("?")[0]
        actions = [
            {"action": "http", "label": button.label, "url": reply_url, "body": button.data, "clear": True}
            for button in message.buttons
        ]

        async def send_part(text: str, part_index: int, is_last: bool) -> str:
            sequence_id = f"{message.id}-{part_index}" if part_index else message.id
            title = _encode_header(message.heading)
            if is_unconfirmed and await self._is_published(sequence_id):
                return sequence_id
            headers = {
                "X-Title": title,
                "X-Priority": "high" if message.pressing else "default",
                "X-Sequence-ID": sequence_id,
            }
            if actions and is_last:
                headers["X-Actions"] = json.dumps(actions)
            self._unconfirmed_id = message.id
            response = await self._send_request("POST", self.address, headers, text)
            if not is_unconfirmed and response.status_code not in (502, 504):
                self._unconfirmed_id = None
            # A captive portal also answers 200.
            if response.status_code != 200 or http.parse_json_object(response).get("event") != "message":
                raise self._build_error(response)
            return sequence_id

        return await self.send_in_parts(message, MAX_TEXT_BYTES, send_part)

    async def remove_buttons(self, refs: list[str]) -> None:
        await self._send_request("PUT", self._build_url(suffix=f"/{refs[-1]}/clear"), {})

    async def check(self) -> str:
        response = await self._send_request("POST", self.address, _DRY_RUN_HEADERS, "A test from Harken.")
        if not _has_write_access(response):
            raise self._build_error(response)
        return f"{self._host} takes messages for the topic."

    async def _send_anonymous_request(self, method: str, url: str, headers: dict[str, str]) -> httpx.Response:
        return await http.send_request(self.name, method, url.partition("?")[0], headers=headers)

    async def _is_access_controlled(self) -> bool:
        """Return whether anonymous clients can neither read the topic, which exposes reply tokens, nor write to it."""
        poll_headers = {"X-Poll": "1", "X-Since": "1s"}
        read_response = await self._send_anonymous_request("GET", self._build_url(suffix="/json"), poll_headers)
        write_response = await self._send_anonymous_request("POST", self.address, _DRY_RUN_HEADERS)
        return read_response.status_code in (401, 403) and write_response.status_code in (401, 403)

    async def can_approve(self, message: Message) -> bool:
        return await super().can_approve(message) and (not message.destructive or await self._is_access_controlled())

    async def listen(self, cursor: str) -> AsyncGenerator[InboundMessage]:
        probe_response = await self._send_anonymous_request("POST", self._build_url("{1}"), _DRY_RUN_HEADERS)
        if probe_response.status_code in (401, 403):
            remediation = (
                "Run `ntfy access everyone TOPIC-reply write` on the server, or set `answers = false` under [ntfy]."
            )
            raise HarkenError(
                f"{self._host} denies anonymous writes to the reply topic, which buttons need.", remediation
            )
        accepts_text = await self._is_access_controlled()
        since = cursor or str(int(time.time()))
        headers = {"X-Since": since, **await self._get_auth_headers()}
        async with http.stream_response(
            self.name, "GET", self._build_url("{0},{1}", "/json"), READ_TIMEOUT_SECONDS, headers=headers
        ) as response:
            if response.status_code != 200:
                await response.aread()
                raise self._build_error(response)
            async for line in response.aiter_lines():
                event = json.loads(line)
                if event["event"] == "open":
                    yield InboundMessage(cursor=since)
                if event["event"] != "message" or event.get("sequence_id", "").startswith("harken-"):
                    continue
                inbound_message = InboundMessage(event["id"], cursor=str(event["time"]))
                text = event.get("message", "")
                if not urlsplit(self.address).path.endswith(f"/{event['topic']}"):
                    yield replace(inbound_message, button=text[:100])
                elif accepts_text:
                    with tempfile.TemporaryDirectory(prefix="harken-") as directory:
                        yield replace(
                            inbound_message, text=text, files=await self._download_attachment(event, Path(directory))
                        )
        raise HarkenError(f"{self._host} has closed the connection.", is_transient=True)

    async def _download_attachment(self, event: dict[str, Any], directory: Path) -> tuple[Path, ...]:
        """Download the attachment of `event` into `directory`, and return its path in a tuple, or an empty tuple.

        A URL on another origin is ignored, because the request would send it the access token.
        """
        attachment = event.get("attachment", {})
        if urlsplit(attachment.get("url", ""))[:2] != urlsplit(self.address)[:2]:
            return ()
        saved_path = await http.download_file(
            self.name, attachment["url"], directory, attachment["name"], headers=await self._get_auth_headers()
        )
        return (saved_path,) if saved_path else ()

    async def _is_published(self, sequence_id: str) -> bool:
        """Return whether the topic is readable and has the message `sequence_id`. Not every app deduplicates by it."""
        response = await self._send_request("GET", self._build_url(suffix="/json"), {"X-Poll": "1"})
        return response.status_code == 200 and f'"{sequence_id}"' in response.text

    async def _get_auth_headers(self) -> dict[str, str]:
        if self._auth_headers is None:
            self._auth_headers = await asyncio.to_thread(self._load_auth_headers)
        return self._auth_headers

    async def _send_request(self, method: str, url: str, headers: dict[str, str], body: str = "") -> httpx.Response:
        return await http.send_request(
            self.name, method, url, headers={**headers, **await self._get_auth_headers()}, content=body
        )

    def _load_auth_headers(self) -> dict[str, str]:
        self._keyring_error = ""
        try:
            token = (secrets.find_secret(self._home, self.name) or "").strip()
        except secrets.KeyringUnavailableError as error:
            # Most topics need no token, so this is reported only if the server rejects a request.
            token = ""
            self._keyring_error = f" {error.cause}"
        except (OSError, UnicodeError) as error:
            cause = f"The secret ntfy cannot be read ({type(error).__name__})."
            raise HarkenError(cause, "Run `harken secret set ntfy`.") from None
        if not (token.isascii() and token.isprintable()):
            raise HarkenError("The secret ntfy is not an access token.", "Run `harken secret set ntfy`.")
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _build_error(self, response: httpx.Response) -> HarkenError:
        """Return the error for `response`.

        Only numeric codes are included, since the body may contain the topic name.
        """
        had_token = bool(self._auth_headers)
        self._auth_headers = None  # The owner may store another token before the next attempt.
        status = response.status_code
        code = http.parse_json_object(response).get("code")
        retry_after = http.parse_retry_after(response)
        status_text = f"HTTP {status}, ntfy code {code}" if isinstance(code, int) else f"HTTP {status}"
        if status == 429 or (status >= 500 and retry_after is not None):
            return RateLimitError(
                f"{self._host} asks Harken to wait ({status_text}).",
                "Notices are kept.",
                retry_after or DEFAULT_RETRY_SECONDS,
            )
        if status in http.GATEWAY_TIMEOUT_STATUSES:
            return UnconfirmedError(f"{self._host} is down ({status_text}).", "Harken keeps trying.")
        if status >= 500 or status == 408:
            return HarkenError(f"{self._host} is down ({status_text}).", "Harken keeps trying.", is_transient=True)
        if status in (401, 403):
            reason = "refuses the token" if had_token else "wants a token"
            cause = f"{self._host} {reason} ({status_text}).{self._keyring_error}"
            return HarkenError(
                cause, "Run `harken secret set ntfy` with an access token that may read and write the topic."
            )
        if status in (400, 413, 414, 431):
            return MessageRejectedError(f"{self._host} refuses the message ({status_text}).", _CHECK_URL)
        return HarkenError(
            f"{self._host} does not answer as an ntfy topic ({status_text}).", _CHECK_URL, is_transient=status == 200
        )


def _encode_header(header: str) -> str:
    """Return `header` as an RFC 2047 encoded word. ASCII is encoded too, or ntfy would decode a title such as "=?…"."""
    return f"=?UTF-8?B?{base64.b64encode(header.encode()).decode()}?="


def _has_write_access(response: httpx.Response) -> bool:
    """Return whether `response` to a dry run rejects only its invalid priority."""
    return http.parse_json_object(response).get("code") == INVALID_PRIORITY_CODE
