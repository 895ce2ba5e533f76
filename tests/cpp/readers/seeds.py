"""Writes the files that the fuzzers start from: `seeds.py FOLDER [READER...]`."""

import contextlib
import copy
import io
import json
import struct
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import quantised_models
import safetensors.numpy
from onnx.backend.test.loader import load_model_tests

import trivet

MXNET = Path(__file__).parents[2] / "fixtures" / "mxnet"
MAX_BYTES = 4096
ARRAYS = {
    "scalar": np.array(1.5, np.float32),
    "empty": np.zeros((2, 0), np.float32),
    "half": np.ones((2, 3), np.float16),
    "mask": np.array([True, False]),
    "ids": np.arange(8).reshape(2, 2, 2),
}


def with_constants(model: onnx.ModelProto, arrays: list[Any], first: int) -> onnx.ModelProto:
    """Its small inputs from `first` on are constants, and the others have some symbolic sizes."""
    model = copy.deepcopy(model)
    for position, (value, array) in enumerate(zip(model.graph.input, arrays, strict=False)):
        if position >= first and isinstance(array, np.ndarray | np.generic) and array.size <= 64:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        for axis, size in list(enumerate(value.type.tensor_type.shape.dim))[::2]:
            size.dim_param = f"n{axis}"
    return model


def used_as_shape(model: onnx.ModelProto) -> onnx.ModelProto:
    """The importer must compute the model's first result."""
    steps = """flat = Flatten<axis=0>(result)  most = ReduceMax<keepdims=0>(flat)
        list = Cast<to=7>(most)  steps = Range(list, list, list)"""
    tail = onnx.parser.parse_graph(f"g () => () {{ {steps} }}").node
    tail[0].input[0] = model.graph.output[0].name
    model.graph.node.extend(tail)
    return model


