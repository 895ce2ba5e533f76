"""MXNet's two formats: old forms, where weights come from, and damaged or mismatched files."""

import json
import struct

import numpy as np
import pytest
from mxnet_files import TYPES, V1, V2, V3, Export, params, record, sizes, symbol

import trivet
from trivet import InputError, ModelError, _core

X = np.float32([[1, 2, 3], [-4, 5, 0.5]])
W = np.float32([[1, 0, -1], [2, 3, 4]])
B = np.float32([10, 20])
SHAPES = {"data": X.shape}
DENSE = symbol(
    "data",
    "fc_weight",
    "fc_bias",
    ("FullyConnected", "fc", "data fc_weight fc_bias", {"num_hidden": "2"}),
)
WEIGHTS = params({"arg:fc_weight": record(W), "arg:fc_bias": record(B)})


@pytest.fixture
def saved(tmp_path):
    def save(weights, graph=DENSE, epoch=0):
        (tmp_path / f"m-{epoch:04}.params").write_bytes(weights)
        (tmp_path / "m-symbol.json").write_bytes(graph)
        return tmp_path / "m-symbol.json"

    return save


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        (tmp_path / "w.params").write_bytes(content)
        return {name: x.copy() for name, x in _core.read_params(tmp_path / "w.params").items()}

    return read_content


def apply(op, x, version=10901, **attributes):
    graph = symbol("data", (op, "y", "data", attributes), version=version)
    return trivet.compile(graph, shapes={"data": x.shape})(x)


@pytest.mark.parametrize("version", [None, V1, V2, V3])
def test_every_version_of_a_record_with_every_type(version, read):
    arrays = {name: np.arange(3).astype(name).reshape(1, 3) for name in TYPES}
    found = read(params({name: record(x, version) for name, x in arrays.items()}))
    for name, x in arrays.items():
        np.testing.assert_array_equal(found[name], x, strict=True)


def test_placeholders_scalars_and_empty_tensors(read):
    found = read(
        params(
            {
                "none": struct.pack("<I", 0),
                "none_v2": struct.pack("<Ii", V2, 0) + sizes(()),
                "none_v3": struct.pack("<Iii", V3, 0, -1),
                "scalar": record(np.array(7, "float32"), V3),
                "empty": record(np.zeros((0, 2), "int32"), V3),
            }
        )
    )
    assert {name: x.shape for name, x in found.items()} == {"scalar": (), "empty": (0, 2)}
    assert found["scalar"] == 7


def sparse_rows(rows, values, shape):
    head = struct.pack("<Ii", V2, 1) + sizes(values.shape) + sizes(shape)
    types = struct.pack("<4i", 1, 0, 0, 6) + sizes([len(rows)])
    return head + types + values.tobytes() + np.int64(rows).tobytes()


