"""Passwords and keys. A secret is named like its table in config.toml: `model`, `mail.personal`."""

import os
import re
from contextlib import suppress
from pathlib import Path

from harken.common import redaction
from harken.common.errors import HarkenError
from harken.common.home import Home, write_atomically
from harken.processes.environment import SECRET_VARIABLE_PATTERN
from harken.processes.isolated_call import ChildError, ChildTimeoutError, ProcessOptions, ScriptFunction, call_blocking

KEYRING_TIMEOUT_SECONDS = 10

# A locked keyring can block for ever and a failed backend stays cached, so each call gets its own process.
# It is a script because a surface needs its secret while an upgrade replaces the files.
_KEYRING_SOURCE = """
import keyring

def call_keyring(action, name, value):
    if action == "set":
        keyring.set_password("harken", name, value)
    if action == "delete" and keyring.get_password("harken", name) is not None:
        keyring.delete_password("harken", name)
    return str(keyring.get_password("harken", name) or "")
"""


class KeyringUnavailableError(HarkenError):
    """The keyring is missing, locked, or did not store a value."""


def get_variable_name(name: str) -> str:
    """Return the environment variable that can provide the secret `name`."""
    return "HARKEN_SECRET_" + re.sub(r"\W", "_", name).upper()


def find_secret(home: Home, name: str) -> str | None:
    """Return the secret `name` and register it for redaction, or return None if it is not set.

    The lookup order is the environment, systemd's credentials, the private file and the keyring. The keyring can block
    for KEYRING_TIMEOUT_SECONDS, and its failure raises KeyringUnavailableError.
    """
    value = _read_secret(home, name)
    redaction.register_secrets(value or "")
    return value


def register_secrets_for_redaction(home: Home) -> None:
    """Register for redaction every secret in the environment, systemd's credentials and the private files."""
    redaction.register_secrets(*(value for key, value in os.environ.items() if SECRET_VARIABLE_PATTERN.search(key)))
    for directory in (os.environ.get("CREDENTIALS_DIRECTORY"), home.secrets):
        for file in Path(directory).glob("*") if directory else ():
            with suppress(OSError, ValueError):
                redaction.register_secrets(file.read_text("utf-8-sig").strip())


def _read_secret(home: Home, name: str) -> str | None:
    if value := os.environ.get(get_variable_name(name)):
        return value
    for directory in (os.environ.get("CREDENTIALS_DIRECTORY"), home.secrets):
        if not directory:
            continue
        file = Path(directory, _validate_name(name))
        if file.is_file():
            return file.read_text("utf-8-sig").rstrip("\r\n") or None
    return _call_keyring("get", name) or None


def is_externally_provided(name: str) -> bool:
    """Return whether the environment or systemd provides the secret `name`. Both take precedence and are read-only."""
    directory = os.environ.get("CREDENTIALS_DIRECTORY")
    return bool(
        os.environ.get(get_variable_name(name)) or (directory and Path(directory, _validate_name(name)).is_file())
    )


def require_secret(home: Home, name: str, remediation: str = "") -> str:
    """Return the secret `name`. Raise HarkenError, with `remediation` or a default, if it is unset or unreadable."""
    remediation = remediation or f"Run `harken secret set {name}`, or set {get_variable_name(name)}."
    try:
        value = find_secret(home, name)
    except KeyringUnavailableError as error:
        raise HarkenError(f"The secret {name} cannot be read. {error.cause}", remediation) from None
    if value is None:
        raise HarkenError(f"The secret {name} is not set.", remediation)
    return value


def store_secret(home: Home, name: str, value: str, *, in_file: bool = False) -> None:
    """Store a secret in the keyring and delete its private file or, with `in_file`, write that file.

    Raise HarkenError if `name` is invalid or `value` is empty, and KeyringUnavailableError if the keyring fails.
    """
    if not value:
        raise HarkenError("The secret is empty, so nothing was stored.")
    file = home.secrets / _validate_name(name)
    if in_file:
        home.create().secrets.mkdir(mode=0o700, exist_ok=True)
        write_atomically(file, value.encode())
    elif _call_keyring("set", name, value) == value:
        file.unlink(missing_ok=True)
    else:
        raise KeyringUnavailableError("The keyring did not keep the secret.")


def rotate_secret(home: Home, name: str, old_value: str, new_value: str) -> bool:
    """Replace the secret `name` with `new_value` where it is stored, and return whether that succeeded.

    Return False if its location is not writable, or if its value is no longer `old_value`.
    """
    with suppress(KeyringUnavailableError, OSError):
        if not is_externally_provided(name) and find_secret(home, name) == old_value:
            store_secret(home, name, new_value, in_file=(home.secrets / name).is_file())
            return True
    return False


def remove_secret(home: Home, name: str) -> None:
    """Delete the private file of the secret `name` or, if there is none, its keyring entry."""
    file = home.secrets / _validate_name(name)
    if file.is_file():
        file.unlink()
    else:
        _call_keyring("delete", name)


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@ +-]*", name):
        raise HarkenError(f"{name!r} is not the name of a secret.", "Use its table's name, such as mail.personal.")
    return name


def _call_keyring(action: str, name: str, value: str = "") -> str:
    """Perform `action` ("get", "set" or "delete") on the secret `name`, and return what the keyring then holds."""
    # Some backends are unlocked through an environment variable, so none is removed.
    options = ProcessOptions(KEYRING_TIMEOUT_SECONDS, {**os.environ, "PYTHONUTF8": "1"})
    try:
        return str(call_blocking(options, ScriptFunction(_KEYRING_SOURCE, "call_keyring"), action, name, value))
    except ChildTimeoutError:
        raise KeyringUnavailableError(
            f"The keyring did not answer in {KEYRING_TIMEOUT_SECONDS} s; it may be locked."
        ) from None
    except ChildError as error:
        raise KeyringUnavailableError(f"No keyring is usable ({error}).") from None
