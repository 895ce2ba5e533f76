"""`precision="int8"` and `"int4"`. Real checkpoints are in tests/models."""

import platform
import subprocess

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_array_equal
from onnx_cases import f32, make_model, noise
from text_models import tiny

import trivet

PRECISIONS = ["int8", "int4"]
# What rounding to so many bits costs one layer of normal weights, with a little to spare.
ERRORS = {"int8": 0.015, "int4": 0.09}
ON_X86 = platform.machine() == "x86_64"


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def dense(weights, **options):
    source = make_model("y = MatMul(x, w)", {"x": ("f", ["n", len(weights)])}, {"w": weights})
    return trivet.compile(source, **options)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("options", [{}, {"opt_level": 0}, {"executor": "vm"}], ids=str)
def test_a_layer_is_rounded_and_no_more(precision, options):
    x, w = noise(9, 203), noise(203, 77)
    error = error_of(dense(w, precision=precision, **options)(x), x @ w)
    assert ERRORS[precision] / 4 < error < ERRORS[precision]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_layer_as_wide_as_a_vocabulary_is_right_in_every_part(precision):
    x, w = noise(8, 256), noise(256, 100_003)
    w *= np.linspace(1, 50, w.shape[1], dtype=np.float32)
    found, expected = dense(w, precision=precision)(x), x @ w
    for first in range(0, w.shape[1], 256):
        part = np.s_[:, first : first + 256]
        assert error_of(found[part], expected[part]) < 1.2 * ERRORS[precision]


@pytest.mark.skipif(not ON_X86, reason="the target is x86's")
def test_weights_are_rounded_to_suit_a_cpu_without_vnni(tmp_path):
    x, w = abs(noise(9, 256)) + f32(5), np.sign(noise(256, 64))
    assert error_of(dense(w, precision="int8", target="cpu:sse")(x), x @ w) < ERRORS["int8"]
    onnx.save(make_model("y = MatMul(x, w)", {"x": x}, {"w": w}), tmp_path / "dense.onnx")
    flags = ["--precision", "int8", "--target", "cpu:sse", "--emit", "asm"]
    command = ["trivet", "compile", tmp_path / "dense.onnx", *flags]
    assert "pmaddubsw" in subprocess.check_output(command, text=True)


@pytest.mark.skipif(not ON_X86, reason="the target is x86's")
def test_a_model_that_scores_a_vocabulary_keeps_finer_weights_without_vnni():
    x, w, table = noise(32, 512), noise(512, 512), noise(2048, 512)
    nodes = "y = MatMul(x, w)\nrows = Gather(t, ids)\nscores = MatMul(rows, head)"
    weights = {"w": w, "t": table, "head": table.T.copy()}
    inputs = {"x": x, "ids": np.array([7])}
    options = {"precision": "int8", "target": "cpu:sse"}
    model = trivet.compile(make_model(nodes, inputs, weights, outputs=["y", "scores"]), **options)
    finer, coarser = model.run(inputs)["y"], dense(w, **options)(x)
    assert error_of(finer, x @ w) < 0.9 * error_of(coarser, x @ w)


@pytest.mark.parametrize(
    ("precision", "target", "bits"),
    [
        ("int8", "cpu:avx512vnni", 8.1),
        ("int8", "cpu:avx2", 8 * 1.1),  # Ordering the steps into streaks may add a tenth.
        ("int4", "cpu", 4.8),
    ],
)
def test_weights_take_their_bits(precision, target, bits):
    model = dense(noise(1024, 512), precision=precision, target=target)
    assert model._cost({"n": 1})["weight_bytes"] < 1024 * 512 * bits / 8 * 1.01


def test_outlying_channels_do_not_drown_the_others():
    x, w = noise(20, 256), noise(256, 64)
    x[:, :3] *= 100
    w[:3] /= 100
    assert error_of(dense(w, precision="int8")(x), x @ w) < 0.05


@pytest.mark.parametrize("precision", PRECISIONS)
def test_each_row_has_its_own_range(precision):
    w, sizes = noise(128, 64), f32([[1e-20], [1], [1e30], [0], [np.nan], [np.inf]])
    x = noise(6, 128) * sizes
    y = dense(w, precision=precision)(x)
    for row in range(3):
        assert error_of(y[row] / sizes[row], (x[row] / sizes[row]) @ w) < 1.5 * ERRORS[precision]
    assert (y[3] == 0).all()
    assert not np.isfinite(y[4:]).any()
    assert dense(w, precision=precision)(x[:0]).shape == (0, 64)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_weights_of_any_size(precision, size):
    x, w = noise(4, 128), noise(128, 64)
    w[5], w[:, 7] = 0, 0
    y = dense(w * f32(size), precision=precision)(x) / f32(size)
    assert error_of(y, x @ w) < 1.2 * ERRORS[precision]
    assert (y[:, 7] == 0).all()


