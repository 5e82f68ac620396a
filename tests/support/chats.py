"""Strict mocks of Telegram's Bot API and of Slack's Web API and Socket Mode, written from their documentation."""

import itertools
import json
import queue
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from websockets.sync.server import serve

from tests.support.waiting import wait_until


class MockChatApi:
    """The HTTP server of a mock chat service.

    `sent` lists the bot's messages, and `violations` lists the requests that the real service would have rejected. The
    next attempts to send a message fail with the HTTP statuses in `error_statuses`.
    """

    def __init__(self):
        self.sent = []
        self.violations = []
        self.error_statuses = []
        self.ids = itertools.count(1)
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    status, response = api.handle_request(self.path, self.headers, body)
                except (AssertionError, KeyError, AttributeError) as error:
                    api.violations.append(repr(error))
                    status = 400
                    response = {"ok": False}
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Retry-After", "1")
                    self.end_headers()
                    self.wfile.write(response if isinstance(response, bytes) else json.dumps(response).encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def wait_for_message(self, text):
        """Wait until the bot has sent a message that contains `text`, and return the first such message."""
        return wait_until(
            lambda: next((message for message in self.sent if text in message["all"]), None),
            describe_state=lambda: (self.sent, self.violations),
        )

    def close(self):
        """Stop the server, and assert that there were no violations."""
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations


class Telegram(MockChatApi):
    """A mock of the Bot API. Each camel-case method implements the API method of that name."""

    OWNER = 4242
    TOKEN = "123456:a-bot-token"

    def __init__(self):
        super().__init__()
        self.updates = []
        self.table = f'[telegram]\nowner = {self.OWNER}\napi = "{self.url}"\n'
        self.env = {"HARKEN_SECRET_TELEGRAM": self.TOKEN}

    def handle_request(self, path, headers, body):
        """Dispatch a request, and return its HTTP status and response."""
        if path == f"/file/bot{self.TOKEN}/documents/1":
            return 200, b"the file's text"
        method = path.removeprefix(f"/bot{self.TOKEN}/")
        params = json.loads(body)
        assert params.get("chat_id", self.OWNER) == self.OWNER
        if method == "sendMessage" and self.error_statuses:
            return self.error_statuses.pop(0), {"ok": False, "parameters": {"retry_after": 1}}
        return 200, {"ok": True, "result": getattr(self, method)(**params)}

    def getMe(self):
        return {"username": "harken_bot"}

    def getChat(self, chat_id):
        return {"id": chat_id}

    def getFile(self, file_id):
        return {"file_path": f"documents/{file_id}"}

    def answerCallbackQuery(self, callback_query_id):
        return True

    def getUpdates(self, offset, timeout, allowed_updates=()):
        self.updates = [update for update in self.updates if update["update_id"] >= offset]
        deadline = time.monotonic() + min(timeout, 1)
        while not self.updates and time.monotonic() < deadline:
            time.sleep(0.02)
        return self.updates

    def sendMessage(self, chat_id, text, link_preview_options, reply_markup=None):
        buttons = [button for row in (reply_markup or {}).get("inline_keyboard", ()) for button in row]
        assert 0 < len(text.encode("utf-16-le")) // 2 <= 4096
        assert link_preview_options["is_disabled"]
        assert all(0 < len(button["callback_data"].encode()) <= 64 for button in buttons)
        message_id = next(self.ids)
        values_by_label = {button["text"]: button["callback_data"] for button in buttons}
        self.sent.append({"id": message_id, "all": text, "buttons": values_by_label})
        return {"message_id": message_id}

    def editMessageReplyMarkup(self, chat_id, message_id, reply_markup):
        next(message for message in self.sent if message["id"] == message_id)["withdrawn"] = True
        return True

    def post_user_message(self, text, reply_to=None, is_stranger=False, has_file=False):
        """Send `text` to the bot as the owner, or as another user. `reply_to` is an item of `sent`."""
        user_id = 7 if is_stranger else self.OWNER
        message = {
            "message_id": next(self.ids),
            "date": 1,
            "from": {"id": user_id},
            "chat": {"id": user_id, "type": "private"},
        }
        if has_file:
            message |= {"caption": text, "document": {"file_id": "1", "file_name": "../a.txt"}}
        else:
            message["text"] = text
        if reply_to:
            message["reply_to_message"] = {"message_id": reply_to["id"]}
        self.updates.append({"update_id": next(self.ids), "message": message})

    def press_button(self, data, is_stranger=False):
        """Press the button whose value is `data`, as the owner or as another user."""
        callback_query = {"id": str(next(self.ids)), "from": {"id": 7 if is_stranger else self.OWNER}, "data": data}
        self.updates.append({"update_id": next(self.ids), "callback_query": callback_query})


class Slack(MockChatApi):
    """A mock of the Web API and Socket Mode. A method such as `chat_update` implements `chat.update`."""

    OWNER = "U0OWNER"

    def __init__(self):
        super().__init__()
        self.history = []
        self.unacknowledged = set()
        self._outgoing = None
        self.table = f'[slack]\nowner = "{self.OWNER}"\napi = "{self.url}/api"\n'
        self.env = {"HARKEN_SECRET_SLACK": "xoxb-bot-token", "HARKEN_SECRET_SLACK_APP": "xapp-app-token"}
        self._sockets = serve(self._serve_socket, "127.0.0.1", 0)
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()

    def _serve_socket(self, socket):
        self._outgoing = outgoing = queue.Queue()
        with suppress(Exception):
            socket.send(json.dumps({"type": "hello"}))
            while True:
                socket.send(json.dumps(outgoing.get()))
                self.unacknowledged.discard(json.loads(socket.recv())["envelope_id"])

    def _push_envelope(self, kind, payload):
        """Queue `payload` for the connected app. As in Slack, it is dropped if no app is connected."""
        if self._outgoing:
            envelope_id = str(next(self.ids))
            self.unacknowledged.add(envelope_id)
            self._outgoing.put({"type": kind, "envelope_id": envelope_id, "payload": payload})

    def _create_timestamp(self):
        return f"{time.time():.6f}"

    def handle_request(self, path, headers, body):
        """Dispatch a request, and return its HTTP status and response."""
        method = path.removeprefix("/api/")
        params = dict(parse_qsl(body.decode()))
        assert headers["Authorization"] == f"Bearer {'xapp-app' if method.startswith('apps.') else 'xoxb-bot'}-token"
        assert params.get("channel", "D0CHAT") == "D0CHAT"
        if path == "/file":
            return 200, b"the file's text"
        if method == "chat.postMessage" and self.error_statuses:
            return self.error_statuses.pop(0), {"ok": False, "error": "ratelimited"}
        return 200, {"ok": True, **getattr(self, method.replace(".", "_"))(**params)}

    def apps_connections_open(self):
        return {"url": f"ws://127.0.0.1:{self._sockets.socket.getsockname()[1]}/link"}

    def conversations_open(self, users):
        assert users == self.OWNER
        return {"channel": {"id": "D0CHAT"}}

    def conversations_history(self, channel, limit, cursor="0"):
        def get_latest_reply(parent):
            return max((reply["ts"] for reply in self.history if reply.get("thread_ts") == parent["ts"]), default="0")

        parents = [message for message in reversed(self.history) if "thread_ts" not in message]
        messages = [parent | {"latest_reply": get_latest_reply(parent)} for parent in parents]
        end = int(cursor) + int(limit)
        next_cursor = str(end) if end < len(messages) else ""
        return {"messages": messages[int(cursor) : end], "response_metadata": {"next_cursor": next_cursor}}

    def conversations_replies(self, channel, ts, oldest):
        return {"messages": [message for message in self.history if ts in (message["ts"], message.get("thread_ts"))]}

    def chat_postMessage(self, channel, text, blocks, unfurl_links, unfurl_media, mrkdwn, parse):
        blocks = json.loads(blocks)
        max_lengths = {"header": 150, "section": 3000}
        text_blocks = [block for block in blocks if block["type"] != "actions"]
        buttons = [button for block in blocks for button in block.get("elements", ())]
        assert unfurl_links == unfurl_media == mrkdwn == "false"
        assert "<" not in text
        for block in text_blocks:
            assert block["text"]["type"] == "plain_text"
            assert 0 < len(block["text"]["text"]) <= max_lengths[block["type"]]
        assert len({button["action_id"] for button in buttons}) == len(buttons)
        assert all(len(button["text"]["text"]) <= 75 for button in buttons)
        timestamp = self._create_timestamp()
        if buttons:  # Buttons are a separate message. Tests find them through the preceding text message.
            self.sent[-1]["buttons"] = {button["text"]["text"]: button["value"] for button in buttons}
            self.sent[-1]["keys"] = timestamp
        else:
            full_text = "\n".join(block["text"]["text"] for block in text_blocks)
            self.sent.append({"id": timestamp, "all": full_text, "buttons": {}})
        self._add_message({"ts": timestamp, "user": "U0BOT", "bot_id": "B0", "text": text})
        return {"ts": timestamp}

    def chat_update(self, channel, ts, text, blocks):
        next(message for message in self.sent if message.get("keys") == ts)["withdrawn"] = True
        return {}

    def _add_message(self, fields):
        message = {"type": "message", **fields}
        self.history.append(message)
        event = message | {"channel": "D0CHAT", "channel_type": "im"}
        self._push_envelope("events_api", {"type": "event_callback", "event": event})

    def post_user_message(self, text, reply_to=None, is_stranger=False, has_file=False):
        """Send `text` to the bot as the owner, or as another user. `reply_to` is an item of `sent`."""
        message = {"ts": self._create_timestamp(), "user": "U0OTHER" if is_stranger else self.OWNER, "text": text}
        if reply_to:
            message["thread_ts"] = reply_to["id"]
        if has_file:
            message["subtype"] = "file_share"
            message["files"] = [{"name": "../a.txt", "url_private_download": f"{self.url}/file"}]
        self._add_message(message)

    def press_button(self, data, is_stranger=False):
        """Press the button whose value is `data`, as the owner or as another user."""
        actions = [{"value": data, "action_ts": self._create_timestamp()}]
        self._push_envelope(
            "interactive",
            {"type": "block_actions", "user": {"id": "U0OTHER" if is_stranger else self.OWNER}, "actions": actions},
        )

    def close(self):
        self._sockets.socket.close()
        super().close()
