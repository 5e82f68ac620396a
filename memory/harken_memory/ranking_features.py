"""The named feature columns that `ranking` combines. Their names are keys of weights.json."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harken_memory.candidates import CandidatePool
from harken_memory.query import ASSISTANT, ParsedQuery
from harken_memory.records import POSITIONS_PER_THREAD
from harken_memory.stemming import Trait
from harken_memory.vector_index import FloatArray, IntArray, normalize_codes

Features = dict[str, NDArray[Any]]  # Each column has a number or a boolean for each candidate.

DAY_SECONDS = 86400
_AVERAGE_TERM_COUNT = 16
# The name of each trait in the keys of weights.json.
_TRAIT_KEYS = {
    Trait.QUESTION: "asks",
    Trait.ONLY_QUESTION: "only_asks",
    Trait.FIRST_PERSON: "of_self",
    Trait.SELF_DISCLOSURE: "opens_with_self",
    Trait.SECOND_PERSON: "of_you",
    Trait.DATED: "dated",
    Trait.PAST: "past",
    Trait.PLANNED: "planned",
    Trait.DURATION: "lasting",
    Trait.NUMBER: "number",
    Trait.NAME: "name",
    Trait.QUOTE: "quote",
    Trait.ATTACHMENT: "attachment",
    Trait.REASON: "reason",
    Trait.PREFERENCE: "liking",
    Trait.IMPERATIVE: "orders",
}
# The traits that answers to each kind of question tend to have.
_EXPECTED_TRAITS = {
    "when": (Trait.DATED, Trait.PAST),
    "how long": (Trait.DURATION,),
    "how many": (Trait.NUMBER,),
    "name": (Trait.NAME, Trait.QUOTE),
    "why": (Trait.REASON,),
    "opinion": (Trait.SECOND_PERSON, Trait.DATED),
    "plan": (Trait.PLANNED,),
    "liking": (Trait.PREFERENCE,),
    "several": (Trait.PAST, Trait.ATTACHMENT),
}


class _ThreadLayout:
    """The thread of each candidate in a pool, and the rows of its neighboring turns."""

    def __init__(self, pool: CandidatePool) -> None:
        self.position = pool.positions % POSITIONS_PER_THREAD
        _, self._starts, self.thread_index = np.unique(
            pool.positions // POSITIONS_PER_THREAD, return_index=True, return_inverse=True
        )
        self.neighbor_rows = {}
        self.has_neighbor = {}
        for offset in (-2, -1, 1, 2):
            self.neighbor_rows[offset] = np.minimum(
                np.searchsorted(pool.positions, pool.positions + offset), len(pool.positions) - 1
            )
            self.has_neighbor[offset] = pool.positions[self.neighbor_rows[offset]] == pool.positions + offset
        self.is_isolated = ~(self.has_neighbor[-1] | self.has_neighbor[1])

    def get_neighbor_values(self, values: FloatArray, offset: int) -> FloatArray:
        """Return the value of the turn at `offset` from each candidate, or 0. An isolated one gets its own value."""
        return np.asarray(
            (values[self.neighbor_rows[offset]].T * self.has_neighbor[offset] + values.T * self.is_isolated).T
        )

    def compute_thread_max(self, values: FloatArray) -> FloatArray:
        """Return, for each candidate, the maximum of `values` in its thread."""
        return np.asarray(np.maximum.reduceat(values, self._starts)[self.thread_index])

    def compute_thread_sum(self, values: FloatArray) -> FloatArray:
        """Return, for each candidate, the sum of `values` in its thread."""
        return np.asarray(np.add.reduceat(values, self._starts)[self.thread_index])


def compute_features(pool: CandidatePool, query: ParsedQuery, query_vector: FloatArray | None) -> Features:
    """Return the first-pass features of `pool`. The semantic ones need `query_vector` and the pool's vectors."""
    threads = _ThreadLayout(pool)
    features = _compute_wording_features(pool, query, threads) | _compute_metadata_features(pool, query, threads)
    keyword_scores, keyword_features = _compute_keyword_features(pool, query, threads)
    features |= keyword_features
    features |= _compute_context_features("keywords", keyword_scores, features, threads)
    if query_vector is not None and pool.vectors is not None:
        text_scores, sentence_scores, semantic_features = _compute_semantic_features(
            pool, pool.vectors, query_vector, threads
        )
        features |= semantic_features
        features |= _compute_context_features("meaning", text_scores, features, threads)
        features |= _compute_context_features("sentence", sentence_scores, features, threads)
        features["keywords and meaning"] = keyword_scores * text_scores
    return features


