"""Trivet beside PyTorch on one GPU: the latency of a call from Python, with the tensors there.

Each case is prepared in a process of its own, all at once, since torch.compile is slow. Then the
cases are timed one after another, and within a case the engines take turns.

The engines have the same weights and inputs, and TF32 is off. Their errors are against PyTorch's
float64, as a part of the largest value. Float32 may be off by 1e-4, and fp16 by 3e-2 or
by twice as much as eager PyTorch.

PyTorch gets every advantage: cuDNN's benchmarking, frozen weights, channels-last images in fp16, no
attention mask, and graphs that are replayed without copying their inputs or outputs.
"""

import argparse
import copy
import itertools
import math
import multiprocessing
import statistics
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from transformers import AttentionInterface

import trivet
from markdown_table import print_heading, print_row
from rounds import BudgetedRounds
from trivet._compare import networks
from trivet._compare.answers import disagreement, tolerance_for
from trivet._compare.classic import Classic

Engine = Callable[[], Any]
BASELINES = ("eager", "eager, graph", "compiled", "compiled, graph")
ROUNDS = BudgetedRounds(count=15, turn=0.02)
CASES = "random:bert=1x128,8x128,32x512", "torchvision:resnet50=1,32"
TYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
}


@dataclass(frozen=True)
class Case:
    model: str
    precision: str
    size: str  # A batch, such as "32", or for text a batch and a length, such as "8x128".
    with_compiled: bool

    @property
    def batch(self) -> int:
        return int(self.size.partition("x")[0])

    @property
    def seq(self) -> int:
        return int(self.size.partition("x")[2])


@dataclass
class Result:
    seconds: dict[str, float] = field(default_factory=dict)  # By engine.
    errors: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)


def example(network: Any, case: Case) -> list[Any]:
    if isinstance(network, networks.TextEncoder):
        ids = torch.randint(network.model.config.vocab_size, (case.batch, case.seq))
        return [ids, torch.ones_like(ids)]
    if isinstance(network, Classic):
        return [network.example(case.batch)]
    return [torch.randn(case.batch, 3, networks.IMAGE_SIZE, networks.IMAGE_SIZE)]


def export(network: Any, inputs: list[Any], case: Case, folder: Path) -> dict[str, Any]:
    """Writes the network's weights, and returns the arguments that `trivet.compile` needs."""
    if isinstance(network, networks.TextEncoder):
        network.model.save_pretrained(folder)
        has_types = hasattr(network.model.config, "type_vocab_size")
        return {
            "source": folder,
            "dims": {"batch": case.batch, "seq": case.seq},
            "model_options": {"token_types": "zeros"} if has_types else {},
        }
    torch.onnx.export(network, tuple(inputs), folder / "model.onnx", dynamo=False)
    return {"source": folder / "model.onnx"}


def as_baseline(network: Any, inputs: list[Any], precision: str) -> tuple[Any, list[Any]]:
    """A copy of the network on the GPU, and its arguments."""
    dtype = TYPES[precision]
    baseline = copy.deepcopy(network).to("cuda", dtype)
    if isinstance(network, networks.TextEncoder):
        # While it is traced or captured, transformers makes a mask for the kinds of attention that
        # it knows, and PyTorch then cannot use its fastest kernels.
        AttentionInterface.register("unmasked", AttentionInterface()["sdpa"])
        baseline.model.set_attn_implementation("unmasked")
        return baseline, [inputs[0].cuda(), None]
    images = inputs[0].to("cuda", dtype)
    if dtype.itemsize > 2 or images.ndim != 4:
        return baseline, [images]
    layout = {"memory_format": torch.channels_last}
    return baseline.to(**layout), [images.contiguous(**layout)]


def as_graph(engine: Engine) -> Engine:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = engine()

    def replay() -> Any:
        graph.replay()
        return outputs

    return replay


def on_host(outputs: Any) -> list[Any]:
    return [x.float().cpu() for x in (outputs if isinstance(outputs, tuple) else (outputs,))]


def relative_error(answers: list[Any], expected: list[Any]) -> float:
    """The worst of all outputs, each as a part of its largest magnitude."""
    pairs = zip(answers, expected, strict=True)
    return max(float((got - wanted).abs().max() / wanted.abs().max()) for got, wanted in pairs)


