"""A loopback proxy in front of Dovecot that can rewrite commands and responses, or reply to a command itself."""

import re
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

from tests.support.mail_providers import Provider

_LITERAL_START = re.compile(rb"\{(\d+)(\+?)\}\r\n\Z")


class _MessageBuffer:
    """Splits one direction of a connection into commands or responses, each with its literals."""

    def __init__(self):
        self._pending = bytearray()
        self._message = bytearray()
        self._literal_size = 0

    def feed(self, data, on_synchronizing_literal=None):
        """Yield each message that `data` completes. With the callback, literals become non-synchronizing."""
        self._pending += data
        while (line_end := self._pending.find(b"\r\n", self._literal_size)) >= 0:
            self._message += self._pending[: self._literal_size]
            line = bytes(self._pending[self._literal_size : line_end + 2])
            del self._pending[: line_end + 2]
            match = _LITERAL_START.search(line)
            self._literal_size = int(match[1]) if match else 0
            if match and not match[2] and on_synchronizing_literal:
                on_synchronizing_literal()
                line = line.removesuffix(b"}\r\n") + b"+}\r\n"
            self._message += line
            if not match:
                yield bytes(self._message)
                self._message.clear()


class ImapProxy:
    """Simulate `dovecot.provider` on `port`.

    A test may set `intercept_command(text)`, which returns the reply that follows the tag, or None to forward the
    command.
    """

    def __init__(self, dovecot):
        self.intercept_command = lambda command: None
        self._dovecot = dovecot
        tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls_context.load_cert_chain(dovecot.directory / "tls.pem")
        proxy = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Dovecot counts loopback as secure, so this leg needs no TLS.
                with (
                    suppress(OSError),
                    tls_context.wrap_socket(self.request, server_side=True) as client,
                    socket.create_connection(("127.0.0.1", dovecot.starttls_port)) as server,
                ):
                    proxy._relay(client, server)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def _relay(self, client, server):
        session = (self._dovecot.provider or Provider)(self._dovecot)
        commands = _MessageBuffer()
        responses = _MessageBuffer()
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(1 << 16)):
                return
            if source is server:
                client.sendall(b"".join(map(session.rewrite_response, responses.feed(data))))
                continue
            for command in commands.feed(data, lambda: client.sendall(b"+ Ready\r\n")):
                command_text = command.decode(errors="replace").strip()
                reply = self.intercept_command(command_text) or session.intercept_command(command)
                if reply:
                    client.sendall(b"%s %s\r\n" % (command.split()[0], reply.encode()))
                else:
                    server.sendall(session.rewrite_command(command))

    def close(self):
        """Stop accepting connections."""
        self._server.shutdown()
        self._server.server_close()