def _scale_by_max(values: NDArray[np.floating]) -> FloatArray:
    return np.asarray(values / np.maximum(values.max(), 1e-6))


def _get_trait_mask(pool: CandidatePool, trait: Trait) -> FloatArray:
    return np.asarray(pool.traits & int(trait) > 0, np.float32)


def _compute_wording_features(pool: CandidatePool, query: ParsedQuery, threads: _ThreadLayout) -> Features:
    # Wording separates informative turns from small talk. A fact is always informative.
    is_turn = ~pool.is_fact
    masks = {trait: _get_trait_mask(pool, trait) for trait in Trait}
    features: Features = {f"wording {_TRAIT_KEYS[trait]}": masks[trait] * is_turn for trait in Trait}
    for kind, traits in _EXPECTED_TRAITS.items():
        features |= {f"{kind} and {_TRAIT_KEYS[trait]}": masks[trait] * (kind in query.kinds) for trait in traits}
    return features | {
        "length": np.log1p(np.minimum(pool.term_lengths, 60)) / 3 * is_turn,
        "is an answer": threads.get_neighbor_values(masks[Trait.QUESTION], -1) * ~threads.is_isolated,
        "is asked about": threads.get_neighbor_values(masks[Trait.QUESTION], 1) * ~threads.is_isolated,
        "is responded to": threads.get_neighbor_values(masks[Trait.SECOND_PERSON], 1) * ~threads.is_isolated,
        "opens a thread": (threads.position < 2) & ~threads.is_isolated,
        "depth in thread": np.log1p(np.minimum(threads.position, 40)) / 3,
        "alone": threads.is_isolated,
        "fact": pool.is_fact,
    }


def _compute_metadata_features(pool: CandidatePool, query: ParsedQuery, threads: _ThreadLayout) -> Features:
    """Return the features that compare the speaker and the time of each candidate with those in `query`."""
    is_first_speaker, is_any_speaker = np.zeros((2, len(pool.ids)), bool)
    for speaker in query.speakers[::-1]:
        is_first_speaker = pool.speakers == speaker
        is_any_speaker |= is_first_speaker
    in_range, after_range, before_range = np.zeros((3, len(pool.ids)))
    for start, end in query.date_ranges:
        weight = 1 if end - start < 100 * DAY_SECONDS else 0.4
        in_range = np.maximum(in_range, weight * ((pool.times >= start) & (pool.times < end)))
        # People mention an event some days before or after it happens.
        after_range = np.maximum(
            after_range, weight * (pool.times >= end) * np.exp(-np.abs(pool.times - end) / (7 * DAY_SECONDS))
        )
        before_range = np.maximum(
            before_range, weight * (pool.times < start) * np.exp(-np.abs(start - pool.times) / (7 * DAY_SECONDS))
        )
    is_single_day = any(end - start < 2 * DAY_SECONDS for start, end in query.date_ranges)
    has_speaker_name = bool(query.speakers_by_term)
    return {
        "speaker": is_first_speaker * has_speaker_name,
        "other named speaker": is_any_speaker & ~is_first_speaker,
        "speaker by role": is_first_speaker * (not has_speaker_name),
        "no speaker to name": (pool.speakers == "") * has_speaker_name,
        "assistant": pool.speakers == ASSISTANT,
        "in period": in_range,
        "on the day": in_range * is_single_day,
        "after period": after_range,
        "after period and dated": after_range * _get_trait_mask(pool, Trait.DATED),
        "before period": before_range,
    }


def _find_term_hits(pool: CandidatePool, query: ParsedQuery) -> tuple[IntArray, IntArray, IntArray]:
    """Return, for each occurrence of a query term, its index in `pool.terms`, its candidate row and its term column."""
    query_terms = np.array(query.terms or [0], np.uint32)
    order = np.argsort(query_terms)
    columns = order[np.minimum(np.searchsorted(query_terms, pool.terms, sorter=order), len(query_terms) - 1)]
    hits = np.flatnonzero(query_terms[columns] == pool.terms)
    return hits, np.repeat(np.arange(len(pool.ids)), pool.term_lengths)[hits], columns[hits]


