"""Input past each limit of docs/reference/limits.md is refused, in capped memory and time."""

import io
import json
import os
import resource
import struct
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from mxnet_files import V2, params, sizes, symbol
from onnx_cases import i64, make_model

MEMORY_BYTES = 1 << 30
CPU_SECONDS = 10
VECTOR = {"x": (np.float32, ["n"])}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(*arguments):
    # Each thread's stack would count against the cap.
    environment = os.environ | {"TRIVET_NUM_THREADS": "1"}
    return subprocess.run(
        ["trivet", *arguments], preexec_fn=cap, env=environment, capture_output=True, text=True
    )


def assert_refused(result, message):
    assert result.returncode in (1, 2), result.stderr  # A cap gives a signal, or another message.
    assert message in result.stderr


def model(nodes, inputs=VECTOR, **weights):
    return make_model(nodes, inputs, weights).SerializeToString()


def text(statements):
    return f"graph {{ {statements} }}".encode()


def with_functions(bodies):
    """It calls the last of the functions F0, F1, ..."""
    imports = 'opset_import: ["": 18, "f": 1]'
    source = f"<{imports}> g (float x) => (float y) {{ y = f.F{len(bodies) - 1}(x) }}"
    for i, body in enumerate(bodies):
        source += f'<domain: "f", {imports}> F{i} (x) => (y) {{ {body} }}'
    return onnx.parser.parse_model(source).SerializeToString()


def field(number, content):
    """In protobuf's wire format. ONNX's own writer does not nest this deep."""
    length = bytes(len(content) >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)) + b"\0"
    return bytes([number << 3 | 2]) + length + content


def nested_subgraphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


def long_loop():
    """It carries a sequence, and so is written out."""
    return model(
        """none = SequenceEmpty()
        all, total = Loop(, yes, none, one) <body = b (i, c, s, n) => (again, s, next) {
          next = Add(n, one)  again = Less(next, million)
        }>
        y = SequenceLength(all)""",
        yes=np.array(True),
        one=i64(1),
        million=i64(10**6),
    )


def variable(shape):
    return ("null", "x", "", {"__shape__": shape})


SUMS = [f"a{i}+1" for i in range(16)]
MODELS = {
    "rank 17 is over the limit of 16": lambda: model("y = Neg(x)", {"x": (np.float32, [1] * 17)}),
    "rank 100000 is over the limit of 16": lambda: text(
        f"x = input f32[n] y = reshape(x, shape=[{','.join(['m'] * 100_000)}])"
    ),
    "give a number from 0 to 1099511627776": lambda: model(
        "y = Neg(x)", {"x": (np.float32, [2**40 + 1])}
    ),
    "does not fit in 64 bits": lambda: model("y = Expand(x, s)", s=i64([2**40, 2**40, 1])),
    "the model has more than 1000000 nodes": lambda: field(7, b"\x0a\0" * 10_000_000),
    "the model unfolds to more than 1000000 nodes": lambda: with_functions(
        ["y = Neg(x)", *(f"t = f.F{i}(x)  y = f.F{i}(t)" for i in range(60))]
    ),
    "subgraphs are nested more than 64 deep": lambda: nested_subgraphs(5000),
    "functions are nested more than 64 deep": lambda: with_functions(
        ["y = Neg(x)", *(f"y = f.F{i}(x)" for i in range(5000))]
    ),
    "loops are nested more than 64 deep": lambda: text("y = loop() graph {" * 100_000),
    "more than 4096 iterations": long_loop,
    "tensors in a sequence are over the limit of 16384": lambda: model(
        "s = SplitToSequence(x)  y = SequenceInsert(s, x)", {"x": (np.float32, [16384])}
    ),
    "1073741824 pieces are over the limit of 16384": lambda: model(
        "s = SplitToSequence(x)  y = SequenceLength(s)", {"x": (np.float32, [2**30])}
    ),
    "1000000 pieces are over the limit of 16384": lambda: symbol(
        variable("(1,0)"), ("split", "y", "x", {"num_outputs": "1000000"})
    ),
    "overlapping taps are over the limit of 16384": lambda: model(
        "y = Col2Im(x, s, s)", {"x": (np.float32, [1, 2**30, 1])}, s=i64([2**30])
    ),
    "to be sizes: the limit is 4096": lambda: model(
        "y = Pad(x, pads)", VECTOR | {"pads": (np.int64, [2**30])}
    ),
    "pads needs 2 entries": lambda: model("y = Pad(x, p)", VECTOR | {"p": (np.int64, [4096])}),
    "an empty tensor overflow": lambda: text(f"x = constant f32[{2**62},0] {{}}"),
    "formula has more than 4096 terms": lambda: text(f"x = input f32[{','.join(SUMS)}]"),
    "a product of more than 64 sizes": lambda: text(f"x = input f32[{'*'.join('n' * 100_000)}]"),
    "formula is nested more than 4096 deep": lambda: text(f"x = input f32[n{'%a%b' * 100_000}]"),
    "a size is nested more than 64 deep": lambda: text("x = input f32[" + "(" * 1_000_000),
    "but should be an object": lambda: (
        b'{"heads": [], "nodes": ' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}"
    ),
}


