"""TfIdfVectorizer against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx_cases import assert_same, make_model

import trivet


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_weighted_ngrams_of_any_length_of_input(mode):
    node = f"""y = TfIdfVectorizer<mode="{mode}", min_gram_length=1, max_gram_length=3,
        max_skip_count=2, pool_int64s=[1, 2, 0, 1, 2, 2, 0, 1, 2], ngram_counts=[0, 2, 6],
        ngram_indexes=[4, 0, 3, 1, 2], weights=[0.5, 2.0, 3.0, 4.0, 5.0]>(x)"""
    model = make_model(node, {"x": (np.int32, ["batch", "length"])})
    ours, theirs = trivet.compile(model), onnxruntime.InferenceSession(model.SerializeToString())
    for length in (1, 4, 40):
        x = np.random.default_rng(length).integers(0, 3, (3, length), np.int32)
        assert_same(ours(x), theirs.run(None, {"x": x})[0])
