"""A scripted server of OpenAI's chat completions."""

import itertools
import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    """A tool call to send. A string in `arguments` is sent unchanged, so it may be invalid JSON."""

    name: str
    arguments: dict | str


def call(name, /, **arguments):
    """Return a direct call of the tool `name` with `arguments`."""
    return Call(name, arguments)


def call_operation(name, /, **arguments):
    """Return a call of `execute_operation` that runs the operation `name` with `arguments`."""
    return Call("execute_operation", {"id": name, "args": arguments})


@dataclass
class ErrorResponse:
    """An HTTP error response in OpenAI's format."""

    status: int
    message: str = "refused"
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class RawResponse:
    """An event stream whose `body` is sent unchanged."""

    body: bytes


AUXILIARY_SCHEMA_FIELDS = {"review": "finished", "summary": "summary"}


class Request:
    """A parsed chat completion request.

    `prompt` is the last user message. `results` lists the tool results after it, and `step` counts the assistant
    messages after it. `text` joins the content of all messages.
    """

    def __init__(self, body, headers):
        self.raw = body.decode()
        self.headers = headers
        self.time = time.time()
        self.json = json.loads(body)
        self.messages = self.json["messages"]
        prompt_index = max(index for index, message in enumerate(self.messages) if message["role"] == "user")
        self.prompt = self.messages[prompt_index]["content"]
        self.results = [entry["content"] for entry in self.messages[prompt_index:] if entry["role"] == "tool"]
        self.step = sum(entry["role"] == "assistant" for entry in self.messages[prompt_index:])
        self.text = "\n".join(str(message.get("content")) for message in self.messages)
        self.tools = [tool["function"]["name"] for tool in self.json.get("tools", [])]

    def has_answer_field(self, field_name):
        """Return whether the request asks for a structured answer that has the field `field_name`."""
        return field_name in self.get_answer_schema().get("properties", {})

    def get_answer_schema(self):
        """Return the JSON schema of the requested structured answer in any output mode, or {} if there is none."""
        if self.tools == ["answer"]:
            return self.json["tools"][0]["function"]["parameters"]
        if not self.tools and "follows this JSON schema" in self.prompt:
            return json.loads(self.prompt.rpartition("\n")[2])
        return self.json.get("response_format", {}).get("json_schema", {}).get("schema", {})

    def has_unpaired_call(self):
        """Return whether a tool call lacks its result, or the reverse, which strict providers reject."""
        pending_call_ids = []
        for message in self.messages:
            if message["role"] == "tool":
                if message["tool_call_id"] not in pending_call_ids:
                    return True
                pending_call_ids.remove(message["tool_call_id"])
            elif pending_call_ids:
                return True
            else:
                pending_call_ids = [tool_call["id"] for tool_call in message.get("tool_calls") or []]
        return bool(pending_call_ids)


class ScriptedModel:
    """A running model server that records `requests` and answers each with `script(request)`.

    A script returns a string, a Call, a list of Calls, an ErrorResponse or a RawResponse.
    """

    def __init__(self, port=0):
        self.requests = []
        self.script = lambda request: "Hello."
        self.auxiliary_requests = []  # The requests that `review` and `summary` answer.
        self.review = lambda request: json.dumps({"missing": "", "finished": True})
        self.summary = lambda request: json.dumps({"summary": "The work has gone well so far."})
        self.usage = {"prompt_tokens": 100, "completion_tokens": 10}
        self._ids = itertools.count()
        self._may_respond = threading.Event()
        self._may_respond.set()
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                with suppress(ConnectionError, json.JSONDecodeError):  # The client was killed.
                    model._handle_post(self)

            def do_GET(self):
                model.handle_get(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self._server.handle_error = lambda *_: None
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def queue_responses(self, *replies):
        """Answer the steps of each run with `replies` in order, and later steps with "Done."

        A callable reply is called with the request.
        """

        def script(request):
            reply = replies[request.step] if request.step < len(replies) else "Done."
            return reply(request) if callable(reply) else reply

        self.script = script

    @contextmanager
    def withhold_responses(self):
        """Answer no request until the block exits."""
        self._may_respond.clear()
        try:
            yield
        finally:
            self._may_respond.set()

    def handle_get(self, http):
        """Respond to a GET request with 404. A subclass may override this."""
        http.send_error(404)

    def close(self):
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()

    def _handle_post(self, http):
        request = Request(http.rfile.read(int(http.headers["Content-Length"])), http.headers)
        auxiliary_kind = next(
            (kind for kind, field_name in AUXILIARY_SCHEMA_FIELDS.items() if request.has_answer_field(field_name)), None
        )
        request_log = self.auxiliary_requests if auxiliary_kind else self.requests
        request_log.append(request)
        self._may_respond.wait()
        if request.has_unpaired_call():
            reply = ErrorResponse(400, "a call and its result are not paired")
        elif auxiliary_kind:
            reply = getattr(self, auxiliary_kind)(request)
        else:
            reply = self.script(request)
        status = 200
        if isinstance(reply, ErrorResponse):
            status = reply.status
            headers = {"Content-Type": "application/json", **reply.headers}
            body = json.dumps({"error": {"message": reply.message, "code": reply.code, "type": reply.code}}).encode()
        elif isinstance(reply, str | Call) and not request.json.get("stream"):
            headers = {"Content-Type": "application/json"}
            body = self._build_completion(reply, request)
        else:
            headers = {"Content-Type": "text/event-stream"}
            body = reply.body if isinstance(reply, RawResponse) else self._build_stream(reply, request)
        http.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            http.send_header(name, str(value))
        http.end_headers()
        http.wfile.write(body)

    def _build_completion(self, reply, request):
        if isinstance(reply, Call):
            message = {"role": "assistant", "tool_calls": [self._serialize_call(0, reply)]}
            choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        else:
            choice = {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        metadata = {"id": "r", "object": "chat.completion", "created": 1, "model": request.json["model"]}
        usage = {**self.usage, "total_tokens": sum(self.usage.values())}
        return json.dumps({**metadata, "choices": [choice], "usage": usage}).encode()

    def _build_stream(self, reply, request):
        if isinstance(reply, str):
            deltas = [{"content": reply[:3]}, {"content": reply[3:]}]
            finish_reason = "stop"
        else:
            calls = reply if isinstance(reply, list) else [reply]
            deltas = [{"tool_calls": [self._serialize_call(index, tool_call)]} for index, tool_call in enumerate(calls)]
            finish_reason = "tool_calls"
        metadata = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": request.json["model"]}
        chunks = [{**metadata, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas]
        usage = {**self.usage, "total_tokens": sum(self.usage.values())}
        chunks.append(
            {**metadata, "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage}
        )
        return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]).encode()

    def _serialize_call(self, index, tool_call):
        arguments = tool_call.arguments if isinstance(tool_call.arguments, str) else json.dumps(tool_call.arguments)
        function = {"name": tool_call.name, "arguments": arguments}
        return {"index": index, "id": f"call_{next(self._ids)}", "type": "function", "function": function}
