"""What `trivet.ray` does without a cluster. tests/release/test_ray.py starts one."""

import pickle
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
import ray
import small_models
from onnx_cases import assert_networks_agree
from ray.data.block import BlockAccessor
from small_models import TABLE, B, W, X, run_python
from text_models import answers, save_with_tokenizer, sentences, texts_of_lengths, tiny

import trivet


class Job:
    """Calls `trivet.ray.run` on a mock of a dataset, and makes its worker in this process."""

    def __init__(self, model, columns=None, function="run", **options):
        dataset = mock.Mock(ray.data.Dataset)
        dataset.columns.return_value = columns
        getattr(trivet.ray, function)(dataset, model, **options)
        (kind,), self.options = dataset.map_batches.call_args
        self.worker = kind(*self.options["fn_constructor_args"])

    def __call__(self, **columns):
        parts = {
            name: BlockAccessor.batch_to_block({name: x})[name] if isinstance(x, np.ndarray) else x
            for name, x in columns.items()
        }
        (table,) = self.worker(pa.table(parts))
        return table


def values(table, name):
    return BlockAccessor.for_block(table).to_numpy(name)


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray must not start"))
    monkeypatch.setattr(ray, "put", lambda value: value)
    monkeypatch.setattr(ray, "get", lambda value: value)
    threads = trivet.get_num_threads()
    yield
    trivet.set_num_threads(threads)


@pytest.fixture(scope="module")
def linear():
    return trivet.compile(small_models.linear())


@pytest.fixture(scope="module")
def pair():
    return trivet.compile(small_models.sum_and_difference())


def test_ray_is_optional():
    script = """
        import sys, trivet
        assert "ray" not in sys.modules
        sys.modules["ray"] = None
        try:
            trivet.ray
        except ImportError as error:
            print(error)
    """
    assert 'pip install "trivet[ray]"' in run_python(script)


