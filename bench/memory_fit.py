"""Fit memory's weights, and report what they reach on conversations and owners that they were not fitted on.

    HARKEN_DATASETS=DIRECTORY python -m bench.memory_fit [--write]

Each fold leaves out one LoCoMo conversation and one owner; the last leaves out CMRC. Takes about two minutes.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench import memory_sets as sets
from harken_memory import Memories, ranking, relevance_filter
from harken_memory.embedding import DEFAULT_MODEL
from harken_memory.exchange import deserialize_memory
from harken_memory.ranking_features import compute_features, compute_feedback_features

FOLDS = "12345"
RANKING_PENALTY = 2.0
SELECTION_PENALTY = 0.3
NEEDED_WEIGHT = 2.5  # Omitting a needed fact costs more than recalling an extra one.
IRRELEVANT_WEIGHT = 0.15  # The weight of an unneeded memory when the request needed another one.


def get_fold(collection):
    """Return the fold in which `collection` is held out: the digit in its name, or else the last fold."""
    return next((fold for fold in FOLDS if fold in collection.name), FOLDS[-1])


def fit_softmax(examples):
    """Fit a listwise softmax by Newton's method, and return the weights by feature name.

    Each of `examples` is the candidates' features and each candidate's fraction of the gold sources.
    """
    names = list(examples[0][0])
    x = np.concatenate([ranking.build_feature_matrix(features, names) for features, _ in examples])
    y = np.concatenate([gold for _, gold in examples]).astype(np.float32)
    sizes = [len(gold) for _, gold in examples]
    starts = np.cumsum([0, *sizes[:-1]])
    mass = np.add.reduceat(y, starts)
    w = np.zeros(len(names), np.float32)
    for _ in range(40):
        scores = x @ w
        p = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
        p /= np.repeat(np.add.reduceat(p, starts), sizes)
        expected = p * np.repeat(mass, sizes)
        is_significant = p > 2e-4
        means = np.add.reduceat(
            x[is_significant] * p[is_significant, None], np.cumsum([0, *np.add.reduceat(is_significant, starts)[:-1]])
        )
        curvature = (
            (x[is_significant].T * expected[is_significant]) @ x[is_significant]
            - (means.T * mass) @ means
            + RANKING_PENALTY * np.eye(len(w))
        )
        step = np.linalg.solve(curvature, x.T @ (expected - y) + RANKING_PENALTY * w)
        w -= step * min(1, 0.5 / np.abs(step).max())
        if np.abs(step).max() < 0.01:
            break
    return dict(zip(names, w.astype(float).round(3).tolist(), strict=True))


def fit_ranking(examples):
    """Return the weights of both ranking passes, fitted on (candidates, features, gold) `examples`."""
    examples = [(candidates, features, gold) for candidates, features, gold in examples if gold.any()]
    first_pass_weights = fit_softmax([(features, gold) for _, features, gold in examples])
    feedback_examples = []
    for candidates, features, gold in examples:
        scores = ranking.apply_weights(features, first_pass_weights)
        feedback_features = compute_feedback_features(candidates.pool, candidates.query, scores)
        feedback_examples.append((features | feedback_features, gold))
    return [first_pass_weights, fit_softmax(feedback_examples)]


def fit_selection(examples):
    """Fit a logistic regression on whether a request needs a memory, and return the weights by feature name."""
    rows = []
    labels = []
    sample_weights = []
    for candidates, gold in examples:
        features = relevance_filter.compute_relevance_features(candidates)
        is_eligible = relevance_filter.compute_eligibility(candidates, time.time())
        if "meaning" not in features:
            is_eligible &= features["any word"]
        rows.append(ranking.build_feature_matrix(features, features)[is_eligible])
        labels.append(gold[is_eligible] > 0)
        sample_weights.append(np.where(labels[-1], NEEDED_WEIGHT, IRRELEVANT_WEIGHT if gold.any() else 1))
    x = np.concatenate(rows)
    y = np.concatenate(labels)
    sample_weights = np.concatenate(sample_weights)
    w = np.zeros(len(features))
    penalty = SELECTION_PENALTY * np.array([1e-3 if name == "base" else 1 for name in features])
    for _ in range(30):
        p = 1 / (1 + np.exp(-x @ w))
        curvature = (x.T * sample_weights * p * (1 - p)) @ x + np.diag(penalty)
        w -= np.linalg.solve(curvature, x.T @ (sample_weights * (p - y)) + penalty * w)
    return dict(zip(features, w.round(3).tolist(), strict=True))


async def prepare_examples(memories, collection, sources, channels):
    """Return the ranking examples and the selection examples of `collection` for the search `channels`."""

    async def label_candidates(queries):
        examples = []
        for text, gold in queries:
            candidates = await memories.find_candidates(text, [collection.scope], wait=True)
            if candidates and candidates.channels == channels:
                is_gold = np.array([sources[memory_id] in gold for memory_id in candidates.pool.ids.tolist()])
                examples.append((candidates, is_gold / max(len(gold), 1)))
        return examples

    # CMRC is subsampled, so that it does not outweigh conversations.
    questions = await label_candidates(collection.questions[:: 3 if "cmrc" in collection.name else 1])
    ranking_examples = [
        (candidates, compute_features(candidates.pool, candidates.query, candidates.query_vector), gold)
        for candidates, gold in questions
    ]
    return ranking_examples, await label_candidates(collection.requests)


async def score_collection(memories, collection, ranking_examples, results):
    """Score `collection` through the library's `search` and `recall`, and append the scores to `results` by metric."""
    name = collection.name.replace(f"-{get_fold(collection)}", "")
    for index, (text, gold) in enumerate(collection.questions):
        sources = [memory.source for memory in await memories.search(text, [collection.scope], wait=True)]
        recalls = [sets.compute_recall(k, sources, gold) for k in (5, 10)]
        results[f"{name}: recall at 5, 10"].append(recalls)
        if collection.categories[index : index + 1] == [1]:
            results[f"{name}, questions that need several turns"].append(recalls)
    for _, features, gold in ranking_examples:
        if "meaning" in features:
            order = np.argsort(-features["keywords"] - features["meaning"])
            results[f"{name}, plain fusion"].append([gold[order[:k]].sum() for k in (5, 10)])
    for text, gold in collection.requests:
        sources = {memory.source for memory in await memories.recall(text, [collection.scope])}
        if gold:
            results[f"{name}: needed fact recalled"].append([gold <= sources])
        else:
            results[f"{name}: nothing recalled"].append([not sources])


