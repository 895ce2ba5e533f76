"""MXNet's exports with its outputs, and writers of its two formats."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import trivet

FIXTURES = Path(__file__).parents[2] / "fixtures" / "mxnet"


@dataclass
class Export:
    """What tests/fixtures/mxnet/make.py wrote under one name."""

    name: str
    folder: Path = FIXTURES

    def __post_init__(self):
        self.symbol = self.folder / f"{self.name}-symbol.json"
        self.params = self.folder / f"{self.name}-0000.params"
        with np.load(self.folder / f"{self.name}.npz") as arrays:
            self.inputs = {k.split()[1]: x for k, x in arrays.items() if k.startswith("input")}
            self.outputs = [x for key, x in arrays.items() if key.startswith("output")]

    def options(self, **others):
        shapes = {name: x.shape for name, x in self.inputs.items()}
        return {"shapes": shapes, "dtypes": {k: x.dtype for k, x in self.inputs.items()}, **others}

    def compile(self, **options):
        return trivet.compile(self.symbol, **self.options(**options))

    def check(self, model, tolerance=1e-5, **weights):
        results = model.run(self.inputs | weights)
        for (name, result), expected in zip(results.items(), self.outputs, strict=True):
            np.testing.assert_allclose(
                result, expected, tolerance, tolerance, True, name, strict=True
            )


def symbol(*nodes, version=10901, key="attrs"):
    """A node is a variable's name, or (op, name, inputs, attributes). The last is the output."""
    ids = {}
    listed = []
    for node in nodes:
        op, name, inputs, attributes = ("null", node, "", {}) if isinstance(node, str) else node
        entries = [[ids[x], 0] for x in inputs.split()]
        listed.append({"op": op, "name": name, "inputs": entries, key: attributes})
        ids[name] = len(listed) - 1
    graph = {"nodes": listed, "heads": [[len(listed) - 1, 0]]}
    if version:
        graph["attrs"] = {"mxnet_version": ["int", version]}
    return json.dumps(graph).encode()


TYPES = [
    "float32",
    "float64",
    "float16",
    "uint8",
    "int32",
    "int8",
    "int64",
    "bool",
    "int16",
    "uint16",
    "uint32",
    "uint64",
]
V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA


def sizes(shape):
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def record(array, version=V2):
    """A dense tensor. A version of None is the oldest form."""
    if version is None:
        head = struct.pack(f"<{array.ndim + 1}I", array.ndim, *array.shape)
    else:
        head = (
            struct.pack("<I", version) + (b"" if version == V1 else bytes(4)) + sizes(array.shape)
        )
    return head + struct.pack("<3i", 1, 0, TYPES.index(array.dtype.name)) + array.tobytes()


def params(records):
    names = [struct.pack("<Q", len(name)) + name.encode() for name in records]
    count = struct.pack("<Q", len(records))
    return b"".join([struct.pack("<2Q", 0x112, 0), count, *records.values(), count, *names])
