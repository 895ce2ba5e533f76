"""The zoo's vision networks at full size, and real weights, against PyTorch."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from onnx_cases import noise
from vision_models import Pair

import trivet
from trivet._compare.answers import disagreement
from trivet._compare.classic import DEFINITIONS
from trivet._compare.exporter import export_and_check
from trivet._compare.networks import ImageClassifier, load_network

# Tensors and their elements, as TVM's `relay.testing` has them. VGG-13 and 19 and the DenseNets
# are the same in torchvision, which is asked instead.
COUNTS = {
    "mlp": (6, 109_386),
    "vgg11": (22, 132_863_336),
    "vgg16": (32, 138_357_544),
    "resnet18": (99, 11_699_892),
    "resnet50": (259, 25_595_060),
    "squeezenet1_0": (52, 1_248_424),
    "squeezenet1_1": (52, 1_235_496),
    "inception_v3": (472, 23_869_000),
    "dqn": (10, 1_693_362),
    "dcgan": (17, 12_658_176),
    "mobilenet": (137, 4_253_864),
    "densenet121": (606, 8_062_504),
}
FAMILIES = [name for name in COUNTS if name not in ("mlp", "vgg16", "resnet50", "squeezenet1_0")]


def torchvision_counts(name):
    with torch.device("meta"):
        tensors = torchvision.models.get_model(name).state_dict().values()
    sizes = [tensor.numel() for tensor in tensors if tensor.is_floating_point()]
    return len(sizes), sum(sizes)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_agrees_with_pytorch_on_both_executors(name, tmp_path):
    pair = Pair(name)
    if name in COUNTS or not name.startswith("resnet"):
        assert pair.counts() == (COUNTS.get(name) or torchvision_counts(name))
    model = pair.compile()
    pair.check(model)
    model.save(tmp_path / "model.trivet")
    graph, vm = (trivet.load(tmp_path / "model.trivet", executor=it) for it in ("graph", "vm"))
    data = noise(*pair.shape)
    np.testing.assert_array_equal(graph(data), vm(data))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", FAMILIES)
def test_symbolic_sizes(name, layout):
    pair = Pair(name, layout=layout)
    model = pair.compile(symbolic=True)
    pair.check(model)
    sizes = () if pair.twin.definition.flattens else (131, 170)
    pair.check(model, pair.twin.example(3, *sizes))


@pytest.mark.parametrize("name", DEFINITIONS)
def test_own_weights_neither_saturate_nor_forget_the_input(name):
    model, definition = trivet.compile(f"zoo:{name}"), DEFINITIONS[name]
    assert model.inputs[0].shape == (1, *definition.shape)
    data = noise(2, 1, *definition.shape)
    first, second = (np.log(model(x)) if definition.softmax else model(x) for x in data)
    assert 0.1 < first.std() < 10
    assert (first - second).std() > 1e-3 * first.std()


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "microsoft/resnet-50"])
def test_real_weights(name, tmp_path):
    if name.startswith("timm/"):
        network = ImageClassifier(timm.create_model(f"hf-hub:{name}", pretrained=True)).eval()
    else:
        network = load_network(f"hf:{name}")
    # Noise stirs fewer of a trained network's features than an image with shapes in it does.
    shapes = torch.nn.functional.interpolate(torch.from_numpy(noise(1, 3, 9, 9)), size=224)
    inputs, path = {"images": shapes}, tmp_path / "model.onnx"
    export_and_check(name, network, inputs, path, disagreement, dynamo=False)
    model = trivet.compile(path)
    for images in (shapes, torch.from_numpy(noise(1, 3, 224, 224))):
        with torch.inference_mode():
            assert disagreement([model(images.numpy())], network(images)) is None
