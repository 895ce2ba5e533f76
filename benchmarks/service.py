"""Measures what a long-lived service depends on: shared cores, steady memory, and deep models."""

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import trivet
from markdown_table import print_heading, print_row

T = TypeVar("T")
MODELS = {"zoo:bert-base": {"batch": 1, "seq": 128}, "zoo:resnet50": {}, "zoo:dqn": {}}
ROUNDS = 5


def in_new_processes(*calls: Callable[[], T]) -> list[T]:
    """All at once, so that each has a heap and a thread pool of its own."""
    with ProcessPoolExecutor(len(calls), multiprocessing.get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def mebibytes(field: str = "VmRSS") -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def runs_a_second(artifact: Path, dims: dict[str, int], start: float) -> float:
    model = trivet.load(artifact)
    inputs = model.sample_inputs(dims)
    while time.time() < start:
        model.run(inputs)
    count, began = 0, time.time()
    while time.time() < start + 2:
        model.run(inputs)
        count += 1
    return count / (time.time() - began)


def idle_share(artifact: Path, dims: dict[str, int]) -> float:
    model = trivet.load(artifact)
    model.run(model.sample_inputs(dims))
    time.sleep(0.5)
    before = time.process_time()
    time.sleep(2)
    return (time.process_time() - before) / 2


def sharing(folder: Path) -> None:
    """Each process has as many threads as there are cores."""
    print_heading("model", "runs a second, alone", "two processes", "share", "idle use of a core")
    for name, dims in MODELS.items():
        artifact = folder / "model.trivet"
        trivet.compile(name).save(artifact)
        rates: dict[int, list[float]] = {1: [], 2: []}
        for count in [1, 2] * ROUNDS:
            call = partial(runs_a_second, artifact, dims, time.time() + 1.5)
            rates[count].append(sum(in_new_processes(*[call] * count)))
        share = statistics.median(two / one for one, two in zip(*rates.values(), strict=True))
        (idle,) = in_new_processes(partial(idle_share, artifact, dims))
        medians = (f"{statistics.median(rate):.1f}" for rate in rates.values())
        print_row(name, *medians, f"**{share:.0%}**", f"{idle:.3%}")


def export_bert(path: Path, layers: int, width: int) -> None:
    import torch
    import transformers

    from trivet._compare.networks import TextEncoder

    transformers.logging.disable_progress_bar()
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=width // 32,
        vocab_size=1000,
    )
    network: Any = transformers.BertModel(config).eval()
    if path.suffix != ".onnx":
        network.save_pretrained(path)
        return
    inputs = {name: torch.ones(2, 8, dtype=torch.long) for name in ("input_ids", "attention_mask")}
    axes = {name: {0: "batch", 1: "seq"} for name in inputs}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"input_names": list(inputs), "dynamo": False, "dynamic_axes": axes}
        torch.onnx.export(TextEncoder(network), (), path, kwargs=inputs, **options)


def repeated(artifact: Path, kind: str, executor: Any) -> Iterator[None]:
    model = trivet.load(artifact, executor=executor)
    small = model.sample_inputs({"batch": 1, "seq": 4})
    if kind == "100,000 runs":
        for _ in range(100_000):
            model.run(small)
            yield
    elif kind == "2,000 shapes":
        # The largest comes first, since memory for intermediate values is kept once it is needed.
        for number in [2000 - 1, *(i * 7 % 2000 for i in range(2000))]:
            model.run(model.sample_inputs({"batch": 1 + number // 200, "seq": 1 + number % 200}))
            yield
    else:
        for _ in range(1000):
            trivet.load(artifact, executor=executor).run(small)
            yield


def resident(artifact: Path, kind: str, executor: str) -> list[float]:
    """After a tenth of the work, after half, and at the end."""
    count = int(kind.split()[0].replace(",", ""))
    marks = {count // 10, count // 2, count - 1}
    return [mebibytes() for i, _ in enumerate(repeated(artifact, kind, executor)) if i in marks]


def memory(folder: Path) -> None:
    export_bert(folder / "small", layers=2, width=64)
    trivet.compile(folder / "small").save(artifact := folder / "model.trivet")
    print_heading("work", "executor", "MiB after a tenth", "after half", "at the end")
    for kind in ("100,000 runs", "2,000 shapes", "1,000 loads"):
        for executor in ("graph", "vm"):
            (sizes,) = in_new_processes(partial(resident, artifact, kind, executor))
            print_row(kind, executor, *(f"{size:.1f}" for size in sizes))


def compile_cost(source: Path) -> tuple[float, float]:
    """Seconds and MiB, beyond those of loading LLVM."""
    trivet.compile("zoo:mlp", cache=False)
    before, start = mebibytes(), time.perf_counter()
    trivet.compile(source, cache=False)
    return time.perf_counter() - start, mebibytes("VmHWM") - before


def depth(folder: Path) -> None:
    """The narrow export has few weights, which leaves the work on the graph to be seen."""
    print_heading("BERT", "12 layers, s", "120 layers, s", "ratio", "12, MiB", "120, MiB", "ratio")
    for title, suffix, width in (("a folder, 768 wide", "", 768), ("ONNX, 32 wide", ".onnx", 32)):
        costs = []
        for layers in (12, 120):
            export_bert(source := folder / f"bert{layers}{suffix}", layers, width)
            rounds = [in_new_processes(partial(compile_cost, source))[0] for _ in range(3)]
            costs.append([statistics.median(values) for values in zip(*rounds, strict=True)])
        (short, small), (long, large) = costs
        times = (f"{short:.2f}", f"{long:.2f}", f"**{long / short:.1f}x**")
        print_row(title, *times, f"{small:.0f}", f"{large:.0f}", f"**{large / small:.1f}x**")


SECTIONS = {"sharing": sharing, "memory": memory, "depth": depth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    names = parser.parse_args().sections or SECTIONS
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"choose from {', '.join(SECTIONS)}, not {', '.join(sorted(unknown))}")
    for name in names:
        print(f"\n## {name.capitalize()}\n")
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder))


if __name__ == "__main__":
    main()
