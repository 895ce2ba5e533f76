"""Published models behind `trivet serve`, called by name and from many threads at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import requests
from sentence_transformers import CrossEncoder, SentenceTransformer

import trivet
from corpus import sentences
from serving import COMMAND, DECODER, EMBEDDER, TOPICS, started

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def client_of(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)


def test_eight_chats_give_the_texts_that_they_give_alone():
    chats = [[{"role": "user", "content": f"Tell me about {topic}."}] for topic in TOPICS]
    sampling = {"temperature": 0.8, "seed": 1}
    with started([*COMMAND, f"hf:{DECODER}", "--precision", "int8"]) as server:

        def chat(messages):
            chunks = client_of(server).chat.completions.create(
                model=DECODER, messages=messages, max_tokens=32, stream=True, **sampling
            )
            return "".join(chunk.choices[0].delta.content for chunk in chunks)

        with ThreadPoolExecutor(len(chats)) as clients:
            texts = list(clients.map(chat, chats))
    generator = trivet.Generator(DECODER, precision="int8")
    assert texts == [generator.generate(x, max_new_tokens=32, **sampling).text for x in chats]


def test_embeddings_match_sentence_transformers_and_have_the_same_bits_in_any_batch():
    texts = [*sentences()[:61], "", "\N{WATER WAVE}", "salt " * 5000]
    with started([*COMMAND, f"hf:{EMBEDDER}"]) as server, ThreadPoolExecutor(32) as clients:
        client = client_of(server)

        def embed(given):
            return [x.embedding for x in client.embeddings.create(model=EMBEDDER, input=given).data]

        apart, together = np.vstack(list(clients.map(embed, texts))), embed(texts)
    np.testing.assert_array_equal(apart, together)
    expected = SentenceTransformer(EMBEDDER, device="cpu").encode(texts)
    np.testing.assert_allclose(together, expected, atol=1e-5)


def test_a_ranking_matches_sentence_transformers():
    query, documents = "What is love?", sentences()[:20]
    with started([*COMMAND, f"hf:{RERANKER}"]) as server:
        body = {"model": RERANKER, "query": query, "documents": documents}
        results = requests.post(f"{server.url}/v1/rerank", json=body).json()["results"]
    expected = CrossEncoder(RERANKER, device="cpu").rank(query, documents)
    assert [x["index"] for x in results] == [x["corpus_id"] for x in expected]
    scores = [x["relevance_score"] for x in results]
    np.testing.assert_allclose(scores, [x["score"] for x in expected], atol=1e-4)
