"""Each example checks its own answers. These run them on small models, and read what they print."""

import csv
import re
import runpy
import sys
from pathlib import Path

import pytest
import transformers

ROOT = Path(__file__).parents[3]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_build_a_graph(run):
    assert "weights: float32[64,3]) -> (scores: float32[batch,3])" in run("build_a_graph")


def test_mxnet_classifier(run):
    files = [ROOT / f"tests/fixtures/mxnet/classifier{end}" for end in ("-symbol.json", ".npz")]
    assert "3x9 agrees with MXNet" in run("mxnet_classifier", *files)


def test_backbones(run):
    rows = list(csv.DictReader(run("backbones", "electra-small", "--sizes", "2x6").splitlines()))
    assert len({(row["layout"], row["precision"]) for row in rows}) == 4
    assert all(float(row["latency"]) > 0 and float(row["memory"]) > 0 for row in rows)


@pytest.mark.parametrize("via", ["onnx", "torch"])
def test_saved_encoders(run, tmp_path, via):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 50}
    config = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)
    text = run("saved_encoders", tmp_path, "--via", via, "--seq", 3, 5)
    assert re.search(r"batch,3,5\n1(,[\d.]+){2}\n4(,[\d.]+){2}\n$", text)


def test_executor_and_build(run):
    assert re.fullmatch(r"evaluate: [\d.]+ us\nrun: [\d.]+ us\n", run("executor_and_build"))


def test_graph_and_vm(run):
    names = ["mlp", "dqn", "mobilenet_nhwc"]
    assert re.findall(r"(\w+) graph .* VM ", run("graph_and_vm", *names)) == names
