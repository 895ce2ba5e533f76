"""Published embedders and a reranker, against `sentence-transformers`."""

import numpy as np
import pytest
from sentence_transformers import CrossEncoder, SentenceTransformer

import corpus
import trivet

EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "nomic-ai/modernbert-embed-base",
]
ODD = ["", " \n", "👩‍👩‍👧 😀", "Grüße aus Köln, 世界, مرحبا", " <pad> [SEP] <s> ", "a\0b\ufeff"]


def texts():
    paragraphs = corpus.paragraphs()
    return [*paragraphs[:16], *ODD, " ".join(paragraphs[:12]), " ".join(paragraphs[:400])]


def assert_same_bits_alone(call, items):
    np.testing.assert_array_equal([call(x) for x in items], call(items))


@pytest.mark.parametrize("name", EMBEDDERS)
def test_vectors(name):
    oracle = SentenceTransformer(name, device="cpu")
    exact, quick = (trivet.Embedder(name, precision=x) for x in (None, "int8"))
    assert exact.max_seq_length == oracle.max_seq_length
    for model in (oracle, exact, quick):
        model.max_seq_length = min(model.max_seq_length, 600)  # ModernBERT's would take minutes.
    expected = oracle.encode(texts(), batch_size=4)
    np.testing.assert_allclose(exact.encode(texts()), expected, rtol=0, atol=1e-5)
    assert quick.similarity_pairwise(quick.encode(texts()), expected).mean() >= 0.995
    assert_same_bits_alone(exact.encode, texts())
    assert_same_bits_alone(quick.encode, texts())


def test_scores():
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    *usual, long, _ = texts()
    pairs = [*zip(usual, texts()[::-1], strict=False), (long, long[9:]), (long[9:], long), ("", "")]
    reranker, expected = trivet.Reranker(name), CrossEncoder(name, device="cpu").predict(pairs)
    np.testing.assert_allclose(reranker.predict(pairs), expected, rtol=1e-5, atol=1e-5)
    assert_same_bits_alone(reranker.predict, pairs)
