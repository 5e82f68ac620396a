"""The dashboard's asynchronous RPC client. It replaces the control characters in every string that it receives."""

import asyncio
import json
import socket
from collections.abc import Callable, Mapping

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.redaction import redact_json
from harken.common.text import replace_control_characters
from harken.rpc.client import NotRunningError
from harken.rpc.protocol import MAX_REQUEST_BYTES, RpcMethod, encode_message, open_unix_socket, unwrap_response

DEFAULT_TIMEOUT_SECONDS = 60
_MAX_LINE_BYTES = 1 << 30


def _connect_socket(sock: socket.socket, address: str) -> None:
    sock.setblocking(False)  # A hung daemon must not block the event loop.
    sock.connect(address)


async def call_method[ResultT, EventT](
    home: Home,
    method: RpcMethod[ResultT, EventT],
    params: Mapping[str, object],
    on_event: Callable[[EventT], None] | None = None,
    timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
) -> ResultT:
    """Call `method` with `params` and return its result, passing each notification to `on_event`.

    Each call has its own connection, so cancelling it also cancels it in the daemon. Raise NotRunningError if the
    daemon is down or disconnects, and HarkenError if the call fails, is too large or exceeds `timeout` seconds.
    """
    request = encode_message(id=1, method=method, params=params)
    if len(request) > MAX_REQUEST_BYTES:
        raise HarkenError(
            f"The request exceeds the limit of {MAX_REQUEST_BYTES >> 20} MiB.", "Put the text in a file, and attach it."
        )
    try:
        reader, writer = await asyncio.open_unix_connection(
            sock=open_unix_socket(_connect_socket, home.socket), limit=_MAX_LINE_BYTES
        )
    except OSError:
        raise NotRunningError("Harken is not running.") from None
    try:
        async with asyncio.timeout(timeout):
            writer.write(request)
            while (line := await reader.readline()).endswith(b"\n"):
                message = redact_json(json.loads(line), replace_control_characters)
                if "method" not in message:
                    result: ResultT = unwrap_response(message)
                    return result
                if on_event:
                    on_event(message["params"])
    except TimeoutError:
        raise HarkenError(f"Harken did not answer in {timeout:g} s.", "Try `harken service restart`.") from None
    except ConnectionError:
        pass
    finally:
        writer.close()
    raise NotRunningError("Harken stopped before it answered.")
