"""The base class of surfaces, and the errors that a surface raises."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from harken.common.errors import HarkenError
from harken.surfaces.message import InboundMessage, Message

if TYPE_CHECKING:
    from harken.common.sent_notice import SentNotice

DUPLICATE_PREFIX = "Possible duplicate:"


class MessageRejectedError(HarkenError):
    """The service rejected this particular message, so a retry would fail too."""


class UnconfirmedError(HarkenError):
    """The request was sent but no result came back, so the message may have arrived."""

    def __init__(self, cause: str, remediation: str = "") -> None:
        super().__init__(cause, remediation, is_transient=True)


class RateLimitError(HarkenError):
    """The service asks for no requests during the next `retry_after` seconds."""

    def __init__(self, cause: str, remediation: str, retry_after: float) -> None:
        super().__init__(cause, remediation, is_transient=True)
        self.retry_after = retry_after


async def _find_no_notice(token: str) -> None:
    return None


class Surface(ABC):
    """A channel to the owner. Its calls finish in bounded time, and raise a HarkenError that contains no secret."""

    name: str  # Also the name of its config table, its secret and its heartbeat.
    uses_network = False  # Its transient failures count as network failures.
    address = ""  # The destination, which may be a secret.
    listens = False
    has_ephemeral_buttons = False  # Its buttons stop working when this process exits.
    answer_hint = "Reply to this message to answer."
    answer_retention_seconds = math.inf  # How long the service retains an answer while no listener is connected.
    # Given a token, this returns what was sent with it. The resident sets it before it calls `listen`.
    find_sent_notice: Callable[[str], Awaitable[SentNotice | None]] = staticmethod(_find_no_notice)

    @abstractmethod
    async def send(self, message: Message) -> list[str] | None:
        """Send `message`, and return the service's ids for it, if any, once the service has accepted it.

        Raise HarkenError if it did not arrive, and UnconfirmedError if it may have.
        """

    @abstractmethod
    async def check(self) -> str:
        """Verify that a message could be sent now, without showing the owner anything.

        Return one sentence that describes the working state, or raise HarkenError.
        """

    def listen(self, cursor: str) -> AsyncGenerator[InboundMessage]:
        """Yield the owner's messages from `cursor` on.

        Acknowledge each to the service only when the next is requested.
        """
        raise NotImplementedError

    async def remove_buttons(self, refs: list[str]) -> None:  # noqa: B027 - an optional hook
        """Remove the buttons from the sent messages `refs`, whose notice has been closed."""

    async def find_answer_restriction(self) -> HarkenError | None:
        """Return why no answer from this surface counts as the owner's at present, or None if answers count."""
        return None

    async def can_approve(self, message: Message) -> bool:
        """Return whether the owner can approve `message` here, which requires that its whole preview is displayed."""
        return self.listens and message.is_complete_within(1 << 30)

    async def add_reply_options(self, message: Message) -> Message:
        """Return `message` with this surface's answer hint, or without buttons if it cannot be answered here."""
        if not (self.listens and message.token) or (message.approval and not await self.can_approve(message)):
            return replace(message, buttons=())
        return replace(message, hint=self.answer_hint if message.approval or message.buttons else "")

    async def send_in_parts(
        self,
        message: Message,
        max_bytes: int,
        send_part: Callable[[str, int, bool], Awaitable[str]],
        send_trailer: Callable[[], Awaitable[str]] | None = None,
    ) -> list[str]:
        """Send `message` in parts of at most `max_bytes` and return their ids. A retry resumes at the failed part.

        `send_part` receives a part's text, its index and whether it is the last. `send_trailer` sends one more message
        after the parts. In a possible duplicate, each part after the first starts with DUPLICATE_PREFIX, as the title
        does.
        """
        # The space for the prefix is always reserved, so that every attempt splits the text at the same offsets.
        parts = message.split_text(max_bytes - len(DUPLICATE_PREFIX) - 1)
        key = (message.id, message.body)
        refs = self._confirmed_parts.get(key, [])
        for index in range(len(refs), len(parts)):
            text = f"{DUPLICATE_PREFIX}\n{parts[index]}" if index and message.interrupted else parts[index]
            refs.append(await send_part(text, index, index == len(parts) - 1))
            self._confirmed_parts[key] = refs
        if send_trailer:
            refs.append(await send_trailer())
        del self._confirmed_parts[key]
        return refs

    def is_partly_sent(self, message: Message) -> bool:
        """Return whether `send_in_parts` delivered some parts of `message` and then failed."""
        return (message.id, message.body) in self._confirmed_parts

    @cached_property
    def _confirmed_parts(self) -> dict[tuple[str, str], list[str]]:
        """The refs of the parts that have arrived, by the id and body of each incomplete message."""
        return {}
