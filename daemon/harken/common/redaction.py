"""Redact secrets from text before it is stored, logged or sent to a model."""

import base64
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import quote

REDACTED = "[redacted secret]"
MIN_SECRET_LENGTH = 6  # A shorter secret too often equals an ordinary word or number.

# Well-known credential formats, which are redacted even if unregistered. Each pattern begins with a literal prefix,
# which makes the search fast.
_CREDENTIAL_PATTERNS = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?s:(?!-----).){0,16000}+(?:-----END [A-Z ]{1,40}-----|\Z)",
    r"sk-(?<![\w-]sk-)(?:or-v1-)?[0-9a-f]{32,}",
    r"sk-(?<![\w-]sk-)(?=[\w-]{0,80}[A-Z])(?=[\w-]{0,80}\d)[\w-]{30,}",
    r"[sr]k_(?:live|test)_\w{20,}",
    r"gh[pousr]_[A-Za-z0-9]{36,}",
    r"github_pat_\w{50,}",
    r"glpat-[\w-]{20,}",
    r"xox[abeprs]-\d[\w-]{20,}",
    r"xapp-\d[\w-]{20,}",
    r"A(?<!\wA)[KS]IA[A-Z0-9]{16}\b",
    r"AIza(?<!\wAIza)[\w-]{35}\b",
    r"hf_(?<!\whf_)[A-Za-z]{34}\b",
    r"ya29\.[\w-]{50,}",
)
_PASSWORD_IN_URL = r"(://[^\s/:@]{1,100}:)[^\s/@]{1,200}@"

_registered_secrets: frozenset[str] = frozenset()


def register_secrets(*secrets: str) -> None:
    """Redact `secrets` in this process from now on, including their URL, JSON and base64 encodings.

    A secret that is shorter than MIN_SECRET_LENGTH, or is a substring of REDACTED, is ignored.
    """
    global _registered_secrets
    _registered_secrets |= {secret for secret in secrets if len(secret) >= MIN_SECRET_LENGTH and secret not in REDACTED}


def get_registered_secrets() -> frozenset[str]:
    """Return the secrets that `register_secrets` has accepted in this process."""
    return _registered_secrets


@cache
def _list_encoded_forms(secrets: frozenset[str]) -> list[str]:
    """Return `secrets` with their JSON, URL and base64 encodings, longest first."""
    forms = set()
    for secret in secrets:
        secret_bytes = secret.encode(errors="replace")
        base64_form = base64.b64encode(secret_bytes).decode().rstrip("=")
        forms |= {secret, json.dumps(secret)[1:-1], quote(secret_bytes, safe=""), base64_form}
    return sorted(forms, key=len, reverse=True)


def redact_registered_secrets(text: str) -> str:
    """Return `text` with each registered secret replaced by REDACTED. Other credentials are left unchanged."""
    for encoded_form in _list_encoded_forms(_registered_secrets):
        text = text.replace(encoded_form, REDACTED)
    return text


@cache
def _compile_credential_patterns() -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.ASCII) for pattern in _CREDENTIAL_PATTERNS]


def redact_text(text: str) -> str:
    """Return `text` with registered secrets, well-known credential formats and URL passwords replaced by REDACTED."""
    text = redact_registered_secrets(text)
    for pattern in _compile_credential_patterns():
        text = pattern.sub(REDACTED, text)
    return re.sub(_PASSWORD_IN_URL, rf"\1{REDACTED}@", text) if "://" in text else text


def redact_json(value: Any, redact: Callable[[str], str] = redact_registered_secrets) -> Any:
    """Return a copy of the JSON `value` with `redact` applied to each string, except dictionary keys.

    By default only registered secrets are replaced, and all other text is preserved exactly.
    """
    if isinstance(value, dict):
        return {key: redact_json(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_json(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value
