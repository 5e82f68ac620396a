"""Error handling on the control socket."""

import json
import socket
from contextlib import suppress

import pytest

from harken.rpc.protocol import (
    APPLICATION_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    open_unix_socket,
)


@pytest.mark.parametrize(
    ("line", "code", "expected_term"),
    [
        (b"nonsense", PARSE_ERROR, "JSON"),
        (b"[" * 200_000, PARSE_ERROR, "nested"),
        (b"[]", INVALID_REQUEST, "JSON-RPC"),
        (b'{"id": 1, "method": "nope"}', METHOD_NOT_FOUND, "nope"),
        (b'{"id": 1, "method": "inbox", "params": {"limit": "many"}}', INVALID_PARAMS, "limit"),
        (b'{"id": 1, "method": "approve", "params": {"id": 7}}', APPLICATION_ERROR, "notice 7"),
        (b'{"id": 1, "method": "ask", "params": {"text": " "}}', APPLICATION_ERROR, "empty"),
        (b"x" * (5 << 20), INVALID_REQUEST, "4 MiB"),
    ],
    ids=range(8),
)
def test_invalid_message_returns_error_and_daemon_keeps_running(harken, line, code, expected_term):
    with open_unix_socket(socket.socket.connect, harken.start().home.socket) as sock, sock.makefile("rb") as responses:
        with suppress(ConnectionError):
            sock.sendall(line + b"\n")
        error = json.loads(responses.readline())["error"]
    assert error["code"] == code
    assert expected_term in error["message"]
    assert harken.call("status")["state"] == "ok"


def test_broken_pipe_in_event_callback_propagates(harken):
    def raise_broken_pipe(event):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        harken.start().call("ask", text="pause", on_event=raise_broken_pipe)