@pytest.mark.parametrize("message", MODELS)
def test_models(tmp_path, message):
    (tmp_path / "model").write_bytes(MODELS[message]())
    assert_refused(capped("compile", tmp_path / "model", "-o", tmp_path / "out"), message)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--threads=1025", "not in range 1 to 1024"),
        ("--option=num_actions=1000001", "from 1 to 1000000"),
    ],
)
def test_options(option, message):
    assert_refused(capped("run", "zoo:dqn", option), message)


def npy(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def npz_that_claims(count):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy((count,)))
        archive.getinfo("x.npy").file_size += 4 * count
    return file.getvalue()


def sparse_zeros(rows):
    head = struct.pack("<Ii", V2, 1) + sizes([0, 1]) + sizes([rows, 1])
    return params({"x": head + struct.pack("<4i", 1, 0, 0, 6) + sizes([0])})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", npy((2**40,)), "it has 0 bytes for float32[1099511627776]"),
        ("y.npy", npy((2**61, 0)), "it has 0 bytes for float32[2305843009213693952,0]"),
        ("z.npy", npy((0, 2**40, 2**40)), "it has 0 bytes for float32[0,1099511627776,"),
        ("x.npz", npz_that_claims(2**29), "more than the file can hold"),
        ("x.params", sparse_zeros(2**40), "when dense, over the limit of 17179869184"),
        ("y.params", struct.pack("<3Q", 0x112, 0, 2**60), "it is cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "model").write_bytes(model("y = Neg(x)"))
    option = "--input" if name.endswith(".npy") else "--params"
    assert_refused(capped("run", tmp_path / "model", option, tmp_path / name), message)


def safetensors(folder, header, length=None):
    (folder / "config.json").write_text('{"model_type": "bert"}')
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", length or len(header)) + header)
        file.truncate(8 + (length or len(header)))
    return capped("compile", folder, "-o", folder / "out")


def test_a_long_header_of_safetensors(tmp_path):
    assert_refused(safetensors(tmp_path, b"{", 100_000_001), "claims a header of 100000001")


def test_a_long_name_is_not_copied_for_each_element_under_it(tmp_path):
    header = {"w" * 100_000: {"dtype": "F32", "shape": [1] * 100_000}}
    assert_refused(safetensors(tmp_path, json.dumps(header).encode()), '"data_offsets" in')


@pytest.mark.parametrize(
    ("nodes", "x"),
    [
        ("s = ReduceSum<keepdims=0>(x)", np.zeros((2**40, 0), np.int64)),
        ("t = ReduceSum<keepdims=0>(x)  s = Cast<to=7>(t)", np.zeros((2**40, 0), np.float32)),
        (
            f"t = MaxPool<kernel_shape=[{2**40}], pads=[{2**40 - 1}, 0]>(x)  s = Squeeze(t)",
            i64([[[1]]]),
        ),
    ],
    ids=["empty integers", "empty floats", "wide window"],
)
def test_small_constants_start_no_long_work(tmp_path, nodes, x):
    (tmp_path / "model").write_bytes(model(nodes + "  y = Range(s, s, one)", {}, x=x, one=i64(1)))
    result = capped("compile", tmp_path / "model", "--emit", "graph")
    assert result.returncode == 0, result.stderr
    assert 'output "y"' in result.stdout
