"""Decide which candidates to add to a prompt automatically. Unlike ranking, it often selects none."""

import numpy as np

from harken_memory.candidates import BoolArray
from harken_memory.query import ASSISTANT
from harken_memory.ranking import Candidates, apply_weights, load_weights
from harken_memory.ranking_features import Features, count_query_terms
from harken_memory.stemming import Trait, extract_terms
from harken_memory.vector_index import FloatArray

MAX_SCORE_MARGIN = 3.0  # The largest allowed gap to the top score.

# Terms that unrelated texts often share. A small corpus is too sparse for IDF to discount them.
_COMMON_TERMS = frozenset(
    extract_terms(
        """time day week month year hour minute second today tomorrow morning evening night next last new old good best
        get go make take give keep put use need want like know think say tell ask find look see come help try start
        write read explain show mean call set pick one two three first many much more most long short little thing
        something anything way people not no never now only other each every back down right left well still owner"""
    )
)


def compute_relevance_features(candidates: Candidates) -> Features:
    """Return the features of each candidate that do not depend on the other candidates in the pool."""
    pool = candidates.pool
    query = candidates.query
    presence = (count_query_terms(pool, query) > 0).astype(np.float32)
    is_informative = np.array([term not in _COMMON_TERMS and term not in query.particle_terms for term in query.terms])
    presence *= is_informative
    if query.is_unspaced:  # One shared character is a coincidence, unless the query has few.
        presence *= presence.sum(axis=1, keepdims=True) >= min(2, is_informative.sum() / 2)
    idf = pool.idf * (0.2 + 0.8 * is_informative)
    ones = np.ones(len(pool.ids))
    features: Features = {
        "base": ones,
        "fact": pool.is_fact,
        "of self": ones * ("of self" in query.kinds),
        "any word": presence.any(axis=1),
        "share of the request": presence @ idf / idf.sum(),
        "share of the memory": presence.sum(axis=1) / np.maximum(pool.term_lengths, 3),
        "second word": presence.sum(axis=1) >= (3 if query.is_unspaced else 2),
        "particular word": presence[:, [term in query.entity_terms for term in query.terms]].any(axis=1),
    }
    if candidates.query_vector is not None and pool.vectors is not None:
        baseline = candidates.baseline_similarity
        features["meaning"] = (pool.vectors @ candidates.query_vector - baseline) / (1 - baseline) * 5
    return features


def compute_eligibility(candidates: Candidates, now: float) -> BoolArray:
    """Return a mask of the candidates that may be recalled at the Unix time `now`.

    It excludes untrusted memories, the assistant's turns, questions, commands and one-term turns. It excludes expired
    memories too, except facts for a query about the past.
    """
    pool = candidates.pool
    is_statement = (
        (pool.traits & int(Trait.ONLY_QUESTION | Trait.IMPERATIVE) == 0)
        & (pool.speakers != ASSISTANT)
        & (pool.term_lengths > 1)
    )
    is_valid = (pool.end_times > now) | (pool.is_fact & ("history" in candidates.query.kinds))
    return np.asarray(~pool.is_untrusted & is_valid & (pool.is_fact | is_statement))


def score_relevance(candidates: Candidates, now: float) -> FloatArray:
    """Return a score for each candidate, which is positive only if it should be recalled at the Unix time `now`."""
    pool = candidates.pool
    weights = load_weights()["selection"]
    features = compute_relevance_features(candidates)
    scores = apply_weights(features, weights["keywords"])
    scores = np.where(features["any word"], scores, -1)
    if "meaning" in features:  # A memory that has no vector yet keeps its keyword score.
        scores = np.where(pool.is_embedded, apply_weights(features, weights["both"]), scores)
    for old_row in np.flatnonzero(pool.successor_ids):  # A match on a superseded fact also recalls its successor.
        is_successor = pool.ids == pool.successor_ids[old_row]
        scores[is_successor] = np.maximum(scores[is_successor], scores[old_row])
    if "history" in candidates.query.kinds:
        for old_row in np.flatnonzero(pool.successor_ids):
            scores[old_row] = scores[pool.ids == pool.successor_ids[old_row]].max(initial=scores[old_row])
    scores = np.where(compute_eligibility(candidates, now), scores, -1)
    return np.asarray(np.where(scores >= scores.max() - MAX_SCORE_MARGIN, scores, -1), np.float32)


def estimate_tokens(text: str) -> int:
    """Return a high estimate of the tokens that `text` takes in a prompt, including its date prefix."""
    return 8 + len(text.encode()) // 3
