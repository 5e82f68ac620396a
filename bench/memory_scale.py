"""Search time and recall in one scope that grows to 100,000 and then 1,000,000 memories.

    HARKEN_DATASETS=DIRECTORY python -m bench.memory_scale [SIZE ...]

The questions are those of two LoCoMo conversations. Distractors are threads made of shuffled sentences from the
other three, over the same months. To save an hour, a distractor's vector is the mean of its sentences' real ones.
The larger size takes about ten minutes and 4 GB of disk.
"""

import asyncio
import random
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench import memory_sets as sets
from harken_memory import Memories, Memory
from harken_memory.embedding import DEFAULT_MODEL
from harken_memory.exchange import deserialize_memory
from harken_memory.vector_index import quantize_vectors

SCOPE = "user"
TURNS_PER_THREAD = 20
BATCH_SIZE = 10_000


async def add_distractors(memories, numbers, sentences, vectors, time_range):
    """Store one turn for each of `numbers`, made of 1 to 3 `sentences`, with the mean of their `vectors`."""
    rng = random.Random(numbers.start)
    samples = [rng.sample(range(len(sentences)), rng.randint(1, 3)) for _ in numbers]
    stored_rows = await memories.add_all(
        Memory(
            text=" ".join(sentences[index] for index in indices),
            scope=SCOPE,
            source=f"distractor {number}",
            kind="turn",
            thread=f"other {number // TURNS_PER_THREAD}",
            speaker=("Ottilie", "Quentin")[number % 2],
            time=random.Random(number // TURNS_PER_THREAD).uniform(*time_range),
        )
        for number, indices in zip(numbers, samples, strict=True)
    )
    partition_id = await memories.db.fetch_value("SELECT id FROM shelves")
    codes = quantize_vectors(vectors)
    vector_rows = []
    for (memory_id, _), indices in zip(stored_rows, samples, strict=True):
        mean_code = quantize_vectors(vectors[indices].mean(axis=0)).tobytes()
        sentence_codes = codes[indices].tobytes() if len(indices) > 1 else b""
        vector_rows.append((memory_id, partition_id, mean_code, sentence_codes))
    async with memories.db.write() as tx:
        await tx.execute_many("INSERT INTO vectors VALUES (?, ?, ?, ?)", vector_rows)
        await tx.execute("DELETE FROM unembedded")


async def measure_search(path, questions, size):
    """Print the recall, latency and memory use for `questions` on the database `path` with `size` distractors."""
    async with Memories.open(path) as memories:
        started_at = time.perf_counter()
        await memories.search("warm up", [SCOPE], wait=True)
        load_seconds = time.perf_counter() - started_at
        recalls = []
        search_durations = []
        recall_durations = []
        for text, gold in questions:
            started_at = time.perf_counter()
            sources = [memory.source for memory in await memories.search(text, [SCOPE], wait=True)]
            search_durations.append(time.perf_counter() - started_at)
            await memories.recall(text, [SCOPE])
            recall_durations.append(time.perf_counter() - started_at - search_durations[-1])
            recalls.append([sets.compute_recall(k, sources, gold) for k in (5, 10)])
    print("{:>9,} distractors: recall at 5 / 10 {:.1f} / {:.1f}".format(size, *100 * np.mean(recalls, axis=0)))
    for name, durations in (("search", search_durations), ("automatic recall", recall_durations)):
        print("  {}: median {:.1f} ms, p95 {:.1f} ms".format(name, *1000 * np.quantile(durations, [0.5, 0.95])))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    file_mib = path.stat().st_size >> 20
    print(f"  first search {load_seconds:.1f} s, file {file_mib} MiB, peak {peak_mib} MiB", flush=True)


async def main(path, sizes):
    targets = sets.load_locomo()[:2]
    others = sets.load_locomo()[2:]
    turns = [
        deserialize_memory(line | {"source": f"{target.name} {line['source']}"}, SCOPE, None)
        for target in targets
        for line in target.lines
    ]
    questions = [
        (text, {f"{collection.name} {source}" for source in gold})
        for collection in targets
        for text, gold in collection.questions
    ]
    sentences = sorted(
        {
            sentence
            for collection in others
            for line in collection.lines
            for sentence in re.split(r"(?<=[.!?]) +", line["text"].strip())
        }
    )
    async with Memories.open(path, DEFAULT_MODEL) as memories:
        await memories.add_all(turns)
        await memories.indexer.wait_until_indexed()
        vectors = await memories.embedder.embed_passages(sentences)
    time_range = [min(turn.time for turn in turns), max(turn.time for turn in turns)]
    stored_count = 0
    for size in (0, *sizes):
        async with Memories.open(path, None) as memories:
            for start in range(stored_count, size, BATCH_SIZE):
                await add_distractors(
                    memories, range(start, min(start + BATCH_SIZE, size)), sentences, vectors, time_range
                )
        stored_count = size
        await measure_search(path, questions, size)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        asyncio.run(main(Path(temporary_directory) / "memory.db", [*map(int, sys.argv[1:])] or [100_000, 1_000_000]))
