"""Measures quantised encoders and vision networks beside other engines, and prints Markdown."""

import argparse
import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import int8_vision
import trivet
from baselines import AT_THEIR_BEST
from corpus import sentences
from markdown_table import print_heading, print_row
from sections import parse_arguments, print_section, report_table
from text import grid_sizes
from trivet._compare import quantisers
from trivet._compare.answers import rough_disagreement
from trivet._compare.benchmark import Rules
from trivet._compare.engines import Engine, Inputs, OnnxRuntime, TunedOnnxRuntime
from trivet._compare.exports import model_file
from trivet._compare.int8_engines import INT8_BASELINES
from trivet._compare.sweep import Configuration, Sizes, Sweep
from trivet._compare.tables import csv_writer
from trivet._compare.timing import Rounds
from trivet._compare.worker import in_fresh_process

MODELS = {
    "minilm": "hf:sentence-transformers/all-MiniLM-L6-v2",
    "distilbert": "hf:distilbert/distilbert-base-uncased",
    "bert": "hf:google-bert/bert-base-uncased",
}
PREFACE = """\
Threads: {threads}. Target: {target}.
Speed is the best baseline's time over Trivet's, in the median round.

- Encoders get real text, trained ResNets photographs, and other vision networks normal noise.
- A static quantiser is calibrated on other inputs of the same kind.
- Trivet runs one compilation of an encoder. "static" OpenVINO is compiled for each size.
- An error is the length of the difference from the float model's outputs, over their length."""


