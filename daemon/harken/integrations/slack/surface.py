"""Direct messages with a Slack app, in Socket Mode."""

import asyncio
import html
import json
import re
import tempfile
import time
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config
from harken.config.surfaces import SlackSettings
from harken.security import secrets
from harken.surfaces import http
from harken.surfaces.message import InboundMessage, Message
from harken.surfaces.surface import MessageRejectedError, RateLimitError, Surface, UnconfirmedError

MAX_TEXT_BYTES = 2900  # a section holds 3,000 characters
PAGE_SIZE = 200  # messages
PARTIAL_SUCCESS_ERRORS = ("fatal_error", "internal_error")  # Slack documents that the call may have had its effect
APP_TOKEN_SECRET = "slack.app"


def create_surfaces(home: Home, config: Config) -> list[Surface]:
    """Return the Slack surface if config.toml has [slack]."""
    return [SlackSurface(home, config.slack)] if config.slack else []


class SlackSurface(Surface):
    """Exchanges direct messages with the owner, and receives their button presses."""

    name = "slack"
    uses_network = listens = True
    answer_hint = "Reply in this message's thread to answer."
    answer_retention_seconds = 0  # a button press is not in the chat's history

    def __init__(self, home: Home, settings: SlackSettings) -> None:
        self.address = f"{settings.api} {settings.owner}"
        self._home = home
        self._api_url = settings.api.rstrip("/")
        self._owner_id = settings.owner
        self._tokens: dict[str, str] = {}
        self._channel_id = ""

    async def _get_auth_headers(self, secret_name: str = "slack") -> dict[str, str]:
        if secret_name not in self._tokens:
            token = await asyncio.to_thread(secrets.require_secret, self._home, secret_name)
            self._tokens[secret_name] = token.strip()
        return {"Authorization": f"Bearer {self._tokens[secret_name]}"}

    async def _call_api(self, method: str, secret_name: str = "slack", **parameters: object) -> dict[str, Any]:
        """Call the Web API `method` with the token in `secret_name`, and return its response.

        Raise HarkenError on failure.
        """
        form = {key: value if isinstance(value, str) else json.dumps(value) for key, value in parameters.items()}
        response = await http.send_request(
            self.name, "POST", f"{self._api_url}/{method}", headers=await self._get_auth_headers(secret_name), data=form
        )
        result = http.parse_json_object(response)
        if result.get("ok"):
            return result
        if response.status_code == 429:
            raise RateLimitError(
                "Slack asks Harken to wait.", "Notices are kept.", http.parse_retry_after(response) or 10
            )
        error = re.sub(r"\W", "", str(result.get("error", response.status_code)))[:40]
        if http.is_outcome_unknown(response) or error in PARTIAL_SUCCESS_ERRORS:
            raise UnconfirmedError(f"Slack gave no result for {method}: {error}.")
        if re.search("auth|token|scope|account_inactive|user_not_found", error):
            del self._tokens[secret_name]
            remediation = f"Check [slack] and the app's scopes, or run `harken secret set {secret_name}`."
            raise HarkenError(f"Slack refuses {method}: {error}.", remediation)
        cause = f"Slack answered {method} with {error}."
        if error.startswith(("invalid_blocks", "msg_", "no_text")):
            raise MessageRejectedError(cause, is_transient=False)
        raise HarkenError(cause, is_transient=True)

    async def _get_channel_id(self) -> str:
        """Return the id of the direct message channel with the owner, which is opened on first use."""
        if not self._channel_id:
            try:
                self._channel_id = (await self._call_api("conversations.open", users=self._owner_id))["channel"]["id"]
            except UnconfirmedError as error:  # this call posts nothing
                raise HarkenError(error.cause, error.remediation, is_transient=True) from None
        return self._channel_id

    async def send(self, message: Message) -> list[str]:
        """Post `message`. Its buttons are a separate Slack message, so that `remove_buttons` leaves the text."""

        async def post_blocks(blocks: list[dict[str, object]]) -> str:
            text = html.escape(message.heading, quote=False)
            channel_id = await self._get_channel_id()
            result = await self._call_api(
                "chat.postMessage",
                channel=channel_id,
                text=text,
                blocks=blocks,
                unfurl_links=False,
                unfurl_media=False,
                mrkdwn=False,
                parse="none",
            )
            return str(result["ts"])

        async def send_part(text: str, part_index: int, is_last: bool) -> str:
            blocks: list[dict[str, object]] = []
            if part_index == 0 and text != message.heading:
                blocks.append({"type": "header", "text": _build_plain_text(message.heading[:150])})
            blocks.append({"type": "section", "text": _build_plain_text(text)})
            return await post_blocks(blocks)

        buttons = [
            {"type": "button", "action_id": str(index), "text": _build_plain_text(button.label), "value": button.data}
            for index, button in enumerate(message.buttons)
        ]
        post_buttons = partial(post_blocks, [{"type": "actions", "elements": buttons}]) if buttons else None
        return await self.send_in_parts(message, MAX_TEXT_BYTES, send_part, post_buttons)

    async def remove_buttons(self, refs: list[str]) -> None:
        await self._call_api(
            "chat.update", channel=await self._get_channel_id(), ts=refs[-1], text="This is closed.", blocks=[]
        )

    async def check(self) -> str:
        self._channel_id = ""
        await self._get_channel_id()
        return "Slack knows the app, and your chat with it."

    async def listen(self, cursor: str) -> AsyncGenerator[InboundMessage]:
        from websockets.asyncio.client import connect
        from websockets.exceptions import WebSocketException

        cursor = cursor or f"{time.time():.6f}"
        while True:  # Slack asks for a new connection every few hours
            url = (await self._call_api("apps.connections.open", APP_TOKEN_SECRET))["url"]
            try:
                async with connect(url, ping_interval=60) as socket:
                    yield InboundMessage(cursor=cursor)
                    for missed_event in await self._fetch_missed_messages(cursor):
                        with tempfile.TemporaryDirectory(prefix="harken-") as directory:
                            yield await self._parse_inbound(missed_event, Path(directory))
                    while True:
                        envelope = json.loads(await socket.recv())
                        if envelope["type"] == "disconnect":
                            break
                        payload = envelope.get("payload", {})
                        event = payload.get("event", {})
                        if payload.get("type") == "block_actions" and payload["user"]["id"] == self._owner_id:
                            action = payload["actions"][0]
                            yield InboundMessage(f"press {action['action_ts']}", button=action["value"])
                        elif event.get("channel") == await self._get_channel_id():
                            with tempfile.TemporaryDirectory(prefix="harken-") as directory:
                                inbound_message = await self._parse_inbound(event, Path(directory))
                                yield inbound_message
                            cursor = inbound_message.cursor or cursor
                        if "envelope_id" in envelope:
                            await socket.send(json.dumps({"envelope_id": envelope["envelope_id"]}))
            except (OSError, WebSocketException) as error:
                raise HarkenError(
                    f"The connection to Slack broke: {type(error).__name__}.", is_transient=True
                ) from None

    async def _fetch_missed_messages(self, cursor: str) -> list[dict[str, Any]]:
        """Return the messages and thread replies after `cursor`, oldest first. Slack queues no events while offline."""
        channel_id = await self._get_channel_id()
        messages = await self._read_history(channel_id, cursor)
        thread_roots = [message for message in messages if float(message.get("latest_reply", 0)) > float(cursor)]
        for root in thread_roots:
            replies = await self._call_api("conversations.replies", channel=channel_id, ts=root["ts"], oldest=cursor)
            messages += replies["messages"]
        missed_messages = [message for message in messages if float(message["ts"]) > float(cursor)]
        return sorted(missed_messages, key=lambda message: float(message["ts"]))

    async def _read_history(self, channel_id: str, oldest_timestamp: str) -> list[dict[str, Any]]:
        """Return whole pages of top-level messages, newest first, until one reaches back to `oldest_timestamp`."""
        messages: list[dict[str, Any]] = []
        page_options: dict[str, str] = {}
        while True:
            page = await self._call_api("conversations.history", channel=channel_id, limit=PAGE_SIZE, **page_options)
            messages += page["messages"]
            next_cursor = page.get("response_metadata", {}).get("next_cursor")
            if not next_cursor or (messages and float(messages[-1]["ts"]) <= float(oldest_timestamp)):
                return messages
            page_options = {"cursor": next_cursor}

    async def _parse_inbound(self, event: dict[str, Any], directory: Path) -> InboundMessage:
        """Convert `event`, and download its files into `directory`. The result is empty unless the owner wrote it."""
        is_from_owner = event.get("type") == "message" and event.get("user") == self._owner_id and "bot_id" not in event
        if not is_from_owner or event.get("subtype") not in (None, "file_share", "thread_broadcast"):
            return InboundMessage()
        text = html.unescape(re.sub(r"<(?:mailto:)?([^|>]+)(?:\|[^>]*)?>", r"\1", event.get("text", "")))
        files = []
        for file in event.get("files", ())[:10]:
            url = file.get("url_private_download", "")
            host = urlsplit(url).hostname or ""
            api_host = urlsplit(self._api_url).hostname
            saved_path = None
            if host == api_host or host.endswith(f".{api_host}"):  # No other host may receive the token.
                headers = await self._get_auth_headers()
                saved_path = await http.download_file(self.name, url, directory, file.get("name", ""), headers=headers)
            if saved_path:
                files.append(saved_path)
            else:
                text += f" {http.DOWNLOAD_FAILED_TEXT}"
        ref = event["thread_ts"] if event.get("thread_ts", event["ts"]) != event["ts"] else ""
        return InboundMessage(event["ts"], text, ref=ref, files=tuple(files), cursor=event["ts"])


def _build_plain_text(text: str) -> dict[str, object]:
    return {"type": "plain_text", "text": text, "emoji": False}
