"""The check that this process can list the directories that operations and routines use.

macOS grants access to ~/Documents, ~/Downloads and others per program, and a launchd job does not inherit the
terminal's grant. Without one, a read fails with EPERM or blocks on a dialog. Run as a program, this module prints
its finding as `harken.doctor` does.
"""

import asyncio
import errno
import os
import sys

import psutil

from harken.common.errors import HarkenError, describe_error
from harken.common.globs import Glob
from harken.common.home import Home, abbreviate_path
from harken.common.text import format_count
from harken.config import Config
from harken.doctor import config_checks
from harken.doctor.check_result import print_findings_and_exit, run_check
from harken.skills import discovery

READ_TIMEOUT_SECONDS = 45  # Long enough for the owner to answer a permission dialog.
CHECK_TIMEOUT_SECONDS = 180


async def check_directories(home: Home, config: Config) -> str:
    """List each directory under [files] and each that an enabled routine watches, and return a description.

    Missing directories are skipped. Raise HarkenError if one is unreadable or blocks for READ_TIMEOUT_SECONDS.
    """
    patterns = [f"{directory}/" for directory in (*config.files.read, *config.files.write)]
    patterns += await asyncio.to_thread(_list_watched_globs, home)
    readable_paths = set()
    failures = []
    is_grant_missing = False
    for pattern in dict.fromkeys(patterns):
        try:
            readable_paths.add(await asyncio.wait_for(asyncio.to_thread(_read_root, pattern), READ_TIMEOUT_SECONDS))
        except FileNotFoundError:
            continue
        except TimeoutError:
            failures.append(f"Reading {abbreviate_path(pattern)} did not finish in {READ_TIMEOUT_SECONDS} s.")
            is_grant_missing = True
            break  # Further reads would wait behind the same dialog or mount.
        except OSError as error:
            failures.append(f"{abbreviate_path(error.filename or pattern)} cannot be read: {describe_error(error)}")
            is_grant_missing |= error.errno == errno.EPERM
    if not failures:
        return f"It can list {format_count(len(readable_paths), 'configured or watched path')}."
    cause = " ".join(dict.fromkeys(failures))
    if is_grant_missing and sys.platform == "darwin":
        raise HarkenError(cause, _describe_privacy_grant())
    raise HarkenError(cause, "Check the permissions and the mount, or change [files] or the routine's glob.")


def _list_watched_globs(home: Home) -> list[str]:
    skill_files = discovery.load_skill_files(home, list(discovery.scan_skill_files(home)))
    skills = [file.skill for file in skill_files if file.skill and file.is_enabled]
    return [rule.files for skill in skills for rule in skill.wakes if rule.files]


def _read_root(pattern: str) -> str:
    """Read one entry of the fixed directory of the glob `pattern`, and return that directory."""
    root = Glob(pattern).root
    with os.scandir(root) as entries:
        next(entries, None)
    return str(root)


def _describe_privacy_grant() -> str:
    executable = psutil.Process().exe()  # For a framework build of Python, this is not sys.executable.
    return (
        f"macOS requires a privacy grant for {executable}, or for your terminal if Harken runs from one. "
        "Accept its dialog, or add it under System Settings > Privacy & Security > Full Disk Access. "
        "Then run `harken service restart`."
    )


async def main() -> None:
    """Run only the directory check, print its finding as JSON, and exit."""
    home = Home.find()
    finding = await run_check(
        "files", check_directories(home, config_checks.load_config_or_defaults(home)), CHECK_TIMEOUT_SECONDS
    )
    print_findings_and_exit([finding])


if __name__ == "__main__":
    asyncio.run(main())
