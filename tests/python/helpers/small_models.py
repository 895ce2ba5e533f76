"""Small ONNX models with known answers, for the tests of the Python interface."""

import subprocess
import sys
import textwrap

import numpy as np
import onnx


def model(graph, **weights):
    """A ModelProto from a graph in ONNX's text syntax."""
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {graph}')
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return proto


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


# Small whole numbers, so that sums are exact in any order.
W = np.arange(12, dtype=np.float32).reshape(4, 3) - 5
B = np.array([1, -2, 3], dtype=np.float32)
X = np.arange(8, dtype=np.float32).reshape(2, 4)
TABLE = normal(10, 4)


def linear():
    return model("g (float[batch,4] x) => (float[batch,3] y) { y = Gemm(x, w, b) }", w=W, b=B)


def sum_and_difference():
    """Neither the inputs nor the outputs are in alphabetical order."""
    return model("""g (float[n] b, float[n] a) => (float[n] sum, float[n] difference) {
        sum = Add(b, a)
        difference = Sub(b, a)
    }""")


def embedding():
    return model("g (int64[n] ids) => (float[n,4] y) { y = Gather(table, ids) }", table=TABLE)


def identity(dtype, shape):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(code).lower()
    tensor = f"{name}[{','.join(map(str, shape))}]" if shape else name
    return model(f"g ({tensor} x) => ({tensor} y) {{ y = Identity(x) }}")


def layers(count, width=200):
    """Products and softmaxes: enough work for several threads, with sums whose order shows."""
    body = " ".join(f"p{i} = MatMul(x{i}, w) x{i + 1} = Softmax(p{i})" for i in range(count))
    graph = f"g (float[batch,{width}] x0) => (float[batch,{width}] x{count}) {{ {body} }}"
    return model(graph, w=normal(width, width))


def run_python(script, *args):
    """What a script prints in a process of its own, where a hang or a crash fails one test only."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
