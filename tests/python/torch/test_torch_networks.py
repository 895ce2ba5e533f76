"""Small forms of torchvision's and transformers' networks, against eager PyTorch."""

import pytest
import torch
import transformers
from text_models import POSITIONS, WORDS, sentences, tiny
from torch_cases import assert_agrees, disturbed, trace
from torchvision import models

import trivet


def efficientnet():
    blocks = [
        models.efficientnet.FusedMBConvConfig(2, 3, 1, 8, 8, 1),
        models.efficientnet.MBConvConfig(4, 5, 2, 8, 16, 2),
    ]
    return models.EfficientNet(blocks, 0.2)


def mobilenet_v3():
    block = models.mobilenetv3.InvertedResidualConfig
    blocks = [block(16, 3, 16, 16, True, "RE", 1, 1, 1), block(16, 5, 40, 24, True, "HS", 2, 1, 1)]
    return models.MobileNetV3(blocks, 32)


def regnet():
    return models.RegNet(models.regnet.BlockParams([1, 2], [8, 16], [8, 8], [1, 1], [2, 2], 0.25))


def swin(**options):
    return models.SwinTransformer([4, 4], 8, [2, 1], [2, 2], [3, 3], **options)


def swin_v2():
    parts = models.swin_transformer
    return swin(block=parts.SwinTransformerBlockV2, downsample_layer=parts.PatchMergingV2)


def resnet(block, **options):
    return models.ResNet(block, [1, 1, 1, 1], **options)


# With the size of their images. Families that come in no small form are in tests/models.
CLASSIFIERS = {
    "convnext": (
        lambda: models.ConvNeXt(
            [models.convnext.CNBlockConfig(8, 16, 1), models.convnext.CNBlockConfig(16, None, 1)]
        ),
        32,
    ),
    "densenet": (lambda: models.DenseNet(8, (2, 2), 8), 32),
    "efficientnet": (efficientnet, 32),
    "maxvit": (lambda: models.MaxVit((32, 32), 8, 2, [16], [1], 8, 0.1), 32),
    "mobilenet_v2": (lambda: models.MobileNetV2(inverted_residual_setting=[[3, 16, 2, 2]]), 32),
    "mobilenet_v3": (mobilenet_v3, 32),
    "regnet": (regnet, 32),
    "resnet": (lambda: resnet(models.resnet.BasicBlock), 64),
    "resnext": (lambda: resnet(models.resnet.Bottleneck, groups=4, width_per_group=4), 64),
    "shufflenet": (lambda: models.ShuffleNetV2([2, 1, 1], [8, 16, 24, 32, 40]), 64),
    "squeezenet": (models.squeezenet1_1, 64),
    "swin": (swin, 32),
    "swin_v2": (swin_v2, 32),
    "vit": (lambda: models.VisionTransformer(32, 8, 1, 2, 16, 32), 32),
}


@pytest.mark.parametrize("family", CLASSIFIERS)
def test_torchvision(family):
    make, size = CLASSIFIERS[family]
    torch.manual_seed(0)
    module = disturbed(make(), torch.randn(4, 3, size, size))
    images = torch.randn(2, 3, size, size)
    assert_agrees(trivet.compile(module, example_inputs=images), module, images)


def padded(*lengths):
    return {name: torch.from_numpy(x) for name, x in sentences(lengths).items()}


FREE = dict.fromkeys(padded(2), ("batch", "seq"))


def gpt2():
    torch.manual_seed(0)
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(
        vocab_size=WORDS, n_positions=POSITIONS, n_embd=24, n_layer=1, n_head=3, **ends
    )
    return disturbed(transformers.GPT2LMHeadModel(config), padded(5)["input_ids"])


ENCODERS = ["Bert", "DistilBert", "Roberta", "XLMRoberta", "Albert", "Electra", "MobileBert"]


@pytest.mark.parametrize("family", [*ENCODERS, "Bart", "GPT2"])
def test_transformers(family):
    module = gpt2() if family == "GPT2" else tiny(family)
    model = trivet.compile(module, example_inputs=padded(6), shapes=FREE)
    assert model.outputs[0].name == ("logits" if family == "GPT2" else "last_hidden_state")
    for lengths in [(7, 4, 2), (3,), (POSITIONS - 2, 9)]:
        assert_agrees(model, module, **padded(*lengths))


def test_traced_bert():
    module = tiny("Bert", return_dict=False)
    traced = trace(module, tuple(padded(7, 4).values()))
    model = trivet.compile(traced, shapes={"ids": ("batch", "seq"), "mask": ("batch", "seq")})
    assert_agrees(model, module, *padded(9, 3, 5).values())