@pytest.mark.parametrize(
    "column",
    [
        X,
        X.astype(np.float64),
        X.tolist(),
        pa.array(X.tolist(), pa.large_list(pa.float32())),
        pa.array([[9] * 4, *X.tolist()], pa.list_(pa.float32(), 4))[1:],
        pa.chunked_array([X[:1].tolist(), X[1:].tolist()]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    ],
    ids=["tensors", "doubles", "lists", "large lists", "a slice", "chunks", "Arrow's tensors"],
)
def test_the_forms_of_a_column(linear, column):
    np.testing.assert_array_equal(values(Job(linear)(x=column), "y"), X @ W + B)


def test_nested_lists():
    x = np.arange(12).reshape(2, 3, 2)
    result = Job(small_models.identity(np.int32, ["n", 3, "width"]))(x=x.tolist())
    np.testing.assert_array_equal(values(result, "y"), x.astype(np.int32), strict=True)


def test_a_batch_of_equal_rows_from_a_ragged_column(linear):
    rows = np.array([X[0], X[1], X[1, :3]], object)
    column = BlockAccessor.batch_to_block({"x": rows})["x"]
    np.testing.assert_array_equal(values(Job(linear)(x=column[:2]), "y"), X @ W + B)
    with pytest.raises(trivet.InputError, match=r"ragged, with tensors of \[3\] and of \[4\]"):
        Job(linear)(x=column)


def test_bfloat16_travels_as_float32():
    graph = trivet.Graph()
    graph.output("y", -graph.input("x", ["n"], "bfloat16"))
    result = Job(graph)(x=[1.5, 257.0])
    np.testing.assert_array_equal(values(result, "y"), np.float32([-1.5, -256]), strict=True)


def test_columns_are_mapped_and_kept(pair):
    data = {"left": [5.0, 7.0], "a": [1.0, 2.0], "id": pa.array([None, 3], pa.int8())}
    result = Job(pair, inputs={"b": "left"})(**data)
    assert result.to_pydict() == data | {"id": [None, 3], "sum": [6, 9], "difference": [4, 5]}
    assert result["id"].type == pa.int8()
    job = Job(pair, inputs={"b": "left"}, outputs={"difference": "left"}, keep=["a"])
    assert job(**data).to_pydict() == {"a": [1, 2], "left": [4, 5]}
    assert Job(pair, inputs={"b": "a"}, keep=[])(**data).column_names == ["sum", "difference"]


def test_a_fixed_batch_is_filled_and_cut():
    job = Job(small_models.embedding(), dims={"n": 5})
    assert job.options["batch_size"] == 5
    for ids in ([7], [7, 0, 3], [1, 2, 3, 4, 5]):
        np.testing.assert_array_equal(values(job(ids=ids), "y"), TABLE[ids])
    with pytest.raises(trivet.InputError, match="batch_size is 4, but the model's is fixed at 5"):
        Job(small_models.embedding(), dims={"n": 5}, batch_size=4)


def test_token_types_need_no_column_but_a_mask_does(tmp_path):
    oracle, inputs = tiny("Bert"), sentences()
    oracle.save_pretrained(tmp_path)
    found = values(Job(tmp_path, list(inputs))(**inputs), "pooler_output")
    assert_networks_agree([found], [answers(oracle, inputs)["pooler_output"]])
    with pytest.raises(trivet.InputError, match='"attention_mask" needs a column'):
        Job(tmp_path, ["input_ids", "mask"])


def test_an_artifact_is_known_by_its_content(linear, tmp_path):
    linear.save(tmp_path / "model")
    job = Job(tmp_path / "model", executor="vm")
    np.testing.assert_array_equal(values(job(x=X), "y"), X @ W + B)
    with pytest.raises(trivet.InputError, match="compiled already, and takes no target"):
        Job(tmp_path / "model", target="cpu:sse")


@pytest.mark.parametrize(("cpus", "threads"), [(0, 1), (0.5, 1), (2.5, 2), (3, 3)])
def test_a_thread_for_each_whole_cpu(linear, cpus, threads):
    trivet.set_num_threads(5)
    job = Job(linear, num_cpus=cpus)
    job(x=X)
    assert (job.options["num_cpus"], trivet.get_num_threads()) == (cpus, threads)
    assert not job.options["num_gpus"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"c": "a"}}, 'no input "c": it has "b", "a"'),
        ({"inputs": ["a"]}, "inputs takes a dict"),
        ({"outputs": {"product": "p"}}, 'no output "product"'),
        ({"outputs": {"sum": "c", "difference": "c"}}, 'several outputs the column "c"'),
        ({"keep": "id"}, r'a list of columns, as in \["id"\]'),
        ({"columns": ["a", "c"]}, 'input "b" needs a column "b", and the dataset has "a", "c"'),
        ({"columns": ["a", "b"], "keep": ["id"]}, 'keep names "id"'),
        ({"columns": ["a", "b", "sum"]}, 'output "sum" would replace the column "sum"'),
        ({"columns": ["a", "b"], "outputs": {"sum": "a"}}, 'would replace the column "a"'),
        ({"batch_size": 0}, "batch_size must be a count"),
        ({"workers": 0}, "workers must be a count"),
        ({"workers": (3, 2)}, "workers must be a count"),
        ({"num_cpus": -1}, "num_cpus must be a number"),
        ({"num_gpus": "all"}, "num_gpus must be a number"),
        ({"opt_level": 1}, "compiled already, and takes no opt_level"),
    ],
)
def test_a_wrong_call_is_refused_at_once(pair, options, message):
    with pytest.raises(trivet.InputError, match=message):
        Job(pair, **options)


def test_the_dataset_comes_first(pair):
    with pytest.raises(trivet.InputError, match=r"expected a ray\.data\.Dataset first, got Model"):
        trivet.ray.run(pair, [])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[n] x, float s) => (float[n] y) { y = Mul(x, s) }", 'input "s" .* with params'),
        ("(float[2] x, float[1] s) => (float[2] y) { y = Mul(x, s) }", "differs among the inputs"),
        ("(float[n,3] x) => (float[3,n] y) { y = Transpose(x) }", r'"y" has the shape \[3,n\]'),
        ("(float[n] x) => (float[m] y) { y = Concat<axis=0>(x, x) }", r"\[8\] for 4 rows"),
    ],
)
def test_the_first_axis_must_count_the_rows(graph, message):
    with pytest.raises(trivet.InputError, match=message):
        Job(small_models.model(f"g {graph}"))(x=[1.0, 2.0])


def of_rows(body, rows="n", dtype="float"):
    graph = f"g ({dtype}[{rows},4] x) => ({dtype}[{rows},4] y) {{ {body} }}"
    constants = {"flat": [1, -1], "wide": [-1, 4], "first": 0}
    return small_models.model(graph, **{name: np.int64(x) for name, x in constants.items()})


