"""Times Trivet beside other engines: same file, inputs and threads, with the answers checked."""

import argparse
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args

import trivet
from trivet._compare.answers import Criterion, disagreement, rough_disagreement, tolerance_for
from trivet._compare.benchmark import TIMEOUT, Rules, any_quantises
from trivet._compare.engines import (
    SUMMARY_BASELINES,
    Engine,
    MxNet,
    OnnxRuntime,
    OpenVino,
    PyTorch,
)
from trivet._compare.exports import model_file
from trivet._compare.int8_engines import (
    ALL_BASELINES,
    INT8_BASELINES,
    DynamicInt8,
    StaticInt8,
    StaticNncf,
)
from trivet._compare.names import is_mxnet, is_named
from trivet._compare.sweep import Configuration, Sizes, Sweep
from trivet._compare.tables import CSV_COLUMNS, by_length, csv_writer, summary, table
from trivet._compare.timing import Rounds
from trivet._options import Precision


def main() -> int:
    parser = _parser()
    args = parser.parse_intermixed_args()
    if not args.models + args.listed:
        parser.error("name a MODEL, or a --models file that lists one")
    if args.via:  # Only a named model has a choice, so a bare name is one of the hub.
        args.models, args.listed = [*map(_on_the_hub, args.models + args.listed)], []
    for name in args.models + args.listed:
        model = Path(name)
        if args.via == "torch" and not is_named(name):
            parser.error(f"--via torch takes named models, and {name} is a file")
        if model.is_dir():
            parser.error(
                f"{model} is a folder, and the baselines need an export: name it hf:{model}"
            )
        for written in (args.csv, args.plot):
            if written and written.exists() and model.exists() and model.samefile(written):
                parser.error(f"{model} is the model itself: give the output another name")
    if args.csv and not _may_be_replaced(args.csv):
        parser.error(f"{args.csv} is no earlier table, and would be lost: give it another name")
    try:
        return 0 if _report(args) else 1
    except OSError as error:
        print(f"trivet-compare: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _may_be_replaced(table: Path) -> bool:
    """Which files hold a model's weights shows only once the engines read it."""
    if not table.is_file():
        return True
    with table.open("rb") as file:
        return CSV_COLUMNS[0].encode().startswith(file.read(5)) or b"batch_size" in file.read(32)


def _on_the_hub(model: str) -> str:
    is_file = Path(model).is_file() or model.lower().endswith((".onnx", ".json", ".trivet"))
    return model if is_file or is_named(model) else f"hf:{model}"


def _report(args: argparse.Namespace) -> bool:
    """Returns whether all engines ran in all configurations."""
    configs = []
    with csv_writer(args.csv) as write:
        print(_conditions(args), end="\n\n", flush=True)
        for config in _configurations(args):
            print(table(config), end="\n\n", flush=True)
            write(config)
            configs.append(config)
    if lengths := by_length(configs):
        print(lengths, end="\n\n")
    if line := summary(configs, [*SUMMARY_BASELINES, *INT8_BASELINES.values()]):
        print(line)
    if args.plot:
        from trivet._compare.plot import draw

        draw(configs, _conditions(args), args.plot)
    return not any(result.failure for config in configs for result in config.results)


def _configurations(args: argparse.Namespace) -> Iterator[Configuration]:
    grid = [
        Sizes(batch, seq, dict(args.dim), dict(args.fill))
        for batch in args.batch
        for seq in args.seq
    ]
    for model in dict.fromkeys(args.models + args.listed):
        baselines = args.vs or _usual_baselines(model, args.precision)
        rules = Rules(baselines, Rounds(args.rounds), _criterion(args, baselines), args.timeout)
        needs_file = args.via != "torch" or not all(issubclass(x, PyTorch) for x in rules.baselines)
        file = model_file if needs_file else lambda name, _: Path(name)
        options = _options(args) | {"shapes": dict(args.shape), "dtypes": dict(args.dtype)}
        given = {keyword: value for keyword, value in options.items() if value}
        yield from Sweep(grid, rules, args.threads, given, file, args.via or "onnx").configurations(
            model
        )


def _criterion(args: argparse.Namespace, baselines: list[type[Engine]]) -> Criterion:
    if any_quantises(args.precision, baselines):
        return rough_disagreement
    return partial(disagreement, tolerance=tolerance_for(args.precision, args.fast_math))


def _usual_baselines(model: str, precision: str | None) -> list[type[Engine]]:
    if is_mxnet(model):
        return [MxNet]
    if any_quantises(precision):  # The first gives the float answer.
        return [OnnxRuntime, DynamicInt8, StaticInt8, StaticNncf]
    return [OnnxRuntime, OpenVino, *([PyTorch] if is_named(model) else [])]


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `trivet.compile` that were given."""
    keywords = ("target", "precision", "fast_math")
    return {keyword: value for keyword in keywords if (value := getattr(args, keyword))}


def _conditions(args: argparse.Namespace) -> str:
    options = ", ".join(f"{keyword}={value}" for keyword, value in _options(args).items())
    route = " Trivet takes the models from PyTorch." if args.via == "torch" else ""
    return f"Threads: {args.threads}." + (f" Trivet has {options}." if options else "") + route


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trivet-compare", description=__doc__)
    add = parser.add_argument
    kinds = "an ONNX or MXNet file; hf:NAME; or, untrained, classic:, torchvision: or random:NAME"
    add("models", metavar="MODEL", nargs="*", help=kinds)
    add("--models", dest="listed", type=listing, default=[], metavar="FILE", help="one to a line")
    add("--vs", type=baseline_names, metavar="BASELINES", help=f"some of {','.join(ALL_BASELINES)}")
    add("--batch", type=counts, default=[1], help="sizes for a symbolic batch (default: 1)")
    add("--seq", type=counts, default=[128], help="sizes for a symbolic length (default: 128)")
    add("--dim", type=dim, action="append", default=[], metavar="NAME=N", help="any other size")
    add("--via", choices=("onnx", "torch"), help="how a named model reaches Trivet (default: onnx)")
    for flag, kind, form, purpose in (
        ("--shape", shape, "NAME=SHAPE", "an input's sizes, such as 1x3x224x224 or batch,seq"),
        ("--dtype", assignment, "NAME=TYPE", "an input's type, where the model stores none"),
        ("--fill", assignment, "NAME=VALUE", "a number or a size for all of an input: lengths=seq"),
    ):
        add(flag, type=kind, action="append", default=[], metavar=form, help=purpose)
    add("--threads", type=count, default=trivet.get_num_threads(), help="(default: %(default)s)")
    add("--rounds", type=count, default=Rounds.count, help="turns each (default: %(default)s)")
    add("--timeout", type=count, default=TIMEOUT, help="seconds to answer (default: %(default)s)")
    add("--target", help="Trivet's target; cpu:avx2 also holds OpenVINO and MXNet to AVX2")
    precisions = "Trivet's; for int8 and int4, the usual baselines each quantise to int8"
    add("--precision", choices=get_args(Precision), help=precisions)
    add("--fast-math", action="store_true", help="Trivet's cheaper exp, erf and tanh")
    add("--csv", type=Path, default=os.devnull, metavar="FILE", help="in seconds and MiB")
    add("--plot", type=plot_path, metavar="FILE", help="an .svg or a .png")
    return parser


# argparse words its errors with these functions' names: "invalid count value: '0'".
def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


def assignment(text: str) -> tuple[str, str]:
    name, value = text.rsplit("=", 1)
    return name, value


def dim(text: str) -> tuple[str, int]:
    name, size = assignment(text)
    return name, count(size)


def shape(text: str) -> tuple[str, list[int | str]]:
    name, sizes = assignment(text)
    parts = sizes.split("," if "," in sizes else "x")
    return name, [int(part) if part.isdigit() else part for part in parts if part]


def baseline_names(text: str) -> list[type[Engine]]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(ALL_BASELINES):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(ALL_BASELINES)}, not {text}")
    return [ALL_BASELINES[name] for name in names]


def listing(path: str) -> list[str]:
    """The lines of a file that are not blank. A `#` that begins a word begins a comment."""
    try:
        content = Path(path).read_bytes()
        lines = content.decode(json.detect_encoding(content)).splitlines()
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {path} as text: {error}") from None
    return [name for line in lines if (name := re.sub(r"(^|\s)#.*", "", line).strip())]


def plot_path(text: str) -> Path:
    """Finds out now what would stop the plot after the sweep."""
    path = Path(text)
    if path.suffix.lower() not in (".svg", ".png"):
        raise argparse.ArgumentTypeError(f"{text} should end in .svg or .png")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    if not importlib.util.find_spec("matplotlib"):
        raise argparse.ArgumentTypeError("it needs matplotlib: pip install 'trivet[plot]'")
    return path
