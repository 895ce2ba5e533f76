"""trivet-compare with every baseline, and the benchmarks, on small models."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import transformers

from trivet._compare.engines import BASELINES

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command where `hf:tiny` is a model, and gives its output."""
    folder = tmp_path_factory.mktemp("baselines")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 100}
    config = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    transformers.BertModel(config).save_pretrained(folder / "tiny")

    def run(*command):
        environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
        result = subprocess.run(
            [*command, "--rounds", "1"], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_every_baseline_agrees(run):
    baselines = [
        baseline for baseline in BASELINES if "mxnet" not in baseline
    ]  # test_mxnet.py has those.
    text = run(
        "trivet-compare", "hf:tiny", "--vs", ",".join(baselines), "--batch", "2", "--seq", "5,8"
    )
    assert all(text.count(f"  {BASELINES[baseline].title}  ") == 2 for baseline in baselines)


@pytest.mark.parametrize("via", ["onnx", "torch"])
def test_both_routes_give_the_table_by_length(run, tmp_path, via):
    (tmp_path / "models.txt").write_text("tiny\n")
    flags = ["--models", tmp_path / "models.txt", "--via", via, "--batch", "1,4", "--seq", "5,8"]
    table = r"by length +5 +8\nhf:tiny, batch 1( +[\d.]+){2}\nhf:tiny, batch 4( +[\d.]+){2}\n"
    assert re.search(table, run("trivet-compare", *flags))


@pytest.mark.parametrize("batches", ["2", "1,3"])
def test_images_from_pytorch(run, batches):
    text = run(
        "trivet-compare", "classic:dqn", "--via", "torch", "--vs", "torch", "--batch", batches
    )
    assert re.findall(r"classic:dqn, batch (\d)", text) == batches.split(",")


def test_trivets_options_reach_it(run):
    flags = ["--precision", "bf16", "--fast-math", "--vs", "onnxruntime"]
    assert "precision=bf16, fast_math=True" in run("trivet-compare", "hf:tiny", *flags)


def test_an_integer_precision_meets_the_peers_quantisers(run):
    text = run("trivet-compare", "hf:tiny", "--precision", "int8", "--seq", "8")
    for title in ("ONNX Runtime, dynamic", "ONNX Runtime, QDQ", "OpenVINO, NNCF static"):
        assert re.search(rf"{title} .* [\d.]+%", text), text


def test_every_section_of_the_text_benchmark(run):
    text = run(sys.executable, BENCHMARKS / "text.py", "--models", "hf:tiny", "--cells", "2x7")
    assert text.count("| 2x7 |") == text.count("\n## ") > 0
    assert "speed against defaults" in text


def test_every_section_of_the_vision_benchmark(run, tmp_path):
    table = tmp_path / "vision.csv"
    text = run(sys.executable, BENCHMARKS / "vision.py", "--models", "dqn", "--csv", table)
    sections = {row.split(",")[0] for row in table.read_text().splitlines()[1:]}
    assert text.count("dqn |") == text.count("\n## ") == len(sections) == 8
