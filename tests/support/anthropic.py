"""A strict, scripted server of Anthropic's Messages format, written from its API reference."""

import hashlib
import itertools
import json

from tests.support.model import ErrorResponse, ScriptedModel


def compute_signature(thinking):
    """Return the signature that the server attaches to, and requires of, the text `thinking`."""
    return hashlib.sha256(f"signed:{thinking}".encode()).hexdigest()


class Request:
    """A parsed Messages request. `is_auxiliary` is true if it asks for structured output."""

    def __init__(self, body):
        self.raw = body.decode()
        self.json = json.loads(body)
        self.messages = self.json["messages"]
        self.blocks = [block for message in self.messages for block in message["content"]]
        self.is_auxiliary = "format" in self.json.get("output_config", {})

    def find_violation(self):
        """Return the message with which the real API would reject this request with status 400, or None."""
        if self.messages[0]["role"] != "user" or self.messages[-1]["role"] != "user":
            return "messages must begin and end with the user role"
        if self.raw.count('"cache_control"') > 4:
            return "A maximum of 4 blocks with cache_control may be provided"
        pending_call_ids = []
        for message in self.messages:
            blocks = message["content"]
            if [block.get("tool_use_id") for block in blocks[: len(pending_call_ids)]] != pending_call_ids:
                return "tool_use ids were found without tool_result blocks immediately after"
            if any(block["type"] == "tool_result" for block in blocks[len(pending_call_ids) :]):
                return "unexpected tool_use_id found in tool_result blocks"
            if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                return "text content blocks must be non-empty"
            if any(
                block["type"] == "thinking" and block["signature"] != compute_signature(block["thinking"])
                for block in blocks
            ):
                return "Invalid `signature` in `thinking` block"
            pending_call_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        return None


class ScriptedAnthropic(ScriptedModel):
    """A scripted Messages server. `violations` lists the messages of the requests that it rejected.

    Every streamed reply begins with a signed thinking block, and every third of these has no text.
    """

    def __init__(self):
        super().__init__()
        self.url = self.url.removesuffix("/v1")
        self.violations = []
        self._thinking_numbers = itertools.count()

    def _handle_post(self, http):
        request = Request(http.rfile.read(int(http.headers["Content-Length"])))
        request_log = self.auxiliary_requests if request.is_auxiliary else self.requests
        request_log.append(request)
        if violation := request.find_violation():
            self.violations.append(violation)
            reply = ErrorResponse(400, violation)
        elif not request.is_auxiliary:
            reply = self.script(request)
        elif '"finished"' in json.dumps(request.json["output_config"]):
            reply = self.review(request)
        else:
            reply = self.summary(request)
        if isinstance(reply, ErrorResponse):
            error_type = "invalid_request_error" if reply.status == 400 else "overloaded_error"
            status = reply.status
            content_type = "application/json"
            body = json.dumps({"type": "error", "error": {"type": error_type, "message": reply.message}})
        else:
            status = 200
            content_type, body = self._build_response(reply, request)
        http.send_response(status)
        http.send_header("Content-Type", content_type)
        http.send_header("Content-Length", str(len(body.encode())))
        http.end_headers()
        http.wfile.write(body.encode())

    def _build_response(self, reply, request):
        """Return the content type and body that deliver `reply`."""
        usage = {"input_tokens": 100, "output_tokens": 10}
        message = {"id": "m", "type": "message", "role": "assistant", "model": request.json["model"], "usage": usage}
        if not request.json.get("stream"):
            return "application/json", json.dumps(
                {**message, "content": [{"type": "text", "text": reply}], "stop_reason": "end_turn"}
            )
        number = next(self._thinking_numbers)
        thinking = f"Thought {number}: “hm”\n " if number % 3 else ""
        deltas = [
            {"type": "thinking_delta", "thinking": thinking},
            {"type": "signature_delta", "signature": compute_signature(thinking)},
        ]
        blocks = [({"type": "thinking", "thinking": "", "signature": ""}, deltas)]
        if isinstance(reply, str):
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": reply}]))
            tool_calls = []
        else:
            tool_calls = reply if isinstance(reply, list) else [reply]
        for tool_call in tool_calls:
            start = {"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": tool_call.name, "input": {}}
            blocks.append((start, [{"type": "input_json_delta", "partial_json": json.dumps(tool_call.arguments)}]))
        events = [{"type": "message_start", "message": {**message, "content": []}}]
        for index, (start, block_deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in block_deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop_reason = "end_turn" if isinstance(reply, str) else "tool_use"
        events += [
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
            {"type": "message_stop"},
        ]
        return "text/event-stream", "".join(
            f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events
        )
