"""The sections of `int8.py` that measure vision networks, at batch 1."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import photographs
import trivet
import vision
from baselines import FloatTrivet
from markdown_table import print_heading, print_row
from other_exports import exported
from sections import report_table
from trivet._compare import quantisers
from trivet._compare.answers import relative_error, rough_disagreement
from trivet._compare.benchmark import Rules
from trivet._compare.engines import (
    Engine,
    Inputs,
    OnnxRuntime,
    OpenVino,
    Setup,
    Trivet,
    TunedOnnxRuntime,
)
from trivet._compare.int8_engines import Nncf, StaticInt8
from trivet._compare.sweep import Configuration, Sizes, Sweep
from trivet._compare.timing import Rounds
from trivet._compare.worker import in_fresh_process

# These have random weights, whose batch norms suit normal noise.
USUAL = ("resnet18", "resnet50", "mobilenet_v2", "inception_v3", "squeezenet1_1", "densenet121")
# These are given photographs.
TRAINED = {
    "resnet18-trained": "hf:timm/resnet18.a1_in1k",
    "resnet50-trained": "hf:timm/resnet50.a1_in1k",
}
NETWORKS = (*vision.NETWORKS, *TRAINED)
# ONNX Runtime is timed without its slow cure for saturation.
PEERS = (TunedOnnxRuntime, OpenVino)


def float_file(name: str) -> Path:
    return (
        exported(TRAINED[name], 1, dynamo=False) if name in TRAINED else vision.onnx_file(name, 1)
    )


@cache
def _input_of(name: str) -> tuple[str, tuple[int, ...]]:
    (tensor,) = trivet.compile(float_file(name)).inputs
    return tensor.name, tuple(map(int, tensor.shape))


def samples(name: str, count: int, unseen: bool) -> list[Inputs]:
    """Calibration sees none of the `unseen` photographs, in any crop."""
    key, shape = _input_of(name)
    if name in TRAINED:
        pictures = photographs.UNSEEN if unseen else photographs.FOR_CALIBRATION
        return [{key: crop} for crop in photographs.crops(pictures, count)]
    rng = np.random.default_rng(unseen)
    return [{key: rng.standard_normal(shape, np.float32)} for _ in range(count)]


def calibration_for(name: str) -> list[Inputs]:
    return samples(name, 48 if name in TRAINED else 16, unseen=False)


def quantised_file(quantiser: quantisers.Quantiser, name: str) -> Path:
    return in_fresh_process(quantiser, float_file(name), calibration_for(name))


@dataclasses.dataclass(frozen=True)
class OneImage(Sizes):
    network: str = ""

    def inputs_for(self, model: trivet.Model) -> Inputs:
        return samples(self.network, 1, unseen=True)[0]


@dataclasses.dataclass(frozen=True)
class Plan:
    networks: Sequence[str]
    rounds: Rounds
    target: str
    write: Callable[[Configuration], None]

    def report(
        self,
        label: str,
        baselines: Sequence[type[Engine]],
        file: Callable[[str], Path] = float_file,
        calibrates: bool | None = None,
    ) -> list[str]:
        """With `calibrates` either way, Trivet quantises the file itself."""
        measured = self._measure(baselines, file, calibrates)
        return report_table(label, measured, baselines, self.write, FloatTrivet in baselines)

    def _measure(
        self,
        baselines: Sequence[type[Engine]],
        file: Callable[[str], Path],
        calibrates: bool | None,
    ) -> Iterator[Configuration]:
        rules = Rules(baselines, self.rounds, rough_disagreement)
        for name in self.networks:
            data = calibration_for(name)
            options = {
                "target": self.target,
                "precision": None if calibrates is None else "int8",
                "calibration": data if calibrates else None,
            }
            grid = [OneImage(1, 1, network=name)]
            sweep = Sweep(grid, rules, trivet.get_num_threads(), options, lambda m, _: file(m))
            yield from dataclasses.replace(sweep, calibration=data).configurations(name)


def report_file(label: str, quantiser: quantisers.Quantiser, plan: Plan) -> list[str]:
    return plan.report(label, PEERS, partial(quantised_file, quantiser))


def report_own(plan: Plan) -> list[str]:
    return plan.report("own", [StaticInt8, Nncf], calibrates=True)


def report_gain(calibrates: bool, plan: Plan) -> list[str]:
    label = "calibrated" if calibrates else "uncalibrated"
    return plan.report(label, [FloatTrivet], calibrates=calibrates)


def scores(engine: Engine, feeds: Sequence[Inputs]) -> NDArray[np.float32]:
    """Each image's logits, less their mean, which no softmax sees."""
    logits = np.concatenate([np.asarray(engine.run(feed)[0]) for feed in feeds])
    centred: NDArray[np.float32] = logits - logits.mean(1, keepdims=True)
    return centred


def accuracies(name: str, target: str = "cpu", count: int = 480) -> dict[str, tuple[float, float]]:
    """By the way of quantising: how often the top class is float32's, and the logits' error."""
    setup = Setup(name, float_file(name), trivet.get_num_threads(), {"target": target})
    data, feeds = calibration_for(name), samples(name, count, unseen=True)
    qdq = dataclasses.replace(setup, path=quantised_file(quantisers.full_range_int8, name))

    def own(calibration: Sequence[Inputs] | None) -> Engine:
        options = {**setup.options, "precision": "int8", "calibration": calibration}
        return Trivet(dataclasses.replace(setup, options=options))

    engines = {
        "calibrated": own(data),
        "uncalibrated": own(None),
        "ONNX Runtime's file": OnnxRuntime(qdq),
        "that file in Trivet": Trivet(qdq),
    }
    exact = scores(Trivet(setup), feeds)
    found = {way: scores(engine, feeds) for way, engine in engines.items()}
    return {
        way: (float(np.mean(x.argmax(1) == exact.argmax(1))), relative_error([x], [exact]))
        for way, x in found.items()
    }


def report_accuracy(plan: Plan) -> list[str]:
    print_heading("model", "quantised by", "the same top class", "error of the logits")
    for name in TRAINED:
        for way, (agreement, error) in accuracies(name, plan.target).items():
            print_row(name, way, f"{agreement:.1%}", f"{error:.1%}")
    return []


def size_ratio(path: Path, target: str = "cpu") -> float:
    """The artifact's bytes over the file's."""
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder) / "model.trivet"
        trivet.compile(path, target=target).save(artifact)
        return artifact.stat().st_size / path.stat().st_size


def report_sizes(plan: Plan) -> list[str]:
    print_heading("model", *(f"artifact over the {label} file" for label in FILES))
    for name in plan.networks:
        paths = [quantised_file(quantiser, name) for quantiser in FILES.values()]
        print_row(name, *(f"{size_ratio(path, plan.target):.2f}" for path in paths))
    return []


FILES = {
    "QDQ": quantisers.static_int8,
    "full-range": quantisers.full_range_int8,
    "default": quantisers.default_int8,
}
SECTIONS: dict[str, tuple[str, Callable[[Plan], list[str]]]] = {
    **{
        f"vision-{label.lower()}": (
            f"Vision, on the same {label} file",
            partial(report_file, label, quantiser),
        )
        for label, quantiser in FILES.items()
    },
    "vision-own": ("Vision, each with its own quantiser", report_own),
    "vision-gain": ("Vision, calibrated, against float32", partial(report_gain, True)),
    "vision-dynamic": ("Vision, uncalibrated, against float32", partial(report_gain, False)),
    "vision-accuracy": ("Vision, on photographs that calibration did not see", report_accuracy),
    "vision-sizes": ("Vision, the artifacts' sizes", report_sizes),
}
