import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken_memory.embedding import Embedder, EmbedderUnavailableError
from harken_memory.vector_index import VectorIndex, decode_codes, normalize_codes, quantize_vectors

CODES = quantize_vectors(np.random.default_rng(0).normal(size=(20_000, 100)).astype(np.float32))


@given(st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 20))), max_size=12))
def test_index_reflects_latest_additions_and_removals(changes):
    index = VectorIndex()
    rows_by_id = {}
    for row, (is_addition, ids) in enumerate(changes):
        if is_addition:
            index.add(list(ids), CODES[[row] * len(ids)])
            rows_by_id |= dict.fromkeys(ids, row)
        else:
            index.remove(list(ids))
            rows_by_id = {vector_id: row for vector_id, row in rows_by_id.items() if vector_id not in ids}
    vectors = normalize_codes(CODES[:12])
    expected = {vector_id: vectors[row] @ vectors[0] for vector_id, row in rows_by_id.items()}
    assert dict(index.find_nearest(vectors[0], 50)) == pytest.approx(expected, abs=1e-5)


def test_large_index_finds_nearest_vector():
    index = VectorIndex()
    index.add(range(len(CODES)), decode_codes([code.tobytes() for code in CODES]))
    for vector_id in range(0, 2000, 100):
        assert (
            index.find_nearest(
                normalize_codes(CODES[vector_id : vector_id + 1] // 2 + CODES[vector_id + 1] // 3)[0], 1
            )[0][0]
            == vector_id
        )


@pytest.mark.e2e
async def test_default_model_matches_semantically():
    embedder = Embedder()
    assert await embedder.load(wait_for_download=True), embedder.load_error
    passages = await embedder.embed_passages(
        ["The invoice is due on Friday.", "Our puppy is called Rex.", "\ud800" * 9999]
    )
    assert (passages @ await embedder.embed_query("What is my dog's name?")).argmax() == 1


async def test_missing_model_error_names_the_cause(tmp_path):
    embedder = Embedder(str(tmp_path))
    assert not await embedder.load(wait_for_download=True)
    with pytest.raises(EmbedderUnavailableError, match=f"{re.escape(str(tmp_path))}.*ONNX"):
        await embedder.embed_query("anything")


def test_database_and_tokenizer_do_not_import_numpy():
    code = "import sys, harken_memory.database, harken_memory.fts_tokenizer; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
