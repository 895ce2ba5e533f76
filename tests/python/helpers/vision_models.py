"""The zoo's vision networks beside the same ones in PyTorch."""

import re

import numpy as np
import torch
from onnx_cases import assert_networks_agree

import trivet
from trivet._compare.classic import Classic


def zoo_params(twin):
    """The weights that `twin` has made, as the zoo's network takes them."""

    def stored(name, tensor):
        if not twin.channels_last or tensor.dim() < 4:
            return tensor
        depthwise = re.fullmatch(r"separable_conv_block_\d+_weight", name)
        return tensor.permute((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))

    return {name: stored(name, x) for name, x in twin.named_buffers() if not name.endswith("_ones")}


class Pair:
    """A network in PyTorch, and the zoo's with its weights. `sizes` are the height and width."""

    def __init__(self, name, sizes=(), **options):
        torch.manual_seed(0)
        self.source, self.twin = trivet.zoo.get(name, **options), Classic(name, **options)
        self.twin(self.twin.example(2, *sizes))  # The first pass makes its weights.
        self.params = zoo_params(self.twin)
        self.shape = tuple(self.twin.example(1, *sizes).shape)

    def counts(self):
        """Of tensors, and of their elements."""
        return len(self.params), sum(tensor.numel() for tensor in self.params.values())

    def compile(self, symbolic=False):
        axes = self.twin.free_axes() if symbolic else {}
        shape = [axes.get(axis, size) for axis, size in enumerate(self.shape)]
        return trivet.compile(self.source, shapes={"data": shape}, params=self.params)

    def check(self, model, data=None):
        data = torch.randn(self.shape) if data is None else data
        output, expected = model(data=data.numpy()), self.twin.logits(data)
        if self.twin.definition.softmax:
            # Small probabilities would hide errors, so the logits are compared, less their mean.
            np.testing.assert_allclose(output.sum(1), 1, rtol=1e-5)
            output, expected = (x - x.mean(1)[:, None] for x in (np.log(output), expected))
        assert_networks_agree([output], [expected.numpy()])
