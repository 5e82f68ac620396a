"""The blocking client that the CLI uses. It imports little, so that commands start fast."""

import json
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast, overload

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.rpc.protocol import (
    MAX_REQUEST_BYTES,
    Request,
    RestartingError,
    RpcMethod,
    encode_message,
    open_unix_socket,
    unwrap_response,
)

if TYPE_CHECKING:
    from harken.rpc.schemas.status import CodeIdentity

DEFAULT_TIMEOUT_SECONDS = 60

START_REMEDIATION = "Start it with `harken run`, or install it as a service with `harken service install`."

type CodeCallback = Callable[[CodeIdentity | None], None]

_code_callbacks: list[CodeCallback] = []


class NotRunningError(HarkenError):
    """No daemon listens on the control socket, or it closed the connection before its response."""


def request_daemon_identity(callback: CodeCallback) -> None:
    """Call `callback` once, during the next call, with the daemon's description of its code, or None if it has none."""
    _code_callbacks.append(callback)


def get_daemon_pid(home: Home) -> int | None:
    """Return the pid of the process that listens on the control socket of `home`, or None if it is unknown.

    The kernel reports it, so this also works for an unresponsive daemon.
    """

    def connect_with_timeout(sock: socket.socket, address: str) -> None:
        sock.settimeout(5)
        sock.connect(address)

    try:
        with open_unix_socket(connect_with_timeout, home.socket) as sock:
            if sys.platform == "linux":
                credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            else:
                credentials = sock.getsockopt(0, 2, 4)  # SOL_LOCAL and LOCAL_PEERPID, which `socket` lacks.
    except OSError:
        return None
    return int.from_bytes(credentials[:4], sys.byteorder) or None  # The pid is 0 in another pid namespace.


@overload
def call_method[ResultT, EventT](
    home: Home,
    method: RpcMethod[ResultT, EventT],
    *,
    on_event: Callable[[EventT], None] | None = ...,
    timeout: float | None = ...,
    **params: object,
) -> ResultT: ...
@overload
def call_method(
    home: Home,
    method: str,
    *,
    on_event: Callable[[object], None] | None = ...,
    timeout: float | None = ...,
    **params: object,
) -> object: ...
def call_method(
    home: Home,
    method: str,
    *,
    on_event: Callable[[Any], None] | None = None,
    timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
    **params: object,
) -> object:
    """Call `method` with `params` on a new connection to the daemon of `home`, and return its result.

    `method` is a constant of `harken.rpc.methods`, or a plain name, whose result is untyped. Each event that precedes
    the result is passed to `on_event`. If the daemon restarts, the call continues with the new process.

    Raise NotRunningError if there is no daemon. Raise HarkenError if it returns an error, or sends nothing for
    `timeout` seconds.
    """
    untyped_method: RpcMethod[object, object] = RpcMethod(method)
    return call_with_params(home, untyped_method, params, on_event, timeout)


def call_with_params[ResultT, EventT](
    home: Home,
    method: RpcMethod[ResultT, EventT],
    params: Mapping[str, object],
    on_event: Callable[[EventT], None] | None,
    timeout: float | None,
) -> ResultT:
    """Like `call_method`, but with the method's parameters in the mapping `params`."""
    message: Request = {"method": method, "params": params}
    while True:
        try:
            return cast("ResultT", _send_request(home, message, on_event, timeout))
        except RestartingError as restart:
            message = restart.next_request or message


def _send_request(
    home: Home, message: Request, on_event: Callable[[Any], None] | None, timeout: float | None
) -> object:
    """Send `message` once, pass its events to `on_event`, and return its result."""
    extension = {"identify": True} if _code_callbacks else {}
    request = encode_message(id=1, **message, **extension)
    if len(request) > MAX_REQUEST_BYTES:
        raise HarkenError(f"The request is larger than {MAX_REQUEST_BYTES >> 20} MiB.", "Put the text in a file.")
    try:
        sock = open_unix_socket(socket.socket.connect, home.socket)
    except FileNotFoundError, ConnectionRefusedError, NotADirectoryError:
        raise NotRunningError("Harken is not running.", START_REMEDIATION) from None
    with sock:
        sock.settimeout(timeout)
        for reply in _exchange_messages(sock, request):
            is_identity = reply.get("method") == "identity"
            while _code_callbacks:
                _code_callbacks.pop()(reply["params"]["code"] if is_identity else None)
            if "method" not in reply:
                return unwrap_response(reply)
            if on_event and not is_identity:
                on_event(reply["params"])
    raise NotRunningError("Harken is not running any more. Stored work resumes when it starts.", START_REMEDIATION)


def _exchange_messages(sock: socket.socket, request: bytes) -> Iterator[dict[str, Any]]:
    """Send `request` on `sock`, and yield each received message until the connection closes.

    As a generator, it does not mistake a BrokenPipeError in the caller's loop for a closed connection.
    """
    try:
        with suppress(ConnectionError), sock.makefile("rb") as lines:
            sock.sendall(request)
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))
    except TimeoutError:
        raise HarkenError(
            f"Harken did not answer in {sock.gettimeout():g} s.", "Try `harken service restart`."
        ) from None
