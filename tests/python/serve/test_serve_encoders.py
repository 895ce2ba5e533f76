"""Embeddings, through the `openai` client, and reranking."""

import numpy as np
import openai
import pytest
from servers import serving
from text_models import POSITIONS, WORDS

from trivet._serve import packer

EMBEDDINGS, RERANK = "/v1/embeddings", "/v1/rerank"
TEXTS = ["1 2 3", "", "4 \N{GRINNING FACE}", "5 " * 50]
TOKENS = 5 + 2 + 4 + POSITIONS


@pytest.fixture(scope="module")
def embedding(embedder):
    with serving(embedder, max_texts=30, max_input_tokens=400) as server:
        yield server


@pytest.fixture(scope="module")
def ranking(reranker, tmp_path_factory):
    """It finds the task by itself."""
    reranker.save(artifact := tmp_path_factory.mktemp("saved") / "ranker.trivet")
    with serving(artifact, max_texts=30, max_body_bytes=10_000) as server:
        yield server


def embed(server, texts, **options):
    answer = server.openai().embeddings.create(model="model", input=texts, **options)
    assert [x.index for x in answer.data] == list(range(len(answer.data)))
    return np.float32([x.embedding for x in answer.data]), answer.usage


def vectors_of(reply):
    return np.float32([x["embedding"] for x in reply.content["data"]])


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_vectors_have_the_embedders_bits(options, embedding, embedder):
    vectors, usage = embed(embedding, TEXTS, **options)
    np.testing.assert_array_equal(vectors, embedder.encode(TEXTS))
    assert (usage.prompt_tokens, usage.total_tokens) == (TOKENS, TOKENS)


@pytest.mark.parametrize("given", ["1 2", [3, 6, 7, 2], [[3, 6, 7, 2]]], ids=str)
def test_one_text_or_its_ids(given, embedding, embedder):
    np.testing.assert_array_equal(embed(embedding, given)[0], embedder.encode(["1 2"]))


def test_a_prompt_is_picked_by_name(embedding, embedder, monkeypatch):
    monkeypatch.setitem(embedder.prompts, "query", TEXTS[0])
    vectors, _ = embed(embedding, TEXTS, extra_body={"prompt_name": "query"})
    np.testing.assert_array_equal(vectors, embedder.encode_query(TEXTS))
    assert not np.array_equal(vectors, embedder.encode(TEXTS))


def test_fewer_dimensions_keep_a_vectors_length(embedding, embedder):
    whole, (short, _) = embedder.encode(TEXTS), embed(embedding, TEXTS, dimensions=5)
    scales = np.linalg.norm(whole, axis=1) / np.linalg.norm(whole[:, :5], axis=1)
    np.testing.assert_allclose(short, whole[:, :5] * scales[:, None], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"input": []}, 400),
        ({"prompt_name": "absent"}, 400),
        ({"input": ["a", 1]}, 400),
        ({"input": [WORDS]}, 400),
        ({"input": [-1]}, 400),
        ({"input": [10**30]}, 400),
        ({"input": [1] * (POSITIONS + 1)}, 400),
        ({"dimensions": 25}, 400),
        ({"dimensions": 0}, 400),
        ({"encoding_format": "int8"}, 400),
        ({"input_type": "query"}, 400),
        ({"model": "other"}, 404),
        ({"input": ["1"] * 31}, 413),
        ({"input": ["1 " * 20] * 21}, 413),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_bad_request_for_embeddings(change, status, embedding):
    with pytest.raises(openai.APIStatusError) as caught:
        embedding.openai().embeddings.create(model="model", input="1", extra_body=change)
    assert (caught.value.status_code, caught.value.type) == (status, "invalid_request_error")


def test_concurrent_requests_share_a_run(embedding, embedder, turnstile):
    replies = turnstile.gather(embedding, EMBEDDINGS, [{"input": x} for x in TEXTS])
    assert turnstile.batches == [1, 3]
    np.testing.assert_array_equal(
        np.vstack([vectors_of(x) for x in replies]), embedder.encode(TEXTS)
    )


def test_a_long_request_takes_turns_with_a_short_one(embedding, embedder, turnstile, monkeypatch):
    texts = [str(i) for i in range(9)]
    expected, sizes, run = embedder.encode(texts), [], embedder.run
    monkeypatch.setattr(packer, "_RUN_TOKENS", 6)
    monkeypatch.setattr(embedder, "run", lambda x: sizes.append([*map(len, x)]) or run(x))
    long, _ = turnstile.gather(embedding, EMBEDDINGS, [{"input": texts}, {"input": "1 2 3 4"}])
    np.testing.assert_array_equal(vectors_of(long), expected)
    assert sizes.index([6]) <= 2 < len(sizes) - 1


def test_numbers_that_are_not_finite_are_null(embedding, embedder, monkeypatch):
    monkeypatch.setattr(embedder, "run", lambda _: np.float32([[np.nan, np.inf, 1]]))
    (item,) = embedding.ask(EMBEDDINGS, {"input": "1"}).content["data"]
    assert item["embedding"] == [None, None, 1]


def test_documents_come_back_best_first(ranking, reranker):
    scores = reranker.predict([("1 2", text) for text in TEXTS]).tolist()
    order = sorted(range(len(TEXTS)), key=lambda i: -scores[i])
    expected = [{"index": i, "relevance_score": scores[i]} for i in order]
    body = {"model": "ranker", "query": "1 2", "documents": [{"text": TEXTS[0]}, *TEXTS[1:]]}
    answer = ranking.ask(RERANK, body).content
    assert answer["results"] == [x | {"document": {"text": TEXTS[x["index"]]}} for x in expected]
    assert answer["usage"]["total_tokens"] == sum(
        map(len, reranker.tokenize([("1 2", x) for x in TEXTS]))
    )
    best = ranking.ask(RERANK, body | {"top_n": 2, "return_documents": False}).content
    assert best["results"] == expected[:2]
    assert len(ranking.ask(RERANK, body | {"top_n": 10**30}).content["results"]) == len(TEXTS)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"documents": []}, 400),
        ({"documents": [{"title": "1"}]}, 400),
        ({"query": None}, 400),
        ({"top_n": -1}, 400),
        ({"max_chunks_per_doc": 3}, 400),
        ({"documents": ["1"] * 31}, 413),
        ({"query": "1" * 6000, "documents": ["1", "2"]}, 413),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_bad_request_for_a_ranking(change, status, ranking):
    reply = ranking.ask(RERANK, {"query": "1", "documents": ["2"]} | change)
    assert (reply.status, reply.content["error"]["type"]) == (status, "invalid_request_error")