def test_sparse_rows(read):
    found = read(params({"w": sparse_rows([0, 2], W, (3, 3))}))
    np.testing.assert_array_equal(found["w"], [W[0], [0, 0, 0], W[1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"no weights", "not an .npz file, nor a .params"),
        (struct.pack("<3Q", 0x112, 0, 1 << 60), "tensor 1 of .*cut off"),
        (params({"w": struct.pack("<Iii", V2, 0, 1 << 30)}), "rank 1073741824"),
        (params({"w": struct.pack("<Ii", V2, 7)}), "storage type 7"),
        (
            params({"w": struct.pack("<I", V1) + sizes([1]) + struct.pack("<3i", 1, 0, 13)}),
            "code 13",
        ),
        (params({"w": struct.pack("<I", V1) + sizes([-2]) + bytes(12)}), r"shape \[-2\]"),
        (params({"w": struct.pack("<I", V1) + sizes([1 << 32] * 2) + bytes(12)}), "has the shape"),
        (params({"w": struct.pack("<I", V1) + sizes([1 << 32]) + bytes(12)}), "cut off"),
        (params({"w": sparse_rows([0, 3], W, (3, 3))}), r"sparse index 3, outside \[0, 3\)"),
        (params({"w": sparse_rows([0], W, (3, 3))}), "indices do not fit"),
        (params({"w": sparse_rows([0, 1], W, (3, 4))}), "not whole rows"),
        (struct.pack("<3Q", 0x112, 0, 1) + record(W) + bytes(8), "1 tensors, but 0 names"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_damaged_weights(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("content", [WEIGHTS, Export("numpy_image").params.read_bytes()], ids=len)
def test_weights_cut_off_anywhere(content, saved):
    for length in range(0, len(content), 1 + len(content) // 200):
        with pytest.raises(ModelError, match=r"m-0000.params.* cut off"):
            trivet.compile(saved(content[:length]), shapes=SHAPES)


@pytest.mark.parametrize("name", ["layers", "windows", "classifier"])
def test_changed_bytes_give_a_graph_or_an_error(name, saved):
    export = Export(name)
    random = np.random.default_rng(0)
    refused = 0
    for trial in range(120):
        files = [bytearray(export.params.read_bytes()), bytearray(export.symbol.read_bytes())]
        content = files[trial % 2]
        digits = [i for i, byte in enumerate(content) if chr(byte).isdigit() or byte < 3]
        content[random.choice(digits)] = random.choice(list(b"0123456789-\xff"))
        try:
            trivet.import_model(saved(*files), **export.options())
        except (ModelError, InputError):
            refused += 1
    assert 0 < refused < 120


def test_one_of_several_epochs_must_be_named(saved, tmp_path):
    saved(WEIGHTS, epoch=9)
    path = saved(b"damaged", epoch=10)
    for some in ({}, {"fc_bias": B}):
        with pytest.raises(InputError, match=r"epochs .*m-0010.params.*m-0009.params.*--params"):
            trivet.compile(path, shapes=SHAPES, params=some)
    for whole in (tmp_path / "m-0009.params", {"fc_weight": W, "fc_bias": B}):
        model = trivet.compile(path, shapes=SHAPES, params=whole)
        np.testing.assert_array_equal(model(X), X @ W.T + B)


@pytest.mark.parametrize("length", [0, -1, 3])
def test_a_sequence_has_a_last_element_only_within_it(length):
    steps = np.arange(4, dtype="float32").reshape(2, 2)
    node = "SequenceLast", "y", "data lengths", {"use_sequence_length": "True"}
    last = trivet.compile(symbol("data", "lengths", node), shapes={"data": (2, 2), "lengths": (2,)})
    np.testing.assert_array_equal(last(steps, np.float32([2, 1])), [2, 1])
    with pytest.raises(InputError, match="under 1" if length < 1 else "index 2"):
        last(steps, np.float32([2, length]))


def test_a_checkpoint_is_not_completed_from_another(saved, tmp_path):
    (tmp_path / "part.params").write_bytes(params({"arg:fc_bias": record(B)}))
    with pytest.raises(InputError, match='lacks the weights "fc_weight"'):
        trivet.compile(saved(WEIGHTS), shapes=SHAPES, params=tmp_path / "part.params")


def test_a_graph_keeps_its_weights_when_they_are_exported_again(saved):
    graph = trivet.import_model(saved(WEIGHTS), shapes=SHAPES)
    saved(b"")
    np.testing.assert_array_equal(trivet.compile(graph, shapes=SHAPES)(X), X @ W.T + B)


@pytest.mark.parametrize("attributes", [{"pad": "(1, 1)"}, {"pooling_convention": "full"}])
def test_the_first_pooling_pads_in_its_own_way(attributes):
    with pytest.raises(ModelError, match="not supported"):
        apply("Pooling_v1", np.ones((1, 1, 3, 3), "float32"), kernel="(2, 2)", **attributes)


def test_the_order_of_a_sort_in_numpy_mode():
    np.testing.assert_array_equal(apply("sort", X, is_ascend_s="0"), -np.sort(-X))


def test_params_replace_some_weights_or_all(saved, tmp_path):
    model = trivet.compile(saved(WEIGHTS), shapes=SHAPES, params={"fc_bias": -B})
    np.testing.assert_array_equal(model(X), X @ W.T - B)
    np.savez(tmp_path / "other.npz", **{"arg:fc_weight": -W, "arg:fc_bias": B})
    model = trivet.compile(saved(b"never read"), shapes=SHAPES, params=tmp_path / "other.npz")
    np.testing.assert_array_equal(model(X), B - X @ W.T)


def test_a_symbol_in_memory_takes_its_weights_from_params():
    weights = {"arg:fc_weight": W.astype("float64"), "fc_bias": B}
    model = trivet.compile(DENSE, shapes={"data": ("batch", 3)}, params=weights)
    np.testing.assert_array_equal(model(X), X @ W.T + B, strict=True)
    with pytest.raises(InputError, match='params names "typo"'):
        trivet.compile(DENSE, shapes=SHAPES, params=weights | {"typo": B})


def test_a_weight_from_either_place_can_stay_an_input(saved):
    for source, given in [(saved(WEIGHTS), None), (DENSE, {"fc_weight": W, "fc_bias": B})]:
        model = trivet.compile(source, shapes=SHAPES, params=given, keep_inputs=["fc_weight"])
        np.testing.assert_array_equal(model(data=X, fc_weight=2 * W), 2 * X @ W.T + B)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"arg:fc_weight": W}, r'm-0000.params" lacks the weights "fc_bias"$'),
        ({"0.weight": W, "0.bias": B}, '"0.bias", are not the graph\'s.*save_parameters'),
        ({"fc_weight": W.T, "fc_bias": B}, r'node "fc" .* are f32\[3,2\], but num_hidden is 2'),
        ({"fc_weight": W[:, :2], "fc_bias": B}, 'node "fc" .*inner sizes differ'),
        ({"fc_weight": W, "fc_bias": B[:1]}, 'node "fc" .*the bias'),
    ],
)
def test_mismatched_weights(weights, message, saved):
    path = saved(params({name: record(x) for name, x in weights.items()}))
    with pytest.raises(ModelError, match=message):
        trivet.compile(path, shapes=SHAPES)


def test_a_weight_of_another_shape_than_gluon_noted():
    export = Export("classifier")
    weights = _core.read_params(export.params) | {"arg:bertclassifier0_dense0_bias": np.zeros(3)}
    with pytest.raises(InputError, match=r'dense0_bias" the shape \[3\], but the graph has \(2,\)'):
        export.compile(params=weights)


def test_no_weights_at_all():
    with pytest.raises(InputError, match=r'"fc_weight", "fc_bias", and no .params file.*--params'):
        trivet.compile(DENSE, shapes=SHAPES)
    with pytest.raises(ModelError, match=r"only weights: name the -symbol.json"):
        trivet.compile(Export("resnet").params)


def test_a_missing_or_misnamed_shape():
    path = Export("classifier").symbol
    with pytest.raises(InputError, match='give those of "data1", "data2" with shapes= or --shape'):
        trivet.compile(path, shapes={"data0": (1, 4)})
    with pytest.raises(InputError, match=r'shapes names "data".*"data0", "data1", "data2"'):
        trivet.compile(path, shapes={"data": (1, 4)})


def test_a_shape_that_the_graph_notes_is_the_default():
    graph = symbol(("null", "data", "", {"__shape__": "(0, 3)"}), ("relu", "y", "data", {}))
    np.testing.assert_array_equal(trivet.compile(graph)(X), np.maximum(X, 0))


@pytest.mark.parametrize("key", ["param", "attr"])
def test_a_module_of_version_0_8(key, saved):
    graph = symbol(
        *["data", "bn_gamma", "bn_beta", "softmax_label"],
        ("BatchNorm", "bn", "data bn_gamma bn_beta", {"eps": "0", "gamma_lr_mult": "2"}),
        ("Reshape", "flat", "bn", {"target_shape": "(0L, 2L)", "ctx_group": "stage1"}),
        ("Softmax", "softmax", "flat softmax_label", {"grad_scale": "1"}),
        version=None,
        key=key,
    )
    names = ["arg:bn_gamma", "arg:bn_beta", "aux:bn_moving_mean", "aux:bn_moving_var"]
    values = [W[0], W[1], X[0], np.float32([4, 1, 16])]
    weights = params({name: record(x, None) for name, x in zip(names, values, strict=True)})
    model = trivet.compile(saved(weights, graph), shapes=SHAPES)
    powers = np.exp((X - X[0]) / [2, 1, 4] + W[1]).reshape(3, 2)
    result = model.run({"data": X})["softmax_output"]
    np.testing.assert_allclose(result, powers / powers.sum(1, keepdims=True), 1e-5)


def test_attr_wins_over_param():
    graph = json.loads(
        symbol("data", ("clip", "y", "data", {"a_min": "0", "a_max": "1"}), key="param")
    )
    graph["nodes"][1]["attr"] = {"a_max": "2"}
    model = trivet.compile(json.dumps(graph).encode(), shapes=SHAPES)
    np.testing.assert_array_equal(model(X), X.clip(0, 2))


def test_an_axis_of_minus_one_once_meant_none():
    np.testing.assert_array_equal(apply("argmax", X, version=904, axis="-1"), [4])
    np.testing.assert_array_equal(apply("argmax", X, version=905, axis="-1"), [2, 1])


def test_forms_that_mxnet_cannot_run_on_a_cpu():
    line = np.float32([[[1, 5, 2, 4, 3]]])
    pooled = apply("Pooling", line, kernel="3", stride="2", pooling_convention="same")
    np.testing.assert_array_equal(pooled, [[[5, 4, 3]]])
    attributes = {"kernel": "(1, 1)", "num_filter": "2", "layout": "NHWC", "no_bias": "true"}
    graph = symbol("data", "w", ("Convolution", "y", "data w", attributes))
    model = trivet.compile(graph, shapes={"data": (1, 1, 2, 3)}, params={"w": W[:, None, None]})
    np.testing.assert_array_equal(model(X[None, None])[0, 0], X @ W.T)


def test_all_unknown_operators_are_listed_before_any_shape_is_asked_for():
    nodes = [("RNN", "a", "data", {}), ("Custom", "b", "a", {}), ("RNN", "c", "b", {})]
    with pytest.raises(ModelError, match='"Custom" in node "b"\n  "RNN" in nodes "a", "c"'):
        trivet.compile(symbol("data", *nodes))


def test_all_refused_nodes_are_listed_but_not_those_after_them():
    nodes = [("relu", "a", "data", {"slope": "1"}), ("Dropout", "b", "data", {"mode": "always"})]
    with pytest.raises(ModelError) as error:
        trivet.compile(symbol("data", *nodes, ("elemwise_add", "c", "a b", {})), shapes=SHAPES)
    assert str(error.value).splitlines() == [
        'node "a" (relu): attribute "slope" is not supported',
        'node "b" (Dropout): mode "always" drops at random, even in inference',
    ]


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("expand_dims", {}, '"axis" is missing'),
        ("expand_dims", {"axis": "one"}, '"axis" is "one", not an integer'),
        ("sum", {"keepdims": "yes"}, "not True or False"),
        ("transpose", {"axes": "(1, None)"}, "not a tuple of integers"),
        ("Cast", {"dtype": "complex64"}, "not an element type"),
        ("Activation", {"act_type": "swish"}, '"swish" is not supported'),
        ("Pad", {"mode": "wrap", "pad_width": "(0,0,1,1)"}, "constant, edge, reflect"),
        ("Reshape", {"shape": "(0, 0, 0)"}, "more axes than the input's 2"),
        ("Reshape", {"shape": "(0, -4, 2, -1)"}, "3 cannot be split"),
        ("Reshape", {"shape": "(0, -4, 3)"}, "followed by two sizes"),
        ("SliceChannel", {"num_outputs": "2"}, "3 cannot be split into 2"),
        ("SliceChannel", {"num_outputs": "0"}, "not from 1 to"),
        ("slice_axis", {"axis": "1", "begin": "1", "end": "4"}, "beyond a size of 3"),
        ("elemwise_add", {}, "input 1 is missing"),
    ],
)
def test_a_bad_node_is_named(op, attributes, message):
    with pytest.raises(ModelError, match=rf'node "y" \({op}\): .*{message}'):
        apply(op, X, **attributes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DENSE[:-9], "not valid JSON"),
        (b'{"model_type": "bert"}', "not a graph of MXNet's"),
        (DENSE.replace(b"[2, 0]", b"[3, 0]"), '"inputs" in .*from 0 to 2'),
        (DENSE.replace(b"[[3, 0]]", b"[[3, 1]]"), 'output 1 of node "fc"'),
        (DENSE.replace(b"[[3, 0]]", b"[]"), "no outputs"),
        (DENSE.replace(b'"2"', b"2"), '"num_hidden" in '),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_damaged_symbol(text, message):
    with pytest.raises(ModelError, match=message):
        trivet.compile(text, shapes=SHAPES, params={"fc_weight": W, "fc_bias": B})


def test_a_long_chain_takes_no_recursion():
    chain = [("_copy", f"x{i + 1}", f"x{i}", {}) for i in range(100_000)]
    np.testing.assert_array_equal(trivet.compile(symbol("x0", *chain), shapes={"x0": (2, 3)})(X), X)
