"""Small versions of real networks, as both of PyTorch's exporters write them."""

import onnxruntime
import pytest
import torch
import transformers
from onnx_cases import assert_networks_agree
from torchvision.models import mobilenetv2, mobilenetv3, resnet

import trivet

# The exporters warn of their own deprecations, and of every size that they trace.
pytestmark = pytest.mark.filterwarnings("ignore")


class Encoder(torch.nn.Module):
    """A `transformers` model that takes and gives plain tensors."""

    def __init__(self, config, attention):
        super().__init__()
        self.model = transformers.AutoModel.from_config(config, attn_implementation=attention)

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).to_tuple()


def bert(attention="sdpa"):
    config = transformers.BertConfig(
        vocab_size=50,
        hidden_size=24,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=40,
        max_position_embeddings=20,
    )
    return Encoder(config, attention)


def eager_bert():
    return bert("eager")


def distilbert():
    config = transformers.DistilBertConfig(
        vocab_size=50, dim=24, n_layers=1, n_heads=3, hidden_dim=40, max_position_embeddings=20
    )
    return Encoder(config, "sdpa")


def small_resnet():
    return resnet.ResNet(resnet.BasicBlock, [2, 1, 1, 1], num_classes=10)


def mobilenet_v2():
    return mobilenetv2.MobileNetV2(10, 0.25, [[1, 16, 1, 1], [6, 32, 2, 2]])


def mobilenet_v3():
    blocks = [
        mobilenetv3.InvertedResidualConfig(16, 3, 16, 16, True, "RE", 2, 1, 1),
        mobilenetv3.InvertedResidualConfig(16, 5, 40, 16, True, "HS", 1, 1, 1),
    ]
    return mobilenetv3.MobileNetV3(blocks, last_channel=32, num_classes=10)


def randomise(module):
    """Initial biases and norms are 0 and 1, which would hide a wrong fold."""
    torch.manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(std=tensor[0].numel() ** -0.5)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.8, 1.6)
        elif tensor.ndim == 1:
            tensor.uniform_(-0.2, 0.2)
    return module.eval()


def sentences(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(50, (batch, length)), "attention_mask": mask}


def images(batch, height, width):
    return {"x": torch.randn(batch, 3, height, width)}


TEXT = (sentences, {0: "batch", 1: "seq"}, [(2, 7), (1, 1), (3, 20)])
VISION = (images, {0: "batch", 2: "height", 3: "width"}, [(2, 64, 64), (1, 33, 47)])
NETWORKS = [bert, distilbert, small_resnet, mobilenet_v2, mobilenet_v3]


def check_export(folder, network, dynamo, symbolic, opset=None):
    module = randomise(network())
    make_inputs, axes, sizes = TEXT if isinstance(module, Encoder) else VISION
    example = make_inputs(*sizes[0])
    path = folder / "model.onnx"
    free = dict.fromkeys(example, axes) if symbolic else None
    torch.onnx.export(
        module,
        tuple(example.values()),
        path,
        input_names=list(example),
        dynamo=dynamo,
        opset_version=opset,
        **{"dynamic_shapes" if dynamo else "dynamic_axes": free},
    )
    model = trivet.compile(path)
    oracle = onnxruntime.InferenceSession(path)
    for size in sizes if symbolic else sizes[:1]:
        inputs = {name: tensor.numpy() for name, tensor in make_inputs(*size).items()}
        assert_networks_agree(model.run(inputs).values(), oracle.run(None, inputs))
    if symbolic:
        assert {size for output in model.outputs for size in output.shape} <= {
            "batch",
            "seq",
            10,
            24,
        }


@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("network", NETWORKS)
def test_default_opset(tmp_path, network, dynamo, symbolic):
    check_export(tmp_path, network, dynamo, symbolic)


@pytest.mark.parametrize(
    ("network", "opset"),
    [
        (eager_bert, 11),
        (bert, 14),
        (distilbert, 17),
        (small_resnet, 7),
        (mobilenet_v2, 9),
        (mobilenet_v3, 11),
    ],
)
def test_older_opset(tmp_path, network, opset):
    check_export(tmp_path, network, dynamo=False, symbolic=True, opset=opset)


def test_opset_with_an_attention_operator(tmp_path):
    check_export(tmp_path, bert, dynamo=True, symbolic=True, opset=23)
