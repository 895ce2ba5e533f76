"""The zoo's vision networks against PyTorch, on small images. tests/models has them all in full."""

import numpy as np
import pytest
from onnx_cases import noise
from vision_models import Pair

import trivet


@pytest.mark.parametrize(
    ("name", "sizes", "options"),
    [
        ("mlp", (), {}),
        ("mlp", (5, 9), {"num_classes": 3}),
        ("vgg11", (32, 64), {"batch_norm": True, "layout": "NHWC", "num_classes": 7}),
        ("resnet18", (65, 50), {"layout": "NHWC"}),
        ("resnet50", (64, 64), {}),
        ("resnet50", (28, 28), {"stages": 3, "stem": "3x3", "num_classes": 10}),
        ("squeezenet1_0", (64, 71), {}),
        ("inception_v3", (139, 171), {}),
        ("dqn", (), {}),
        ("dqn", (44, 60), {"layout": "NHWC", "num_actions": 4}),
        ("dcgan", (), {"layout": "NHWC"}),
        ("mobilenet", (96, 96), {"layout": "NHWC"}),
    ],
    ids=str,
)
def test_agrees_with_pytorch(name, sizes, options):
    pair = Pair(name, sizes, **options)
    pair.check(pair.compile())


def test_symbolic_sizes():
    pair = Pair("squeezenet1_1", (64, 64))
    model = pair.compile(symbolic=True)
    for sizes in [(1, 64, 64), (3, 37, 90)]:
        pair.check(model, pair.twin.example(*sizes))
    with pytest.raises(trivet.InputError, match=r"window|too small"):
        model(noise(1, 3, 8, 8))


def test_sizes_that_weights_depend_on_stay_the_usual_ones():
    model = trivet.compile("zoo:mlp", shapes={"data": ("batch", 1, "height", "width")})
    assert model(noise(2, 1, 28, 28)).shape == (2, 10)
    with pytest.raises(trivet.InputError, match="the input"):
        model(noise(2, 1, 28, 29))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("vgg11", (1, 3, 16, 16)),
        ("dqn", (1, 4, 20, 20)),
        ("mobilenet", (1, 0, 224, 224)),
        ("inception_v3", (1, 3, 32, 32)),
    ],
)
def test_input_that_is_too_small(name, shape):
    with pytest.raises(trivet.InputError, match=f"zoo:{name} cannot take these sizes"):
        trivet.compile(f"zoo:{name}", shapes={"data": shape})


@pytest.mark.parametrize(("name", "shape"), [("mlp", (2, 1, 28, 28)), ("resnet50", (2, 3, 64, 64))])
def test_classifier_neither_saturates_nor_forgets_its_input(name, shape):
    model = trivet.compile(f"zoo:{name}", shapes={"data": ("batch", *shape[1:])})
    logits = np.log(model(noise(*shape)))
    assert 0.3 < logits.std() < 5
    assert (logits[0] - logits[1]).std() > 0.01
