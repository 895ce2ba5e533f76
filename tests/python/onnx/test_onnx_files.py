"""How tensors are stored, and what is said of files and models that cannot be compiled."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

X, W = noise(2, 3), noise(3, 4)


def product_model():
    return make_model("y = MatMul(x, w)", {"x": X}, {"w": W})


def assert_refused(source, message):
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><title>404</title>", "is not an ONNX model"),
        (b"PK\x03\x04" + bytes(40), "is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (product_model().SerializeToString()[:60], "is cut off"),
    ],
)
def test_file_that_is_no_model(tmp_path, content, message):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    assert_refused(path, rf'model\.onnx" {message}')


def test_every_cut_is_noticed():
    content = product_model().SerializeToString()
    for length in range(1, len(content)):
        assert_refused(content[:length], "cut off")


@pytest.mark.parametrize("opset", [0, onnx.defs.onnx_opset_version() + 1])
def test_opset_out_of_range(opset):
    model = make_model("y = Relu(x)", {"x": X}, opset=opset)
    assert_refused(model, f"has opset {opset}, and only 1 to {onnx.defs.onnx_opset_version()}")


def test_unsupported_nodes_are_listed_together():
    nodes = "a = Frob(x) b = Relu(a) c = Frob(b) y = com.example.Relu(c)"
    with pytest.raises(trivet.ModelError) as caught:
        trivet.compile(make_model(nodes, {"x": X}))
    assert str(caught.value).splitlines()[1:] == [
        '  "Frob" in nodes "a", "c"',
        '  "com.example.Relu" in node "y"',
    ]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[fc2] y = Gemm(x, x)", r'node "fc2" \(Gemm\): inner sizes differ: f32\[2,3\] times'),
        ("y = Relu<slope=2>(x)", r'node "y" \(Relu\): attribute "slope" is not supported'),
        ("y = Softmax<axis=1.0>(x)", 'attribute "axis" must be an integer'),
        ("y = Softmax<axis=2>(x)", "axis 2 is out of range for rank 2"),
        ("y = Concat(x, x)", '"axis" is missing'),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Relu(x, x)", r'input 1 \("x"\) is not supported'),
        ("y = Relu(t) t = Relu(x)", '"t" is not an input, an initializer or an earlier'),
        ("y = Relu(x) y = Neg(x)", '"y" is defined twice'),
        ("z = Relu(x)", 'output "y": "y" is not an input'),
        ("y = Cast<to=17>(x)", "element type float8e4m3fn is not supported"),
        ('y = Constant<value_string="a">()', 'attribute "value_string" is not supported'),
        ("y = Unsqueeze(x, n)", '"axes" must be known when compiling.*"n" with params='),
        ("y = Reshape(x, twice)", "more than one -1"),
        ("y = Unsqueeze(x, twice)", "axis -1 is given twice"),
        ("y = Slice(x, zero, zero, zero, zero)", "a step cannot be 0"),
        ("y = Gather(x, x)", "integers"),
        ("y = Conv(x, x)", "has no spatial axis"),
    ],
)
def test_invalid_node(nodes, message):
    weights = {"twice": i64([-1, -1]), "zero": i64([0])}
    assert_refused(make_model(nodes, {"x": X, "n": i64([3, 2])}, weights), message)


@pytest.mark.parametrize(("dtype", "name"), [(np.complex64, "complex64"), (object, "string")])
def test_unsupported_input_type(dtype, name):
    model = make_model("y = Identity(x)", {"x": (dtype, [2])})
    assert_refused(model, f'input "x": element type {name} is not supported')


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([3, 5], "takes 60 bytes, but it has 48"),
        ([2**30, 2**30], "but it has 48"),
        ([2**40, 2**40], "does not fit in 64 bits"),
        ([-3, -4], "a size cannot be -3"),
        ([1] * 15 + [3, 4], "rank 17 is over the limit"),
    ],
)
def test_weight_whose_shape_is_wrong(shape, message):
    model = product_model()
    model.graph.initializer[0].dims[:] = shape
    assert_refused(model, f'initializer "w": .*{message}')


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "?bhilBHILfd"], ids=str)
def test_weight_in_a_typed_field(dtype):
    values = np.array([0, 1, -1, 100]).astype(dtype)
    model = make_model("y = Identity(w)", {})
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    model.graph.initializer.append(helper.make_tensor("w", element_type, [4], values))
    assert_same(trivet.compile(model)(), values)


def test_a_long_chain_needs_no_deep_stack():
    nodes = " ".join(f"v{i + 1} = Identity(v{i})" for i in range(100_000))
    model = make_model(nodes, {"v0": f32([1])}, outputs=["v100000"])
    assert trivet.compile(model)(f32([7])) == 7


def save_external(folder, **entries):
    """A model whose weight is in another file, as `entries` say."""
    model = product_model()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path, monkeypatch):
    save_external(tmp_path, location="data/w.bin", offset=3, length=W.nbytes)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(b"abc" + W.tobytes() + b"d")
    monkeypatch.chdir(tmp_path)
    assert_same(trivet.compile("model.onnx")(X), X @ W)


def test_external_data_in_a_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    save_external(blobs, location="model.onnx_data").rename(blobs / "1a")
    (blobs / "2b").write_bytes(W.tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2b")
    assert_same(trivet.compile(snapshot / "model.onnx")(X), X @ W)


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "{parent}/w.bin", "link.bin"])
def test_external_data_stays_in_the_folder(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    path = save_external(tmp_path / "model", location=location.format(parent=tmp_path))
    (tmp_path / "model/link.bin").symlink_to("../w.bin")
    assert_refused(path, "is outside the model's folder")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 4}, "run past the end"),
        ({"offset": 2**64 - 1}, "run past the end"),
        ({"length": 2**63}, "run past the end"),
        ({"length": 44}, "takes 48 bytes, but it has 44"),
        ({"offset": -4}, 'has the offset "-4"'),
        ({"length": "48 bytes"}, 'has the length "48 bytes"'),
        ({"location": ""}, 'has the location ""'),
    ],
)
def test_external_data_that_is_described_wrongly(tmp_path, entries, message):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    assert_refused(save_external(tmp_path, **{"location": "w.bin"} | entries), message)


def test_external_data_that_is_missing(tmp_path):
    path = save_external(tmp_path, location="w.bin")
    with pytest.raises(FileNotFoundError, match=r"w\.bin"):
        trivet.compile(path)
    assert_refused(path.read_bytes(), "compile the model from its path")