def count_query_terms(pool: CandidatePool, query: ParsedQuery) -> IntArray:
    """Return the term frequencies, with a row for each candidate and a column for each term of `query`."""
    (_, hit_rows, hit_columns) = _find_term_hits(pool, query)
    term_count = max(len(query.terms), 1)
    return np.bincount(hit_rows * term_count + hit_columns, minlength=len(pool.ids) * term_count).reshape(
        -1, term_count
    )


def _compute_keyword_features(
    pool: CandidatePool, query: ParsedQuery, threads: _ThreadLayout
) -> tuple[FloatArray, Features]:
    """Return the scaled BM25 score of each candidate, and the other keyword features."""
    counts = count_query_terms(pool, query)
    (hits, hit_rows, hit_columns) = _find_term_hits(pool, query)
    row_count, term_count = counts.shape
    # In a thread that the speaker takes part in, their name is only a form of address.
    for term, name in query.speakers_by_term.items():
        if term in query.terms:
            counts[threads.compute_thread_max(pool.speakers == name) > 0, query.terms.index(term)] = 0
    presence = (counts > 0).astype(np.float32)
    idf = pool.idf if query.terms else np.ones(1, np.float32)
    matched_idf = idf * presence.any(axis=0)
    idf_share = matched_idf / np.maximum(matched_idf.sum(), 1e-6)
    bm25 = (counts / (counts + 0.9 * (0.6 + 0.4 * pool.term_lengths / _AVERAGE_TERM_COUNT)[:, None])) @ idf
    neighbor_presence = {offset: threads.get_neighbor_values(presence, offset) for offset in threads.neighbor_rows}
    previous_presence = np.maximum(neighbor_presence[-1], neighbor_presence[-2])
    window = np.maximum.reduce([presence, *neighbor_presence.values()])
    # Terms that are adjacent in both the query and the candidate.
    is_adjacent = (np.diff(hits) == 1) & (np.diff(hit_rows) == 0) & (np.abs(np.diff(hit_columns)) == 1)
    pair_counts = np.bincount(hit_rows[1:][is_adjacent], minlength=row_count)
    # The first candidate in its thread that contains each term.
    cumulative_presence = presence.cumsum(axis=0)
    first_mentions = presence * (
        cumulative_presence - presence == -threads.compute_thread_max(presence - cumulative_presence)
    )
    return _scale_by_max(bm25), {
        "words held": presence @ idf_share,
        "words held of all": presence @ idf / idf.sum(),
        "words counted": presence.sum(axis=1) / np.maximum(presence.any(axis=0).sum(), 1),
        "rarest word": _scale_by_max((presence * matched_idf).max(axis=1)),
        "any word": presence.any(axis=1),
        "words with the turn before": np.maximum(presence, neighbor_presence[-1]) @ idf_share,
        "words with the turn after": np.maximum(presence, neighbor_presence[1]) @ idf_share,
        "words with two before": np.maximum(presence, previous_presence) @ idf_share,
        "words in the window": window @ idf_share,
        "words in the thread": threads.compute_thread_max(presence) @ idf_share,
        "words brought up": first_mentions @ idf_share,
        "word pairs": np.minimum(pair_counts, 4) / 2 / np.sqrt(max(term_count / 5, 1)),
        "keywords for several": _scale_by_max(bm25) * ("several" in query.kinds),
        "thread for several": threads.compute_thread_max(presence) @ idf_share * ("several" in query.kinds),
    }


