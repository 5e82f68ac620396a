"""The child's side of `isolated_call`: read requests from stdin, and write replies to stdout.

A request is a pickle of (function, arguments, timeout_seconds, memory_bytes). A reply is a length prefix and a pickle
of (error_type, value), where `error_type` is the class name of an uncaught exception, or None.

This module also runs from a copy of its source while an upgrade replaces the installation, so it must import only
the standard library.
"""

import os
import pickle
import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import GeneratorType
from typing import cast

LENGTH_PREFIX_BYTES = 8

# A script's function is given as (source, function name).
type _Function = Callable[..., object] | tuple[str, str]


def _load_function(function: _Function) -> Callable[..., object]:
    if callable(function):
        return function
    source, function_name = function
    namespace: dict[str, object] = {"__name__": "script"}
    exec(source, namespace)
    return cast(Callable[..., object], namespace[function_name])


def _generate_replies(function: _Function, arguments: tuple[object, ...]) -> Iterator[bytes]:
    """Yield the pickled result of `function`, or one pickle for each value if it is a generator."""
    try:
        result = _load_function(function)(*arguments)
        values = result if isinstance(result, GeneratorType) else [result]
        for value in values:
            yield pickle.dumps((None, value))
    except Exception as error:  # Its message could quote a secret.
        yield pickle.dumps((type(error).__name__, None))


def serve_requests() -> None:
    """Answer one request after another until stdin is closed."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    reply_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Output of a library must not get between the replies.
    request_stream = os.fdopen(0, "rb")
    while request_stream.peek(1):
        function, arguments, timeout_seconds, memory_bytes = pickle.load(request_stream)
        if memory_bytes is not None:
            with suppress(ValueError):  # macOS rejects this limit.
                resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        signal.setitimer(signal.ITIMER_REAL, timeout_seconds)  # SIGALRM ends this process even if its parent is gone.
        for reply in _generate_replies(function, arguments):
            signal.setitimer(signal.ITIMER_REAL, 0)
            reply_stream.write(len(reply).to_bytes(LENGTH_PREFIX_BYTES) + reply)
            reply_stream.flush()
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    serve_requests()
