"""In-memory nearest-neighbor search: a scan over sign bits makes a shortlist, which 8-bit codes then rank."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float32]
CodeArray = NDArray[np.int8]
IntArray = NDArray[np.int64]

MIN_SHORTLIST_SIZE = 1500  # A search of an index up to this size is exact.


def quantize_vectors(vectors: FloatArray) -> CodeArray:
    """Return `vectors` as int8 codes, which preserve only direction. Store a code as `row.tobytes()`."""
    peak = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-9)
    return np.asarray(np.rint(vectors * (127 / peak)), np.int8)


def decode_codes(blobs: Sequence[bytes]) -> CodeArray:
    """Return the stored `blobs`, which must have equal lengths, as a matrix with one code in each row."""
    return np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), -1 if blobs else 0)


def normalize_codes(codes: CodeArray) -> FloatArray:
    """Return `codes` as float unit vectors. A row of zeros stays zero."""
    vectors = codes.astype(np.float32)
    vectors /= np.sqrt(np.maximum(np.einsum("ij,ij->i", vectors, vectors), 1))[:, None]
    return vectors


def _pack_sign_bits(vectors: CodeArray | FloatArray) -> NDArray[np.uint64]:
    """Return the sign bits of `vectors`, as one column of 64-bit words for each vector."""
    bits = np.packbits(vectors > 0, axis=1)
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.uint64).T


class VectorIndex:
    """The quantized vectors of one model, keyed by integer id."""

    def __init__(self) -> None:
        self._size = 0
        self._max_id = -1
        self._ids: IntArray = np.empty(0, np.int64)
        self._codes: CodeArray = np.empty((0, 0), np.int8)
        self._sign_bits: NDArray[np.uint64] = np.empty((0, 0), np.uint64)

    def __len__(self) -> int:
        return self._size

    def add(self, ids: Sequence[int], codes: CodeArray) -> None:
        """Store each row of `codes` under the corresponding id, replacing any existing code of that id."""
        if not len(ids):
            return
        if min(ids) <= self._max_id:
            self.remove(ids)
        self._max_id = max(self._max_id, *ids)
        signs = _pack_sign_bits(codes)
        start = self._size
        end = self._size + len(ids)
        if end > len(self._ids):
            old_ids = self._ids[:start]
            old_codes = self._codes[:start]
            old_signs = self._sign_bits[:, :start]
            self._ids = np.empty(2 * end, np.int64)
            self._codes = np.empty((2 * end, codes.shape[1]), np.int8)
            self._sign_bits = np.empty((len(signs), 2 * end), np.uint64)
            if start:
                self._ids[:start] = old_ids
                self._codes[:start] = old_codes
                self._sign_bits[:, :start] = old_signs
        self._ids[start:end] = ids
        self._codes[start:end] = codes
        self._sign_bits[:, start:end] = signs
        self._size = end

    def remove(self, ids: Sequence[int]) -> None:
        """Remove `ids`, ignoring those that are absent."""
        for row in np.flatnonzero(np.isin(self._ids[: self._size], ids))[::-1]:
            self._size -= 1
            last_row = self._size
            self._ids[row] = self._ids[last_row]
            self._codes[row] = self._codes[last_row]
            self._sign_bits[:, row] = self._sign_bits[:, last_row]

    def find_nearest(self, query: FloatArray, limit: int) -> list[tuple[int, float]]:
        """Return up to `limit` pairs of id and cosine similarity to the unit vector `query`, most similar first."""
        if not self._size:
            return []
        rows = self._select_shortlist(query, max(MIN_SHORTLIST_SIZE, 4 * limit))
        similarity = normalize_codes(self._codes[rows]) @ query
        order = np.argsort(-similarity, kind="stable")[:limit]
        return list(zip(self._ids[rows[order]].tolist(), similarity[order].tolist(), strict=True))

    def _select_shortlist(self, query: FloatArray, count: int) -> IntArray:
        """Return the `count` rows whose sign bits have the smallest Hamming distance to those of `query`."""
        if self._size <= count:
            return np.arange(self._size)
        # The sign of a component near zero is noise, so only the larger half of the components of `query` count.
        masks = _pack_sign_bits((np.abs(query) - np.median(np.abs(query)))[None])
        distance = np.zeros(self._size, np.uint16)
        for stored_bits, query_bits, mask in zip(self._sign_bits, _pack_sign_bits(query[None]), masks, strict=True):
            distance += np.bitwise_count((stored_bits[: self._size] ^ query_bits) & mask)
        cutoff = np.searchsorted(np.bincount(distance).cumsum(), count)
        closer_rows = np.flatnonzero(distance < cutoff)
        return np.concatenate([closer_rows, np.flatnonzero(distance == cutoff)[: count - len(closer_rows)]])
