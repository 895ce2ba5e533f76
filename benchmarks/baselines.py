"""What the project's benchmarks compare with: other engines, and Trivet in other settings."""

import trivet
from trivet._compare.engines import (
    Inputs,
    OnnxRuntime,
    OpenVino,
    Setup,
    StaticOpenVino,
    Trivet,
    TunedOnnxRuntime,
)

WITH_DEFAULTS = (OnnxRuntime, OpenVino)
AT_THEIR_BEST = (OnnxRuntime, TunedOnnxRuntime, OpenVino, StaticOpenVino)


class TrivetVm(Trivet):
    name, title = "trivet-vm", "Trivet's VM"

    def __init__(self, setup: Setup) -> None:
        trivet.set_num_threads(setup.threads)
        self.model = trivet.compile(setup.path, executor="vm", **setup.options)


class FloatTrivet(Trivet):
    name, title = "trivet-float32", "Trivet, float32"

    def __init__(self, setup: Setup) -> None:
        trivet.set_num_threads(setup.threads)
        self.model = trivet.compile(setup.path, target=setup.options["target"])


class StaticTrivet(Trivet):
    name, title = "trivet-static", "Trivet, static"

    def __init__(self, setup: Setup) -> None:
        trivet.set_num_threads(setup.threads)
        self.setup = setup

    def begin_case(self, inputs: Inputs) -> None:
        shapes = {name: array.shape for name, array in inputs.items()}
        self.model = trivet.compile(self.setup.path, **{**self.setup.options, "shapes": shapes})