def test_a_freed_batch_that_mixes_its_rows():
    model = of_rows("a = Reshape(x, flat) b = Softmax(a) y = Reshape(b, wide)", rows=1)
    free = {"shapes": {"x": ("batch", 4)}}
    with pytest.raises(trivet.InputError, match=r'"y" depends on the other rows.*batch_size=1'):
        Job(model, **free)
    for job in (Job(model), Job(model, batch_size=1, **free)):
        np.testing.assert_allclose(values(job(x=X[:1] * 0), "y"), [[0.25] * 4])


@pytest.mark.parametrize("rows", ["n", 2, 5])
@pytest.mark.parametrize(
    ("body", "dtype", "cause"),
    [
        ("m = ReduceMax<axes=[0]>(x) y = Sub(x, m)", "float", "the other rows"),
        ("y = CumSum<reverse=1>(x, first)", "float", "the other rows"),
        ("m = ReduceMin<axes=[0]>(x) y = Add(x, m)", "int64", "the other rows"),
        ("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", "float", "the other"),
        ("e = EyeLike(x) y = Add(x, e)", "float", "its place"),
    ],
)
def test_rows_that_are_not_independent(body, dtype, cause, rows):
    with pytest.raises(trivet.InputError, match=f"not independent.*depends on {cause}"):
        Job(of_rows(body, rows, dtype))


def test_an_answer_that_depends_on_the_size_of_the_batch():
    with pytest.raises(trivet.InputError, match="depends on the size of its batch"):
        Job(of_rows("s = Size(x) c = Cast<to=1>(s) y = Div(x, c)"))


def test_a_random_output_may_not_mix_its_rows_either():
    noisy = "r = RandomUniformLike(x) y = Add({}, r)"
    answers = values(Job(of_rows(noisy.format("x")))(x=X), "y")
    np.testing.assert_allclose(answers, X + 0.5, atol=0.501)
    with pytest.raises(trivet.InputError, match="depends on the other rows"):
        Job(of_rows("s = Softmax<axis=0>(x) " + noisy.format("s")))


def test_a_worker_checks_real_rows():
    graph = trivet.Graph()
    x = graph.input("x", ["n", 4])
    graph.outputs = {"y": x + trivet.ops.relu(x - 5).sum(0), "z": x * 2}
    job = Job(graph)  # No made-up element is as large as 5.
    np.testing.assert_array_equal(values(job(x=X[:1]), "y"), X[:1])
    with pytest.raises(trivet.InputError, match='"y" depends on the other rows'):
        job(x=X)
    np.testing.assert_array_equal(values(Job(graph, outputs={"z": "z"})(x=X), "z"), X * 2)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"z": X}, 'input "x" needs a column "x"'),
        ({"x": [[1.0] * 4, [1.0] * 3]}, "ragged, with lists of 3 and of 4 elements"),
        ({"x": [[1.0] * 4, None]}, "missing values"),
        ({"x": [[1.0, 2.0, 3.0, None]]}, "missing values"),
        ({"x": ["one", "two"]}, "holds string"),
        ({"x": X[:, :3]}, '"x"'),
    ],
)
def test_a_workers_error_survives_pickling(linear, columns, message):
    with pytest.raises(trivet.InputError, match=message) as caught:
        Job(linear)(**columns)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))
    assert isinstance(copy, ray.exceptions.UserCodeException)


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return trivet.Embedder(save_with_tokenizer(tiny("Bert"), tmp_path_factory.mktemp("bert")))


def test_a_column_of_texts_is_embedded(embedder):
    texts = texts_of_lengths(3, 0, 30)
    embedder.max_seq_length = 9
    keywords = {"prompt": "7 ", "normalize_embeddings": True, "truncate_dim": 5}
    job = Job(embedder, function="embed", column="body", output="v", keep=["id"], **keywords)
    table = job(id=[1, None, 3], body=texts)
    assert table.column_names == ["id", "v"]
    assert table["id"].to_pylist() == [1, None, 3]
    np.testing.assert_array_equal(values(table, "v"), embedder.encode(texts, **keywords))


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({}, {"body": ["1"]}, 'has "body", and no column "text"'),
        ({}, {"text": ["1"], "embedding": [1]}, 'would replace the column "embedding"'),
        ({}, {"text": ["1", None]}, "missing values"),
        ({}, {"text": [1]}, "holds int64, not texts"),
        ({"prompt_name": "absent"}, {}, "no prompt 'absent'"),
        ({"precision": "int8"}, {}, "compiled already"),
    ],
    ids=str,
)
def test_what_cannot_be_embedded(embedder, options, columns, message):
    with pytest.raises(trivet.InputError, match=message):
        Job(embedder, function="embed", **options)(**columns)
