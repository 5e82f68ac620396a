"""The surface for Teams, Feishu, WeCom, WhatsApp, Discord and the other services that Apprise supports."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, cast

from harken.common import urls
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config
from harken.processes.isolated_call import ChildTimeoutError, ScriptFunction
from harken.security import secrets
from harken.surfaces import script_child
from harken.surfaces.message import Message
from harken.surfaces.surface import DUPLICATE_PREFIX, Surface, UnconfirmedError

if TYPE_CHECKING:
    from harken.integrations.apprise.sender import SendStatus

_SEND_MESSAGE = ScriptFunction(Path(__file__).with_name("sender.py").read_text("utf-8"), "send_message")


def create_surfaces(home: Home, config: Config) -> list[Surface]:
    """Return one surface for each name under [apprise]."""
    return [AppriseSurface(home, name) for name in config.apprise]


class AppriseSurface(Surface):
    """Sends messages to the Apprise URL that is stored in the secret `apprise.NAME`. It receives no replies."""

    uses_network = True

    def __init__(self, home: Home, name: str) -> None:
        self.name = f"apprise.{name}"
        self._home = home

    async def send(self, message: Message) -> None:
        """Send `message`. Links in untrusted text are defanged, since not every service can disable link previews."""
        title = message.heading
        body = message.text(1 << 30) or message.heading
        await self._call_sender(
            title=urls.defang_links(title) if message.source else title,
            body=urls.defang_links(body) if message.source else body,
            duplicate_marker=DUPLICATE_PREFIX if message.interrupted else "",
        )

    async def check(self) -> str:
        await self._call_sender()
        return "Apprise knows this kind of address. Only a real message can show more."

    async def _call_sender(self, title: str = "", body: str = "", duplicate_marker: str = "") -> None:
        """Call `sender.send_message` in a child process, and raise unless it succeeds.

        An empty `body` sends nothing.
        """
        url = await asyncio.to_thread(secrets.require_secret, self._home, self.name)
        status: SendStatus
        async with script_child.create_process() as process:
            try:
                result = await script_child.call_sender(
                    process, _SEND_MESSAGE, url.strip(), title, body, duplicate_marker
                )
                status = cast("SendStatus", result)
            except ChildTimeoutError:
                status = "unconfirmed"
        if status == "unknown_url":
            raise HarkenError(
                f"The secret {self.name} is not a URL that Apprise knows.", f"Run `harken secret set {self.name}`."
            )
        if status == "unconfirmed":
            raise UnconfirmedError(f"{self.name} did not confirm the message.", "Check the network, and its URL.")
        if status == "failed":
            raise HarkenError(
                f"{self.name} failed to send the message.", "Check the network, and its URL.", is_transient=True
            )
