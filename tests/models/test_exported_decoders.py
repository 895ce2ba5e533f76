"""Decoders as the usual exporters write them, against ONNX Runtime."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from stateful_models import by_hand

import trivet
from trivet._hub import local_path

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEAD_WIDTH = 64
# A prompt, then steps that cross into a second segment of keys, then more of a prompt.
CUTS = [0, 250, *range(251, 260), 300]


def run_exporter(name, module, *arguments):
    """`make test-models` installs each apart, since optimum needs an older `transformers`."""
    path = Path(os.environ["EXPORTERS"], name)
    command = [sys.executable, "-m", module, *arguments]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": path})


def assert_runs_as_there(proto):
    shapes = {x.name: x.type.tensor_type.shape.dim for x in proto.graph.input}
    pairs = {x: x.replace("past_key_values", "present") for x in shapes if x.startswith("past")}
    empty = {x: np.zeros((1, shapes[x][1].dim_value, 0, HEAD_WIDTH), np.float32) for x in pairs}
    ids = np.random.default_rng(0).integers(100, 5000, (1, CUTS[-1]))
    feeds = []
    for first, end in itertools.pairwise(CUTS):
        feeds.append({"input_ids": ids[:, first:end], "attention_mask": np.ones((1, end), int)})
        if "position_ids" in shapes:
            feeds[-1]["position_ids"] = np.arange(first, end)[None]
    stream = trivet.compile(proto, state={"past_key_values.*": "present.*"}).stream()
    for feed, outputs in zip(feeds, by_hand(proto, pairs, empty, feeds), strict=True):
        expected = outputs["logits"]
        assert np.abs(stream(**feed) - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("name", [SMOL, "distilbert/distilgpt2"])
def test_optimum(name, tmp_path):
    flags = ["--model", local_path(f"hf:{name}"), "--task", "text-generation-with-past"]
    run_exporter("optimum", "optimum.exporters.onnx", *flags, tmp_path)
    assert_runs_as_there(onnx.load(tmp_path / "model.onnx"))


@pytest.mark.parametrize("precision", ["fp32", "int4"])
def test_the_builder_of_onnxruntime_genai(precision, tmp_path):
    flags = ["-i", local_path(f"hf:{SMOL}"), "-o", tmp_path, "-c", tmp_path / "cache"]
    run_exporter("genai", "onnxruntime_genai.models.builder", *flags, "-p", precision, "-e", "cpu")
    proto = onnx.load(tmp_path / "model.onnx")
    # The file lets each engine round the activations in its own way, which would hide a fault.
    for attribute in (x for node in proto.graph.node for x in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    assert_runs_as_there(proto)
