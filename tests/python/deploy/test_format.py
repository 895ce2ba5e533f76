"""The promise that an artifact keeps running, and docs/reference/artifact.md against the files."""

import ctypes
import io
import pickle
import platform
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from small_models import linear

import trivet

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format1"


@pytest.mark.parametrize(
    ("name", "executor"), [("straight", "graph"), ("straight", "vm"), ("looping", "vm")]
)
def test_format_1_still_runs(name, executor):
    model = trivet.load(FIXTURES / f"{name}.trivet", executor=executor)
    arrays = np.load(FIXTURES / f"{name}.npz")
    assert model.targets == ("cpu:sse", "cpu:neon")
    outputs = model.run({tensor.name: arrays[tensor.name] for tensor in model.inputs})
    assert len(model.inputs) + len(outputs) == len(arrays)
    for output, values in outputs.items():
        assert_allclose(values, arrays[output], rtol=1e-5, atol=1e-6, strict=True)
    assert trivet.verify(FIXTURES / f"{name}.trivet")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the names are those of cpu:sse")
@pytest.mark.parametrize(("name", "code"), [("straight", "67839ad2"), ("looping", "907ae7a7")])
def test_constants_that_were_saved_apart_still_fit(name, code):
    """Their names end in a hash, which must stay what it was when they were saved."""
    model = trivet.load(FIXTURES / f"{name}.trivet")
    saved = {f"p{i}_{code}": array.copy() for i, array in enumerate(model.constants.values())}
    bare = pickle.loads(pickle.dumps(model.without_constants()))
    inputs = {port.name: np.load(FIXTURES / f"{name}.npz")[port.name] for port in model.inputs}
    assert_equal(bare.with_constants(saved).run(inputs), model.run(inputs))


def test_format_1_still_reports_a_bad_index():
    model = trivet.load(FIXTURES / "straight.trivet")
    with pytest.raises(trivet.InputError, match=r"Gather.* 10"):
        model(np.zeros((1, 3, 8, 8), np.float32), [10])


# A second reader, written from the page alone. A letter is a number in `struct`'s notation, a tuple
# is a record, and a list holds the type of its items.
STRING, REGISTERS = "s", ["I"]
SECTION = ("Q", "Q", "Q")
VARIANT = (STRING, STRING, [STRING], SECTION, SECTION, SECTION)
PORT = (STRING, "B", REGISTERS, "I", "q")
INSTRUCTIONS = [
    ("B", "I", "I", "I"),
    ("I", STRING, STRING, REGISTERS),
    ("I", "I"),
    ("I",),
    ("I", REGISTERS, REGISTERS, "I", "I", "I", "I", [STRING], [STRING]),
    ("I", "I", "B", "q", STRING),
    ("I", "I", STRING),
    ("I",),
    ("I", "I"),
    ("I", "I", "I"),
]
BUFFER = ("B", "q", "q", "B", ["q"])
PROGRAM = (
    *("I", [("q", STRING)], [BUFFER], [PORT], [PORT]),
    *([STRING], ["instruction"], [STRING], [(STRING, "q")]),
)


def read(kind, stream):
    if isinstance(kind, tuple):
        return [read(field, stream) for field in kind]
    if isinstance(kind, list):
        return [read(kind[0], stream) for _ in range(read("I", stream))]
    if kind == STRING:
        return stream.read(read("I", stream)).decode()
    if kind == "instruction":
        code = read("B", stream)
        return code, read(INSTRUCTIONS[code], stream)
    return struct.unpack(f"<{kind}", stream.read(struct.calcsize(f"<{kind}")))[0]


def decode(kind, content):
    stream = io.BytesIO(content)
    value = read(kind, stream)
    assert not stream.read()
    return value


def checksum(content):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = (ctypes.c_char_p, ctypes.c_size_t), ctypes.c_uint64
    blocks = [content[start : start + 2**22] for start in range(0, len(content), 2**22)]
    hashes = b"".join(struct.pack("<Q", xxh3(block, len(block))) for block in blocks)
    return xxh3(hashes, len(hashes))


def instruction_codes(artifact):
    """Reads all of an artifact as the page says."""

    def section(offset, size, expected):
        assert checksum(artifact[offset : offset + size]) == expected
        return artifact[offset : offset + size]

    assert artifact[:12] == b"\x89TRIVET\n\1\0\0\0"
    codes = set()
    for *_, program, code, weights in decode([VARIANT], section(*decode(SECTION, artifact[12:36]))):
        assert section(*code).startswith(b"\x7fELF")
        assert weights[0] % 4096 == 0
        assert section(*weights)
        codes |= {kind for kind, _ in decode(PROGRAM, section(*program))[6]}
    return codes


def test_the_page_specifies_the_fixtures_which_use_every_instruction():
    codes = [instruction_codes(path.read_bytes()) for path in FIXTURES.glob("*.trivet")]
    assert set.union(*codes) == set(range(len(INSTRUCTIONS)))


def test_the_page_specifies_what_is_saved_today(tmp_path):
    trivet.compile(linear()).save(tmp_path / "linear.trivet")
    assert 4 in instruction_codes((tmp_path / "linear.trivet").read_bytes())
