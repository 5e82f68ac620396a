"""Call a function in a child process, so that its hang, crash or memory use does not affect the caller.

Arguments and results travel only through pipes, as pickles, and the child's stderr is discarded. `call_server` is the
child's side. asyncio is imported on use, because the blocking callers and the children themselves do not need it.
"""

import io
import pickle
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line
from harken.processes import call_server
from harken.processes.environment import get_environment_without_secrets

if TYPE_CHECKING:
    import asyncio

PARSER_MEMORY_BYTES = 1 << 30

_SERVER_SOURCE = Path(call_server.__file__).read_text("utf-8")


@dataclass(frozen=True, slots=True)
class ScriptFunction:
    """A function in `source`, which imports nothing of Harken. It can be called while an upgrade replaces the files.

    Read `source` at import time, so that it belongs to the running version.
    """

    source: str = field(repr=False)
    function_name: str


# A str is "module:function", for a module that the caller must not import.
type Target = Callable[..., object] | str | ScriptFunction


@dataclass(frozen=True, slots=True)
class ProcessOptions:
    """The limits and the environment of a child."""

    timeout_seconds: float
    environment: Mapping[str, str] = field(repr=False)
    memory_bytes: int | None = None


class ChildError(Exception):
    """A call gave no result. The message contains no text from the child, which could quote a secret."""


class ChildTimeoutError(ChildError):
    """The call exceeded its timeout."""


class ChildExitError(ChildError):
    """The child ended before it replied. A negative `exit_code` is a signal number."""

    def __init__(self, exit_code: int) -> None:
        super().__init__(f"exit code {exit_code}")
        self.exit_code = exit_code


class ChildFunctionError(ChildError):
    """The function raised an `error_type`. `description` is its message, so show it only if the call had no secret."""

    def __init__(self, error_type: str, description: str = "") -> None:
        super().__init__(error_type)
        self.error_type = error_type
        self.description = description


@dataclass(frozen=True, slots=True)
class _Failure:
    """An exception of a Harken function, reduced to fields that can always be pickled."""

    error_type: str
    description: str
    error_fields: tuple[str, str, bool] | None = None


def _invoke_function(function: Callable[..., object] | str, *arguments: object) -> object:
    """In the child, return the result of `function`, or a `_Failure`."""
    try:
        resolved_function = pkgutil.resolve_name(function) if isinstance(function, str) else function
        return resolved_function(*arguments)
    except HarkenError as error:
        return _Failure(type(error).__name__, "", (error.cause, error.remediation, error.is_transient))
    except Exception as error:
        return _Failure(type(error).__name__, truncate_line(describe_error(error), 200))


def _build_command(target: Target) -> list[str]:
    """`CodeGuard` rejects `-m` once the installed code has changed, and allows `-c`."""
    program = ["-c", _SERVER_SOURCE] if isinstance(target, ScriptFunction) else ["-m", call_server.__name__]
    return [sys.executable, "-P", *program]


def _encode_request(target: Target, arguments: tuple[object, ...], options: ProcessOptions) -> bytes:
    limits = (options.timeout_seconds, options.memory_bytes)
    if isinstance(target, ScriptFunction):
        return pickle.dumps(((target.source, target.function_name), arguments, *limits))
    return pickle.dumps((_invoke_function, (target, *arguments), *limits))


def _decode_reply(reply: bytes) -> object:
    """Return the value in `reply`, or raise the HarkenError or ChildFunctionError that it reports."""
    error_type, value = pickle.loads(reply)
    if error_type is not None:
        raise ChildFunctionError(error_type)
    if not isinstance(value, _Failure):
        return value
    if value.error_fields is None:
        raise ChildFunctionError(value.error_type, value.description)
    cause, remediation, is_transient = value.error_fields
    raise HarkenError(cause, remediation, is_transient=is_transient)


def _build_exit_error(exit_code: int) -> ChildError:
    return ChildTimeoutError() if exit_code == -signal.SIGALRM else ChildExitError(exit_code)


