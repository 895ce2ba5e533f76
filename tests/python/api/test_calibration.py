"""`precision="int8"` for convolutions, with calibration data and without."""

import os
import platform
import pty
import subprocess
import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx_cases import f32, make_model, noise

import trivet

NODES = """
    a = Conv<pads=[1,1,1,1]>(x, w1, b)  r = Relu(a)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    c = Conv<pads=[1,1,1,1]>(p, w2)  d = Add(c, p)  e = Relu(d)
    f = Conv(e, w3)  g = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(e)  h = Concat<axis=1>(f, g)
    y = Conv(h, w4)
"""
SHAPES = {"w1": (64, 3, 3, 3), "w2": (64, 64, 3, 3), "w3": (64, 64, 1, 1), "w4": (64, 128, 1, 1)}
IMAGES = noise(12, 3, 20, 20)
UNSEEN = noise(3, 3, 20, 20)


def source(batch="n"):
    weights = {
        name: noise(*shape) / f32(np.prod(shape[1:]) ** 0.5) for name, shape in SHAPES.items()
    }
    return make_model(NODES, {"x": ("f", [batch, 3, 20, 20])}, weights | {"b": noise(64)})


def feeds(images=IMAGES):
    return ({"x": image[None]} for image in images)


def int8(calibration, model=None, **options):
    return trivet.compile(model or source(), precision="int8", calibration=calibration, **options)


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def integer_layers(model, x):
    return sum(row.kernel.startswith("integer_gemm") for row in model.profile({"x": x}).launches)


@pytest.fixture(scope="module")
def calibrated():
    return int8(feeds())


@pytest.mark.parametrize("calibrates", [True, False])
def test_convolutions_are_rounded_and_no_more(calibrates, calibrated):
    model = calibrated if calibrates else int8(None)
    assert 0.002 < error_of(model(UNSEEN), trivet.compile(source())(UNSEEN)) < 0.03
    assert integer_layers(model, UNSEEN) >= 2


@pytest.mark.parametrize("calibrates", [True, False])
def test_an_image_does_not_depend_on_its_batch(calibrates, calibrated):
    model = calibrated if calibrates else int8(None)
    others = np.stack([UNSEEN[0], UNSEEN[1] * 100, UNSEEN[2] * np.nan])
    assert_array_equal(model(others)[:1], model(UNSEEN[:1]))


def test_without_calibration_a_nan_stays_one():
    image = UNSEEN[:1].copy()
    image[0, 0, 3, 3] = np.nan
    assert np.isnan(int8(None)(image)[0, :, 1, 1]).all()


def refilled():
    """As a loader does that owns one buffer."""
    buffer = np.empty_like(IMAGES[:1])
    for image in IMAGES:
        buffer[0] = image
        yield buffer


@pytest.mark.parametrize("form", ["npz", "compressed", "by sample", "dict", "array", "refilled"])
def test_every_form_of_the_data_gives_the_same_model(form, calibrated, tmp_path):
    path = tmp_path / "images.npz"
    np.savez(path, x=IMAGES)
    if form == "compressed":
        np.savez_compressed(path, np.asfortranarray(IMAGES.astype(">f8")))
    if form == "by sample":
        np.savez(path, images=IMAGES[:, None])
    data = {"dict": {"x": IMAGES}, "array": IMAGES, "refilled": refilled()}.get(form, path)
    assert_array_equal(int8(data)(UNSEEN), calibrated(UNSEEN))


def test_the_cache_tells_data_apart(calibrated):
    assert not np.array_equal(int8(IMAGES * 3)(UNSEEN), calibrated(UNSEEN))


def test_data_that_can_be_read_once_serves_several_targets(calibrated):
    other = "cpu:neon" if platform.machine() == "x86_64" else "cpu:sse"
    assert_array_equal(int8(feeds(), target=["cpu", other])(UNSEEN), calibrated(UNSEEN))


def test_a_layer_that_would_lose_most_stays_in_float():
    # The second layer takes small differences of large inputs, and is a small part of the work.
    nodes = "a = Conv(x, same)  b = Conv(a, apart)  c = Conv<pads=[1,1,1,1]>(b, w)  y = Relu(c)"
    eye = np.eye(32, dtype=np.float32)
    same = np.concatenate(
        [np.ones((32, 32), np.float32) * 8 + eye, np.ones((32, 32), np.float32) * 8]
    )
    weights = {"same": same[..., None, None], "apart": np.hstack([eye, -eye])[..., None, None]}
    model = make_model(nodes, {"x": ("f", [1, 32, 16, 16])}, weights | {"w": noise(256, 32, 3, 3)})
    x = noise(1, 32, 16, 16)
    quantised = int8(noise(8, 32, 16, 16), model)
    assert error_of(quantised(x), trivet.compile(model)(x)) < 0.03
    assert integer_layers(quantised, x) == 1