@pytest.mark.parametrize("precision", PRECISIONS)
def test_what_would_not_gain_stays_in_float(precision):
    broken = noise(128, 64)
    broken[3, 5] = np.inf
    for w in (noise(128, 3), noise(16, 128), broken):
        x = noise(7, len(w))
        np.testing.assert_allclose(dense(w, precision=precision)(x), x @ w, atol=1e-4)


def test_a_large_table_becomes_int8():
    table, ids = noise(8192, 128) * abs(noise(8192, 1)), np.array([0, 77, -1])
    source = make_model("y = Gather(t, ids)", {"ids": ids}, {"t": table})
    model = trivet.compile(source, precision="int8")
    assert (abs(model(ids) - table[ids]) <= abs(table[ids]).max(1, keepdims=True) / 253).all()
    assert model._cost(None)["weight_bytes"] < 1.05 * table.size
    assert model._cost(None)["arena_bytes"] < 10_000


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 128}
    network = tiny(
        "Bert",
        "ForSequenceClassification",
        num_hidden_layers=2,
        max_position_embeddings=160,
        **sizes,
    )
    folder = tmp_path_factory.mktemp("encoder")
    network.save_pretrained(folder)
    return network, folder


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("head", [{}, {"head": "none"}], ids=str)
@pytest.mark.parametrize("target", ["cpu", *["cpu:sse"] * ON_X86])
def test_a_text_gives_the_same_bits_alone_and_in_a_padded_batch(encoder, precision, head, target):
    model = trivet.compile(encoder[1], precision=precision, model_options=head, target=target)
    lengths = np.array([150, 1, 2, 7, 33, 50, 64, 70, 113, 129])
    ids = np.random.default_rng(0).integers(37, size=(len(lengths), 150))
    mask = (np.arange(150) < lengths[:, None]).astype(np.int64)
    together = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
    for row, length in enumerate(lengths):
        own = ids[row : row + 1, :length]
        alone = model.run(
            {"input_ids": own, "attention_mask": own * 0 + 1, "token_type_ids": 0 * own}
        )
        for name, output in alone.items():
            padded = together[name][row]
            assert_array_equal(output[0], padded[:length] if output.ndim == 3 else padded)


def test_pytorch_modules_and_their_loops_are_quantised():
    torch.manual_seed(0)
    network, x = torch.nn.LSTM(64, 64).eval(), torch.randn(5, 3, 64)
    model = trivet.compile(network, example_inputs=x, precision="int8")
    with torch.no_grad():
        assert 1e-4 < error_of(model(x)[0].numpy(), network(x)[0].numpy()) < 0.03


@pytest.mark.skipif(not ON_X86, reason="the targets are x86's")
def test_only_integer_models_ask_for_dot_products():
    targets = ["cpu:avx512vnni", "cpu:avx512", "cpu:avxvnni", "cpu:dotprod", "cpu:sse"]
    quantised = dense(noise(64, 64), precision="int8", target=targets)
    assert sorted(quantised.targets) == sorted(targets)
    plain = dense(noise(64, 64), target=targets)
    assert sorted(plain.targets) == ["cpu:avx2", "cpu:avx512", "cpu:neon", "cpu:sse"]


def two_layers():
    """The second layer's columns are mostly one huge weight, leaving few steps for the rest."""
    spiky = noise(96, 64)
    spiky[np.arange(64), np.arange(64)] = 300
    nodes = "a = MatMul(x, u)  b = MatMul(z, v)  y = Add(a, b)"
    feed = {"x": noise(8, 128), "z": noise(8, 96) * (np.arange(96) >= 64).astype("f")}
    return make_model(nodes, feed, {"u": noise(128, 64), "v": spiky}), feed


def test_verify_says_what_was_lost_and_where():
    source, feed = two_layers()
    result = trivet.verify(source, feed, precision="int4")
    y, exact = (trivet.compile(source, precision=p).run(feed)["y"] for p in ("int4", None))
    assert result.relative_errors["y"] == pytest.approx(error_of(y, exact), rel=1e-4)
    assert result.errors["y"] == pytest.approx(abs(y - exact).max())
    assert [name for name, _ in result.layers] == ["a", "b"]
    assert sum(share for _, share in result.layers) == pytest.approx(1)
    assert [name for name, _ in trivet.verify(source, feed, precision="int8").layers] == ["b", "a"]
    assert result
    assert not trivet.verify(source, feed, precision="int4", rtol=1e-3)


def test_the_command_prints_the_layers(encoder):
    sizes = ["--dim", "batch=2", "--dim", "seq=9"]
    command = ["trivet", "verify", encoder[1], "--precision", "int8", *sizes]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[0] == "Against the float model:"
    assert lines[1].startswith('  "logits": agrees, with a relative error of ')
    assert lines[2].startswith("The layers that add most of the error, of ")
    assert "bert." in lines[3]
