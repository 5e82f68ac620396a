"""Keep a running process from loading or spawning Harken code of another version."""

import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from harken.service import installed_code
from harken.service.upgrade_check import CHECK_MODULE

IMPORT_CACHE_SECONDS = 0.1  # A burst of imports shares one scan of the installation.


class CodeChangedError(Exception):
    """An import or a child process was blocked because the installed code has changed.

    It is not a HarkenError, which callers would attribute to their input, such as an unreadable mail.
    """

    def __init__(self) -> None:
        super().__init__("It waits for Harken's restart on the newly installed code.")


class CodeGuard:
    """Compare the installed code with `fingerprint`, which was computed before this process imported its code."""

    def __init__(self, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self._verified_at = -IMPORT_CACHE_SECONDS
        self._on_change: Callable[[], NoReturn] | None = None

    def has_changed(self) -> bool:
        """Return whether the fingerprint of the installed code now differs from `fingerprint`."""
        return installed_code.compute_fingerprint() != self.fingerprint

    def install_hooks(self, on_change: Callable[[], NoReturn]) -> None:
        """Call `on_change`, which must raise, in place of any import or `python -m` of changed Harken code.

        The hooks cover every call site in this process, in any thread, and cannot be removed. A later call only
        replaces `on_change`.
        """
        self._on_change = on_change
        if self in sys.meta_path:
            return
        sys.meta_path.insert(0, self)

        def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "subprocess.Popen" and _is_guarded_command(arguments[1]):
                self.verify_code()

        sys.addaudithook(on_audit_event)

    def verify_code(self) -> None:
        """Call the `on_change` of `install_hooks` if the installed code has changed."""
        if self._on_change and self.has_changed():
            self._on_change()
        self._verified_at = time.monotonic()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Implement the meta path finder protocol. Returning None leaves the import to the next finder."""
        if _is_harken_module(name) and time.monotonic() - self._verified_at >= IMPORT_CACHE_SECONDS:
            self.verify_code()


def _is_harken_module(name: str) -> bool:
    return name.partition(".")[0] in installed_code.PACKAGES


def _is_guarded_command(command: list[object]) -> bool:
    """Return whether `command` is `python -m` with a Harken module other than CHECK_MODULE."""
    if command[0] != sys.executable or "-m" not in command[:-1]:
        return False
    module_name = str(command[command.index("-m") + 1])
    return _is_harken_module(module_name) and module_name != CHECK_MODULE