def _compute_semantic_features(
    pool: CandidatePool, vectors: FloatArray, query_vector: FloatArray, threads: _ThreadLayout
) -> tuple[FloatArray, FloatArray, Features]:
    """Return the normalized similarity of each candidate and of its best sentence, and the other vector features."""
    similarity = vectors @ query_vector
    # Absolute similarity differs between models, so it is normalized within the pool.
    lower_quartile = np.quantile(similarity[pool.is_embedded], 0.25)
    max_similarity = similarity[pool.is_embedded].max()
    span = max(max_similarity - lower_quartile, 1e-3)
    similarity = np.where(pool.is_embedded, similarity, lower_quartile + span / 2)
    text_scores = np.maximum((similarity - lower_quartile) / span, -0.5)
    sentence_scores = text_scores.copy()
    sentence_counts = [len(codes or b"") // len(query_vector) for codes in pool.sentence_codes]
    codes = np.frombuffer(b"".join(filter(None, pool.sentence_codes)), np.int8).reshape(-1, len(query_vector))
    sentence_scores[np.flatnonzero(sentence_counts)] = -0.5
    np.maximum.at(
        sentence_scores,
        np.repeat(np.arange(len(sentence_counts)), sentence_counts),
        (normalize_codes(codes) @ query_vector - lower_quartile) / span,
    )
    centroid = vectors.mean(axis=0)
    centrality = vectors @ centroid

    def score_with_neighbors(*offsets: int) -> FloatArray:
        joined = vectors + sum(
            vectors[threads.neighbor_rows[offset]] * threads.has_neighbor[offset][:, None] for offset in offsets
        )
        return np.asarray(
            (joined @ query_vector / np.sqrt(np.einsum("ij,ij->i", joined, joined) + 1e-6) - lower_quartile) / span
        )

    return (
        text_scores,
        sentence_scores,
        {
            "commonplace": (centrality - centrality.mean()) / span,
            "meaning with the turn before": score_with_neighbors(-1),
            "meaning with the turn after": score_with_neighbors(1),
            "follows on": np.einsum("ij,ij->i", vectors, vectors[threads.neighbor_rows[-1]]) * threads.has_neighbor[-1],
            "is followed up": np.einsum("ij,ij->i", vectors, vectors[threads.neighbor_rows[1]])
            * threads.has_neighbor[1],
        },
    )


def _compute_context_features(name: str, score: FloatArray, features: Features, threads: _ThreadLayout) -> Features:
    """Return the features `name ...`, which combine `score` with neighboring turns, threads and other `features`."""
    squared_score = np.maximum(score, 0) ** 2
    return {
        name: score,
        f"{name} squared": squared_score,
        **{f"{name} {offset:+}": threads.get_neighbor_values(score, offset) for offset in threads.neighbor_rows},
        f"{name} of the question answered": threads.get_neighbor_values(score, -1) * features["is an answer"],
        f"{name} of a question": score * features["wording asks"],
        f"{name} of the speaker": score * features["speaker"],
        f"{name} in period": score * features["in period"],
        f"{name} of what is alone": score * threads.is_isolated,
        f"{name} best in thread": threads.compute_thread_max(score),
        f"{name} of the whole thread": _scale_by_max(np.sqrt(threads.compute_thread_sum(squared_score))),
    }


def compute_feedback_features(pool: CandidatePool, query: ParsedQuery, first_scores: FloatArray) -> Features:
    """Return pseudo-relevance feedback features: how each candidate relates to the top ones by `first_scores`.

    The top candidates contribute terms that `query` lacks.
    """
    row_count = len(pool.ids)
    threads = _ThreadLayout(pool)
    expects_several = "several" in query.kinds
    weights = np.exp(first_scores - first_scores.max())
    weights /= weights.sum()
    top_rows = np.argsort(-first_scores)[:40]
    same_thread = threads.thread_index[:, None] == threads.thread_index[top_rows]
    is_outranked = same_thread & (first_scores[top_rows] > first_scores[:, None])
    pairs = np.sort(pool.terms.astype(np.int64) * row_count + np.repeat(np.arange(row_count), pool.term_lengths))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    pair_rows = pairs % row_count
    pair_terms = (np.diff(pairs // row_count, prepend=-1) > 0).cumsum() - 1
    idf = np.log((row_count + 1) / np.bincount(pair_terms))[pair_terms]
    support = np.bincount(pair_terms, weights[pair_rows])[pair_terms] - weights[pair_rows]
    features: Features = {
        "words of the best": _scale_by_max(
            np.bincount(pair_rows, support * idf**2, row_count) / np.sqrt(pool.term_lengths + 4)
        ),
        "rare words": np.bincount(pair_rows, idf, row_count)
        / (pool.term_lengths + 4)
        / np.log(row_count + 1)
        * ~pool.is_fact,
        "thread of the best": threads.compute_thread_sum(weights),
        "behind in its thread": np.log1p(is_outranked.sum(axis=1)),
        "beside the best": (threads.get_neighbor_values(weights, -1) + threads.get_neighbor_values(weights, 1))
        * ~threads.is_isolated,
        "near the best": (threads.get_neighbor_values(weights, -2) + threads.get_neighbor_values(weights, 2))
        * ~threads.is_isolated,
    }
    if pool.vectors is not None:
        centered = pool.vectors - pool.vectors.mean(axis=0)
        similarity = 3 * centered @ centered[top_rows].T * (np.arange(row_count)[:, None] != top_rows)
        features["like the best, for several"] = similarity @ weights[top_rows] * expects_several
        features["like the best of other threads"] = (similarity * ~same_thread) @ weights[top_rows]
    return features
