"""Measures text generation against the machine's limits, and prints the tables as Markdown."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import trivet
from corpus import sentences
from decoder_sizes import cache_bytes
from machine import Limits, bandwidth_probe
from markdown_table import print_heading, print_row
from trivet._compare.timing import Rounds, Turn
from trivet._hub import local_path

STEPS = 16
DEPTHS = 16, 4096
PROMPT = 512
LOSS_TOKENS = 2048
FILLED_TOKENS = 256
# Run by a fresh Python, whose own start counts. It then fills its cache, to show the memory's peak.
FIRST_TOKEN = f"""
import json, re, sys, time, trivet
generator = trivet.Generator(sys.argv[1], **json.loads(sys.argv[2]))
ids = generator.encode("The sea is salty because")
pieces = generator.stream(ids, max_new_tokens={FILLED_TOKENS} - len(ids), ignore_eos=True)
next(pieces)
first = time.time()
list(pieces)
print(first, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


class Subject:
    """A generator, and the work that its steps must do."""

    def __init__(self, folder: str, precision: str, target: str) -> None:
        options: dict[str, Any] = {"precision": precision, "target": target}
        self.model = trivet.compile(folder, model_options={"entry": "generate"}, **options)
        self.text = trivet.Generator(self.model).encode(" ".join(sentences()[:400]))

    def matmuls(self, tokens: int) -> list[trivet.ProfileRow]:
        kernels = self.model.profile(dims={"tokens": tokens, "rows": 1, "pages": 1}).kernels
        return [row for row in kernels if "gemm" in row.kernel]


def timed(rounds: Rounds, measure: Turn, first: Turn, *others: Turn) -> list[list[float]]:
    """The times of each run, by round. The machine is measured next to the first of them."""
    runs = [first, *others]
    times: list[list[float]] = [[] for _ in runs]

    def turn(number: int) -> None:
        start = time.perf_counter()
        runs[number]()
        times[number].append(time.perf_counter() - start)

    for run in runs:
        run()
    turns = [partial(turn, number) for number in range(len(runs))]
    rounds.play([turns[0], measure, *turns[1:]])
    return times


def decoding_rows(subject: Subject, depths: list[int], rounds: Rounds) -> Iterator[list[Any]]:
    """All depths take their turns in the same rounds, so that what a cache adds can be told."""
    weights = sum(row.bytes for row in subject.matmuls(1))
    caches = [cache_bytes(subject.model, depth + STEPS // 2) for depth in depths]
    # A generator keeps its prompt, so a call runs only its last token again, and the new ones.
    greedy: dict[str, Any] = {"max_new_tokens": STEPS, "temperature": 0, "ignore_eos": True}
    greedy["speculate"] = False  # Each token is to read the weights.
    runs = [
        partial(trivet.Generator(subject.model).generate, subject.text[:depth], **greedy)
        for depth in depths
    ]
    rates: list[float] = []
    with bandwidth_probe(trivet.get_num_threads(), weights + max(caches)) as probe:
        steps = np.array(timed(rounds, lambda: rates.append(probe()), *runs)) / STEPS
    bandwidths = np.array(rates)
    for depth, cache, step in zip(depths, caches, steps, strict=True):
        low, middle, high = statistics.quantiles((weights + cache) / step / bandwidths)
        added = np.median((step - steps[0]) * bandwidths)
        yield [
            *(depth, f"{weights / 1e6:.0f}", f"{cache / 1e6:.0f}", f"{1 / np.median(step):.1f}"),
            *(f"{np.median(bandwidths) / 1e9:.1f}", f"{middle:.0%}", f"{low:.0%} to {high:.0%}"),
            f"{(cache - caches[0]) / added:.0%}" if added else "",
        ]


def report_decoding(folder: str, arguments: argparse.Namespace, rounds: Rounds) -> None:
    print_heading(
        *("precision", "cached tokens", "weights, MB", "cache, MB", "tokens a second"),
        *("bandwidth, GB/s", "of that bandwidth", "its quartiles", "the added cache, of it"),
    )
    for precision in arguments.precisions.split(","):
        subject = Subject(folder, precision, arguments.target)
        for row in decoding_rows(subject, arguments.depths, rounds):
            print_row(precision, *row)


def report_prompts(folder: str, arguments: argparse.Namespace, rounds: Rounds) -> None:
    print_heading("precision", "tokens a second", "FMA peak, GFLOP/s", "matmuls, of that peak")
    for precision in ["fp32", *arguments.precisions.split(",")]:
        subject = Subject(folder, precision, arguments.target)
        generator, text = trivet.Generator(subject.model), subject.text

        def run(generator: trivet.Generator = generator, text: list[int] = text) -> None:
            text.append(text.pop(0))  # No prompt starts as the one before did.
            generator.generate(text[:PROMPT], max_new_tokens=1)

        # Attention's arithmetic is left out of the work, but not of the time.
        flops = sum(row.flops for row in subject.matmuls(PROMPT // 2)) * 2
        limits = Limits(trivet.get_num_threads())
        (times,) = timed(rounds, limits.measure, run)
        share = f"{limits.share('flops', flops, times):.0%}"
        print_row(
            *(precision, f"{PROMPT / statistics.median(times):.0f}"),
            *(f"{limits.median('flops') / 1e9:.0f}", "" if "int" in precision else share),
        )


def first_token(source: str, options: dict[str, str]) -> tuple[float, int]:
    """The seconds to it, and the peak of the process's memory."""
    start = time.time()
    command = [sys.executable, "-c", FIRST_TOKEN, source, json.dumps(options)]
    first, kibibytes = subprocess.check_output(command).split()
    return float(first) - start, int(kibibytes) * 1024


def report_start(folder: str, arguments: argparse.Namespace, _: Rounds) -> None:
    print_heading(
        "precision", "from", "first token, s", "weights, MB", "peak beyond weights and cache, MB"
    )
    for precision in arguments.precisions.split(","):
        options = {"precision": precision, "target": arguments.target}
        with tempfile.TemporaryDirectory() as scratch:
            artifact = Path(scratch, "model.trivet")
            trivet.Generator(folder, **options).save(artifact)
            model = trivet.load(artifact)
            weights = sum(x.nbytes for x in model.constants.values())
            needed = weights + cache_bytes(model, FILLED_TOKENS)
            sources = {"a checkpoint": (folder, options), "an artifact": (str(artifact), {})}
            for name, source in sources.items():
                times, peaks = zip(*(first_token(*source) for _ in range(5)), strict=True)
                print_row(
                    *(precision, name, f"{statistics.median(times):.2f}"),
                    *(f"{weights / 1e6:.0f}", f"{(max(peaks) - needed) / 1e6:.0f}"),
                )


def report_loss(folder: str, arguments: argparse.Namespace, _: Rounds) -> None:
    def chances(precision: str) -> Any:
        """Their logarithms."""
        generator = trivet.Generator(folder, precision=precision, target=arguments.target)
        scores = generator.logits(generator.encode(" ".join(sentences()[:400]))[:LOSS_TOKENS])
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True, dtype=np.float64)

    print_heading("precision", "KL divergence", "same likeliest token")
    exact = chances("fp32")
    for precision in arguments.precisions.split(","):
        found = chances(precision)
        divergence = (np.exp(exact) * (exact - found)).sum(axis=1).mean()
        print_row(
            precision, f"{divergence:.2g}", f"{(found.argmax(1) == exact.argmax(1)).mean():.1%}"
        )


SECTIONS = {
    "decoding": (f"Decoding {STEPS} tokens", report_decoding),
    "prompts": (f"A prompt of {PROMPT} tokens", report_prompts),
    "start": ("From a fresh process, in the median of five", report_start),
    "loss": (f"Beside float32, over {LOSS_TOKENS} tokens", report_loss),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}; all by default")
    add("--model", default="hf:HuggingFaceTB/SmolLM2-360M-Instruct", help="%(default)s")
    add("--precisions", default="bf16,int8,int4", help="%(default)s")
    add("--depths", type=int, nargs="+", default=DEPTHS, help="of the cache; %(default)s")
    add("--target", default="cpu")
    add("--rounds", type=int, default=31)
    arguments = parser.parse_args()
    print(f"{arguments.model} on {trivet.get_num_threads()} threads, for {arguments.target}.")
    for name in arguments.sections or SECTIONS:
        title, report = SECTIONS[name]
        print(f"\n## {title}\n")
        report(local_path(arguments.model), arguments, Rounds(arguments.rounds))


if __name__ == "__main__":
    main()
