"""The message format, error codes and socket addressing that both ends of a connection share."""

import json
import os
import socket
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any, Never, TypedDict

from harken.common.errors import HarkenError

MAX_REQUEST_BYTES = 4 << 20
APPLICATION_ERROR = -32000  # The error's message is written for the owner.
RESTARTING = -32001  # Send the request again on a new connection, or the one in the error's `data` if it has any.
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
PARSE_ERROR = -32700


class RpcMethod[ResultT, EventT = Never](str):
    """The name of a method that returns `ResultT` and sends `EventT` in notifications before that."""

    __slots__ = ()


class Request(TypedDict):
    """A call of `method`, without its id."""

    method: str
    params: Mapping[str, object]


class RestartingError(HarkenError):
    """The resident restarts. `next_request` continues the request; None means that it had no effect."""

    def __init__(self, next_request: Request | None = None) -> None:
        remediation = "The run goes on, and its answer will be in the inbox." if next_request else "Try again."
        super().__init__("Harken is restarting on newly installed code.", remediation, is_transient=True)
        self.next_request = next_request


class InvalidParamsError(HarkenError):
    """The other end rejected the request's parameters, so the request had no effect."""


def encode_message(**message: object) -> bytes:
    """Return a newline-terminated JSON-RPC 2.0 message with the members `message`."""
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def unwrap_response(response: dict[str, Any]) -> Any:
    """Return the result of `response`, or raise its error as RestartingError, InvalidParamsError or HarkenError."""
    if "error" not in response:
        return response["result"]
    error = response["error"]
    if error["code"] == RESTARTING:
        raise RestartingError(error.get("data"))
    if error["code"] == INVALID_PARAMS:
        raise InvalidParamsError(error["message"])
    raise HarkenError(error["message"])


def open_unix_socket(bind_or_connect: Callable[[socket.socket, str], None], path: Path) -> socket.socket:
    """Create a Unix socket, call `bind_or_connect` with it and the address of `path`, and return it.

    An address is limited to about 100 bytes. For a longer `path`, the working directory is changed temporarily.
    """
    sock = socket.socket(socket.AF_UNIX)
    try:
        if len(os.fsencode(path)) < 100:
            bind_or_connect(sock, str(path))
        else:
            with chdir(path.parent):
                bind_or_connect(sock, path.name)
    except OSError:
        sock.close()
        raise
    return sock
