"""Score candidates with a linear model over their features. `bench/memory_fit.py` fits the weights."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypedDict, cast

import numpy as np

from harken_memory.candidates import CandidatePool
from harken_memory.query import ParsedQuery
from harken_memory.ranking_features import Features, compute_features, compute_feedback_features
from harken_memory.vector_index import FloatArray

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
MIN_RELATIVE_SIMILARITY = 0.1
EXPIRED_PENALTY = 1.0  # Subtracted from the score of an expired memory.


@dataclass(frozen=True)
class Candidates:
    """A query with its candidate pool, ready for scoring."""

    query: ParsedQuery
    pool: CandidatePool
    query_vector: FloatArray | None  # None if the search uses keywords only.
    baseline_similarity: float = 0.0  # The similarity of unrelated texts.

    @property
    def channels(self) -> str:
        """The key of the applicable weights: "keywords", or "both" if there is a query vector."""
        return "keywords" if self.query_vector is None else "both"


class FittedWeights(TypedDict):
    """The content of weights.json: for each value of `Candidates.channels`, the weight of each feature."""

    ranking: dict[str, list[dict[str, float]]]  # One set for the first pass, and one for the second.
    selection: dict[str, dict[str, float]]


@cache
def load_weights() -> FittedWeights:
    """Return the content of weights.json, which is read once."""
    return cast(FittedWeights, json.loads(WEIGHTS_PATH.read_bytes()))


def build_feature_matrix(features: Features, names: Iterable[str]) -> FloatArray:
    """Return a matrix with a row for each candidate and a column for each of the features `names`."""
    return np.array([features[name] for name in names], np.float32).T


def apply_weights(features: Features, weights: dict[str, float]) -> FloatArray:
    """Return the weighted sum of `features` for each candidate. Features without a weight are ignored."""
    return np.asarray(build_feature_matrix(features, weights) @ np.array([*weights.values()], np.float32))


def score_candidates(candidates: Candidates, now: float) -> FloatArray:
    """Return the score of each candidate at the Unix time `now`, or -inf for one that is unrelated to the query."""
    first_pass_weights, second_pass_weights = load_weights()["ranking"][candidates.channels]
    pool = candidates.pool
    query = candidates.query
    features = compute_features(pool, query, candidates.query_vector)
    feedback_features = compute_feedback_features(pool, query, apply_weights(features, first_pass_weights))
    scores = apply_weights(features | feedback_features, second_pass_weights)
    if candidates.query_vector is not None and pool.vectors is not None:  # Even the nearest vector can be unrelated.
        baseline = candidates.baseline_similarity
        is_similar = pool.vectors @ candidates.query_vector > baseline + MIN_RELATIVE_SIMILARITY * (1 - baseline)
        has_other_evidence = features["words in the window"] + features["in period"] + features["speaker"] > 0
        scores[~(is_similar | has_other_evidence)] = -np.inf
    return _adjust_for_expiry(pool, scores, now, is_history_query="history" in query.kinds)


def _adjust_for_expiry(pool: CandidatePool, scores: FloatArray, now: float, *, is_history_query: bool) -> FloatArray:
    """Return `scores` with each current fact above those it superseded, or below them if `is_history_query`."""
    is_expired = pool.end_times <= now
    adjusted = scores.copy()
    for old_row in np.flatnonzero(is_expired & (pool.successor_ids > 0)):
        for new_row in np.flatnonzero(pool.ids == pool.successor_ids[old_row]):
            adjusted[new_row] = max(adjusted[new_row], scores[old_row])
            if is_history_query and pool.is_fact[old_row]:
                adjusted[old_row] = max(scores[old_row], scores[new_row] - EXPIRED_PENALTY / 2) + EXPIRED_PENALTY
    return adjusted if is_history_query else np.asarray(adjusted - EXPIRED_PENALTY * is_expired, np.float32)
