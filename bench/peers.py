"""Harken beside nanobot and Hermes: one run, one scripted model, and a network of only loopback.

    python -m bench.peers DIRECTORY --install    puts the peers in DIRECTORY; this needs the network
    python -m bench.peers DIRECTORY              takes about 20 minutes; --quick leaves out the time at rest

Harken's embedding model must be in the Hugging Face cache already.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from bench.assistants import Harken, Hermes, Nanobot
from bench.at_rest import read_cpu_usage
from bench.figures import format_distribution
from tests.support.model import ScriptedModel, call

# Each with the newest Python that it supports.
PEERS = {"nanobot": ("nanobot-ai==0.5.0", sys.executable), "hermes": ("hermes-agent==0.19.0", "3.13")}
ROUND_COUNT = 4  # Each round has new homes.
START_COUNT = 2
STEP_COUNT = 15
MESSAGE_NUMBERS = itertools.count()
# Harken's worker exits after five idle minutes, and its skills are rescanned as often.
IDLE_DELAY_SECONDS = 320
IDLE_SAMPLE_SECONDS = 300
TARGETS = {
    "memory at rest, MiB": "≤ 0.4",
    "idle CPU a minute, s": "≤ 0.2",
    "idle wake-ups a minute": "≤ 0.1",
    "start to ready, s": "≤ 0.5",
    "`status`, CPU s": "≤ 0.2",
    "first message to model request, s": "2 s",
    "warm message to model request, ms": "≤ 0.5",
    "one file-read step, ms": "≤ 0.5",
    'request for "hi", tokens': "2,000 tokens",
    "the same with 1,000 skills": "2,000 tokens",
}


def install_peers(directory):
    """Install each of PEERS in its own virtual environment below `directory`."""
    uv = Path(sys.executable).with_name("uv")
    for name, (package, python) in PEERS.items():
        subprocess.run([uv, "venv", "--clear", "--no-project", "--python", python, directory / name], check=True)
        subprocess.run([uv, "pip", "install", "--python", directory / name, "--compile-bytecode", package], check=True)
    download_script = "import tiktoken; tiktoken.get_encoding('cl100k_base')"  # nanobot counts tokens with this table
    subprocess.run(
        [directory / "nanobot/bin/python", "-c", download_script],
        env={**os.environ, "TIKTOKEN_CACHE_DIR": directory / "tiktoken"},
        check=True,
    )


def estimate_tokens(request):
    """Return the size of `request` in tokens, at four characters of JSON a token."""
    return len(json.dumps(request.json, separators=(",", ":"), ensure_ascii=False)) / 4


def measure_start(assistant, samples):
    """Restart `assistant`, and add its start time and first-message latency and size to `samples`."""
    assistant.stop()
    samples["start to ready, s"].append(assistant.start())
    time.sleep(3)
    delay, requests = assistant.run_turn("hi")
    samples["first message to model request, s"].append(delay)
    if not samples['request for "hi", tokens']:
        samples['request for "hi", tokens'].append(estimate_tokens(requests[0]))
    time.sleep(2)


def measure_warm_message(assistant, samples):
    """Add the latency from one more message to its model request to `samples`."""
    samples["warm message to model request, ms"].append(1000 * assistant.run_turn(f"ping {next(MESSAGE_NUMBERS)}")[0])
    time.sleep(0.5)


def measure_steps(assistant, samples):
    """Run a turn of STEP_COUNT file reads, and add the latency of each step to `samples`."""
    files = [assistant.files_directory / f"{number}.txt" for number in range(STEP_COUNT)]
    response_times = []
    for file in files:
        file.write_text(f"The text of {file.name}\n")

    def script(request):
        if not request.tools:
            return "A title"
        response_times.append(time.time())
        if len(response_times) > STEP_COUNT:
            return "Hello."
        return call("read_file", path=str(files[len(response_times) - 1]))

    assistant.model.script = script
    _, requests = assistant.run_turn("Read them all")
    assert f"The text of {STEP_COUNT - 1}.txt" in requests[-1].raw
    samples["one file-read step, ms"] += [
        1000 * (request.time - sent_at) for sent_at, request in zip(response_times, requests[1:], strict=False)
    ]
    assistant.model.script = lambda request: "Hello."
    time.sleep(0.5)


def measure_status(assistant, samples):
    """Add the CPU time of the `status` command to `samples`."""
    samples["`status`, CPU s"].append(assistant.time_command("status"))


def measure_interleaved(assistants, results):
    """Take each sample from all `assistants` in turn, so that varying machine load affects them equally."""
    for assistant in assistants:
        assistant.start()  # The first start creates files, so it is not measured.
    measurements = [measure_start] * START_COUNT + [measure_warm_message] * STEP_COUNT
    measurements += [measure_steps] + [measure_status] * START_COUNT
    for measure in measurements:
        for assistant in assistants:
            measure(assistant, results[assistant.name])
    for assistant in assistants:
        assistant.stop()


def measure_with_skills(assistant, samples):
    """Install 1,000 skills, and record the size of the request for "hi" in `samples`."""
    for number in range(1000):
        directory = assistant.skills_directory / f"records-{number}"
        directory.mkdir(parents=True)
        description = f"Files household records of kind {number}. Use it when asked to sort or sum up such records."
        (directory / "SKILL.md").write_text(
            f"---\nname: {directory.name}\ndescription: {description}\n---\n" + "A step.\n" * 40
        )
    assistant.start()
    time.sleep(3)
    samples["the same with 1,000 skills"] = [estimate_tokens(assistant.run_turn("hi")[1][0])]


def measure_idle(assistants, results):
    """Record the CPU time, wake-ups and memory of `assistants` while they are idle after one turn."""
    for assistant in assistants:
        assistant.start()
        assistant.run_turn("hi")
    time.sleep(IDLE_DELAY_SECONDS)

    def sum_cpu_usage(assistant):
        return [sum(values) for values in zip(*map(read_cpu_usage, assistant.list_processes()), strict=True)]

    initial_usages = [sum_cpu_usage(assistant) for assistant in assistants]
    time.sleep(IDLE_SAMPLE_SECONDS)
    for assistant, (initial_seconds, initial_switch_count) in zip(assistants, initial_usages, strict=True):
        cpu_seconds, switch_count = sum_cpu_usage(assistant)
        memory_bytes = sum(process.memory_info().rss for process in assistant.list_processes())
        samples = results[assistant.name]
        samples["idle CPU a minute, s"] = [(cpu_seconds - initial_seconds) * 60 / IDLE_SAMPLE_SECONDS]
        samples["idle wake-ups a minute"] = [(switch_count - initial_switch_count) * 60 / IDLE_SAMPLE_SECONDS]
        samples["memory at rest, MiB"] = [memory_bytes / 2**20]


def print_report(results):
    """Print `results` as a Markdown table, with Harken's ratio to the best peer."""
    print(f"| | {' | '.join(results)} | ratio to the best | target |\n" + "|---" * (len(results) + 3) + "|")
    for metric, target in TARGETS.items():
        if results["harken"][metric]:
            harken_median, *peer_medians = (statistics.median(samples[metric]) for samples in results.values())
            cells = [format_distribution(samples[metric]) for samples in results.values()]
            print(f"| {metric} | {' | '.join(cells)} | {harken_median / min(peer_medians):.2f} | {target} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=lambda text: Path(text).absolute())
    parser.add_argument("--install", action="store_true")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.install:
        install_peers(arguments.directory)
        return
    if not arguments.inside:
        os.execvp(
            "unshare",
            ["unshare", "--map-root-user", "--net", sys.executable, "-m", "bench.peers", *sys.argv[1:], "--inside"],
        )
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "--inside requires an empty network namespace"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    results = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        model = ScriptedModel()

        def create_assistants():
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            assistants = [
                assistant_class(directory, arguments.directory, model) for assistant_class in (Harken, Nanobot, Hermes)
            ]
            for assistant in assistants:
                stack.callback(assistant.stop)
            return assistants

        for _ in range(ROUND_COUNT):
            measure_interleaved(create_assistants(), results)
        for assistant in create_assistants():
            measure_with_skills(assistant, results[assistant.name])
            assistant.stop()
        if not arguments.quick:
            print("Resting.", file=sys.stderr, flush=True)
            measure_idle(create_assistants(), results)
    print_report(results)


if __name__ == "__main__":
    main()
