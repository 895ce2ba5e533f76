"""Fourier transforms, windows and mel filters, against NumPy, PyTorch and ONNX's reference."""

import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

# The attributes, the number of parts that the input has, and NumPy's function.
FORMS = {
    "complex": ("", 2, np.fft.fft),
    "real": ("<onesided=1>", 1, np.fft.rfft),
    "inverse": ("<inverse=1>", 2, np.fft.ifft),
    "inverse real": ("<inverse=1, onesided=1>", 2, np.fft.irfft),
}


def transformed(function, x, length, axis):
    x = x.astype(float)
    y = function(x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1], length, axis)
    return np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y[..., None]


def assert_close(actual, expected, dtype=np.float32):
    tolerance = 10 * np.finfo(dtype).eps * np.abs(expected).max(initial=0)
    assert_same(actual, expected.astype(dtype), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("form", "samples", "length"),
    [
        ("complex", 1, 1),
        ("complex", 37, 37),
        ("complex", 5000, 4096),
        ("real", 7, 9),
        ("real", 400, 400),
        ("inverse", 50, 74),
        ("inverse real", 5, 9),
        ("inverse real", 40, 64),
        ("inverse real", 9, 45),
    ],
)
def test_fixed_lengths(form, samples, length):
    attributes, parts, function = FORMS[form]
    inputs = {"x": (np.float32, ["batch", samples, 3, parts])}
    source = make_model(f"y = DFT{attributes}(x, n)", inputs, {"n": i64(length)}, opset=17)
    model = trivet.compile(source)
    for batch in (0, 2):
        x = noise(batch, samples, 3, parts)
        assert_close(model(x), transformed(function, x, length, 1))


def test_a_symbolic_length():
    model = trivet.compile(make_model("y = DFT(x)", {"x": (float, [2, "n", 2])}, opset=20))
    for n in (1, 2, 32, 33, 1000):
        x = noise(2, n, 2).astype(float)
        assert_close(model(x), transformed(np.fft.fft, x, n, 1), float)
    with pytest.raises(trivet.InputError, match="cannot have a length of 0"):
        model(np.zeros((2, 0, 2)))


def test_a_length_from_data():
    x = noise(2, 20, 2)
    source = make_model("y = DFT<inverse=1, onesided=1>(x, n)", {"x": x, "n": i64(0)}, opset=20)
    model = trivet.compile(source)
    for n in (1, 8, 38, 101):
        assert_close(model(x, i64(n)), transformed(np.fft.irfft, x, n, 1))


@pytest.mark.parametrize("parts", [1, 2])
def test_stft(parts):
    inputs = {"x": (np.float32, ["batch", "samples", parts])}
    nodes = f"w = HannWindow(n) y = STFT<onesided={2 - parts}>(x, step, w, n)"
    model = trivet.compile(make_model(nodes, inputs, {"n": i64(400), "step": i64(160)}))
    for samples in (400, 1999):
        x = noise(2, samples, parts)
        signal = torch.from_numpy(x).double()
        signal = signal[..., 0] if parts == 1 else torch.view_as_complex(signal)
        window = torch.hann_window(400, dtype=torch.double)
        y = torch.stft(signal, 400, 160, window=window, center=False, return_complex=True)
        assert_close(model(x), torch.view_as_real(y.mT).numpy())
    with pytest.raises(trivet.InputError, match="a frame of 400 does not fit a signal of 399"):
        model(noise(1, 399, parts))


def test_a_window_whose_size_is_data():
    nodes = "y = BlackmanWindow<periodic=0, output_datatype=11>(n)"
    model = trivet.compile(make_model(nodes, {"n": i64(0)}))
    for n in (0, 2, 33):
        assert_same(model(i64(n)), np.blackman(n), rtol=0, atol=1e-15)


def test_mel_filters():
    given = {"m": i64(80), "n": i64(400), "rate": i64(16000), "low": f32(20), "high": f32(7600)}
    source = make_model("y = MelWeightMatrix(m, n, rate, low, high)", {}, given)
    assert_same(trivet.compile(source)(), ReferenceEvaluator(source).run(None, {})[0])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = DFT<axis=2>(x)", "the last axis holds the parts"),
        ("y = DFT<onesided=1>(x)", "needs a real signal"),
        ("y = DFT(x, zero)", "cannot have a length of 0"),
        ("y = STFT<onesided=0>(x, zero)", "a step of 0"),
        ("y = HannWindow(minus)", "size cannot be -1"),
    ],
)
def test_refusals(nodes, message):
    source = make_model(nodes, {"x": noise(1, 8, 2)}, {"zero": i64(0), "minus": i64(-1)})
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(source)


def test_stft_of_a_real_signal_without_its_last_axis():
    x, weights = noise(2, 50), {"n": i64(20), "step": i64(5)}
    plain, spelled = (
        trivet.compile(make_model('y = STFT(x, step, "", n)', {"x": signal}, weights))(signal)
        for signal in (x, x[..., None])
    )
    assert_same(plain, spelled)
