"""The Open Inference Protocol, through Triton's client."""

import ml_dtypes
import numpy as np
import pytest
import small_models
from servers import serving
from small_models import TABLE, B, W, X
from tritonclient.http import InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import trivet

PATH = "/v2/models/model/infer"
TYPES = {
    "bool": np.array([True, False]),
    "uint8": np.array([0, 255], np.uint8),
    "int64": np.array([-(2**63), 2**63 - 1]),
    "uint64": np.array([0, 2**64 - 1], np.uint64),
    "float16": np.array([0.1, 65504], np.float16),
    "bfloat16": np.array([0.1, 1e30], ml_dtypes.bfloat16),
    "float": np.array([0.1, np.inf, -np.inf, np.nan], np.float32),
    "double": np.array([0.1, 1e300]),
}


def tensor(name, x, binary=True):
    return InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, binary)


def in_json(name, x):
    datatype = np_to_triton_dtype(x.dtype)
    return {"name": name, "shape": x.shape, "datatype": datatype, "data": x.tolist()}


def first_output(reply):
    output = reply.content["outputs"][0]
    return np.reshape(np.float32(output["data"]), output["shape"])


@pytest.fixture(scope="module")
def linear():
    with serving(small_models.linear()) as server:
        yield server


@pytest.fixture(scope="module")
def echo():
    """It gives back an input of each type."""
    ins, outs = (", ".join(f"{x}[n_{x}] {side}_{x}" for x in TYPES) for side in ("x", "y"))
    body = " ".join(f"y_{x} = Identity(x_{x})" for x in TYPES)
    model = small_models.model(f"g ({ins}) => ({outs}) {{ {body} }}")
    with serving(model, name="some/echo") as server:
        yield server


def test_health_and_metadata(linear):
    client = linear.triton()
    assert all(
        [client.is_server_live(), client.is_server_ready(), client.is_model_ready("model", "1")]
    )
    assert not any([client.is_model_ready("other"), client.is_model_ready("model", "2")])
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = client.get_model_metadata("model")
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, 3]}]


@pytest.mark.parametrize("binary", [True, False])
def test_an_inference(binary, linear):
    outputs = None if binary else [InferRequestedOutput("y", binary_data=False)]
    result = linear.triton().infer("model", [tensor("x", X, binary)], "1", outputs, request_id="7")
    np.testing.assert_array_equal(result.as_numpy("y"), X @ W + B)
    assert ("data" in result.get_output("y"), result.get_response()["id"]) == (not binary, "7")


@pytest.mark.parametrize("parity", [0, 1])
def test_every_type_goes_both_ways_in_both_forms(parity, echo):
    """The client has bfloat16 only as bytes."""
    binary = {name: i % 2 == parity or name == "bfloat16" for i, name in enumerate(TYPES)}
    inputs = [tensor(f"x_{name}", x, binary[name]) for name, x in TYPES.items()]
    outputs = [InferRequestedOutput(f"y_{name}", binary[name]) for name in reversed(TYPES)]
    result = echo.triton().infer("some/echo", inputs, outputs=outputs)
    for name, x in TYPES.items():
        assert result.as_numpy(f"y_{name}").tobytes() == x.tobytes(), name


def test_numbers_that_json_lacks_go_as_strings(echo):
    words = [0.5, "Infinity", "-Infinity", "NaN"]
    inputs = [in_json(f"x_{name}", x) for name, x in TYPES.items()]
    inputs[list(TYPES).index("float")]["data"] = words
    body = {"inputs": inputs, "outputs": [{"name": "y_float"}, {"name": "y_bfloat16"}]}
    floats, halves = echo.ask("/v2/models/some/echo/infer", body).content["outputs"]
    assert (floats["data"], halves["data"]) == (words, TYPES["bfloat16"].tolist())


