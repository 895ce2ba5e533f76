"""Measures the routes from PyTorch and MXNet, and TVM's calls. It prints Markdown."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import trivet
from markdown_table import print_heading, print_row
from rounds import BudgetedRounds
from sections import milliseconds, parse_arguments, print_section
from trivet import tvm
from trivet._compare.answers import disagreement
from trivet._compare.exporter import export_and_check
from trivet._compare.exports import cache_folder
from trivet._compare.networks import ImageClassifier, TextEncoder
from trivet._compare.timing import median_ratio
from trivet.tvm import relay

ROOT = Path(__file__).parents[1]
CACHE = cache_folder()
MXNET_PYTHON = CACHE / "mxnet1" / "bin" / "python"
LENGTH = 128
Calls = Mapping[str, Callable[[], Any]]


@cache
def gluon_export(name: str) -> Path:
    """The symbol of a network with random weights, as MXNet 1.9.1 exports it."""
    subprocess.run([ROOT / "scripts" / "install_mxnet.sh", "1", CACHE / "mxnet1"], check=True)
    folder = CACHE / "models" / "mxnet"
    if not (folder / f"{name}.npz").exists():  # That file is written last.
        folder.mkdir(parents=True, exist_ok=True)
        script = ROOT / "tests" / "fixtures" / "mxnet" / "make.py"
        subprocess.run([MXNET_PYTHON, "-B", script, folder, name], check=True)
    return folder / f"{name}-symbol.json"


def print_times(name: str, calls: Calls, rounds: BudgetedRounds) -> None:
    """A row for each call, against the first. They share one pool of threads, so one process."""
    for call in calls.values():
        call()
    times = rounds.measure(*calls.values())
    for key, taken in zip(calls, times, strict=True):
        print_row(name, key, milliseconds(taken), f"{median_ratio(taken, times[0]):.3f}")


def twins() -> Iterator[tuple[str, Any, dict[str, Any], str, dict[str, Any]]]:
    """Networks of PyTorch with their inputs, and the same ones of Gluon with theirs."""
    ids = np.random.default_rng(0).integers(30000, size=(1, LENGTH))
    bert = transformers.BertForSequenceClassification(transformers.BertConfig())
    padded = np.arange(LENGTH)[None] < LENGTH - 1  # Without padding, a trace drops the mask.
    text = {"input_ids": ids, "attention_mask": padded.astype(np.int64)}
    gluon = {"data0": ids, "data1": 0 * ids, "data2": padded.sum(1)}
    yield "BERT-base classifier", TextEncoder(bert), text, "bert_12_768_12", gluon

    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    config = transformers.ResNetConfig(downsample_in_bottleneck=True, num_labels=1000)
    resnet = ImageClassifier(transformers.ResNetForImageClassification(config))
    yield "ResNet-50 v1", resnet, {"images": image}, "resnet50_v1", {"data": image}


def through_dynamo(network: Any, freeze: bool | None) -> Any:
    return torch.compile(network, backend="trivet", options={"freeze": freeze})


def routes(rounds: BudgetedRounds) -> list[str]:
    faults = []
    print_heading("network", "route", "ms", "time, against ONNX")
    for name, network, arrays, gluon_name, gluon_arrays in twins():
        inputs = {key: torch.from_numpy(array) for key, array in arrays.items()}
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            path = Path(folder) / "model.onnx"
            export_and_check(name, network.eval(), inputs, path, disagreement)
            calls = {
                "ONNX": partial(trivet.compile(path), **arrays),
                "PyTorch": partial(trivet.compile(network, example_inputs=inputs), **arrays),
                "torch.compile": partial(through_dynamo(network, None), **inputs),
                "torch.compile, freeze=True": partial(through_dynamo(network, True), **inputs),
                "torch.compile, freeze=False": partial(through_dynamo(network, False), **inputs),
            }
            expected = network(**inputs)
            for route, call in calls.items():
                output = call()
                if fault := disagreement(
                    output if "torch.compile" in route else [output], expected
                ):
                    faults.append(f"{name} by {route}: {fault}")
            feed = {key: array.astype(np.float32) for key, array in gluon_arrays.items()}
            shapes = {key: array.shape for key, array in feed.items()}
            calls["MXNet"] = partial(
                trivet.compile(gluon_export(gluon_name), shapes=shapes), **feed
            )
            print_times(name, calls, rounds)
    return faults


def against_mxnet(rounds: BudgetedRounds) -> list[str]:
    """`trivet-compare` runs in MXNet's environment, since MXNet needs an old NumPy."""
    flags = f"""--shape data0=batch,seq --shape data1=batch,seq --shape data2=batch --fill data2=seq
        --seq {LENGTH} --target cpu:core-avx2 --vs mxnet,mxnet-tuned --rounds {rounds.count}"""
    command = "import sys; from trivet._compare.command import main; sys.exit(main())"
    symbol = gluon_export("bert_12_768_12")
    print("```", flush=True)
    finished = subprocess.run(
        [MXNET_PYTHON, "-c", command, symbol.name, *flags.split()], cwd=symbol.parent
    )
    print("```")
    return ["an engine failed"] if finished.returncode else []


def executor(rounds: BudgetedRounds) -> list[str]:
    mod, params = relay.testing.mlp.get_workload(batch_size=1)
    data = tvm.nd.array(np.random.default_rng(0).random((1, 1, 28, 28), dtype=np.float32))
    module = relay.build(mod, "llvm", params=params)["default"](tvm.cpu())
    module.run(data=data)
    made = relay.create_executor("graph", mod, tvm.cpu(), "llvm")
    calls = {
        "run()": module.run,
        "evaluate()(data, **params)": lambda: made.evaluate()(data, **params),
    }
    print_heading("network", "call", "ms", "time, against run()")
    print_times("MLP", calls, rounds)
    fault = disagreement([made.evaluate()(data, **params)], [module.get_output(0).numpy()])
    return [fault] if fault else []


SECTIONS = {
    "routes": ("The routes to one network, at batch 1", routes),
    "mxnet": ("GluonNLP's BERT classifier, held to AVX2", against_mxnet),
    "executor": ("Weights given in each call", executor),
}


def main() -> bool:
    args, rounds = parse_arguments(argparse.ArgumentParser(description=__doc__), SECTIONS)
    chosen = [SECTIONS[name] for name in args.sections or SECTIONS]
    return all([print_section(title, partial(report, rounds)) for title, report in chosen])  # noqa: C419


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
