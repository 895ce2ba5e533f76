"""`precision`: weights in 16 bits, against ONNX Runtime on weights that NumPy has rounded."""

import subprocess

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx_cases import assert_same, emit, f32, i64, make_model, noise

import trivet

TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16}
precisions = pytest.mark.parametrize("precision", TYPES)


def rounded(weights, precision):
    half = TYPES[precision]
    return {name: f32(w.astype(half)) if w.size > 4096 else w for name, w in weights.items()}


def reference(nodes, inputs, weights):
    source = make_model(nodes, inputs, weights).SerializeToString()
    return onnxruntime.InferenceSession(source).run(None, inputs)[0]


def assert_close(actual, expected):
    """Rounding a weight, or failing to, is off by twenty times as much."""
    assert_same(actual, expected, rtol=0, atol=5e-6 * np.abs(expected).max())


def artifact_bytes(model, folder):
    model.save(folder / "m.trivet")
    return (folder / "m.trivet").stat().st_size


CASES = {
    "layer": (
        "p = Gemm<transB=1>(x, w, b) q = Mul(p, s) y = MatMul(q, small)",
        {"x": noise(20, 900)},
        {"w": noise(70, 900), "b": noise(70), "s": noise(1, 70), "small": noise(70, 5)},
    ),
    "convolution": (
        """c = Conv<group=2, pads=[1, 1, 1, 1]>(x, w)
           y = BatchNormalization(c, scale, bias, mean, variance)""",
        {"x": noise(2, 32, 7, 9)},
        {"w": noise(40, 16, 3, 3), "variance": noise(40) ** 2 + 1}
        | dict(zip(["scale", "bias", "mean"], noise(3, 40), strict=True)),
    ),
    "tied table": (
        "e = Gather(table, ids) t = Transpose(table) y = MatMul(e, t)",
        {"ids": i64([[3, 0, -1], [99, 7, 7]])},
        {"table": noise(100, 50)},
    ),
    "merged siblings": (
        "q = MatMul(x, u) k = MatMul(x, v) t = Transpose(k) r = Transpose(q) y = Mul(t, r)",
        {"x": noise(9, 70)},
        dict(zip("uv", noise(2, 70, 64), strict=True)),
    ),
    "attention to constants": (
        "t = Transpose<perm=[0, 2, 1]>(k) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, v)",
        {"x": noise(3, 9, 36) / 6},
        {"k": noise(3, 41, 36), "v": noise(3, 41, 40)},
    ),
    "batch of weights": ("y = MatMul(x, w)", {"x": noise(3, 9, 40)}, {"w": noise(3, 40, 41)}),
}


@precisions
@pytest.mark.parametrize("level", [0, 3])
@pytest.mark.parametrize("case", CASES)
def test_large_weights_are_rounded_and_sums_are_not(case, level, precision):
    nodes, inputs, weights = CASES[case]
    source = make_model(nodes, inputs, weights)
    model = trivet.compile(source, precision=precision, opt_level=level)
    assert_close(model(**inputs), reference(nodes, inputs, rounded(weights, precision)))


@precisions
def test_one_artifact_serves_any_number_of_rows(precision):
    nodes, weights = "y = MatMul(x, w)", {"w": noise(1700, 150)}
    source = make_model(nodes, {"x": (np.float32, ["n", 1700])}, weights)
    model = trivet.compile(source, precision=precision)
    for rows in [*range(1, 15), 47, 300]:
        x = noise(rows, 1700)
        assert_close(model(x), reference(nodes, {"x": x}, rounded(weights, precision)))


@precisions
def test_the_artifact_is_half_the_size(precision, tmp_path):
    weights = {"table": noise(2000, 256), "w": noise(256, 2048)}
    source = make_model("e = Gather(table, ids) y = MatMul(e, w)", {"ids": i64([1, 2])}, weights)
    full, half = (
        artifact_bytes(trivet.compile(source, precision=p), tmp_path) for p in (None, precision)
    )
    assert 0.5 < half / full < 0.51


@precisions
def test_a_model_keeps_its_own_16_bits_unless_fp32_is_asked_for(precision, tmp_path):
    half = TYPES[precision]
    x, w, scale = noise(9, 512).astype(half), noise(1024, 512).astype(half), noise(1024)
    nodes = "a = Cast<to=1>(x) b = Cast<to=1>(w) p = Gemm<transB=1>(a, b) y = Mul(p, scale)"
    scaled = make_model(nodes, {"x": x}, {"w": w, "scale": scale})
    plain = make_model("y = Gemm<transB=1>(x, w)", {"x": x}, {"w": w})
    product = x.astype(float) @ w.astype(float).T
    for asked, width in [(None, 2), ("fp16", 2), ("bf16", 2), ("fp32", 4)]:
        models = [trivet.compile(source, precision=asked) for source in (scaled, plain)]
        assert [artifact_bytes(model, tmp_path) // w.size for model in models] == [width, width]
        assert_close(models[0](x), f32(product * scale))
        assert models[1](x).dtype == half
        assert_same(f32(models[1](x)), f32(product), ml_dtypes.finfo(half).eps, 1e-4)


@precisions
def test_quantised_weights_stay_as_they_are(precision):
    x, steps, scale = noise(3, 128), (noise(128, 64) * 20).astype(np.int8), f32(0.0123)
    nodes = "w = DequantizeLinear(steps, scale) y = MatMul(x, w)"
    source = make_model(nodes, {"x": x}, {"steps": steps, "scale": scale})
    expected = reference("y = MatMul(x, w)", {"x": x}, {"w": steps * scale})
    assert_close(trivet.compile(source, precision=precision)(x), expected)


@pytest.mark.parametrize(
    ("precision", "largest", "fits"),
    [
        ("fp16", 65519.99, True),
        ("fp16", -65520, False),
        ("fp16", -np.inf, True),
        ("bf16", 3.39e38, True),
        ("bf16", np.finfo(np.float32).min, False),
    ],
)
def test_a_weight_that_would_overflow_stays_float32(precision, largest, fits):
    ids, weights = np.arange(100), {"table": noise(100, 50)}
    weights["table"][-1, -1] = largest
    source = make_model("y = Gather(table, ids)", {"ids": ids}, weights)
    expected = rounded(weights, precision) if fits else weights
    assert_same(trivet.compile(source, precision=precision)(ids), expected["table"], 0, 0)


def test_a_weight_with_other_uses_stays_float32():
    nodes, inputs = "p = MatMul(x, w) y = Add(p, w)", {"x": noise(80, 80)}
    weights = {"w": noise(80, 80)}
    model = trivet.compile(make_model(nodes, inputs, weights), precision="bf16")
    assert_close(model(**inputs), reference(nodes, inputs, weights))


def test_verify_interprets_the_rounded_weights():
    result = trivet.verify(make_model(*CASES["layer"]), precision="bf16")
    assert result, str(result)


def test_the_command_takes_it(tmp_path):
    assert "bf16[" not in emit(make_model(*CASES["layer"]), "graph", tmp_path)

    def command(*words):
        return subprocess.run(["trivet", *words], cwd=tmp_path, capture_output=True, text=True)

    flags = ["--precision", "bf16", "--emit", "graph", "-o", "m.trivet"]
    assert "constant bf16[" in command("compile", "model.onnx", *flags).stdout
    for model, precision, words in [
        ("model.onnx", "int7", "fp16"),
        ("m.trivet", "fp16", "already"),
    ]:
        refusal = command("run", model, "--precision", precision)
        assert refusal.returncode == 2
        assert words in refusal.stderr
