"""The PyTorch front end at full size, against eager PyTorch and against the ONNX route."""

import collections

import pytest
import torch
from torch_cases import classifier, error_of, trace

import trivet
from other_exports import exported
from trivet._compare.networks import load_network

# One of each family that torchvision has for classification.
CLASSIFIERS = """
    alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3
    maxvit_t mnasnet1_0 mobilenet_v2 mobilenet_v3_large regnet_x_400mf regnet_y_400mf resnet50
    resnext50_32x4d shufflenet_v2_x1_0 squeezenet1_0 swin_t swin_v2_t vgg11_bn vit_b_32
    wide_resnet50_2
"""
TEXT_MODELS = [
    "hf:google-bert/bert-base-uncased",
    "hf:distilbert/distilbert-base-uncased",
    "hf:FacebookAI/roberta-base",
    "hf:distilbert/distilgpt2",
    *(f"random:{kind}" for kind in ("xlm-roberta", "albert", "electra", "mobilebert", "bart")),
]


def check(model, module, *inputs):
    with torch.no_grad():
        error = error_of(model(*inputs), module(*inputs))
    print(f"error {error:.1e}")
    assert error <= 1e-4


@pytest.mark.parametrize("name", CLASSIFIERS.split())
def test_torchvision(name):
    size = 299 if name == "inception_v3" else 224
    options = {"init_weights": True} if name in ("googlenet", "inception_v3") else {}
    module, images = classifier(name, size, **options), torch.randn(2, 3, size, size)
    check(trivet.compile(module, example_inputs=images, cache=False), module, images)


def sentences(*lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return torch.randint(5, 1000, mask.shape).where(mask, 1), mask.long()


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_transformers(name):
    module = load_network(name)
    shapes = dict.fromkeys(("input_ids", "attention_mask"), ("batch", "seq"))
    model = trivet.compile(module, example_inputs=sentences(16, 9), shapes=shapes, cache=False)
    for lengths in [(40, 23, 5), (128,)]:
        check(model, module, *sentences(*lengths))


def heavy_kernels(model, inputs):
    """How often each kind of kernel runs, of those that touch more than a mask."""
    profile = model.profile({port.name: x for port, x in zip(model.inputs, inputs, strict=True)})
    kinds = (row.kernel.rpartition("_")[0] for row in profile.launches if row.bytes > 10_000)
    return collections.Counter(kinds)


@pytest.mark.parametrize(
    ("name", "attention"),
    [
        ("hf:google-bert/bert-base-uncased", "sdpa"),
        ("hf:google-bert/bert-base-uncased", "eager"),
        ("hf:microsoft/resnet-50", ""),
    ],
)
@torch.no_grad()
def test_each_route_has_the_kernels_of_onnx(name, attention, monkeypatch):
    path = exported(name, attention=attention) if attention else exported(name, batch=1)
    module = load_network(name)
    if attention:
        module.model.set_attn_implementation(attention)
    inputs = sentences(128, 100) if attention else (torch.randn(1, 3, 224, 224),)
    inputs = tuple(x[-1:] for x in inputs)
    names = ("input_ids", "attention_mask") if attention else ("images",)
    shapes = {name: x.shape for name, x in zip(names, inputs, strict=True)}
    expected = heavy_kernels(trivet.compile(path, shapes=shapes), inputs)
    models = [
        trivet.compile(module, example_inputs=inputs),
        trivet.compile(trace(module, inputs), shapes=shapes),
    ]

    def compile(*args, **options):
        models.append(trivet.compile(*args, **options))
        return models[-1]

    monkeypatch.setattr("trivet._torch.dynamo.compiled.compile", compile)
    check(torch.compile(module, backend="trivet", options={"freeze": True}), module, *inputs)
    assert [heavy_kernels(model, inputs) for model in models] == [expected] * 3
