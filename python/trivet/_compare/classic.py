"""The `classic:` models: the zoo's vision networks in PyTorch, for the baselines to run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn import functional

Pair = int | tuple[int, int]


@dataclass(frozen=True)
class Definition:
    logits: Callable[..., Any]  # of the layers, the input and the options
    shape: tuple[int, ...] = (3, 224, 224)  # of one input, in NCHW
    softmax: bool = True
    flattens: bool = False  # A dense layer reads all of an image, which fixes its size.


class Layers(torch.nn.Module):  # type: ignore[misc]
    """Layers that make up a weight when it is first used. Kernels have PyTorch's layouts."""

    def __init__(self, channels_last: bool) -> None:
        super().__init__()
        self.channels_last = channels_last

    def weight(self, name: str, make: Callable[[], Any]) -> Any:
        if not hasattr(self, name):
            self.register_buffer(name, make())
        return getattr(self, name)

    def kernel(self, name: str, shape: Sequence[int], fan_in: int, gain: float = 2) -> Any:
        """Weights that multiply the mean square by `gain`. A gain of 2 makes up for a ReLU."""
        bound = math.sqrt(3 * gain / fan_in)
        return self.weight(f"{name}_weight", lambda: torch.empty(*shape).uniform_(-bound, bound))

    def shift(self, name: str, width: int) -> Any:
        return self.weight(name, lambda: 0.1 * torch.randn(width))

    def dense(self, name: str, x: Any, width: int, gain: float = 2) -> Any:
        weight = self.kernel(name, (width, x.shape[1]), x.shape[1], gain)
        return functional.linear(x, weight, self.shift(f"{name}_bias", width))

    def conv(
        self,
        name: str,
        x: Any,
        width: int,
        size: Pair = 1,
        stride: int = 1,
        padding: Pair = 0,
        *,
        bias: bool = False,
        groups: int = 1,
        gain: float = 2,
    ) -> Any:
        window = (size, size) if isinstance(size, int) else size
        shape = (int(x.shape[1]) // groups, *window)
        weight = self.kernel(name, (width, *shape), math.prod(shape), gain)
        shift = self.shift(f"{name}_bias", width) if bias else None
        return functional.conv2d(x, weight, shift, stride, padding, groups=groups)

    def norm(self, name: str, x: Any, epsilon: float = 1e-5, scale: bool = True) -> Any:
        """Its statistics are those of the first input, as training would leave them."""
        width = x.shape[1]
        gamma = self.weight(f"{name}_gamma", lambda: torch.empty(width).uniform_(0.5, 1))
        beta = self.shift(f"{name}_beta", width)
        mean = self.weight(f"{name}_moving_mean", lambda: x.mean((0, 2, 3)))
        variance = self.weight(f"{name}_moving_var", lambda: x.var((0, 2, 3)))
        if not scale:  # The exporter folds a norm into its convolution only if all four are stored.
            gamma = self.weight(f"{name}_ones", lambda: torch.ones(width))
        return functional.batch_norm(x, mean, variance, gamma, beta, eps=epsilon)

    def given(self, x: Any) -> Any:
        """An image in the layout that the user sees."""
        return x.permute(0, 2, 3, 1) if self.channels_last else x

    def taken(self, x: Any) -> Any:
        """The reverse of `given`."""
        return x.permute(0, 3, 1, 2) if self.channels_last else x


class Classic(Layers):
    """A network of DEFINITIONS, with random weights. `options` are the zoo's for it."""

    def __init__(self, name: str, layout: str = "NCHW", **options: Any) -> None:
        if name not in DEFINITIONS:
            raise ValueError(f"there is no classic network '{name}': try {', '.join(DEFINITIONS)}")
        super().__init__(channels_last=layout == "NHWC")
        self.definition, self.options = DEFINITIONS[name], options

    def example(self, batch: int, *sizes: int) -> Any:
        """A random input. `sizes` replace the usual height and width."""
        first, *usual = self.definition.shape
        x = torch.randn(batch, first, *(sizes or usual))
        return self.given(x).contiguous() if usual else x

    def free_axes(self) -> dict[int, str]:
        """The input's axes whose sizes the weights leave open."""
        if self.definition.flattens:
            return {0: "batch"}
        rows = 1 if self.channels_last else 2
        return {0: "batch", rows: "height", rows + 1: "width"}

    def logits(self, data: Any) -> Any:
        x = self.taken(data) if data.dim() == 4 else data
        return self.definition.logits(self, x, **self.options)

    def forward(self, data: Any) -> Any:
        logits = self.logits(data)
        return (logits.softmax(-1) if self.definition.softmax else logits,)


def _pooled(x: Any) -> Any:
    return functional.adaptive_avg_pool2d(x, 1).flatten(1)


def _mlp(net: Layers, x: Any, num_classes: int = 10) -> Any:
    x = net.dense("fc1", x.flatten(1), 128).relu()
    return net.dense("fc3", net.dense("fc2", x, 64).relu(), num_classes)


def _vgg(
    counts: Sequence[int], net: Layers, x: Any, num_classes: int = 1000, batch_norm: bool = False
) -> Any:
    for stage, (count, width) in enumerate(zip(counts, (64, 128, 256, 512, 512), strict=True), 1):
        for i in range(1, count + 1):
            x = net.conv(f"conv{stage}_{i}", x, width, 3, 1, 1, bias=True)
            x = (net.norm(f"bn{stage}_{i}", x) if batch_norm else x).relu()
        x = functional.max_pool2d(x, 2)
    x = net.dense("fc6", net.given(x).flatten(1), 4096).relu()
    return net.dense("fc8", net.dense("fc7", x, 4096).relu(), num_classes, gain=0.05)


def _resnet(
    counts: Sequence[int],
    bottleneck: bool,
    net: Layers,
    x: Any,
    num_classes: int = 1000,
    stem: str = "7x7",
    stages: int = 4,
) -> Any:
    def active(name: str, x: Any) -> Any:
        return net.norm(name, x, 2e-5).relu()

    base = 64
    if stages == 3:  # The same number of layers, in basic units.
        base, counts, bottleneck = 16, [sum(counts) * (2 + bottleneck) // 6] * 3, False
    x = net.norm("bn_data", x, 2e-5, scale=False)
    if stem == "3x3":
        x = net.conv("conv0", x, base, 3, 1, 1)
    else:
        x = functional.max_pool2d(active("bn0", net.conv("conv0", x, base, 7, 2, 3)), 3, 2, 1)
    for stage, count in enumerate(counts):
        width = (4 * base if bottleneck else base) << stage
        for unit in range(count):
            name, stride = f"stage{stage + 1}_unit{unit + 1}", 2 if stage and not unit else 1
            a = active(f"{name}_bn1", x)
            # A branch is weak, as in a trained network. Fifty strong ones magnify rounding errors.
            if bottleneck:
                y = net.conv(f"{name}_conv1", a, width // 4, 1, stride)
                y = net.conv(f"{name}_conv2", active(f"{name}_bn2", y), width // 4, 3, 1, 1)
                y = net.conv(f"{name}_conv3", active(f"{name}_bn3", y), width, gain=0.2)
            else:
                y = net.conv(f"{name}_conv1", a, width, 3, stride, 1)
                y = net.conv(f"{name}_conv2", active(f"{name}_bn2", y), width, 3, 1, 1, gain=0.2)
            x = y + (x if unit else net.conv(f"{name}_sc", a, width, 1, stride))
    return net.dense("fc1", _pooled(active("bn1", x)), num_classes)


def _squeezenet(
    stem: tuple[int, int], pools: Sequence[int], net: Layers, x: Any, num_classes: int = 1000
) -> Any:
    def conv(name: str, x: Any, width: int, size: int, stride: int = 1) -> Any:
        return net.conv(name, x, width, size, stride, size // 2, bias=True).relu()

    x = conv("conv1", x, *stem, 2)
    for fire, width in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
        if fire in pools:
            x = functional.max_pool2d(x, 3, 2)
        x = conv(f"fire{fire}_input_conv", x, width, 1)
        left = conv(f"fire{fire}_left_conv", x, 4 * width, 1)
        x = torch.cat([left, conv(f"fire{fire}_right_conv", x, 4 * width, 3)], 1)
    return _pooled(conv("conv_final", x, num_classes, 1))


class _Inception:
    """A unit is its width, its window and its stride. Two of the stem's are not padded."""

    def __init__(self, net: Layers) -> None:
        self.net = net

    def unit(self, name: str, x: Any, width: int, size: Pair, stride: int = 1) -> Any:
        rows, columns = (size, size) if isinstance(size, int) else size
        padded = stride == 1 and name not in ("conv_1", "conv_4")
        padding = (rows // 2, columns // 2) if padded else 0
        x = self.net.conv(f"{name}_conv1", x, width, size, stride, padding)
        return self.net.norm(f"{name}_bn", x, 2e-5, scale=False).relu()

    def tower(self, name: str, x: Any, *units: Any) -> Any:
        for i, unit in enumerate(units):
            x = self.unit(f"{name}_conv_{i}" if i else f"{name}_conv", x, *unit)
        return x

    def fork(self, name: str, x: Any) -> list[Any]:
        wide = self.unit(f"{name}_mixed_conv", x, 384, (1, 3))
        return [wide, self.unit(f"{name}_mixed_conv_1", x, 384, (3, 1))]

    def a(self, name: str, x: Any, pooled: int) -> list[Any]:
        return [
            self.tower(name, x, (64, 1)),
            self.tower(f"{name}_tower", x, (48, 1), (64, 5)),
            self.tower(f"{name}_tower_1", x, (64, 1), (96, 3), (96, 3)),
            self.tower(f"{name}_tower_2", functional.avg_pool2d(x, 3, 1, 1), (pooled, 1)),
        ]

    def b(self, name: str, x: Any) -> list[Any]:
        return [
            self.tower(name, x, (384, 3, 2)),
            self.tower(f"{name}_tower", x, (64, 1), (96, 3), (96, 3, 2)),
            functional.max_pool2d(x, 3, 2),
        ]

    def c(self, name: str, x: Any, c: int) -> list[Any]:
        wide, tall = (c, (1, 7)), (c, (7, 1))
        return [
            self.tower(name, x, (192, 1)),
            self.tower(f"{name}_tower", x, (c, 1), wide, (192, (7, 1))),
            self.tower(f"{name}_tower_1", x, (c, 1), tall, wide, tall, (192, (1, 7))),
            self.tower(f"{name}_tower_2", functional.avg_pool2d(x, 3, 1, 1), (192, 1)),
        ]

    def d(self, name: str, x: Any) -> list[Any]:
        return [
            self.tower(f"{name}_tower", x, (192, 1), (320, 3, 2)),
            self.tower(f"{name}_tower_1", x, (192, 1), (192, (1, 7)), (192, (7, 1)), (192, 3, 2)),
            functional.max_pool2d(x, 3, 2),
        ]

    def e(self, name: str, x: Any, pool: Callable[..., Any]) -> list[Any]:
        return [
            self.tower(name, x, (320, 1)),
            *self.fork(f"{name}_tower", self.tower(f"{name}_tower", x, (384, 1))),
            *self.fork(f"{name}_tower_1", self.tower(f"{name}_tower_1", x, (448, 1), (384, 3))),
            self.tower(f"{name}_tower_2", pool(x, 3, 1, 1), (192, 1)),
        ]


def _inception_v3(net: Layers, x: Any, num_classes: int = 1000) -> Any:
    parts = _Inception(net)
    x = parts.unit("conv_2", parts.unit("conv_1", parts.unit("conv", x, 32, 3, 2), 32, 3), 64, 3)
    x = parts.unit("conv_4", parts.unit("conv_3", functional.max_pool2d(x, 3, 2), 80, 1), 192, 3)
    x = functional.max_pool2d(x, 3, 2)
    blocks: list[Callable[[str, Any], list[Any]]] = [
        *(partial(parts.a, pooled=width) for width in (32, 64, 64)),
        parts.b,
        *(partial(parts.c, c=width) for width in (128, 160, 160, 192)),
        parts.d,
        *(partial(parts.e, pool=pool) for pool in (functional.avg_pool2d, functional.max_pool2d)),
    ]
    for i, block in enumerate(blocks):
        x = torch.cat(block(f"mixed_{i}" if i else "mixed", x), 1)
    weight = net.kernel("fc1", (num_classes, 2048), 2048)
    return functional.linear(_pooled(x), weight, net.shift("fc2_bias", num_classes))


def _dqn(net: Layers, x: Any, num_actions: int = 18) -> Any:
    for i, (width, size, stride) in enumerate([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 1):
        x = net.conv(f"conv{i}", x, width, size, stride, bias=True).relu()
    return net.dense(
        "dense2", net.dense("dense1", net.given(x).flatten(1), 512).relu(), num_actions
    )


def _dcgan(net: Layers, x: Any) -> Any:
    x = functional.linear(x, net.kernel("dense", (16384, x.shape[1]), x.shape[1])).relu()
    x = net.taken(x.reshape((-1, 4, 4, 1024) if net.channels_last else (-1, 1024, 4, 4)))
    for i, width in enumerate((512, 256, 128, 3), 2):
        weight = net.kernel(f"g{i}_deconv", (x.shape[1], width, 4, 4), 4 * x.shape[1])
        x = functional.conv_transpose2d(x, weight, stride=2, padding=1)
        if width > 3:
            x = net.norm(f"g{i}_batch_norm", x, 1e-5 + 1e-12, scale=False).relu()
    return net.given(x.tanh())


def _mobilenet(net: Layers, x: Any, num_classes: int = 1000) -> Any:
    x = net.norm("conv_block_1_bn", net.conv("conv_block_1_conv", x, 32, 3, 2, 1)).relu()
    for i, width in enumerate((64, 128, 128, 256, 256, *[512] * 6, 1024, 1024), 1):
        name, given = f"separable_conv_block_{i}", int(x.shape[1])
        x = net.conv(name, x, given, 3, 2 if i in (2, 4, 6, 12) else 1, 1, groups=given)
        x = net.conv(f"{name}_conv2", net.norm(f"{name}_bn1", x).relu(), width)
        x = net.norm(f"{name}_bn2", x).relu()
    return net.dense("fc", _pooled(x), num_classes)


def _densenet(
    growth: int, counts: Sequence[int], net: Layers, x: Any, num_classes: int = 1000
) -> Any:
    x = net.norm("batch1", net.conv("conv1", x, 2 * growth, 7, 2, 3)).relu()
    x = functional.max_pool2d(x, 3, 2, 1)
    for block, count in enumerate(counts):
        for i in range(count):
            name = f"{block}_{i}"
            y = net.conv(f"conv2d_1_{name}", net.norm(f"batch_1_{name}", x).relu(), 4 * growth)
            y = net.conv(f"conv2d_2_{name}", net.norm(f"batch_2_{name}", y).relu(), growth, 3, 1, 1)
            x = torch.cat([x, y], 1)
        if block < len(counts) - 1:
            y = net.norm(f"batch_t_{block}", x).relu()
            x = functional.avg_pool2d(net.conv(f"conv_t_{block}", y, int(x.shape[1]) // 2), 2)
    return net.dense("dense", _pooled(net.norm("batch2", x).relu()), num_classes)


DEFINITIONS = {
    "mlp": Definition(_mlp, (1, 28, 28), flattens=True),
    "vgg11": Definition(partial(_vgg, (1, 1, 2, 2, 2)), flattens=True),
    "vgg13": Definition(partial(_vgg, (2, 2, 2, 2, 2)), flattens=True),
    "vgg16": Definition(partial(_vgg, (2, 2, 3, 3, 3)), flattens=True),
    "vgg19": Definition(partial(_vgg, (2, 2, 4, 4, 4)), flattens=True),
    "resnet18": Definition(partial(_resnet, (2, 2, 2, 2), False)),
    "resnet34": Definition(partial(_resnet, (3, 4, 6, 3), False)),
    "resnet50": Definition(partial(_resnet, (3, 4, 6, 3), True)),
    "resnet101": Definition(partial(_resnet, (3, 4, 23, 3), True)),
    "resnet152": Definition(partial(_resnet, (3, 8, 36, 3), True)),
    "squeezenet1_0": Definition(partial(_squeezenet, (96, 7), (1, 4, 8))),
    "squeezenet1_1": Definition(partial(_squeezenet, (64, 3), (1, 3, 5))),
    "inception_v3": Definition(_inception_v3, (3, 299, 299)),
    "dqn": Definition(_dqn, (4, 84, 84), softmax=False, flattens=True),
    "dcgan": Definition(_dcgan, (100,), softmax=False, flattens=True),
    "mobilenet": Definition(_mobilenet),
    "densenet121": Definition(partial(_densenet, 32, (6, 12, 24, 16)), softmax=False),
    "densenet161": Definition(partial(_densenet, 48, (6, 12, 36, 24)), softmax=False),
    "densenet169": Definition(partial(_densenet, 32, (6, 12, 32, 32)), softmax=False),
    "densenet201": Definition(partial(_densenet, 32, (6, 12, 48, 32)), softmax=False),
}
