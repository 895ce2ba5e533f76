"""A model too large for one protobuf compiles in little more memory than its weights take."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import helper

import trivet
from trivet._compare.answers import disagreement

WIDTH = 4096
# The two largest matrices hold most of the weights, so that a copy of either breaks the limit.
HIDDEN_WIDTHS = (51200, 8192, 8192)
MEMORY_LIMIT = 1.3
COMPILE = "import sys, trivet; trivet.compile(sys.argv[1]).save(sys.argv[2])"


class LargeModel(NamedTuple):
    path: Path
    weight_bytes: int
    x: np.ndarray
    y: np.ndarray


def append_matrix(file, name, shape, x):
    """Streams random weights to `file`. Returns their tensor, and `x` times their transpose."""
    tensor = onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=Path(file.name).name)
    tensor.external_data.add(key="offset", value=str(file.tell()))
    random, band, products = np.random.default_rng(file.tell()), 512, []
    for _ in range(shape[0] // band):
        rows = random.random((band, shape[1]), np.float32) - 0.5
        file.write(rows)
        products.append(x @ rows.T)
    return tensor, np.hstack(products)


@pytest.fixture(scope="module")
def large_model():
    """Layers whose weights the compiler has to transpose, scale and pack."""
    x = y = np.random.default_rng(0).standard_normal((3, WIDTH), np.float32)
    widths = [size for hidden in HIDDEN_WIDTHS for size in (WIDTH, hidden)] + [WIDTH]
    nodes, weights = [], []
    with tempfile.TemporaryDirectory() as folder:
        path, data = Path(folder) / "large.onnx", Path(folder) / "large.data"
        with data.open("wb") as file:
            for i, (depth, columns) in enumerate(itertools.pairwise(widths)):
                tensor, product = append_matrix(file, f"w{i}", (columns, depth), y)
                scale = 4 * depth**-0.5
                y = np.tanh(product * scale)
                weights.append(tensor)
                nodes += [
                    helper.make_node("Gemm", [f"x{i}", f"w{i}"], [f"p{i}"], transB=1, alpha=scale),
                    helper.make_node("Tanh", [f"p{i}"], [f"x{i + 1}"]),
                ]
        first, last = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", WIDTH])
            for name in ("x0", nodes[-1].output[0])
        )
        graph = helper.make_graph(nodes, "large", [first], [last], weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
        yield LargeModel(path, data.stat().st_size, x, y)


def peak_unbacked_bytes(command):
    """Samples the memory that no file backs, so that the mapped source is left out."""
    peak = 0
    # Each thread may work on another matrix, and what they take must not add up.
    with subprocess.Popen(command, env=os.environ | {"TRIVET_NUM_THREADS": "8"}) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            kibibytes = re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status)
            peak = max(peak, 1024 * sum(map(int, kibibytes)))
            time.sleep(0.002)
    assert process.returncode == 0
    return peak


@pytest.mark.parametrize("way", ["python", "command"])
def test_over_2_gb_of_weights(large_model, way):
    assert large_model.weight_bytes > 2**31
    source, artifact = large_model.path, large_model.path.with_suffix(".trivet")
    artifact.unlink(missing_ok=True)
    commands = {
        "python": [sys.executable, "-c", COMPILE, source, artifact],
        "command": ["trivet", "compile", source, "-o", artifact],
    }
    assert 0 < peak_unbacked_bytes(commands[way]) / large_model.weight_bytes < MEMORY_LIMIT
    assert disagreement([trivet.load(artifact)(large_model.x)], [large_model.y]) is None