class Contest:
    """A case's engines, each of which has run, and has had its answers checked."""

    def __init__(self, case: Case, folder: Path) -> None:
        self.engines: dict[str, Engine] = {}
        self.result = Result()
        self.precision = case.precision
        network = networks.load_network(case.model)
        inputs = example(network, case)
        exact, arguments = as_baseline(network, inputs, "fp64")
        self.expected = on_host(exact(*arguments))
        del exact
        torch.cuda.empty_cache()
        source = export(network, inputs, case, folder)
        with ThreadPoolExecutor() as pool:
            options: dict[str, Any] = {"target": "cuda", "precision": case.precision}
            compiling = pool.submit(trivet.compile, **source, **options)
            baseline, arguments = as_baseline(network, inputs, case.precision)
            self.enter_baseline("eager", lambda: baseline(*arguments))
            if case.with_compiled:
                compiled = torch.compile(baseline, dynamic=False)
                self.enter_baseline("compiled", lambda: compiled(*arguments))
        with self.noting_failure("Trivet"):
            model, on_gpu = compiling.result(), [x.cuda() for x in inputs]
            self.enter("Trivet", lambda: model(*on_gpu))

    @contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.result.faults[name] = f"failed with {type(error).__name__}"

    def enter(self, name: str, engine: Engine) -> None:
        for _ in range(3):
            outputs = engine()
        self.engines[name] = engine
        answers = on_host(outputs)
        self.result.errors[name] = relative_error(answers, self.expected)
        if fault := disagreement(answers, self.expected, self.tolerance()):
            self.result.faults[name] = fault

    def tolerance(self) -> float:
        """Some untrained networks amplify rounding: fp16 operands move ResNet-50 by 2.8e-2."""
        usual = tolerance_for(self.precision, fast_math=False)
        if self.precision == "fp32":
            return usual
        return max(usual, 2 * self.result.errors.get("eager", 0))

    def enter_baseline(self, name: str, engine: Engine) -> None:
        with self.noting_failure(name):
            self.enter(name, engine)
            self.enter(f"{name}, graph", as_graph(engine))

    def play(self) -> Result:
        # Trivet's calls wait for the GPU by themselves.
        wait = torch.cuda.current_stream().synchronize

        def whole_call(name: str) -> Engine:
            engine = self.engines[name]
            return engine if name == "Trivet" else lambda: (engine(), wait())

        times = ROUNDS.measure(*map(whole_call, self.engines))
        self.result.seconds = dict(zip(self.engines, map(statistics.median, times), strict=True))
        return self.result


def serve(case: Case, parent: Connection) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    import torch._inductor.config as inductor

    inductor.freezing = True
    inductor.compile_threads = 1  # The cases use all the cores already.
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(case, Path(folder))
    parent.send("ready")
    parent.recv()
    parent.send(contest.play())
    parent.recv()  # Leaving now would disturb the next case.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser.add_argument(
        "--cases",
        nargs="+",
        default=CASES,
        help="models, named as for trivet-compare, with their sizes: %(default)s",
    )
    parser.add_argument("--precisions", type=names, default="fp16,fp32")
    parser.add_argument("--no-compiled", action="store_true", help="leave torch.compile out")


class Benchmark:
    """Prepares its cases in the background."""

    def __init__(self, options: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.links: dict[Case, Connection] = {}
        for precision, each in itertools.product(options.precisions, options.cases):
            model, _, sizes = each.rpartition("=")
            for size in sizes.split(","):
                case = Case(model, precision, size, not options.no_compiled)
                self.links[case], link = context.Pipe()
                context.Process(target=serve, args=(case, link)).start()
                link.close()

    def run(self) -> bool:
        """Prints the table. Returns whether Trivet answered rightly in all cases."""
        ready = {case for case, link in self.links.items() if receive(link)}
        results = {}
        for case, link in self.links.items():
            results[case] = (case in ready and ask(link, "play")) or Result(
                faults={"Trivet": "was not timed: the case's process ended"}
            )
        for case in ready:
            ask(self.links[case], "leave")
        print_table(results)
        return not any("Trivet" in result.faults for result in results.values())


def receive(link: Connection) -> Any:
    """None if the process at the other end has ended."""
    try:
        return link.recv()
    except (EOFError, OSError):
        return None


def ask(link: Connection, request: str) -> Any:
    try:
        link.send(request)
    except OSError:
        return None
    return receive(link)


def print_table(results: dict[Case, Result]) -> None:
    print(
        f"\nMilliseconds a call on an {torch.cuda.get_device_name()}; PyTorch {torch.__version__}\n"
    )
    print_heading(
        "model",
        "size",
        "precision",
        "Trivet",
        *BASELINES,
        "speed-up over the fastest",
        "error: Trivet, eager",
    )
    for case, result in results.items():
        ours, *theirs = (result.seconds.get(name, math.nan) for name in ("Trivet", *BASELINES))
        fastest = min((time for time in theirs if not math.isnan(time)), default=math.nan)
        times = (f"{time * 1e3:.3f}" for time in (ours, *theirs))
        errors = (f"{result.errors.get(name, math.nan):.1e}" for name in ("Trivet", "eager"))
        names = case.model, case.size, case.precision
        print_row(*names, *times, f"{fastest / ours:.2f}x", ", ".join(errors))
    for case, result in results.items():
        for name, fault in result.faults.items():
            print(f"{case.model} at {case.size} in {case.precision}: {name}: {fault}")


if __name__ == "__main__":
    command_line = argparse.ArgumentParser(description=__doc__)
    add_arguments(command_line)
    sys.exit(0 if Benchmark(command_line.parse_args()).run() else 1)