@cache
def tokenizer_of(model: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(model.removeprefix("hf:"), "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


def real_text(model: str, batch: int, seq: int, first: int = 0) -> Inputs:
    """Each row is sentences of its own, from row number `first` on, cut off at its length."""
    tokenizer = tokenizer_of(model)
    tokenizer.enable_truncation(seq)
    each = seq // 6 + 1  # No sentence has fewer tokens.
    rows = (sentences()[row * each : (row + 1) * each] for row in range(first, first + batch))
    ids = np.array([tokenizer.encode(" ".join(row)).ids for row in rows], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def calibration_for(model: str) -> list[Inputs]:
    return [real_text(model, 1, 128, first=row) for row in range(32, 48)]


@dataclasses.dataclass(frozen=True)
class TextSizes(Sizes):
    source: str = ""

    def inputs_for(self, model: trivet.Model) -> Inputs:
        return real_text(self.source, self.batch, self.seq)


@dataclasses.dataclass(frozen=True)
class Plan:
    models: Sequence[str]
    grid: Sequence[Sizes]
    rounds: Rounds
    target: str
    write: Callable[[Configuration], None]

    def report(
        self,
        label: str,
        baselines: Sequence[type[Engine]],
        file: Callable[[str], Path] = model_file,
        precision: str | None = None,
    ) -> list[str]:
        measured = self._measure(baselines, file, precision)
        return report_table(label, measured, baselines, self.write, with_errors=bool(precision))

    def _measure(
        self, baselines: Sequence[type[Engine]], file: Callable[[str], Path], precision: str | None
    ) -> Iterator[Configuration]:
        rules = Rules(baselines, self.rounds, rough_disagreement)
        options = {"target": self.target, "precision": precision}
        for model in self.models:
            grid = [TextSizes(sizes.batch, sizes.seq, source=model) for sizes in self.grid]
            sweep = Sweep(grid, rules, trivet.get_num_threads(), options, lambda m, _: file(m))
            yield from dataclasses.replace(
                sweep, calibration=calibration_for(model)
            ).configurations(model)


def file_from(quantiser: quantisers.Quantiser, calibrates: bool = False) -> Callable[[str], Path]:
    return lambda model: in_fresh_process(
        quantiser, model_file(model), calibration_for(model) if calibrates else []
    )


def report_dynamic(plan: Plan) -> list[str]:
    return plan.report("dynamic", AT_THEIR_BEST, file_from(quantisers.dynamic_int8))


def report_qdq(plan: Plan) -> list[str]:
    return plan.report("QDQ", AT_THEIR_BEST, file_from(quantisers.static_int8, calibrates=True))


def report_own(plan: Plan) -> list[str]:
    """ONNX Runtime in float32 gives the answers that the errors are measured from."""
    return plan.report("own", [OnnxRuntime, *INT8_BASELINES.values()], precision="int8")


def report_nbits(plan: Plan) -> list[str]:
    file = file_from(quantisers.int4_with_int8_inputs)
    return plan.report("MatMulNBits, int8 rows", [OnnxRuntime, TunedOnnxRuntime], file)


def report_float_nbits(plan: Plan) -> list[str]:
    file = file_from(quantisers.int4_with_float_inputs)
    return plan.report("MatMulNBits, float rows", [OnnxRuntime, TunedOnnxRuntime], file)


def shares(profile: trivet.Profile, kernel: str, peak: float) -> tuple[float, float]:
    """The share of the time that such kernels take, and the share of `peak` that they reach."""
    rows = [row for row in profile.kernels if row.kernel.startswith(kernel)]
    time = sum(row.time for row in rows)
    rate = sum(row.flops for row in rows) / time / 1e9 if rows else 0
    return time / sum(row.time for row in profile.kernels), rate / peak


def profile_figures(profile: trivet.Profile) -> tuple[float, ...]:
    limits = profile.limits
    matmuls = shares(profile, "integer_gemm", limits.integer_gflops)
    attention = shares(profile, "attention", limits.gflops)
    return limits.integer_gflops, *matmuls, *attention, 1 - matmuls[0] - attention[0]


def report_peak(plan: Plan) -> list[str]:
    print_heading(
        *("model", "form", "sizes", "integer peak, GOP/s"),
        *("matmuls, of the time", "of that peak, with epilogues"),
        *("attention, of the time", "of float32's peak", "the rest, of the time"),
    )
    forms = {
        "own": model_file,
        "dynamic": file_from(quantisers.dynamic_int8),
        "QDQ": file_from(quantisers.static_int8, calibrates=True),
    }
    for (form, file), name in itertools.product(forms.items(), plan.models):
        model = trivet.compile(
            file(name), precision="int8" if form == "own" else None, target=plan.target
        )
        for sizes in plan.grid:
            inputs = real_text(name, sizes.batch, sizes.seq)
            figures = [profile_figures(model.profile(inputs)) for _ in range(5)]
            peak, *rest = np.median(figures, axis=0)
            print_row(name, form, sizes, f"{peak:.0f}", *(f"{share:.0%}" for share in rest))
    return []


SECTIONS = {
    "dynamic": ("On the same dynamically quantised file", report_dynamic),
    "qdq": ("On the same QDQ file", report_qdq),
    "own": ("Each with its own quantiser", report_own),
    "nbits": ("On the same MatMulNBits file, with accuracy_level 4", report_nbits),
    "nbits-float": ("On the same MatMulNBits file, with no accuracy_level", report_float_nbits),
    "peak": ("Where the time goes, in the median of five profiles", report_peak),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    usual = ",".join([*MODELS, *int8_vision.USUAL])
    add("--models", default=usual, help="some of %(default)s, other vision networks, or hf:NAME")
    add("--cells", dest="grid", type=grid_sizes, default="1x32,1x128,8x128", help="%(default)s")
    add("--target", default="cpu", help="Trivet's; cpu:avx2 also holds OpenVINO to AVX2")
    args, rounds = parse_arguments(parser, [*SECTIONS, *int8_vision.SECTIONS], seconds=3600)
    print(PREFACE.format(threads=trivet.get_num_threads(), target=args.target))
    names, sound = args.models.split(","), True
    networks = [name for name in names if name in int8_vision.NETWORKS]
    encoders = [MODELS.get(name, name) for name in names if name not in networks]
    with csv_writer(args.csv) as write:
        text = Plan(encoders, args.grid, rounds, args.target, write)
        images = int8_vision.Plan(networks, rounds, args.target, write)
        for name in args.sections or [*SECTIONS, *int8_vision.SECTIONS]:
            if name in SECTIONS and encoders:
                sound &= print_section(SECTIONS[name][0], partial(SECTIONS[name][1], text))
            if name in int8_vision.SECTIONS and networks:
                title, report = int8_vision.SECTIONS[name]
                sound &= print_section(title, partial(report, images))
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
