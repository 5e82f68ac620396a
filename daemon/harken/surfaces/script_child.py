"""Send through a child process, for surfaces whose library would otherwise stay in the resident's memory."""

import asyncio

from harken.common.errors import HarkenError, describe_error
from harken.processes.environment import filter_environment
from harken.processes.isolated_call import (
    ChildError,
    ChildTimeoutError,
    IsolatedProcess,
    ProcessOptions,
    ScriptFunction,
)
from harken.surfaces.surface import UnconfirmedError

TIMEOUT_SECONDS = 25
EXIT_GRACE_SECONDS = 2

# What a child needs to find its libraries, the desktop and the network. Secrets are excluded.
_INHERITED_VARIABLES = (
    r"PATH|HOME|LANG|LC_\w+|PYTHON(PATH|HOME)|LD_LIBRARY_PATH|DISPLAY|DBUS_\w+|XDG_\w+|SSL_CERT_\w+|(?i:\w+_proxy)"
)


def create_process() -> IsolatedProcess:
    """Return a process for `call_sender`, to be used as a context manager."""
    options = ProcessOptions(TIMEOUT_SECONDS, filter_environment(_INHERITED_VARIABLES))
    return IsolatedProcess(options, EXIT_GRACE_SECONDS)


async def call_sender(process: IsolatedProcess, function: ScriptFunction, *arguments: object) -> object:
    """Return the first result of `function`.

    Raise a transient HarkenError if nothing was sent because no process started. The message may have been sent after a
    ChildTimeoutError, for which the surface has its own wording, and after an UnconfirmedError.
    """
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):  # The child's own timer does not cover its start-up.
            return await process.call(function, *arguments)
    except TimeoutError, ChildTimeoutError:
        raise ChildTimeoutError(f"no answer in {TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise HarkenError(
            f"No process could be started to send with: {describe_error(error)}", is_transient=True
        ) from None
    except ChildError:
        cause = "The process that sends ended with no answer."
        raise UnconfirmedError(cause, "If this stays, install Harken again.") from None
