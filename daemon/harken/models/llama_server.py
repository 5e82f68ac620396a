"""The child process that serves a GGUF model on loopback, protected by a random API key.

It reads one line of JSON configuration from stdin, prints one line of JSON status, and exits when stdin closes.
"""

import json
import os
import sys
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harken.common.errors import describe_error
from harken.models import weights

MAX_ANSWER_TOKENS = 1024
TEMPERATURE = 0.2

_WEEKDAY_STEMS = ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")
# Without these the model may go on to invent examples like those in its instructions, or a timestamped next message.
_STOP_SEQUENCES = ["\n\nOwner:", "\nResult:", *(f"\n\n[{day}day 20" for day in _WEEKDAY_STEMS)]


def _start_server(model_name: str, window: int, api_key: str, cache_directory: str) -> tuple[Any, str]:
    """Start llama.cpp, and return the server and an identity string for the weights, template and runtime."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Read at import. Spin-waiting is very slow on a busy CPU.
    import xllamacpp

    weights_path = weights.fetch_weights(model_name)
    options = xllamacpp.CommonParams()
    options.model.path = str(weights_path)
    options.hostnames = ["127.0.0.1"]
    options.port = 0
    options.api_keys = [api_key]
    options.ui = options.endpoint_slots = options.warmup = False
    options.n_ctx = window
    options.n_parallel = 1
    options.n_predict = MAX_ANSWER_TOKENS
    options.slot_save_path = cache_directory
    options.cache_ram_mib = 512
    options.sampling.temp = TEMPERATURE
    options.antiprompt = _STOP_SEQUENCES
    options.model_alias = {model_name}
    if sys.platform == "linux":  # It runs on the CPU there, which is a quarter faster without flash attention.
        options.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    options.enable_reasoning = 0
    options.verbosity = 2  # Warnings and errors. A higher level would log prompts.
    options.default_template_kwargs = {"enable_thinking": "false"}
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = _compute_thread_count()
    with weights_path.open("rb") as weights_file:
        # The architecture is at the start of the header. SmolLM3's own chat template drops tool calls.
        if b"smollm3" in weights_file.read(128):
            options.chat_template = Path(__file__).with_name("smollm3.jinja").read_text("utf-8")
    file_stat = weights_path.stat()
    runtime = (window, version("xllamacpp"), options.chat_template, options.flash_attn_type)
    return xllamacpp.Server(options), repr((weights_path, file_stat.st_size, file_stat.st_mtime_ns, *runtime))


def _compute_thread_count() -> int:
    """Return the number of inference threads. Above four, half of the logical cores are usually SMT or slow ones."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(min(cores, 4), cores // 2)


def main() -> None:
    """Serve the model that stdin configures, report its URL and identity or an error, and exit when stdin closes."""
    config = json.loads(sys.stdin.readline())
    status_file = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def run_server() -> None:
        try:
            server, identity = _start_server(config["name"], config["window"], config["key"], config["cache"])
            print(json.dumps({"url": server.listening_address, "identity": identity}), file=status_file, flush=True)
        except Exception as error:
            print(json.dumps({"error": describe_error(error)}), file=status_file, flush=True)
        threading.Event().wait()  # Keep `server` referenced, because it stops when it is garbage-collected.

    threading.Thread(target=run_server, daemon=True).start()
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
