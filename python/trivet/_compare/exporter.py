"""Writes a PyTorch network as an ONNX file, and checks the file against it."""

import warnings
from pathlib import Path
from typing import Any

import torch

from trivet._compare.answers import Criterion, disagreement
from trivet._compare.engines import OnnxRuntime, Setup
from trivet._compare.networks import TextEncoder, example_of, load_network


def export_network(name: str, path: Path, batch: int | None) -> bool:
    """Writes the named model. Returns whether it reads text."""
    network = load_network(name)
    if reads_text := isinstance(network, TextEncoder):
        # The default form guards against NaN after the softmax, and OpenVINO does not fuse that.
        network.model.set_attn_implementation("eager")
    inputs, axes = example_of(network, batch)
    shapes = dict.fromkeys(inputs, axes) if axes else None
    export_and_check(name, network, inputs, path, disagreement, dynamo=True, dynamic_shapes=shapes)
    return reads_text


def export_and_check(
    name: str,
    network: Any,
    inputs: dict[str, Any],
    path: Path,
    criterion: Criterion,
    **options: Any,
) -> None:
    """Writes an ONNX file that agrees with PyTorch. `options` are those of `torch.onnx.export`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network, (), path, kwargs=inputs, input_names=list(inputs), verbose=False, **options
        )
    with torch.inference_mode():
        expected = network(**inputs)
    arrays = {key: tensor.numpy() for key, tensor in inputs.items()}
    if fault := criterion(OnnxRuntime(Setup(name, path, threads=1)).run(arrays), expected):
        raise ValueError(f"the export of {name} disagrees with PyTorch: {fault}")
