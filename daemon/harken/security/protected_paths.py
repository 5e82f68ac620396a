"""The names and locations of keys and credentials, which nothing that Harken runs may read."""

import os
import re
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from harken.common.file_names import normalize_name

# It is matched against the name of a file and of each directory above it.
_SECRET_NAME_PATTERN = re.compile(
    r"""\.(ssh|gnupg|aws|azure|kube|docker|password-store|pki|mozilla|thunderbird|vault-token|harken)
      | \.(netrc|pgpass|npmrc|pypirc|git-credentials|authinfo|msmtprc|mbsyncrc|my\.cnf|s3cfg|htpasswd)
      | \.(openclaw|hermes|nanobot|claude\.json|credentials\.json) | \.\w*_history
      | \.env\.(?!example|sample).* | (?!(example|sample)\.).*\.env | \.envrc | id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*
      | .*\.(pem|p12|pfx|ppk|kdbx|jks|keystore|keyring|keychain|keychain-db|ovpn)
      | keyrings | keychains | kwalletd | credentials(\.json|\.toml)? | wallet\.dat""",
    re.X | re.I,
)
_SECRET_PATHS = (
    "/proc",
    "/sys",
    "/dev",
    "/run/credentials",
    "/run/secrets",
    "/etc/shadow",
    "/etc/gshadow",
    "/etc/ssl/private",
    "~/.config/gh",
    "~/.config/gcloud",
    "~/.config/rclone",
    "~/.config/google-chrome",
    "~/.config/chromium",
    "~/.config/systemd",
    "~/Library/LaunchAgents",
    "~/Library/Cookies",
    "~/.cache/huggingface/token",
    "$CREDENTIALS_DIRECTORY",
)


def is_secret_name(name: str) -> bool:
    """Return whether a file or directory called `name` conventionally contains keys or credentials."""
    return bool(_SECRET_NAME_PATTERN.fullmatch(name))


def is_secret_path(path: Path, names: Iterable[str]) -> bool:
    """Return whether the resolved `path` is in a secret location, or one of its components `names` is a secret name."""
    if any(map(is_secret_name, names)):
        return True
    prefixes = _resolve_prefixes(list_secret_paths(), int(time.monotonic()))
    return f"{path}/".casefold().startswith(prefixes)


@lru_cache(1)
def _resolve_prefixes(roots: tuple[str, ...], _second: int) -> tuple[str, ...]:
    """Return `roots` as resolved, case-folded prefixes. Links can change, so `_second` expires the cache."""
    return tuple(f"{os.path.realpath(root)}/".casefold() for root in roots)


def list_secret_paths() -> tuple[str, ...]:
    """Return the absolute paths of the secret locations, with `~` and variables expanded and links unresolved."""
    return tuple(filter(os.path.isabs, (os.path.expanduser(os.path.expandvars(path)) for path in _SECRET_PATHS)))


def is_within_ignoring_case(path: Path, roots: Iterable[Path]) -> bool:
    """Return whether `path` is at or below one of `roots`, ignoring letter case and Unicode normalization.

    Some file systems ignore both, so a denial must too.
    """
    folded_path = normalize_name(f"{path}/").casefold()
    return any(folded_path.startswith(normalize_name(f"{os.path.realpath(root)}/").casefold()) for root in roots)
