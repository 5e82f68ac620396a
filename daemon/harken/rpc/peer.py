"""An asynchronous JSON-RPC endpoint that both sends and handles requests."""

import asyncio
import itertools
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError

from harken.common.errors import HarkenError, describe_error
from harken.common.validation import build_arguments_model, describe_validation_error
from harken.rpc.protocol import (
    APPLICATION_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    MAX_REQUEST_BYTES,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    RESTARTING,
    RestartingError,
    RpcMethod,
    encode_message,
    unwrap_response,
)
from harken.rpc.schemas.events import Event

log = logging.getLogger(__name__)

MAX_UNREAD_BYTES = 8 << 20  # Notifications are dropped while this much is buffered for the reader.

Method = Callable[..., Awaitable[object]]


class ConnectionClosedError(HarkenError):
    """The connection closed before a call received its response."""


def wrap_with_validation(handler: Method, skip_count: int = 0) -> Method:
    """Return a wrapper that validates keyword arguments against the annotations of `handler`, then calls it.

    The first `skip_count` parameters are positional and are not validated. The wrapper raises ValidationError.
    """

    @cache
    def get_params_model() -> type[BaseModel]:
        return build_arguments_model(handler, skip_count)

    async def call_handler(*args: object, **params: object) -> object:
        validated_params = get_params_model().model_validate(params)
        return await handler(*args, **dict(validated_params))

    return call_handler


def bind_handler[ResultT](method: RpcMethod[ResultT], handler: Callable[..., Awaitable[ResultT]]) -> tuple[str, Method]:
    """Return an item for the `methods` of `Peer.serve`. mypy checks `handler`'s result type against `method`."""
    return method, handler


class Peer:
    """One end of a JSON-RPC connection. `serve` must be running for `call` to receive responses."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        describe_code: Callable[[], object] | None = None,
        expected_errors: tuple[type[Exception], ...] = (),
    ) -> None:
        """A request with the member `identify` gets the value of `describe_code` in a notification, first.

        A handler's exception is logged with its traceback, unless it is a HarkenError or one of `expected_errors`.
        """
        self._expected_errors: tuple[type[Exception], ...] = (HarkenError, *expected_errors)
        self._describe_code = describe_code
        self._reader = reader
        self._writer = writer
        self._request_ids = itertools.count(1)
        self._pending_calls: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._handler_tasks: set[asyncio.Task[None]] = set()

    def notify(self, method: str, **params: object) -> None:
        """Send the notification `method`, unless MAX_UNREAD_BYTES are already buffered or the connection is closed."""
        if self._writer.transport.get_write_buffer_size() < MAX_UNREAD_BYTES:
            self._send(method=method, params=params)

    def send_event(self, event: Event) -> None:
        """Send `event` as an `event` notification, unless the reader is MAX_UNREAD_BYTES behind."""
        self.notify("event", **event)

    async def call[ResultT](self, method: RpcMethod[ResultT], **params: object) -> ResultT:
        """Call `method` and return its result. Raise ConnectionClosedError if the connection closes first."""
        if self._writer.is_closing():
            raise ConnectionClosedError("The connection is closed.")
        request_id = next(self._request_ids)
        self._pending_calls[request_id] = asyncio.get_running_loop().create_future()
        try:
            self._send(id=request_id, method=method, params=params)
            result: ResultT = unwrap_response(await self._pending_calls[request_id])
            return result
        finally:
            del self._pending_calls[request_id]

    def close(self) -> None:
        """Close the connection."""
        self._writer.close()

    async def serve(self, methods: Mapping[str, Method]) -> None:
        """Dispatch incoming requests to `methods`, and responses to pending calls, until the connection ends.

        Then fail the pending calls with ConnectionClosedError, and cancel the handlers that are still running.
        """
        try:
            while line := await self._reader.readline():
                self._dispatch_message(line, methods)
        except ValueError:  # The line exceeds the reader's limit.
            self._send_error(None, INVALID_REQUEST, f"A message can be up to {MAX_REQUEST_BYTES >> 20} MiB.")
        except ConnectionError:
            pass
        finally:
            self.close()
            for future in self._pending_calls.values():
                if not future.done():
                    future.set_exception(ConnectionClosedError("The connection was closed before the answer came."))
            await asyncio.sleep(0)  # Let the handler of a final notification start.
            for task in self._handler_tasks:
                task.cancel()

    def _dispatch_message(self, line: bytes, methods: Mapping[str, Method]) -> None:
        """Resolve the pending call that `line` answers, or start a task for the request in `line`."""
        try:
            message = json.loads(line)
        except ValueError, RecursionError:
            self._send_error(None, PARSE_ERROR, "The message is not JSON, or is nested too deeply.")
            return
        if not isinstance(message, dict) or not isinstance(message.get("id"), int | str | None):
            self._send_error(None, INVALID_REQUEST, "The message is not a JSON-RPC object with a valid id.")
            return
        if "method" not in message:
            future = self._pending_calls.get(message.get("id", 0))
            if future and not future.done():
                future.set_result(message)
            return
        if message.get("identify") and self._describe_code:
            self.notify("identity", code=self._describe_code())
        if str(message["method"]) not in methods or not isinstance(message.setdefault("params", {}), dict):
            self._send_error(message.get("id"), METHOD_NOT_FOUND, f"No method {message['method']} takes these params.")
            return
        task = asyncio.create_task(self._handle_request(methods[message["method"]], message))
        self._handler_tasks.add(task)
        task.add_done_callback(self._handler_tasks.discard)

    async def _handle_request(self, method: Method, request: dict[str, Any]) -> None:
        """Await `method` with the parameters of `request`, and send its result or its error."""
        try:
            result = await method(**request["params"])
        except ValidationError as error:
            first_error = error.errors()[0]
            dotted_key = ".".join(map(str, first_error["loc"]))
            message = f"{dotted_key} {describe_validation_error(first_error)}."
            self._send_error(request.get("id"), INVALID_PARAMS, message)
        except RestartingError as error:
            details = {"code": RESTARTING, "message": str(error), "data": error.next_request}
            self._send(id=request.get("id"), error=details)
        except Exception as error:
            if not isinstance(error, self._expected_errors):
                log.exception("%s failed", request["method"])
            self._send_error(request.get("id"), APPLICATION_ERROR, describe_error(error))
        else:
            if "id" in request:
                self._send(id=request["id"], result=result)

    def _send_error(self, request_id: object, code: int, message: str) -> None:
        self._send(id=request_id, error={"code": code, "message": message})

    def _send(self, **message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode_message(**message))
