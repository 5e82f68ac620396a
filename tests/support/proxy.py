"""A forward proxy on loopback that speaks HTTP and SOCKS5, records each request, and connects only to one port."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class ForwardProxy:
    """A running proxy at `address` that relays every connection to the loopback port `origin_port`."""

    def __init__(self, origin_port):
        self.requests = []
        self.headers = []
        proxy = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError), socket.create_connection(("127.0.0.1", origin_port)) as origin:
                    if self.request.recv(1, socket.MSG_PEEK) == b"\x05":
                        proxy._accept_socks(self.request)
                    else:
                        proxy._accept_http(self.request, origin)
                    _copy_both_ways(self.request, origin)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def _accept_socks(self, client):
        client.recv(256)
        client.sendall(b"\x05\x00")
        request = client.recv(512)
        host = socket.inet_ntoa(request[4:8]) if request[3] == 1 else request[5:-2].decode()
        self.requests.append(f"SOCKS {host}:{int.from_bytes(request[-2:])}")
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))

    def _accept_http(self, client, origin):
        request = client.recv(65536)
        request_line, *headers = request.decode().split("\r\n")
        self.requests.append(request_line.rpartition(" ")[0])
        self.headers += headers
        if request_line.startswith("CONNECT"):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            origin.sendall(request)

    def close(self):
        """Stop accepting connections."""
        self._server.shutdown()
        self._server.server_close()


def _copy_both_ways(client, origin):
    while True:
        for source in select.select([client, origin], [], [])[0]:
            chunk = source.recv(65536)
            if not chunk:
                return
            (origin if source is client else client).sendall(chunk)
