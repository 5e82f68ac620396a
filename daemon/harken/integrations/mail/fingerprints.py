"""The digest that identifies a message after its UID has changed.

Fingerprints are stored, so this module decodes headers in a fixed way, whatever `headers` does for display.
"""

import hashlib
from contextlib import suppress
from email.headerregistry import HeaderRegistry
from email.message import Message

from harken.common.text import sanitize_text
from harken.integrations.mail.headers import parse_sender

Identity = tuple[str, ...]

_IDENTITY_HEADERS = ("message-id", "from", "subject", "date")
_MAX_VALUE_LENGTH = 8000
_UNSTRUCTURED_HEADERS = HeaderRegistry(use_default_map=False)

EMPTY_IDENTITY: Identity = ("",) * len(_IDENTITY_HEADERS)


def get_identity(message: Message) -> Identity:
    """Return the undecoded values that the fingerprint of `message` is computed from."""
    values = {name.lower(): value for name, value in reversed(list(message.raw_items()))}
    return tuple(values.get(name, "")[:_MAX_VALUE_LENGTH] for name in _IDENTITY_HEADERS)


def compute_fingerprint(identity: Identity) -> str:
    """Return the digest of the decoded `identity`. It is stored, so its value must never change."""
    message_id, sender, subject, date = map(_unfold_value, identity)
    key = repr((message_id, parse_sender(sender, _decode_strictly), _decode_strictly(subject), date))
    return hashlib.sha256(key.encode()).hexdigest()[:24]


def _unfold_value(value: str) -> str:
    return " ".join(value.encode("ascii", "surrogateescape").decode("utf-8", "replace").split())


def _decode_strictly(value: str) -> str:
    if "=?" in value:
        with suppress(ValueError, LookupError):
            value = str(_UNSTRUCTURED_HEADERS("subject", value))
    return " ".join(sanitize_text(value).split())
