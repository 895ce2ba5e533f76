"""Races Trivet against other engines: same file, inputs and threads, in fp32, answers checked."""

import argparse
import csv
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import trivet
from trivet._compare.cases import Sizes, batch_and_length, prepare, title
from trivet._compare.engines import PEERS
from trivet._compare.exports import is_named
from trivet._compare.race import ROUNDS, Result, race
from trivet._compare.tables import CSV_COLUMNS, csv_row, table
from trivet._compare.worker import WorkerError


class Cell(NamedTuple):
    """One model at one size."""

    title: str
    sizes: tuple[int | None, int | None]
    results: list[Result]


def main() -> int:
    args = _parser().parse_args()
    try:
        return 0 if _report(args) else 1
    except OSError as error:
        print(f"trivet-compare: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _report(args: argparse.Namespace) -> bool:
    """Writes each cell as it comes, since a sweep is long. Returns whether all engines ran."""
    complete = True
    with args.csv.open("w", newline="", buffering=1) as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(CSV_COLUMNS)
        for model in args.models:
            for cell in _sweep(model, args):
                print(table(cell.title, cell.results), end="\n\n", flush=True)
                rows.writerows(csv_row(model, cell.sizes, result) for result in cell.results)
                complete &= not any(result.failure for result in cell.results)
    return complete


def _sweep(model: str, args: argparse.Namespace) -> Iterator[Cell]:
    peers = args.vs or [peer for peer in PEERS if peer != "torch" or is_named(model)]
    raced = []
    for batch, seq in itertools.product(args.batch, args.seq):
        try:
            case = prepare(model, Sizes(batch, seq, dict(args.dim)), args.threads, args.target)
        except (WorkerError, ImportError) as error:
            failed = [Result(engine, failure="not run") for engine in ("trivet", *peers)]
            yield Cell(f"{model}, batch {batch}, length {seq}: {error}", (batch, seq), failed)
            continue
        shapes = [array.shape for array in case.inputs.values()]
        if shapes not in raced:  # Not every model has a batch and a length to vary.
            raced.append(shapes)
            yield Cell(title(case), batch_and_length(case), race(case, peers, args.rounds))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trivet-compare", description=__doc__)
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="+", help="an ONNX file, hf:NAME or torchvision:NAME")
    add("--vs", type=peer_names, help=f"some of {','.join(PEERS)}; the first judges the answers")
    add("--batch", type=counts, default=[1], help="sizes for a symbolic first axis (default: 1)")
    add("--seq", type=counts, default=[128], help="sizes for a symbolic second axis (default: 128)")
    add("--dim", type=dim, action="append", default=[], metavar="NAME=N", help="any other size")
    add("--threads", type=count, default=trivet.get_num_threads(), help="(default: %(default)s)")
    add("--rounds", type=count, default=ROUNDS, help="turns per engine (default: %(default)s)")
    add("--target", default="cpu", help="Trivet's target; cpu:avx2 also holds OpenVINO to AVX2")
    add("--csv", type=Path, default=os.devnull, metavar="FILE", help="in seconds and MiB")
    return parser


# argparse words its errors with these functions' names: "invalid count value: '0'".
def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


def dim(text: str) -> tuple[str, int]:
    name, size = text.rsplit("=", 1)
    return name, count(size)


def peer_names(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(PEERS)}, not {text}")
    return names
