"""A real ntfy server on loopback, and a scripted one for failures that the real one cannot produce."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.header import decode_header, make_header
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.e2e import require_e2e_marker
from tests.support.waiting import find_free_port, require_dependency, wait_until

TOPIC = "harken-7c1e94b2d05fa8361b9e42c7"
TOKEN = "tk_" + "a1" * 14 + "b"


class Ntfy:
    """A real ntfy server with its files in `directory`. `table` is the TOML that selects it."""

    def __init__(self, directory):
        require_e2e_marker("ntfy")
        require_dependency(shutil.which("ntfy"), "the ntfy server")
        self.directory = directory
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}/{TOPIC}"
        self.table = f'[ntfy]\nurl = "{self.url}"\nanswers = false\n'
        self.process = None
        (directory / "ntfy.yml").write_text("{}")

    def start(self, *options):
        """Start the server with `options`, by default without rate limits, wait until it listens, and return self."""
        command = ["ntfy", "serve", "--config", "ntfy.yml", "--listen-http", f"127.0.0.1:{self.port}"]
        self.process = subprocess.Popen(
            [*command, "--cache-file", "ntfy.db", *(options or ["--visitor-request-limit-exempt-hosts", "127.0.0.1"])],
            cwd=self.directory,
            env={"PATH": os.environ["PATH"]},
            stderr=subprocess.DEVNULL,
        )

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(is_listening)
        return self

    def start_with_authentication(self):
        """Like `start`, but require TOKEN for publishing. Anyone may read."""
        placeholder_hash = "$2a$10$" + "a" * 53
        options = ["--auth-file", "users.db", "--auth-default-access", "read-only"]
        options += ["--auth-users", f"owner:{placeholder_hash}:admin", "--auth-tokens", f"owner:{TOKEN}"]
        options += ["--visitor-request-limit-exempt-hosts", "127.0.0.1"]
        return self.start(*options)

    def stop(self):
        """Kill the server, if it was started."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def list_messages(self):
        """Return the messages that were published to TOPIC."""
        lines = httpx.get(f"{self.url}/json?poll=1", trust_env=False, verify=False).raise_for_status().text
        return [json.loads(line) for line in lines.split("\n") if line]

    def list_titles(self):
        """Return the titles of the messages that were published to TOPIC."""
        return [message["title"] for message in self.list_messages()]


@dataclass
class Push:
    """A notification that ScriptedNtfy received, and its arrival time."""

    id: str
    title: str
    body: str
    time: float = field(default_factory=time.time)


class ScriptedNtfy:
    """A running mock of ntfy that records all `attempts` and the `accepted` ones.

    `script(push)` returns None to accept the push, or an HTTP status, or (status, headers).
    """

    def __init__(self):
        self.attempts = []
        self.accepted = []
        self.script = lambda push: None
        ntfy = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):  # The client was killed.
                    ntfy._handle_post(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/{TOPIC}"
        self.table = f'[ntfy]\nurl = "{self.url}"\nanswers = false\n'
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def queue_responses(self, *replies):
        """Answer the next pushes with `replies` in order, and accept all later ones."""
        remaining = list(replies)
        self.script = lambda push: remaining.pop(0) if remaining else None

    def list_titles(self):
        """Return the titles of the accepted pushes."""
        return [push.title for push in self.accepted]

    def close(self):
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()

    def _handle_post(self, http):
        body = http.rfile.read(int(http.headers["Content-Length"])).decode()
        status = 400
        headers = {}
        response = {"code": 40007}
        if http.headers["X-Priority"] != "none":
            push = Push(http.headers["X-Sequence-ID"], str(make_header(decode_header(http.headers["X-Title"]))), body)
            self.attempts.append(push)
            reply = self.script(push)
            if reply is None:
                self.accepted.append(push)
                status = 200
                response = {"event": "message"}
            else:
                status, headers = reply if isinstance(reply, tuple) else (reply, {})
                response = {"error": f"no luck with {http.path}"}
        content = json.dumps(response).encode()
        http.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            http.send_header(name, str(value))
        http.end_headers()
        http.wfile.write(content)
