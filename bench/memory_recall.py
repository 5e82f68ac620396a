"""Recall of the shipped weights, through `harken memory import` and `search`.

    HARKEN_DATASETS=DIRECTORY python -m bench.memory_recall

These weights were fitted on the same sets. `bench.memory_fit` gives the figures for unseen ones.
"""

import json
import tempfile

import numpy as np

from bench import memory_sets as sets
from tests.support.daemon import Harken


def measure_recall(harken, collections):
    """Import and search `collections` through the CLI, and return the formatted mean recall at 5 and 10."""
    recalls = []
    for collection in collections:
        harken.run_cli(
            "memory", "import", "-", "--scope", collection.scope, stdin="\n".join(map(json.dumps, collection.lines))
        )
        queries = "".join(" ".join(text.split()) + "\n" for text, _ in collection.questions)
        answers = harken.run_cli(
            "memory", "search", "-", "--scope", collection.scope, stdin=queries
        ).stdout.splitlines()
        for answer, (_, gold) in zip(answers, collection.questions, strict=True):
            sources = [memory["source"] for memory in json.loads(answer)]
            recalls.append([sets.compute_recall(k, sources, gold) for k in (5, 10)])
    return "{:.1f} / {:.1f}".format(*100 * np.mean(recalls, axis=0)) + f"  (n = {len(recalls)})"


def main():
    datasets = {
        "LoCoMo": sets.load_locomo(),
        "CMRC, passages as threads": sets.load_cmrc(),
        "CMRC, lone sentences": sets.load_cmrc(threads=False),
        "model-labelled owners": sets.load_owners(),
    }
    for use_embedding in (True, False):
        print("Recall at 5 / 10,", "default settings" if use_embedding else "no embedding model")
        with tempfile.TemporaryDirectory() as directory:
            harken = Harken(directory)
            if use_embedding:
                harken.use_embedder()
            try:
                harken.start()
                for name, collections in datasets.items():
                    print(f"  {name:28}{measure_recall(harken, collections)}", flush=True)
            finally:
                harken.stop()


if __name__ == "__main__":
    main()
