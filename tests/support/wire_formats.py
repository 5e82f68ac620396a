"""A server of OpenAI's chat and Responses formats and of Anthropic's, whose replies can end in any way."""

import json
from dataclasses import dataclass

from tests.support.model import Call, ScriptedModel

INPUT_TOKENS = 700
OUTPUT_TOKENS = 30


@dataclass
class Reply:
    """`ending` is stop, length, refusal, eof (no final event), reset (a broken connection) or a raw finish reason."""

    text: str = ""
    ending: str = "stop"
    reasoning: str = ""
    call: Call | None = None  # whose arguments are a string


@dataclass
class ErrorReply:
    """An HTTP error with `status` and the JSON `body`."""

    status: int
    body: object


class WireServer(ScriptedModel):
    """`script(body)` returns a Reply or an ErrorReply. `requests` holds the JSON bodies."""

    def queue_replies(self, *replies):
        """Answer the next requests with `replies` in turn, and later ones with the last."""
        remaining = list(replies)
        self.requests.clear()
        self.script = lambda body: remaining.pop(0) if len(remaining) > 1 else remaining[0]

    def _handle_post(self, http):
        body = json.loads(http.rfile.read(int(http.headers["Content-Length"])))
        self.requests.append(body)
        reply = self.script(body)
        if isinstance(reply, ErrorReply):
            return send_json(http, reply.body, reply.status)
        endpoint = http.path.partition("?")[0].rpartition("/")[2]
        builders = {"completions": build_chat, "responses": build_responses, "messages": build_anthropic}
        document, events, final_events = builders[endpoint](reply, body["model"])
        if not body.get("stream"):
            return send_json(http, document)
        if reply.ending not in ("eof", "reset"):
            events += final_events
        content = "".join(map(format_event, events)).encode()
        http.send_response(200)
        http.send_header("Content-Type", "text/event-stream")
        http.send_header("Content-Length", len(content) + (100 if reply.ending == "reset" else 0))
        http.end_headers()
        http.wfile.write(content)
        http.close_connection = reply.ending == "reset"


def send_json(http, document, status=200):
    """Respond to the request of the handler `http` with `document` as JSON."""
    content = json.dumps(document).encode()
    http.send_response(status)
    http.send_header("Content-Type", "application/json")
    http.send_header("Content-Length", len(content))
    http.end_headers()
    http.wfile.write(content)


def format_event(event):
    """Return `event` as a server-sent event, named after its `type` if it has one."""
    name_line = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name_line}data: {json.dumps(event)}\n\n"


def build_chat(reply, model_name):
    """Return `reply` as a chat completion: the unstreamed document, the content events and the final events."""
    message = {"role": "assistant", "content": reply.text}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.call:
        function = {"name": reply.call.name, "arguments": reply.call.arguments}
        message["tool_calls"] = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
    reasons = {"stop": "tool_calls" if reply.call else "stop", "refusal": "content_filter"}
    reason = reasons.get(reply.ending, reply.ending)
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    chunk = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": model_name}
    choice = {"index": 0, "message": message, "finish_reason": reason}
    document = {**chunk, "object": "chat.completion", "choices": [choice], "usage": usage}
    final_event = {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}
    return document, [{**chunk, "choices": [{"index": 0, "delta": message}]}], [final_event]


def build_responses(reply, model_name):
    """Like `build_chat`, in the Responses format."""
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": model_name, "output": []}
    events = [{"type": "response.created", "response": {**response, "status": "in_progress"}}]
    output = []
    if reply.reasoning:
        output.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": reply.reasoning})
        events.append({"type": "response.output_item.done", "output_index": 0, "item": output[-1]})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
        position = {"item_id": "msg_1", "output_index": 1, "content_index": 0}
        events.append({"type": "response.output_text.delta", "delta": reply.text, **position})
    if reply.call:
        function = {"name": reply.call.name, "arguments": reply.call.arguments}
        output.append({"type": "function_call", "id": "fc_1", "call_id": "call_1", **function})
        events.append({"type": "response.output_item.added", "output_index": 2, "item": output[-1]})
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    document = {**response, "output": output, "usage": usage, "status": "completed"}
    if reply.ending != "stop":
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.ending, reply.ending)
        document |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    events.append({"type": f"response.{document['status']}", "response": document})
    events = [{**event, "sequence_number": number} for number, event in enumerate(events)]
    return document, events[:-1], events[-1:]


def build_anthropic(reply, model_name):
    """Like `build_chat`, in Anthropic's Messages format."""
    blocks = []
    if reply.reasoning:
        start = {"type": "thinking", "thinking": "", "signature": ""}
        blocks.append((start, {"type": "thinking_delta", "thinking": reply.reasoning}))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    if reply.call:
        start = {"type": "tool_use", "id": "toolu_1", "name": reply.call.name, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": reply.call.arguments}))
    message = {"id": "m", "type": "message", "role": "assistant", "model": model_name, "content": []}
    initial_usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    events = [{"type": "message_start", "message": {**message, "usage": initial_usage}}]
    for index, (start, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    reasons = {"stop": "tool_use" if reply.call else "end_turn", "length": "max_tokens"}
    reason = reasons.get(reply.ending, reply.ending)
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    document = {**message, "content": [{"type": "text", "text": reply.text}], "stop_reason": reason, "usage": usage}
    final_events = [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}]
    return document, events, [*final_events, {"type": "message_stop"}]
