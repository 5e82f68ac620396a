"""Harken, nanobot and Hermes behind one interface, each with its default settings and the same scripted model."""

import json
import os
import queue
import socket
import subprocess
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
from websockets.sync.client import connect

from harken.common.home import Home
from harken.rpc.client import NotRunningError, call_method
from tests.support.daemon import COMMAND
from tests.support.waiting import find_free_port, wait_until


class Assistant:
    """An assistant with its own user directory below `directory`, installed in `programs`.

    A subclass defines `name`, `start_arguments`, `configure`, `is_ready` and `send_message`, which waits for the
    response.
    """

    def __init__(self, directory, programs, model):
        self.user_directory = Path(directory, self.name)
        self.programs_directory = programs
        self.model = model
        self.process = None
        self.user_directory.mkdir()
        self.program = str(programs / self.name / "bin" / self.name)
        self.env = {
            "HOME": str(self.user_directory),
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "DO_NOT_TRACK": "1",
        }
        self.configure()

    def time_command(self, *arguments):
        """Run the assistant's program with `arguments`, and return its CPU seconds."""
        child = self._spawn(*arguments)
        usage = os.wait4(child.pid, 0)[2]
        child.returncode = 0
        return usage.ru_utime + usage.ru_stime

    def _spawn(self, *arguments):
        with (self.user_directory / "output.log").open("ab") as log:
            return subprocess.Popen(
                [self.program, *arguments],
                env=self.env,
                cwd=self.user_directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start(self):
        """Start the assistant, and return the seconds until it is ready."""
        started_at = time.monotonic()
        self.process = self._spawn(*self.start_arguments)
        while True:
            assert self.process.poll() is None, (self.user_directory / "output.log").read_text()
            with suppress(OSError, ValueError, NotRunningError):
                if self.is_ready():
                    return time.monotonic() - started_at
            time.sleep(0.01)

    def list_processes(self):
        """Return the assistant's process and all its descendants."""
        root_process = psutil.Process(self.process.pid)
        return [root_process, *root_process.children(recursive=True)]

    def stop(self):
        """Terminate the assistant, and kill any of its processes that remain after 20 seconds."""
        if self.process and self.process.poll() is None:
            processes = self.list_processes()
            self.process.terminate()
            for process in psutil.wait_procs(processes, 20)[1]:
                process.kill()
            self.process.wait()

    def run_turn(self, text):
        """Send `text`, and return the seconds until the first model request, and all requests of the turn.

        Requests without tools, such as those for a chat's title, are excluded.
        """
        self.open_chat()
        request_count = len(self.model.requests)
        sent_at = time.time()
        self.send_message(text)
        requests = [request for request in self.model.requests[request_count:] if request.tools]
        return requests[0].time - sent_at, requests

    def open_chat(self):
        """Connect to the chat, if the assistant needs a connection and has none."""


class Harken(Assistant):
    """Harken, driven through its RPC socket."""

    name = "harken"
    start_arguments = ("run",)

    def configure(self):
        self.program = COMMAND
        self.home = Home(self.user_directory / ".harken").create()
        self.thread = None
        self.env["HF_HOME"] = os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")
        self.skills_directory = self.home.skills
        self.files_directory = self.user_directory / "Documents"
        self.files_directory.mkdir()
        self.home.config.write_text(f'[model]\nname = "mock"\nbase_url = "{self.model.url}"\n')

    def is_ready(self):
        self.thread = None
        return call_method(self.home, "status")

    def send_message(self, text):
        events = []
        call_method(self.home, "ask", text=text, thread=self.thread, on_event=events.append, timeout=None)
        self.thread = events[-1]["thread"]


class Nanobot(Assistant):
    """nanobot, driven through its WebSocket channel."""

    name = "nanobot"
    start_arguments = ("gateway",)
    chat = None

    def configure(self):
        self.env |= {"TIKTOKEN_CACHE_DIR": str(self.programs_directory / "tiktoken"), "NANOBOT_TUI_NO_DOWNLOAD": "1"}
        self.time_command("onboard")
        path = self.user_directory / ".nanobot/config.json"
        config = json.loads(path.read_text())
        config["agents"]["defaults"] |= {"model": "mock", "provider": "custom"}
        config["providers"]["custom"] = {"apiKey": "unused-key", "apiBase": self.model.url}
        config["channels"].setdefault("websocket", {}).update(enabled=True, token="bench")
        path.write_text(json.dumps(config))
        self.files_directory = self.user_directory / ".nanobot/workspace"
        self.skills_directory = self.files_directory / "skills"

    def is_ready(self):
        self.chat = None
        for port in (18790, 8765):  # The health check and the chat.
            socket.create_connection(("127.0.0.1", port)).close()
        return True

    def _wait_for_event(self, event):
        while (message := json.loads(self.socket.recv(120))).get("event") != event:
            pass
        return message

    def open_chat(self):
        if self.chat is None:
            self.socket = connect("ws://127.0.0.1:8765/?client_id=owner&token=bench", max_size=None, ping_interval=None)
            self.socket.send(json.dumps({"type": "new_chat"}))
            self.chat = self._wait_for_event("attached")["chat_id"]

    def send_message(self, text):
        self.socket.send(json.dumps({"type": "message", "chat_id": self.chat, "content": text, "webui": True}))
        self._wait_for_event("turn_end")


class Hermes(Assistant):
    """Hermes, driven through a minimal mock of an ntfy topic."""

    name = "hermes"
    start_arguments = ("gateway", "run")

    def configure(self):
        self.listeners = []
        self.responses = []
        port = find_free_port()
        hermes = self

        class TopicHandler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                messages = queue.Queue()
                hermes.listeners.append(messages)
                with suppress(OSError):
                    while True:
                        event = {"event": "keepalive"}
                        with suppress(queue.Empty):
                            event = messages.get(timeout=45)
                        self.wfile.write(json.dumps(event).encode() + b"\n")

            def do_POST(self):
                hermes.responses.append(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"id": uuid.uuid4().hex}).encode())

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", port), TopicHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.home = self.user_directory / ".hermes"
        self.files_directory = self.user_directory
        self.skills_directory = self.home / "skills"
        model = {
            "default": "mock",
            "provider": "custom",
            "base_url": self.model.url,
            "api_key": "unused-key",
            "context_length": 200_000,
        }
        offline_settings = {
            "model_catalog": {"enabled": False},
            "security": {"allow_lazy_installs": False, "tirith_enabled": False},
        }
        offline_settings |= {"lsp": {"install_strategy": "manual"}, "bedrock": {"discovery": {"enabled": False}}}
        topic_settings = {
            "TOPIC": "in",
            "PUBLISH_TOPIC": "out",
            "ALLOWED_USERS": "in",
            "HOME_CHANNEL": "in",
            "SERVER_URL": f"http://127.0.0.1:{port}",
        }
        self.env |= {f"NTFY_{key}": value for key, value in topic_settings.items()}
        self.env["AWS_EC2_METADATA_DISABLED"] = "true"
        (self.home / "cache").mkdir(parents=True)
        for name, content in {  # All but config.yaml replace files that Hermes would download.
            "config.yaml": {"model": model, **offline_settings},
            "models_dev_cache.json": {"none": {"models": {}}},
            "cache/openrouter_model_metadata.json": {"none/none": {"context_length": 1000}},
            ".update_check": {"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"},
        }.items():
            (self.home / name).write_text(json.dumps(content))

    def start(self):
        self.listeners.clear()
        return super().start()

    def is_ready(self):
        return (
            self.listeners and json.loads((self.home / "gateway_state.json").read_text())["gateway_state"] == "running"
        )

    def send_message(self, text):
        response_count = len(self.responses)
        self.listeners[-1].put(
            {"event": "message", "id": uuid.uuid4().hex, "time": int(time.time()), "topic": "in", "message": text}
        )
        wait_until(lambda: any(b"Hello." in response for response in self.responses[response_count:]), 120)
