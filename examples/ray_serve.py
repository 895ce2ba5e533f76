"""Serves a text classifier under Ray Serve, with the application of `trivet serve`.

It starts Ray on this machine, sends texts of several lengths at once, and checks the answers.
It needs the `serve` extra, and `pip install "ray[serve]"`.
"""

import argparse
import os
import re
import site
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import trivet

# Ray's node is 127.0.0.1, and it sends no statistics. It reads these as it is imported.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import ray
import requests
from ray import serve

VOCABULARY = 30522
LENGTH = 24


def inputs_for(ids):
    """Requests share a run only if their rows have one shape, so each text is padded."""
    padding = [0] * (LENGTH - len(ids))
    return {"input_ids": [ids + padding], "attention_mask": [[1] * len(ids) + padding]}


def classify(url, ids):
    tensors = [
        {"name": name, "datatype": "INT64", "shape": [1, LENGTH], "data": rows}
        for name, rows in inputs_for(ids).items()
    ]
    return requests.post(f"{url}/v2/models/classifier/infer", json={"inputs": tensors}, timeout=120)


def start_ray(home):
    # Ray asks the clouds' metadata servers where it runs, unless it finds this file.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
    ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=2**28)


def check(model, url):
    rng = np.random.default_rng(0)
    texts = [rng.integers(VOCABULARY, size=n).tolist() for n in rng.integers(1, LENGTH, size=48)]
    with ThreadPoolExecutor(32) as clients:
        refused, *replies = clients.map(partial(classify, url), [[VOCABULARY], *texts])
    assert refused.status_code == 400
    for text, reply in zip(texts, replies, strict=True):
        (logits,) = model(**{name: np.array(x) for name, x in inputs_for(text).items()})
        np.testing.assert_allclose(reply.json()["outputs"][0]["data"], logits, atol=1e-5)
    print(f"{len(replies)} answers agree with runs of one text each")
    metrics = requests.get(f"{url}/metrics", timeout=120).text
    batches = dict(re.findall(r'batch_requests_bucket{le="(.*)"} (\d+)', metrics))
    print(f"{int(batches['+Inf']) - int(batches['1.0'])} batches had several requests")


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
            serve.run(trivet.serve.deployment(model, name="classifier", replicas=1, num_cpus=1))
            check(model, f"http://127.0.0.1:{port}")
        finally:
            serve.shutdown()
            ray.shutdown()


if __name__ == "__main__":
    main()
