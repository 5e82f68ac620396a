"""The surface API, through which a notice reaches the owner, and the sender of each surface's outbox."""

from harken.surfaces.message import Heard, InboundMessage, Message
from harken.surfaces.surface import Surface, UnconfirmedError

__all__ = ["Heard", "InboundMessage", "Message", "Surface", "UnconfirmedError"]
