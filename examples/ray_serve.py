"""Serves a text model over HTTP with Ray Serve, which gathers concurrent requests into batches.

It starts Ray on this machine, sends requests of several lengths, and checks the answers.
It needs `pip install "ray[serve]"`.
"""

import argparse
import asyncio
import os
import site
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import trivet

# Ray's node is 127.0.0.1, and it sends no statistics. It reads these as it is imported.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import ray
import requests
from ray import serve
from starlette.responses import PlainTextResponse

VOCABULARY = 30522
MAX_LENGTH = 512
THREADS = 1


def logits_of(model, texts):
    """One artifact serves every batch size and length, so texts are padded to the longest."""
    ids = np.zeros((len(texts), max(map(len, texts))), np.int64)
    mask = np.zeros_like(ids)
    for row, text in enumerate(texts):
        ids[row, : len(text)], mask[row, : len(text)] = text, 1
    return model(input_ids=ids, attention_mask=mask)


def is_text(text):
    if not isinstance(text, list) or not 1 <= len(text) <= MAX_LENGTH:
        return False
    return all(isinstance(token, int) and 0 <= token < VOCABULARY for token in text)


@serve.deployment(
    max_ongoing_requests=32,  # Room for a batch to form while another runs.
    ray_actor_options={"num_cpus": THREADS},
    logging_config={"enable_access_log": False},
)
class Classifier:
    def __init__(self, stored_model):
        self.model = ray.get(stored_model)
        trivet.set_num_threads(THREADS)

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0.1)
    async def classify(self, texts):
        # The model releases the GIL, so requests keep arriving meanwhile.
        logits = await asyncio.to_thread(logits_of, self.model, texts)
        return [{"logits": row.tolist(), "batch_size": len(texts)} for row in logits]

    async def __call__(self, request):
        try:
            text = await request.json()
        except ValueError:
            text = None
        if not is_text(text):  # In a batch, it would fail the other requests too.
            return PlainTextResponse(f"expected 1 to {MAX_LENGTH} ids below {VOCABULARY}", 400)
        return await self.classify(text)


def start_ray(home):
    # Ray asks the clouds' metadata servers where it runs, unless it finds this file.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
    ray.init("local", num_cpus=THREADS, include_dashboard=False, object_store_memory=2**28)


def check(model, url):
    rng = np.random.default_rng(0)
    texts = [rng.integers(VOCABULARY, size=n).tolist() for n in rng.integers(1, 24, size=48)]
    with ThreadPoolExecutor(32) as clients:
        refused, *replies = clients.map(
            lambda text: requests.post(url, json=text, timeout=120), [[VOCABULARY], *texts]
        )
    assert refused.status_code == 400
    for text, reply in zip(texts, replies, strict=True):
        np.testing.assert_allclose(reply.json()["logits"], logits_of(model, [text])[0], atol=1e-5)
    print(f"{len(replies)} answers agree with runs of one text each")
    for size, count in sorted(Counter(reply.json()["batch_size"] for reply in replies).items()):
        print(f"{count} came in batches of {size}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    options = {"head": "sequence-classification", "token_types": "zeros"}
    model = trivet.compile("zoo:electra-small", model_options=options)
    with tempfile.TemporaryDirectory() as home:
        start_ray(home)
        try:
            serve.start(http_options={"host": "127.0.0.1", "port": port})
            # A model pickles as its artifact, so each replica loads it and none compiles.
            serve.run(Classifier.bind(ray.put(model)))
            check(model, f"http://127.0.0.1:{port}/")
        finally:
            serve.shutdown()
            ray.shutdown()


if __name__ == "__main__":
    main()
