"""A scripted model that truncates prompts and reports its context size as Ollama does."""

import io
import json

from tests.support.model import ScriptedModel
from tests.support.wire_formats import send_json

BYTES_PER_TOKEN = 4
WEIGHTS = {"family": "qwen3", "parameter_size": "8.2B", "quantization_level": "Q4_K_M"}


def count_tokens(value):
    """Return the simulated token count of `value` as JSON."""
    return len(json.dumps(value)) // BYTES_PER_TOKEN


class ScriptedOllama(ScriptedModel):
    """`script` gets each request as it was sent. `truncated_requests` lists those that did not fit."""

    def __init__(self):
        super().__init__()
        self.context_length = 4096
        self.has_native_api = True  # False stands for a gateway in front of Ollama.
        self.loaded_name = None
        self.truncated_requests = []

    def handle_get(self, http):
        if not (self.has_native_api and http.path == "/api/ps"):
            return http.send_error(404)
        entry = {"name": self.loaded_name, "details": WEIGHTS, "context_length": self.context_length}
        return send_json(http, {"models": [entry] if self.loaded_name else []})

    def _handle_post(self, http):
        content = http.rfile.read(int(http.headers["Content-Length"]))
        body = json.loads(content)
        if http.path == "/api/show":
            return send_json(http, {"details": WEIGHTS})
        self.loaded_name = self.loaded_name or f"{body['model']}:latest"
        if http.path == "/api/generate":
            return send_json(http, {"done": True, "done_reason": "load"})
        self.usage = {"prompt_tokens": self._truncate_prompt(body), "completion_tokens": 10}
        socket_file = http.rfile
        http.rfile = io.BytesIO(content)
        try:
            return super()._handle_post(http)
        finally:
            http.rfile = socket_file

    def _truncate_prompt(self, body):
        """Return the tokens that are left after dropping old messages and then, if need be, half of the context."""
        system = [message for message in body["messages"] if message["role"] == "system"]
        conversation = [message for message in body["messages"] if message["role"] != "system"]
        for start in range(len(conversation)):
            token_count = count_tokens([system, body.get("tools"), conversation[start:]])
            if token_count <= self.context_length:
                if start:
                    self.truncated_requests.append(body)
                return token_count
        self.truncated_requests.append(body)
        return self.context_length // 2 + 2
