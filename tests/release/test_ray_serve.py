"""The server under Ray Serve: on a cluster of two nodes, and in the example."""

import http.client
import json
import random
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
import ray
import ray_spy
import requests
import small_models
import text_models
import tritonclient.http as triton
from decoders import WORDS, byte_tokenizer, saved, tiny
from ray import serve
from small_models import B, W, X

import trivet

ROOT = Path(__file__).parents[2]
CHAT = [{"role": "user", "content": "Why?"}]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_example_gathers_requests_into_batches(bytecode):
    command = [sys.executable, ROOT / "examples/ray_serve.py", "--port", str(free_port())]
    text = subprocess.check_output(command, text=True, timeout=900)
    assert "48 answers agree" in text
    assert int(re.search(r"(\d+) batches had several", text)[1]) > 0


@pytest.fixture(scope="module")
def address(cluster):
    """Both nodes are on this machine, where only one proxy can have the port."""
    port = free_port()
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    yield f"127.0.0.1:{port}"
    serve.shutdown()


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    return trivet.Generator(
        saved(tiny(max_position_embeddings=2**15), tmp_path_factory.mktemp("tiny"))
    )


def spied_on(folder):
    return {"ray_actor_options": {"runtime_env": {"env_vars": {"SPY_FOLDER": str(folder)}}}}


def test_a_replica_on_each_node_chats_without_compiling(address, generator, tmp_path):
    options = {"replicas": 2, "num_cpus": 2, "api_key": "sesame", "ray_options": spied_on(tmp_path)}
    serve.run(trivet.serve.deployment(generator, **options))
    client = openai.OpenAI(base_url=f"http://{address}/v1", api_key="sesame", max_retries=0)

    def chat(seed):
        sampling = {"max_tokens": 20, "temperature": 1, "seed": seed}
        chunks = client.chat.completions.create(
            model="model", messages=CHAT, stream=True, **sampling
        )
        return "".join(chunk.choices[0].delta.content for chunk in chunks)

    with ThreadPoolExecutor(8) as clients:
        texts = list(clients.map(chat, range(24)))
    sampling = {"max_new_tokens": 20, "temperature": 1}
    assert texts == [generator.generate(CHAT, seed=i, **sampling).text for i in range(24)]
    with pytest.raises(openai.BadRequestError, match="logprobs"):
        client.chat.completions.create(model="model", messages=CHAT, logprobs=True)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()

    loads = ray_spy.events(tmp_path, "load")
    assert sorted(x["node"] for x in loads) == sorted(node["NodeID"] for node in ray.nodes())
    # Only a process that has compiled holds LLVM.
    assert not any("libtrivet_llvm" in Path(f"/proc/{x['pid']}/maps").read_text() for x in loads)


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_frees_the_replicas_place(stream, address, generator):
    serve.run(trivet.serve.deployment(generator, max_requests=1))
    url, short = f"http://{address}/v1/completions", {"prompt": "a", "max_tokens": 1}
    endless = {"prompt": "a", "max_tokens": 30_000, "n": 64, "ignore_eos": True, "stream": stream}
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/v1/completions", json.dumps(endless))
    wait_until(lambda: "in_progress 1" in requests.get(f"http://{address}/metrics").text)
    assert requests.post(url, json=short).status_code == 429
    connection.close()
    wait_until(lambda: requests.post(url, json=short).status_code == 200)
    assert 'status="499"} 1' in requests.get(f"http://{address}/metrics").text


def test_replicas_embed_as_the_caller_does(address, tmp_path):
    text_models.tiny("Bert", vocab_size=WORDS).save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    embedder, texts = trivet.Embedder(tmp_path), ["One", "and another"]
    serve.run(trivet.serve.deployment(embedder, replicas=2))
    client = openai.OpenAI(base_url=f"http://{address}/v1", api_key="none", max_retries=0)
    answer = client.embeddings.create(model="model", input=texts)
    np.testing.assert_array_equal([x.embedding for x in answer.data], embedder.encode(texts))


def infer(address):
    tensor = triton.InferInput("x", X.shape, "FP32").set_data_from_numpy(X)
    return triton.InferenceServerClient(address).infer("model", [tensor]).as_numpy("y")


def test_tensors_under_a_prefix_on_the_replicas_own_threads(address, tmp_path):
    options = {"num_cpus": 2, "ray_options": spied_on(tmp_path)}
    serve.run(trivet.serve.deployment(small_models.linear(), **options), route_prefix="/linear")
    np.testing.assert_array_equal(infer(f"{address}/linear"), X @ W + B)
    assert {(x["threads"], x["has_llvm"]) for x in ray_spy.events(tmp_path, "run")} == {(2, False)}
    assert isinstance(requests.get(f"http://{address}/linear/v2/absent").json()["error"], str)


def test_a_seeded_program_replaces_the_model_that_it_deployed_before(address, generator):
    for model in (generator, small_models.linear()):
        deployment = trivet.serve.deployment(model)
        random.seed(1)
        serve.run(deployment)
    np.testing.assert_array_equal(infer(address), X @ W + B)


def test_replicas_may_open_an_artifact_themselves(address, tmp_path):
    trivet.compile(small_models.linear()).save(path := tmp_path / "model.trivet")
    serve.run(serve.deployment(serve.ingress(lambda: trivet.serve.app(path))()).bind())
    np.testing.assert_array_equal(infer(address), X @ W + B)
