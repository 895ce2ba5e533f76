"""Seeded QDQ networks. Their scales are powers of two, so every engine must give the same bits."""

import os
import random

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx_cases import f32, make_model

import trivet

COUNT = int(os.environ.get("TRIVET_FUZZ_COUNT", "24"))


class Network:
    """A value is its name, its channels, and how often its side was halved."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.weights = [], {}
        self.type = self.random.choice([np.uint8, np.int8])

    def constant(self, value):
        self.weights[name := f"c{len(self.weights)}"] = value
        return name

    def node(self, operator, *inputs):
        self.nodes.append(f"v{len(self.nodes)} = {operator}({', '.join(inputs)})")
        return f"v{len(self.nodes) - 1}"

    def rounded(self, x):
        zero = self.type(self.random.choice([0, 0, 9, 127, 128, 200]) + np.iinfo(self.type).min)
        given = self.constant(f32(self.random.choice([0.5, 1, 1]))), self.constant(zero)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *given), *given)

    def filters(self, shape, axis):
        largest, count = self.random.choice([3, 30, 127]), shape[axis]
        codes = self.rng.integers(-largest, largest, shape, endpoint=True).astype(np.int8)
        unit = 2 ** -np.round(np.log2(largest * (codes.size / count) ** 0.5))
        scales = f32(unit * 2 ** self.rng.integers(0, 2, count))
        zeros = self.rng.integers(-1, 2, count).astype(np.int8) * self.random.choice([0, 0, 1])
        given = map(self.constant, (codes, scales, zeros))
        return self.node(f"DequantizeLinear<axis={axis}>", *given)

    def conv(self, x, channels, halvings):
        groups = self.random.choice([1, 1, 1, channels, np.gcd(channels, 4)])
        each = 1 if groups == channels > 1 else self.random.choice([1, 3, 8, 16, 24, 32])
        height, width = self.random.choice([(1, 1), (1, 1), (3, 3), (3, 3), (1, 3), (5, 5)])
        stride, dilation = self.random.choice([(1, 1), (1, 1), (1, 1), (2, 1), (1, 2)])
        weights = self.filters((groups * each, channels // groups, height, width), 0)
        bias = self.constant(f32(self.rng.integers(-20, 20, groups * each)))
        pads = [height // 2 * dilation, width // 2 * dilation] * 2
        steps = f"strides={[stride] * 2}, dilations={[dilation] * 2}"
        y = self.node(f"Conv<group={groups}, pads={pads}, {steps}>", x, weights, bias)
        return y, groups * each, halvings + stride - 1

    def upsample(self, x, channels, halvings):
        out, size = self.random.choice([2, 16]), self.random.choice([2, 4])
        operator = f"ConvTranspose<strides=[2,2], pads={[size // 2 - 1] * 4}>"
        y = self.node(operator, x, self.filters((channels, out, size, size), 1))
        # Odd sides do not come back to what they were, so nothing else is joined with this.
        return y, out, 10 * len(self.nodes) + halvings

    def step(self, values):
        x, channels, halvings = (
            values[-1] if self.random.random() < 0.7 else self.random.choice(values)
        )
        other, others, _ = self.random.choice([v for v in values if v[2] == halvings])
        kind = self.random.choice(["conv"] * 4 + ["pool", "mean", "join", "join", "up"])
        if kind == "pool":
            operator = "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>"
            return self.node(operator, x), channels, halvings + 1
        if kind == "mean":
            operator = "AveragePool<kernel_shape=[2,2], pads=[0,0,1,1], count_include_pad=1>"
            return self.node(operator, x), channels, halvings
        if kind == "join" and others == channels:
            return self.node("Add", x, other), channels, halvings
        if kind == "join":
            return self.node("Concat<axis=1>", x, other), channels + others, halvings
        return (self.upsample if kind == "up" and halvings < 10 else self.conv)(
            x, channels, halvings
        )

    def build(self, channels):
        values = [(self.rounded("x"), channels, 0)]
        for _ in range(self.random.randint(2, 8)):
            y, *rest = self.step(values)
            if self.random.random() < 0.4:
                y = self.node("Relu", y)
            values.append((self.rounded(y), *rest))
        return list({values[-1][0]: 0, self.random.choice(values)[0]: 0})


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_network_gives_onnx_runtimes_bits(seed):
    net = Network(seed)
    shape = [net.random.choice(sizes) for sizes in ([1, 2], [1, 3, 16, 36], [1, 9, 28], [1, 7, 30])]
    feed = {"x": f32(net.rng.integers(-150, 250, shape) / 2)}
    outputs = net.build(shape[1])
    declared = ["n", shape[1], "h", "w"] if seed % 3 == 0 else shape
    model = make_model("\n".join(net.nodes), {"x": ("f", declared)}, net.weights, outputs)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    for found, wanted in zip(trivet.compile(model).run(feed).values(), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)