async def main(directory):
    collections = [*sets.load_locomo(), *sets.load_owners(), *sets.load_owners(facts_as_turns=True)]
    collections += [*sets.load_cmrc(), *sets.load_cmrc(threads=False)]
    weights = ranking.load_weights()
    async with Memories.open(directory / "memory.db") as memories:
        for collection in collections:
            await memories.add_all(deserialize_memory(line, collection.scope, None) for line in collection.lines)
        sources = {
            memory.id: memory.source for memory in await memories.list_after(0, await memories.list_scopes(), limit=-1)
        }
        for channels, model in (("keywords", None), ("both", DEFAULT_MODEL)):
            await memories.set_model(model)
            await memories.indexer.wait_until_indexed()
            prepared = [
                (collection, *await prepare_examples(memories, collection, sources, channels))
                for collection in collections
            ]
            results = defaultdict(list)
            for fold in [*FOLDS, None]:
                training_sets = [entry for entry in prepared if get_fold(entry[0]) != fold]
                weights["ranking"][channels] = fit_ranking(
                    [example for _, ranking_examples, _ in training_sets for example in ranking_examples]
                )
                weights["selection"][channels] = fit_selection(
                    [example for *_, requests in training_sets for example in requests]
                )
                for collection, ranking_examples, _ in prepared:
                    if get_fold(collection) == fold and not (model and "cmrc" in collection.name):
                        await score_collection(memories, collection, ranking_examples, results)
            print(f"Out of fold, with {model or 'no embedding model'}")
            for name, rows in sorted(results.items()):
                print(f"  {name:48} {' / '.join(f'{100 * mean:.1f}' for mean in np.mean(rows, 0))}  (n = {len(rows)})")
    if "--write" in sys.argv:
        ranking.WEIGHTS_PATH.write_text(json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        asyncio.run(main(Path(temporary_directory)))
