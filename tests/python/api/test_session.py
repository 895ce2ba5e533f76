"""`trivet.InferenceSession` beside ONNX Runtime's, and `trivet.onnx_backend`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_cases import assert_same, f32, i64, make_model, noise
from small_models import B, W, X, embedding, linear, model, run_python, sum_and_difference

import trivet
from trivet import _specialise


@pytest.fixture
def compiles(monkeypatch):
    """The keywords of each compile that succeeds."""
    calls = []

    def counting(source, **keywords):
        compiled = trivet.compile(source, **keywords)
        calls.append(keywords)
        return compiled

    monkeypatch.setattr(_specialise, "compile", counting)
    return calls


def both(proto):
    content = proto.SerializeToString()
    return trivet.InferenceSession(content), onnxruntime.InferenceSession(content)


def assert_agree(sessions, feed, names=None):
    for ours, theirs in zip(*(session.run(names, feed) for session in sessions), strict=True):
        assert_same(ours, theirs)


def summing():
    return model("""g (float[a,b] x, int64[1] axes) => (float[?] y) {
        y = ReduceSum<keepdims = 0>(x, axes)
    }""")


def with_overridable_bias():
    proto = linear()
    proto.graph.input.append(helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [3]))
    return proto


def varied():
    proto = model("""net (double[n,?,2] x, bool flag, uint8[3] u) => (double[n,?,2] y, int32[3] v) {
        y = Where(flag, x, x)
        v = Cast<to = 6>(u)
    }""")
    proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "The model.", "The graph."
    helper.set_model_props(proto, {"labels": "cat,dog", "stride": "32"})
    return proto


@pytest.mark.parametrize("make", [varied, summing, with_overridable_bias, embedding])
def test_describes_a_model_as_onnx_runtime_does(make):
    ours, theirs = both(make())
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        rows = [[(v.name, v.type, v.shape) for v in getattr(s, method)()] for s in (ours, theirs)]
        assert rows[0] == rows[1]
    assert ours.get_providers() == ["CPUExecutionProvider"]


def test_metadata():
    ours, theirs = (session.get_modelmeta() for session in both(varied()))
    for field in (name for name in dir(theirs) if not name.startswith("_")):
        assert getattr(ours, field) == getattr(theirs, field)


def test_an_undeclared_output_is_described_from_the_compiled_model():
    [y] = trivet.InferenceSession(make_model("y = Neg(x)", {"x": ("f", ["n", 2])})).get_outputs()
    assert (y.type, y.shape) == ("tensor(float)", ["n", 2])


def test_takes_onnx_runtimes_arguments(tmp_path):
    path = tmp_path / "linear.onnx"
    onnx.save(linear(), path)
    providers = [("CPUExecutionProvider", {}), "CUDAExecutionProvider"]
    for source in (path, str(path), path.read_bytes()):
        session = trivet.InferenceSession(source, onnxruntime.SessionOptions(), providers)
        outputs = session.run(
            output_names=["y"], input_feed={"x": X}, run_options=onnxruntime.RunOptions()
        )
        assert_same(outputs[0], X @ W + B)


@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": ["CUDAExecutionProvider"], "provider_options": [{"device_id": 99}]},
        {"providers": [("CUDAExecutionProvider", {"device_id": 99}), "CPUExecutionProvider"]},
        {"providers": ["CoreMLExecutionProvider", "CPUExecutionProvider"]},
    ],
)
def test_warns_when_the_cpu_stands_in_for_another_provider(arguments):
    with pytest.warns(UserWarning, match="runs this on the CPU"):
        session = trivet.InferenceSession(linear(), **arguments)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert_same(session.run(None, {"x": X})[0], X @ W + B)


@pytest.mark.parametrize("names", [None, [], ["difference"], ["difference", "sum"]])
def test_picks_outputs(names):
    assert_agree(both(sum_and_difference()), {"a": noise(3), "b": f32([1, 2, 3])}, names)


def test_one_compile_serves_all_sizes(compiles):
    sessions = both(linear())
    for batch in (1, 5, 0):
        assert_agree(sessions, {"x": noise(batch, 4)})
    assert len(compiles) == 1


def test_specialises_on_an_axis_and_keeps_the_result(compiles):
    sessions = both(summing())
    for axis, shape in [(0, (2, 3)), (1, (2, 3)), (0, (4, 5)), (1, (1, 7))]:
        assert_agree(sessions, {"x": noise(*shape), "axes": i64([axis])})
    assert [call["params"]["axes"].tolist() for call in compiles] == [[0], [1]]
    with pytest.raises(trivet.ModelError, match="axis 5"):
        sessions[0].run(None, {"x": noise(2, 3), "axes": i64([5])})
    with pytest.raises(trivet.ModelError, match=r'"axes".*params=') as refusal:
        trivet.compile(summing())
    assert refusal.type is trivet.ModelError


def test_specialises_on_a_size_that_decides_a_rank(compiles):
    sessions = both(make_model("y = Reshape(x, s)", {"x": ("f", ["n"]), "s": ("l", [None])}))
    for shape in ([6], [2, 3], [3, 2], [1, 2, 3]):
        assert_agree(sessions, {"x": noise(6), "s": i64(shape)})
    assert len(compiles) == 3


def test_specialises_on_an_undeclared_rank(compiles):
    sessions = both(make_model("y = Softmax(x)", {"x": ("f", None)}))
    assert sessions[0].get_inputs()[0].shape == sessions[1].get_inputs()[0].shape
    for shape in [(3,), (2, 3), (4, 5)]:
        assert_agree(sessions, {"x": noise(*shape)})
    assert len(compiles) == 2


def test_specialises_on_sizes_that_the_general_model_refuses(compiles):
    sessions = both(make_model("y = Squeeze(x)", {"x": ("f", ["n", 1, 3])}))
    for n in (2, 1, 4, 1):
        assert_agree(sessions, {"x": noise(n, 1, 3)})
    assert len(compiles) == 2


def test_sizes_of_one_name_may_differ(compiles):
    like = ("f", ["n"])
    sessions = both(make_model("y = Concat<axis = 0>(a, b)", {"a": like, "b": like}))
    for n in (2, 3, 4):
        assert_agree(sessions, {"a": noise(2), "b": noise(n)})
    assert len(compiles) == 2


def test_a_feed_may_override_an_initializer(compiles):
    sessions = both(with_overridable_bias())
    for feed in ({"x": X}, {"x": X, "b": -B}, {"x": X, "b": 2 * B}, {"x": X}):
        assert_agree(sessions, feed)
    assert len(compiles) == 2


def test_the_cache_is_bounded(compiles, monkeypatch):
    monkeypatch.setattr(_specialise, "MAX_CACHED_MODELS", 2)
    session = trivet.InferenceSession(summing())
    for axis in (0, 1, 0, -1, 0, 1):
        session.run(None, {"x": X, "axes": i64([axis])})
    assert [call["params"]["axes"].item() for call in compiles] == [0, 1, -1, 1]


def test_threads_share_each_compile(compiles):
    session = trivet.InferenceSession(summing())

    def check(i):
        assert_same(session.run(None, {"x": X + i, "axes": i64([i % 2])})[0], (X + i).sum(i % 2))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(64)))
    assert len(compiles) == 2


def test_a_later_compile_never_reads_another_model(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(summing(), path)
    waiting = trivet.InferenceSession(path)
    onnx.save(with_overridable_bias(), path)
    assert_same(waiting.run(None, {"x": X, "axes": i64([0])})[0], X.sum(0))
    compiled = trivet.InferenceSession(path)
    path.unlink()
    assert_same(compiled.run(None, {"x": X})[0], X @ W + B)
    with pytest.raises(trivet.ModelError, match="has changed"):
        compiled.run(None, {"x": X, "b": B})


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (["z"], {"ids": i64([1])}, 'no output "z"'),
        (None, {}, 'input "ids" is missing'),
        (None, {"ids": i64([1]), "more": X}, 'no input "more"'),
        (None, {"ids": i64([[1]])}, "the rank must be 1, not 2"),
        (None, {"ids": f32([1])}, "element types differ"),
        (None, {"ids": i64([10])}, "index 10 is out of range"),
    ],
)
def test_a_bad_feed_compiles_nothing(compiles, names, feed, message):
    session = trivet.InferenceSession(embedding())
    with pytest.raises(trivet.InputError, match=message):
        session.run(names, feed)
    assert len(compiles) == 1


def test_sizes_that_no_model_takes_are_an_input_error():
    inputs = {"a": ("f", ["n"]), "b": ("f", ["m"])}
    session = trivet.InferenceSession(make_model("y = Add(a, b)", inputs))
    with pytest.raises(trivet.InputError, match=r'node "y" \(Add\)'):
        session.run(None, {"a": noise(2), "b": noise(3)})


def test_a_bad_model_fails_at_once(tmp_path):
    with pytest.raises(trivet.ModelError, match="Nonesuch"):
        trivet.InferenceSession(make_model("y = Nonesuch(x)", {"x": ("f", None)}))
    with pytest.raises(trivet.ModelError, match="not an ONNX model"):
        trivet.InferenceSession(b"hello")
    with pytest.raises(FileNotFoundError):
        trivet.InferenceSession(tmp_path / "missing.onnx")
    with pytest.raises(trivet.InputError, match="opt_level"):
        trivet.InferenceSession(linear(), opt_level=7)


def test_a_session_needs_no_onnx(tmp_path):
    onnx.save(summing(), tmp_path / "sum.onnx")
    script = """
        import sys
        sys.modules["onnx"] = None
        import trivet
        session = trivet.InferenceSession(sys.argv[1])
        print(*session.run(None, {"x": [[1.0, 2.0]], "axes": [1]}))
    """
    assert run_python(script, tmp_path / "sum.onnx") == "[3.]"


def test_backend_takes_a_list_a_dict_or_an_array():
    prepared = trivet.onnx_backend.prepare(with_overridable_bias(), "CPU", opt_level=1)
    for inputs in ([X], (X,), {"x": X}, X):
        outputs = prepared.run(inputs)
        assert_same(outputs[0], X @ W + B)
        assert outputs["y"] is outputs.y is outputs[0]
    with pytest.raises(trivet.InputError, match="2 were given"):
        prepared.run([X, B])
    assert_same(trivet.onnx_backend.run_model(summing(), [X, i64([1])])[0], X.sum(1))


def test_backend_runs_a_node():
    run_node = trivet.onnx_backend.run_node
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_same(run_node(clip, [X, f32(3)])[0], np.minimum(X, 3))
    assert_same(run_node(helper.make_node("Add", ["x", "x"], ["y"]), [X, X])[0], X + X)
    squeeze = helper.make_node("Squeeze", ["x"], ["y"], axes=[0])
    assert_same(run_node(squeeze, [X[:1]], opset_version=11)[0], X[0])


def test_backend_says_what_it_supports():
    backend = trivet.onnx_backend
    assert backend.supports_device("CPU")
    assert not any(map(backend.supports_device, ["CUDA:99", "CUDA:x", "TPU"]))
    assert backend.is_compatible(summing())
    assert not backend.is_compatible(linear(), "CUDA:99")
    assert not backend.is_compatible(make_model("y = Nonesuch(x)", {"x": X}))
    for device in ("CUDA:99", "TPU"):
        with pytest.raises(trivet.DeviceError):
            backend.prepare(linear(), device)


def test_a_later_compile_does_not_take_other_external_weights(tmp_path):
    source = make_model("y = Add(x, w)", {"x": (np.float32, None)}, {"w": np.ones(2, "f")})
    path = tmp_path / "m.onnx"
    onnx.save(source, path, save_as_external_data=True, location="w.data", size_threshold=0)
    session = trivet.InferenceSession(path)
    session.run(None, {"x": np.zeros(2, "f")})
    (tmp_path / "w.data").write_bytes(np.zeros(3, "f").tobytes())
    with pytest.raises(trivet.ModelError, match=r'w\.data" has changed'):
        session.run(None, {"x": np.zeros((1, 2), "f")})


def test_each_compile_of_a_seeded_session_draws_other_numbers():
    source = make_model("y = RandomNormalLike(x)", {"x": (np.float32, None)})
    session = trivet.InferenceSession(source, seed=1)
    first, second = (session.run(None, {"x": np.zeros(shape, "f")})[0] for shape in [2, (1, 2)])
    assert (first != second).all()
