"""The labelled sets that memory is fitted and scored on. The public ones are read from HARKEN_DATASETS."""

import json
import os
import re
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

LABELLED_DIRECTORY = Path(__file__).with_name("labelled")


@dataclass
class Collection:
    """The lines of one scope for `harken memory import`. A question or request is (text, gold sources)."""

    name: str
    lines: list
    questions: list
    requests: list = field(default_factory=list)  # A request has no gold source if nothing should be recalled.
    categories: list = field(default_factory=list)

    @property
    def scope(self):
        """The memory scope into which the collection is imported."""
        return f"project:{self.name}"


def _get_datasets_directory():
    directory = os.environ.get("HARKEN_DATASETS")
    if not directory:
        sys.exit("Set HARKEN_DATASETS to the directory of the public data sets.")
    return Path(directory)


def _read_json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def load_locomo():
    """Return one collection for each conversation of LoCoMo (Maharana and others, CC BY-NC 4.0)."""
    collections = []
    for path in sorted((_get_datasets_directory() / "locomo").glob("*.turns.jsonl")):
        rows = _read_json_lines(path.with_name(path.name.replace("turns", "questions")))
        questions = [(question["question"], set(question["gold"])) for question in rows]
        categories = [question["category"] for question in rows]
        collections.append(
            Collection(f"locomo-{path.name.split('.')[0]}", _read_json_lines(path), questions, [], categories)
        )
    return collections


def load_cmrc(*, threads=True):
    """Return CMRC 2018 (Cui and others, CC BY-SA 4.0) as a list of one collection, with a line for each sentence.

    If `threads` is true, the sentences of a passage are the turns of one thread.
    """
    lines = []
    questions = []
    for article in json.loads((_get_datasets_directory() / "cmrc/dev150.json").read_text("utf-8"))["data"]:
        for passage in article["paragraphs"]:
            sentences = {
                f"{passage['id']}:{match.start()}": match
                for match in re.finditer(r"[^。！？]+[。！？]*", passage["context"])
                if match[0].strip()
            }
            thread = {"thread": passage["id"], "speaker": "text"} if threads else {}
            lines += [{"source": source, "text": match[0], **thread} for source, match in sentences.items()]
            for entry in passage["qas"]:
                start = entry["answers"][0]["answer_start"]
                if gold := {source for source, match in sentences.items() if match.start() <= start < match.end()}:
                    questions.append((entry["question"], gold))
    return [Collection("cmrc" if threads else "cmrc-sentences", lines, questions)]


def load_owners(*, facts_as_turns=False):
    """Return a model-labelled collection for each fictional owner. `facts_as_turns` stores the facts as turns."""
    collections = []
    for path in sorted(LABELLED_DIRECTORY.glob("owner-*.toml")):
        data = tomllib.loads(path.read_text("utf-8"))
        name = f"{path.stem}-turns" if facts_as_turns else path.stem
        owner = Collection(name, [], [], [(text, set()) for text in data["unrelated"]])
        for number, (text, question, request) in enumerate(data["facts"]):
            source = f"fact {number}"
            turn_fields = {"thread": source, "speaker": "owner"} if facts_as_turns else {}
            owner.lines.append({"source": source, "text": text, "time": "2026-01-05T12:00:00", **turn_fields})
            owner.questions.append((question, {source}))
            if request:
                owner.requests.append((request, {source}))
        for number, thread in enumerate(data["threads"]):
            for turn, text in enumerate(thread["turns"]):
                turn_fields = {
                    "thread": str(number),
                    "speaker": ("owner", "assistant")[turn % 2],
                    "time": thread["time"],
                }
                owner.lines.append({"source": f"{number}:{turn}", "text": text, **turn_fields})
            owner.questions += [(text, {f"{number}:{turn}" for turn in gold}) for text, *gold in thread["questions"]]
        collections.append(owner)
    return collections


def compute_recall(k, ranked, gold):
    """Return the fraction of the set `gold` that is among the first `k` items of `ranked`."""
    return len(gold.intersection(ranked[:k])) / len(gold)
