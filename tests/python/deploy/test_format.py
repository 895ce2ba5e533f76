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
from small_models import B, W, X, linear

import trivet

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format1"
FORMAT_2 = FIXTURES.with_name("format2")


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


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_a_stream_of_format_2_still_runs(executor):
    stream = trivet.load(FORMAT_2 / "stateful.trivet", executor=executor).stream()
    arrays = np.load(FORMAT_2 / "stateful.npz")
    outputs = np.concatenate(list(map(stream, arrays["x"], arrays["place"])))
    assert_allclose(outputs, arrays["y"], atol=1e-5, strict=True)


def test_a_decoder_of_format_2_still_generates():
    model, arrays = trivet.load(FORMAT_2 / "decoder.trivet"), np.load(FORMAT_2 / "decoder.npz")
    assert_allclose(model(arrays["ids"][None])[0, -2:], arrays["logits"], atol=1e-4)
    generator = trivet.Generator(model)
    assert_equal(
        generator.generate(arrays["ids"], max_new_tokens=20, ignore_eos=True).ids, arrays["new_ids"]
    )
    assert generator.encode([{"role": "user", "content": "!"}])[7:9] == [0, 258]


@pytest.mark.parametrize("name", ["decoder", "paged_decoder"])
def test_a_decoder_of_either_contract_takes_a_batch(name):
    generator, arrays = (
        trivet.Generator(FORMAT_2 / f"{name}.trivet"),
        np.load(FORMAT_2 / "decoder.npz"),
    )
    whole = [*arrays["ids"], *arrays["new_ids"]]
    lengths = 250, 260, 253
    texts = generator.generate_batch(
        [whole[:n] for n in lengths], max_new_tokens=10, ignore_eos=True
    )
    assert [text.ids for text in texts] == [whole[n : n + 10] for n in lengths]


# A second reader, written from the page alone. A letter is a number in `struct`'s notation, a tuple
# is a record, and a list holds the type of its items.
STRING, REGISTERS = "s", ["I"]
SECTION = ("Q", "Q", "Q")
SECTIONS = [(STRING, SECTION)]
TABLE = ([STRING], [(STRING, STRING, STRING, [STRING], SECTIONS)], SECTIONS)
TABLE_OF_FORMAT_1 = [(STRING, STRING, [STRING], SECTION, SECTION, SECTION)]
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
STATES = [("B", PORT, PORT, REGISTERS, REGISTERS)]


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


def contents(artifact):
    """Reads all of an artifact as the page says: its variants' sections, and its metadata."""

    def section(offset, size, expected):
        assert checksum(artifact[offset : offset + size]) == expected
        return artifact[offset : offset + size]

    magic, version, *place = struct.unpack_from("<8sI3Q", artifact)
    assert magic == b"\x89TRIVET\n"
    if version == 1:
        rows, metadata = decode(TABLE_OF_FORMAT_1, section(*place)), []
        variants = [dict(zip(("program", "code", "weights"), x[3:], strict=True)) for x in rows]
    else:
        required, rows, metadata = decode(TABLE, section(*place))
        variants = [dict(x[4]) for x in rows]
        assert required == ["state"] * any("state" in x for x in variants)
    assert all(x["weights"][0] % 4096 == 0 for x in variants)
    variants = [{tag: section(*place) for tag, place in x.items()} for x in variants]
    assert all(x["code"].startswith(b"\x7fELF") and x["weights"] for x in variants)
    return variants, {key: section(*place) for key, place in metadata}


def instruction_codes(artifact):
    return {kind for x in contents(artifact)[0] for kind, _ in decode(PROGRAM, x["program"])[6]}


def test_the_page_specifies_the_fixtures_which_use_every_instruction():
    codes = [instruction_codes(path.read_bytes()) for path in FIXTURES.glob("../format*/*.trivet")]
    assert set.union(*codes) == set(range(len(INSTRUCTIONS)))


def test_the_page_specifies_states_and_metadata():
    variants, _ = contents((FORMAT_2 / "stateful.trivet").read_bytes())
    states = decode(STATES, variants[0]["state"])
    found = {now[0]: (update, len(first)) for update, now, _, _, first in states}
    assert found == {"hidden": (0, 1), "past": (1, 0), "table": (2, 0)}
    _, metadata = contents((FORMAT_2 / "decoder.trivet").read_bytes())
    assert metadata["generation.context"] == b"1024"


def saved_linear(folder):
    trivet.compile(linear()).save(folder / "linear.trivet")
    return (folder / "linear.trivet").read_bytes()


def test_the_page_specifies_what_is_saved_today(tmp_path):
    assert 4 in instruction_codes(saved_linear(tmp_path))


def with_table(artifact, change):
    """The changed table goes to the end of the file."""
    offset, size, _ = decode(SECTION, artifact[12:36])
    table = change(artifact[offset : offset + size])
    header = struct.pack("<3Q", len(artifact), len(table), checksum(table))
    return artifact[:12] + header + artifact[36:] + table


def test_a_section_that_is_unknown_is_skipped_and_such_a_feature_is_refused(tmp_path):
    artifact, path = saved_linear(tmp_path), tmp_path / "later.trivet"
    three, later = struct.pack("<2I", 3, 4) + b"code", struct.pack("<I", 5) + b"later"
    four = struct.pack("<I", 4) + later + bytes(24) + three[4:]
    path.write_bytes(with_table(artifact, lambda table: four.join(table.split(three))))
    assert "later" in dict(decode(TABLE, path.read_bytes()[len(artifact) :])[1][0][4])
    assert_equal(trivet.load(path)(X), X @ W + B)
    path.write_bytes(with_table(artifact, lambda table: struct.pack("<I", 1) + later + table[4:]))
    with pytest.raises(trivet.ModelError, match='needs the feature "later"'):
        trivet.load(path)