def iterate_results(
    options: ProcessOptions, target: Target, *arguments: object, file_descriptors: tuple[int, ...] = ()
) -> Iterator[object]:
    """Run `target` in a new child, block until that ends, and yield its result or each value that it generated.

    The child inherits `file_descriptors`, and the timeout covers its whole life. If it fails, the values that it did
    send come first, and then its HarkenError or a ChildError is raised.
    """
    exit_error: ChildError | None
    try:
        process = subprocess.run(
            _build_command(target),
            input=_encode_request(target, arguments, options),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=options.environment,
            pass_fds=file_descriptors,
            timeout=options.timeout_seconds,
        )
        output = io.BytesIO(process.stdout)
        exit_error = _build_exit_error(process.returncode) if process.returncode else None
    except subprocess.TimeoutExpired as timeout:
        output = io.BytesIO(timeout.stdout or b"")
        exit_error = ChildTimeoutError()
    while length := int.from_bytes(output.read(call_server.LENGTH_PREFIX_BYTES)):
        reply = output.read(length)
        if len(reply) == length:
            yield _decode_reply(reply)
    if exit_error:
        raise exit_error


def call_blocking(options: ProcessOptions, target: Target, *arguments: object) -> object:
    """Return the result of `target` from a new child, or raise its HarkenError or a ChildError."""
    for result in iterate_results(options, target, *arguments):
        return result
    raise ChildExitError(0)


class IsolatedProcess:
    """A child that serves one call after another. It starts on first use, and again after it has died.

    The timeout of a call starts once the child has imported the function. On exit from the context, the child's stdin
    is closed, and it is killed after `exit_grace_seconds`.
    """

    def __init__(self, options: ProcessOptions, exit_grace_seconds: float = 0) -> None:
        self._options = options
        self._exit_grace_seconds = exit_grace_seconds
        self._process: asyncio.subprocess.Process | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        process = self._process
        if process is None:
            return
        self._process = None
        assert process.stdin
        try:
            if self._exit_grace_seconds:
                process.stdin.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), self._exit_grace_seconds)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        await process.communicate()

    async def call(self, target: Target, *arguments: object) -> object:
        """Return the result of `target`, or the first value if it is a generator.

        Raise its HarkenError, a ChildError, or OSError if no process can be started.
        """
        import asyncio

        if self._process is None:
            self._process = await asyncio.create_subprocess_exec(
                *_build_command(target),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=self._options.environment,
            )
        assert self._process.stdin
        with suppress(ConnectionError):  # `receive_result` reports how the child ended.
            self._process.stdin.write(_encode_request(target, arguments, self._options))
            await self._process.stdin.drain()
        return await self.receive_result()

    async def receive_result(self) -> object:
        """Wait, with no timeout, for the next value of the generator that `call` started. Raise as `call` does."""
        import asyncio

        process = self._process
        assert process and process.stdout
        try:
            length = int.from_bytes(await process.stdout.readexactly(call_server.LENGTH_PREFIX_BYTES))
            reply = await process.stdout.readexactly(length)
        except ConnectionError, asyncio.IncompleteReadError:
            self._process = None
            raise _build_exit_error(await process.wait()) from None
        return _decode_reply(reply)


class ParserProcess:
    """An `IsolatedProcess` for parsing untrusted data.

    It has no secrets, PARSER_MEMORY_BYTES of memory, and `timeout_seconds` for each call.
    """

    def __init__(self, timeout_seconds: float = 30) -> None:
        self._timeout_seconds = timeout_seconds
        self._process = IsolatedProcess(
            ProcessOptions(timeout_seconds, get_environment_without_secrets(), PARSER_MEMORY_BYTES)
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._process.__aexit__()

    async def call[T, *Arguments](self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Return the result of `function`, which must be importable. Every failure raises a permanent HarkenError."""
        try:
            return cast(T, await self._process.call(function, *arguments))
        except HarkenError as error:
            raise HarkenError(error.cause, error.remediation) from None
        except ChildError as error:
            raise HarkenError(self._describe_failure(error)) from None

    def _describe_failure(self, error: ChildError) -> str:
        if isinstance(error, ChildTimeoutError):
            return f"It takes more than {self._timeout_seconds:g} s to read."
        if not isinstance(error, ChildFunctionError):
            return f"It is damaged, or takes more than {PARSER_MEMORY_BYTES >> 20} MiB of memory to read."
        if error.error_type == MemoryError.__name__:
            return f"It takes more than {PARSER_MEMORY_BYTES >> 20} MiB of memory to read."
        return f"It cannot be read: {error.description or error.error_type}"


async def run_isolated[T, *Arguments](function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Return the result of `function` from a new `ParserProcess`. Every failure raises a permanent HarkenError."""
    async with ParserProcess() as parser_process:
        return await parser_process.call(function, *arguments)