@pytest.mark.parametrize(
    ("name", "element"),
    [("uint8", 256), ("uint8", -1), ("int64", 1.5), ("bool", 1), ("double", 10**400)]
    + [("double", x) for x in ("1", None, True, [], {})],
    ids=lambda x: str(x)[:9],
)
def test_an_element_of_another_type_is_refused(name, element, echo):
    given = in_json(f"x_{name}", TYPES[name])
    given["data"][-1] = element
    status, content, _ = echo.ask("/v2/models/some/echo/infer", {"inputs": [given]})
    assert (status, content) == (
        400,
        {"error": f'"x_{name}" has an element that is no {given["datatype"]}'},
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "z"}, "unknown"),
        ({"datatype": "FP64"}, "FP32"),
        ({"shape": [4, 2]}, "nested"),
        ({"shape": [-1, 4]}, "shape"),
        ({"shape": [2**62, 2**62, 0], "data": []}, "too large"),
        ({"shape": [8], "data": [0] * 8}, '"x"'),
        ({"data": [0] * 7}, "7 elements"),
        ({"data": None}, "either"),
        ({"data": None, "parameters": {"binary_data_size": 32}}, "0 bytes follow"),
        ({"data": None, "parameters": {"binary_data_size": 0}}, "needs 32"),
        ({"parameters": {"shared_memory_region": "a"}}, "not supported"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_bad_input_is_a_400(change, cause, linear):
    status, content, _ = linear.ask(PATH, {"inputs": [in_json("x", X) | change]})
    assert status == 400
    assert cause in content["error"]


def test_other_bad_requests(linear):
    client, inputs = linear.triton(), [tensor("x", X)]
    for keywords, cause in (
        ({"inputs": []}, '"x"'),
        ({"inputs": inputs * 2}, "twice"),
        ({"inputs": inputs, "sequence_id": 1}, "sequence_id is not supported"),
        (
            {"inputs": inputs, "outputs": [InferRequestedOutput("y", class_count=2)]},
            "classification",
        ),
        ({"inputs": inputs, "request_compression_algorithm": "gzip"}, "compressed"),
    ):
        with pytest.raises(InferenceServerException, match=cause):
            client.infer("model", **keywords)
    for length in ("-1", "3", "²", "9" * 5000):
        assert linear.ask(PATH, {}, inference_header_content_length=length).status == 400


def test_requests_are_stacked_and_a_bad_one_fails_alone(turnstile):
    rows = [[0], [1, 2], [77], [3], [4, 5, 6], [7]]
    with serving(small_models.embedding(), max_batch_rows=5) as server:
        bodies = [{"inputs": [in_json("ids", np.array(ids))]} for ids in rows]
        replies = turnstile.gather(server, PATH, bodies)
    assert turnstile.batches == [1, 4, 1, 1, 1, 1, 1]
    assert (replies.pop(2).status, rows.pop(2)) == (400, [77])
    for ids, reply in zip(rows, replies, strict=True):
        np.testing.assert_array_equal(first_output(reply), TABLE[ids])


def test_a_size_of_batch_is_checked_once_and_then_takes_one_run(turnstile, monkeypatch):
    sizes, run = [], trivet.Model.run
    with serving(small_models.linear(), max_batch_rows=2) as server:
        monkeypatch.setattr(trivet.Model, "run", lambda *x: sizes.append(len(x[1]["x"])) or run(*x))
        bodies = [{"inputs": [in_json("x", X[:1] + i)]} for i in range(5)]
        replies = turnstile.gather(server, PATH, bodies)
    assert sizes == [1, *[1, 1, 2, 2, 2], 2]
    for i, reply in enumerate(replies):
        np.testing.assert_array_equal(first_output(reply), (X[:1] + i) @ W + B)


@pytest.mark.parametrize(
    ("body", "batches"),
    [
        ("y = Softmax <axis = 0> (x)", [1] * 6),
        ("top = ReduceMax(x) y = Div(x, top)", [1] * 6),
        # Made-up rows are too small to show it, so the first real batch does.
        ("top = ReduceMax(x) m = Max(top, floor) y = Div(x, m)", [1, 2, 1, 1, 1]),
    ],
)
def test_rows_that_depend_on_each_other_run_alone(body, batches, turnstile):
    graph = f"g (float[n,4] x) => (float[n,4] y) {{ {body} }}"
    model = trivet.compile(small_models.model(graph, floor=np.array(100, np.float32)))
    rows = [X[1:] * 100 * i for i in range(1, 7)]
    with serving(model, max_batch_rows=2) as server:
        replies = turnstile.gather(server, PATH, [{"inputs": [in_json("x", x)]} for x in rows])
    assert turnstile.batches == batches
    for x, reply in zip(rows, replies, strict=True):
        np.testing.assert_array_equal(first_output(reply), model(x))


@pytest.mark.parametrize("shape", [[2**40, 2**20], [2**62, 2**62], [-1, 1]], ids=str)
def test_a_size_that_the_model_cannot_make_is_a_4xx(shape):
    graph = "g (float[1] x, int64[2] to) => (float[a,b] y) { y = Expand(x, to) }"
    inputs = [in_json("x", X[0, :1]), in_json("to", np.array(shape))]
    with serving(small_models.model(graph)) as server:
        assert server.ask(PATH, {"inputs": inputs}).status // 100 == 4


def test_no_rows_give_no_rows(linear):
    assert linear.triton().infer("model", [tensor("x", X[:0])]).as_numpy("y").shape == (0, 3)


def test_a_model_with_state_is_refused():
    graph = """g (float[1] x, float[1] old) => (float[1] y, float[1] new) {
        new = Add(x, old)
        y = Neg(new)
    }"""
    with pytest.raises(trivet.ModelError, match="state"):
        trivet.serve.app(small_models.model(graph), state={"old": "new"})
