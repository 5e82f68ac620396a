"""The notice that a reply answers, as a surface needs it to remove its quotation."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class SentNotice:
    """The mail that a reply answers."""

    subject: str
    text: str
    # Whether a text is an answer only if it is the whole reply, as "yes" is. The callable must be picklable.
    is_exact_answer: Callable[[str], bool]
    is_mutable: bool = False  # `text` may have been updated since it was sent
