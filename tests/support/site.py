"""A web server on loopback that records the path of every request."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site:
    """`pages` maps a path to HTML, to (status, headers, body), or to a function of the request that gives either."""

    def __init__(self):
        self.pages = {}
        self.requested_paths = []
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.requested_paths.append(self.path)
                page = site.pages.get(self.path.partition("?")[0], "<p>Thanks.</p>")
                page = page(self) if callable(page) else page
                status, headers, body = (200, {"Content-Type": "text/html"}, page) if isinstance(page, str) else page
                body = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.localhost_url = f"http://localhost:{self.port}"  # Rules and grants treat this as another host.
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()
