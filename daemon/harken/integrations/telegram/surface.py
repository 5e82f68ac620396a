"""A private chat with a Telegram bot, by long polling."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config
from harken.config.surfaces import TelegramSettings
from harken.security import secrets
from harken.surfaces import http
from harken.surfaces.message import InboundMessage, Message
from harken.surfaces.surface import MessageRejectedError, RateLimitError, Surface, UnconfirmedError

MAX_TEXT_BYTES = 3600  # the limit is 4,096 UTF-16 units, the heading included
POLL_TIMEOUT_SECONDS = 50


def create_surfaces(home: Home, config: Config) -> list[Surface]:
    """Return the Telegram surface if config.toml has [telegram]."""
    return [TelegramSurface(home, config.telegram)] if config.telegram else []


class TelegramSurface(Surface):
    """Exchanges messages with the owner through a Telegram bot, and receives their button presses."""

    name = "telegram"
    uses_network = listens = True
    # The Bot API keeps a button press for 150 s, and a dead connection can go unnoticed for one poll.
    answer_retention_seconds = 150 - POLL_TIMEOUT_SECONDS - http.TIMEOUT_SECONDS

    def __init__(self, home: Home, settings: TelegramSettings) -> None:
        self.address = f"{settings.api} {settings.owner}"
        self._home = home
        self._api_url = settings.api.rstrip("/")
        self._owner_id = settings.owner
        self._token = ""

    async def call_api(self, method: str, **parameters: Any) -> Any:
        """Call the Bot API `method` with `parameters`, and return its `result`. Raise HarkenError on failure."""
        if not self._token:
            token = await asyncio.to_thread(secrets.require_secret, self._home, self.name)
            self._token = token.strip()
        url = f"{self._api_url}/bot{self._token}/{method}"
        timeout = parameters.get("timeout", 0) + http.TIMEOUT_SECONDS
        response = await http.send_request(self.name, "POST", url, timeout, json=parameters)
        body = http.parse_json_object(response)
        if body.get("ok"):
            return body["result"]
        status = response.status_code
        if http.is_outcome_unknown(response):
            raise UnconfirmedError(f"Telegram gave no result for {method} (HTTP {status}).")
        if status == 429:
            raise RateLimitError(
                "Telegram asks Harken to wait.",
                "Notices are kept.",
                body.get("parameters", {}).get("retry_after", 10),
            )
        if status in (401, 404):
            self._token = ""
            raise HarkenError("Telegram refuses the bot's token.", "Run `harken secret set telegram`.")
        if status == 409:
            raise HarkenError(
                "Another client is receiving this bot's updates (HTTP 409).",
                "Give Harken a bot of its own.",
                is_transient=True,
            )
        if status == 403 or "chat not found" in body.get("description", ""):
            raise HarkenError(
                "The bot may not write to you.", "Open its chat and press Start, and check `owner` under [telegram]."
            )
        cause = f"Telegram answered HTTP {status}."
        if status == 400:
            raise MessageRejectedError(cause, is_transient=False)
        raise HarkenError(cause, is_transient=True)

    async def send(self, message: Message) -> list[str]:
        keyboard = [[{"text": button.label, "callback_data": button.data}] for button in message.buttons]

        async def send_part(text: str, part_index: int, is_last: bool) -> str:
            if part_index == 0 and text != message.heading:
                text = f"{message.heading}\n\n{text}"
            options: dict[str, object] = {"link_preview_options": {"is_disabled": True}}
            if keyboard and is_last:
                options["reply_markup"] = {"inline_keyboard": keyboard}
            sent_message = await self.call_api("sendMessage", chat_id=self._owner_id, text=text, **options)
            return str(sent_message["message_id"])

        return await self.send_in_parts(message, MAX_TEXT_BYTES, send_part)

    async def remove_buttons(self, refs: list[str]) -> None:
        await self.call_api(
            "editMessageReplyMarkup",
            chat_id=self._owner_id,
            message_id=int(refs[-1]),
            reply_markup={"inline_keyboard": []},
        )

    async def check(self) -> str:
        await self.call_api("getChat", chat_id=self._owner_id)
        return "Telegram knows the bot, and your chat with it."

    async def listen(self, cursor: str) -> AsyncGenerator[InboundMessage]:
        """Yield the owner's updates.

        `cursor` is unused: Telegram repeats an update until a later offset is requested.
        """
        offset = 0
        poll_timeout = 0
        while True:
            update_types = ["message", "callback_query"]
            for update in await self.call_api(
                "getUpdates", offset=offset, timeout=poll_timeout, allowed_updates=update_types
            ):
                callback_query = update.get("callback_query", {})
                message = update.get("message", {})
                if callback_query.get("from", {}).get("id") == self._owner_id:
                    yield InboundMessage(f"press {callback_query['id']}", button=callback_query.get("data", ""))
                    with suppress(MessageRejectedError):  # it is too old to be answered
                        await self.call_api("answerCallbackQuery", callback_query_id=callback_query["id"])
                elif message.get("from", {}).get("id") == self._owner_id and message["chat"]["type"] == "private":
                    with tempfile.TemporaryDirectory(prefix="harken-") as directory:
                        yield await self._parse_inbound(message, Path(directory))
                offset = update["update_id"] + 1
            if not poll_timeout:
                yield InboundMessage()
            poll_timeout = POLL_TIMEOUT_SECONDS

    async def _parse_inbound(self, message: dict[str, Any], directory: Path) -> InboundMessage:
        """Convert the owner's `message`. Its attachment and any forwarded text are saved in `directory`."""
        text = message.get("text") or message.get("caption") or ""
        parent_message = message.get("reply_to_message", {})
        inbound_message = InboundMessage(
            f"{message['date']} {message['message_id']}", text, ref=str(parent_message.get("message_id", ""))
        )
        if "forward_origin" in message and text:  # Forwarded text is untrusted, so it becomes an attachment.
            forwarded_path = http.save_file(directory, "forwarded.txt", text.encode(errors="replace"))
            inbound_message = replace(inbound_message, text="", files=(forwarded_path,))
        file = message.get("document")
        if not file and message.get("photo"):
            file = message["photo"][-1]  # The largest size is last.
        if not file:
            return inbound_message
        saved_path = None
        with suppress(MessageRejectedError):  # The file exceeds the download limit for bots.
            file_info = await self.call_api("getFile", file_id=file["file_id"])
            url = f"{self._api_url}/file/bot{self._token}/{file_info['file_path']}"
            saved_path = await http.download_file(self.name, url, directory, file.get("file_name", "photo.jpg"))
        if saved_path:
            return replace(inbound_message, files=(*inbound_message.files, saved_path))
        return replace(inbound_message, text=f"{inbound_message.text} {http.DOWNLOAD_FAILED_TEXT}")
