"""The typed targets of a call: what rules, grants, file locks and the local-only policy apply to.

`str(target)` is the serialized form, which rules match and which grants, steps and approval digests store.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import assert_never

from harken.common.home import Home
from harken.common.saved_paths import get_saved_directory
from harken.config import Config
from harken.security.protected_paths import is_within_ignoring_case

_ACCOUNT_SEPARATOR = " in "


@dataclass(frozen=True, slots=True)
class MailTarget:
    """Something in the mail account `account`. `item` names it: an IMAP folder, a flag, or mail in general."""

    account: str
    item: str = "mail"

    def __str__(self) -> str:
        return f"{self.item}{_ACCOUNT_SEPARATOR}{self.account}"


@dataclass(frozen=True, slots=True)
class NamedTarget:
    """A target that is matched only by name, such as a host, a recipient, a calendar or an MCP server."""

    name: str

    def __str__(self) -> str:
        return self.name


type Target = Path | MailTarget | NamedTarget  # A `Path` is absolute.


def coerce_target(value: Target | str) -> Target:
    """Return `value` as a typed target. A string is the serialized form, from a plugin or a stored step."""
    if not isinstance(value, str):
        return value
    if value.startswith("/"):
        return Path(value)
    item, separator, account = value.rpartition(_ACCOUNT_SEPARATOR)
    return MailTarget(account, item) if separator else NamedTarget(value)


def is_local_only_target(config: Config, target: Target) -> bool:
    """Return whether `[local_only]` restricts `target` to the local model. Symbolic links in a path are followed."""
    match target:
        case Path():
            saved_directory = get_saved_directory(Home.find(), is_local_only=True)
            return is_within_ignoring_case(Path(os.path.realpath(target)), [*config.local_only.files, saved_directory])
        case MailTarget():
            return target.account in config.local_only.mail
        case NamedTarget():
            return False
    assert_never(target)
