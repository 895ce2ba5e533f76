"""How each engine is set up for a race: fp32, low latency, and the given number of threads."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray

import trivet
from trivet._compare.exports import is_named
from trivet._model import Executor

# Both report their use over the network, unless they find this when they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# The call that a user makes. It returns the outputs, in the model's order.
Run = Callable[[], Sequence[ArrayLike]]


@dataclass(frozen=True)
class Case:
    """What every engine is given."""

    model: str
    path: Path
    inputs: dict[str, NDArray[Any]]
    threads: int
    target: str = "cpu"


def open_trivet(case: Case, executor: Executor = "auto") -> Run:
    trivet.set_num_threads(case.threads)
    if case.path.suffix == ".trivet":
        model = trivet.load(case.path, executor=executor)
    else:
        model = trivet.compile(case.path, target=case.target, executor=executor)
    return lambda: list(model.run(case.inputs).values())


def open_onnxruntime(case: Case) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.threads
    options.inter_op_num_threads = 1
    # On a CPU without VNNI, its int8 products would saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(case.path, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, case.inputs)


def open_openvino(case: Case) -> Run:
    import openvino

    if case.target == "cpu:avx2":
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would pick bf16 where the CPU has it.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": case.threads,
        "ENABLE_HYPER_THREADING": True,  # It would use at most one thread of each core.
    }
    request = openvino.Core().compile_model(case.path, "CPU", settings).create_infer_request()
    return lambda: request.infer(case.inputs, share_inputs=True).to_tuple()


def open_torch(case: Case) -> Run:
    import torch

    from trivet._compare.networks import load_network

    if not is_named(case.model):
        raise ValueError("PyTorch runs hf: and torchvision: models, not files")
    torch.set_num_threads(case.threads)
    network = torch.inference_mode()(load_network(case.model))
    tensors = {name: torch.from_numpy(array) for name, array in case.inputs.items()}
    return lambda: [output.numpy() for output in network(**tensors)]


# But for Trivet's VM, each engine goes by the name of its Python module.
ENGINES: dict[str, Callable[[Case], Run]] = {
    "trivet": open_trivet,
    "trivet-vm": partial(open_trivet, executor="vm"),
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "torch": open_torch,
}
PEERS = [name for name in ENGINES if not name.startswith("trivet")]