def test_a_lone_array_may_come_in_a_list(calibrated):
    assert_array_equal(int8([[image[None]] for image in IMAGES])(UNSEEN), calibrated(UNSEEN))


def test_a_skip_to_the_output_is_not_rounded():
    nodes = "a = Conv(x, up)  r = Relu(a)  z = Conv(r, down)  y = Add(x, z)"
    weights = {"up": noise(64, 64, 1, 1), "down": noise(64, 64, 1, 1) / 1e5}
    model, x = make_model(nodes, {"x": ("f", [1, 64, 16, 16])}, weights), noise(1, 64, 16, 16)
    quantised = int8(noise(8, 64, 16, 16), model)
    assert integer_layers(quantised, x) == 2
    assert error_of(quantised(x) - x, trivet.compile(model)(x) - x) < 0.05


def test_empty_images_are_refused_beside_other_inputs():
    inputs = {"x": ("f", ["n", 3, 20, 20]), "s": ("f", [])}
    model = make_model("a = Conv(x, w)  y = Mul(a, s)", inputs, {"w": noise(64, 3, 3, 3)})
    with pytest.raises(trivet.InputError, match="sample 1: its images are empty"):
        int8([{"x": IMAGES[:count], "s": f32(2)} for count in (1, 0)], model)


def with_element(value):
    images = IMAGES.copy()
    images[5, 1, 2, 3] = value
    return images


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "calibration is empty"),
        ({}, "calibration is empty"),
        (IMAGES[:0], "calibration is empty"),
        ([IMAGES[:1], IMAGES[:0]], "sample 1: it is empty"),
        ([{}], "sample 0: it is empty"),
        (with_element(np.nan), 'sample 5: "x" has a NaN or an infinity'),
        (list(feeds(with_element(-np.inf))), 'sample 5: "x" has a NaN or an infinity'),
        (with_element(3e38) * np.sign(IMAGES), r"sample 5: it makes .* overflow"),
        ([IMAGES[:1], IMAGES[:1], IMAGES[:1, :2]], r'sample 2: .*"x"'),
        ([{"x": IMAGES[0]}], r'sample 0: .*"x"'),
        ([{"image": IMAGES[:1]}], r'sample 0: .*"image"'),
        ([IMAGES[:1], {"x": "cat.png"}], "sample 1: "),
        ({"x": IMAGES, "labels": np.arange(12)}, '"labels", which is not an input'),
        ([(IMAGES[:2], np.arange(2))], "sample 0 should be .* leave out any labels"),
        ([IMAGES[:1], "cat.png"], "sample 1 should be a dict or an array, not a str"),
        (7, "should be an iterable"),
    ],
)
def test_bad_data_is_refused_by_its_sample(data, message):
    with pytest.raises(trivet.InputError, match=message):
        int8(data)


def test_a_fixed_batch_is_cut_from_the_rows():
    assert error_of(int8(IMAGES, source(3))(UNSEEN), trivet.compile(source())(UNSEEN)) < 0.03
    with pytest.raises(trivet.InputError, match="sample 3 is incomplete"):
        int8(IMAGES[:11], source(3))


@pytest.mark.parametrize("precision", [None, "fp16", "int4"])
def test_calibration_is_only_for_int8(precision):
    with pytest.raises(trivet.InputError, match="only for the precision int8"):
        trivet.compile(source(), precision=precision, calibration=IMAGES)


def test_the_loaders_own_error_passes_through():
    def broken():
        yield IMAGES[:1]
        raise KeyError("no such picture")

    with pytest.raises(KeyError, match="no such picture"):
        int8(broken())


def test_verify_names_the_convolutions():
    result = trivet.verify(source(), {"x": UNSEEN}, precision="int8", calibration=feeds())
    assert result
    assert len(result.layers) >= 2
    assert sum(share for _, share in result.layers) == pytest.approx(1)


def on_a_terminal(*command):
    ours, theirs = pty.openpty()
    subprocess.run(
        command,
        stderr=theirs,
        check=True,
        env={**os.environ, "TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
    )
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    return shown


def test_the_command_calibrates_and_both_show_their_progress(calibrated, tmp_path):
    model, data, artifact = (tmp_path / name for name in ("m.onnx", "images.npz", "m.trivet"))
    onnx.save(source(), model)
    np.savez(data, x=IMAGES)
    command = ["trivet", "compile", model, "--precision", "int8", "--calibration", data, "-o"]
    assert "12/12" in on_a_terminal(*command, artifact)
    assert_array_equal(trivet.load(artifact)(UNSEEN), calibrated(UNSEEN))
    assert (
        b"is the calibration data" in subprocess.run([*command, data], capture_output=True).stderr
    )
    program = (
        "import sys, trivet; trivet.compile(sys.argv[1], precision='int8', calibration=sys.argv[2])"
    )
    assert "calibrating" in on_a_terminal(sys.executable, "-c", program, model, data)
