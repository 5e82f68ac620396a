"""Pass the installing shell's proxy variables to the service.

A proxy URL can hold a password, so they are stored in a private file in the home, not in the service definition.
"""

import json
import os
from pathlib import Path

from harken.common.home import Home, write_atomically

VARIABLES = [
    name for prefix in ("http", "https", "all", "no") for name in (f"{prefix}_proxy", f"{prefix.upper()}_PROXY")
]


def get_path(home: Home) -> Path:
    """Return the path of the file that stores the proxy variables."""
    return home.data / "proxy.json"


def save_variables(home: Home) -> list[str]:
    """Replace the stored proxy variables with those of this process, and return their names."""
    values = {name: os.environ[name] for name in VARIABLES if os.environ.get(name)}
    if values:
        write_atomically(get_path(home), json.dumps(values).encode())
    else:
        get_path(home).unlink(missing_ok=True)
    return list(values)


def load_variables(home: Home) -> None:
    """Set the stored proxy variables in this process, except those that it has in either letter case."""
    if not get_path(home).exists():
        return
    present_names = {name.lower() for name in os.environ}
    for name, value in json.loads(get_path(home).read_bytes()).items():
        if name.lower() not in present_names:
            os.environ[name] = value
