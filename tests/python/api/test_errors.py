"""Each mistake gets an error of the right type, which names what is wrong."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from small_models import TABLE, X, embedding, linear, model, sum_and_difference

import trivet

ONNX = linear().SerializeToString()


@pytest.fixture(scope="module")
def compiled():
    return trivet.compile(ONNX)


@pytest.mark.parametrize(
    "kind", [trivet.ModelError, trivet.InputError, trivet.DeviceError, trivet.InternalError]
)
def test_errors_share_a_base_and_pickle(kind):
    assert issubclass(kind, trivet.Error)
    assert type(pickle.loads(pickle.dumps(kind("message")))) is kind


@pytest.mark.parametrize("read", [trivet.compile, trivet.load])
class TestFiles:
    def test_missing(self, read, tmp_path):
        with pytest.raises(FileNotFoundError, match="absent"):
            read(tmp_path / "absent")

    @pytest.mark.parametrize(
        "content",
        [b"", ONNX[: len(ONNX) // 2], b"<html>Not Found</html>", bytes(range(255, 0, -1))],
        ids=["empty", "cut off", "text", "noise"],
    )
    def test_not_a_model(self, read, content, tmp_path):
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(trivet.ModelError, match=r"bad\.onnx"):
            read(tmp_path / "bad.onnx")


def test_cut_off_artifact(compiled, tmp_path):
    path = tmp_path / "model.trivet"
    compiled.save(path)
    whole = path.read_bytes()
    for length in (8, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(trivet.ModelError):
            trivet.load(path)


def test_all_unsupported_operators_are_listed():
    graph = "g (float[2] x) => (float[2] z) { y = Frobnicate(x) z = Transmogrify(y) }"
    with pytest.raises(trivet.ModelError, match=r"(?s)Frobnicate.*Transmogrify"):
        trivet.compile(model(graph))


def test_unknown_source():
    with pytest.raises(trivet.InputError, match="not int"):
        trivet.compile(3)
    with pytest.raises(trivet.Error, match="resnet50"):
        trivet.compile("zoo:unicorn")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shapes": {"nothing": (1, 4)}}, "nothing"),
        ({"shapes": {"x": (1.5, 4)}}, "shapes should be"),
        ({"dims": {"nothing": 1}}, "nothing"),
        ({"dims": {"batch": "one"}}, "dims should be"),
        ({"dtypes": {"x": "quaternion"}}, "quaternion"),
        ({"dtypes": {"x": 3}}, "dtypes"),
        ({"params": {"nothing": X}}, "nothing"),
        ({"params": __file__}, "not an .npz file"),
        ({"keep_inputs": ["nothing"]}, "nothing"),
        ({"keep_inputs": "w"}, "keep_inputs should be"),
        ({"target": "abacus"}, "abacus"),
        ({"opt_level": 4}, "4"),
        ({"precision": "int7"}, "'bf16', 'int8' or 'int4', not 'int7'"),
        ({"precision": 16}, "precision should be"),
        ({"fast_math": "yes"}, "fast_math should be True or False"),
        ({"executor": "fast"}, "'auto', 'graph' or 'vm', not 'fast'"),
    ],
)
def test_wrong_option(options, words):
    with pytest.raises(trivet.InputError, match=words):
        trivet.compile(ONNX, **options)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, '"x"'),
        ({"x": X, "extra": X}, '"extra"'),
        ([X], "expected a dict"),
        ({"x": X.astype(np.int32)}, '"x".*32.*32'),
        ({"x": X.astype(np.float16)}, '"x".*float16'),
        ({"x": X.astype(np.complex64)}, '"x".*complex64'),
        ({"x": torch.zeros(2, 4, dtype=torch.bfloat16)}, '"x".*bfloat16'),
        ({"x": "text"}, '"x"'),
        ({"x": None}, '"x"'),
        ({"x": [[1.0], [1.0, 2.0]]}, '"x"'),
        ({"x": X[0]}, '"x"'),
        ({"x": X[:, :3]}, '"x".*(4.*3|3.*4)'),
    ],
)
def test_wrong_input(compiled, inputs, words):
    with pytest.raises(trivet.InputError, match=words):
        compiled.run(inputs)


def test_wrong_call(compiled):
    with pytest.raises(trivet.InputError, match="takes 1, and 2 were given"):
        compiled(X, X)
    with pytest.raises(trivet.InputError, match="by position and by name"):
        compiled(X, x=X)
    with pytest.raises(trivet.InputError, match='"x"'):
        compiled()


def test_sizes_that_disagree():
    with pytest.raises(trivet.InputError, match=r"2.*3|3.*2"):
        trivet.compile(sum_and_difference())(np.ones(2), np.ones(3))


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_token_id_out_of_range(executor):
    lookup = trivet.compile(embedding(), executor=executor)
    for token in (10, -11, 2**40):
        with pytest.raises(trivet.InputError, match=str(token)):
            lookup([0, token])
    assert_array_equal(lookup([0, 9]), TABLE[[0, 9]])


def test_wrong_benchmark(compiled):
    with pytest.raises(trivet.InputError, match="dims"):
        compiled.benchmark()
    with pytest.raises(trivet.InputError, match="not both"):
        compiled.benchmark({"x": X}, dims={"batch": 2})
    with pytest.raises(trivet.InputError, match="repeat"):
        compiled.benchmark({"x": X}, repeat=0)


def test_memory_that_cannot_be_had():
    outer = model("g (float[n,1] a, float[1,n] b) => (float[n,n] y) { y = Add(a, b) }")
    column = np.zeros((2**23, 1), np.float32)  # 2**48 bytes of output: more than can be addressed
    with pytest.raises(MemoryError):
        trivet.compile(outer)(column, column.T)


def test_saving_into_a_missing_folder(compiled, tmp_path):
    with pytest.raises(FileNotFoundError):
        compiled.save(tmp_path / "absent" / "model.trivet")
