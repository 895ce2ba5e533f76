"""Quantised layers as they are published, against ONNX Runtime and NumPy."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import quantised_models as cases
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, emit, f32, noise
from quantised_models import codes, scales, with_domain

import trivet

FOUR_BITS = [ml_dtypes.int4, ml_dtypes.uint4]


def theirs(model, feed):
    options = onnxruntime.SessionOptions()
    # Without VNNI, its products with int8 weights saturate. The cure needs the extended level.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]


def assert_near(actual, expected, tolerance=1e-5):
    assert_same(actual, expected, rtol=0, atol=tolerance * abs(expected).max())


def check(nodes, feed, weights, tolerance=1e-5, oracle=theirs):
    model = with_domain(nodes, feed, weights)
    for level in (0, 3):
        ours = trivet.compile(model, opt_level=level).run(feed)["y"]
        assert_near(ours, oracle(model, feed), tolerance)


def reference(model, feed):
    return ReferenceEvaluator(model).run(None, feed)[0]


def kernels(model, feed, **options):
    rows = trivet.compile(model, **options).profile(feed).launches
    return [row.kernel.rsplit("_", 1)[0] for row in rows]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"zeros": "packed", "block": 16},
        {"zeros": "float"},
        {"bits": 8, "zeros": "packed", "block": 128, "depth": 300},
        {"bits": 2, "depth": 128, "rows": ()},
    ],
    ids=str,
)
def test_matmul_nbits(form):
    check(*cases.nbits(**form))


@pytest.mark.parametrize("form", [{}, {"zeros": "packed"}, {"bits": 8, "depth": 128}], ids=str)
def test_accuracy_level_4_loses_no_more_than_in_onnx_runtime(form, tmp_path):
    nodes, feed, weights = cases.nbits(level=4, columns=70, **form)
    model = with_domain(nodes, feed, weights)
    exact = theirs(with_domain(*cases.nbits(columns=70, **form)), feed)
    error = np.linalg.norm(trivet.compile(model).run(feed)["y"] - exact)
    assert (
        0
        < error
        < 1.05 * max(np.linalg.norm(theirs(model, feed) - exact), 0.006 * np.linalg.norm(exact))
    )
    assert "integer_gemm" in emit(model, "program", tmp_path)


def test_matmul_nbits_in_float16_and_with_groups():
    nodes, feed, weights = cases.nbits(depth=64)
    halves = {name: weights[name].astype(np.float16) for name in ("s", "bias")}
    check(nodes, {"x": feed["x"].astype(np.float16)}, weights | halves, tolerance=2e-3)
    groups = np.arange(64, dtype=np.int32) % 2
    check(nodes.replace('"", bias', "g, bias"), feed, weights | {"g": groups})


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits"), [(np.uint8, 8), (np.uint8, 4), (np.uint8, 2), *((x, 4) for x in FOUR_BITS)]
)
def test_gather_block_quantized(dtype, bits, has_zeros):
    check(*cases.block_gather(dtype, bits, has_zeros))


@pytest.mark.parametrize("dtype", FOUR_BITS)
def test_four_bit_tensors(dtype):
    check(*cases.four_bit_weights(dtype), oracle=reference)
    weights = {"s": scales(3, 5) * 8, "z": codes(dtype, 3, 5)}
    nodes = """q = QuantizeLinear<axis=0, block_size=2>(x, s, z)
               y = DequantizeLinear<axis=0, block_size=2>(q, s, z)"""
    check(nodes, {"x": noise(5, 5)}, weights, tolerance=0, oracle=reference)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_fused_dynamic_layers(dtype):
    check(*cases.integer_to_float(dtype))
    check(*cases.dynamic_matmul(dtype))


@pytest.mark.parametrize("requantises", [False, True])
def test_qgemm(requantises):
    check(*cases.qgemm(requantises))


@pytest.mark.parametrize("by_gate", [False, True])
def test_lstm(by_gate):
    # ONNX Runtime rounds the activations of each step too.
    check(*cases.lstm(by_gate), tolerance=0.03)


def test_a_model_may_name_only_that_domain():
    nodes, feed, weights = cases.nbits()
    model = with_domain(nodes, feed, weights)
    expected = theirs(model, feed)
    del model.opset_import[0]
    assert_near(trivet.compile(model)(feed["x"]), expected)


def three_layers(form):
    """Siblings, as a query, a key and a value are."""
    weights = {"s": f32(0.03), "z": np.uint8(110)}
    nodes = {
        "dynamic": "q, t, u = DynamicQuantizeLinear(x)",
        "qdq": "q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)",
    }[form]
    for i, width in enumerate((512, 256, 264)):
        weights |= {
            f"w{i}": codes(np.int8, 256, width),
            f"s{i}": scales(width),
            f"b{i}": noise(width),
        }
        nodes += {
            "dynamic": f"""  p{i} = MatMulInteger(q, w{i}, u)  c{i} = Cast<to=1>(p{i})
                             f{i} = Mul(t, s{i})  m{i} = Mul(c{i}, f{i})""",
            "qdq": f"  d{i} = DequantizeLinear(w{i}, s{i})  m{i} = MatMul(a, d{i})",
        }[form]
        nodes += f"  r{i} = Add(m{i}, b{i})  t{i} = Transpose(r{i})"
    feed = {"x": noise(9, 256)}
    return with_domain(nodes + "  y = Concat<axis=0>(t0, t1, t2)", feed, weights), feed


@pytest.mark.parametrize("form", ["dynamic", "qdq"])
def test_siblings_are_one_integer_gemm(form):
    model, feed = three_layers(form)
    assert_near(trivet.compile(model).run(feed)["y"], reference(model, feed))
    assert [name for name in kernels(model, feed) if "gemm" in name] == ["integer_gemm"]


def test_attention_between_quantise_nodes_is_one_kernel():
    def rounded(x):
        return f"""{x}c = QuantizeLinear({x}, s{x}, z{x})
                   {x}d = DequantizeLinear({x}c, s{x}, z{x})"""

    nodes = f"""{rounded("q")} {rounded("k")} {rounded("v")}
                t = Transpose<perm=[0, 2, 1]>(kd)  scores = MatMul(qd, t)  p = Softmax(scores)
                {rounded("p")}  y = MatMul(pd, vd)"""
    feed = {name: noise(3, 19, 32) for name in "qkv"}
    weights = {f"s{x}": f32(0.02) for x in "qkv"} | {f"z{x}": np.uint8(117) for x in "qkv"}
    weights |= {"sp": f32(1 / 255), "zp": np.uint8(0)}
    check(nodes, feed, weights)
    assert kernels(with_domain(nodes, feed, weights), feed) == ["attention_chain"]


def table_and_layer():
    weights = {"t": codes(ml_dtypes.int4, 4096, 256), "ts": scales(4096, 8)}
    nodes, _, layer = cases.nbits(256, 2048, zeros="packed", level=4)
    nodes = "x = com.microsoft.GatherBlockQuantized<block_size=32>(t, ids, ts)  " + nodes
    feed = {"ids": np.arange(7)}
    return with_domain(nodes, feed, weights | layer), feed


@pytest.mark.parametrize(
    "make", [table_and_layer, lambda: three_layers("dynamic"), lambda: three_layers("qdq")]
)
def test_weights_stay_as_narrow_as_they_are(make):
    model, feed = make()
    cost = trivet.compile(model)._cost(None)
    assert cost["weight_bytes"] < 1.1 * model.ByteSize()
    assert cost["arena_bytes"] < 0.5 * model.ByteSize()
    assert np.isfinite(trivet.compile(model).run(feed)["y"]).all()


@pytest.mark.parametrize("seed", range(24))
def test_random_qdq_layers(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = (int(rng.choice(x)) for x in ([1, 7, 50], [2, 33, 64, 600], [1, 9, 80]))
    dtype = [np.int8, np.uint8, *FOUR_BITS][rng.integers(4)]
    block, is_transposed = int(rng.choice([0, 0, 5, 16, 48])), bool(rng.integers(2))
    shape = (-(-depth // block), columns) if block else ((columns,), ())[rng.integers(2)]
    weights = {"w": codes(dtype, depth, columns), "ws": scales(*shape), "wz": codes(dtype, *shape)}
    if is_transposed:
        weights = {name: x.T.copy() for name, x in weights.items()}
    axis = int(is_transposed if block else not is_transposed)
    nodes = f"d = DequantizeLinear<axis={axis}, block_size={block}>(w, ws, wz)"
    if rng.integers(3):
        weights |= {"s": f32(0.02), "z": codes([np.int8, np.uint8][rng.integers(2)])}
        nodes += "  q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)"
    else:
        nodes += "  a = Identity(x)"
    nodes += f"  y = Gemm<transB={int(is_transposed)}>(a, d)"
    check(nodes, {"x": noise(rows, depth)}, weights, oracle=reference)


@pytest.mark.parametrize(
    ("make", "old", "new", "changes", "message"),
    [
        (cases.nbits, "block_size=32", "block_size=24", {}, "power of two from 16"),
        (cases.nbits, "block_size=32", "block_size=16", {}, "B has the shape"),
        (cases.nbits, "bits=4", "bits=3", {}, "bits must be 2, 4 or 8"),
        (cases.nbits, "N=9", "N=-1", {}, "must be positive"),
        (cases.nbits, "K=80", "K=81", {}, "A has the shape"),
        (cases.nbits, "level=0", "level=7", {}, "accuracy_level must be"),
        (cases.nbits, "", "", {"s": scales(9, 2)}, "scales has the shape"),
        (cases.nbits, "", "", {"s": codes(np.int8, 9, 3)}, "scales must hold floats"),
        (cases.nbits, "", "", {"b": codes(np.int8, 9, 3, 16)}, "B must be uint8"),
        (cases.nbits, 's, ""', "s, z", {"z": codes(np.uint8, 9, 3)}, "zero_points has the shape"),
        (cases.block_gather, "", "", {"s": scales(11, 4)}, "scales has the shape"),
        (cases.block_gather, "", "", {"z": codes(np.int8, 11, 2)}, "element type of data"),
        (cases.block_gather, "size=16", "size=0", {}, "power of two from 16"),
        (cases.four_bit_weights, "", "", {"s": scales(2, 7)}, "zero point has the shape"),
        (cases.four_bit_weights, "", "", {"z": codes(np.int8, 3, 7)}, "element type differs"),
        (cases.four_bit_weights, "size=16", "size=-2", {}, "block_size is -2"),
        (cases.four_bit_weights, "MatMul(x, d)", "Neg(w)", {}, "4-bit integers"),
        (cases.integer_to_float, "", "", {"bs": scales(5)}, "broadcast"),
        (cases.integer_to_float, "", "", {"bz": codes(np.uint8, 24)}, "element type differs"),
        (cases.dynamic_matmul, "", "", {"bs": codes(np.int8, 24)}, "scale must hold floats"),
        (cases.qgemm, "", "", {"s": scales(5)}, "zero point has the shape"),
        (cases.qgemm, "bz, c", "bz, c, s", {}, "must be given together"),
        (cases.lstm, "", "", {"s": scales(2, 8)}, "zero point has the shape"),
    ],
)
def test_mistakes_name_their_node(make, old, new, changes, message):
    nodes, feed, weights = make()
    with pytest.raises(trivet.ModelError, match=rf'node "[dy]" \(\w+\): .*{message}'):
        trivet.compile(with_domain(nodes.replace(old, new), feed, weights | changes))