@cache
def onnx_models() -> list[onnx.ModelProto]:
    """ONNX's tests of nodes, in three forms."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [c for c in load_model_tests(kind="node") if c.model.ByteSize() <= MAX_BYTES]
    models = []
    for case in cases:
        model, arrays = case.model, case.data_sets[0][0]
        folded = used_as_shape(with_constants(model, arrays, 0))
        models += [model, with_constants(model, arrays, 1), folded]
    for model in models:  # These are not read, and so would only draw mutations.
        model.producer_name = model.graph.name = ""
        for value in model.graph.output:
            value.ClearField("type")
    return models


def onnx_seeds() -> Iterator[bytes]:
    for model in onnx_models():
        yield model.SerializeToString()
    for case in quantised_models.one_of_each():
        yield quantised_models.with_domain(*case).SerializeToString()
    header = '<ir_version: 10, opset_import: ["": 18, "f": 1]>'
    function = (
        '<domain: "f", opset_import: ["": 18]> F<a>(p) => (q) { q = Elu<alpha: float=@a>(p) }'
    )
    graph = "g (float[n] x) => (float[n] y) { y = f.F<a=0.5>(x) }"
    yield onnx.parser.parse_model(header + graph + function).SerializeToString()


def text_seeds() -> Iterator[bytes]:
    """First the forms that only passes make."""
    window = "size=[3,3], strides=[1,1], dilations=[1,1], before=[1,1], after=[1,1], groups=[1]"
    for shape, step in (
        ("4,6", "matmul(x, p, columns=[6], sparse=[1])"),
        ("3,3,4,6", f"conv(x, p, columns=[6], {window})"),
        ("4,4,4,6", f"conv(x, p, columns=[6], winograd=[2,2], {window})"),
    ):
        inputs = f"x = input f32[n,5,5,4]  w = input f32[{shape}]"
        yield f"graph {{ {inputs}  p = pack(w, groups=[1], width=[4])  y = {step} }}".encode()
    for rows, weights, others, step in (
        (16, "u8", "", "matmul(x, w, widening=[1]"),
        (12, "i8", "o = input i16[1,4]", "ordered_matmul(x, w, o, streak=[2]"),
    ):
        inputs = f"x = input u8[n,{rows}]  w = input {weights}[1,1,4,16]  {others}"
        yield f"graph {{ {inputs}  y = {step}, columns=[3], kr=[4]) }}".encode()
    inputs = "x = input f32[n,4]  w = input f32[1,1,4,16]  t = input f32[4]"
    yield f"graph {{ {inputs}  y = paired_matmul(x, w, t, columns=[3]) }}".encode()
    inputs = "x = input f32[n,32]  w = input u32[1,1,144]"
    form = "columns=[3], bits=[4], block=[32], mantissa=[10], zero=[8]"
    for step in ("block_matmul(x, w, row_block=[32]", "unpack_blocks(w, depth=[32]"):
        yield f"graph {{ {inputs}  y = {step}, {form}) }}".encode()
    for seed in onnx_seeds():
        with contextlib.suppress(trivet.ModelError, trivet.InputError):
            yield str(trivet.import_model(seed)).encode()


def mxnet_seeds() -> Iterator[bytes]:
    """Each distinct node of the fixtures alone, on inputs of a few shapes; and their weights."""
    nodes = {
        (node["op"], json.dumps(node.get("attrs", {})), len(node["inputs"]))
        for path in MXNET.glob("*-symbol.json")
        for node in json.loads(path.read_text())["nodes"]
        if node["op"] != "null"
    }
    for op, attributes, count in sorted(nodes):
        for shape in ("(4,)", "(0,4)", "(2,3,4)", "(0,4,6,6)"):
            variable = {"op": "null", "inputs": [], "attrs": {"__shape__": shape}}
            inputs = [[i, 0] for i in range(count)]
            node = {"op": op, "name": "y", "inputs": inputs, "attrs": json.loads(attributes)}
            listed = [*({**variable, "name": f"x{i}"} for i in range(count)), node]
            yield json.dumps({"nodes": listed, "heads": [[count, 0]]}).encode()
    yield from (path.read_bytes() for path in MXNET.glob("*.params"))
    yield from sparse_params()


def sparse_params() -> Iterator[bytes]:
    """One element of a 2x1 matrix, by rows and by compressed rows."""

    def sizes(*shape: int) -> bytes:
        return struct.pack(f"<i{len(shape)}q", len(shape), *shape)

    for storage, indices in ((1, [[1]]), (2, [[0, 0, 1], [0]])):
        head = struct.pack("<3QIi", 0x112, 0, 1, 0xF993FAC9, storage)
        head += sizes(1) + sizes(2, 1) + struct.pack("<3i", 1, 0, 0)
        head += b"".join(struct.pack("<i", 6) + sizes(len(index)) for index in indices)
        data = struct.pack("<f", 1) + b"".join(np.int64(index).tobytes() for index in indices)
        yield head + data + struct.pack("<2Q", 1, 1) + b"w"


def safetensors_seeds() -> Iterator[bytes]:
    yield safetensors.numpy.save(ARRAYS, {"format": "np"})
    yield from (safetensors.numpy.save({name: array}) for name, array in ARRAYS.items())


def gguf_seeds() -> Iterator[bytes]:
    """The least of networks with each kind of tokenizer, and a small one of each family."""
    from decoders import tiny  # These import PyTorch.
    from gguf_files import FAMILIES, Type, around_tokenizer, from_model, tokenizer_keys

    words = {"tokens": ["<unk>", "<s>", "</s>", "▁", "a", "▁a", "aa", "▁aa"], "eos_token_id": 2}
    words["token_type"] = [2, 3, 3, 1, 1, 1, 4, 1]
    spelt = tokenizer_keys(model="llama", scores=[-float(i) for i in range(8)], **words)
    merged = tokenizer_keys(model="gpt2", pre="qwen2", merges=["a a"], **words)
    files = [around_tokenizer(keys | {"general.sampling.temp": 0.5}) for keys in (spelt, merged)]
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "vocab_size": 8}
    for family, settings in FAMILIES.values():
        model = tiny(family, **settings | sizes | {"head_dim": 16, "max_position_embeddings": 64})
        files.append(from_model(model, Type.Q4_0).changed(merged))
    with tempfile.TemporaryDirectory() as folder:
        yield from (file.write(Path(folder, "seed.gguf")).read_bytes() for file in files)


def npy_seeds() -> Iterator[bytes]:
    for array in ARRAYS.values():
        for form in (array, array.T, array.astype(array.dtype.newbyteorder())):
            for version in ((1, 0), (2, 0)):
                np.lib.format.write_array(file := io.BytesIO(), form, version)
                yield file.getvalue()
        for save in (np.savez, np.savez_compressed):
            save(file := io.BytesIO(), x=array)
            yield file.getvalue()


def artifact_seeds() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in MXNET.parent.glob("format*/*.trivet"))
    models = onnx_models()
    with_control = [m for m in models if m.graph.node[-1].op_type in ("If", "Loop", "Scan")]
    for model in with_control + models[::97]:
        with contextlib.suppress(trivet.ModelError, trivet.InputError):
            yield trivet.compile(model, target="cpu:sse,cpu:neon").__reduce__()[1][0]


def main(folder: Path, readers: list[str]) -> None:
    for reader in readers:
        (folder / reader).mkdir(parents=True, exist_ok=True)
        seeds = dict.fromkeys(globals()[f"{reader}_seeds"]())
        assert seeds, f"there are no seeds for {reader}"
        for number, seed in enumerate(seeds):
            (folder / reader / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
