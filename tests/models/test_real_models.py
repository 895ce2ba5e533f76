"""Published models against ONNX Runtime. The first run downloads and exports them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import trivet
from other_exports import exported
from trivet._compare.answers import disagreement
from trivet._compare.engines import OnnxRuntime, Setup

BERT = "hf:google-bert/bert-base-uncased"
VOCABULARY = 30522

both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])


def tokens(batch, length):
    """Row 0 is full, and each further row has more padding."""
    ids = np.random.default_rng(length).integers(VOCABULARY, size=(batch, length))
    mask = np.arange(length) < length / np.arange(1, batch + 1)[:, None]
    return {"input_ids": ids * mask, "attention_mask": mask.astype(np.int64)}


def images(batch, height, width):
    shape = (batch, 3, height, width)
    return {"images": np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


def assert_agrees(model, path, all_inputs):
    oracle = OnnxRuntime(Setup(path.name, path, trivet.get_num_threads()))
    for inputs in all_inputs:
        fault = disagreement(list(model.run(inputs).values()), oracle.run(inputs))
        assert fault is None, f"{fault}, with inputs of {[x.shape for x in inputs.values()]}"


@both_exporters
@pytest.mark.parametrize("name", [BERT, "hf:distilbert/distilbert-base-uncased"])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_text_encoders(name, dynamo, attention):
    path = exported(name, dynamo=dynamo, attention=attention)
    assert_agrees(trivet.compile(path), path, [tokens(1, 128), tokens(3, 37)])


def test_published_minilm():
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    pairs = [tokens(1, 128), tokens(3, 37)]
    for inputs in pairs:
        inputs["token_type_ids"] = inputs["input_ids"] % 2
    assert_agrees(trivet.compile(path), path, pairs)


@both_exporters
def test_resnet(dynamo):
    path = exported("hf:microsoft/resnet-50", batch=1, dynamo=dynamo)
    assert_agrees(trivet.compile(path), path, [images(1, 224, 224)])


def test_the_vm_gives_the_graph_executors_bits():
    path, inputs = exported("hf:microsoft/resnet-50", batch=1), images(1, 224, 224)
    planned, interpreted = (trivet.compile(path, executor=x)(**inputs) for x in ("graph", "vm"))
    assert planned.tobytes() == interpreted.tobytes()


@both_exporters
@pytest.mark.parametrize("name", ["mobilenet_v2", "mobilenet_v3_small"])
def test_mobilenets(name, dynamo):
    path = exported(f"torchvision:{name}", dynamo=dynamo)
    assert_agrees(trivet.compile(path), path, [images(1, 224, 224), images(3, 97, 130)])


@pytest.fixture(scope="module")
def bert_artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("bert") / "bert.trivet"
    trivet.compile(exported(BERT)).save(path)
    yield path
    path.unlink()


def check_every_size(artifact):
    sizes = [(1, length) for length in range(1, 513)] + [(2, 1), (2, 512), (5, 33), (32, 16)]
    assert_agrees(trivet.load(artifact), exported(BERT), (tokens(*size) for size in sizes))
    assert "libLLVM" not in Path("/proc/self/maps").read_text()


def test_one_artifact_serves_every_size_without_llvm(bert_artifact):
    script = f"import {__name__} as tests; tests.check_every_size({str(bert_artifact)!r})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_bert_refuses_what_it_has_no_embedding_for(bert_artifact):
    model = trivet.load(bert_artifact)
    with pytest.raises(trivet.InputError, match=r"513|512"):
        model.run(tokens(1, 513))
    with pytest.raises(trivet.InputError, match=str(VOCABULARY)):
        model([[101, VOCABULARY]], [[1, 1]])
