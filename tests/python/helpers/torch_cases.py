"""Comparing with eager PyTorch."""

import warnings

import torch
import torchvision
from torch.utils import _pytree as pytree


class Lambda(torch.nn.Module):
    """A function as a module in evaluation mode. It gets `parts` before its inputs."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, torch.nn.ModuleList(parts)
        self.eval()

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def tensors(result):
    return [x for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor)]


@torch.no_grad()
def error_of(actual, expected):
    """The largest error, as a part of the largest element of its output."""
    worst = 0.0
    for ours, theirs in zip(tensors(actual), tensors(expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        largest = theirs.double().abs().max().item()
        assert 0 < largest < torch.inf
        worst = max(worst, ((ours.double() - theirs.double()).abs().max() / largest).nan_to_num(1))
    return float(worst)


def assert_agrees(model, module, *args, **kwargs):
    """To 1e-4 of each output's largest element."""
    with torch.no_grad():
        assert error_of(model(*args, **kwargs), module(*args, **kwargs)) <= 1e-4


def trace(module, inputs, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # From PyTorch 2.16 on, this is the only name that it has.
        return torch.jit._trace.trace(module, inputs, check_trace=False, **options)


@torch.no_grad()
def disturbed(module, *example):
    """No bias is 0 and no scale is 1, and the norms have the statistics of a real pass."""
    torch.manual_seed(0)
    module.eval()
    for name, weight in module.named_parameters():
        if name.endswith("bias"):
            weight.normal_(0, 0.1)
        elif weight.squeeze().ndim == 1:
            weight.uniform_(0.5, 1.0)
        elif not weight.any():
            weight.normal_(0, 0.1)
    for norm in module.modules():
        if isinstance(norm, torch.nn.modules.batchnorm._BatchNorm):
            norm.train().momentum = 1.0
    module(*example)
    return module.eval()


def classifier(name, size=224, **options):
    torch.manual_seed(0)
    return disturbed(torchvision.models.get_model(name, **options), torch.randn(4, 3, size, size))
