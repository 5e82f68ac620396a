"""Tell the owner when this command and the daemon run different code."""

from typing import TYPE_CHECKING

from harken import __version__
from harken.cli.output import print_warning
from harken.service import installed_code

if TYPE_CHECKING:
    from harken.rpc.schemas.status import CodeIdentity

RESTART_ADVICE = "`harken service restart` restarts it, and `harken service install` makes the service use this one."


def describe_mismatch(daemon_code: CodeIdentity | None) -> str | None:
    """Return how `daemon_code`, from a response, differs from this process's code, or None if it does not."""
    if daemon_code is None:
        return f"The daemon runs an earlier version of Harken than this command. {RESTART_ADVICE}"
    if daemon_code["is_outdated"]:
        return (
            "The daemon runs another version of Harken than the one now installed. "
            "It restarts on that by itself; `harken status` shows it if it cannot."
        )
    local_directories = installed_code.get_package_directories()
    daemon_directories = daemon_code["directories"]
    if daemon_directories == local_directories:
        return None
    if installed_code.hash_contents(daemon_directories) == installed_code.hash_contents(local_directories):
        return None
    return (
        f"The daemon runs another version of Harken ({daemon_code['version']} in {daemon_directories[0]}) "
        f"than this command ({__version__} in {local_directories[0]}). {RESTART_ADVICE}"
    )


def warn_of_mismatch(daemon_code: CodeIdentity | None) -> None:
    """Print a warning if `daemon_code` differs from this process's code."""
    if message := describe_mismatch(daemon_code):
        print_warning(message)
